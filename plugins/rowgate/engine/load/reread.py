"""Reading single rows of the source during the load, by their keys."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rowgate.data import Batch, Chunk, Column, Rows
from rowgate.data.digits import canonical
from rowgate.data.series import mask_of
from rowgate.databases import open_source
from rowgate.engine.load.job import TableJob
from rowgate.engine.modes.base import TableWriter
from rowgate.engine.ranges import cursor
from rowgate.engine.rejects.table_quarantine import TableQuarantine
from rowgate.engine.run.key_scan import KeyScan
from rowgate.engine.stored.keys import Columns, KeySet, among
from rowgate.engine.stored.table import StoredTable
from rowgate.lazy import pl
from rowgate.quarantine.storage.entries import CORRECTED, chunks_of, content_of, raw_of, waits_for_parent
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
        if policy.current_rows and policy.has_version:  # the table may have the row, and have closed or marked it
            is_stored &= stored.has(_placed(job, stored, keys), *policy.current_rows)
        missing.add(_placed(job, stored, keys.filter(is_lost := quarantine.corrected_keys.are_lost(keys))))
        if len(keys := keys.filter(~is_stored & ~is_lost)):
            idents = by_key(quarantine.identity.keys(keys))
            missing.add(_placed(job, stored, keys.filter(idents.is_not_null() & ~among(idents.hash(), listed))))
    return missing


def read_again(job: TableJob, stored: StoredTable, quarantine: TableQuarantine, keys: KeySet) -> Iterator[Batch]:
    """Take the rows behind the cursor that have these keys through the steps."""
    return _replayed(job, quarantine, _chunks(job, stored, keys, has_corrected_keys=bool(quarantine.corrected_keys)))


def changed_waiting_rows(job: TableJob, stored: StoredTable, quarantine: TableQuarantine) -> Iterator[Batch]:
    """Take through the steps the rows that wait for a parent, and that have changed behind the cursor.

    ON UPDATE CASCADE and ON DELETE SET NULL change a row's reference without moving its cursor.
    """
    keys, listed = KeySet(), pl.Series(dtype=pl.UInt64)
    for entries in quarantine.earlier_entries() if job.table.load.key else ():
        waiting = entries.filter(waits_for_parent(), pl.col("state") != CORRECTED, params=job.plan.params)
        for _, chunk in chunks_of(waiting, by_place=False) if waiting.height else ():
            keys.add(_placed(job, stored, quarantine.identity.fields_of(chunk)))
            listed.append(_contents(chunk))
    chunks = _chunks(job, stored, keys, has_corrected_keys=False) if keys else ()
    changed = (Chunk(chunk.table.filter(~among(_contents(chunk), listed))) for chunk in chunks)
    return _replayed(job, quarantine, (chunk for chunk in changed if len(chunk.table)))


def source_lacks(job: TableJob, column: str, value: str) -> bool:
    """Whether the source is known to have no row with this value in what fills a column of the table."""
    table = job.table
    name = table.lineage.copied_from(column)
    if not (name and table.found and job.extent.reads_source) or table.is_windowed or table.reads_its_own_file:
        return False
    with open_source(table.source_connection()) as source:
        query = job.plan.query(table)
        if name not in source.describe(query):
            return False
        parts = source.read_keys(query, Rows({name: Column.constant(value, 1)}, 1))
        return not sum(int((canonical(rows.field(name)) == value).sum()) for rows in parts)


def _contents(chunk: Chunk) -> pl.Series:
    return content_of(chunk.table, raw_of(chunk)).hash()


def _replayed(job: TableJob, quarantine: TableQuarantine, chunks: Iterable[Chunk]) -> Iterator[Batch]:
    run = job.run.quarantine
    batches = run.replay.from_source(job.table, chunks, run.admission(job.table))
    return quarantine.corrected_keys.screened(batches, is_settled=False)


def _chunks(job: TableJob, stored: StoredTable, keys: KeySet, *, has_corrected_keys: bool) -> Iterator[Chunk]:
    """The source does not know a row by its corrected key. So if there is any, all the rows are gone through."""
    table, behind, wanted = job.table, job.extent.unread_range, stored.all_hashes(keys)
    assert behind
    query, admit = job.plan.query(table), job.run.quarantine.admission(table)

    def is_wanted(batch: Batch) -> pl.Series:
        own = table.steps.fields_of(batch, table.load.key)
        return mask_of(batch.index.filter(among(stored.hashes(_placed(job, stored, own)), wanted)), batch.size)

    named = Rows({}, 0) if has_corrected_keys else _as_source_columns(job, keys)
    with open_source(table.source_connection()) as source:
        for rows in source.read_keys(query, named, [behind]):
            chunk = Chunk(cursor.within(rows, behind, query.zone))
            mask = is_wanted(Batch.start(chunk)) | (has_corrected_keys and is_wanted(admit(chunk)))
            if mask.any():
                yield Chunk(chunk.table.filter(mask))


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
