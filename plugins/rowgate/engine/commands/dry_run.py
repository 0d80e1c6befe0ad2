"""A dry run: the same chain, up to the point where the target would be written."""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from rowgate.config import Config
from rowgate.data import Batch, Counts, Type, types
from rowgate.engine.load.table_load import TableLoad
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.ranges.request import Request
from rowgate.engine.run.run import Run
from rowgate.engine.steps.stream import Progress
from rowgate.errors import RowgateError
from rowgate.report.masking import mask_record, scrubbing
from rowgate.report.rejects import masked_rejects
from rowgate.staging import RunFolder


@dataclass
class TablePreview:
    """Of one table. Its first rows and rejected rows are masked."""

    table: Table
    limit: int
    counts: Counts = field(default_factory=Counts)
    columns: dict[str, Type] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)
    rejects: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: RowgateError | None = None  # why a real run would not commit
    _read: Counter[str | None] = field(default_factory=Counter)  # of each file

    def add(self, batch: Batch) -> None:
        exposure, file = self.table.lineage.exposure(), batch.reading.file
        first = batch.rows.slice(0, self.limit - len(self.rows)).to_python()
        self.rows += [mask_record(row, exposure, "load") for row in first]
        self.rejects += masked_rejects(batch, self._read[file], exposure, self.limit - len(self.rejects))
        self._read[file] += batch.size
        for name, column in batch.rows.columns.items():
            self.columns[name] = types.common(self.columns.get(name, column.type), column.type)


def rehearse(config: Config, request: Request, limit: int, progress: Progress = lambda _: None) -> list[TablePreview]:
    with closing(Pipeline(config, params=request.values(config.pipeline.params))) as pipeline:
        folder = RunFolder.new(config.name, request.run_id, pipeline.started)  # which is never made
        with scrubbing(pipeline.exposure()):
            run = Run.planned(pipeline, request, folder, is_dry=True)
            run.progress = progress
            with run.snapshots, run.threads:
                results = [_rehearse(run, table, limit) for table in pipeline.tables]
            results[0].notes[:0] = run.plan.notes
            return results


def _rehearse(run: Run, table: Table, limit: int) -> TablePreview:
    with table.naming(), run.pipeline.open_target() as target:
        result, load = TablePreview(table, limit), TableLoad(run, table, run.rows_to_load(table))
        load.open(target)
        mode = load.rehearse(result.add)
        result.counts, result.error = load.intake.counts, load.intake.objection
        result.notes, run.notes[:] = [*map(table.named, (*load.plan.notes, *table.steps.notes())), *run.notes], []
        try:
            with scrubbing(table.lineage.exposure()):
                result.notes += [] if result.error else mode.rehearse(result.columns)
        except RowgateError as error:
            result.error = error
    return result
