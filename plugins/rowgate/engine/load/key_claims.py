"""Deciding which corrected rows get their keys, from the run's rows, the source's keys and the table."""

from __future__ import annotations

from functools import partial

from rowgate.data import Batch, Chunk, Rows
from rowgate.data.series import repeat
from rowgate.databases import Target
from rowgate.engine.load.job import TableJob
from rowgate.engine.pipeline.table import Table
from rowgate.engine.rejects.corrected_keys import CorrectedKeys
from rowgate.engine.rejects.false_repeats import FalseRepeats
from rowgate.engine.rejects.replay import Replay
from rowgate.engine.run.key_scan import KeyScan
from rowgate.engine.stored.table import StoredTable
from rowgate.lazy import pl


def settle_corrected_keys(job: TableJob, target: Target, keys: CorrectedKeys) -> None:
    """Call this before any batch is taken. Afterwards the job's batches lack the rows that were refused their key."""
    if not keys:
        return
    extent, key = job.extent, job.table.load.key or job.plan.row_key
    repeats = FalseRepeats(
        job.table, key, partial(_replayed, job.run.quarantine.replay, job.table.name, job.plan.params)
    )
    keys.foresee(
        job.batches.look_ahead(),
        KeyScan(job.table, job.run.folder).uncorrected() if extent.needs_key_scan else (),
        partial(_is_stored, target, job.table, key),
        repeats,
        knows_all_keys=extent.removes_all_it_lacks and bool(job.plan.pieces),
    )
    job.batches.amend(lambda batches: repeats.restored(keys.screened(batches)))


def _replayed(replay: Replay, name: str, params: str, chunk: Chunk, edits: pl.DataFrame) -> Batch | None:
    replayed = replay.from_quarantine(name, params, chunk, edits)
    return replayed[1] if replayed else None


def _is_stored(target: Target, table: Table, key: tuple[str, ...], rows: Rows) -> pl.Series:
    if not (schema := table.target and target.catalog.describe(table.target)):
        return repeat(False, len(rows))
    filled = table.columns_filled(schema)
    if not (columns := schema.all_columns(filled.get(name, name) for name in key)):
        return repeat(False, len(rows))
    keys = dict(zip(columns, map(rows.field, key), strict=True))
    return StoredTable(target, schema).has(keys, *table.policy.current_rows)
