"""A run that has begun: its plan, its threads, and the summary that its steps keep in its folder."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, Self

import msgspec
from msgspec.structs import asdict, astuple

from rowgate import report
from rowgate.config.operating import ReportSection
from rowgate.data import Batch, Counts
from rowgate.databases.ledger import LoadRecord
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Plan
from rowgate.engine.planning.planner import make_plan
from rowgate.engine.ranges.request import Request
from rowgate.engine.rejects.editing import leave_setup, store_of, workbook_of
from rowgate.engine.rejects.run_quarantine import RunQuarantine
from rowgate.engine.run import key_scan
from rowgate.engine.run.checkpoint import Checkpoint, resume, stage
from rowgate.engine.run.reader import Reader
from rowgate.engine.run.snapshots import Snapshots
from rowgate.engine.run.threads import FEW_ROWS, Threads
from rowgate.engine.steps.stream import Progress, Step, Stream
from rowgate.errors import RowgateError, StaleReadError
from rowgate.quarantine.storage.journal import read_journal
from rowgate.quarantine.storage.store import DamagedError
from rowgate.report.masking import HIDDEN, is_masked, scrub, scrubbing
from rowgate.staging import RunFolder, Summary, prune
from rowgate.staging.batches import BatchFiles, StagedFile

_NAMED_TABLES = 4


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
    _checkpoints: dict[StagedFile, dict[str, Checkpoint]] = field(default_factory=dict)
    _total: Counts = field(default_factory=Counts)

    @classmethod
    def begin(cls, pipeline: Pipeline, request: Request, folder: RunFolder) -> Self:
        run = cls.planned(pipeline, request, folder)
        plan = run.plan
        table = next((one for one in pipeline.tables if plan.tables[one.name].kind != "plain"), pipeline.tables[0])
        first = plan.tables[table.name]
        window = (first.cursor_from, None) if first.kind == "cursor" else first.window
        if table.source.cursor and is_masked(table.source.cursor, table.lineage.exposure()):
            window = (window[0] and HIDDEN, window[1] and HIDDEN)  # the bounds come from its values
        folder.update(
            kind=first.kind,
            scope=first.scope,
            window=window,
            files={mark.name: mark.digest for one in plan.tables.values() for mark in one.files},
            notes=(*plan.notes, *(one.named(note) for one in pipeline.tables for note in plan.tables[one.name].notes)),
            **_of_tables(pipeline),
        )
        leave_setup(pipeline)
        return run

    @classmethod
    def planned(cls, pipeline: Pipeline, request: Request, folder: RunFolder, *, is_dry: bool = False) -> Self:
        run = cls(pipeline, make_plan(pipeline, request), folder, is_dry=is_dry)
        pipeline.lookups.read()
        if request.file and all(plan.kind == "resend" for plan in run.plan.tables.values()):
            from rowgate.engine.rejects.workbook_run import take_back

            run.plan, journal = take_back(pipeline, run.plan, run.quarantine.store, request.file)
            run.quarantine.plan = run.plan
        else:
            journal = read_journal(run.quarantine.store, tidies=not is_dry)
        run.quarantine.begin(journal)
        return run

    @cached_property
    def quarantine(self) -> RunQuarantine:
        return RunQuarantine(self.pipeline, self.plan, None if self.is_dry else self.folder)

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.pipeline.tables)

    @property
    def is_committed(self) -> bool:
        return self.folder.own_summary().status == "success"

    def read(self, table: Table, part: int = 0, parts: int = 1) -> Stream:
        """The query step."""
        plan = self.plan.tables[table.name]
        reader = Reader(
            table, self.plan, part, parts, self.snapshots, lambda note: self.notes.append(table.named(note))
        )
        if key_scan.are_needed(table, plan) and not self.is_dry and part == parts - 1:
            reader.afterwards = partial(key_scan.stage_keys, table, self.quarantine, self.folder)
        # A SQLite reader that waited would keep its lock, which the load may need.
        never_waits = table.query is not None and table.source_connection().type == "sqlite"
        masks, is_last = self.pipeline.masks, table is self.pipeline.tables[-1]
        return Stream(
            lambda: map(
                self.quarantine.admission(table),
                self.threads.ahead(masks.over(reader, is_last=is_last), "query", never_waits=never_waits),
            ),
            lambda: reader.reached,
        )

    def show(self, table: Table, counts: Counts) -> None:
        """Progress is of all tables together."""
        before = self._shown.get(table, Counts())
        self._shown[table] = counts
        self._total += Counts(*(now - then for now, then in zip(astuple(counts)[:4], astuple(before), strict=False)))
        self.progress(counts if len(self.pipeline.tables) == 1 else self._total)

    def ahead(self, stream: Stream, step: str) -> Stream:
        """The same stream, made in a thread of its own from when its first batch is asked for."""

        def batches() -> Iterator[Batch]:
            yield from self.threads.ahead(stream.batches(), step)

        is_small = stream.counts is not None and stream.counts.read < FEW_ROWS
        return stream if is_small else replace(stream, batches=batches)

    def staged(self, table: Table, stream: Stream) -> Stream:
        """The same stream by way of staging, from where it can be taken again and again."""
        files = BatchFiles(self.folder)
        with table.naming():
            checkpoint = stage(stream, files, partial(self.show, table))
        return self.ahead(resume([checkpoint], files), "load")

    def checkpoints(self, output: StagedFile) -> dict[str, Checkpoint]:
        """What an earlier task has staged, for each table."""
        if output not in self._checkpoints:
            try:
                content = BatchFiles(self.folder).get(output)
                self._checkpoints[output] = msgspec.json.decode(content, type=dict[str, Checkpoint])
            except msgspec.ValidationError:
                raise StaleReadError("another release of rowgate has staged these rows.") from None
        return self._checkpoints[output]

    def validation(self, table: Table) -> Step:
        """The validate step. `unique` starts afresh with each delivery."""
        pieces, delivery = self.plan.tables[table.name].pieces, None

        def validate(batch: Batch) -> Batch:
            nonlocal delivery
            if delivery != (delivery := pieces[batch.reading.piece].delivery):
                table.steps.new_delivery()
            return table.steps.validate(batch)

        return validate

    def rows_to_load(self, table: Table) -> Stream:
        return self.ahead(self.read(table).through(self.validation(table), table.steps.map), "validate")

    def recover(self) -> bool:
        """After a load that was stopped so late that it may have committed: whether it did."""
        if not self.folder.rejects.exists():
            return False
        with self.pipeline.open_target() as target:
            found = {
                table.name: LoadHistory(target, table, self.plan).of_reading(
                    self.folder.read_id, self.plan.tables.get(table.name)
                )
                for table in self.pipeline.tables
            }
        records = {name: record for name, record in found.items() if record}
        return bool(records and self.succeed(records))

    def succeed(self, records: Mapping[str, LoadRecord]) -> Summary:
        tables = {name: record.counts for name, record in records.items()}
        children = {name: counts for record in records.values() for name, counts in record.children.items()}
        total = asdict(sum((tables | children).values(), Counts()))
        self.quarantine.store.confirm(self.folder.read_id)
        return self.folder.update(
            opened=sum(record.details.opened for record in records.values()),
            status="success",
            failed_step=None,
            error=None,
            finished=max(datetime.fromisoformat(record.loaded_at) for record in records.values()),
            added_columns=tuple(
                f"{name}.{column}" if len(records) > 1 else column
                for name, record in records.items()
                for column in record.details.added_columns
            ),
            tables=tables | children,
            **total | ({"open": None} if any(counts.open is None for counts in tables.values()) else {}),
        )

    @contextmanager
    def step(self, name: str, *, stale_advice: str = "") -> Iterator[None]:
        """At its end the run's threads have ended, and the summary has its notes and any failure."""
        with recording(self.folder, name, stale_advice=stale_advice):
            try:
                with self.snapshots, self.threads:
                    yield
                self.notes += [table.named(note) for table in self.pipeline.tables for note in table.steps.notes()]
            finally:
                notes, self.notes[:] = tuple(self.notes), []
                with suppress(RowgateError):  # staging itself may be what failed
                    self.folder.update(notes=tuple(dict.fromkeys(self.folder.own_summary().notes + notes)))


def open_folder(pipeline: Pipeline, request: Request) -> RunFolder:
    """Made before anything can fail, so that a failure has a report too."""
    folder, tables = RunFolder.new(pipeline.name, request.run_id, pipeline.started), pipeline.tables
    folder.create()
    sources = (table.source.file or table.source.connection or str(table.source.database) for table in tables)
    summary = Summary(
        pipeline=pipeline.name,
        description=pipeline.settings.description,
        run_id=request.run_id,
        trigger=request.trigger,
        source=request.file or "the quarantine" * request.rejects or ", ".join(dict.fromkeys(sources)),
        quarantine=store_of(pipeline).target,
        started=pipeline.started,
        **_of_tables(pipeline),
        **asdict(sum((table.mode.no_changes for table in tables), Counts())),
    )
    folder.save_summary(summary)
    return folder


def _of_tables(pipeline: Pipeline) -> dict[str, Any]:
    """What a summary says of them. With `source.tables`, they are known only once the source has been asked."""
    load, is_known = pipeline.tables[0].load, bool(pipeline.found or not pipeline.settings.source.tables)
    names = list(dict.fromkeys(table.target_name for table in pipeline.tables if is_known))
    listed = ", ".join(filter(None, names)) if len(names) <= _NAMED_TABLES else f"{len(names):,} tables"
    return {
        "target": f"{listed} in {load.connection or load.database}".removeprefix(" in "),
        "exposure": pipeline.exposure(),
        "tables": {table.name: table.mode.no_changes for table in pipeline.tables if is_known},
    }


def fail(folder: RunFolder, step: str, error: str) -> Summary:
    return folder.update(status="failed", failed_step=step, error=error, finished=datetime.now(UTC))


@contextmanager
def recording(folder: RunFolder, step: str, *, stale_advice: str = "") -> Iterator[None]:
    """Notes a step's failure in the summary, with masked values taken out of its text, and raises it on."""
    exposure = folder.own_summary().exposure
    try:
        with scrubbing(exposure):
            yield
    except BaseException as error:
        if isinstance(error, RowgateError):
            text = f"{error} {stale_advice}".rstrip() if isinstance(error, StaleReadError) else str(error)
            error.args, step = (text,), error.step or step
        elif not isinstance(error, Exception):  # Ctrl-C, or Airflow's timeout
            text = f"the run was stopped ({type(error).__name__})."
        else:
            text = f"an unexpected {type(error).__name__}: {scrub(str(error), exposure)}"
        with suppress(RowgateError):
            fail(folder, step, text)
        raise


def report_on(
    settings: ReportSection, folder: RunFolder, summary: Summary, link: str | None, *, workbook: bool = True
) -> bool:
    """The report step, which follows a run whether it loaded or failed. Says whether a mail went out."""
    attachment = None
    with suppress(DamagedError):  # the next run says what is wrong with the quarantine
        attachment = workbook_of(summary) if workbook and summary.rejected and summary.quarantine else None
    summary = folder.update(send_error=None) if summary.send_error else summary
    report.publish(folder, summary, attachment)
    prune(folder.pipeline, settings.keep_days)
    try:
        return report.send(folder, summary, settings, link, attachment)
    except RowgateError as error:
        report.publish(folder, folder.update(send_error=str(error)), attachment)
        raise
