"""Reading MySQL or MariaDB: PyMySQL describes the query, and connectorx streams its rows as Arrow."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from pymysql.constants import FIELD_TYPE
from pymysql.cursors import SSCursor

from rowgate import limits
from rowgate.connections import Connection
from rowgate.data import Table, Type, types
from rowgate.data.times import wall_clock
from rowgate.databases.mysql.columns import Selected, select
from rowgate.databases.mysql.session import Session
from rowgate.databases.source import Query, Range, Source, between, distinct_names, wrap
from rowgate.databases.statement import Statement, Token
from rowgate.errors import RowgateError
from rowgate.lazy import pl

_SETTINGS = [
    "SET NAMES utf8mb4",
    "SET time_zone = '+00:00', net_write_timeout = 3600, sql_select_limit = 18446744073709551615",
    "SET SESSION TRANSACTION READ ONLY",
]


class _Described(NamedTuple):
    sql: str  # the user's query with its values in place
    fields: list[Any]
    columns: dict[str, Selected]


def connect(connection: Connection) -> Source:
    return MysqlSource(connection)


class MysqlSource(Source):
    def __init__(self, connection: Connection) -> None:
        self._session = Session(connection, autocommit=True)
        self._described: tuple[Query, _Described] | None = None
        self._session.rows(_SETTINGS[-1])

    def describe(self, query: Query) -> dict[str, Type]:
        return {name: selected.type for name, selected in self._describe(query).columns.items()}

    def read(self, query: Query, ranges: Sequence[Range] = ()) -> Iterator[Table]:
        described = self._describe(query)
        columns = described.columns
        listed = ", ".join(f"{selected.sql.format(f'c{n}')} AS v{n}" for n, selected in enumerate(columns.values()))
        inner, order = _keeping_order(described) if self._session.is_mariadb else (described.sql, "")
        sql = wrap(inner, len(columns), listed, self._conditions(query, ranges)) + order
        # A TEXT column says that it may hold gigabytes, so its width is a guess.
        size = limits.batch_rows(row_bytes=sum(min(field.length // 8, 4096) + 16 for field in described.fields))
        is_empty = True
        for frame in self._frames(sql, size, columns):
            is_empty = False
            yield self._table(columns, frame)
        if is_empty:
            yield self._table(columns, pl.DataFrame(schema=_schema(columns)))

    def extremes(self, query: Query, column: str, ranges: Sequence[Range] = ()) -> tuple[int, int] | None:
        sql, fields, columns = self._describe(query)
        name = f"c{list(columns).index(column)}"
        sql = wrap(sql, len(fields), f"MIN({name}), MAX({name})", self._conditions(query, ranges))
        low, high = self._session.rows(sql)[0]
        return None if low is None else (int(low), int(high))

    def close(self) -> None:
        self._session.close()

    def _describe(self, query: Query) -> _Described:
        if self._described and self._described[0] is query:
            return self._described[1]
        statement = query.statement("mysql")
        sql = statement.render(lambda placeholder: self._literal(query, statement, placeholder))
        limit = Statement(sql, "mysql").find("LIMIT")
        with self._session.explained(), self._session.cursor() as cursor:
            cursor.execute("SET sql_select_limit = 0")
            cursor.execute(sql[: limit.start] if limit else sql)
            fields = cursor._result.fields  # type: ignore[attr-defined]  # `description` lacks the flags
            cursor.execute(_SETTINGS[1])
        names = distinct_names((field.name, field.table_name) for field in fields)
        columns = {name: select(f, is_json=self._is_mariadb_json(f)) for name, f in zip(names, fields, strict=True)}
        self._described = (query, _Described(sql, fields, columns))
        return self._described[1]

    def _is_mariadb_json(self, field: Any) -> bool:
        """MariaDB's JSON is LONGTEXT with a check."""
        sql = (
            "SELECT 1 FROM information_schema.check_constraints"
            " WHERE constraint_schema = %s AND table_name = %s AND check_clause = %s"
        )
        is_long_text = FIELD_TYPE.TINY_BLOB <= field.type_code <= FIELD_TYPE.BLOB
        check = f"json_valid(`{field.org_name}`)"
        return (
            self._session.is_mariadb
            and is_long_text
            and bool(self._session.rows(sql, field.db, field.org_table, check))
        )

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

    def _conditions(self, query: Query, ranges: Sequence[Range]) -> list[str]:
        """Each compares a bare column with constants, so that the server can use an index."""
        columns, conditions = self._describe(query).columns, []
        for part in ranges:
            name, type = f"c{list(columns).index(part.column)}", columns[part.column].type
            if not (type.is_time or type.is_number):
                continue
            low, high = (_bound(bound, type, query) for bound in (part.low, part.high))
            unknown = f" OR {name} IS NULL" + (f" OR {name} < '1000-01-01'" if type.is_time else "")
            conditions.append(between(name, low, high) + (unknown if part.with_unknown else ""))
        return conditions

    def _frames(self, sql: str, size: int, columns: dict[str, Selected]) -> Iterator[pl.DataFrame]:
        if (url := self._session.connectorx_url()) is None:
            with self._session.explained():
                cursor = self._session.cursor(SSCursor)
                cursor.execute(sql)
                while rows := cursor.fetchmany(size):
                    yield pl.DataFrame(rows, schema=_schema(columns), orient="row")
            return
        import connectorx

        try:
            stream = connectorx.read_sql(
                url, sql, return_type="arrow_stream", batch_size=size, pre_execution_query=_SETTINGS
            )
            for batch in stream:
                yield pl.DataFrame(batch)
        except BaseException as error:
            if type(error).__name__ not in ("PanicException", "RuntimeError"):  # the first cannot be imported
                raise
            refusal = re.search(r"ERROR (\d+) \(\w+\): (.*?) \}", str(error), re.DOTALL)
            code, text = (int(refusal[1]), refusal[2]) if refusal else (0, "the connection was lost during the read")
            raise self._session.failure(code, text) from None

    def _table(self, columns: dict[str, Selected], frame: pl.DataFrame) -> Table:
        pairs = zip(columns.items(), frame.get_columns(), strict=True)
        try:
            return Table({name: selected.column(values) for (name, selected), values in pairs}, frame.height)
        except msgspec.DecodeError:
            raise RowgateError(
                f"{self._session.label}: a JSON column holds malformed JSON. Select it as CHAR."
            ) from None


def _schema(columns: dict[str, Selected]) -> dict[str, Any]:
    return {name: getattr(pl, selected.wire) for name, selected in columns.items()}


def _bound(bound: int | datetime | None, type: Type, query: Query) -> str | None:
    if not isinstance(bound, datetime):
        return None if bound is None else str(bound)
    moment = bound.astimezone(UTC).replace(tzinfo=None) if type == types.TIMESTAMP else wall_clock(bound, query.zone)
    return f"'{moment.isoformat(' ')}'"


def _keeping_order(described: _Described) -> tuple[str, str]:
    """The query and an outer ORDER BY, for MariaDB, which ignores the order of a subquery that has no LIMIT."""
    statement = Statement(described.sql, "mysql")
    order = statement.find("ORDER", "BY")
    if not order or statement.find("LIMIT") or statement.find("FETCH"):
        return described.sql, ""
    outputs = {f.name.lower(): f"c{n}" for n, f in reversed(list(enumerate(described.fields)))}
    outputs |= {f"{f.table_name}.{f.org_name}".lower(): f"c{n}" for n, f in enumerate(described.fields)}
    terms = []
    for term in described.sql[order.start :].lower().replace("`", "").split(None, 2)[2].split(","):
        name, *direction = term.split() or [""]
        if name not in outputs or direction not in ([], ["asc"], ["desc"]):
            return f"{described.sql} LIMIT 18446744073709551615", ""  # right, but a filter can no longer use an index
        terms.append(" ".join([outputs[name], *direction]))
    return described.sql, f" ORDER BY {', '.join(terms)}"
