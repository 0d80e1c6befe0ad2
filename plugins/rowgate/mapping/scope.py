"""One batch under a compiled expression, and the views of a value that its operators and functions take.

A view doubts the rows for which the columnar answer might not be the library's. Those rows go to the library,
so what is computed for them here does not matter.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rowgate.data import Column, Kind
from rowgate.data.nested import Record
from rowgate.data.series import choose, matches
from rowgate.lazy import pl
from rowgate.mapping.interpreter import CELL_NUMBER

EXACT_BELOW = 2.0**53  # past this, a double does not hold every integer


@dataclass(frozen=True)
class Evaluation:
    record: Record
    numbers: str = "plain"  # as in a Reading
    doubts: list[pl.Series] = field(default_factory=list)
    reached: pl.Series | None = None  # in a branch, the rows that take it

    def __len__(self) -> int:
        return len(self.record)

    def branch(self, taken: pl.Series) -> Evaluation:
        return replace(self, reached=taken if self.reached is None else taken & self.reached)

    def doubt(self, rows: pl.Series) -> None:
        if rows.any() and (rows := rows if self.reached is None else rows & self.reached).any():
            self.doubts.append(rows.fill_null(False))

    def expect(self, column: Column, *kinds: Kind) -> None:
        self.doubt(~column.is_(Kind.MISSING, Kind.NULL, *kinds))

    def text(self, column: Column) -> pl.Series:
        self.expect(column, Kind.TEXT)
        return column.text_of(Kind.TEXT)

    def number(self, column: Column) -> pl.Series:
        self.expect(column, Kind.NUMBER)
        return self.exact(column.number)

    def in_cells(self, column: Column) -> pl.Series | None:
        """The numbers that texts spell, if these rows are a file's cells."""
        if self.numbers == "plain" or not (is_spelt := matches(column.text_of(Kind.TEXT), CELL_NUMBER)).any():
            return None
        return choose(is_spelt, column.text).str.replace(",", ".", literal=True).cast(pl.Float64)

    def exact(self, number: pl.Series) -> pl.Series:
        """The doubles, without those that are huge or not numbers at all."""
        unsafe = ~(number.abs() < EXACT_BELOW)
        self.doubt(unsafe)
        return choose(~unsafe, number) if unsafe.any() else number

    def result(self, number: pl.Series) -> Column:
        number = self.exact(number)
        zero = number == 0
        return Column(choose(zero, 0.0, number) if zero.any() else number)  # JSONata has no -0


Compiled = Callable[[Evaluation], Column]
