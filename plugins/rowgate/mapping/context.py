"""What a mapping is given, and what it tells about the fields that it reads."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from rowgate.config import Place
from rowgate.lazy import pl
from rowgate.mapping.lookup import Lookup

# Rejects rows, given as a mask or as positions, under a rule, with the end of a sentence about the field.
Refuse = Callable[["pl.Series", str, str], None]

FILE_FIELDS = ("_file", "_path")  # which rowgate adds to a record if the config reads them


class Use(NamedTuple):
    """An input field that the config reads."""

    name: str | None  # None is the whole record, or a part of it that cannot be known before the run
    place: Place
    optional: bool = False
    members: tuple[str, ...] = ()  # the names read below it, at any depth
    trails: tuple[tuple[str, ...], ...] = ()  # each chain of those names that is known in full


def with_members(outer: list[Use], inner: list[Use]) -> list[Use]:
    """The uses of a value, with what a nested mapping reads from it."""
    names = [name for use in inner for name in (use.name, *use.members) if name is not None]
    below = [(use.name, *trail) for use in inner if use.name and not use.optional for trail in use.trails]
    return [
        use._replace(
            members=tuple(dict.fromkeys((*use.members, *names))),
            trails=(*use.trails, *((*above, *trail) for above in use.trails[:1] for trail in below)),
        )
        for use in outer
    ]


class Given(NamedTuple):
    """What a pipeline offers its rules and its mapping, beside the record."""

    params: Mapping[str, Any] = {}
    lookups: Mapping[str, Lookup] = {}


class Clock(NamedTuple):
    """The run's start, which every row sees, and the pipeline's time zone."""

    start: datetime
    zone: ZoneInfo

    def readings(self) -> dict[str, str | int]:
        """What each clock function gives."""
        utc = self.start.astimezone(UTC)
        return {
            "utc()": utc.isoformat(timespec="seconds").replace("+00:00", "Z"),
            "now()": utc.astimezone(self.zone).isoformat(timespec="seconds"),
            "time()": int(utc.timestamp()),
            "millis": int(utc.timestamp()) * 1000 + utc.microsecond // 1000,
        }
