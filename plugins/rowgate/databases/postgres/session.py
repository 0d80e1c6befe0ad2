"""A `postgres` connection with the meaning that PostgresHook gives it, and the server's errors in one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from zoneinfo import ZoneInfo

import psycopg

from rowgate.connections import Connection
from rowgate.errors import RowgateError, TransientError, database_error

# The extras that PostgresHook keeps for itself. It hands the others to libpq.
_HOOK_EXTRAS = {"iam", "redshift", "redshift-serverless", "cursor", "cluster-identifier", "workgroup-name"}
_HOOK_EXTRAS |= {"aws_conn_id", "azure_conn_id", "sqlalchemy_scheme", "sqlalchemy_query"}

# How values are spelled must not depend on the server's defaults. LOCAL leaves a pooled connection as it was.
_SETTINGS = (
    "SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3;"
    " SET LOCAL bytea_output = hex; SET LOCAL standard_conforming_strings = on"
)
# By SQLSTATE: a lost connection, a deadlock, a lack of resources, a lock timeout, a cancel or a shutdown, and I/O.
_TRANSIENT = ("08", "40", "53", "55P03", "57", "58", "25P03")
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


class PostgresSession:
    def __init__(self, connection: Connection) -> None:
        self.label = connection.label
        if connection.extra.get("iam"):
            raise RowgateError(f"{self.label}: IAM authentication is not supported. Use a password.")
        stated = {"host": connection.host, "port": connection.port, "dbname": connection.schema}
        stated |= {"user": connection.login, "password": connection.password}
        options: dict[str, Any] = {"application_name": "rowgate", "connect_timeout": 30}
        options |= {name: value for name, value in stated.items() if value}
        options |= {name: value for name, value in connection.extra.items() if name not in _HOOK_EXTRAS}
        try:
            settings = psycopg.conninfo.make_conninfo(**options | {"client_encoding": "UTF8"})
            self.connection = psycopg.connect(settings, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:
            text = " ".join(str(error).partition("\n")[0].split()).removeprefix("connection failed: ").rstrip(".")
            advice = next((advice for sign, advice in _CANNOT_CONNECT.items() if sign in text), None)
            kind = RowgateError if advice else TransientError
            raise kind(f"{self.label}: {text}. {advice or 'Check the host and the port.'}") from None

    def begin(self, characteristics: str, zone: ZoneInfo) -> None:
        self.rows(f"BEGIN {characteristics}; {_SETTINGS}; SET LOCAL TimeZone = {literal(zone.key)}")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self.explained():
            cursor = self.connection.execute(sql.encode())
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Only the primary message is kept: DETAIL and CONTEXT may hold whole rows."""
        try:
            yield
        except psycopg.Error as error:
            state = error.sqlstate or ("08" if isinstance(error, psycopg.OperationalError) else "")
            text = error.diag.message_primary or str(error).partition("\n")[0]
            if state.startswith(_TRANSIENT):
                raise database_error(self.label, text, "Try again.", is_transient=True) from None
            if state.startswith("22"):  # the message quotes the value that could not be converted
                text = text.partition(': "')[0]
            advice = "Check the user's grants." if state == "42501" else "Check the SQL and the table."
            raise database_error(self.label, text, advice) from None

    def close(self) -> None:
        self.connection.close()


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
