"""Reading MySQL or MariaDB."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from rowgate.connections import Connection
from rowgate.data import Type
from rowgate.data.times import wall_clock
from rowgate.databases.mysql.capacities import IN_UTC
from rowgate.databases.mysql.catalog import MysqlCatalog, columns_of, engines_without_snapshot
from rowgate.databases.mysql.columns import MysqlField
from rowgate.databases.mysql.mariadb import as_subquery
from rowgate.databases.mysql.session import NO_LIMIT, MysqlSession
from rowgate.databases.server.source import Described, ServerSource
from rowgate.databases.source import Query, Source, where
from rowgate.databases.statement import Statement, Token
from rowgate.errors import RowgateError, TransientError
from rowgate.lazy import pl

# They change no row, and a subquery may not have them.
_HINTS = ("HIGH_PRIORITY", "SQL_BUFFER_RESULT", "SQL_CACHE", "SQL_CALC_FOUND_ROWS", "SQL_NO_CACHE")


def connect(connection: Connection) -> Source:
    return MysqlSource(connection)


class MysqlSource(ServerSource):
    dialect = "mysql"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.label)
        self._session = MysqlSession(connection)
        self.catalog = MysqlCatalog(self._session)
        # Of the query last described.
        self._fields: tuple[MysqlField, ...] = ()
        self._unwrapped = self._order = ""
        self._rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self._rows("START TRANSACTION WITH CONSISTENT SNAPSHOT")

    def close(self) -> None:
        self._session.close()

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def _pin(self, queries: Sequence[Query]) -> list[str]:
        """A query that gives no rows still locks its tables against DDL. The first row read takes the snapshot."""
        self._rows("START TRANSACTION")
        with self._giving_no_rows():
            fields = [field for query in queries for field in self._lock(query)]
        engines = engines_without_snapshot(self._session, fields) if len(queries) > 1 else {}
        if not engines:
            return []
        tables = ", ".join(f"{table} ({engine})" for table, engine in engines.items())
        return [
            f"The source's snapshot does not cover {tables}, so those rows may be newer than the other tables'. "
            "It covers the tables that use InnoDB."
        ]

    def _lock(self, query: Query) -> tuple[MysqlField, ...]:
        try:
            statement = query.statement(self.dialect)
            return self._fields_of(statement.render(lambda token: self._session.literal(query.value(token))))
        except TransientError:
            raise
        except RowgateError:
            return ()

    @contextmanager
    def _giving_no_rows(self) -> Iterator[None]:
        self._rows("SET sql_select_limit = 0")
        try:
            yield
        finally:
            if self._session.wire.open:
                self._rows(f"SET sql_select_limit = {NO_LIMIT}")

    def _fields_of(self, sql: str) -> tuple[MysqlField, ...]:
        """The query's own LIMIT is left out, since it would override the session's."""
        limit = Statement(sql, "mysql").find("LIMIT")
        with self._session.explained():
            return self._session.results(_without_hints(sql[: limit.start] if limit else sql))[0].fields

    def _describe(self, query: Query) -> Described:
        statement = query.statement(self.dialect)
        sql = _without_hints(statement.render(lambda placeholder: self._literal(query, statement, placeholder)))
        with self._giving_no_rows():
            self._fields = fields = self._fields_of(sql)
        self._unwrapped = sql
        if self._session.is_mariadb:
            sql, self._order = as_subquery(sql, fields)
        elif any(token.keyword == "ROLLUP" for token in statement.tokens):  # MySQL cannot rename its columns
            sql = f"SELECT * FROM ({sql}) rolled"
        return Described(sql, columns_of(self._session, fields))

    def _literal(self, query: Query, statement: Statement, placeholder: Token) -> str:
        value = query.value(placeholder)
        if isinstance(value, datetime):
            is_utc = query.zone.key == "UTC" or self._is_beside_timestamp(statement, placeholder)
            value = value.astimezone(UTC) if is_utc else wall_clock(value, query.zone)
        return self._session.literal(value)

    def _is_beside_timestamp(self, statement: Statement, placeholder: Token) -> bool:
        """Whether the time column nearest to a window's bound is a TIMESTAMP, which compares in the session's UTC."""
        names = [token for token in statement.tokens if token.kind in ("word", "quoted")]
        words = [token.name for token in names]
        found = self._session.rows(
            "SELECT LOWER(column_name), MIN(data_type = 'timestamp' OR column_comment = %s)"
            " FROM information_schema.columns WHERE (table_schema = DATABASE() OR table_schema IN %s)"
            " AND table_name IN %s AND data_type IN ('date', 'datetime', 'timestamp') GROUP BY 1",
            IN_UTC,
            words,
            words,
        )
        is_timestamp = dict(found)
        following = statement.tokens[statement.tokens.index(placeholder) + 1 :]
        is_left_operand = bool(following) and following[0].keyword in ("<", ">", "=")
        before = [token for token in reversed(names) if token.start < placeholder.start]
        after = [token for token in names if token.start > placeholder.start]
        nearest = (token.name.lower() for token in (after + before if is_left_operand else before + after))
        return next((bool(is_timestamp[name]) for name in nearest if name in is_timestamp), False)

    def _time(self, moment: datetime, type: Type) -> str:
        return f"'{moment.replace(tzinfo=None).isoformat(' ')}'"

    def _is_no_time(self, column: str) -> str:
        return f"{column} < '1000-01-01'"

    def _frames(self, described: Described, conditions: Sequence[str]) -> Iterator[pl.DataFrame]:
        if conditions or any(selected.sql != "{}" for selected in described.columns.values()):
            return self._session.frames(self._wrap(described, described.listed, conditions) + self._order, described)
        return self._session.frames(self._unwrapped, described)

    def _wrap(self, described: Described, select: str, conditions: Sequence[str]) -> str:
        if self._session.version >= (8,):
            return super()._wrap(described, select, conditions)
        # With no WITH, the columns can be reached only by their own names.
        names = ", ".join(f"`{field.name.replace('`', '``')}` c{n}" for n, field in enumerate(self._fields))
        return f"SELECT {select} FROM (SELECT {names} FROM (\n{described.sql}\n) own) _rowgate{where(conditions)}"

    def _narrowed(self, query: Query, select: str, width: int) -> str:
        if self._session.version >= (8,):
            return super()._narrowed(query, select, width)
        return self._wrap(Described(query.statement(self.dialect).text, {}), select, ())


def _without_hints(sql: str) -> str:
    for hint in reversed([token for token in Statement(sql, "mysql").tokens if token.keyword in _HINTS]):
        sql = sql[: hint.start] + sql[hint.end :]
    return sql
