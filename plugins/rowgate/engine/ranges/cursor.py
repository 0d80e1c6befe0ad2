"""Cursor values as times or integers: which rows lie in a range, and how far a read has got."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from rowgate.config.source import SourceSection
from rowgate.data import Column, Kind, Rows, Type
from rowgate.data.series import choose, repeat
from rowgate.data.times import instants
from rowgate.databases import Range
from rowgate.engine.ranges.window import ALL_TIME, Point, precedes
from rowgate.errors import RowgateError
from rowgate.lazy import pl

_TIME_LOOKBACK = timedelta(minutes=15)
_ID_LOOKBACK = 1000
_CLOCK_SKEW = timedelta(days=1)  # how far ahead of ours the source's clock or time zone may be
_UNITS_A_SECOND = (1, 10**3, 10**6, 10**9)
_FIRST_UNIX_TIME, _LAST_UNIX_TIME = 10**9, 10**11  # from 2001 on
_LEADERS = 16  # how many of the greatest values are searched for a stray one
_STRAY = 10  # a value is stray if the gap below it is this many times the spread of the values under the gap


def look_back(saved: Point, source: SourceSection) -> Point | None:
    """The saved cursor less the lookback. None is the beginning."""
    lookback = source.lookback
    span = lookback if isinstance(lookback, timedelta) else _TIME_LOOKBACK
    if isinstance(saved, int):
        return saved - _ids_back(saved, source)
    if isinstance(lookback, int) and lookback:
        raise RowgateError(f'source.lookback: the cursor "{source.cursor}" holds times. Write it as, say, 15m.')
    return saved if lookback == 0 else saved - span if span < saved - ALL_TIME[0] else None


def just_after(point: Point) -> Point:
    return point + 1 if isinstance(point, int) else point + timedelta(microseconds=1)


def furthest(*points: Point | None) -> Point | None:
    """The greatest point. If there are both times and integers, only the times count."""
    given = [point for point in points if point is not None]
    return max([point for point in given if isinstance(point, datetime)] or given, default=None)


def is_behind(point: Point | None, other: Point | None) -> bool:
    """Whether `point` comes before `other`. None is the beginning."""
    return other is not None and (point is None or precedes(point, other))


def leaders(column: Column, began: datetime, zone: ZoneInfo) -> list[Point]:
    """The few greatest values of one batch, from which `settled` will choose. `began` is the run's start."""
    integers = _integers(column)
    moments = _moments(column, integers, zone, late=False)
    found: list[Any] = moments.filter(moments <= began).top_k(1).to_list()
    integers = integers.drop_nulls()
    for is_dated_ahead in (False, True):  # so that many values of the future do not crowd out the present
        ahead = repeat(False, len(integers))
        for unit in _UNITS_A_SECOND:
            ahead |= integers.is_between(int(began.timestamp() + 1) * unit, _LAST_UNIX_TIME * unit)
        found += _greatest_distinct(integers.filter(ahead == is_dated_ahead))
    return found


def settled(reached: Sequence[Point], source: SourceSection, began: datetime) -> Point | None:
    """Choose the new cursor value. A time in the future, or an integer far above the others, is passed over."""
    if isinstance(last := furthest(*reached), datetime) or last is None:
        return last
    values = sorted({point for point in reached if isinstance(point, int)})
    past = [value for value in values if (unit := _unit(value)) and value <= began.timestamp() * unit]
    if past or isinstance(source.lookback, timedelta):
        values = [value for value in values if value in past or not _unit(value)]
    values = values[-_LEADERS:]
    for position, (lower, upper) in enumerate(pairwise(values)):
        is_far_above = upper - lower > max(_ids_back(lower, source), _ID_LOOKBACK, _STRAY * (lower - values[0]))
        # The lowest value has no spread to judge by, and two times may lie any way apart.
        are_first_times = position == 0 and _unit(lower) and _unit(lower) == _unit(upper)
        if is_far_above and not are_first_times:
            return lower
    return values[-1] if values else None


def check_range(part: Range, type: Type) -> None:
    if type.is_number if _is_of_times(part) else type.is_time:
        raise _mismatch(part)


def is_within(rows: Rows, part: Range, zone: ZoneInfo) -> pl.Series:
    column = rows.field(part.column)
    values = _integers(column)
    values = _moments(column, values, zone, late=True) if _is_of_times(part) else values
    inside = values.is_not_null()
    inside = inside if part.low is None else inside & (values >= part.low)
    inside = inside if part.high is None else inside & (values < part.high)
    return inside | values.is_null() if part.with_unknown else inside


def has_current_value(rows: Rows, part: Range, began: datetime, zone: ZoneInfo) -> bool:
    """Whether any row's own value lies in a cursor run's range. A stray time far in the future does not count."""
    horizon = began + _CLOCK_SKEW if _is_of_times(part) else None
    return is_within(rows, part._replace(high=horizon, with_unknown=False), zone).any()


def within(rows: Rows, part: Range, zone: ZoneInfo) -> Rows:
    if not part.with_unknown:
        integers = _integers(column := rows.field(part.column))
        if (integers if _is_of_times(part) else _moments(column, integers, zone, late=True)).is_not_null().any():
            raise _mismatch(part)
    return rows.filter(is_within(rows, part, zone))


def _greatest_distinct(integers: pl.Series) -> list[int]:
    top = integers.top_k(4 * _LEADERS).unique()
    return (top if len(top) >= _LEADERS else integers.unique()).top_k(_LEADERS).to_list()


def _unit(value: int) -> int | None:
    """If the value looks like Unix time, how many of its units make a second."""
    return next((unit for unit in _UNITS_A_SECOND if _FIRST_UNIX_TIME <= value // unit < _LAST_UNIX_TIME), None)


def _ids_back(saved: int, source: SourceSection) -> int:
    if isinstance(source.lookback, int):
        return source.lookback
    unit = _unit(saved) or 1
    if source.lookback is not None:
        return int(source.lookback.total_seconds()) * unit
    return max(_ID_LOOKBACK, int(_TIME_LOOKBACK.total_seconds()) * unit)


def _is_of_times(part: Range) -> bool:
    return isinstance(part.low or part.high, datetime)


def _mismatch(part: Range) -> RowgateError:
    holds, given = ("numbers", "times") if _is_of_times(part) else ("times", "numbers")
    return RowgateError(
        f'"{part.column}" holds {holds}, but this run asks for a range of {given}. '
        f"Give `from` and `to` as {holds}, or use `full`."
    )


def _integers(column: Column) -> pl.Series:
    if column.values.dtype == pl.Int64:
        return column.values.cast(pl.Int128)
    whole = column.text_of(*([] if column.type.is_time else [Kind.TEXT]), Kind.NUMBER).cast(pl.Int128, strict=False)
    return whole.fill_null(column.number.floor().cast(pl.Int128, strict=False))


def _moments(column: Column, integers: pl.Series, zone: ZoneInfo, *, late: bool) -> pl.Series:
    return instants(choose(integers.is_null(), column.text_of(Kind.TEXT)), zone, late=late)
