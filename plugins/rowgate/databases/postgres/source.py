"""Reading PostgreSQL: the server copies the query's rows out as CSV, and polars parses them in blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rowgate import limits
from rowgate.connections import Connection
from rowgate.data import Type, types
from rowgate.databases.postgres.catalog import PostgresCatalog
from rowgate.databases.postgres.columns import fields_of, select
from rowgate.databases.postgres.session import PostgresSession, literal
from rowgate.databases.server.source import Described, ServerSource
from rowgate.databases.source import Query, Source, wrap
from rowgate.lazy import pl


def connect(connection: Connection) -> Source:
    return PostgresSource(connection)


class PostgresSource(ServerSource):
    dialect = "postgres"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.label)
        self._session = PostgresSession(connection)
        self.catalog = PostgresCatalog(self._session)
        self._session.begin("ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self._session.rows("SELECT 1; SAVEPOINT rowgate")  # the first query takes the snapshot

    def close(self) -> None:
        self._session.close()

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def _describe(self, query: Query) -> Described:
        if self._session.has_failed:
            self._rows("ROLLBACK TO rowgate")
        # In the pipeline's zone, the server itself compares a time that has an offset with one that has none.
        self._session.use_zone(query.zone)
        sql = query.statement(self.dialect).render(lambda placeholder: self._literal(query.value(placeholder)))
        return describe(self._session, sql)

    def _literal(self, value: object) -> str:
        return self._time(value, types.TIMESTAMP) if isinstance(value, datetime) else literal(value)

    def _time(self, moment: datetime, type: Type) -> str:
        return f"('{moment.isoformat()}'::{'timestamptz' if type == types.TIMESTAMP else 'timestamp'})"

    def _is_no_time(self, column: str) -> str:
        return f"{column} < '0001-01-02' OR {column} >= '9999-12-31'"

    def _frames(self, described: Described, conditions: Sequence[str]) -> Iterator[pl.DataFrame]:
        return frames(self._session, described, conditions)


def describe(session: PostgresSession, sql: str) -> Described:
    with session.explained():
        result = session.connection.execute(f"SELECT * FROM (\n{sql}\n) query LIMIT 0".encode()).pgresult
    return Described(sql, select(session, fields_of(result) if result else ()))


def frames(session: PostgresSession, described: Described, conditions: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    # The first column keeps a row of one null from being a blank line.
    sql = wrap(described.sql, len(described.columns), f"NULL, {described.listed}", conditions)
    most_rows = limits.batch_rows(row_bytes=16 * len(described.columns))
    for block in session.blocks(f"COPY ({sql}) TO STDOUT (FORMAT csv)", most_rows):
        yield pl.read_csv(block, has_header=False, schema={"": pl.String, **described.schema}).drop("")
