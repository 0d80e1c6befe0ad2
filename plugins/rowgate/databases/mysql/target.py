"""A connection that loads MySQL or MariaDB."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE
from pymysql.converters import encoders

from rowgate.connections import Connection
from rowgate.data import Column, Rows, Type
from rowgate.data.series import join
from rowgate.databases import ledger
from rowgate.databases.mysql import capacities
from rowgate.databases.mysql.catalog import MysqlCatalog, MysqlTableSchema, columns_of
from rowgate.databases.mysql.columns import from_text
from rowgate.databases.mysql.refusals import refusal
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.mysql.transaction import MysqlTransaction
from rowgate.databases.schema import Merge, StoredColumn, TableName, TableSchema, TableSpec
from rowgate.databases.server.capacity import Capacity
from rowgate.databases.server.refusals import Refusal
from rowgate.databases.server.source import Described
from rowgate.databases.server.target import Returned, ServerTarget
from rowgate.databases.target import Target, Transaction
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.limits import lock_seconds

_MODES = {"STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO", "NO_ENGINE_SUBSTITUTION", "ERROR_FOR_DIVISION_BY_ZERO"}
_UNWANTED_MODES = {"", "NO_BACKSLASH_ESCAPES", "EMPTY_STRING_IS_NULL", "ORACLE", "MAXDB"}
_INTEGERS = (FIELD_TYPE.TINY, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG)  # other values stay the server's text


def connect(connection: Connection) -> Target:
    return MysqlTarget(connection)


class MysqlTarget(ServerTarget):
    dialect = "mysql"
    catalog: MysqlCatalog
    _sends_singly = True

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.label)
        conversions: dict[Any, Any] = {**encoders, **dict.fromkeys(_INTEGERS, int)}
        flags = CLIENT.MULTI_STATEMENTS | CLIENT.LOCAL_FILES
        self._session = MysqlSession(connection, writes=True, conv=conversions, client_flag=flags)
        self.catalog = MysqlCatalog(self._session)
        modes, self._packet, log = self._session.rows("SELECT @@sql_mode, @@max_allowed_packet, @@binlog_format")[0]
        self.room = min(self.room, self._packet // 2)
        wait = max(math.ceil(lock_seconds()), 1)
        self.rows(
            "SET sql_mode = ?, sql_safe_updates = OFF, completion_type = 0,"
            " innodb_lock_wait_timeout = ?, lock_wait_timeout = ?",
            ",".join(set(modes.split(",")) - _UNWANTED_MODES | _MODES),
            wait,
            wait,
        )
        with suppress(RowgateError):  # MySQL lets only an administrator set it, and it only saves round trips
            self._run("SET max_error_count = 65535")
        if log != "STATEMENT":  # which forbids it. With no gap locks, loads of different tables never meet.
            self._run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")

    def _select(self, table: TableSchema, columns: Sequence[StoredColumn], where: str) -> Iterator[Rows]:
        names, quoted = [self.quote(stored.name) for stored in columns], self.quote_table(table.name)
        with self._session.explained():
            fields = self._session.results(f"SELECT {', '.join(names)} FROM {quoted} LIMIT 0")[0].fields
        selected = columns_of(self._session, fields)
        listed = ", ".join(one.sql.format(name) for name, one in zip(names, selected.values(), strict=True))
        described = Described(f"SELECT {listed} FROM {quoted} WHERE {where}", selected)
        return (described.rows(frame, self.label) for frame in self._session.frames(described.sql, described))

    def transaction(self, tables: Mapping[TableName, Merge | None], *, by_writers: bool = False) -> Transaction:
        return MysqlTransaction(self, tables, self._session)

    def is_left_by_killed_run(self, table: TableName) -> bool:
        return self.catalog.is_made_by_rowgate(table) and not self.has_rows(table)

    def misfits(self, column: Column, stored: StoredColumn) -> pl.Series:
        """MariaDB takes a null in a NOT NULL TIMESTAMP column for the present time."""
        misfits = super().misfits(column, stored)
        return (
            misfits | column.absent if stored.declared.startswith("timestamp") and not stored.is_nullable else misfits
        )

    def close(self) -> None:
        self._session.close()

    def definition(self, spec: TableSpec, name: str) -> str:
        definition, key = super().definition(spec, name), spec.primary_key
        is_text = definition.endswith(("TEXT", f"CHAR({capacities.KEY_WIDTH})"))
        if name in key and definition.endswith(f"({capacities.KEY_WIDTH})"):
            definition = f"{definition.rpartition('(')[0]}({capacities.KEY_WIDTH // len(key)})"
        if is_text and (name in key or spec.name == ledger.TABLE):  # so that `a`, `A` and `a ` are three keys
            return f"{definition} COLLATE {self._session.exact_collation}"
        return f"{definition} CHARACTER SET utf8mb4" if is_text and not self._is_utf8mb4() else definition

    def _is_utf8mb4(self) -> bool:
        return self._run("SELECT @@character_set_database") == [("utf8mb4",)]

    def _run(self, sql: str) -> list[tuple[Any, ...]]:
        if too_long := self._too_long(sql):
            raise RowgateError(f"{self.label}: {too_long.reason}. Raise that setting.")
        return self._session.rows(sql)

    def attempt(
        self, sql: str, table: TableSchema | None, results: list[Returned], *, is_script: bool = False
    ) -> Refusal | None:
        if too_long := self._too_long(sql):
            return too_long
        with self._session.explained():
            try:
                results += map(
                    Returned._make, self._session.results(f"SAVEPOINT rowgate_row; {sql}" if is_script else sql)
                )
            except pymysql.MySQLError as error:
                if len(error.args) != 2 or (refused := refusal(*error.args[:2], table)) is None:
                    raise
                if is_script and not self._undo_row():
                    raise
                return refused
        return None

    def _attempt_ignoring(self, sql: str, table: TableSchema | None, results: list[Returned]) -> Refusal | None:
        """IGNORE turns every refusal into a warning, and then drops the row or stores another value."""
        self._run("SAVEPOINT rowgate_row")
        if refused := self.attempt(sql, table, results) or self._ignored_refusal(table):
            self._run("ROLLBACK TO SAVEPOINT rowgate_row")
        return refused

    def _ignored_refusal(self, table: TableSchema | None) -> Refusal | None:
        count = self._session.wire.warnings
        warnings = self._run("SHOW WARNINGS") if count else []
        if len(warnings) < count or count == 65535:  # the protocol counts no further
            return Refusal("it has more warnings than the server lists")
        found = (refusal(code, text, table) for level, code, text in warnings if level != "Note")
        return next((one for one in found if one and one.constraint != "unique"), None)

    def _undo_row(self) -> bool:
        """False if DDL among the row's statements has committed some of them."""
        try:
            self._session.results("ROLLBACK TO SAVEPOINT rowgate_row")
        except pymysql.MySQLError:
            return False
        return True

    def _too_long(self, sql: str) -> Refusal | None:
        """The server would close the connection."""
        if len(sql) * 4 < self._packet or len(sql.encode()) + 64 < self._packet:
            return None
        return Refusal(f"the statement is longer than the server's max_allowed_packet of {self._packet:,} bytes")

    def _declared(self, type: Type, *, is_key: bool) -> str | None:
        return capacities.declared(type, is_key=is_key)

    def capacity(self, stored: StoredColumn) -> Capacity:
        return capacities.capacity(stored.declared, self.zone, is_mariadb=self._session.is_mariadb)

    def _literal(self, value: str | int | None) -> str:
        return self._session.literal(value)

    def _quoted(self, text: pl.Series) -> pl.Series:
        return join("'", text.str.replace_many(["\\", "'", "\0"], ["\\\\", "''", "\\0"]), "'")

    def _blobs(self, hex: pl.Series) -> pl.Series:
        return join("x'", hex, "'")

    def _may_join(self, table: TableSchema) -> bool:
        return isinstance(table, MysqlTableSchema) and not table.engine_without_rollback

    def _table(self, fields: tuple[Any, ...], rows: Sequence[tuple[Any, ...]]) -> Rows:
        pairs = zip(columns_of(self._session, fields).items(), fields, zip(*rows, strict=True), strict=True)
        return Rows({name: from_text(field, one, values) for (name, one), field, values in pairs}, len(rows))
