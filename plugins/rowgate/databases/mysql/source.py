"""Reading MySQL or MariaDB: PyMySQL describes the query, and connectorx streams its rows as Arrow."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from rowgate import limits
from rowgate.connections import Connection
from rowgate.data import Type
from rowgate.data.times import wall_clock
from rowgate.databases.mysql.catalog import columns_of
from rowgate.databases.mysql.columns import MysqlField
from rowgate.databases.mysql.mariadb import as_subquery
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.server.source import Described, ServerSource
from rowgate.databases.source import Query, Source, wrap
from rowgate.databases.statement import Statement, Token
from rowgate.lazy import pl

_STEP_BYTES = 8 * limits.MB
_LEAST_STEP = 256
_BATCH_BYTES = 4 * limits.MB
_SETTINGS = [
    "SET NAMES utf8mb4",
    "SET time_zone = '+00:00', net_write_timeout = 3600, sql_select_limit = 18446744073709551615",
    "SET SESSION TRANSACTION READ ONLY",
]
# They change no row, and a subquery may not have them.
_HINTS = ("HIGH_PRIORITY", "SQL_BUFFER_RESULT", "SQL_CACHE", "SQL_CALC_FOUND_ROWS", "SQL_NO_CACHE")


def connect(connection: Connection) -> Source:
    return MysqlSource(connection)


class MysqlSource(ServerSource):
    dialect = "mysql"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.label)
        self._session = MysqlSession(connection, autocommit=True)
        self._fields: tuple[MysqlField, ...] = ()  # of the query last described
        self._order = ""
        self._session.rows(_SETTINGS[-1])

    def close(self) -> None:
        self._session.close()

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def _describe(self, query: Query) -> Described:
        statement = query.statement(self.dialect)
        sql = statement.render(lambda placeholder: self._literal(query, statement, placeholder))
        for hint in reversed([token for token in Statement(sql, "mysql").tokens if token.keyword in _HINTS]):
            sql = sql[: hint.start] + sql[hint.end :]
        limit = Statement(sql, "mysql").find("LIMIT")
        self._rows("SET sql_select_limit = 0")
        with self._session.explained():
            self._fields = fields = self._session.results(sql[: limit.start] if limit else sql)[0][0]
        self._rows(_SETTINGS[1])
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
        return str(self._session.escape(value))

    def _is_beside_timestamp(self, statement: Statement, placeholder: Token) -> bool:
        """Whether the time column nearest to a window's bound is a TIMESTAMP, which compares in the session's UTC."""
        names = [token for token in statement.tokens if token.kind in ("word", "quoted")]
        words = [token.name for token in names]
        found = self._session.rows(
            "SELECT LOWER(column_name), MIN(data_type = 'timestamp') FROM information_schema.columns"
            " WHERE (table_schema = DATABASE() OR table_schema IN %s) AND table_name IN %s"
            " AND data_type IN ('date', 'datetime', 'timestamp') GROUP BY 1",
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
        sql = wrap(described.sql, len(described.columns), described.listed, conditions) + self._order
        # A column's width is the most that it may hold, so rows come in steps of a safe size and are then gathered.
        size = min(
            max(_STEP_BYTES // sum(field.length + 1 for field in self._fields), _LEAST_STEP), limits.batch_rows()
        )
        for batch in _gathered(self._steps(sql, size, described), size):
            yield pl.DataFrame(batch)

    def _steps(self, sql: str, size: int, described: Described) -> Iterator[Any]:
        """Arrow record batches of `size` rows."""
        if (url := self._session.connectorx_url()) is None:
            for rows in self._session.stream(sql, size):
                yield from pl.DataFrame(rows, schema=described.schema, orient="row").to_arrow().to_batches()
            return
        import connectorx

        try:
            yield from connectorx.read_sql(
                url, sql, return_type="arrow_stream", batch_size=size, pre_execution_query=_SETTINGS
            )
        except BaseException as error:
            if type(error).__name__ not in ("PanicException", "RuntimeError"):  # the first cannot be imported
                raise
            refusal = re.search(r"ERROR (\d+) \(\w+\): (.*?) \}", str(error), re.DOTALL)
            code, text = (int(refusal[1]), refusal[2]) if refusal else (0, "the connection was lost during the read")
            if "max_allowed_packet" in str(error):
                code, text = 1153, "a row is longer than the server's max_allowed_packet"
            raise self._session.failure(code, text) from None


def _gathered(steps: Iterator[Any], size: int) -> Iterator[Any]:
    import pyarrow as pa

    pending, weight, most = [], 0, limits.batch_rows() // size
    for step in steps:
        pending.append(step)
        weight += step.get_total_buffer_size()
        if len(pending) >= most or weight >= _BATCH_BYTES:
            yield pa.concat_batches(pending) if len(pending) > 1 else step
            pending, weight = [], 0
    if pending:
        yield pa.concat_batches(pending)
