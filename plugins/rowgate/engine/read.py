"""The query step: the chunks of a run's source, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from rowgate import storage
from rowgate.data import Chunk, Type
from rowgate.databases import Query, Source, open_source
from rowgate.databases.ledger import FileMark
from rowgate.engine import cursor
from rowgate.engine.plan import Plan
from rowgate.engine.table import Table
from rowgate.engine.window import Point
from rowgate.errors import RowgateError, StaleReadError, suggest
from rowgate.files import read_file
from rowgate.report.originals import REFERENCE


def checked_columns(table: Table, source: Source, query: Query) -> dict[str, Type]:
    """The query's columns, if it has all that the config reads."""
    columns, settings = source.describe(query), table.source
    table.lineage.check_columns(columns, "the query")
    named = {"cursor": settings.cursor, "partitions": settings.partitions and settings.partitions.column}
    for key, column in named.items():
        if column and column not in columns:
            place = table.config.place / "source" / key
            raise RowgateError(f'{place}: the query has no column "{column}". {suggest(column, columns)}')
    return columns


class Reader:
    """Reads one of a table's `parts`. Once it is done, `reached` is how far the cursor column got."""

    def __init__(self, table: Table, run: Plan, part: int, parts: int, note: Callable[[str], None]) -> None:
        self._table, self._plan, self._started = table, run.tables[table.name], run.started
        self._part, self._parts, self._note = part, parts, note
        self.reached: Point | None = None

    def __iter__(self) -> Iterator[Chunk]:
        plan = self._plan
        if self._table.query and plan.kind != "resend" and not plan.is_repeat:
            yield from self._rows()
        first, last = (len(plan.files) * part // self._parts for part in (self._part, self._part + 1))
        given: set[str] = set()
        for mark in plan.files[first:last]:
            for chunk in self._file(mark):
                given.update(chunk.table.columns)
                yield chunk
        # JSON and XML have no header to check a name against, and any field of theirs may be left out.
        for name in self._table.lineage.columns(optional=False) if given and self._parts == 1 else ():
            if name not in given:
                self._note(f'No record has the field "{name}", so it was missing in every row. {suggest(name, given)}')

    def _rows(self) -> Iterator[Chunk]:
        table, plan = self._table, self._plan
        query, ranges = plan.query(table), plan.ranges(table, self._part)
        column = table.source.cursor
        with open_source(self._table.source_connection()) as source:
            columns = checked_columns(self._table, source, query)
            for part in ranges:
                cursor.check_range(part, columns[part.column])
            for rows in source.read(query, ranges):
                for part in ranges:
                    rows = cursor.within(rows, part, query.zone)
                if column and plan.kind != "window":
                    reached = cursor.greatest(rows.field(column), self._started, query.zone)
                    self.reached = cursor.furthest(self.reached, reached)
                yield Chunk(rows)

    def _file(self, mark: FileMark) -> Iterator[Chunk]:
        table, inbox = self._table, self._table.inbox
        with storage.explained(mark.name), inbox.path(mark.name).open("rb") as stream:
            if self._plan.kind == "resend":
                from rowgate.report.corrections import read_corrections

                chunks = read_corrections(stream, mark.name, table.config.name, adds_rows=not table.mode.may_repeat)
            else:
                wanted, optional = table.lineage.columns(optional=False), table.lineage.columns(optional=True)
                chunks = read_file(stream, mark.name, table.source, wanted, optional)
            for number, chunk in enumerate(chunks):
                if number == 0 and self._plan.kind == "resend":  # the config may have come to read another column
                    table.lineage.check_columns(chunk.table.columns, mark.name)
                elif number == 0:
                    table.lineage.check_mask(chunk.table.columns)
                    if REFERENCE in chunk.table.columns:  # taken for a source, they could replace the table
                        raise RowgateError(
                            f"{mark.name}: these are rejected rows. Send them back as an .xlsx workbook, with --file."
                        )
                yield chunk
        if inbox.version(mark.name) != (mark.size, mark.modified):
            raise StaleReadError(f"{mark.name} changed while it was being read.")
