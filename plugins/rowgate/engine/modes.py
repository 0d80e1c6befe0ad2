"""The ways to load a table. Each mode is one class, and the engine asks it whatever depends on the mode."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from rowgate.config.load import LoadSection
from rowgate.data import Batch, Column, Counts, Failures, Rows, Type
from rowgate.databases import Slot, Statement, Target, Transaction, Writer
from rowgate.engine.changes import ChangedRows
from rowgate.engine.fitting import Fitting
from rowgate.engine.own_statement import OwnStatement
from rowgate.lazy import pl

FieldsOfRejected = Callable[[Batch, Sequence[str]], Rows]

_FEW_GROUPS = 50


class Delivery(NamedTuple):
    batches: Iterable[Batch]  # for a mode that looks ahead
    is_protected: Callable[[Rows], pl.Series] | None  # which rows must not overwrite a stored one
    note: Callable[[str], None]


class Mode(ABC):
    """A load calls `prepare` for all its tables. For each it then calls `start`, `begin` and `write`, and `finish`."""

    may_repeat: ClassVar[bool] = True  # loading the same rows again does no harm
    replaces_table: ClassVar[bool] = False
    looks_ahead: ClassVar[bool] = False  # `begin` goes through the delivery's batches, so they must be staged
    may_fill_gaps: ClassVar[bool] = False  # it can load just those rows of an old delivery that the table lacks
    no_changes: ClassVar[Counts] = Counts(inserted=0, updated=0, deleted=0)

    def __init__(
        self, target: Target, load: LoadSection, values: Mapping[str, Any], rejected: FieldsOfRejected
    ) -> None:
        """`values` are the run's params and window."""
        self._target, self._load, self._values, self._fields_of_rejected = target, load, values, rejected
        self.groups: tuple[int, ...] | None = None  # checksums of the delivery's values of `by`, if they are few

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        """The mode for a run that reads only some of the rows."""
        return cls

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

    def stored_rows(self) -> int:
        return 0

    @abstractmethod
    def write(self, batch: Batch) -> Batch: ...

    def finish(self) -> Counts:
        """What was changed."""
        return self.no_changes


class ByStatement(Mode):
    """`load.query`."""

    may_repeat = False
    no_changes = Counts()  # what the user's SQL does is not known

    def __init__(
        self, target: Target, load: LoadSection, values: Mapping[str, Any], rejected: FieldsOfRejected
    ) -> None:
        super().__init__(target, load, values, rejected)
        self._statement = OwnStatement(target, str(load.query))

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


class ByRepeatableStatement(ByStatement):
    may_repeat = True


class _IntoTable(Mode):
    _writer: Writer | None = None  # there is none while the table is missing and no row says what its columns are

    def __init__(
        self, target: Target, load: LoadSection, values: Mapping[str, Any], rejected: FieldsOfRejected
    ) -> None:
        super().__init__(target, load, values, rejected)
        self._fitting = Fitting(target, load)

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

    def _groups_of(self, rows: Rows) -> Mapping[Slot, Column]:
        """The distinct values of `by`."""
        groups = rows.select(self._load.by)
        spellings = groups.to_json()
        if self.groups is not None:
            found = {*self.groups, *(zlib.crc32(one.encode()) for one in spellings.unique().head(_FEW_GROUPS + 1))}
            self.groups = tuple(sorted(found)) if len(found) <= _FEW_GROUPS else None
        return self._fitting.placed(groups.filter(spellings.is_first_distinct()))


class Append(_IntoTable):
    may_repeat = False
    _inserted = _deleted = 0

    def finish(self) -> Counts:
        return Counts(inserted=self._inserted, updated=0, deleted=self._deleted)

    def _write(self, writer: Writer, rows: Rows) -> Failures:
        failures = writer.write(self._fitting.placed(rows))
        self._inserted += int(failures.passed(len(rows)).sum())
        return failures


class Replace(Append):
    """With no key, no row can be told from another, so all that are replaced are deleted."""

    may_repeat = replaces_table = True

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        return Append

    def begin(self, delivery: Delivery) -> int:
        deleted = self._writer.delete(None) if self._writer else 0
        self._deleted, self._inserted = self._deleted + deleted - self._inserted, 0
        return deleted


class ReplaceGroups(Replace):
    replaces_table, looks_ahead = False, True

    def begin(self, delivery: Delivery) -> int:
        """All before any insert: a database that takes two spellings for one value would delete this run's rows."""
        self.groups, good = (), filter(len, (self.screen(batch).rows for batch in delivery.batches))
        deleted = sum(self._writer.delete(self._groups_of(rows)) for rows in good) if self._writer else 0
        self._deleted += deleted
        return deleted


class Upsert(_IntoTable):
    may_fill_gaps = True
    _changed: ChangedRows | None = None

    def start(self, transaction: Transaction) -> None:
        super().start(transaction)
        if self._writer and self._writer.merge:
            self._changed = ChangedRows(self._writer, list(self._fitting.slots.values()))

    def begin(self, delivery: Delivery) -> int:
        self._is_protected, self._gaps = delivery.is_protected, pl.Series(dtype=pl.UInt64)
        return 0

    def finish(self) -> Counts:
        return self._changed.finish() if self._changed else self.no_changes

    def _write(self, writer: Writer, rows: Rows) -> Failures:
        assert self._changed
        if self._is_protected is None or not (is_protected := self._is_protected(rows)).any():
            return self._changed.write(self._fitting.placed(rows))
        # A key that this very delivery has added is still its own to overwrite.
        keys = rows.select(self._load.key)
        is_gap = ~self._changed.is_stored(self._fitting.placed(keys)) | keys.hashes().is_in(self._gaps.implode())
        self._gaps, wanted = self._gaps.append(keys.hashes().filter(is_gap & is_protected)), is_gap | ~is_protected
        return (
            self._changed.write(self._fitting.placed(rows.filter(wanted))).among(wanted) if wanted.any() else Failures()
        )


class ReplaceByKey(Upsert):
    """Deletes the rows whose keys did not come, and then upserts. A rejected row has come."""

    replaces_table, looks_ahead, may_fill_gaps = True, True, False
    _emptied = 0

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        return Upsert

    def begin(self, delivery: Delivery) -> int:
        super().begin(delivery)
        if self._changed is None:  # a source with no record at all
            self._emptied += (deleted := self._writer.delete(None) if self._writer and not self._load.by else 0)
            return deleted
        self.groups, is_sure = () if self._load.by else None, True
        with self._changed.sweep() as sweep:
            for batch in map(self.screen, delivery.batches) if sweep or self._load.by else ():
                is_sure &= batch.failures is None or not (batch.failures["step"] == "query").any()
                group = self._groups_of(batch.rows) if self._load.by and len(batch.rows) else None
                if sweep:
                    sweep.spare(
                        self._fitting.placed(batch.rows), self._fitting.fitting(self._rejected_keys(batch)), group
                    )
            if sweep and not is_sure:
                delivery.note("A record could not be read, and it may be any row, so none was deleted.")
            return sweep.delete_others(in_groups=bool(self._load.by)) if sweep and is_sure else 0

    def finish(self) -> Counts:
        return super().finish() + Counts(deleted=self._emptied)

    def _rejected_keys(self, batch: Batch) -> Rows:
        return self._fields_of_rejected(batch, self._load.key)


class ReplaceGroupsByKey(ReplaceByKey):
    replaces_table = False


def mode_of(load: LoadSection, statement: Statement | None) -> type[Mode]:
    if statement:
        return ByRepeatableStatement if statement.may_repeat else ByStatement
    if load.mode != "replace":
        return Append if load.mode == "append" else Upsert
    if load.key:
        return ReplaceGroupsByKey if load.by else ReplaceByKey
    return ReplaceGroups if load.by else Replace
