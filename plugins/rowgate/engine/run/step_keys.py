"""Whether a Python step changes keys. Only the rows that have passed that step then say which keys the source has."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from rowgate.data import Batch
from rowgate.databases.ledger import LoadRecord
from rowgate.engine.pipeline.table import Table
from rowgate.engine.run.run import Run

_UNREAD = (
    "The Python step may change the key, so the rows behind the cursor cannot be matched, and none was deleted. "
    "A full run deletes the rows that are gone."
)
_LEFT_OUT = (
    "The Python step changes the key, so a rejected or dismissed row may be any row of the table, and none was "
    "deleted. The first full run in which every row loads deletes the rows that are gone."
)


class StepKeys(NamedTuple):
    are_plain: bool | None  # every stored row has the key that the config alone gives it. None if that is unknown.
    obstacle: str | None = None  # why this run cannot tell which rows are gone


def check_step_keys(
    run: Run, table: Table, look_ahead: Callable[[], Iterable[Batch]], last_load: LoadRecord | None
) -> StepKeys:
    """Call this before any batch is taken. The keys of unread and rejected rows are worked out without the step."""
    policy, were_plain = table.policy, last_load.details.has_plain_keys if last_load else True
    if run.quarantine.replay.is_allowed or not run.plan.tables[table.name].pieces:
        return StepKeys(were_plain)
    if not (policy.removal and table.load.key):
        return StepKeys(None)
    changes_keys, leaves_out_rows = _look_at_rows(run, table, look_ahead())
    if run.extent(table).needs_key_scan:
        are_plain = not changes_keys and were_plain
        return StepKeys(are_plain, None if are_plain else _UNREAD)
    if changes_keys or (were_plain is False and leaves_out_rows):
        return StepKeys(False, _LEFT_OUT if leaves_out_rows else None)
    removes_the_rest = policy.replaces_table or run.extent(table).shows_deletes
    return StepKeys(True if removes_the_rest else were_plain)


def _look_at_rows(run: Run, table: Table, batches: Iterable[Batch]) -> tuple[bool, bool]:
    """Return whether the step has changed any key or group, and whether any row was rejected or dismissed."""
    names = list(dict.fromkeys(table.load.key + table.load.by))
    admit, changes_keys, leaves_out_rows = run.quarantine.admission(table), False, False
    for batch in batches:
        admitted = admit(batch.chunk())
        plain = table.steps.fields_of(admitted, names).take(admitted.index.search_sorted(batch.index))
        changes_keys |= bool(len(plain)) and not plain.hashes().equals(batch.rows.select(names).hashes())
        leaves_out_rows |= bool(len(table.fields_of_rejected(batch, names)))
    return changes_keys, leaves_out_rows
