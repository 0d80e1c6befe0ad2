"""The load step: the batches of every table and the run's records in one transaction, or nothing."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from msgspec.structs import asdict

from rowgate import limits
from rowgate.data import Counts
from rowgate.databases import Target
from rowgate.databases.ledger import LoadRecord
from rowgate.engine.load.delivery_loop import Log
from rowgate.engine.load.table_load import TableLoad
from rowgate.engine.load.table_order import Writing
from rowgate.engine.modes.child_table import child_tables
from rowgate.engine.run.run import Run
from rowgate.engine.steps.stream import Stream
from rowgate.engine.stored.schema import merge_of
from rowgate.errors import RowgateError, StaleReadError, TransientError
from rowgate.report.rejects import logging_rejects
from rowgate.report.tally import ReportedTable
from rowgate.staging import Summary

_SMALL_TABLES_TO_A_BATCH = 32


def load(run: Run, streams: Mapping[str, Stream]) -> Summary:
    # Each takes its first batch now, so that a source that cannot be read leaves the target untouched.
    loads = [TableLoad(run, table, streams[table.name]) for table in run.pipeline.tables]
    try:
        if any(one.is_hopeless for one in loads):
            with _logging(run, loads) as log_of:
                for one in loads:
                    one.give_up(log_of(one))
        with run.pipeline.open_target() as target:
            records = _commit(run, target, loads)
        run.notes += target.notes
    except RowgateError as error:
        tables = {one.table.name: one.intake.counts.uncommitted() + one.table.mode.no_changes for one in loads}
        total = sum(tables.values(), Counts())
        with suppress(RowgateError):  # staging itself may be what failed
            run.folder.update(tables=tables, **asdict(total))
            if total.rejected and not isinstance(error, StaleReadError | TransientError):
                run.quarantine.save_failed([one.quarantine for one in loads if one.quarantine])
        raise
    return run.succeed(records)


def _commit(run: Run, target: Target, loads: Sequence[TableLoad]) -> dict[str, LoadRecord]:
    merges = {one.table.target_name: merge_of(one.table.load) for one in loads}
    merges |= {child: None for one in loads for child in child_tables(one.table.load, target).values()}
    in_bulk = all(one.goes_by_writer for one in loads) and not _are_small(loads)
    with target.transaction(merges, by_writers=in_bulk) as transaction:
        for one in loads:
            one.open(target).ledger.ensure(transaction)
        if records := {one.table.name: record for one in loads if (record := one.committed_record())}:
            return records
        needed = [one for one in loads if one.is_needed()]
        writing = Writing(target, transaction, needed)
        run.notes += writing.prepare()
        with ExitStack() as memories, _logging(run, needed) as log_of:
            writing.write(memories, log_of)
        if needed:
            run.quarantine.draft([one.quarantine for one in needed if one.quarantine])
        return {one.table.name: one.record(is_kept=one in needed) for one in loads}


def _are_small(loads: Sequence[TableLoad]) -> bool:
    """Whether the questions about the tables will take longer than their rows."""
    staged = [one.intake.stream.counts for one in loads]
    rows = sum(counts.read if counts else math.inf for counts in staged)
    return rows < len(loads) * limits.batch_rows() / _SMALL_TABLES_TO_A_BATCH


@contextmanager
def _logging(run: Run, loads: Sequence[TableLoad]) -> Iterator[Callable[[TableLoad], Log]]:
    """At its end the rejected rows are durable, also after an error. It raises if the run must not commit."""
    stop: RowgateError | None = None
    with logging_rejects(run.folder, run.folder.own_summary()) as rejects:

        def log_of(one: TableLoad) -> Log:
            table = ReportedTable(one.table.name, one.table.lineage.exposure(), one.plan.row_key)
            return partial(rejects.add, table)

        try:
            yield log_of
        except RowgateError as error:
            stop = error
    if stop := stop or next(filter(None, (one.intake.objection for one in loads)), None):
        raise stop
