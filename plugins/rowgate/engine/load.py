"""The load step: every batch and the run's record in one transaction, or nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

import msgspec

from rowgate.data import Batch, Type
from rowgate.data.times import utc_text
from rowgate.databases import Target, open_target
from rowgate.databases.ledger import Details, Ledger, Record
from rowgate.engine.earlier import History, repeat_note
from rowgate.engine.gate import Tally, check_counts
from rowgate.engine.overlap import behind
from rowgate.engine.run import Run, succeed, summary_of, update
from rowgate.engine.window import Point, text_of
from rowgate.engine.writers import QueryWriter, TableWriter, merge_of
from rowgate.errors import RowgateError
from rowgate.report.rejects import logging_rejects
from rowgate.staging import Summary


@dataclass(frozen=True)
class Cargo:
    """What the earlier steps hand to the load."""

    batches: Callable[[], Iterable[Batch]]  # for `replace` with `by`, it is asked twice
    greatest: Callable[[], Point | None]  # of the cursor column, once all batches are taken
    columns: Mapping[str, Type] | None = None  # of all batches, where the first may not have them all
    tally: Tally | None = None  # where the earlier steps are done already
    progress: Callable[[Tally], None] = lambda _: None


def load(run: Run, cargo: Cargo) -> Summary:
    return _Load(run, cargo).commit()


def connect(run: Run) -> Target:
    target = open_target(run.program.target_connection())
    target.zone = run.program.pipeline.zone
    return target


def committed_record(run: Run) -> Record | None:
    """For a load that was stopped so late that it may have committed: its record, if it did."""
    if not run.folder.rejects.exists():
        return None
    with connect(run) as target:
        records = Ledger(target, run.folder.pipeline, run.program.table or "").records()
    return next((record for record in records if record.read_id == run.folder.read_id), None)


def open_writer(run: Run, target: Target) -> TableWriter | QueryWriter:
    settings = run.program.pipeline.load
    if settings.query:
        return QueryWriter(target, settings.query, run.plan.values())
    return TableWriter(target, settings, replaces=_replaces(run), has_header=run.program.has_header)


def _replaces(run: Run) -> bool:
    """A few corrected rows, or the changed rows of a group, must not delete the others."""
    pipeline = run.program.pipeline
    if pipeline.load.mode != "replace" or run.plan.kind == "resend":
        return False
    groups_by_cursor = any(run.program.lineage.is_copy(name, str(pipeline.source.cursor)) for name in pipeline.load.by)
    return groups_by_cursor or not run.plan.cursor_from


@dataclass
class _Load:
    run: Run
    cargo: Cargo
    tally: Tally = field(default_factory=Tally)
    resent: list[str] = field(default_factory=list)

    def commit(self) -> Summary:
        try:
            record = self._transact()
        except RowgateError:
            with suppress(RowgateError):  # staging itself may be what failed
                update(self.run.folder, **msgspec.structs.asdict(self.tally))
            raise
        return succeed(self.run.folder, record)

    def _transact(self) -> Record:
        run, program, settings = self.run, self.run.program, self.run.program.pipeline.load
        columns, batches = self._take_first()  # a source that cannot be read leaves the target untouched
        if self.cargo.tally and self._is_hopeless(self.cargo.tally):
            self._drain(batches, lambda batch: batch)
        by_write = not (settings.query or settings.before or self._reads_its_target())
        with connect(run) as target, target.transaction(program.table or "", merge_of(settings), by_write=by_write):
            ledger = Ledger(target, run.folder.pipeline, program.table or "")
            ledger.ensure()
            if is_new := bool(program.table) and target.shape(str(program.table)) is None:
                ledger.void()
            records = ledger.records()
            if own := [record for record in records if record.read_id == run.folder.read_id]:
                return own[0]
            history = History(records, run.plan)
            if self._is_needless(history):
                return self._record(history, [])
            # `before` may empty the table, which neither a few corrected rows nor a night with no new file should do.
            if settings.before and (is_new or (columns and run.plan.kind != "resend")):
                target.run_script(settings.before)
            writer = open_writer(run, target)
            writer.prepare(columns, self.cargo.batches)
            self._drain(batches, self._once(history, writer.write) if run.plan.kind == "resend" else writer.write)
            record = self._record(history, writer.added_columns)
            ledger.add(record, records)
            return record

    def _take_first(self) -> tuple[Mapping[str, Type], Iterator[Batch]]:
        """The columns of the rows, and all the batches."""
        batches = iter(self.cargo.batches())
        first = list(islice(batches, 1))
        own = {name: column.type for batch in first for name, column in batch.rows.columns.items()}
        return self.cargo.columns or own, chain(iter(first), batches)

    def _is_needless(self, history: History) -> bool:
        program = self.run.program
        heals = bool(program.pipeline.source.cursor or program.pipeline.load.version)
        if earlier := history.superseded(adds_rows=program.adds_rows, heals=heals):
            self.run.note(repeat_note(earlier, appended=program.adds_rows))
        return bool(earlier) or self.run.plan.is_repeat

    def _drain(self, batches: Iterable[Batch], write: Callable[[Batch], Batch]) -> None:
        """Writes every batch, makes the rejected rows durable, and raises if the run must not commit."""
        stop: RowgateError | None = None
        with logging_rejects(self.run.folder, summary_of(self.run.folder)) as rejects, behind(rejects.add) as log:
            try:
                for batch in map(write, batches):
                    log(batch)
                    self.tally += Tally.of(batch)
                    self.cargo.progress(self.tally)
            except RowgateError as error:
                stop = error  # the rows that were rejected before it are kept too
        if stop:
            raise stop
        check_counts(self.tally, self.run.program, self.run.plan)

    def _is_hopeless(self, tally: Tally) -> bool:
        try:
            check_counts(tally, self.run.program, self.run.plan)
        except RowgateError:
            return True
        return False

    def _once(self, history: History, write: Callable[[Batch], Batch]) -> Callable[[Batch], Batch]:
        """`write` for corrected rows, which skips those that were sent back and loaded before."""
        settings = self.run.program.pipeline.load
        loaded = list(history.resent(runs_replace_all=settings.mode == "replace" and not settings.by))

        def write_new(batch: Batch) -> Batch:
            references: Any = batch.chunk().references
            batch = write(batch.skip(references.gather(batch.index).is_in(loaded)))
            self.resent += references.gather(batch.index).to_list()
            return batch

        return write_new

    def _reads_its_target(self) -> bool:
        program = self.run.program
        if not program.query or self.cargo.tally is not None:
            return False
        source, target = program.source_connection(), program.target_connection()
        return source.type == "sqlite" and source.path.resolve() == target.path.resolve()

    def _record(self, history: History, added_columns: list[str]) -> Record:
        plan, tally = self.run.plan, self.tally
        files = tuple(mark for mark in plan.files if mark.digest)
        return Record(
            read_id=self.run.folder.read_id,
            pipeline=self.run.folder.pipeline,
            run_id=plan.run_id,
            scope=plan.scope,
            logic=plan.logic,
            kind=plan.kind,
            read_at=utc_text(plan.started),
            loaded_at=utc_text(datetime.now(UTC)),
            window_start=plan.window[0],
            window_end=plan.window[1],
            saved_cursor=text_of(history.next_cursor(self.cargo.greatest())),
            rows_read=tally.read,
            rows_loaded=tally.passed,
            rows_rejected=tally.rejected,
            rows_skipped=tally.skipped,
            details=Details(files, tuple(self.resent), tuple(added_columns)),
        )
