"""A step of the user's own, written as a function of a polars DataFrame."""

from __future__ import annotations

from collections.abc import Callable

from rowgate.data import Batch, Column, Failures, Rows, types
from rowgate.errors import RowgateError
from rowgate.files.parquet import column_of
from rowgate.lazy import pl

REASON = "_reject"

Function = Callable[["pl.DataFrame"], "pl.DataFrame"]


def apply(step: str, function: Function, batch: Batch) -> Batch:
    """The function gives one row for each that it is given. A text in the column `_reject` rejects that row."""
    if not len(batch.rows):
        return batch.after(step, Rows({}, 0), Failures())
    given = pl.DataFrame({name: _series(column) for name, column in batch.rows.columns.items()})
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


def _series(column: Column) -> pl.Series:
    """By the declared type alone, so that every batch looks the same. What has no exact dtype comes as text."""
    if column.type == types.BOOLEAN:
        return column.text == "true"
    if column.type == types.BYTES:
        return column.text.str.decode("base64")
    dtypes = {types.INTEGER: pl.Int64, types.FLOAT: pl.Float64}
    return column.text.cast(dtypes.get(column.type, pl.String))


def _is_untouched(series: pl.Series, given: pl.DataFrame) -> bool:
    return series.name in given.columns and series.equals(given[series.name], check_dtypes=True)
