"""Matching fields to a table's columns: creating what is missing, and rejecting the rows that do not fit."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar
from zoneinfo import ZoneInfo

from rowgate.data import Batch, Column, Failures, Kind, Rows, Type
from rowgate.data.digits import PLAIN_NUMBER
from rowgate.data.series import matches
from rowgate.data.times import instants
from rowgate.databases import Link, Merge, StoredColumn, TableName, TableSchema, TableSpec, Target, Transaction, Writer
from rowgate.databases.ledger import Ledger
from rowgate.engine.stored.keys import Columns, filtered
from rowgate.engine.stored.table import StoredTable
from rowgate.errors import RowgateError, suggest
from rowgate.lazy import pl

if TYPE_CHECKING:  # a pipe command has no config, and starts sooner without its parser
    from rowgate.config.load import LoadSection

T = TypeVar("T")


@dataclass(frozen=True)
class MatchedTable:
    """A table that has a column for each field."""

    stored: StoredTable
    columns: Mapping[str, StoredColumn]  # by field
    added: list[str]  # the columns that the table had to be given
    merge: Merge | None  # by field
    list_fields: Collection[str]  # these become rows of child tables, and have no column

    def placed(self, rows: Rows) -> Columns:
        return {self.columns[name]: column for name, column in _without(rows.columns, self.list_fields).items()}

    def possible_keys(self, keys: Rows) -> Columns:
        """Leave out the keys that the table could not have."""
        return filtered(placed := self.placed(keys), self.stored.could_hold(placed))

    def writer(self, transaction: Transaction) -> Writer:
        if self.merge is None or not self.columns:
            return transaction.writer(self.stored.schema, None)
        key, keep, touch, version = self.merge
        merge = Merge(self._names(key), self._names(keep), self._names(touch), version and self.columns[version].name)
        return transaction.writer(self.stored.schema, merge)

    def _names(self, fields: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.columns[name].name for name in fields)


class SchemaMatcher:
    def __init__(self, target: Target, table: TableName, load: LoadSection, merge: Merge | None) -> None:
        self._target, self._table, self._load, self._merge = target, table, load, merge
        self.schema = target.catalog.describe(table)  # None while the table is missing

    def match(self, transaction: Transaction, fields: Mapping[str, Type]) -> MatchedTable | None:
        """Create the table, or add the columns that it lacks. Return None if it is missing and there are no fields."""
        fields = _without(fields, self._load.child_fields)
        if fields and self.schema and (key := self._unindexed_key()):
            # A foreign key's parent gets its unique index in the same way.
            transaction.add_foreign_keys([], unindexed=[Link(self.schema, key, self.schema, key)])
            self.schema = self._target.catalog.describe(self._table)
            if self.schema and _has_key(self.schema):
                self._target.notes.append(f"{self._table} now has a unique index on ({self._key_names}).")
        new, is_missing = self._new_fields(fields) if fields else {}, self.schema is None
        if new:
            change = transaction.create if is_missing else transaction.add_columns
            change(self._spec(new))
            self.schema = self._target.catalog.describe(self._table)
        columns = {name: stored for name in fields if self.schema and (stored := self.schema.column(name))}
        if unmatched := [name for name in fields if name not in columns]:
            raise RowgateError(
                f'{self._target.label}: "{unmatched[0]}" cannot be a column name there. Rename it in the mapping.'
            )
        if self.schema is None:
            return None
        stored_table, added = StoredTable(self._target, self.schema), [] if is_missing else list(new)
        return MatchedTable(stored_table, columns, added, self._merge, self._load.child_fields)

    def dry_run(self, fields: Mapping[str, Type]) -> list[str]:
        """Say what `match` would do to the table, and raise what it would raise. Nothing is written."""
        table = f"{self._table} in {self._target.label}"
        if self._load.before:
            self._check_fields(fields)
            return [f"load.before is not tried, and it may change the table {table}, so that was not checked."]
        if self._unindexed_key():
            return [f"A run would give the table {table} a unique index on ({self._key_names})."]
        spec = self._spec(self._new_fields(_without(fields, self._load.child_fields)))
        for name in spec.columns:
            self._target.definition(spec, name)
        if self.schema is None:
            return [f"A run would create the table {table}."]
        return [f"A run would add to the table {table}: {', '.join(spec.columns)}."] if spec.columns else []

    def screen(self, batch: Batch) -> Batch:
        """Reject the rows with a null key, a version that has no order, or a value that its column would change."""
        rows, failures, version = batch.rows, Failures(), self._load.version
        for name in self._load.key:
            failures.add(rows.field(name).absent, name, "key", f"The {name} is part of the key, so it cannot be null.")
        if version:
            message = f"The {version} is the version, so it takes a number or an ISO time."
            failures.add(~_is_ordered(rows.field(version), self._target.zone), version, "version", message)
        for name, column in _without(rows.columns, self._load.child_fields).items():
            if self.schema and (stored := self.schema.column(name)):
                add_misfits(failures, self._target, name, column, stored)
        return batch.after("load", rows, failures)

    def check_key(self, schema: TableSchema) -> None:
        """Raise unless the table has a unique index on the key."""
        key, target = self._load.table_key, self._target
        names = frozenset(stored.name if (stored := schema.column(name)) else name for name in key)
        if names in schema.unique_keys:
            return
        if _has_key(schema) and is_own_table(target, self._table):  # another index would leave the old key in force
            raise RowgateError(
                f"{target.label}: the table {schema.name} was made with another key than ({self._key_names}). "
                f"{advice_to_drop(target, schema)}"
            )
        raise RowgateError(
            f"{target.label}: the table {schema.name} has no primary key or unique index on "
            f"({target.listed(key)}). Run {target.unique_index_advice(schema.name, key)}, or change load.key."
        )

    @property
    def _key_names(self) -> str:
        return ", ".join(self._load.table_key)

    def _unindexed_key(self) -> tuple[StoredColumn, ...]:
        """The key's columns, if rowgate made the table without a key and it now needs one. Raise if it has repeats."""
        schema, names = self.schema, self._load.table_key
        if not (schema and self._merge) or _has_key(schema):
            return ()
        if not ((key := schema.all_columns(names)) and is_own_table(self._target, self._table)):
            return ()
        stored = StoredTable(self._target, schema)
        hashes = stored.all_hashes(filtered(keys, stored.could_hold(keys)) for keys in stored.select(key))
        if repeats := len(hashes) - hashes.n_unique():
            raise RowgateError(
                f"{self._target.label}: {repeats:,} of the rows of {schema.name} "
                f"{'repeats' if repeats == 1 else 'repeat'} the ({self._key_names}) of another, so that cannot become "
                "its key. Choose a load.key that tells the rows apart, or delete the repeats from the table."
            )
        return key

    def _spec(self, fields: Mapping[str, Type]) -> TableSpec:
        if self._merge:
            return TableSpec(self._table, fields, self._merge.key, self._merge.version)
        # An append goes by no key, but a table that it creates gets `load.key` as its primary key.
        return TableSpec(self._table, fields, () if self.schema else self._load.key)

    def _new_fields(self, fields: Mapping[str, Type]) -> dict[str, Type]:
        """The fields that have no column yet. Raise if the table cannot take these rows at all."""
        self._check_fields(fields)
        if self.schema and self._merge:
            self.check_key(self.schema)
        return {name: type for name, type in fields.items() if not (self.schema and self.schema.column(name))}

    def _check_fields(self, fields: Mapping[str, Type]) -> None:
        seen: dict[str, str] = {}
        for name in fields:
            if (other := seen.setdefault(name.lower(), name)) != name:
                raise RowgateError(
                    f'the fields "{other}" and "{name}" would fill the same column. Rename one in the mapping.'
                )
        for names in self._load.named_fields.values() if fields else ():
            for name in names:
                check_given(name, fields, "load")


def is_own_table(target: Target, table: TableName) -> bool:
    """Whether the ledger says that rowgate made the table, and so may alter it."""
    last = Ledger(target, table).last()
    return bool(last and last.details.is_own_table)


def advice_to_drop(target: Target, schema: TableSchema) -> str:
    """Say which tables to drop so that this one is made again. Those that refer to it must go first."""
    seen, names = set[TableName](), list[str]()

    def add(table: TableSchema) -> None:
        seen.add(target.catalog.canonical(table.name))
        for key in target.catalog.referring(table):
            if target.catalog.canonical(key.child) not in seen and (child := target.catalog.describe(key.child)):
                add(child)
        names.append(str(table.name if table.name.schema != target.catalog.own_schema else table.name.name))

    add(schema)
    return f"Drop {', then '.join(names)}. The next run starts again from what the source has."


def add_misfits(failures: Failures, target: Target, name: str, column: Column, stored: StoredColumn) -> None:
    message = f"The {name} would not read back the same from a column of type {stored.declared}."
    failures.add(target.misfits(column, stored), name, "exact", message)


def check_given(name: str, fields: Mapping[str, Type], place: str) -> None:
    if name not in fields:
        raise RowgateError(f'{place}: no record has the field "{name}". {suggest(name, fields)}')


def _has_key(schema: TableSchema) -> bool:
    """The row id that some servers demand of every table does not count."""
    return any(not name.startswith("_rowgate_") for unique in schema.unique_keys for name in unique)


def _without(fields: Mapping[str, T], names: Collection[str]) -> Mapping[str, T]:
    return {name: one for name, one in fields.items() if name not in names} if names else fields


def _is_ordered(version: Column, zone: ZoneInfo) -> pl.Series:
    text = version.text_of(Kind.TEXT)
    return version.absent | version.is_(Kind.NUMBER) | matches(text, PLAIN_NUMBER) | instants(text, zone).is_not_null()
