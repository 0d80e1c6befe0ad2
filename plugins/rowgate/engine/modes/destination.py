"""Putting a table's writer together from its policy: a row writer, a remover and any child tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Protocol

from rowgate.config.load import LoadSection
from rowgate.data import Batch, Rows, Type, types
from rowgate.databases import TableName, TableSchema, Target, Transaction
from rowgate.engine.modes.base import Destination, PreparedTable, TableWriter
from rowgate.engine.modes.children.table import ChildTable, screen_lists
from rowgate.engine.modes.children.with_parents import ParentsAndChildren
from rowgate.engine.modes.children.writer import ChildWriter
from rowgate.engine.modes.policy import DELETED_AT, LoadPolicy
from rowgate.engine.modes.removing.base import Remover
from rowgate.engine.modes.removing.by_key import CloseVersions, DeleteKeys, MarkKeys
from rowgate.engine.modes.removing.keyless import DeleteAll
from rowgate.engine.modes.table_writer import ComposedWriter
from rowgate.engine.modes.user_sql import StatementDestination
from rowgate.engine.modes.writing.base import RowWriter
from rowgate.engine.modes.writing.history import History, screen_versions, validity_type
from rowgate.engine.modes.writing.insert import Insert
from rowgate.engine.modes.writing.upsert import Upsert
from rowgate.engine.modes.writing.versions import Versions
from rowgate.engine.steps.steps import Steps
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.schema import MatchedTable, SchemaMatcher


class LoadedTable(Protocol):
    """What a destination needs of the pipeline's Table."""

    load: LoadSection
    target: TableName | None
    steps: Steps
    started: datetime

    @property
    def found(self) -> object: ...

    def fields_of_rejected(self, batch: Batch, names: Sequence[str]) -> Rows: ...


def destination_of(target: Target, table: LoadedTable, policy: LoadPolicy, values: Mapping[str, Any]) -> Destination:
    """`values` are the run's params and window, which the user's own statement may use."""
    if table.load.query:
        return StatementDestination(target, table.load.query, values)
    assert table.target
    return _TableDestination(target, table, table.target, policy)


class _TableDestination(Destination):
    def __init__(self, target: Target, table: LoadedTable, name: TableName, policy: LoadPolicy) -> None:
        self._target, self._table, self._load, self._policy = target, table, table.load, policy
        self._matcher = SchemaMatcher(target, name, table.load, policy.merge)
        self._children = [ChildTable(target, name, table.load, table.steps, child) for child in table.load.children]

    @property
    def schema(self) -> TableSchema | None:
        return self._matcher.schema

    def screen(self, batch: Batch) -> Batch:
        batch = self._matcher.screen(batch)
        if self._policy.keeps_history and self._load.version:
            batch = screen_versions(batch, self._target, self.schema, self._load.version)
        return screen_lists(self._children, batch) if self._children else batch

    def dry_run(self, fields: Mapping[str, Type]) -> list[str]:
        if self._table.found:  # a run types its untyped columns by their values, and text holds any value
            fields = {name: type if self._target.column_type(type) else types.TEXT for name, type in fields.items()}
        said = self._matcher.dry_run(self._with_own_columns(fields))
        return said + [line for child in self._children if fields for line in child.dry_run(fields)]

    def prepare(self, transaction: Transaction, fields: Mapping[str, Type]) -> PreparedTable:
        if fields and self.schema and self.schema.column(DELETED_AT) and DELETED_AT not in map(str.lower, fields):
            self._policy = self._policy.with_old_marks()
        table = self._matcher.match(transaction, self._with_own_columns(fields or self._named_fields()))
        if table is None or (self._policy.merge and not table.columns):
            return PreparedTable([], lambda _: TableWriter())
        added, children = list(table.added), {}
        if self._children and table.columns:
            self._matcher.check_key(table.stored.schema)  # which an append would not ask for
            for child in self._children:
                if matched := child.prepare(transaction, fields, table.stored.schema):
                    children[child] = matched
                    added += [f"{child.name}.{name}" for name in matched.added]
        return PreparedTable(added, partial(self._open, transaction, table, children))

    def _open(
        self,
        transaction: Transaction,
        table: MatchedTable,
        children: Mapping[ChildTable, MatchedTable],
        is_parent: bool,
    ) -> TableWriter:
        load, policy, writer = self._load, self._policy, table.writer(transaction)
        changed, remover = None, Remover()
        rows: RowWriter
        if policy.write == "insert":
            rows = Insert(table, writer)
            remover = DeleteAll(table, writer, rows, load, policy) if policy.removal else remover
        else:
            changed = ChangedRows(writer, list(table.columns.values()))
            rows, remover = self._keyed_parts(transaction, table, changed, is_parent)
        family = None
        if children:
            writers = [ChildWriter(transaction, child, matched) for child, matched in children.items()]
            family = ParentsAndChildren(transaction, table, rows, changed, writers, load)
        return ComposedWriter(table, policy, self.screen, rows, remover, family)

    def _keyed_parts(
        self, transaction: Transaction, table: MatchedTable, changed: ChangedRows, is_parent: bool
    ) -> tuple[RowWriter, Remover]:
        load, policy = self._load, self._policy
        common = table, changed, load, policy, self._table.fields_of_rejected
        if policy.keeps_history:
            ignored = {*load.row_key, *load.keep, *load.touch, *self._table.steps.volatile, *policy.own_columns}
            compared = [stored for name, stored in table.columns.items() if name not in ignored]
            versions = Versions(transaction, changed, load, policy, table.columns, compared, self._table.started)
            history = History(table, changed, versions, load, policy)
            return history, CloseVersions(*common, versions) if policy.removal else Remover()
        upsert = Upsert(transaction, table, changed, load, policy)
        if policy.removal is None:
            return upsert, Remover()
        return upsert, MarkKeys(*common) if policy.removal == "mark" else DeleteKeys(*common, is_parent)

    def _named_fields(self) -> dict[str, Type]:
        """A source with no record names no fields, and yet says that every key is gone. So use those of the config."""
        policy, named = self._policy, [name for names in self._load.named_fields.values() for name in names]
        is_needed = policy.merge and (policy.removal or policy.keeps_history)
        return (
            dict.fromkeys(named, types.UNKNOWN) if is_needed and self.schema and self.schema.all_columns(named) else {}
        )

    def _with_own_columns(self, fields: Mapping[str, Type]) -> Mapping[str, Type]:
        is_history = self._policy.keeps_history
        type = validity_type(fields, self._target, self.schema, self._load) if is_history else types.TIMESTAMP
        return {**fields, **dict.fromkeys(self._policy.own_columns, type)} if fields else {}
