"""Cursor values as times or integers: which rows lie in a range, and how far a read has got."""

from __future__ import annotations

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from rowgate.config.source import SourceSection
from rowgate.data import Column, Kind, Rows, Type
from rowgate.data.series import choose
from rowgate.data.times import instants
from rowgate.databases import Range
from rowgate.engine.window import ALL_TIME, Point, precedes
from rowgate.errors import RowgateError
from rowgate.lazy import pl

_TIME_LOOKBACK = timedelta(minutes=15)
_ID_LOOKBACK = 1000


def look_back(saved: Point, source: SourceSection) -> Point | None:
    """None is the beginning."""
    lookback = source.lookback
    if isinstance(saved, datetime) and not isinstance(lookback, int):
        span = _TIME_LOOKBACK if lookback is None else lookback
        return saved - span if span < saved - ALL_TIME[0] else None
    if isinstance(saved, int) and not isinstance(lookback, timedelta):
        return saved - (_ID_LOOKBACK if lookback is None else lookback)
    if lookback == 0:
        return saved
    holds, example = ("times", "15m") if isinstance(saved, datetime) else ("integers", "1000")
    raise RowgateError(f'source.lookback: the cursor "{source.cursor}" holds {holds}. Write it as, say, {example}.')


def furthest(*points: Point | None) -> Point | None:
    """Where a column has both, its times count and its integers do not."""
    given = [point for point in points if point is not None]
    return max([point for point in given if isinstance(point, datetime)] or given, default=None)


def is_behind(point: Point | None, other: Point | None) -> bool:
    """None is the beginning."""
    return other is not None and (point is None or precedes(point, other))


def greatest(column: Column, began: datetime, zone: ZoneInfo) -> Point | None:
    """The greatest integer, or the latest time that is not after the read began."""
    integers = _integers(column)
    moments = _moments(column, integers, zone, late=False)
    return furthest(integers.max(), moments.filter(moments <= began).max())  # type: ignore[arg-type]


def check_range(part: Range, type: Type) -> None:
    if type.is_number if _is_of_times(part) else type.is_time:
        raise _mismatch(part)


def within(rows: Rows, part: Range, zone: ZoneInfo) -> Rows:
    column = rows.field(part.column)
    values = _integers(column)
    if _is_of_times(part):
        if not part.with_unknown and values.is_not_null().any():
            raise _mismatch(part)
        values = _moments(column, values, zone, late=True)
    elif not part.with_unknown and _moments(column, values, zone, late=True).is_not_null().any():
        raise _mismatch(part)
    inside = values.is_not_null()
    inside = inside if part.low is None else inside & (values >= part.low)
    inside = inside if part.high is None else inside & (values < part.high)
    return rows.filter(inside | values.is_null() if part.with_unknown else inside)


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
