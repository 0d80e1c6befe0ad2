"""A `mysql` connection with the meaning that MySqlHook gives it, and the server's errors in one line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import pymysql
from pymysql.charset import charset_by_name

from rowgate import limits
from rowgate.connections import Connection
from rowgate.databases.mysql.tls import tls_of
from rowgate.databases.mysql.wire import Result, Wire
from rowgate.databases.server.source import Described
from rowgate.databases.server.versions import check_version
from rowgate.errors import RowgateError, database_error
from rowgate.lazy import pl
from rowgate.waiting import CANCEL_SECONDS, check_stop

NO_LIMIT = 18446744073709551615

_SETTINGS = f"SET time_zone = '+00:00', sql_select_limit = {NO_LIMIT}, group_concat_max_len = {2**30}"
# A server's timeouts would count rowgate's own pace. By whether the server is MariaDB.
_NO_TIMEOUTS = {
    False: "max_execution_time = 0",
    True: "max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0,"
    " idle_write_transaction_timeout = 0",
}
_IDLE_SECONDS = 28_800  # the servers' own default for `wait_timeout`, which cannot be turned off
# Too many connections, a shutdown, a full disk, a lock timeout, a deadlock, a killed query, and lost connections.
_TRANSIENT = {3, 1021, 1040, 1053, 1114, 1203, 1205, 1213, 1317, 1927}
_TRANSIENT |= {0, 1158, 1159, 1160, 1161, 2003, 2006, 2013, 4031}
_TRANSIENT |= {1412}  # a table was truncated or rebuilt after the snapshot was taken
_READ_ONLY = {1290, 1792, 1836}  # as a server is around a failover. The first is about other options too.
_CUT_SHORT = (1260, 1301)  # warnings that GROUP_CONCAT was cut, or that a long result became NULL
_ADVICE = {
    1044: "Check the user's grants.",
    1045: "Check the user and the password.",
    1046: "Set the connection's schema.",
    1049: "Check the connection's schema.",
    1060: "Give each column of the query a name of its own.",
    1142: "Check the user's grants.",
    1153: "Raise that setting.",
    1969: "Raise the max_statement_time that your SQL sets, or remove it.",
    2003: "Check the host, the port and the TLS settings.",
    3024: "Raise the query's MAX_EXECUTION_TIME, or remove it.",
}


class MysqlSession:
    """Its clock is UTC and its text UTF-8, whatever the server's defaults."""

    def __init__(self, connection: Connection, *, writes: bool = False, **options: Any) -> None:
        self.label, self._given, self._writes = connection.label, connection, writes
        if connection.extra.get("iam"):
            raise RowgateError(f"{self.label}: IAM authentication is not supported. Use a password.")
        _check_charset(connection)
        self._is_reading = False
        self._host: list[tuple[Any, ...]] = []
        try:
            self.wire = self._connect(limits.connect_seconds(), **options)
        except pymysql.MySQLError as error:
            raise self._failure(error) from None
        with self.explained():
            said = self.rows("SELECT VERSION()")[0][0]
            self.is_mariadb = "MariaDB" in said
            self.version = check_version(self.label, "MariaDB" if self.is_mariadb else "MySQL", said)
            stall = int(limits.stall_seconds())
            waits = f"net_write_timeout = {max(stall, 3600)}, wait_timeout = {max(stall, _IDLE_SECONDS)}"
            self.rows(f"{_SETTINGS}, {waits}, {_NO_TIMEOUTS[self.is_mariadb]}")
            self._host = self.rows("SELECT @@hostname")

    @property
    def exact_collation(self) -> str:
        """The one under which `a`, `A` and `a ` all differ. An older MySQL has none that tells the last apart."""
        if self.is_mariadb:
            return "utf8mb4_nopad_bin"
        return "utf8mb4_0900_bin" if self.version >= (8, 0, 17) else "utf8mb4_bin"

    def literal(self, value: object) -> str:
        return str(self.wire.escape(value))

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self.explained():
            results = self.results(sql % tuple(map(self.literal, values)) if values else sql)
        return next((list(result.rows) for result in results if result.fields), [])

    def results(self, sql: str) -> list[Result]:
        """Its errors are PyMySQL's, so call it within `explained`."""
        if self._is_reading:
            self._abandon()
        return self.wire.results(sql)

    def frames(self, sql: str, described: Described) -> Iterator[pl.DataFrame]:
        """A result that is dropped before its last frame ends the session: the server would go on sending it."""
        if self._is_reading:
            self._abandon()
        schema = described.schema
        with self.explained():
            for block in self.wire.blocks(sql, limits.batch_rows(row_bytes=16 * len(schema))):
                check_stop()
                self._is_reading = not block.is_last
                if block.is_last:
                    self._check_nothing_was_cut()
                if block.starts:
                    columns = zip(schema.items(), block.columns(len(schema)), strict=True)
                    yield pl.DataFrame({name: self._parsed(values, dtype) for (name, dtype), values in columns})

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except pymysql.MySQLError as error:
            self._is_reading = False
            raise self._failure(error) from None
        except GeneratorExit:
            raise  # `_is_reading` tells whether rows are left
        except BaseException as error:
            self._abandon()
            if isinstance(error, RuntimeError) and "LOAD_LOCAL" in str(error):
                raise RowgateError(f"{self.label}: rowgate sends the server no file. Use `source.file`.") from None
            raise

    def close(self) -> None:
        if self._is_reading:
            self._abandon()
        elif self.wire.open:
            self.wire.close()

    def _connect(self, seconds: float, **options: Any) -> Wire:
        given, tls = self._given, tls_of(self._given)
        return Wire(
            self.label,
            needs_tls=tls.is_required,
            connect_timeout=seconds,
            host=given.host or "localhost",
            port=given.port or 3306,
            unix_socket=given.extra.get("unix_socket"),
            user=given.login,
            password=(given.password or "").encode(),  # PyMySQL would encode text as Latin-1
            database=given.schema or None,
            charset="utf8mb4",
            ssl=tls.context(),
            ssl_disabled=tls.mode == "DISABLED",
            autocommit=True,
            **options,
        )

    def _abandon(self) -> None:
        """Hangs up, and has the server end the session, which would else run its statement to the end."""
        self._is_reading = False
        if not self.wire.open:
            return
        self.wire.hang_up()
        if self._host:
            with (
                suppress(pymysql.MySQLError, RowgateError),
                closing(self._connect(CANCEL_SECONDS, brief=True)) as other,
            ):
                # Behind a load balancer, that number may be another server's session.
                if list(other.results("SELECT @@hostname")[0].rows) == self._host:
                    other.results(f"KILL {self.wire.number}")

    def _check_nothing_was_cut(self) -> None:
        for _, code, text in self.rows("SHOW WARNINGS") if self.wire.warnings else ():
            if code in _CUT_SHORT:
                raise database_error(self.label, text, "Raise the server's max_allowed_packet.")

    def _parsed(self, values: pl.Series, dtype: Any) -> pl.Series:
        try:
            return values if dtype == pl.Binary else values.cast(pl.String).cast(dtype)
        except pl.exceptions.ComputeError:
            raise RowgateError(f"{self.label}: a text value is not UTF-8. Select it as CAST(… AS BINARY).") from None

    def _failure(self, error: pymysql.MySQLError) -> RowgateError:
        code, text = error.args if len(error.args) == 2 else (0, str(error))
        is_transient = code in _TRANSIENT and "CERTIFICATE_VERIFY_FAILED" not in text
        is_transient |= self._writes and code in _READ_ONLY and bool(re.search("(?i)read.only", text))
        advice = _ADVICE.get(code, "Try again." if is_transient else "Check the SQL and the table.")
        return database_error(self.label, text or "the connection was lost", advice, is_transient=is_transient)


def _check_charset(connection: Connection) -> None:
    """The server converts each column's text to the connection's character set, and utf8mb4 holds all of them."""
    stated = str(connection.extra.get("charset") or "utf8mb4").lower().replace("utf-8", "utf8")
    if stated == "binary" or charset_by_name(stated) is None:
        raise RowgateError(
            f'{connection.label}: rowgate cannot honour the charset "{stated}". Remove it: text travels as utf8mb4. '
            "For a column's stored bytes, select CAST(… AS BINARY)."
        )
