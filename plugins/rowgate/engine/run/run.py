"""A run that has begun. It builds the streams of its steps, and owns their threads and source connections."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

from rowgate.data import Batch, Counts
from rowgate.databases.ledger import LoadRecord
from rowgate.databases.locking import reader_blocks_writers
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.extent import Extent, extent_of
from rowgate.engine.planning.held_tables import HeldTables
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Plan
from rowgate.engine.planning.planner import make_plan
from rowgate.engine.ranges.request import Request
from rowgate.engine.rejects.editing import save_setup, store_of
from rowgate.engine.rejects.gaps import Gaps
from rowgate.engine.rejects.run_quarantine import RunQuarantine
from rowgate.engine.run.checkpoint import resume, stage
from rowgate.engine.run.key_scan import stage_keys
from rowgate.engine.run.reader import Reader
from rowgate.engine.run.snapshots import Snapshots
from rowgate.engine.run.summary import record_plan, record_success, record_window, recording_failure
from rowgate.engine.run.threads import FEW_ROWS, Threads
from rowgate.engine.steps.stream import Progress, Step, Stream
from rowgate.errors import RowgateError
from rowgate.quarantine.storage.journal import read_journal
from rowgate.staging import RunFolder, Summary
from rowgate.staging.batches import BatchFiles


@dataclass
class Run:
    pipeline: Pipeline
    plan: Plan
    folder: RunFolder
    progress: Progress = lambda _: None
    notes: list[str] = field(default_factory=list)  # those that the summary does not have yet
    threads: Threads = field(default_factory=Threads)
    is_dry: bool = False
    _shown: dict[Table, Counts] = field(default_factory=dict)
    _total: Counts = field(default_factory=Counts)

    @classmethod
    def begin(cls, pipeline: Pipeline, request: Request, folder: RunFolder) -> Self:
        record_window(folder, pipeline, request)
        run = cls.planned(pipeline, request, folder)
        record_plan(folder, pipeline, run.plan)
        save_setup(pipeline)
        return run

    @classmethod
    def planned(cls, pipeline: Pipeline, request: Request, folder: RunFolder, *, is_dry: bool = False) -> Self:
        plan, store = make_plan(pipeline, request), store_of(pipeline, read_only=is_dry)
        pipeline.lookups.read()
        if request.file and not plan.reads_source:
            from rowgate.engine.rejects.workbook_run import take_corrections  # it imports openpyxl

            plan, journal = take_corrections(pipeline, plan, store, request.file)
        else:
            journal = read_journal(store, tidies=not is_dry)
        run = cls(pipeline, plan, folder, is_dry=is_dry)
        run.quarantine.fix_journal(journal)
        return run

    @cached_property
    def quarantine(self) -> RunQuarantine:
        return RunQuarantine(self.pipeline, self.plan, None if self.is_dry else self.folder)

    @cached_property
    def held(self) -> HeldTables:
        return HeldTables(self.pipeline, self.plan.held)

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.held.others, self.plan, self.notes.extend)

    @property
    def is_committed(self) -> bool:
        return self.folder.own_summary().is_committed

    def extent(self, table: Table) -> Extent:
        return extent_of(table, self.plan.tables[table.name])

    def note(self, table: Table, text: str) -> None:
        self.notes.append(table.named(text))

    @contextmanager
    def step(self, name: str, *, stale_advice: str = "") -> Iterator[None]:
        """At the end of the block the run's threads have ended, and the summary has its notes and any failure."""
        with recording_failure(self.folder, name, stale_advice=stale_advice):
            try:
                with self.snapshots, self.threads:
                    yield
                self.notes += [table.named(note) for table in self.pipeline.tables for note in table.steps.notes()]
            finally:
                notes, self.notes[:] = tuple(self.notes), []
                with suppress(RowgateError):  # staging itself may be what failed
                    self.folder.update(notes=tuple(dict.fromkeys(self.folder.own_summary().notes + notes)))

    @contextmanager
    def trying(self, table: Table) -> Iterator[None]:
        """Hold the table if staging it fails."""
        is_last = table is self.held.others[-1]
        with self.held.trying(table):
            yield
            return
        if is_last:  # its end would have checked them
            self.pipeline.masks.finish()

    # The streams.

    def read(self, table: Table, part: int = 0, parts: int = 1) -> Stream:
        """The query step."""
        scans_keys = self.extent(table).needs_key_scan and not self.is_dry and part == parts - 1
        afterwards = partial(stage_keys, table, self.quarantine, self.folder) if scans_keys else None
        reader = Reader(table, self.plan, (part, parts), self.snapshots, partial(self.note, table), afterwards)
        # A reader that waited for the load would keep its lock, which the load may need.
        never_waits = table.query is not None and reader_blocks_writers(table.source_connection())

        def batches() -> Iterator[Batch]:
            chunks = self.pipeline.masks.over(reader, is_last=table is self.held.others[-1])
            return map(self.quarantine.admission(table), self.threads.ahead(chunks, "query", never_waits=never_waits))

        return Stream(batches, lambda: reader.reached)

    def validation(self, table: Table) -> Step:
        """The validate step. The rule `unique` starts afresh with each delivery."""
        pieces, last_delivery = self.plan.tables[table.name].pieces, None

        def validate(batch: Batch) -> Batch:
            nonlocal last_delivery
            delivery = pieces[batch.reading.piece].delivery
            if delivery != last_delivery:
                table.steps.new_delivery()
                last_delivery = delivery
            return table.steps.validate(batch)

        return validate

    def rows_to_load(self, table: Table) -> Stream:
        """The query, validate and map steps, one after the other."""
        return self.ahead(self.read(table).through(self.validation(table), table.steps.map), "validate")

    def ahead(self, stream: Stream, step: str) -> Stream:
        """The same stream, made in a thread of its own. The thread starts when the first batch is asked for."""

        def batches() -> Iterator[Batch]:
            yield from self.threads.ahead(stream.batches(), step)

        is_small = stream.counts is not None and stream.counts.read < FEW_ROWS
        return stream if is_small else replace(stream, batches=batches)

    def staged(self, table: Table, stream: Stream) -> Stream:
        """Write the whole stream to staging now. The stream that is returned can be gone through more than once."""
        files = BatchFiles(self.folder)
        checkpoint = stage(stream, files, partial(self.show_progress, table))
        return self.ahead(resume([checkpoint], files), "load")

    def show_progress(self, table: Table, counts: Counts) -> None:
        """Take one table's counts so far, and show those of all tables together."""
        was, self._shown[table] = self._shown.get(table, Counts()), counts
        self._total += Counts(
            counts.read - was.read,
            counts.loaded - was.loaded,
            counts.rejected - was.rejected,
            counts.skipped - was.skipped,
        )
        self.progress(counts if len(self.pipeline.tables) == 1 else self._total)

    # The end.

    def succeed(self, records: Mapping[str, LoadRecord]) -> Summary:
        """After the commit. `records` has the ledger's record of each table."""
        self.quarantine.store.confirm(self.folder.read_id)
        if not self.folder.own_summary().held.keys() - records.keys():
            Gaps(self.quarantine.store).close(self.folder.read_id, self.pipeline, self.plan)
        return record_success(self.folder, records)

    def recover(self) -> bool:
        """For a load that was stopped so late that it may have committed. If it did, finish the run and return True."""
        if not self.folder.rejects.exists():
            return False
        records = {}
        with self.pipeline.open_target() as target:
            for table in self.pipeline.tables:
                history = LoadHistory(target, table, self.plan)
                if record := history.committed(self.folder.read_id, self.plan.tables.get(table.name)):
                    records[table.name] = record
        return bool(records and self.succeed(records))
