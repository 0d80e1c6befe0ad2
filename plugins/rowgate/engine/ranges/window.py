"""The stretch of time, or of ids, that a run reads."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rowgate.config import Place
from rowgate.config.pipeline import PipelineSection
from rowgate.data.times import instant, utc_text
from rowgate.engine.ranges.request import Request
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
_MOST_INTERVALS = 10_000  # that a window is split into
_DATE_CODES = {"%Y": "[0-9]{4}"} | dict.fromkeys(("%y", "%m", "%d", "%H", "%M", "%S"), "[0-9]{2}")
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

    def __str__(self) -> str:
        start, end = (text and text.replace(".000000", "") for text in self.texts)
        return f"from {start or 'the beginning'} to {end or 'the end'}"

    def holds(self, other: "Window") -> bool:
        starts_before = self.start is None or (other.start is not None and not precedes(other.start, self.start))
        return starts_before and (self.end is None or (other.end is not None and not precedes(self.end, other.end)))

    def without(self, others: Iterable["Window"]) -> list["Window"]:
        """The parts of this window that none of the others overlaps."""
        left = [self]
        for other in others:
            apart = [one for one in left if not one.overlaps(other)]
            cut = [one for one in left if one.overlaps(other)]
            apart += [Window(one.start, other.start) for one in cut if not Window(other.start).holds(one)]
            left = apart + [Window(other.end, one.end) for one in cut if not Window(end=other.end).holds(one)]
        return left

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


def resolve(
    request: Request, pipeline: PipelineSection, now: datetime, *, is_windowed: bool, has_cursor: bool
) -> Window | None:
    """The window that the request states or the schedule gives; None for a run that has none."""
    if request.start or request.end:
        return _stated(request, pipeline, now, is_windowed=is_windowed) if is_windowed or has_cursor else None
    if request.full or not (is_windowed or (has_cursor and request.trigger == "backfill")):
        return None
    if request.interval and request.interval[0] < request.interval[1]:
        return Window(*(datetime.fromtimestamp(bound.timestamp(), UTC) for bound in request.interval))
    if not pipeline.schedule:
        raise ConfigError("this pipeline reads a window and has no schedule to take it from. Give `from` and `to`.")
    ticks = _ticks(pipeline.schedule, now, pipeline.zone, backwards=True)
    end = next(ticks)
    return Window(next(ticks), end)


def in_intervals(window: Window | None, pipeline: PipelineSection, now: datetime) -> list[Window]:
    """Cut a window where the schedule fires, so that each part can be run again by itself.

    With no window, all of time is cut in three: before, during and after the interval that has not ended yet.
    """
    start, end = window or ALL_TIME
    if not (pipeline.schedule and isinstance(start, datetime) and isinstance(end, datetime)):
        return [Window(start, end)]
    if window is None:
        present = _interval_of(now, pipeline.schedule, pipeline.zone)
        return [Window(start, present.start), present, Window(present.end, end)]
    cuts = list(islice(takewhile(end.__gt__, _ticks(pipeline.schedule, start, pipeline.zone)), _MOST_INTERVALS))
    return [Window(*bounds) for bounds in pairwise([start, *cuts, end])]


def whole_intervals(window: Window, pipeline: PipelineSection) -> Window:
    start, end = window
    if not (pipeline.schedule and isinstance(start, datetime) and isinstance(end, datetime)):
        return window
    first, last = (_interval_of(one, pipeline.schedule, pipeline.zone) for one in (start, end - timedelta.resolution))
    return Window(first.start, last.end)


def date_in(path: str, name: str) -> datetime | None:
    """Read the date from the name of a file that a dated path matches. Year, month and day may stand apart."""
    pieces = _DATED.split(path.removeprefix("./").lstrip("./"))
    texts = [re.sub(r"(\\\*)+|\\\?|\\\[.*?\]", ".*?", re.escape(text)) for text in pieces[::3]]
    formats = [format or "%Y-%m-%d" for format in pieces[2::3]]
    dates = [re.sub("%[a-zA-Z]", lambda code: _DATE_CODES.get(code[0], "[^/]+?"), re.escape(one)) for one in formats]
    pattern = "".join(f"{text}({date})" for text, date in zip(texts, dates, strict=False)) + texts[-1]
    if not formats or (found := re.search(f"{pattern}$", name)) is None:
        return None
    stated = {
        format: text
        for format, text, bound in zip(formats, found.groups(), pieces[1::3], strict=True)
        if bound == pieces[1]
    }
    with suppress(ValueError, re.error):  # the second, for a code that comes twice
        return datetime.strptime(" ".join(stated.values()), " ".join(stated))
    return None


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

    In a pattern every name counts, since a typo there would silently match no file.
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
    start, end = (point_of(text or None, pipeline.zone) for text in (request.start, request.end))
    if is_windowed and not isinstance(start, datetime):
        raise ConfigError("this pipeline reads a window of time. Give `from` as a time, such as 2026-07-01.")
    end = now if end is None and is_windowed else end
    if start is not None and end is not None and not precedes(start, end):
        raise ConfigError("`from` must be before `to`, and both must be times or both ids.")
    return Window(start, end)


def _interval_of(moment: datetime, schedule: str, zone: ZoneInfo) -> Window:
    return Window(next(_ticks(schedule, moment, zone, backwards=True)), next(_ticks(schedule, moment, zone)))


def _ticks(schedule: str, moment: datetime, zone: ZoneInfo, *, backwards: bool = False) -> Iterator[datetime]:
    """The times at which the schedule fires after this moment. Backwards, the moment itself counts too."""
    from croniter import croniter

    origin = (moment + timedelta(microseconds=backwards)).astimezone(zone)
    clock = croniter(PRESETS.get(schedule, schedule), origin)
    while True:
        yield (clock.get_prev if backwards else clock.get_next)(datetime).astimezone(UTC)
