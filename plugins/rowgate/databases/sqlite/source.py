"""Reading a SQLite file, each value with its own type."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import apsw

from rowgate.connections import Connection
from rowgate.data import Rows, Type, types
from rowgate.data.times import wall_clock
from rowgate.databases.source import Query, Range, Source, between, distinct_names, is_among, wrap
from rowgate.databases.sqlite.catalog import SqliteCatalog
from rowgate.databases.sqlite.session import bindable, comparable, explained, open_file
from rowgate.databases.sqlite.values import affinity, batches_of
from rowgate.databases.statement import Token
from rowgate.errors import RowgateError

_TYPES = {"INTEGER": types.INTEGER, "TEXT": types.TEXT, "REAL": types.FLOAT}


def connect(connection: Connection) -> Source:
    return SqliteSource(connection)


class SqliteSource(Source):
    dialect = "sqlite"

    def __init__(self, connection: Connection) -> None:
        self._label, path = connection.label, connection.path
        if not path.is_file():
            raise RowgateError(f"{self._label}: there is no file {path}. Check the path.")
        with explained(self._label):
            self._connection = open_file(path, apsw.SQLITE_OPEN_READONLY)
            self._connection.execute("BEGIN")  # the first read takes the snapshot, and keeps it
        self.catalog = SqliteCatalog(path, self._rows)

    def describe(self, query: Query) -> dict[str, Type]:
        from apsw.ext import query_info  # slow to import, and the target needs this module without it

        with explained(self._label):
            description = query_info(self._connection, self._render(query)[0]).description_full or ()
        names = distinct_names((name, table) for name, _, _, table, _ in description)
        # A compound SELECT reports the types of its first part alone.
        is_compound = any(token.keyword == "UNION" for token in query.statement("sqlite").tokens)
        declared = ("" if is_compound else column[1] or "" for column in description)
        return dict(zip(names, map(_type, declared), strict=True))

    def read(self, query: Query, ranges: Sequence[Range] = ()) -> Iterator[Rows]:
        columns = self.describe(query)
        with explained(self._label):
            cursor = self._select(query, "*", ranges) if ranges else self._connection.execute(*self._render(query))
            yield from batches_of(cursor, columns)

    def extremes(self, query: Query, column: str, ranges: Sequence[Range] = ()) -> tuple[int, int] | None:
        name = f"c{list(self.describe(query)).index(column)}"
        integer = f"CASE typeof({name}) WHEN 'integer' THEN {name} END"
        with explained(self._label):
            low, high = next(self._select(query, f"min({integer}), max({integer})", ranges))
        return None if low is None else (low, high)

    def close(self) -> None:
        self._connection.close(force=True)

    def _rows(self, sql: str, *values: str) -> list[tuple[Any, ...]]:
        with explained(self._label):
            return self._connection.execute(sql, values).fetchall()

    def _select(self, query: Query, select: str, ranges: Sequence[Range]) -> apsw.Cursor:
        names = list(self.describe(query))
        sql, values = self._render(query)
        conditions = [_condition(f"c{names.index(part.column)}", part) for part in ranges]
        return self._connection.execute(wrap(sql, len(names), select, conditions), values)

    def _render(self, query: Query) -> tuple[str, list[Any]]:
        values: list[Any] = []

        def bound(placeholder: Token) -> str:
            value = query.value(placeholder)
            if not isinstance(value, datetime):
                values.append(bindable(value))
                return "?"
            # SQLite would compare it as text, and `2026-07-01T09:00` sorts after `2026-07-01 10:00`.
            values.append(bindable(wall_clock(value, query.zone)))
            return "(? COLLATE rowgate_time)"

        def order(left: str, right: str) -> int:
            first, second = ((comparable(text, query.zone) or 0) for text in (left, right))
            return (first > second) - (first < second)

        self._connection.create_collation("rowgate_time", order)
        return query.statement("sqlite").render(bound), values


def _type(declared: str) -> Type:
    if declared.upper().startswith(("NUMERIC", "DECIMAL")):
        return types.NUMBER
    return types.BYTES if declared.upper() == "BLOB" else _TYPES.get(affinity(declared), types.UNKNOWN)


def _condition(column: str, part: Range) -> str:
    if not isinstance(part.low or part.high, datetime):
        low, high = (None if bound is None else str(bound) for bound in (part.low, part.high))
        return f"{between(column, low, high)}{is_among(column, part)} OR typeof({column}) <> 'integer'"
    # julianday takes a time with no offset for UTC, so the bounds leave a day's room for the pipeline's zone.
    low, high = (
        f"julianday('{bound.date()}') {room}" if isinstance(bound, datetime) else None
        for bound, room in ((part.low, "- 2"), (part.high, "+ 3"))
    )
    unknown = f"typeof({column}) <> 'text' OR julianday({column}) IS NULL"
    return f"{between(f'julianday({column})', low, high)} OR {unknown}"
