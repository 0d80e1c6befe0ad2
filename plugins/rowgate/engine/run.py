"""A run that has begun: its folder, its plan, and the summary that its steps keep."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from rowgate import storage
from rowgate.databases.ledger import Record
from rowgate.engine.pipeline import Program
from rowgate.engine.plan import Plan
from rowgate.engine.planning import make_plan
from rowgate.engine.request import Request
from rowgate.errors import RowgateError, StaleReadError
from rowgate.report.masking import HIDDEN, is_masked, scrub
from rowgate.staging import RunFolder, Summary


@dataclass(frozen=True)
class Run:
    program: Program
    plan: Plan
    folder: RunFolder

    @property
    def is_committed(self) -> bool:
        return summary_of(self.folder).status == "success"

    def note(self, text: str) -> None:
        """Adds to what the report says."""
        update(self.folder, notes=(*summary_of(self.folder).notes, text))


def open_folder(program: Program, request: Request, started: datetime) -> RunFolder:
    """Made before anything can fail, so that a failure has a report too."""
    pipeline = program.pipeline
    folder = RunFolder.new(program.config.name, request.run_id, started)
    folder.create()
    source, load = pipeline.source, pipeline.load
    summary = Summary(
        pipeline=program.config.name,
        description=pipeline.description,
        run_id=request.run_id,
        trigger=request.trigger,
        source=request.file or source.file or source.connection or str(source.database),
        target=" in ".join(part for part in (program.table, load.connection or load.database) if part),
        exposure=program.lineage.exposure(),
        started=started,
    )
    folder.save_summary(summary)
    return folder


def begin(program: Program, request: Request, folder: RunFolder) -> Run:
    """Plans the run. One that has appended its rows before is given its earlier folder, and is committed."""
    plan, earlier = make_plan(program, request, summary_of(folder).started)
    window = (plan.cursor_from, None) if plan.kind == "cursor" else plan.window
    cursor = program.pipeline.source.cursor
    if cursor and is_masked(cursor, program.lineage.exposure()):  # the bounds come from its values
        window = (window[0] and HIDDEN, window[1] and HIDDEN)
    files = {mark.name: mark.digest for mark in plan.files}
    summary = update(folder, kind=plan.kind, scope=plan.scope, window=window, files=files, notes=plan.notes)
    if earlier:
        storage.remove_folder(folder.path)
        folder = RunFolder.of(folder.pipeline, earlier.run_id, earlier.read_id)
        folder.create()
        folder.save_summary(folder.summary() or summary)
        succeed(folder, earlier)
    return Run(program, plan, folder)


def summary_of(folder: RunFolder) -> Summary:
    if (summary := folder.summary()) is None:
        raise StaleReadError(f"{folder.path} is gone, or this worker does not share ROWGATE_STAGING.")
    return summary


def update(folder: RunFolder, **changes: Any) -> Summary:
    return folder.save_summary(replace(summary_of(folder), **changes))


def succeed(folder: RunFolder, record: Record) -> Summary:
    return folder.save_summary(as_committed(summary_of(folder), record))


def as_committed(summary: Summary, record: Record) -> Summary:
    return replace(
        summary,
        status="success",
        failed_step=None,
        error=None,
        finished=datetime.fromisoformat(record.loaded_at),
        read=record.rows_read,
        loaded=record.rows_loaded,
        rejected=record.rows_rejected,
        skipped=record.rows_skipped,
        added_columns=record.details.added_columns,
    )


def fail(folder: RunFolder, step: str, error: str) -> Summary:
    return update(folder, status="failed", failed_step=step, error=error, loaded=0, finished=datetime.now(UTC))


@contextmanager
def recording(folder: RunFolder, step: str, *, stale_advice: str = "") -> Iterator[None]:
    """Notes a step's failure in the summary, with masked values taken out of its text, and raises it on."""
    exposure = summary_of(folder).exposure
    try:
        yield
    except BaseException as error:
        if isinstance(error, RowgateError):
            text = str(error).replace(error.foreign, scrub(error.foreign, exposure))
            text = f"{text} {stale_advice}".rstrip() if isinstance(error, StaleReadError) else text
            error.args, step = (text,), error.step or step
        elif not isinstance(error, Exception):  # Ctrl-C, or Airflow's timeout
            text = f"the run was stopped ({type(error).__name__})."
        else:
            text = f"an unexpected {type(error).__name__}: {scrub(str(error), exposure)}"
        with suppress(RowgateError):  # staging itself may be what failed
            fail(folder, step, text)
        raise
