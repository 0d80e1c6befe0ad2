"""The stretch of time, or of ids, that a run reads."""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rowgate.config import Place
from rowgate.config.pipeline import PipelineSection
from rowgate.data.times import instant, utc_text
from rowgate.engine.request import Request
from rowgate.errors import ConfigError, nearest

Point = int | datetime

WINDOW_NAMES = ("window_start", "window_end")
ALL_TIME = (datetime(1000, 1, 2, tzinfo=UTC), datetime(9999, 12, 30, tzinfo=UTC))

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}
_BRACED = re.compile(r"\{(\w+)(?::([^}]*))?\}")
_DATED = re.compile(r"\{(window_start|window_end)(?::([^}]*))?\}")


class Window(NamedTuple):
    """From `start` up to but not including `end`. None is no bound."""

    start: Point | None = None
    end: Point | None = None

    @staticmethod
    def parse(start: str | None, end: str | None) -> "Window":
        return Window(point_of(start), point_of(end))

    @property
    def texts(self) -> tuple[str | None, str | None]:
        return text_of(self.start), text_of(self.end)

    def overlaps(self, other: "Window") -> bool:
        return all(
            low is None or high is None or precedes(low, high)
            for low, high in ((self.start, other.end), (other.start, self.end))
        )


def precedes(first: Point, second: Point) -> bool:
    return type(first) is type(second) and first < second  # type: ignore[operator]


def text_of(point: Point | None) -> str | None:
    return utc_text(point) if isinstance(point, datetime) else None if point is None else str(point)


def point_of(text: str | None, zone: ZoneInfo | None = None) -> Point | None:
    if text is None:
        return None
    if re.fullmatch(r"-?[0-9]{1,38}", text):
        return int(text)
    if (moment := instant(text, zone or ZoneInfo("UTC"))) is None:
        raise ConfigError(f'"{text}" is no time or id. Write it as 2026-07-01, 2026-07-01T08:00 or 1200.')
    return moment


def resolve(request: Request, pipeline: PipelineSection, now: datetime, *, is_windowed: bool) -> Window | None:
    """The window that the request states or the schedule gives; None for a run that has none."""
    if request.start or request.end:
        return _stated(request, pipeline, now, is_windowed=is_windowed)
    if request.full or not (is_windowed or (pipeline.source.cursor and request.trigger == "backfill")):
        return None
    if request.interval and request.interval[0] < request.interval[1]:
        return Window(*(datetime.fromtimestamp(bound.timestamp(), UTC) for bound in request.interval))
    if not pipeline.schedule:
        raise ConfigError("this pipeline reads a window and has no schedule to take it from. Give `from` and `to`.")
    ticks = _ticks(pipeline.schedule, now, pipeline.zone, backwards=True)
    end = next(ticks)
    return Window(next(ticks), end)


def check_schedule(schedule: str | None, place: Place) -> None:
    if schedule is None or schedule in PRESETS:
        return
    from croniter import CroniterBadDateError, croniter

    # croniter's R is a new random time at each look, which Airflow cannot schedule.
    if not croniter.is_valid(schedule) or len(schedule.split()) != 5 or re.search(r"(?i)\br\b", schedule):
        raise place.error(
            f'schedule: "{schedule}" is neither a cron line, such as "30 6 * * *", nor one of {", ".join(PRESETS)}.'
        )
    try:
        croniter(schedule).get_next()
    except CroniterBadDateError:
        raise place.error(f'schedule: "{schedule}" names a day that never comes. Check its day and month.') from None


def dated_names(path: str) -> list[str]:
    return [match[1] for match in _DATED.finditer(path)]


def meant_names(path: str, params: Collection[str]) -> list[str]:
    """The names in braces that were meant to be filled in. Any others are part of a file's name.

    In a pattern all count, as a slip there would only match no file.
    """
    return [
        name
        for name, format in _BRACED.findall(path)
        if format or name in params or nearest(name, WINDOW_NAMES) or re.search(r"[*?\[]", path)
    ]


def dated_paths(path: str, window: Window | None, pipeline: PipelineSection) -> list[str]:
    """The path for each of the schedule's intervals in the window, or a pattern for all of them."""
    if window is None or not isinstance(window.start, datetime) or not isinstance(window.end, datetime):
        return [_DATED.sub("*", path)]
    schedule = pipeline.schedule or ("@hourly" if "%H" in path else "@daily")
    paths, start = [], window.start
    for tick in _ticks(schedule, start, pipeline.zone):
        paths.append(_fill(path, dict(zip(WINDOW_NAMES, (start, min(tick, window.end)), strict=True)), pipeline.zone))
        if (start := tick) >= window.end:
            break
    return list(dict.fromkeys(paths))


def _fill(path: str, bounds: dict[str, datetime], zone: ZoneInfo) -> str:
    return _DATED.sub(lambda match: bounds[match[1]].astimezone(zone).strftime(match[2] or "%Y-%m-%d"), path)


def _stated(request: Request, pipeline: PipelineSection, now: datetime, *, is_windowed: bool) -> Window:
    if request.full:
        raise ConfigError("give either `full`, or `from` and `to`.")
    if not (is_windowed or pipeline.source.cursor):
        raise ConfigError("`from` and `to` need a source.cursor, or a query or a path that uses window_start.")
    start, end = (point_of(text or None, pipeline.zone) for text in (request.start, request.end))
    if is_windowed and not isinstance(start, datetime):
        raise ConfigError("this pipeline reads a window of time. Give `from` as a time, such as 2026-07-01.")
    end = now if end is None and is_windowed else end
    if start is not None and end is not None and not precedes(start, end):
        raise ConfigError("`from` must be before `to`, and both must be times or both ids.")
    return Window(start, end)


def _ticks(schedule: str, moment: datetime, zone: ZoneInfo, *, backwards: bool = False) -> Iterator[datetime]:
    """When the schedule fires after this moment, or else at it and before."""
    from croniter import croniter

    origin = (moment + timedelta(microseconds=backwards)).astimezone(zone)
    clock = croniter(PRESETS.get(schedule, schedule), origin)
    while True:
        yield (clock.get_prev if backwards else clock.get_next)(datetime).astimezone(UTC)
