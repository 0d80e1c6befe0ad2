"""The user's own statement, run for each row: `load.query`, and `rowgate db`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from rowgate.data import Batch, Column, Failures, Rows, Type
from rowgate.data.times import wall_clock
from rowgate.databases import Statement, Target
from rowgate.engine.fitting import add_misfits, check_given


class OwnStatement:
    def __init__(self, target: Target, sql: str, returned: Callable[[Rows], None] | None = None) -> None:
        self._target, self._returned = target, returned
        self._statement = Statement(sql, target.dialect)
        shape = target.shape(self._statement.table) if self._statement.table else None
        filled = self._statement.columns([slot.name for slot in shape.slots] if shape else ()).items()
        self._slots = {start: slot for start, name in filled if shape and (slot := shape.slot(name))}
        self._constants: dict[str, Any] = {}

    def bind(self, columns: Mapping[str, Type], values: Mapping[str, Any]) -> None:
        """A placeholder takes the row's field or, if there is none, the param or the window's bound."""
        for name in self._statement.placeholders:
            if name in values and name not in columns:
                value = values[name]
                is_time = isinstance(value, datetime)
                self._constants[name] = wall_clock(value, self._target.zone).isoformat() if is_time else value
            elif columns:
                check_given(name, columns, "load.query")

    def screen(self, batch: Batch) -> Batch:
        failures = Failures()
        for token in self._statement.tokens:
            if slot := self._slots.get(token.start):
                add_misfits(failures, self._target, token.name, batch.rows.field(token.name), slot)
        return batch.after("load", batch.rows, failures)

    def write(self, batch: Batch) -> Batch:
        batch = self.screen(batch)
        if not len(batch.rows):
            return batch
        constants = {name: Column.constant(value, len(batch.rows)) for name, value in self._constants.items()}
        failures = self._target.execute(
            self._statement, batch.rows.with_columns(constants), self._slots, self._returned
        )
        return batch.after("load", batch.rows, failures)
