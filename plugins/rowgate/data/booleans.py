"""Booleans as JSON, databases and spreadsheets write them."""

from __future__ import annotations

from rowgate.data.column import Column
from rowgate.data.series import choose
from rowgate.data.values import Kind
from rowgate.lazy import pl

_TRUE = ["true", "TRUE", "True", "1"]
_FALSE = ["false", "FALSE", "False", "0"]


def read_booleans(column: Column) -> pl.Series:
    """Each value as a boolean; null where it is not one."""
    if column.values.dtype == pl.Boolean:
        return column.values
    text, number = column.text_of(Kind.TEXT, Kind.BOOLEAN), column.number
    true = text.is_in(_TRUE) | (number == 1)
    false = text.is_in(_FALSE) | (number == 0)
    return choose(true | false, true.fill_null(False))
