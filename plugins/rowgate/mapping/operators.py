"""JSONata's operators on columns. An absent value is its `undefined`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import msgspec
from jsonata import Jsonata

from rowgate.data import Column, Kind
from rowgate.data.series import choose, matches, settle
from rowgate.lazy import pl
from rowgate.mapping.interpreter import functions
from rowgate.mapping.scope import EXACT_BELOW, Evaluation

Operation = Callable[["pl.Series", "pl.Series"], "pl.Series"]


class _Computed(Column):
    """Doubles that arithmetic gave, whose last digits are noise."""


def truth(column: Column) -> pl.Series:
    if column.values.dtype == pl.Boolean:
        return column.values.fill_null(False)
    flags = (column.text_of(Kind.TEXT) != "", column.number != 0, column.text_of(Kind.BOOLEAN) == "true")
    plain = pl.select(pl.coalesce(*flags, False)).to_series()
    nested = column.text_of(Kind.OBJECT, Kind.ARRAY)
    return settle(plain, nested.is_not_null(), nested, lambda text: Jsonata.boolize(msgspec.json.decode(text)))


def string(scope: Evaluation, column: Column) -> pl.Series:
    """Each value as `&` writes it."""
    numbers = column.is_(Kind.NUMBER) if column.values.dtype != pl.Int64 else None
    if numbers is None or not numbers.any():
        return column.text
    text = column.text
    fractions = numbers & ~matches(text, r"^(0|-?[1-9][0-9]{0,19})$")
    if not fractions.any():
        return text
    if not isinstance(column, _Computed):
        scope.doubt(fractions & (text.str.len_bytes() > 16))  # it keeps every digit
    number = scope.exact(choose(fractions, column.number))
    shortest = Column(number).text
    usual = (shortest.str.len_bytes() <= 16) & (number.abs() >= 1e-4) & (number.abs() < 1e15)
    return settle(choose(fractions, shortest, text), ~usual.fill_null(True), number, functions.string)


def _arithmetic(operation: Operation, scope: Evaluation, left: Column, right: Column) -> Column:
    return _Computed(scope.result(operation(scope.number(left), scope.number(right))).values)


def _remainder(scope: Evaluation, left: Column, right: Column) -> Column:
    dividend, divisor = scope.number(left), scope.number(right)
    scope.doubt((dividend != dividend.floor()) | (divisor != divisor.floor()) | (divisor == 0))
    size = dividend.abs().cast(pl.Int64) % divisor.abs().cast(pl.Int64)
    return Column(choose(dividend < 0, -size, size))


def _negate(scope: Evaluation, column: Column) -> Column:
    return scope.result(-scope.number(column))


def _equal(wanted: bool, scope: Evaluation, left: Column, right: Column) -> Column:
    same = left.text_of(Kind.TEXT) == right.text_of(Kind.TEXT)
    if same.has_nulls():
        scope.doubt(left.number.is_infinite() | right.number.is_infinite())
        scope.doubt((left.number == right.number) & (left.number.abs() >= EXACT_BELOW))
        for text, other in ((left, right), (right, left)):
            if other.number.count() and (spelt := scope.in_cells(text)) is not None:
                scope.doubt(spelt == other.number)
        others = (left.number == right.number, left.text_of(Kind.BOOLEAN) == right.text_of(Kind.BOOLEAN))
        same = pl.select(pl.coalesce(same, *others, False)).to_series()
    return Column((same if wanted else ~same) & ~(left.absent | right.absent))


def _order(operation: Operation, scope: Evaluation, left: Column, right: Column) -> Column:
    texts = operation(left.text_of(Kind.TEXT), right.text_of(Kind.TEXT))
    answer = texts.fill_null(operation(scope.exact(left.number), scope.exact(right.number)))
    if (one := scope.in_cells(left)) is not None and (other := scope.in_cells(right)) is not None:
        scope.doubt(operation(one, other) != texts)
    scope.expect(left, Kind.TEXT, Kind.NUMBER)
    scope.expect(right, Kind.TEXT, Kind.NUMBER)
    scope.doubt(answer.is_null() & ~(left.absent | right.absent))
    return Column(answer)


def among(scope: Evaluation, column: Column, choices: list[str | float]) -> Column:
    scope.expect(column, Kind.TEXT, Kind.NUMBER)
    texts = column.text_of(Kind.TEXT).is_in([one for one in choices if isinstance(one, str)])
    listed = [float(one) for one in choices if not isinstance(one, str)]
    numbers = scope.exact(column.number).is_in(listed)
    if listed and (spelt := scope.in_cells(column)) is not None:
        scope.doubt(spelt.is_in(listed))
    if len(listed) < len(choices) and scope.numbers != "plain":
        scope.doubt(column.is_(Kind.NUMBER) & ~numbers)
    return Column(texts.fill_null(False) | numbers.fill_null(False))


OPERATORS: dict[str, Callable[..., Column]] = {
    "+": partial(_arithmetic, operator.add),
    "-": partial(_arithmetic, operator.sub),
    "*": partial(_arithmetic, operator.mul),
    "/": partial(_arithmetic, operator.truediv),
    "%": _remainder,
    "negate": _negate,
    "=": partial(_equal, True),
    "!=": partial(_equal, False),
    "<": partial(_order, operator.lt),
    "<=": partial(_order, operator.le),
    ">": partial(_order, operator.gt),
    ">=": partial(_order, operator.ge),
}
