"""The user's own statement, run for each row: `load.query`, and `rowgate db`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from rowgate.data import Batch, Column, Counts, Failures, Rows, Type
from rowgate.data.times import wall_clock
from rowgate.databases import Target, Transaction
from rowgate.engine.modes.base import Changes, Destination, PreparedTable, TableWriter
from rowgate.engine.stored.schema import add_misfits, check_given
from rowgate.errors import RowgateError
from rowgate.lazy import pl


class UserStatement:
    def __init__(self, target: Target, sql: str, returned: Callable[[Rows], None] | None = None) -> None:
        self._target, self._returned = target, returned
        self._statement = target.parse(sql)
        schema = target.catalog.describe(self._statement.table) if self._statement.table else None
        filled = self._statement.columns([stored.name for stored in schema.columns] if schema else ()).items()
        self._filled = {start: stored for start, name in filled if schema and (stored := schema.column(name))}
        self._constants: dict[str, Any] = {}
        self._schema = schema

    def bind(self, columns: Mapping[str, Type], values: Mapping[str, Any]) -> None:
        """Give each placeholder that names no field the value of the param, or the window's bound, of that name."""
        for name in self._statement.placeholders:
            if name in values and name not in columns:
                value = values[name]
                is_time = isinstance(value, datetime)
                self._constants[name] = wall_clock(value, self._target.zone).isoformat() if is_time else value
            elif columns:
                check_given(name, columns, "load.query")

    def check_repeats(self) -> None:
        """Raise for an upsert that no unique index can stop. It would double whatever is read again."""
        schema, statement = self._schema, self._statement
        if not (schema and statement.may_repeat and statement.is_insert):
            return
        named = {name.lower() for name in statement.named_columns} or {stored.name.lower() for stored in schema.columns}
        constants = (stored for stored in schema.columns if stored.default is not None and "(" not in stored.default)
        named |= {
            "",
            *(stored.name.lower() for stored in (*constants, *(one for one in schema.columns if one.is_generated))),
        }
        if any({name.lower() for name in index} <= named for index in schema.indexes.values()):
            return
        raise RowgateError(
            f"load.query: no unique index of {schema.name} covers the columns that it fills, so a rerun would double "
            "the rows. Add such an index, or write a plain INSERT, which rowgate runs once for each row."
        )

    def screen(self, batch: Batch) -> Batch:
        failures = Failures()
        for token in self._statement.tokens:
            if stored := self._filled.get(token.start):
                add_misfits(failures, self._target, token.name, batch.rows.field(token.name), stored)
        return batch.after("load", batch.rows, failures)

    def write(self, batch: Batch) -> Batch:
        batch = self.screen(batch)
        if not len(batch.rows):
            return batch
        constants = {name: Column.constant(value, len(batch.rows)) for name, value in self._constants.items()}
        rows, repeats = batch.rows.with_columns(constants), list[int]()
        # A pipe command runs the statement just as it is written.
        passed_over = None if self._returned else repeats.append
        failures = self._target.execute(self._statement, rows, self._filled, self._returned, passed_over)
        batch = batch.after("load", batch.rows, failures)
        # A server tells how many rows it passed over for a repeated key, but not which.
        return batch.skip(pl.int_range(len(batch.rows), eager=True) < sum(repeats)) if any(repeats) else batch


class StatementDestination(Destination):
    def __init__(self, target: Target, sql: str, values: Mapping[str, Any]) -> None:
        self._label, self._statement, self._values = target.label, UserStatement(target, sql), values

    def screen(self, batch: Batch) -> Batch:
        return self._statement.screen(batch)

    def dry_run(self, fields: Mapping[str, Type]) -> list[str]:
        self._check(fields)
        return [f"load.query is not tried, so what {self._label} makes of it was not checked."]

    def prepare(self, transaction: Transaction, fields: Mapping[str, Type]) -> PreparedTable:
        self._check(fields)
        return PreparedTable([], lambda _: _StatementWriter(self._statement))

    def _check(self, fields: Mapping[str, Type]) -> None:
        self._statement.bind(fields, self._values)
        self._statement.check_repeats()


class _StatementWriter(TableWriter):
    def __init__(self, statement: UserStatement) -> None:
        self._statement = statement

    def write(self, batch: Batch) -> Batch:
        return self._statement.write(batch)

    def write_retried(self, batch: Batch, values: Mapping[str, Any]) -> Batch:
        self._statement.bind({name: column.type for name, column in batch.rows.columns.items()}, values)
        return self.write(batch)

    def finish(self) -> Changes:
        """What the user's SQL has changed is not known."""
        return Changes(Counts())
