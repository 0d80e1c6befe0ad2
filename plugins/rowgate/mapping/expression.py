"""JSONata: on columns where that gives the library's answer, and in the library for every other row."""

from __future__ import annotations

from rowgate.config import Place
from rowgate.data import Column, Reading
from rowgate.data.nested import Record
from rowgate.data.series import repeat
from rowgate.lazy import pl
from rowgate.mapping.context import Clock, Use


class Expression:
    def __init__(self, text: str, place: Place, clock: Clock) -> None:
        # Importing jsonata takes a moment, which a config with no expression is spared.
        from rowgate.mapping import compiler, syntax
        from rowgate.mapping.workers import RowByRow

        try:
            parsed = syntax.parse(str(text))
        except ValueError as error:
            raise place.error(f"the expression is not valid: {error}") from None
        clocks = clock.readings()
        self._text, self._tree = str(text), parsed.tree
        self._compiled = compiler.compile_tree(parsed.tree, clocks)
        self.uses = [Use(name, place, members=members) for name, members in parsed.reads.items()]
        self._library = RowByRow(place, self.uses, tuple(clocks.items()), parsed.repeatable)
        self.row_by_row = self._compiled is None
        self.computes, self.volatile = parsed.computes, parsed.volatile

    def __call__(self, record: Record, reading: Reading) -> tuple[Column, pl.Series]:
        """The values, and a message for each row that failed. A message may quote the row."""
        values, errors = self.evaluate(record, reading)
        return values, repeat(None, len(record), pl.String) if errors is None else errors

    def test(self, record: Record, reading: Reading) -> tuple[pl.Series, pl.Series]:
        """Whether the value is true in JSONata's sense, and the messages."""
        from rowgate.mapping.operators import truth

        values, errors = self(record, reading)
        return truth(values), errors

    def evaluate(self, record: Record, reading: Reading) -> tuple[Column, pl.Series | None]:
        """As a call, with None for the messages if no row failed."""
        from rowgate.mapping.inference import result_type
        from rowgate.mapping.scope import Evaluation

        declared, scope = result_type(self._tree, record), Evaluation(record)
        values = self._compiled(scope) if self._compiled else None
        if values is None:
            values, errors = self._library(record, "jsonata", self._text)
        elif scope.doubts:
            unsure = pl.select(pl.any_horizontal(scope.doubts)).to_series()
            answers, errors = self._library(record.filter(unsure), "jsonata", self._text)
            values = values.replace(unsure, answers.spread(unsure))
            errors = None if errors is None else Column(errors).spread(unsure).text
        else:
            errors = None
        return values.typed(declared), errors
