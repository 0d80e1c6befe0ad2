"""The keys of all the source's rows. A cursor run reads them beside the changed rows, so that it can follow deletes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import msgspec

from rowgate import storage
from rowgate.data import Batch, Chunk, Rows
from rowgate.data.series import repeat
from rowgate.databases import Query, Range, Source
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import digest
from rowgate.engine.ranges import cursor
from rowgate.engine.ranges.window import point_of
from rowgate.engine.rejects.run_quarantine import RunQuarantine
from rowgate.lazy import pl
from rowgate.staging import RunFolder
from rowgate.staging.batches import BatchFiles, StagedBatch


class _StagedKeys(msgspec.Struct):
    count: int = 0
    due: list[StagedBatch] = []
    early: list[StagedBatch] = []  # of the rows before `source.start`, which are neither loaded nor deleted
    corrected: list[StagedBatch] = []  # of the rows whose key was corrected, both as read and as corrected


class KeyScan:
    """The keys that `stage_keys` has staged, as the fields that the load is given."""

    def __init__(self, table: Table, folder: RunFolder) -> None:
        self._files = BatchFiles(folder)
        with storage.explained(path := _index_path(table, folder)):
            self._index = msgspec.json.decode(path.read_bytes(), type=_StagedKeys)

    def __len__(self) -> int:
        return self._index.count

    def all_keys(self) -> Iterator[Rows]:
        return self._rows(self._index.early + self._index.due + self._index.corrected)

    def since_start(self) -> Iterator[Rows]:
        return self._rows(self._index.due + self._index.corrected)

    def uncorrected(self) -> Iterator[Rows]:
        return self._rows(self._index.early + self._index.due)

    def _rows(self, staged: list[StagedBatch]) -> Iterator[Rows]:
        return (self._files.get_batch(one).rows for one in staged)


def stage_keys(table: Table, quarantine: RunQuarantine, folder: RunFolder, source: Source, query: Query) -> None:
    """A row that `skip_if` leaves out counts as gone, but not one for which `skip_if` fails.

    A row whose key was corrected is present under both keys.
    """
    version = (str(table.load.version),) if table.policy.revives_by_version else ()
    names = list(dict.fromkeys(table.load.row_key + table.load.by + version))
    files, index = BatchFiles(folder), _StagedKeys()
    columns, edits = table.lineage.source_columns(names, with_skip_if=True), quarantine.edits_of(table)
    is_corrected = bool(edits) and (columns is None or edits.live["column"].is_in(columns).any())
    admit = quarantine.admission(table) if is_corrected else table.admit
    since = Range(str(table.source.cursor), point_of(table.source.start, query.zone), None, with_unknown=True)

    def add(batch: Batch, into: list[StagedBatch]) -> None:
        into.append(files.put_batch(Batch.start(Chunk(table.steps.fields_of(batch, names)))))
        index.count += len(batch.rows)

    def put(rows: Rows, into: list[StagedBatch]) -> None:
        as_read = table.admit(Chunk(rows))
        if as_read.failures is not None:
            add(Batch.start(Chunk(rows.take(as_read.failures["index"].unique()))), into)
        if is_corrected:
            edited = admit(Chunk(rows))
            is_moved = _keys(table, edited).ne_missing(_keys(table, Batch.start(Chunk(rows))))
            is_moved &= edited.remains
            for batch in (as_read, edited) if is_moved.any() else ():
                add(batch.skip(~is_moved.gather(batch.index)), index.corrected if into is index.due else into)
            add(edited.skip(is_moved.gather(edited.index)), into)
            as_read = as_read.skip(is_moved.gather(as_read.index))
        add(as_read, into)

    if is_corrected or columns is None:
        parts = source.read(query)
    else:
        parts = source.read_columns(query, columns if since.low is None else [*columns, since.column])
    for rows in parts:
        if since.low is not None and not (is_due := cursor.is_within(rows, since, query.zone)).all():
            put(rows.filter(~is_due), index.early)
            rows = rows.filter(is_due)
        put(rows, index.due)
    storage.publish(_index_path(table, folder), msgspec.json.encode(index))


def _keys(table: Table, batch: Batch) -> pl.Series:
    """A hash of each record's key. It is null for a record that the batch has left behind."""
    hashes = table.steps.fields_of(batch, table.load.key).hashes()
    return repeat(None, batch.size, hashes.dtype).scatter(batch.index, hashes)


def _index_path(table: Table, folder: RunFolder) -> Path:
    return folder.batches / f"keys-{digest(table.name)}.json"
