"""A step of the user's own, written as a function of a polars DataFrame."""

from __future__ import annotations

from collections.abc import Callable

from rowgate.data import Batch, Column, Failures, Kind, Rows, types
from rowgate.data.booleans import read_booleans
from rowgate.errors import RowgateError
from rowgate.lazy import pl

REASON = "_reject"

FrameFunction = Callable[["pl.DataFrame"], "pl.DataFrame"]


def apply(step: str, function: FrameFunction, batch: Batch) -> Batch:
    """The function must return one row for each that it is given. A text in the column `_reject` rejects that row."""
    from rowgate.files.parquet import column_of

    batch = _without_misfits(step, batch)
    if not len(batch.rows):
        return batch.after(step, Rows({}, 0), Failures())
    given = frame_of(batch.rows)
    result = function(given.clone())
    if result.height != given.height:
        raise RowgateError(
            f"{step} gave {result.height} rows for {given.height}. To leave a row out, put a reason in {REASON}."
        )
    failures = Failures()
    if REASON in result.columns:
        reasons = result[REASON].cast(pl.String)
        failures.add(reasons.is_not_null(), "_record", "expression", reasons.drop_nulls())
    columns = {
        series.name: batch.rows.columns[series.name] if _is_untouched(series, given) else column_of(series.to_arrow())
        for series in result.drop(REASON, strict=False)
    }
    return batch.after(step, Rows(columns, result.height), failures)


def frame_of(rows: Rows) -> pl.DataFrame:
    """The dtypes follow the declared types, so that every batch looks the same. A type with no exact dtype is text."""
    return pl.DataFrame({name: _series(column) for name, column in rows.columns.items()})


def _without_misfits(step: str, batch: Batch) -> Batch:
    """Reject the values that are not of their column's type. SQLite lets a column hold such values."""
    failures = Failures()
    for name, column in batch.rows.columns.items():
        message = f"The {name} is no {column.type.name}, which is its column's type."
        failures.add(_series(column).is_null() & ~column.absent, name, "type", message)
    return batch.after(step, batch.rows, failures)


def _series(column: Column) -> pl.Series:
    if column.type == types.BOOLEAN:
        return read_booleans(column)
    if column.type == types.BYTES:
        return column.text_of(Kind.BYTES).str.decode("base64").fill_null(column.text.cast(pl.Binary))
    return column.text.cast(
        {types.INTEGER: pl.Int64, types.FLOAT: pl.Float64}.get(column.type, pl.String), strict=False
    )


def _is_untouched(series: pl.Series, given: pl.DataFrame) -> bool:
    return series.name in given.columns and series.equals(given[series.name], check_dtypes=True)
