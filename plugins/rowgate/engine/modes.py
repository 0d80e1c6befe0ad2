"""The ways to load a table. Each mode is one class, and the engine asks it whatever depends on the mode."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from rowgate.config.load import LoadSection
from rowgate.data import Batch, Column, Counts, Failures, Rows, Type
from rowgate.databases import Slot, Statement, Target, Transaction, Writer
from rowgate.engine.chain import Stream
from rowgate.engine.changes import ChangedRows
from rowgate.engine.fitting import Fitting
from rowgate.engine.own_statement import OwnStatement


class Mode(ABC):
    """A load calls `prepare` for all its tables, and then `start`, `write` and `finish` for each."""

    may_repeat: ClassVar[bool] = True  # loading the same rows again does no harm
    replaces_table: ClassVar[bool] = False
    looks_ahead: ClassVar[bool] = False  # `start` may go through all the batches, so they must be staged
    no_changes: ClassVar[Counts] = Counts(inserted=0, updated=0, deleted=0)

    def __init__(self, target: Target, load: LoadSection, values: Mapping[str, Any]) -> None:
        """`values` are the run's params and window."""
        self._target, self._load, self._values = target, load, values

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

    def start(self, transaction: Transaction, stream: Stream) -> None:  # noqa: B027 - most have nothing to do
        pass

    @abstractmethod
    def write(self, batch: Batch) -> Batch: ...

    def finish(self) -> Counts:
        """What was changed."""
        return self.no_changes


class ByStatement(Mode):
    """`load.query`."""

    may_repeat = False
    no_changes = Counts()  # what the user's SQL does is not known

    def __init__(self, target: Target, load: LoadSection, values: Mapping[str, Any]) -> None:
        super().__init__(target, load, values)
        self._statement = OwnStatement(target, str(load.query))

    def screen(self, batch: Batch) -> Batch:
        return self._statement.screen(batch)

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        self._statement.bind(columns, self._values)
        return [f"load.query is not tried, so what {self._target.label} makes of it was not checked."]

    def prepare(self, transaction: Transaction, columns: Mapping[str, Type]) -> list[str]:
        self._statement.bind(columns, self._values)
        return []

    def write(self, batch: Batch) -> Batch:
        return self._statement.write(batch)


class ByRepeatableStatement(ByStatement):
    may_repeat = True


class _IntoTable(Mode):
    _writer: Writer | None = None  # there is none while the table is missing and no row says what its columns are

    def __init__(self, target: Target, load: LoadSection, values: Mapping[str, Any]) -> None:
        super().__init__(target, load, values)
        self._fitting = Fitting(target, load)

    def screen(self, batch: Batch) -> Batch:
        return self._fitting.screen(batch)

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        return self._fitting.rehearse(columns)

    def prepare(self, transaction: Transaction, columns: Mapping[str, Type]) -> list[str]:
        return self._fitting.fit(transaction, columns) if columns else []

    def start(self, transaction: Transaction, stream: Stream) -> None:
        if self._fitting.shape:
            self._writer = self._fitting.writer(transaction, self._fitting.shape)
            self._start(self._writer, stream)

    def write(self, batch: Batch) -> Batch:
        if self._writer and len(batch.rows) and len((batch := self.screen(batch)).rows):
            return batch.after("load", batch.rows, self._write(self._writer, self._fitting.placed(batch.rows)))
        return batch

    def _start(self, writer: Writer, stream: Stream) -> None:
        pass

    @abstractmethod
    def _write(self, writer: Writer, columns: Mapping[Slot, Column]) -> Failures: ...

    def _groups(self, stream: Stream) -> Iterator[Mapping[Slot, Column] | None]:
        """The values of `by` in the good rows, batch by batch. None stands for the whole table."""
        if not self._load.by:
            yield None
            return
        for rows in self._good_rows(stream):
            groups = rows.select(self._load.by)
            yield self._fitting.placed(groups.filter(groups.to_json().is_first_distinct()))

    def _good_rows(self, stream: Stream) -> Iterator[Rows]:
        return filter(len, (self.screen(batch).rows for batch in stream.batches()))


class Append(_IntoTable):
    may_repeat = False
    _inserted = _deleted = 0

    def finish(self) -> Counts:
        return Counts(inserted=self._inserted, updated=0, deleted=self._deleted)

    def _write(self, writer: Writer, columns: Mapping[Slot, Column]) -> Failures:
        failures = writer.write(columns)
        self._inserted += int(failures.passed(len(next(iter(columns.values())))).sum())
        return failures


class Replace(Append):
    """With no key, no row can be told from another, so all that are replaced are deleted."""

    may_repeat = replaces_table = True

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        return Append

    def _start(self, writer: Writer, stream: Stream) -> None:
        # All before any insert: a database that takes two spellings for one value would delete this run's rows.
        self._deleted = sum(map(writer.delete, self._groups(stream)))


class ReplaceGroups(Replace):
    replaces_table, looks_ahead = False, True


class Upsert(_IntoTable):
    _changed: ChangedRows | None = None

    def finish(self) -> Counts:
        return self._changed.finish() if self._changed else self.no_changes

    def _start(self, writer: Writer, stream: Stream) -> None:
        if writer.merge:
            self._changed = ChangedRows(writer, list(self._fitting.slots.values()))

    def _write(self, writer: Writer, columns: Mapping[Slot, Column]) -> Failures:
        assert self._changed
        return self._changed.write(columns)


class ReplaceByKey(Upsert):
    """Deletes the rows whose keys did not come, and then upserts."""

    replaces_table = looks_ahead = True
    _emptied = 0

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        return Upsert

    def finish(self) -> Counts:
        return super().finish() + Counts(deleted=self._emptied)

    def _start(self, writer: Writer, stream: Stream) -> None:
        super()._start(writer, stream)
        if self._changed:
            self._changed.make_way(map(self._fitting.placed, self._good_rows(stream)), self._groups(stream))
        else:  # a source with no record at all
            self._emptied = sum(map(writer.delete, self._groups(stream)))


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
