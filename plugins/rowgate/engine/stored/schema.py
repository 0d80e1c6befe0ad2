"""Fitting a table to the rows that it is to take, and keeping out the rows that do not fit it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar
from zoneinfo import ZoneInfo

from rowgate.data import Batch, Column, Failures, Kind, Rows, Type
from rowgate.data.digits import PLAIN_NUMBER
from rowgate.data.series import matches, repeat
from rowgate.data.times import instants
from rowgate.databases import Merge, StoredColumn, TableSchema, Target, Transaction, Writer
from rowgate.errors import RowgateError, suggest
from rowgate.lazy import pl

if TYPE_CHECKING:  # a pipe command has no config, and starts sooner without its parser
    from rowgate.config.load import LoadSection

T = TypeVar("T")


def merge_of(load: LoadSection) -> Merge | None:
    """An append's key is only the primary key of the table that it creates."""
    if load.mode == "history":
        return Merge(load.table_key, load.keep, load.touch)
    return Merge(load.key, load.keep, load.touch, load.version) if load.key and load.mode != "append" else None


class SchemaMatcher:
    def __init__(self, target: Target, load: LoadSection) -> None:
        self._target, self._load, self._table, self._merge = target, load, str(load.table), merge_of(load)
        self.shape = target.shape(self._table)
        self.slots: dict[str, StoredColumn] = {}  # of each field

    def fit(self, transaction: Transaction, columns: Mapping[str, Type]) -> list[str]:
        """Creates the table, or gives the columns that it added."""
        target, added = self._target, self._new(columns := self._without_lists(columns))
        if self.shape is None:
            transaction.create(self._table, columns, self._merge or (Merge(self._load.key) if self._load.key else None))
            added = {}
        for name, type in added.items():
            transaction.add_column(self._table, name, type, self._merge)
        if added or self.shape is None:
            self.shape = target.shape(self._table)
        self.slots = {name: slot for name in columns if self.shape and (slot := self.shape.slot(name))}
        if unmatched := [name for name in columns if name not in self.slots]:
            raise RowgateError(
                f'{target.label}: "{unmatched[0]}" cannot be a column name there. Rename it in the mapping.'
            )
        return list(added)

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        """Raises what `fit` would for the table's sake, and says what it would do to it. It writes nothing."""
        table = f"{self._table} in {self._target.label}"
        if self._load.before:
            self._check_fields(columns)
            return [f"load.before is not tried, and it may change the table {table}, so that was not checked."]
        for name, type in (new := self._new(self._without_lists(columns))).items():
            self._target.definition(self._table, name, type, self._merge)
        if self.shape is None:
            return [f"A run would create the table {table}."]
        return [f"A run would add to the table {table}: {', '.join(new)}."] * bool(new)

    def writer(self, transaction: Transaction, shape: TableSchema) -> Writer:
        if (merge := self._merge) is None or not self.slots:
            return transaction.writer(shape, None)
        key, keep, touch = (tuple(self.slots[name].name for name in names) for names in merge[:3])
        return transaction.writer(shape, Merge(key, keep, touch, merge.version and self.slots[merge.version].name))

    def placed(self, rows: Rows) -> dict[StoredColumn, Column]:
        return {self.slots[name]: column for name, column in self._without_lists(rows.columns).items()}

    def fitting(self, keys: Rows) -> dict[StoredColumn, Column]:
        """The keys that the table could have."""
        return self.placed(keys.filter(self.are_fitting(keys)))

    def are_fitting(self, keys: Rows) -> pl.Series:
        fits = repeat(True, len(keys))
        for slot, column in self.placed(keys).items():
            fits &= ~column.absent & ~self._target.misfits(column, slot)
        return fits

    def screen(self, batch: Batch) -> Batch:
        """Rejects the rows that must not reach the table."""
        rows, failures, version = batch.rows, Failures(), self._load.version
        for name in self._load.key:
            failures.add(rows.field(name).absent, name, "key", f"The {name} is part of the key, so it cannot be null.")
        if version:
            message = f"The {version} is the version, so it takes a number or an ISO time."
            failures.add(~_is_ordered(rows.field(version), self._target.zone), version, "version", message)
        for name, column in self._without_lists(rows.columns).items():
            if self.shape and (slot := self.shape.slot(name)):
                add_misfits(failures, self._target, name, column, slot)
        return batch.after("load", rows, failures)

    def _without_lists(self, fields: Mapping[str, T]) -> Mapping[str, T]:
        """Those become rows of child tables."""
        lists = self._load.child_fields
        return {name: one for name, one in fields.items() if name not in lists} if lists else fields

    def _new(self, columns: Mapping[str, Type]) -> dict[str, Type]:
        """The columns that the table lacks. Raises if it cannot take these rows at all."""
        self._check_fields(columns)
        if self.shape and self._merge:
            self.check_key(self.shape)
        return {name: type for name, type in columns.items() if not (self.shape and self.shape.slot(name))}

    def _check_fields(self, columns: Mapping[str, Type]) -> None:
        seen: dict[str, str] = {}
        for name in columns:
            if (twin := seen.setdefault(name.lower(), name)) != name:
                raise RowgateError(
                    f'the fields "{twin}" and "{name}" would fill the same column. Rename one in the mapping.'
                )
        for names in self._load.named_fields.values() if columns else ():
            for name in names:
                check_given(name, columns, "load")

    def check_key(self, shape: TableSchema) -> None:
        key = self._load.table_key
        if frozenset(slot.name if (slot := shape.slot(name)) else name for name in key) not in shape.unique_keys:
            listed = self._target.listed(key)
            raise RowgateError(
                f"{self._target.label}: the table {shape.name} has no primary key or unique index on ({listed}). "
                f"Run CREATE UNIQUE INDEX {shape.name}_key ON {shape.name} ({listed}), or change load.key. "
                "If the source's key has changed, drop or rename the table, and the next run makes it anew."
            )


def add_misfits(failures: Failures, target: Target, name: str, column: Column, slot: StoredColumn) -> None:
    message = f"The {name} would not read back the same from a column of type {slot.declared}."
    failures.add(target.misfits(column, slot), name, "exact", message)


def check_given(name: str, columns: Mapping[str, Type], place: str) -> None:
    if name not in columns:
        raise RowgateError(f'{place}: no record has the field "{name}". {suggest(name, columns)}')


def _is_ordered(version: Column, zone: ZoneInfo) -> pl.Series:
    text = version.text_of(Kind.TEXT)
    return version.absent | version.is_(Kind.NUMBER) | matches(text, PLAIN_NUMBER) | instants(text, zone).is_not_null()
