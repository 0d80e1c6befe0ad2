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
from rowgate.databases.postgres.snapshot import has_locked_a_view, replaced_tables
from rowgate.databases.server.source import Described, ServerSource
from rowgate.databases.source import Query, Source, wrap
from rowgate.errors import RowgateError, TransientError
from rowgate.lazy import pl

_SNAPSHOTS = 5  # how many to try, while tables are being replaced


def connect(connection: Connection) -> Source:
    return PostgresSource(connection)


class PostgresSource(ServerSource):
    dialect = "postgres"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.label)
        self._session = PostgresSession(connection)
        self.catalog = PostgresCatalog(self._session)
        self._has_every_lock = False  # that a reading of a whole table could take
        self._begin()

    def close(self) -> None:
        self._session.close()

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def _begin(self) -> None:
        self._session.begin("ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self._rows("SELECT 1; SAVEPOINT rowgate")  # the first query takes the snapshot

    def _pin(self, queries: Sequence[Query]) -> list[str]:
        """LOCK TABLE would come before the snapshot, but it needs the tables' names and takes no materialized view.

        So planning each query takes its locks, and a snapshot that turns out to be too old for them is given up.
        """
        for _ in range(_SNAPSHOTS):
            self._rows("ROLLBACK")
            self._begin()
            locked = [self._lock(query) for query in queries]
            if not (replaced := replaced_tables(self._session, parents_were_locked=False)):
                # A view may call a function, which locks its tables only when it runs.
                self._has_every_lock = len(locked) > 1 and all(locked) and not has_locked_a_view(self._session)
                return []
        raise self._replaced_error(replaced)

    def _lock(self, query: Query) -> bool:
        """The savepoint moves on, since going back to it lets go of every later lock."""
        try:
            select = f"SELECT FROM (\n{self._sql(query)}\n) query LIMIT 0"
            self._rows(f"{_settings(query)}; {select}; RELEASE rowgate; SAVEPOINT rowgate")
        except TransientError:
            raise
        except RowgateError:
            self._rows("ROLLBACK TO rowgate")
            return False
        return True

    def _check_snapshot(self, query: Query) -> None:
        if query.is_whole_table and self._has_every_lock:
            return
        if replaced := replaced_tables(self._session, parents_were_locked=True):
            raise self._replaced_error(replaced)

    def _replaced_error(self, tables: Sequence[str]) -> TransientError:
        return TransientError(
            f"{self._label}: {tables[0]} was truncated or replaced during the reading, and may have seemed empty. "
            "Try again."
        )

    def _describe(self, query: Query) -> Described:
        if self._session.has_failed:
            self._rows("ROLLBACK TO rowgate")
        self._rows(_settings(query))
        return describe(self._session, self._sql(query))

    def _sql(self, query: Query) -> str:
        return query.statement(self.dialect).render(lambda placeholder: self._literal(query.value(placeholder)))

    def _literal(self, value: object) -> str:
        return self._time(value, types.TIMESTAMP) if isinstance(value, datetime) else literal(value)

    def _time(self, moment: datetime, type: Type) -> str:
        return f"('{moment.isoformat()}'::{'timestamptz' if type == types.TIMESTAMP else 'timestamp'})"

    def _is_no_time(self, column: str) -> str:
        return f"{column} < '0001-01-02' OR {column} >= '9999-12-31'"

    def _frames(self, described: Described, conditions: Sequence[str]) -> Iterator[pl.DataFrame]:
        return frames(self._session, described, conditions)


def _settings(query: Query) -> str:
    """In the pipeline's zone, the server itself compares a time that has an offset with one that has none.

    With `row_security` off, it raises an error where a policy would hide rows.
    """
    return f"SET LOCAL TimeZone = {literal(query.zone.key)}; SET LOCAL row_security = {not query.is_whole_table}"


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
