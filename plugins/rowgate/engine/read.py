"""The query step: the chunks of a run's source, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from rowgate import storage
from rowgate.data import Chunk, Type
from rowgate.databases import Query, Source, open_source
from rowgate.databases.ledger import FileMark
from rowgate.engine import cursor
from rowgate.engine.pipeline import Program
from rowgate.engine.plan import Plan
from rowgate.engine.planning import inbox_of
from rowgate.engine.window import Point
from rowgate.errors import RowgateError, StaleReadError, suggest
from rowgate.files import read_file
from rowgate.report.originals import REFERENCE


def checked_columns(program: Program, source: Source, query: Query) -> dict[str, Type]:
    """The query's columns, if it has all that the config reads."""
    columns, settings = source.describe(query), program.pipeline.source
    program.lineage.check_columns(columns, "the query")
    named = {"cursor": settings.cursor, "partitions": settings.partitions and settings.partitions.column}
    for key, column in named.items():
        if column and column not in columns:
            place = program.config.place / "source" / key
            raise RowgateError(f'{place}: the query has no column "{column}". {suggest(column, columns)}')
    return columns


class Reader:
    """Reads one of a plan's `parts`. Once it is done, `greatest` is how far the cursor column got."""

    def __init__(
        self, program: Program, plan: Plan, part: int = 0, parts: int = 1, note: Callable[[str], None] = lambda _: None
    ) -> None:
        self._program, self._plan, self._part, self._parts, self._note = program, plan, part, parts, note
        self.greatest: Point | None = None

    def __iter__(self) -> Iterator[Chunk]:
        plan = self._plan
        if self._program.query and plan.kind != "resend" and not plan.is_repeat:
            yield from self._rows()
        first, last = (len(plan.files) * part // self._parts for part in (self._part, self._part + 1))
        given: set[str] = set()
        for mark in plan.files[first:last]:
            for chunk in self._file(mark):
                given.update(chunk.table.columns)
                yield chunk
        # JSON and XML have no header to check a name against, and any field of theirs may be left out.
        for name in self._program.lineage.columns(optional=False) if given and self._parts == 1 else ():
            if name not in given:
                self._note(f'No record has the field "{name}", so it was missing in every row. {suggest(name, given)}')

    def _rows(self) -> Iterator[Chunk]:
        config, plan = self._program.config, self._plan
        query, ranges = plan.query(config), plan.ranges(config, self._part)
        column = config.pipeline.source.cursor
        with open_source(self._program.source_connection()) as source:
            columns = checked_columns(self._program, source, query)
            for part in ranges:
                cursor.check_range(part, columns[part.column])
            for rows in source.read(query, ranges):
                for part in ranges:
                    rows = cursor.within(rows, part, query.zone)
                if column and plan.kind != "window":
                    reached = cursor.greatest(rows.field(column), plan.started, query.zone)
                    self.greatest = cursor.furthest(self.greatest, reached)
                yield Chunk(rows)

    def _file(self, mark: FileMark) -> Iterator[Chunk]:
        program, inbox = self._program, inbox_of(self._program)
        with storage.explained(mark.name), inbox.path(mark.name).open("rb") as stream:
            if self._plan.kind == "resend":
                from rowgate.report.corrections import read_corrections

                chunks = read_corrections(stream, mark.name, program.config.name, adds_rows=program.adds_rows)
            else:
                wanted, optional = program.lineage.columns(optional=False), program.lineage.columns(optional=True)
                chunks = read_file(stream, mark.name, program.pipeline.source, wanted, optional)
            for number, chunk in enumerate(chunks):
                if number == 0 and self._plan.kind == "resend":  # the config may have come to read another column
                    program.lineage.check_columns(chunk.table.columns, mark.name)
                elif number == 0:
                    program.lineage.check_mask(chunk.table.columns)
                    if REFERENCE in chunk.table.columns:  # taken for a source, they could replace the table
                        raise RowgateError(
                            f"{mark.name}: these are rejected rows. Send them back as an .xlsx workbook, with --file."
                        )
                yield chunk
        if inbox.version(mark.name) != (mark.size, mark.modified):
            raise StaleReadError(f"{mark.name} changed while it was being read.")
