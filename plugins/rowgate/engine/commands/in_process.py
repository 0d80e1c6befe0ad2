"""A whole run in one process, with the steps overlapping where that is safe."""

from __future__ import annotations

from contextlib import closing, suppress
from typing import NamedTuple

from msgspec.structs import replace

from rowgate import limits, storage
from rowgate.config import Config
from rowgate.engine.load.commit import load
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.ranges.request import Request
from rowgate.engine.run import key_scan
from rowgate.engine.run.run import Run, open_folder, recording, report_on
from rowgate.engine.steps.stream import Progress, Stream
from rowgate.errors import ConfigError, RowgateError, StaleReadError, TransientError
from rowgate.staging import RunFolder, Summary

_READS = 20  # each of several runs that start together may find that a later one has loaded first
_UNASKED_WORKBOOK_ROWS = 1000


class Ending(NamedTuple):
    folder: RunFolder
    summary: Summary
    error: Exception | None  # of the run or, after a commit, of its report
    mailed: bool = False


def run_pipeline(config: Config, request: Request, progress: Progress = lambda _: None) -> Ending:
    """Raises only for a bad config or request, or staging that cannot be written, and then leaves no record."""
    limits.lock_seconds()  # a mistake in either should show before the night on which it is needed
    limits.stall_seconds()
    for remaining in reversed(range(_READS)):
        with closing(Pipeline(config, params=request.values(config.pipeline.params))) as pipeline:
            folder, summary, error, _ = _read_and_load(pipeline, request, progress)
        if isinstance(error, ConfigError) or (isinstance(error, StaleReadError) and remaining):
            storage.remove_folder(folder.path)
        if isinstance(error, ConfigError):
            raise error
        if not isinstance(error, StaleReadError):
            break
    try:
        workbook = bool(config.pipeline.report.to) or summary.rejected <= _UNASKED_WORKBOOK_ROWS
        return Ending(
            folder, summary, error, report_on(config.pipeline.report, folder, summary, None, workbook=workbook)
        )
    except RowgateError as report_error:
        return Ending(folder, summary, error or report_error)


def _stream_for_load(run: Run, table: Table) -> Stream:
    stream = run.rows_to_load(table)
    return stream if _may_overlap(run, table) else run.staged(table, stream)


def _read_and_load(pipeline: Pipeline, request: Request, progress: Progress) -> Ending:
    folder, run = open_folder(pipeline, request), None
    try:
        with recording(folder, "query"):
            run = Run.begin(pipeline, request, folder)
        run.progress = progress
        with run.step("query"):
            streams = {table.name: _stream_for_load(run, table) for table in pipeline.tables}
        with run.step("load"):
            load(run, streams)
        return Ending(folder, folder.own_summary(), None)
    except Exception as error:
        with suppress(RowgateError):  # a connection may be lost at the very moment of the commit
            if run and isinstance(error, TransientError):
                run.recover()
        summary = folder.own_summary()
        if summary.status != "success":  # which staging itself may have failed to note
            summary = replace(summary, status="failed", error=summary.error or str(error))
        return Ending(folder, summary, error)
    finally:
        folder.remove_batches()


def _may_overlap(run: Run, table: Table) -> bool:
    """Whether the load may take the batches as they come. Else they are all staged first."""
    plan = run.plan.tables[table.name]
    if run.pipeline.settings.has_many_tables:  # which share a connection to the source, and may refer to each other
        return False
    if table.mode.looks_ahead or plan.kind == "resend" or key_scan.are_needed(table, plan):
        return False
    first_batch_has_all_columns = len(plan.files) <= 1 and all(
        table.has_header(mark.name) or not table.lineage.passes_source_columns for mark in plan.files
    )
    return first_batch_has_all_columns and (table.target_connection().type == "sqlite" or _is_new(run, table))


def _is_new(run: Run, table: Table) -> bool:
    """A server should hold no lock while the source is read, but on a table that nobody can be using yet."""
    if table.load.query or table.load.before or table.load.children:
        return False
    with run.pipeline.open_target() as target:
        return target.shape(table.target_name) is None
