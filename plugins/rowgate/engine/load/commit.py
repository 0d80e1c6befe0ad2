"""The load step: the batches of every table and the run's records in one transaction, or nothing."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from msgspec.structs import asdict

from rowgate import limits
from rowgate.data import Counts
from rowgate.databases import Merge, TableName, Target
from rowgate.databases.ledger import LoadRecord
from rowgate.engine.load.delivery_loop import DeliveryLoop
from rowgate.engine.load.empty_source import check_not_emptying_all
from rowgate.engine.load.job import Log, TableJob
from rowgate.engine.load.table_load import OpenLoad
from rowgate.engine.load.table_order import prepare_tables
from rowgate.engine.load.thresholds import Thresholds
from rowgate.engine.modes.children.table import child_name
from rowgate.engine.rejects.table_quarantine import TableQuarantine
from rowgate.engine.run.run import Run
from rowgate.engine.run.summary import record_held
from rowgate.engine.steps.stream import Stream
from rowgate.errors import RowgateError, StaleReadError, TransientError
from rowgate.report.rejects import logging_rejects
from rowgate.report.tally import ReportedTable
from rowgate.staging import Summary

_SMALL_TABLES_TO_A_BATCH = 32
_WHOLE_DATABASE = TableName(None, "")  # what is locked for a statement of the user's that names no table


def load(run: Run, streams: Mapping[str, Stream]) -> Summary:
    """If a table must be held, roll back and load the others again without it."""
    notes = list(run.notes)
    while True:
        # Each job takes its first batch now, so that a source that cannot be read leaves the target untouched.
        jobs = [TableJob(run, table, streams[table.name]) for table in run.held.others]
        try:
            records = _attempt(run, jobs)
        except RowgateError as error:
            _hold_or_fail(run, jobs, error)
            run.notes[:] = notes
            del run.quarantine  # it has what was read under the lock, which is now given up
        else:
            return run.succeed(records)


def _attempt(run: Run, jobs: Sequence[TableJob]) -> dict[str, LoadRecord]:
    record_held(run.folder, run.pipeline, run.held.reasons, run.quarantine.open_rows)
    if any(map(_is_bound_to_fail, jobs)):
        _report_rejects(run, jobs)
    with run.pipeline.open_target() as target, run.quarantine.replay:
        records = _commit(run, target, jobs)
    run.notes += target.notes
    return records


def _hold_or_fail(run: Run, jobs: Sequence[TableJob], error: RowgateError) -> None:
    tables = {job.table.name: job.counts.uncommitted() + job.table.policy.no_changes for job in jobs}
    try:
        run.held.hold(error, rejected=tables[error.table].rejected if error.table in tables else 0)
    except RowgateError:
        total = sum(tables.values(), Counts())
        with suppress(RowgateError):  # staging itself may be what failed
            run.folder.update(tables=run.folder.own_summary().tables | tables, **asdict(total))
            if total.rejected and not isinstance(error, StaleReadError | TransientError):
                run.quarantine.save_failed()
        raise


def _commit(run: Run, target: Target, jobs: Sequence[TableJob]) -> dict[str, LoadRecord]:
    in_bulk = all(map(_needs_only_writers, jobs)) and not _are_small(jobs)
    with target.transaction(_merges(target, jobs), by_writers=in_bulk) as transaction:
        loads = []
        for job in jobs:
            loads.append(OpenLoad(job, target))
            loads[-1].history.ledger.ensure(transaction)
        if records := {one.job.table.name: record for one in loads if (record := one.committed_record())}:
            return records
        check_not_emptying_all(needed := [one for one in loads if one.is_needed()])
        tables = prepare_tables(target, transaction, needed, run.held.tables)
        with ExitStack() as hash_files, _logging(run, jobs) as log_of:
            concluded = {one.written.job.table.name: one for one in tables.write(log_of, hash_files)}
        if concluded:
            run.quarantine.draft({name: one.quarantine for name, one in concluded.items()})
        by_name = {one.job.table.name: one for one in loads}
        return {
            name: concluded[name].add_to_ledger() if name in concluded else one.idle_record()
            for name, one in by_name.items()
        }


def _merges(target: Target, jobs: Sequence[TableJob]) -> dict[TableName, Merge | None]:
    """Every table that the load may write to."""
    tables = [job.table for job in jobs]
    children = (child_name(target, one.target, child) for one in tables if one.target for child in one.load.children)
    return {one.target or _WHOLE_DATABASE: one.policy.merge for one in tables} | dict.fromkeys(children)


def _is_bound_to_fail(job: TableJob) -> bool:
    """Whether the earlier steps have already rejected too much. Then the target need not be locked."""
    counts = job.batches.stream.counts
    if (
        counts is None
        or len(job.plan.pieces) != 1
        or not job.table.policy.is_idempotent
        or job.extent.excuses_open_rows
    ):
        return False
    return Thresholds(job, counts=counts).objection() is not None


def _report_rejects(run: Run, jobs: Sequence[TableJob]) -> None:
    """Go through the rows of a run that is bound to fail, so that it can show the rejected ones. Then raise."""
    with _logging(run, jobs) as log_of:
        for job in jobs:
            quarantine = TableQuarantine(run.quarantine, job.table, job.extent, history=None)
            DeliveryLoop(job, quarantine, log_of(job), appends=None).pass_through(lambda batch: batch)


def _needs_only_writers(job: TableJob) -> bool:
    """Whether nothing else touches the target: no SQL of the user's, and no reader that is still at work in it."""
    is_still_read = job.batches.stream.counts is None and job.table.reads_its_own_file
    return not (job.table.load.query or job.table.load.before or is_still_read)


def _are_small(jobs: Sequence[TableJob]) -> bool:
    """Whether the questions about the tables will take longer than writing their rows."""
    staged = [job.batches.stream.counts for job in jobs]
    rows = sum(counts.read if counts else math.inf for counts in staged)
    return rows < len(jobs) * limits.batch_rows() / _SMALL_TABLES_TO_A_BATCH


@contextmanager
def _logging(run: Run, jobs: Sequence[TableJob]) -> Iterator[Callable[[TableJob], Log]]:
    """Yield each table's log of rejected rows. At the end they are on disk, even after an error.

    Then raise if the run must not commit.
    """
    stop: RowgateError | None = None
    with logging_rejects(run.folder, run.folder.own_summary()) as rejects:

        def log_of(job: TableJob) -> Log:
            return partial(rejects.add, ReportedTable(job.table.name, job.table.lineage.exposure(), job.plan.row_key))

        try:
            yield log_of
        except RowgateError as error:
            stop = error
    if stop := stop or next(filter(None, (job.objection for job in jobs)), None):
        raise stop
