"""A whole database that has no rows is more likely a mistake, such as a restore that has only begun, than a wish."""

from __future__ import annotations

from collections.abc import Sequence

from rowgate.engine.load.job import TableJob
from rowgate.engine.load.table_load import OpenLoad
from rowgate.engine.modes.delete_guard import allow_once
from rowgate.engine.run.key_scan import KeyScan
from rowgate.engine.stored.table import StoredTable
from rowgate.errors import LimitError


def check_not_emptying_all(loads: Sequence[OpenLoad]) -> None:
    """Raise if the run would empty every table. The tables from `source.tables` have no such check of their own."""
    if not (any(load.job.table.found for load in loads) and all(_is_source_empty(load.job) for load in loads)):
        return
    filled = {load.job: rows for load in loads if (rows := _stored_rows(load))}
    if not all(job.extent.removes_all_it_lacks for job in filled):
        return
    guards = ((job.extent.policy.guard, rows) for job, rows in filled.items())
    if any(rows > guard.allowed and not guard.load.allow_empty for guard, rows in guards):
        raise LimitError(
            f"the source's tables have no rows, so every table would be emptied. {allow_once(max(filled.values()))} "
            "To allow it in every run, set load.allow_empty."
        )


def _is_source_empty(job: TableJob) -> bool:
    counts = job.batches.stream.counts
    if counts is None or counts.read:
        return False
    return not (job.extent.needs_key_scan and len(KeyScan(job.table, job.run.folder)))


def _stored_rows(load: OpenLoad) -> int:
    schema = load.history.ledger.table_schema
    if schema is None or not load.history.last:
        return 0
    current = [one for one in load.job.table.policy.current_rows if schema.all_columns([one.column])]
    return StoredTable(load.target, schema).count(*current)
