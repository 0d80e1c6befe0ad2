"""ISO 8601 text as instants, so that times compare as times."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from rowgate.data.series import choose, matches, settle
from rowgate.lazy import pl

# ISO 8601, for Python's engine and for polars'. Whether the calendar has a DAY is for `instants` to say.
DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
SURE_DAY = (  # one that it has in every year
    "[1-9][0-9]{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
HOURS = "(?:[01][0-9]|2[0-3])"
CLOCK = rf"{HOURS}:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?"
OFFSET = f"(?:Z|[-+]{HOURS}(?::?[0-5][0-9])?)"
MONTHS = "january february march april may june july august september october november december"

_USUAL_CLOCK = rf"{HOURS}:[0-5][0-9]:[0-5][0-9](?:\.[0-9]{{1,6}})?"  # which polars reads as Python does


def instant(text: str, zone: ZoneInfo, *, late: bool = True) -> datetime | None:
    """The UTC instant that ISO text names, or None. `late` picks the second of a time that a clock change repeats."""
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is not None:
            return moment.astimezone(UTC)
        readings = [moment.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)]
    except (ValueError, OverflowError):
        return None
    # A time that a clock change skipped has its readings in reverse order, and is taken as the later.
    return max(readings) if late else readings[0]


def instants(text: pl.Series, zone: ZoneInfo, *, late: bool = True) -> pl.Series:
    """`instant` for a column of text."""
    usual = matches(text, f"^{DAY}([T ]{_USUAL_CLOCK}Z?)?$") & ~text.str.starts_with("0")
    plain = choose(usual, text).str.strip_suffix("Z").str.replace(" ", "T", literal=True)
    plain = choose(plain.str.len_bytes() == 10, plain + "T00:00:00", plain)
    wall = plain.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False, cache=False)
    moments = wall.dt.replace_time_zone("UTC")
    if zone.key != "UTC":
        local = wall.dt.replace_time_zone(zone.key, ambiguous="latest" if late else "earliest", non_existent="null")
        moments = choose(text.str.ends_with("Z"), moments, local.dt.convert_time_zone("UTC"))
    if (offset := matches(text, f"^{DAY}T{_USUAL_CLOCK}[-+][01][0-9]:[0-5][0-9]$") & matches(text, "^[1-8]")).any():
        shifted = choose(offset, text).str.to_datetime("%FT%T%.f%:z", time_unit="us", strict=False, cache=False)
        moments = moments.fill_null(shifted)
    return settle(moments, moments.is_null() & text.is_not_null(), text, lambda one: instant(one, zone, late=late))


def wall_clock(moment: datetime, zone: ZoneInfo) -> datetime:
    """The earliest time on the zone's clocks that may mean this instant or a later one.

    It never runs backwards, so windows with these bounds neither overlap nor leave a gap when the clocks go back.
    """
    local = moment.astimezone(zone)
    while local.fold == 0 and _is_repeated(local):
        earlier = local.replace(second=0, microsecond=0) - timedelta(minutes=1)
        if not _is_repeated(earlier):
            return earlier.replace(tzinfo=None) + timedelta(minutes=1)
        local = earlier
    return local.replace(tzinfo=None, fold=0)


def utc_text(moment: datetime) -> str:
    """Text of fixed width, which sorts as the instants do."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _is_repeated(local: datetime) -> bool:
    return local.replace(fold=0).timestamp() < local.replace(fold=1).timestamp()
