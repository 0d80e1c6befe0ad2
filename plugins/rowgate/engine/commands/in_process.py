"""A whole run in one process, with the steps overlapping where that is safe."""

from __future__ import annotations

from contextlib import closing, suppress
from typing import NamedTuple

from msgspec.structs import replace

from rowgate import limits, storage
from rowgate.config import Config
from rowgate.databases.locking import may_stay_locked
from rowgate.engine.load.commit import load
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.ranges.request import Request
from rowgate.engine.rejects.editing import store_of
from rowgate.engine.run.reporting import report_on, with_gaps
from rowgate.engine.run.run import Run
from rowgate.engine.run.summary import check_none_held, open_folder, recording_failure
from rowgate.engine.steps.stream import Progress, Stream
from rowgate.errors import ConfigError, HeldError, RowgateError, StaleReadError, TransientError
from rowgate.staging import RunFolder, Summary

_READS = 20  # a run reads again when a run that started later has loaded first
_UNASKED_WORKBOOK_ROWS = 1000


class RunResult(NamedTuple):
    folder: RunFolder
    summary: Summary
    error: Exception | None  # of the run or, after a commit, of its report
    mailed: bool = False


def run_pipeline(config: Config, request: Request, progress: Progress = lambda _: None) -> RunResult:
    """A failed run is returned too. It raises only for a bad config or request, or if staging cannot be written."""
    limits.lock_seconds()  # a mistake in either should show before the night on which it is needed
    limits.stall_seconds()
    for remaining in reversed(range(_READS)):
        with closing(Pipeline(config, params=request.values(config.pipeline.params))) as pipeline:
            folder, summary, error, _ = _read_and_load(pipeline, request, progress)
        if isinstance(error, ConfigError) or (isinstance(error, StaleReadError) and remaining):
            store_of(pipeline).remove_gap(folder.read_id)
            storage.remove_folder(folder.path)
        if isinstance(error, ConfigError):
            raise error
        if not isinstance(error, StaleReadError):
            break
    try:
        summary = with_gaps(folder, summary)
        workbook = bool(config.pipeline.report.to) or summary.rejected <= _UNASKED_WORKBOOK_ROWS
        return RunResult(
            folder, summary, error, report_on(config.pipeline.report, folder, summary, None, workbook=workbook)
        )
    except RowgateError as report_error:
        if isinstance(error, HeldError):
            error.args = (f"{error}\n{report_error}",)
        return RunResult(folder, summary, error or report_error)


def _streams_for_load(run: Run) -> dict[str, Stream]:
    streams = {}
    for table in run.held.others:
        with run.trying(table):
            stream = run.rows_to_load(table)
            streams[table.name] = stream if _may_overlap(run, table) else run.staged(table, stream)
    return streams


def _read_and_load(pipeline: Pipeline, request: Request, progress: Progress) -> RunResult:
    folder, run = open_folder(pipeline, request), None
    try:
        with recording_failure(folder, "query"):
            run = Run.begin(pipeline, request, folder)
        run.progress = progress
        with run.step("query"):
            streams = _streams_for_load(run)
        with run.step("load"):
            load(run, streams)
        check_none_held(summary := folder.own_summary())
        return RunResult(folder, summary, None)
    except Exception as error:
        with suppress(RowgateError):  # a connection may be lost at the very moment of the commit
            if run and isinstance(error, TransientError):
                run.recover()
        summary = folder.own_summary()
        if not summary.is_committed:  # which staging itself may have failed to note
            summary = replace(summary, status="failed", error=summary.error or str(error))
        return RunResult(folder, summary, error)
    finally:
        folder.remove_batches()


def _may_overlap(run: Run, table: Table) -> bool:
    """Whether the load may take the batches as they come. Else they are all staged first."""
    plan, extent = run.plan.tables[table.name], run.extent(table)
    if run.pipeline.settings.has_many_tables:  # which share a connection to the source, and may refer to each other
        return False
    if table.policy.looks_ahead or not extent.reads_source or extent.needs_key_scan:
        return False
    first_batch_has_all_columns = len(plan.files) <= 1 and all(
        table.has_header(mark.name) or not table.lineage.passes_source_columns for mark in plan.files
    )
    return first_batch_has_all_columns and (may_stay_locked(table.target_connection()) or _is_new(run, table))


def _is_new(run: Run, table: Table) -> bool:
    """Whether the load only creates a table. Nobody can be using that yet, so its lock harms no one."""
    if table.load.query or table.load.before or table.load.children or not table.target:
        return False
    with run.pipeline.open_target() as target:
        return target.catalog.describe(table.target) is None
