"""JSONata: on columns where that gives the library's answer, and in the library for every other row."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from rowgate.config import Place
from rowgate.data import Column, Reading, Rows
from rowgate.data.nested import Record
from rowgate.data.series import repeat
from rowgate.data.values import to_json
from rowgate.lazy import pl
from rowgate.mapping.context import Clock, Use
from rowgate.mapping.elements import LEAF_MEMBERS, element_texts


class Expression:
    def __init__(
        self, text: str, place: Place, clock: Clock, params: Mapping[str, Any] = {}, *, places: int | None = None
    ) -> None:
        """With the `places` of a decimal field, `+`, `-`, `*` and `$sum` keep every digit."""
        # Importing jsonata takes a moment, which a config with no expression is spared.
        from rowgate.mapping import compiler, syntax
        from rowgate.mapping.workers import RowByRow

        try:
            names = syntax.parse(str(text), tuple(params)).params
            values = to_json({name: params[name] for name in sorted(names)})
            parsed = syntax.parse(str(text), tuple(params), values)
        except ValueError as error:
            raise place.error(f"the expression is not valid: {error}") from None
        clocks = clock.readings()
        self._tree, self._compiled = parsed.tree, compiler.compile_tree(parsed.tree, clocks, places)
        self.uses = [
            Use(name, place, members=members, trails=parsed.trails.get(name or "", ()))
            for name, members in parsed.reads.items()
        ]
        library, readings = RowByRow(place, self.uses, parsed.repeatable), tuple(clocks.items())
        self._library = partial(
            library, language="jsonata", text=str(text), clocks=readings, params=values, exact=places is not None
        )
        self.row_by_row = self._compiled is None
        self.rounds, self.volatile = parsed.rounds, parsed.volatile
        self._expects_missing = parsed.expects_missing

    def has_fallback(self) -> bool:
        """Whether it provides for a record that has none of its fields, as `price ?? 0` does."""
        return self._expects_missing and not self.evaluate(Rows({}, 1), Reading())[0].absent.all()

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

        record = self._with_element_texts(record) if reading.xml else record
        declared, scope = result_type(self._tree, record), Evaluation(record, reading.numbers)
        if self._compiled is None:
            values, errors = self._library(record, numbers=reading.numbers)
        else:
            values, errors = self._compiled(scope), None
        if scope.doubts:
            unsure = pl.select(pl.any_horizontal(scope.doubts)).to_series()
            answers, errors = self._library(record.filter(unsure), numbers=reading.numbers)
            values = values.replace(unsure, answers.spread(unsure))
            errors = None if errors is None else Column(errors).spread(unsure).text
        return values.typed(declared), errors

    def _with_element_texts(self, record: Record) -> Record:
        """An element is its text, whether or not it has attributes, unless the expression asks for either by name."""
        plain = [use.name for use in self.uses if use.name and not LEAF_MEMBERS & {use.name, *use.members}]
        if isinstance(record, Rows):
            return record.with_columns({name: element_texts(record.field(name), deep=True) for name in plain})
        return element_texts(record, deep=True) if len(plain) == len(self.uses) else record
