"""The ways to load a table. Each mode is one class, and the engine asks it whatever depends on the mode."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol

from rowgate.config.load import LoadSection
from rowgate.data import Batch, Column, Counts, Failures, Rows, Type
from rowgate.data.series import repeat
from rowgate.databases import StoredColumn, TableSchema, Target, Transaction, Writer
from rowgate.databases.target import EVERY_ROW
from rowgate.engine.modes.user_sql import UserStatement
from rowgate.engine.steps.steps import Steps
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.schema import SchemaMatcher
from rowgate.engine.stored.vanished_keys import PendingDeletes, check_allowed
from rowgate.lazy import pl

_FEW_GROUPS = 50


class LoadedTable(Protocol):
    """What a mode asks of its Table."""

    load: LoadSection
    steps: Steps
    started: datetime

    def fields_of_rejected(self, batch: Batch, names: Sequence[str]) -> Rows: ...


class Delivery(NamedTuple):
    batches: Iterable[Batch]  # for a mode that looks ahead
    is_protected: Callable[[Rows], pl.Series] | None  # which rows must not overwrite a stored one
    note: Callable[[str], None]
    is_complete: bool = True  # whether it has all the source's rows, and so says which are gone
    keys: Iterable[Rows] | None = None  # of all the source's rows, where the batches have only the changed ones
    is_outdated: bool = False  # it is older than one that an earlier run loaded


class Mode(ABC):
    """A load calls `prepare` for all its tables. For each it then calls `start`, goes through the deliveries, and
    calls `finish`. A delivery is `begin`, then `see` and `write` for each batch, and `end`.
    """

    may_repeat: ClassVar[bool] = True  # loading the same rows again does no harm
    replaces_table: ClassVar[bool] = False
    removes_rows: ClassVar[bool] = False  # those that a delivery lacks: of the table, or of the delivery's groups
    may_fill_gaps: ClassVar[bool] = False  # it can load just those rows of an old delivery that the table lacks
    no_changes: ClassVar[Counts] = Counts(inserted=0, updated=0, deleted=0)
    own_columns: ClassVar[tuple[str, ...]] = ()  # that it adds to the table
    looks_ahead = False  # `begin` goes through the delivery's batches, so they must be staged. `start` may set it.
    has_children = False  # whether another table of the run refers to this one
    leaving: PendingDeletes | None = None  # the deletes that must wait until all tables are written

    def __init__(self, target: Target, table: LoadedTable, values: Mapping[str, Any]) -> None:
        """`values` are the run's params and window."""
        self._target, self._table, self._load, self._values = target, table, table.load, values
        self.groups: tuple[int, ...] | None = None  # checksums of the delivery's values of `by`, if they are few

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        """The mode for a run that reads only some of the rows."""
        return cls

    @classmethod
    def current_rows(cls, target: Target) -> str:
        """The condition for the stored rows that stand for what the source has now."""
        return EVERY_ROW

    @property
    def shape(self) -> TableSchema | None:
        """Of the table that it writes itself."""
        return None

    @abstractmethod
    def screen(self, batch: Batch) -> Batch:
        """Rejects the rows that the table is known not to take. It writes nothing."""

    @abstractmethod
    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        """Raises what `prepare` would, and says what it would do. It writes nothing."""

    @abstractmethod
    def prepare(self, transaction: Transaction, columns: Mapping[str, Type]) -> list[str]:
        """Makes the table fit these columns, and gives those that it added."""

    def start(self, transaction: Transaction) -> None:  # noqa: B027 - a statement needs no writer
        pass

    def begin(self, delivery: Delivery) -> int:
        """Deletes and counts the rows that the delivery replaces."""
        return 0

    def see(self, batch: Batch) -> Batch:
        """Each of the delivery's batches, before any row is kept from `write`."""
        return batch

    def end(self) -> None:  # noqa: B027 - most have done all by then
        pass

    def stored_rows(self) -> int:
        return 0

    @abstractmethod
    def write(self, batch: Batch) -> Batch: ...

    def write_tried(self, batch: Batch, values: Mapping[str, Any]) -> Batch:
        """Rows out of quarantine, after all deliveries. `values` are the params and the window that they came with."""
        return self.write(batch)

    def stored(self, rows: Rows) -> tuple[pl.Series, Column | None]:
        """The mask of the rows whose key the table is known to have, and the versions that it has of them."""
        return repeat(False, len(rows)), None

    def finish(self) -> Counts:
        """What was changed."""
        return self.no_changes

    def children_changes(self) -> dict[str, Counts]:
        """After `finish`, the same for each of `load.children`."""
        return {}


class ByStatement(Mode):
    """`load.query`."""

    may_repeat = False
    no_changes = Counts()  # what the user's SQL does is not known

    def __init__(self, target: Target, table: LoadedTable, values: Mapping[str, Any]) -> None:
        super().__init__(target, table, values)
        self._statement = UserStatement(target, str(self._load.query))

    def screen(self, batch: Batch) -> Batch:
        return self._statement.screen(batch)

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        self._statement.bind(columns, self._values)
        self._statement.check_repeats()
        return [f"load.query is not tried, so what {self._target.label} makes of it was not checked."]

    def prepare(self, transaction: Transaction, columns: Mapping[str, Type]) -> list[str]:
        self._statement.bind(columns, self._values)
        self._statement.check_repeats()
        return []

    def write(self, batch: Batch) -> Batch:
        return self._statement.write(batch)

    def write_tried(self, batch: Batch, values: Mapping[str, Any]) -> Batch:
        self._statement.bind({name: column.type for name, column in batch.rows.columns.items()}, values)
        return self.write(batch)


class ByRepeatableStatement(ByStatement):
    may_repeat = True


class IntoTable(Mode):
    _writer: Writer | None = None  # there is none while the table is missing and no row says what its columns are

    def __init__(self, target: Target, table: LoadedTable, values: Mapping[str, Any]) -> None:
        super().__init__(target, table, values)
        self._fitting = SchemaMatcher(target, self._load)

    @property
    def shape(self) -> TableSchema | None:
        return self._fitting.shape

    def screen(self, batch: Batch) -> Batch:
        return self._fitting.screen(batch)

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        return self._fitting.rehearse(columns)

    def prepare(self, transaction: Transaction, columns: Mapping[str, Type]) -> list[str]:
        return self._fitting.fit(transaction, columns) if columns else []

    def start(self, transaction: Transaction) -> None:
        if self._fitting.shape:
            self._writer = self._fitting.writer(transaction, self._fitting.shape)

    def stored_rows(self) -> int:
        return self._writer.count() if self._writer else 0

    def write(self, batch: Batch) -> Batch:
        if self._writer and len(batch.rows) and len((batch := self.screen(batch)).rows):
            return batch.after("load", batch.rows, self._write(self._writer, batch.rows))
        return batch

    @abstractmethod
    def _write(self, writer: Writer, rows: Rows) -> Failures: ...

    def _wanted(self, rows: Rows) -> pl.Series:
        """The mask of the rows that `_write` does not pass over."""
        return repeat(True, len(rows))

    def _bookmark(self) -> Callable[[], None]:
        """What takes the writes from now on out of the counts, once they are rolled back."""
        return lambda: None

    def _groups_of(self, rows: Rows) -> Mapping[StoredColumn, Column]:
        """The distinct values of `by`."""
        groups = rows.select(self._load.by)
        spellings = groups.to_json()
        if self.groups is not None:
            found = {*self.groups, *(zlib.crc32(one.encode()) for one in spellings.unique().head(_FEW_GROUPS + 1))}
            self.groups = tuple(sorted(found)) if len(found) <= _FEW_GROUPS else None
        return self._fitting.placed(groups.filter(spellings.is_first_distinct()))


class Append(IntoTable):
    may_repeat = False
    _inserted = _deleted = 0

    def finish(self) -> Counts:
        return Counts(inserted=self._inserted, updated=0, deleted=self._deleted)

    def _write(self, writer: Writer, rows: Rows) -> Failures:
        failures = writer.write(self._fitting.placed(rows))
        self._inserted += int(failures.passed(len(rows)).sum())
        return failures

    def _bookmark(self) -> Callable[[], None]:
        return partial(setattr, self, "_inserted", self._inserted)


class Replace(Append):
    """With no key, no row can be told from another, so all that are replaced are deleted."""

    may_repeat = replaces_table = True
    _before: int | None = None  # how many rows the delivery found

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        return Append

    def begin(self, delivery: Delivery) -> int:
        self._check_loss()
        deleted = self._writer.delete(None) if self._writer else 0
        self._deleted, self._inserted = self._deleted + deleted - self._inserted, 0
        return deleted

    def finish(self) -> Counts:
        self._check_loss()
        return super().finish()

    def _check_loss(self) -> None:
        """Between deliveries. `max_deleted` bounds how far the table may shrink."""
        if self._load.max_deleted:
            before, self._before = self._before or 0, self.stored_rows()
            check_allowed(self._load, before - self._before, before)


class ReplaceGroups(Replace):
    replaces_table, removes_rows, looks_ahead = False, True, True

    def begin(self, delivery: Delivery) -> int:
        """All before any insert: a database that takes two spellings for one value would delete this run's rows."""
        self._check_loss()
        self.groups, good = (), filter(len, (self.screen(batch).rows for batch in delivery.batches))
        deleted = sum(self._writer.delete(self._groups_of(rows)) for rows in good) if self._writer else 0
        self._deleted += deleted
        return deleted


class Upsert(IntoTable):
    may_fill_gaps = True
    _changed: ChangedRows | None = None

    def start(self, transaction: Transaction) -> None:
        super().start(transaction)
        if self._writer and self._writer.merge:
            self._changed = ChangedRows(self._writer, list(self._fitting.slots.values()))

    def begin(self, delivery: Delivery) -> int:
        self._is_protected, self._gaps = delivery.is_protected, pl.Series(dtype=pl.UInt64)
        return 0

    def write_tried(self, batch: Batch, values: Mapping[str, Any]) -> Batch:
        self._is_protected = None
        return self.write(batch)

    def stored(self, rows: Rows) -> tuple[pl.Series, Column | None]:
        if self._changed is None:
            return super().stored(rows)
        self._changed.put_back()
        fits = self._fitting.are_fitting(keys := rows.select(self._load.key))
        version = self._fitting.slots.get(self._load.version or "")
        is_stored, versions = self._changed.stored.look_up(self._fitting.placed(keys.filter(fits)), version)
        return fits.clone().scatter(fits.arg_true(), is_stored), None if versions is None else versions.spread(fits)

    def finish(self) -> Counts:
        return self._changed.finish() if self._changed else self.no_changes

    def _write(self, writer: Writer, rows: Rows) -> Failures:
        assert self._changed
        if not (wanted := self._wanted(rows)).any():
            return Failures()
        return self._changed.write(self._fitting.placed(rows.filter(wanted))).among(wanted)

    def _wanted(self, rows: Rows) -> pl.Series:
        assert self._changed
        if self._is_protected is None or not (is_protected := self._is_protected(rows)).any():
            return super()._wanted(rows)
        # A key that this very delivery has added is still its own to overwrite.
        keys = rows.select(self._load.key)
        is_gap = ~self._changed.is_stored(self._fitting.placed(keys)) | keys.hashes().is_in(self._gaps.implode())
        self._gaps.append(keys.hashes().filter(is_gap & is_protected))
        return is_gap | ~is_protected

    def _bookmark(self) -> Callable[[], None]:
        return self._changed.bookmark() if self._changed else super()._bookmark()
