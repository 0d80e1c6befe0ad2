"""The query step: the chunks of a run's source, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import cast

from rowgate import storage
from rowgate.data import Chunk, Type
from rowgate.databases import Query, Range, Source
from rowgate.databases.ledger import FileMark
from rowgate.engine.pipeline.source_file import read_source_file
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.extent import extent_of
from rowgate.engine.planning.plan import Piece, Plan
from rowgate.engine.ranges import cursor
from rowgate.engine.ranges.window import Point
from rowgate.engine.run.snapshots import Snapshots
from rowgate.errors import RowgateError, StaleReadError, suggest
from rowgate.quarantine.workbook.originals import REFERENCE


def checked_columns(table: Table, source: Source, query: Query) -> dict[str, Type]:
    """Return the query's columns. Raise if it lacks one that the config reads."""
    columns, settings = source.describe(query), table.source
    table.lineage.check_columns(columns, "the query")
    named = {"cursor": settings.cursor, "partitions": settings.partitions and settings.partitions.column}
    for key, column in named.items():
        if column and column not in columns:
            place = table.place / "source" / key
            raise RowgateError(f'{place}: the query has no column "{column}". {suggest(column, columns)}')
    return columns


class Reader:
    """Reads one part of a table's source. Once it is done, `reached` has the cursor column's greatest values."""

    def __init__(
        self,
        table: Table,
        run: Plan,
        part_of_parts: tuple[int, int],
        snapshots: Snapshots,
        note: Callable[[str], None],
        afterwards: Callable[[Source, Query], None] | None,
    ) -> None:
        """`afterwards` may read more from the same snapshot."""
        self._table, self._plan, self._started = table, run.tables[table.name], run.started
        self._extent, (self._part, self._parts) = extent_of(table, self._plan), part_of_parts
        self._snapshots, self._note, self._afterwards = snapshots, note, afterwards
        self.reached: list[Point] = []

    def __iter__(self) -> Iterator[Chunk]:
        pieces = list(enumerate(self._plan.pieces))
        first, last = (len(pieces) * part // self._parts for part in (self._part, self._part + 1))
        pieces = pieces if self._plan.cuts else pieces[first:last]
        given: set[str] = set()
        is_query = any(piece.file is None for _, piece in pieces)
        with self._snapshots.of(self._table) if is_query else nullcontext() as source:
            for number, piece in pieces:
                for chunk in self._rows(source, piece) if source else self._file(cast(FileMark, piece.file)):
                    given.update(chunk.table.columns)
                    yield replace(chunk, reading=chunk.reading._replace(piece=number))
            if source and self._afterwards:
                self._afterwards(source, self._plan.query(self._table))
        # JSON and XML have no header to check a name against, and any field of theirs may be left out.
        for name in self._table.lineage.columns(optional=False) if given and self._parts == 1 else ():
            if name not in given and not is_query:
                self._note(f'No record has the field "{name}", so it was missing in every row. {suggest(name, given)}')

    def _rows(self, source: Source, piece: Piece) -> Iterator[Chunk]:
        table, ranges, behind = self._table, self._extent.ranges(self._part), self._extent.restore_range
        query = self._plan.query(table, piece)
        for chunk in self._within(source, query, ranges):
            if behind and cursor.has_current_value(chunk.table, ranges[0], self._started, query.zone):
                behind = None
            yield chunk
        for chunk in self._within(source, query, [behind]) if behind else ():
            if len(chunk.table):
                self._note(
                    f"The source's greatest {table.source.cursor} has fallen, as it does after a restore from backup, "
                    "so this run started from the beginning."
                )
                yield chunk

    def _within(self, source: Source, query: Query, ranges: Sequence[Range]) -> Iterator[Chunk]:
        table = self._table
        columns = checked_columns(table, source, query)
        for part in ranges:
            cursor.check_range(part, columns[part.column])
        for rows in source.read(query, ranges):
            for part in ranges:
                rows = cursor.within(rows, part, query.zone)
            if table.source.cursor and self._extent.moves_cursor:
                self.reached += cursor.leaders(rows.field(table.source.cursor), self._started, query.zone)
            yield Chunk(rows)

    def _file(self, mark: FileMark) -> Iterator[Chunk]:
        table, inbox = self._table, self._table.inbox
        if self._plan.references:
            from rowgate.engine.rejects.workbook_run import read_workbook
            from rowgate.quarantine.workbook.format_1 import chunks_of_rows

            yield from chunks_of_rows(read_workbook(table, mark.name), set(self._plan.references))
            return
        with storage.explained(mark.name), inbox.path(mark.name).open("rb") as stream:
            for number, chunk in enumerate(read_source_file(table, stream, mark.name)):
                if number == 0:
                    table.lineage.check_mask(chunk.table.columns)
                    if REFERENCE in chunk.table.columns:  # taken for a source, they could replace the table
                        raise RowgateError(
                            f"{mark.name}: these are rejected rows. Send them back as an .xlsx workbook, with --file."
                        )
                yield chunk
        if inbox.version(mark.name) != (mark.size, mark.modified):
            raise StaleReadError(f"{mark.name} changed while it was being read.")
