"""A JSONata path through lists, such as `lines[qty > 0].(qty * price)`, and the functions that sum one up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from rowgate.data import Column, Kind
from rowgate.data.lists import by_row, numbering
from rowgate.data.nested import as_lists
from rowgate.data.series import mask_of
from rowgate.lazy import pl
from rowgate.mapping.operators import truth
from rowgate.mapping.scope import Compiled, Evaluation


class Items(NamedTuple):
    """The values that a path has reached so far, end to end."""

    scope: Evaluation
    values: Column
    rows: pl.Series  # of the scope, that each value belongs to

    @staticmethod
    def start(scope: Evaluation, values: Column, *, last: bool) -> Items:
        return Items(scope, values, numbering(len(scope))).flat(last)

    def member(self, name: str, *, last: bool) -> Items:
        return self._replace(values=self.values.field(name)).flat(last)

    def where(self, test: Compiled) -> Items:
        return self._keep(truth(self._evaluate(test)))

    def each(self, expression: Compiled) -> Items:
        values = self._evaluate(expression)
        return self._replace(values=values)._keep(~values.absent)

    def flat(self, last: bool) -> Items:
        """With each list in place of its elements. A path that ends at an empty list is not undefined."""
        lists = self.values.is_(Kind.ARRAY)
        if not lists.any():
            return self._keep(~self.values.absent)
        if last:
            self.doubt(self.values.empty_lists)
        elements, owners = as_lists(self.values).elements
        items = Items(self.scope, elements, self.rows.gather(owners))
        items.doubt(elements.is_(Kind.ARRAY, Kind.NULL))
        return items

    def doubt(self, values: pl.Series) -> None:
        if values.any():
            self.scope.doubt(mask_of(self.rows.filter(values), len(self.scope)))

    def by_row(self, values: pl.Series, summary: pl.Expr) -> pl.Series:
        """A summary of each row's values; null for a row that has none."""
        return by_row(values, self.rows, len(self.scope), summary)

    def _keep(self, mask: pl.Series) -> Items:
        return self if mask.all() else Items(self.scope, self.values.filter(mask), self.rows.filter(mask))

    def _evaluate(self, expression: Compiled) -> Column:
        inner = Evaluation(self.values, self.scope.numbers)
        values = expression(inner)
        for doubted in inner.doubts:
            self.doubt(doubted)
        return values


def _count(items: Items) -> Column:
    return Column(items.by_row(items.rows, pl.len()).fill_null(0).cast(pl.Int64))


def _join(items: Items, separator: str = "") -> Column:
    items.doubt(~items.values.is_(Kind.TEXT))
    return Column(items.by_row(items.values.text, pl.col("value").str.join(separator)))


def _fold(fold: Callable[[Sequence[float]], float], items: Items) -> Column:
    """Python adds in the library's order, which polars does not."""
    numbers = items.values.number
    items.doubt(~(numbers.abs() < 1e13).fill_null(False))
    groups = items.by_row(numbers.fill_null(0), pl.col("value")).to_list()
    return items.scope.result(pl.Series([fold(group) if group else None for group in groups], dtype=pl.Float64))


AGGREGATES: dict[str, Callable[..., Column]] = {
    "count": _count,
    "join": _join,
    "sum": partial(_fold, sum),
    "min": partial(_fold, min),
    "max": partial(_fold, max),
    "average": partial(_fold, lambda numbers: sum(numbers) / len(numbers)),
}
