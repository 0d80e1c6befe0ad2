"""A dry run: the same steps, up to the point where the target would be written."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from rowgate.config import Config
from rowgate.data import Type
from rowgate.engine.gate import Tally, check_counts
from rowgate.engine.load import connect, open_writer
from rowgate.engine.pipeline import Program
from rowgate.engine.planning import make_plan
from rowgate.engine.read import Reader
from rowgate.engine.request import Request
from rowgate.engine.run import Run
from rowgate.engine.staged import Progress
from rowgate.errors import RowgateError
from rowgate.report.masking import mask_record
from rowgate.report.rejects import masked_rejects
from rowgate.staging import Exposure, RunFolder

_SHOWN = 10


@dataclass
class Preview:
    exposure: Exposure
    notes: tuple[str, ...]
    tally: Tally = field(default_factory=Tally)
    rows: list[dict[str, Any]] = field(default_factory=list)
    rejects: list[dict[str, Any]] = field(default_factory=list)
    error: RowgateError | None = None  # why a real run would not commit


def preview(config: Config, request: Request, progress: Progress = lambda _: None) -> Preview:
    started = datetime.now(UTC)
    with closing(Program(config, started)) as program:
        plan, _ = make_plan(program, request, started)
        run = Run(program, plan, RunFolder.new(config.name, request.run_id, started))
        result, rows_before = Preview(program.lineage.exposure(), plan.notes), dict[str | None, int]()
        notes: list[str] = []
        with connect(run) as target:
            writer, columns = open_writer(run, target), dict[str, Type]()
            for chunk in Reader(program, plan, note=notes.append):
                batch = writer.screen(program.map(program.validate(program.admit(chunk))))
                before = rows_before.get(batch.reading.file, 0)
                rows_before[batch.reading.file] = before + batch.size
                first = batch.rows.slice(0, _SHOWN - len(result.rows)).to_python()
                result.rows += [mask_record(row, result.exposure, "load") for row in first]
                if batch.failures is not None and len(result.rejects) < _SHOWN:
                    result.rejects += masked_rejects(batch, before, result.exposure, _SHOWN - len(result.rejects))
                result.tally += Tally.of(batch)
                progress(result.tally)
                columns |= {name: column.type for name, column in batch.rows.columns.items()}
            result.notes += tuple(notes)
            try:
                check_counts(result.tally, program, plan)
                result.notes += tuple(writer.rehearse(columns))
            except RowgateError as error:
                result.error = error
        return result
