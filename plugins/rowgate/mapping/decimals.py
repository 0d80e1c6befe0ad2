"""Exact `+`, `-`, `*` and `$sum` on columns, for a field of a decimal type.

A result has no more decimal places than its operands give it. While it has few digits, the doubles' result rounded
to those places is the double nearest to the exact one, and prints as it. Longer rows go to the library.
"""

from __future__ import annotations

import operator
from typing import NamedTuple

from rowgate.data import Column
from rowgate.data.digits import DOUBLE_DIGITS
from rowgate.data.series import choose, matches, repeat
from rowgate.lazy import pl
from rowgate.mapping.scope import Evaluation
from rowgate.mapping.sequences import Items

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul}

_MOST_UNITS = 1e14  # of the last place: a few roundings of a double this large stay far below half a unit
_ERROR = 2e-13  # of a size: more than the roundings of the longest expression that runs on columns
_MOST_PLACES = 22  # the greatest power of ten that a double holds


class Estimate(NamedTuple):
    """The result of some arithmetic, which is exact in all but the `unsure` rows."""

    values: Column
    unsure: pl.Series
    size: pl.Series  # what it would be if nothing cancelled out, which bounds its error

    @staticmethod
    def of(scope: Evaluation, column: Column) -> Estimate:
        return Estimate(column, repeat(False, len(column)), scope.number(column).abs())

    def combined(self, symbol: str, other: Estimate, scope: Evaluation) -> Estimate:
        result = OPERATIONS[symbol](self.values.number, other.values.number)
        both = pl.DataFrame({"one": _places(self.values), "other": _places(other.values)})
        places = both.sum_horizontal() if symbol == "*" else both.max_horizontal()
        size = self.size * other.size if symbol == "*" else self.size + other.size
        rounded = _rounded(scope, result, places, size)
        return rounded._replace(unsure=rounded.unsure | self.unsure | other.unsure)

    def settled(self, scope: Evaluation, *, of_doubles: bool, places: int | None = None) -> Column:
        """Doubts the unsure rows. If all that follows is rounding to `places`, only those near a half matter.

        `of_doubles` says that an operand has been through `/` or the like, so that the library would do no better.
        """
        unsure = self.unsure
        if places is not None and unsure.any():
            units = self.values.number.abs() * 10.0**places
            unsure &= (units - units.floor() - 0.5).abs() <= self.size * 10.0**places * _ERROR
        if not of_doubles:
            scope.doubt(unsure)
        return self.values


def total(items: Items, *, of_doubles: bool) -> Column:
    numbers, value = items.values.number, pl.col("value")
    items.doubt(~numbers.is_finite().fill_null(False))
    # Each addition may round, so a long list has less room.
    size = items.by_row(numbers.abs(), value.sum() * (1 + pl.len() / 10))
    places = items.by_row(_places(items.values), value.max())
    return _rounded(items.scope, items.by_row(numbers, value.sum()), places, size).settled(
        items.scope, of_doubles=of_doubles
    )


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


def _rounded(scope: Evaluation, result: pl.Series, places: pl.Series, size: pl.Series) -> Estimate:
    unit = pl.Series([float(10**n) for n in range(_MOST_PLACES + 1)]).gather(places.clip(0, _MOST_PLACES))
    is_sure = (size * unit < _MOST_UNITS) & (places <= _MOST_PLACES)
    return Estimate(scope.result(choose(is_sure, (result * unit).round() / unit, result)), ~is_sure, size)
