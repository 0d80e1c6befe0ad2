"""The two ways to put a batch into a target: by table and key, or by the user's own SQL."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from rowgate import limits
from rowgate.data import Batch, Column, Failures, Kind, Rows, Type
from rowgate.data.series import matches
from rowgate.data.times import instants, wall_clock
from rowgate.databases import Merge, Shape, Slot, Statement, Target
from rowgate.databases.exact import PLAIN_NUMBER
from rowgate.errors import RowgateError, suggest
from rowgate.lazy import pl

if TYPE_CHECKING:  # a pipe command has no config, and starts sooner without its parser
    from rowgate.config.pipeline import LoadSection


def merge_of(load: LoadSection) -> Merge | None:
    upserts = load.key and load.mode != "append"
    return Merge(load.key, load.keep, load.version) if upserts else None


class TableWriter:
    def __init__(
        self,
        target: Target,
        load: LoadSection,
        *,
        replaces: bool = False,
        has_header: Callable[[Batch], bool] = lambda _: True,
    ) -> None:
        self._target, self._load, self._table = target, load, str(load.table)
        self._replaces, self._has_header = replaces, has_header
        self._shape = target.shape(self._table)
        self._slots: dict[str, Slot] = {}
        self.added_columns: list[str] = []

    def prepare(self, columns: Mapping[str, Type], batches: Callable[[], Iterable[Batch]]) -> None:
        """Creates the table or adds to it, and deletes what `replace` replaces. Only `by` goes through the batches."""
        if columns:
            self._fit_table(columns)
        if self._shape and self._replaces and self._load.by:
            self._clear_groups(self._shape, batches())
        elif self._shape and self._replaces:
            self._target.delete(self._shape, None)

    def write(self, batch: Batch) -> Batch:
        if not len(batch.rows):
            return batch
        assert self._shape is not None
        batch = self.screen(batch)
        # A column that this file's header lacks is left alone, as it would be if the file came by itself.
        names = batch.rows.columns if self._has_header(batch) else self._slots
        columns = {self._slots[name]: batch.rows.field(name) for name in names}
        failures = self._target.write(self._shape, columns, self._merge()) if len(batch.rows) else Failures()
        return batch.after("load", batch.rows, failures)

    def screen(self, batch: Batch) -> Batch:
        """Rejects the rows that must not reach the table. It writes nothing."""
        rows, failures, version = batch.rows, Failures(), self._load.version
        for name in self._load.key:
            failures.add(rows.field(name).absent, name, "key", f"The {name} is part of the key, so it cannot be null.")
        if version:
            unordered = ~_is_ordered(rows.field(version), self._target.zone)
            failures.add(
                unordered, version, "version", f"The {version} is the version, so it takes a number or an ISO time."
            )
        for name, column in rows.columns.items():
            if self._shape and (slot := self._shape.slot(name)):
                _add_misfits(failures, self._target, name, column, slot)
        return batch.after("load", rows, failures)

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        """Raises what `prepare` would for the table's sake, and says what it would do to it. It writes nothing."""
        shape, table = self._shape, f"{self._table} in {self._target.label}"
        if columns:
            self._check_fields(columns)
        if self._load.before:
            return [f"load.before is not tried, and it may change the table {table}, so that was not checked."]
        if shape:
            self._check_key(shape)
        new = {name: type for name, type in columns.items() if not (shape and shape.slot(name))}
        self._target.check_definable(self._table, new, merge_of(self._load))
        if shape is None:
            return [f"A run would create the table {table}."]
        return [f"A run would add to the table {table}: {', '.join(new)}."] * bool(new)

    def _check_fields(self, columns: Mapping[str, Type]) -> None:
        load = self._load
        _check_distinct(columns)
        for name in (*load.key, *load.keep, *load.by, *filter(None, [load.version])):
            _check_given(name, columns, "load")

    def _fit_table(self, columns: Mapping[str, Type]) -> None:
        target, load = self._target, self._load
        self._check_fields(columns)
        if self._shape is None:
            target.create(self._table, columns, Merge(load.key, load.keep, load.version) if load.key else None)
        else:
            self._check_key(self._shape)
            self.added_columns = [name for name in columns if not self._shape.slot(name)]
            for name in self.added_columns:
                target.add_column(self._table, name, columns[name], merge_of(load))
        self._shape = target.shape(self._table)
        self._slots = {name: slot for name in columns if self._shape and (slot := self._shape.slot(name))}
        if unmatched := [name for name in columns if name not in self._slots]:
            raise RowgateError(
                f'{target.label}: "{unmatched[0]}" cannot be a column name there. Rename it in the mapping.'
            )

    def _check_key(self, shape: Shape) -> None:
        key = self._load.key
        wanted = frozenset(slot.name if (slot := shape.slot(name)) else name for name in key)
        if merge_of(self._load) and wanted not in shape.unique_keys:
            listed = self._target.listed(key)
            raise RowgateError(
                f"{self._target.label}: the table {shape.name} has no primary key or unique index on ({listed}). "
                f"Run CREATE UNIQUE INDEX {shape.name}_key ON {shape.name} ({listed}), or change load.key."
            )

    def _merge(self) -> Merge | None:
        if (merge := merge_of(self._load)) is None:
            return None
        key, keep = (tuple(self._slots[name].name for name in names) for names in (merge.key, merge.keep))
        return Merge(key, keep, merge.version and self._slots[merge.version].name)

    def _clear_groups(self, shape: Shape, batches: Iterable[Batch]) -> None:
        """All before any insert: a database that takes two spellings for one value would delete this run's rows."""
        cleared = pl.Series(dtype=pl.String)
        for batch in batches:
            groups = self.screen(batch).rows.select(self._load.by)
            spellings = groups.to_json()
            is_new = spellings.is_first_distinct() & ~spellings.is_in(cleared.implode())
            if is_new.any():
                matching = {self._slots[name]: column for name, column in groups.filter(is_new).columns.items()}
                self._target.delete(shape, matching)
                cleared = pl.concat([cleared, spellings.filter(is_new)]).tail(limits.batch_rows())


class QueryWriter:
    def __init__(
        self, target: Target, sql: str, values: Mapping[str, Any], returned: Callable[[Rows], None] | None = None
    ) -> None:
        self._target, self._values, self._returned = target, values, returned
        self._statement = Statement(sql, target.dialect)
        shape = target.shape(self._statement.table) if self._statement.table else None
        filled = self._statement.columns([slot.name for slot in shape.slots] if shape else ()).items()
        self._slots = {start: slot for start, name in filled if shape and (slot := shape.slot(name))}
        self._constants: dict[str, Any] = {}
        self.added_columns: list[str] = []

    def prepare(self, columns: Mapping[str, Type], batches: Callable[[], Iterable[Batch]]) -> None:
        """A placeholder takes the row's field or, if there is none, the param or the window's bound."""
        for name in self._statement.placeholders:
            if name in self._values and name not in columns:
                value = self._values[name]
                is_time = isinstance(value, datetime)
                self._constants[name] = wall_clock(value, self._target.zone).isoformat() if is_time else value
            elif columns:
                _check_given(name, columns, "load.query")

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        self.prepare(columns, tuple)
        return [f"load.query is not tried, so what {self._target.label} makes of it was not checked."]

    def write(self, batch: Batch) -> Batch:
        batch = self.screen(batch)
        if not len(batch.rows):
            return batch
        constants = {name: Column.constant(value, len(batch.rows)) for name, value in self._constants.items()}
        rows = batch.rows.with_columns(constants)
        failures = self._target.execute(self._statement, rows, self._slots, self._returned)
        return batch.after("load", batch.rows, failures)

    def screen(self, batch: Batch) -> Batch:
        failures = Failures()
        for token in self._statement.tokens:
            if slot := self._slots.get(token.start):
                _add_misfits(failures, self._target, token.name, batch.rows.field(token.name), slot)
        return batch.after("load", batch.rows, failures)


def _add_misfits(failures: Failures, target: Target, name: str, column: Column, slot: Slot) -> None:
    message = f"The {name} would not read back the same from a column of type {slot.declared}."
    failures.add(target.misfits(column, slot), name, "exact", message)


def _is_ordered(version: Column, zone: ZoneInfo) -> pl.Series:
    text = version.text_of(Kind.TEXT)
    return version.absent | version.is_(Kind.NUMBER) | matches(text, PLAIN_NUMBER) | instants(text, zone).is_not_null()


def _check_given(name: str, columns: Mapping[str, Type], place: str) -> None:
    if name not in columns:
        raise RowgateError(f'{place}: no record has the field "{name}". {suggest(name, columns)}')


def _check_distinct(columns: Mapping[str, Type]) -> None:
    seen: dict[str, str] = {}
    for name in columns:
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise RowgateError(
                f'the fields "{twin}" and "{name}" would fill the same column. Rename one in the mapping.'
            )
