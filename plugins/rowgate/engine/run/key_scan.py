"""The keys of all the source's rows, which a cursor run reads beside the changed rows so that it can follow deletes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from rowgate import storage
from rowgate.data import Batch, Chunk, Rows
from rowgate.databases import Query, Range, Source
from rowgate.databases.source import wrap
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import digest
from rowgate.engine.planning.plan import TablePlan
from rowgate.engine.ranges import cursor
from rowgate.engine.ranges.window import point_of
from rowgate.engine.rejects.run_quarantine import RunQuarantine
from rowgate.quarantine.storage.edits import TableEdits
from rowgate.staging import RunFolder
from rowgate.staging.batches import BatchFiles, StagedBatch


def are_needed(table: Table, plan: TablePlan) -> bool:
    return bool(table.load.deletes and plan.cursor_from and not plan.is_partial)


class StagedKeys(msgspec.Struct):
    count: int = 0
    due: list[StagedBatch] = []
    early: list[StagedBatch] = []  # of the rows before `source.start`, which are neither loaded nor deleted

    @staticmethod
    def of(table: Table, folder: RunFolder) -> StagedKeys:
        with storage.explained(path := _index(table, folder)):
            return msgspec.json.decode(path.read_bytes(), type=StagedKeys)

    def since_start(self, folder: RunFolder) -> Iterator[Rows]:
        return _fetched(self.due, folder)


def stage_keys(table: Table, quarantine: RunQuarantine, folder: RunFolder, source: Source, query: Query) -> None:
    """A row that `skip_if` leaves out is gone. One for which it fails is not. A corrected key counts as corrected."""
    files, names, staged = BatchFiles(folder), list(dict.fromkeys(table.load.row_key + table.load.by)), StagedKeys()
    columns, edits = table.lineage.source_columns(names, with_skip_if=True), TableEdits(quarantine.journal, table.name)
    is_corrected = bool(edits) and (columns is None or edits.live["column"].is_in(columns).any())
    admit = quarantine.admission(table) if is_corrected else table.admit
    since = Range(str(table.source.cursor), point_of(table.source.start, query.zone), None, with_unknown=True)

    def put(rows: Rows, into: list[StagedBatch]) -> None:
        batch = admit(Chunk(rows))
        unsure = [] if batch.failures is None else [Batch.start(Chunk(rows.take(batch.failures["index"].unique())))]
        for some in (batch, *unsure, *[table.admit(Chunk(rows))] * is_corrected):
            into.append(files.put_batch(Batch.start(Chunk(table.steps.fields_of(some, names)))))
            staged.count += len(some.rows)

    wanted = None if is_corrected or columns is None else columns + [since.column] * (since.low is not None)
    for rows in _narrowed(table, source, query, wanted):
        if since.low is not None and not (is_due := cursor.is_within(rows, since, query.zone)).all():
            put(rows.filter(~is_due), staged.early)
            rows = rows.filter(is_due)
        put(rows, staged.due)
    storage.publish(_index(table, folder), msgspec.json.encode(staged))


def staged_keys(table: Table, folder: RunFolder) -> Iterator[Rows]:
    staged = StagedKeys.of(table, folder)
    return _fetched(staged.early + staged.due, folder)


def _fetched(staged: list[StagedBatch], folder: RunFolder) -> Iterator[Rows]:
    return (BatchFiles(folder).get_batch(one).rows for one in staged)


def _narrowed(table: Table, source: Source, query: Query, wanted: list[str] | None) -> Iterator[Rows]:
    """Only these of the query's columns, so that the database can answer from an index."""
    columns = source.describe(query)
    if not (positions := [n for n, name in enumerate(columns) if name in (wanted or ())]):
        return source.read(query)
    names, select = [list(columns)[n] for n in positions], ", ".join(f"c{n}" for n in positions)
    text = wrap(query.statement(table.source_connection().type).split()[0].text, len(columns), select, ())
    return (
        Rows(dict(zip(names, rows.columns.values(), strict=True)), len(rows)).typed({n: columns[n] for n in names})
        for rows in source.read(replace(query, text=text))
    )


def _index(table: Table, folder: RunFolder) -> Path:
    return folder.batches / f"keys-{digest(table.name)}.json"
