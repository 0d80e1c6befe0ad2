"""A dry run: the same steps as a run's, up to the point where the target would be written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from rowgate.config import Config
from rowgate.data import Batch, Counts, Type, types
from rowgate.engine.load.delivery_loop import DeliveryLoop
from rowgate.engine.load.job import TableJob
from rowgate.engine.load.table_load import OpenLoad
from rowgate.engine.modes.base import TableWriter
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.held_tables import held_in_words
from rowgate.engine.ranges.request import Request
from rowgate.engine.run.run import Run
from rowgate.engine.steps.stream import Progress
from rowgate.errors import HeldError, RowgateError
from rowgate.report.masking import mask_record, scrubbing
from rowgate.report.rejects import masked_rejects
from rowgate.staging import RunFolder


@dataclass
class TablePreview:
    """What a run would do with one table. Masks apply to its first rows and rejected rows."""

    table: Table
    limit: int
    counts: Counts = field(default_factory=Counts)
    columns: dict[str, Type] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)
    rejects: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: RowgateError | None = None  # why a real run would not commit
    held: str | None = None  # why a real run would hold the table
    _read: Counter[str | None] = field(default_factory=Counter)  # how many records of each file

    def add(self, batch: Batch) -> None:
        exposure, file = self.table.lineage.exposure(), batch.reading.file
        first = batch.rows.slice(0, self.limit - len(self.rows)).to_python()
        self.rows += [mask_record(row, exposure, "load") for row in first]
        self.rejects += masked_rejects(batch, self._read[file], exposure, self.limit - len(self.rejects))
        self._read[file] += batch.size
        for name, column in batch.rows.columns.items():
            self.columns[name] = types.common(self.columns.get(name, column.type), column.type)


def dry_run(config: Config, request: Request, limit: int, progress: Progress = lambda _: None) -> list[TablePreview]:
    with closing(Pipeline(config, params=request.values(config.pipeline.params))) as pipeline:
        folder = RunFolder.new(config.name, request.run_id, pipeline.started)  # which is never made
        with scrubbing(pipeline.exposure()):
            run = Run.planned(pipeline, request, folder, is_dry=True)
            run.progress = progress
            with run.snapshots, run.threads, run.quarantine.replay:
                previews = {table: TablePreview(table, limit) for table in pipeline.tables}
                for table in run.held.others:
                    with run.trying(table):
                        previews[table] = _preview(run, table, limit)
            for table in run.held.tables:
                previews[table].held = run.held.reasons[table.name]
            previews[pipeline.tables[0]].notes[:0] = run.plan.notes
            return list(previews.values())


def first_error(previews: Sequence[TablePreview]) -> RowgateError | None:
    """What a real run would raise."""
    held = held_in_words({one.table.name: one.held for one in previews if one.held})
    return next((one.error for one in previews if one.error), HeldError(held) if held else None)


def _preview(run: Run, table: Table, limit: int) -> TablePreview:
    with run.pipeline.open_target() as target:
        preview, job = TablePreview(table, limit), TableJob(run, table, run.rows_to_load(table))
        load = OpenLoad(job, target)
        destination = load.new_destination()

        def screen_retried(batch: Batch, _: object) -> Batch:
            batch = destination.screen(batch)
            preview.add(replace(batch, failures=None))  # a retry that fails is no new rejection
            return batch

        loop = DeliveryLoop(job, load.new_quarantine(), preview.add, load.new_append_filter())
        loop.pass_through(destination.screen)
        if not job.objection:
            loop.retry_open_rows(TableWriter().look_up, screen_retried)
        preview.counts, preview.error = job.counts, job.objection
        preview.notes, run.notes[:] = [*map(table.named, (*job.plan.notes, *table.steps.notes())), *run.notes], []
        try:
            with scrubbing(table.lineage.exposure()):
                preview.notes += [] if preview.error else destination.dry_run(preview.columns)
        except RowgateError as error:
            if table.found:
                raise
            preview.error = error
    return preview
