"""A whole run in one process, with the steps overlapping where that is safe."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from rowgate import storage
from rowgate.config import Config
from rowgate.data import Chunk
from rowgate.engine import staged
from rowgate.engine.load import Cargo, committed_record, load
from rowgate.engine.overlap import ahead
from rowgate.engine.pipeline import Program
from rowgate.engine.read import Reader
from rowgate.engine.report import report_on
from rowgate.engine.request import Request
from rowgate.engine.run import Run, as_committed, begin, open_folder, recording, summary_of
from rowgate.errors import ConfigError, RowgateError, StaleReadError, TransientError
from rowgate.files import format_of, has_header
from rowgate.staging import RunFolder, Summary
from rowgate.staging.batches import BatchFiles

_READS = 20  # each of several runs that start together may find that a later one has loaded first
_UNASKED_WORKBOOK_ROWS = 1000


class Result(NamedTuple):
    folder: RunFolder
    summary: Summary
    error: Exception | None  # of the run or, after a commit, of its report
    mailed: bool = False


def run_pipeline(config: Config, request: Request, progress: staged.Progress = lambda _: None) -> Result:
    """Raises only for a bad config or request, or staging that cannot be written, and then leaves no record."""
    for remaining in reversed(range(_READS)):
        folder, summary, error, _ = _read_and_load(config, request, progress)
        if isinstance(error, ConfigError) or (isinstance(error, StaleReadError) and remaining):
            storage.remove_folder(folder.path)
        if isinstance(error, ConfigError):
            raise error
        if not isinstance(error, StaleReadError):
            break
    settings = config.pipeline.report
    try:
        workbook = bool(settings.to) or summary.rejected <= _UNASKED_WORKBOOK_ROWS
        return Result(folder, summary, error, report_on(folder, summary, settings, None, workbook=workbook))
    except RowgateError as report_error:
        return Result(folder, summary, error or report_error)


def _read_and_load(config: Config, request: Request, progress: staged.Progress) -> Result:
    started = datetime.now(UTC)
    with closing(Program(config, started)) as program, ExitStack() as threads:
        folder, run = open_folder(program, request, started), None
        try:
            with recording(folder, "query"):
                run = begin(program, request, folder)
                folder = run.folder
                if run.is_committed:
                    return Result(folder, summary_of(folder), None)
                cargo = _overlapped(run, progress, threads) if _may_overlap(run) else _in_turn(run, progress)
            with recording(folder, "load"):
                return Result(folder, load(run, cargo), None)
        except Exception as error:
            return Result(folder, _outcome(folder, run, error), error)
        finally:
            threads.close()
            folder.remove_batches()


def _outcome(folder: RunFolder, run: Run | None, error: Exception) -> Summary:
    """What is true after a failure, even one of staging, or of a connection at the very moment of the commit."""
    summary = summary_of(folder)
    with suppress(RowgateError):
        if run and isinstance(error, TransientError) and (record := committed_record(run)):
            summary = as_committed(summary, record)
            folder.save_summary(summary)
    return (
        summary if summary.status == "success" else replace(summary, status="failed", error=summary.error or str(error))
    )


def _may_overlap(run: Run) -> bool:
    """A server should not hold its locks while the source is read, and the load must know all columns at the start."""
    program, files = run.program, run.plan.files
    if program.target_connection().type != "sqlite" or program.pipeline.load.by or run.plan.kind == "resend":
        return False
    if not files or not program.lineage.passes_source_columns:
        return True
    return len(files) == 1 and has_header(format_of(files[0].name, program.pipeline.source))


def _overlapped(run: Run, progress: staged.Progress, threads: ExitStack) -> Cargo:
    program, reader, files = run.program, Reader(run.program, run.plan, note=run.note), BatchFiles(run.folder)

    def park(chunk: Chunk) -> Callable[[], Chunk]:
        return partial(files.get_chunk, files.put_chunk(chunk))

    # A file can wait to be read. connectorx cannot: it would buffer the whole result in memory.
    chunks = ahead(reader, "query", park if program.query else None)
    batches = ahead((program.map(program.validate(program.admit(chunk))) for chunk in chunks), "validate")
    threads.callback(batches.close)
    return Cargo(lambda: batches, lambda: reader.greatest, progress=progress)


def _in_turn(run: Run, progress: staged.Progress) -> Cargo:
    read = staged.query(run, progress)
    made = staged.transform(run, read, "validate", lambda batch: run.program.map(run.program.validate(batch)), progress)
    return staged.cargo(run, [made], progress)
