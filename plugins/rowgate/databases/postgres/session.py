"""A `postgres` connection with the meaning that PostgresHook gives it, and the server's errors in one line."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import psycopg
from psycopg import generators, waiting
from psycopg.pq import ExecStatus, TransactionStatus

from rowgate import limits
from rowgate.connections import Connection
from rowgate.databases.server.versions import check_version
from rowgate.errors import RowgateError, TransientError, database_error
from rowgate.waiting import CANCEL_SECONDS, SPELL_SECONDS, Silence, check_stop

T = TypeVar("T")

# The extras that PostgresHook keeps for itself. It hands the others to libpq.
_HOOK_EXTRAS = {"iam", "redshift", "redshift-serverless", "cursor", "cluster-identifier", "workgroup-name"}
_HOOK_EXTRAS |= {"aws_conn_id", "azure_conn_id", "sqlalchemy_scheme", "sqlalchemy_query"}

# How values are spelled must not depend on the server's defaults. LOCAL leaves a pooled connection as it was.
_SETTINGS = (
    "SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3;"
    " SET LOCAL bytea_output = hex; SET LOCAL standard_conforming_strings = on"
)
# A server's timeouts would count rowgate's own pace. Each has the SQLSTATE of its error, and its first version.
_TIMEOUTS = {
    "statement_timeout": ("57014", 0),
    "idle_in_transaction_session_timeout": ("25P03", 0),
    "transaction_timeout": ("25P04", 17),
}
# By SQLSTATE: a lost connection, a deadlock, a lack of resources, a lock timeout, a cancel or a shutdown, and I/O.
_TRANSIENT = ("08", "40", "53", "55P03", "57", "58", "25P03", "25P04")
_OUT_OF_LOCKS = "53200"
_READ_ONLY = "25006"  # as a server is around a failover
_LOGIN = "Check the user and the password."
_TLS = "Check the TLS settings."
# libpq gives a failed connection no SQLSTATE. These are the causes that a retry cannot mend.
_CANNOT_CONNECT = {
    "authentication failed": _LOGIN,
    "no password supplied": _LOGIN,
    "certificate": _TLS,
    "private key": _TLS,
    "does not support SSL": _TLS,
    "alert": _TLS,
    "pg_hba.conf": "Check the server's access rules and the TLS settings.",
    "does not exist": "Check the connection's schema and login.",
    "permission denied": "Check the user's grants.",
    "invalid ": "Check the connection's extras.",
}


class _Connection(psycopg.Connection[tuple[Any, ...]]):
    """One whose waits end. It is closed after one that did, and its statement cancelled."""

    label: str
    _interruption: BaseException | None = None

    def wait(self, gen: Generator[Any, Any, T], *_: Any, **__: Any) -> T:
        if self._interruption:  # or psycopg's clean-up would raise a lost connection in its place
            raise self._interruption
        try:
            return waiting.wait(self._watched(gen), self.pgconn.socket, interval=SPELL_SECONDS)
        except BaseException as error:
            if not isinstance(error, psycopg.Error):
                self._interruption = error
                self.abandon()
            raise

    def abandon(self) -> None:
        with suppress(psycopg.Error):
            if psycopg.capabilities.has_cancel_safe():  # before libpq 17, a cancel may itself wait for ever
                self.cancel_safe(timeout=CANCEL_SECONDS)
        self.close()

    def _watched(self, gen: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        silence = Silence(self.label)
        try:
            wanted = next(gen)
            while True:
                if ready := (yield wanted):
                    silence = Silence(self.label)
                else:
                    silence.check()
                wanted = gen.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


class PostgresSession:
    def __init__(self, connection: Connection, *, writes: bool = False) -> None:
        self.label, self._writes = connection.label, writes
        if connection.extra.get("iam"):
            raise RowgateError(f"{self.label}: IAM authentication is not supported. Use a password.")
        stated = {"host": connection.host, "port": connection.port, "dbname": connection.schema}
        stated |= {"user": connection.login, "password": connection.password}
        options: dict[str, Any] = {"application_name": "rowgate", "connect_timeout": int(limits.connect_seconds())}
        options |= {name: value for name, value in stated.items() if value}
        options |= {name: value for name, value in connection.extra.items() if name not in _HOOK_EXTRAS}
        try:
            settings = psycopg.conninfo.make_conninfo(**options | {"client_encoding": "UTF8"})
            self.connection = _Connection.connect(settings, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:
            text = " ".join(str(error).partition("\n")[0].split()).removeprefix("connection failed: ").rstrip(".")
            advice = next((advice for sign, advice in _CANNOT_CONNECT.items() if sign in text), None)
            kind = RowgateError if advice else TransientError
            raise kind(f"{self.label}: {text}. {advice or 'Check the host and the port.'}") from None
        self.connection.label = self.label
        info = self.connection.info
        try:
            version = check_version(self.label, "PostgreSQL", info.parameter_status("server_version") or "")
        except RowgateError:
            self.close()
            raise
        own = [name for name in _TIMEOUTS if name in info.options.lower().replace("-", "_")]
        self._own_timeouts = {_TIMEOUTS[name][0]: name for name in own}
        lifted = [name for name, (_, first) in _TIMEOUTS.items() if version[0] >= first and name not in own]
        self._settings = "; ".join([_SETTINGS, *(f"SET LOCAL {name} = 0" for name in lifted)])

    @property
    def has_failed(self) -> bool:
        """Whether the transaction takes nothing more until it is rolled back."""
        return self.connection.pgconn.transaction_status == TransactionStatus.INERROR

    @property
    def role(self) -> str:
        """The user's name as SQL. Behind a pooler, it may differ from the login."""
        info = self.connection.info
        return '"' + (info.parameter_status("session_authorization") or info.user).replace('"', '""') + '"'

    def begin(self, characteristics: str) -> None:
        self.rows(f"BEGIN {characteristics}; {self._settings}")

    @contextmanager
    def reading(self, zone: ZoneInfo) -> Iterator[None]:
        """Begin a transaction for the block unless one is open, since rowgate's settings hold only inside one."""
        if self.connection.pgconn.transaction_status != TransactionStatus.IDLE:
            yield
            return
        self.begin("READ ONLY")
        try:
            self.use_zone(zone)
            yield
        finally:
            with suppress(RowgateError):  # a lost connection has ended it already
                self.rows("ROLLBACK")

    def use_zone(self, zone: ZoneInfo) -> None:
        self.rows(f"SET LOCAL TimeZone = {literal(zone.key)}")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self.explained():
            cursor = self.connection.execute(sql.encode())
            return cursor.fetchall() if cursor.description else []

    def changed(self, sql: str) -> int:
        with self.explained():
            return self.connection.execute(sql.encode()).rowcount

    def blocks(self, copy: str, most_rows: int) -> Iterator[bytes]:
        """Whole rows of a COPY TO STDOUT. psycopg's own reader takes several times as long for each.

        Nothing is read ahead. A result that is dropped before its last block ends the session.
        """
        connection, libpq = self.connection, self.connection.pgconn
        with self.explained():
            libpq.send_query(copy.encode())
            _check(connection.wait(generators.execute(libpq)))
            rows, block, next_row = 0, bytearray(), libpq.get_copy_data
            while True:
                size, row = next_row(1)
                if size > 0:
                    if rows == most_rows or len(block) > limits.BATCH_BYTES:
                        check_stop()
                        yield bytes(block)
                        rows, block = 0, bytearray()
                    block += row
                    rows += 1
                elif size == 0:
                    connection.wait(_readable())
                    libpq.consume_input()
                else:
                    break
            _check(connection.wait(generators.fetch_many(libpq)))
        if rows:
            yield bytes(block)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Only the primary message is kept: DETAIL and CONTEXT may hold whole rows."""
        self._abandon_if_busy()
        try:
            yield
        except psycopg.Error as error:
            state = error.sqlstate or ("08" if isinstance(error, psycopg.OperationalError) else "")
            text = error.diag.message_primary or str(error).partition("\n")[0]
            if advice := self._advice_on_cause(state, error.diag):
                raise database_error(self.label, text, advice, is_limit=state == _OUT_OF_LOCKS) from None
            if state.startswith(_TRANSIENT) or (self._writes and state == _READ_ONLY):
                timeout = self._own_timeouts.get(state)
                advice = f"Raise {timeout} in the connection's `options`, or remove it." if timeout else "Try again."
                raise database_error(self.label, text, advice, is_transient=True) from None
            if state.startswith("22"):  # the message quotes the value that could not be converted
                text = text.partition(': "')[0]
            advice = "Check the user's grants." if state == "42501" else "Check the SQL and the table."
            if state == "55000" and "replica identity" in text:
                advice = "Give it a primary key, or run ALTER TABLE … REPLICA IDENTITY FULL."
            raise database_error(self.label, text, advice) from None

    def close(self) -> None:
        self._abandon_if_busy()
        self.connection.close()

    def _advice_on_cause(self, state: str, said: psycopg.errors.Diagnostic) -> str | None:
        """For the causes that share their SQLSTATE with others. A message may be translated, but not the SQL in it."""
        hint = said.message_hint or ""
        if state == "42501" and said.source_function == "check_enable_rls":
            return (
                f"Rows that this user cannot see would count as deleted. Run ALTER ROLE {self.role} BYPASSRLS, "
                "or give the table its own `query` if only the visible rows are meant."
            )
        if state == "55000" and "REFRESH MATERIALIZED VIEW" in hint:
            return "Run REFRESH MATERIALIZED VIEW on it."
        if state == "0A000" and said.source_function == "get_relation_info":
            return "A standby has no rows of an unlogged table. Read it from the primary, or add it to source.except."
        if state == _OUT_OF_LOCKS and "max_locks_per_transaction" in hint:
            return (
                "A run locks all its tables at once, and the server has no room for more locks. Raise the server's "
                "max_locks_per_transaction and restart it, or split the tables between several pipelines."
            )
        return None

    def _abandon_if_busy(self) -> None:
        if self.connection.pgconn.transaction_status == TransactionStatus.ACTIVE:
            self.connection.abandon()


def _readable() -> Generator[Any, Any, None]:
    while not (yield waiting.Wait.R):
        continue


def _check(results: list[Any]) -> None:
    for result in results:
        if result.status == ExecStatus.FATAL_ERROR:
            error = psycopg.errors.error_from_result(result)
            raise error if error.sqlstate else psycopg.OperationalError(str(error))


def literal(value: object) -> str:
    """SQL for a plain value. Text has no type of its own, and means the same under any setting."""
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    if not isinstance(value, str):
        return f"({value})" if str(value).startswith("-") else str(value)
    for plain, escaped in ESCAPES.items():
        value = value.replace(plain, escaped)
    return f"E'{value}'"


# libpq would end the SQL at a NUL. Escaped, it is refused by the server.
ESCAPES = {"\\": "\\\\", "'": "''", "\0": "\\000"}
