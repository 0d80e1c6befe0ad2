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
from rowgate.databases import Merge, StoredColumn, TableName, TableSchema, TableSpec, Target, Transaction, Writer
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
        if names not in schema.unique_keys:
            raise RowgateError(
                f"{target.label}: the table {schema.name} has no primary key or unique index on "
                f"({target.listed(key)}). Run {target.unique_index_advice(schema.name, key)}, or change load.key. "
                "If the source's key has changed, drop the tables that refer to this one, and then this one. "
                "The next run creates them again."
            )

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


def add_misfits(failures: Failures, target: Target, name: str, column: Column, stored: StoredColumn) -> None:
    message = f"The {name} would not read back the same from a column of type {stored.declared}."
    failures.add(target.misfits(column, stored), name, "exact", message)


def check_given(name: str, fields: Mapping[str, Type], place: str) -> None:
    if name not in fields:
        raise RowgateError(f'{place}: no record has the field "{name}". {suggest(name, fields)}')


def _without(fields: Mapping[str, T], names: Collection[str]) -> Mapping[str, T]:
    return {name: one for name, one in fields.items() if name not in names} if names else fields


def _is_ordered(version: Column, zone: ZoneInfo) -> pl.Series:
    text = version.text_of(Kind.TEXT)
    return version.absent | version.is_(Kind.NUMBER) | matches(text, PLAIN_NUMBER) | instants(text, zone).is_not_null()
