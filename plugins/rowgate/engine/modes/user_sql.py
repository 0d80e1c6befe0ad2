"""The user's own statement, run for each row: `load.query`, and `rowgate db`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from rowgate.data import Batch, Column, Failures, Rows, Type
from rowgate.data.times import wall_clock
from rowgate.databases import Statement, Target
from rowgate.engine.stored.schema import add_misfits, check_given
from rowgate.errors import RowgateError
from rowgate.lazy import pl


class UserStatement:
    def __init__(self, target: Target, sql: str, returned: Callable[[Rows], None] | None = None) -> None:
        self._target, self._returned = target, returned
        self._statement = Statement(sql, target.dialect)
        shape = target.shape(self._statement.table) if self._statement.table else None
        filled = self._statement.columns([slot.name for slot in shape.slots] if shape else ()).items()
        self._slots = {start: slot for start, name in filled if shape and (slot := shape.slot(name))}
        self._constants: dict[str, Any] = {}
        self._shape = shape

    def bind(self, columns: Mapping[str, Type], values: Mapping[str, Any]) -> None:
        """A placeholder takes the row's field or, if there is none, the param or the window's bound."""
        for name in self._statement.placeholders:
            if name in values and name not in columns:
                value = values[name]
                is_time = isinstance(value, datetime)
                self._constants[name] = wall_clock(value, self._target.zone).isoformat() if is_time else value
            elif columns:
                check_given(name, columns, "load.query")

    def check_repeats(self) -> None:
        """An upsert that no unique index can stop is an append, and would double whatever is read again."""
        shape, statement = self._shape, self._statement
        if not (shape and statement.may_repeat and statement.tokens[0].keyword in ("INSERT", "REPLACE")):
            return
        named = {name.lower() for name in statement.named_columns} or {slot.name.lower() for slot in shape.slots}
        constants = (slot for slot in shape.slots if slot.default is not None and "(" not in slot.default)
        named |= {"", *(slot.name.lower() for slot in (*constants, *(one for one in shape.slots if one.is_generated)))}
        if any({name.lower() for name in index} <= named for index in shape.indexes.values()):
            return
        raise RowgateError(
            f"load.query: no unique index of {shape.name} covers the columns that it fills, so a rerun would double "
            "the rows. Add such an index, or write a plain INSERT, which rowgate runs once for each row."
        )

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
        rows, repeats = batch.rows.with_columns(constants), list[int]()
        # A pipe command runs the statement just as it is written.
        passed_over = None if self._returned else repeats.append
        failures = self._target.execute(self._statement, rows, self._slots, self._returned, passed_over)
        batch = batch.after("load", batch.rows, failures)
        # A server tells how many rows it passed over for a repeated key, but not which.
        return batch.skip(pl.int_range(len(batch.rows), eager=True) < sum(repeats)) if any(repeats) else batch
