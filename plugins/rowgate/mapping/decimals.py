"""Exact `+`, `-`, `*` and `$sum` on columns, for a field of a decimal type.

A result has no more decimal places than its operands give it. While it has few digits, the doubles' result rounded
to those places is the double nearest to the exact one, and prints as it. Longer rows go to the library.
"""

from __future__ import annotations

import operator

from rowgate.data import Column
from rowgate.data.digits import DOUBLE_DIGITS
from rowgate.data.series import choose, matches
from rowgate.lazy import pl
from rowgate.mapping.scope import Evaluation
from rowgate.mapping.sequences import Items

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}

_MOST_UNITS = 1e14  # of the last place: a few roundings of a double this large stay far below half a unit
_MOST_PLACES = 22  # the greatest power of ten that a double holds


def arithmetic(symbol: str, scope: Evaluation, left: Column, right: Column, *, of_doubles: bool) -> Column:
    """`of_doubles` says that an operand has been through `/` or the like, so that its last digits mean nothing."""
    one, other = scope.number(left), scope.number(right)
    result = OPERATIONS[symbol](one, other)
    if symbol == "*":
        places, size = _places(left) + _places(right), result.abs()
    else:
        places, size = pl.select(pl.max_horizontal(_places(left), _places(right))).to_series(), one.abs() + other.abs()
    return _rounded(scope, result, places, size, of_doubles)


def total(items: Items, *, of_doubles: bool) -> Column:
    numbers, value = items.values.number, pl.col("value")
    items.doubt(~numbers.is_finite().fill_null(False))
    # Each addition may round, so a long list has less room.
    size = items.by_row(numbers.abs(), value.sum() * (1 + pl.len() / 10))
    places = items.by_row(_places(items.values), value.max())
    return _rounded(items.scope, items.by_row(numbers, value.sum()), places, size, of_doubles)


def short(scope: Evaluation, column: Column) -> Column:
    """Doubts the values that have more digits than a double keeps."""
    scope.doubt(column.text.str.len_bytes() > DOUBLE_DIGITS)
    return column


def short_items(items: Items) -> Items:
    items.doubt(items.values.text.str.len_bytes() > DOUBLE_DIGITS)
    return items


def _places(column: Column) -> pl.Series:
    if column.values.dtype == pl.Int64:
        return pl.zeros(len(column), pl.UInt32, eager=True)
    text = column.text
    places = text.str.strip_chars_end("0").str.splitn(".", 2).struct[1].str.len_bytes().fill_null(0)
    return choose(matches(text, "[eE]"), _MOST_PLACES + 1, places).cast(pl.UInt32)


def _rounded(scope: Evaluation, result: pl.Series, places: pl.Series, size: pl.Series, of_doubles: bool) -> Column:
    unit = pl.Series([float(10**n) for n in range(_MOST_PLACES + 1)]).gather(places.clip(0, _MOST_PLACES))
    is_sure = (size * unit < _MOST_UNITS) & (places <= _MOST_PLACES)
    if not of_doubles:
        scope.doubt(~is_sure)
    return scope.result(choose(is_sure, (result * unit).round() / unit, result))
