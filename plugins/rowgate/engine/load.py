"""The load step: the batches of every table and the run's records in one transaction, or nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

from msgspec.structs import asdict

from rowgate.data import Batch, Counts
from rowgate.data.times import utc_text
from rowgate.databases import Target, Transaction
from rowgate.databases.ledger import Details, Ledger, Record
from rowgate.engine.chain import Step, Stream
from rowgate.engine.changes import RepeatedKeys
from rowgate.engine.earlier import EarlierLoads, repeat_note
from rowgate.engine.fitting import merge_of
from rowgate.engine.gate import objection
from rowgate.engine.modes import Mode
from rowgate.engine.run import Run
from rowgate.engine.table import Table
from rowgate.engine.threads import behind
from rowgate.engine.window import text_of
from rowgate.errors import RowgateError
from rowgate.report.rejects import logging_rejects
from rowgate.staging import Summary

Log = Callable[[Batch], None]


def load(run: Run, streams: Mapping[str, Stream]) -> Summary:
    # Each takes its first batch now, so that a source that cannot be read leaves the target untouched.
    loads = [TableLoad(run, table, streams[table.name]) for table in run.pipeline.tables]
    try:
        if any(one.is_hopeless for one in loads):
            with _logging(run, loads) as log:
                for one in loads:
                    one.drain(lambda batch: batch, log)
        records = _commit(run, loads)
    except RowgateError:
        tables = {one.table.name: one.counts.uncommitted() + one.table.mode.no_changes for one in loads}
        with suppress(RowgateError):  # staging itself may be what failed
            run.folder.update(tables=tables, **asdict(sum(tables.values(), Counts())))
        raise
    return run.succeed(records)


def _commit(run: Run, loads: Sequence[TableLoad]) -> dict[str, Record]:
    merges = {one.table.name: merge_of(one.table.load) for one in loads}
    by_writers = all(one.goes_by_writer for one in loads)
    with run.pipeline.open_target() as target, target.transaction(merges, by_writers=by_writers) as transaction:
        Ledger.ensure(target, transaction)
        if records := run.own_records(target):
            return records
        needed = [one for one in loads if one.is_needed(target)]
        for one in needed:
            one.prepare(target, transaction)
        with _logging(run, needed) as log:
            for one in needed:
                one.write(transaction, log)
        for one in needed:
            one.ledger.add(one.record())
        return {one.table.name: one.record() for one in loads}


@contextmanager
def _logging(run: Run, loads: Sequence[TableLoad]) -> Iterator[Log]:
    """At its end the rejected rows are durable, also after an error. It raises if the run must not commit."""
    stop: RowgateError | None = None
    with logging_rejects(run.folder, run.folder.own_summary()) as rejects, behind(rejects.add) as log:
        try:
            yield log
        except RowgateError as error:
            stop = error
    if stop := stop or next(filter(None, (objection(one.counts, one.table, one.plan) for one in loads)), None):
        raise stop


class TableLoad:
    ledger: Ledger
    _earlier: EarlierLoads
    _mode: Mode

    def __init__(self, run: Run, table: Table, stream: Stream) -> None:
        self._run, self.table, self.plan, self._stream = run, table, run.plan.tables[table.name], stream
        batches = iter(stream.batches())
        first = list(islice(batches, 1))
        self._batches = chain(iter(first), batches)
        self.columns = stream.columns or {name: one.type for batch in first for name, one in batch.rows.columns.items()}
        self.counts, self._changes = Counts(), table.mode.no_changes
        self._added_columns: list[str] = []
        self._resent: list[str] = []

    @property
    def is_hopeless(self) -> bool:
        """Whether the earlier steps have already rejected too much."""
        return bool(self._stream.counts and objection(self._stream.counts, self.table, self.plan))

    @property
    def goes_by_writer(self) -> bool:
        """Whether nothing but a writer touches the target: no SQL of the user's, and no reader that is still at it."""
        table = self.table
        if table.query and self._stream.counts is None:
            source, target = table.source_connection(), table.target_connection()
            if source.type == "sqlite" and source.path.resolve() == target.path.resolve():
                return False
        return not (table.load.query or table.load.before)

    def mode(self, target: Target) -> Mode:
        """A few corrected rows, or the changed rows of a group, must not delete the others."""
        table, plan = self.table, self.plan
        groups_by_cursor = any(table.lineage.is_copy(name, str(table.source.cursor)) for name in table.load.by)
        reads_some = plan.kind == "resend" or (plan.cursor_from and not groups_by_cursor)
        return (table.mode.without_deleting() if reads_some else table.mode)(target, table.load, plan.values())

    def is_needed(self, target: Target) -> bool:
        """Under the lock: false if another run has loaded these rows. Raises if they are out of date."""
        table = self.table
        self.ledger = Ledger(target, self._run.pipeline.name, table.name)
        if table.name and target.shape(table.name) is None:
            self.ledger.void()
        self._earlier = EarlierLoads(self.ledger.records(), self._run.plan, self.plan)
        if earlier := self._earlier.superseded(table):
            self._run.notes.append(repeat_note(earlier, appended=not table.mode.may_repeat))
        return not (earlier or self.plan.is_repeat)

    def prepare(self, target: Target, transaction: Transaction) -> None:
        name, before = self.table.name, self.table.load.before
        # `before` may empty the table, which neither a few corrected rows nor a night with no new file should do.
        if before and ((self.columns and self.plan.kind != "resend") or (name and target.shape(name) is None)):
            transaction.run_script(before)
        self._mode = self.mode(target)
        self._added_columns = self._mode.prepare(transaction, self.columns)

    def write(self, transaction: Transaction, log: Log) -> None:
        self._mode.start(transaction, self._stream.through(self._with_all_columns))
        self.drain(self._write_once() if self.plan.kind == "resend" else self._mode.write, log)
        self._changes = self._mode.finish()

    def drain(self, write: Step, log: Log) -> None:
        key = self.table.load.key
        with RepeatedKeys() as keys:
            for batch in map(write, map(self._with_all_columns, self._batches)):
                log(batch)
                if key:
                    keys.note(batch.rows.select(key))
                self.counts += Counts.of(batch)
                self._run.progress(self.counts)
            if repeats := keys.count():
                winner = f"the greatest {self.table.load.version}" if self.table.load.version else "the last one"
                self._run.notes.append(
                    f"{repeats:,} {'row repeats' if repeats == 1 else 'rows repeat'} the key ({', '.join(key)}) of an "
                    f"earlier row, and {winner} wins. The rule `unique` would reject repeats."
                )

    def record(self) -> Record:
        run, plan, counts, changes = self._run, self.plan, self.counts, self._changes
        return Record(
            read_id=run.folder.read_id,
            pipeline=run.pipeline.name,
            run_id=run.plan.run_id,
            scope=plan.scope,
            logic=plan.logic,
            kind=plan.kind,
            read_at=utc_text(run.plan.started),
            loaded_at=utc_text(datetime.now(UTC)),
            window_start=plan.window[0],
            window_end=plan.window[1],
            saved_cursor=text_of(self._earlier.next_cursor(self._stream.reached())),
            rows_read=counts.read,
            rows_loaded=counts.loaded,
            rows_rejected=counts.rejected,
            rows_skipped=counts.skipped,
            details=Details(
                files=tuple(mark for mark in plan.files if mark.digest),
                resent=tuple(self._resent),
                added_columns=tuple(self._added_columns),
                changes=(changes.inserted, changes.updated, changes.deleted),
            ),
        )

    def _with_all_columns(self, batch: Batch) -> Batch:
        """A field that these records lack is null. A column that their file's header lacks is left alone."""
        if self.table.has_header(batch.reading.file):
            return batch
        return replace(batch, rows=batch.rows.select(self.columns))

    def _write_once(self) -> Step:
        """For corrected rows: it skips those that were sent back and loaded before."""
        loaded = list(self._earlier.resent(runs_replace_all=self.table.mode.replaces_table))

        def write_new(batch: Batch) -> Batch:
            references: Any = batch.chunk().references
            batch = self._mode.write(batch.skip(references.gather(batch.index).is_in(loaded)))
            self._resent += references.gather(batch.index).to_list()
            return batch

        return write_new
