"""Reading single rows behind the cursor again, by their keys."""

from __future__ import annotations

from collections.abc import Iterator

from rowgate.data import Batch, Chunk, Column, Rows
from rowgate.databases import open_source
from rowgate.engine.load.job import TableJob
from rowgate.engine.modes.base import TableWriter
from rowgate.engine.ranges import cursor
from rowgate.engine.rejects.table_quarantine import TableQuarantine
from rowgate.engine.run.key_scan import KeyScan
from rowgate.engine.stored.keys import Columns, KeySet, among
from rowgate.engine.stored.table import StoredTable
from rowgate.quarantine.storage.identity import by_key

_MOST_NAMED_KEYS = 10_000  # for more, the source reads all the rows behind the cursor


def missing_keys(job: TableJob, stored: StoredTable, writer: TableWriter, quarantine: TableQuarantine) -> KeySet:
    """The keys that the source has, and that are neither in the table nor in quarantine."""
    scan, policy, missing = KeyScan(job.table, job.run.folder), job.table.policy, KeySet()
    pending = len(writer.pending_deletes.keys) if writer.pending_deletes else 0
    # Without `by`, each row that stays is one of the source's. So a count spares most runs the search.
    if not policy.has_groups and stored.count(*policy.current_rows) - pending == len(scan):
        return missing
    listed = quarantine.listed()
    for keys in filter(len, scan.since_start()):
        is_stored = writer.look_up(keys)[0]
        if policy.keeps_history and policy.has_version:  # the table may have the row's version, and have closed it
            is_stored &= stored.has(_placed(job, stored, keys), *policy.current_rows)
        if len(keys := keys.filter(~is_stored)):
            idents = by_key(quarantine.identity.keys(keys))
            missing.add(_placed(job, stored, keys.filter(idents.is_not_null() & ~among(idents.hash(), listed))))
    return missing


def read_again(job: TableJob, stored: StoredTable, keys: KeySet) -> Iterator[Batch]:
    """Take the rows behind the cursor that have these keys through the steps."""
    quarantine = job.run.quarantine
    return quarantine.replay.from_source(job.table, _chunks(job, stored, keys), quarantine.admission(job.table))


def _chunks(job: TableJob, stored: StoredTable, keys: KeySet) -> Iterator[Chunk]:
    table, behind, wanted = job.table, job.extent.unread_range, stored.all_hashes(keys)
    assert behind
    query = job.plan.query(table)
    with open_source(table.source_connection()) as source:
        for rows in source.read_keys(query, _as_source_columns(job, keys), [behind]):
            rows = cursor.within(rows, behind, query.zone)
            own = table.steps.fields_of(Batch.start(Chunk(rows)), table.load.key)
            if len(rows := rows.filter(among(stored.hashes(_placed(job, stored, own)), wanted))):
                yield Chunk(rows)


def _as_source_columns(job: TableJob, keys: KeySet) -> Rows:
    """The parts of the keys that the steps copy unchanged from the source, under the source's names."""
    if len(keys) > _MOST_NAMED_KEYS:
        return Rows({}, 0)
    parts, columns = [list(part.values()) for part in keys], {}
    for position, field in enumerate(job.table.load.key):
        if name := job.table.lineage.copied_from(field):
            columns[name] = Column.concat([part[position] for part in parts])
    return Rows(columns, len(keys))


def _placed(job: TableJob, stored: StoredTable, rows: Rows) -> Columns:
    key = job.table.load.key
    return dict(zip(stored.schema.all_columns(key), map(rows.field, key), strict=True))
