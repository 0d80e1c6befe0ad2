"""A `mysql` connection with the meaning that MySqlHook gives it, and the server's errors in one line."""

import json
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import pymysql
from pymysql.constants import CLIENT

from rowgate.connections import Connection
from rowgate.databases.mysql.columns import MysqlField
from rowgate.errors import RowgateError, database_error

_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_TLS_FILES = ("ca", "capath", "cert", "key", "cipher")

# Too many connections, a shutdown, a full disk, a lock timeout, a deadlock, a killed query, and lost connections.
_TRANSIENT = {3, 1021, 1040, 1053, 1114, 1203, 1205, 1213, 1317, 1927}
_TRANSIENT |= {0, 1158, 1159, 1160, 1161, 2003, 2006, 2013, 4031}
_ADVICE = {
    1044: "Check the user's grants.",
    1045: "Check the user and the password.",
    1046: "Set the connection's schema.",
    1049: "Check the connection's schema.",
    1142: "Check the user's grants.",
    1153: "Raise that setting.",
    2003: "Check the host, the port and the TLS settings.",
}


class Tls(NamedTuple):
    mode: str
    files: dict[str, str]


class MysqlSession(pymysql.Connection):
    """Its clock is UTC and its text UTF-8, whatever the server's defaults."""

    def __init__(self, connection: Connection, **options: Any) -> None:
        self.label, self._given = connection.label, connection
        if connection.extra.get("iam"):
            raise RowgateError(f"{self.label}: IAM authentication is not supported. Use a password.")
        self._tls = _tls(connection)
        with self.explained():
            super().__init__(
                host=connection.host or "localhost",
                port=connection.port or 3306,
                unix_socket=connection.extra.get("unix_socket"),
                user=connection.login,
                password=(connection.password or "").encode(),  # PyMySQL would encode text as Latin-1
                database=connection.schema or None,
                charset="utf8mb4",
                ssl=self._context(),
                ssl_disabled=self._tls.mode == "DISABLED",
                init_command="SET time_zone = '+00:00'",
                **options,
            )

    @property
    def is_mariadb(self) -> bool:
        return "MariaDB" in str(self.get_server_info())

    @property
    def exact_collation(self) -> str:
        """The one under which `a`, `A` and `a ` all differ."""
        return "utf8mb4_nopad_bin" if self.is_mariadb else "utf8mb4_0900_bin"

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self.explained():
            results = self.results(self.cursor().mogrify(sql, values or None))
        return list(results[0][1]) if results else []

    def results(self, sql: str) -> list[tuple[tuple[MysqlField, ...], Sequence[tuple[Any, ...]]]]:
        """The columns and the rows of each result that has columns. Its errors are PyMySQL's."""
        found = []
        self.query(sql)
        while True:
            result: Any = self._result  # type: ignore[attr-defined]
            if result.field_count:
                found.append((tuple(map(MysqlField.of, result.fields)), result.rows))
            if not result.has_next:
                return found
            self.next_result()

    def stream(self, sql: str, size: int) -> Iterator[list[tuple[Any, ...]]]:
        with self.explained():
            self.query(sql, unbuffered=True)
            result: Any = self._result  # type: ignore[attr-defined]
            rows = iter(result._read_rowdata_packet_unbuffered, None)
            try:
                while some := list(islice(rows, size)):
                    yield some
            finally:
                result.unbuffered_active = False  # or it would try to read the rest when it is collected

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except pymysql.MySQLError as error:
            code, text = error.args if len(error.args) == 2 else (0, str(error))
            raise self.failure(code, text or "the connection was lost") from None

    def failure(self, code: int, text: str) -> RowgateError:
        is_transient = code in _TRANSIENT and "CERTIFICATE_VERIFY_FAILED" not in text
        advice = _ADVICE.get(code, "Try again." if is_transient else "Check the SQL and the table.")
        return database_error(self.label, text, advice, is_transient=is_transient)

    def connectorx_url(self) -> str | None:
        """The same connection for connectorx, or None if that cannot honour its TLS settings."""
        given, (mode, files) = self._given, self._tls
        if set(files) - {"ca"}:
            return None
        if mode == "PREFERRED":
            mode = "REQUIRED" if self._server_has_tls() and not given.extra.get("unix_socket") else "DISABLED"
        # Left to itself, it would move from a loopback port to the socket path that the server reports.
        options = {"prefer_socket": "false", "ssl-mode": mode.lower(), "ssl-ca": files.get("ca")}
        options["socket"] = given.extra.get("unix_socket")
        host = f"[{self.host}]" if ":" in self.host else self.host
        user, password, schema = (quote(part or "", safe="") for part in (self.user, given.password, given.schema))
        stated = urlencode({name: value for name, value in options.items() if value})
        return f"mysql://{user}:{password}@{host}:{self.port}/{schema}?{stated}"

    def close(self) -> None:
        if self.open:
            super().close()

    def _server_has_tls(self) -> bool:
        return bool(self.server_capabilities & CLIENT.SSL)  # type: ignore[attr-defined]

    def _request_authentication(self) -> None:
        # PyMySQL would go on in plain text.
        if self._tls.mode not in ("DISABLED", "PREFERRED") and not self._server_has_tls():
            raise RowgateError(f"{self.label} requires TLS, which the server does not offer.")
        super()._request_authentication()  # type: ignore[misc]

    def _context(self) -> ssl.SSLContext | None:
        mode, files = self._tls
        if mode == "DISABLED":
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = mode == "VERIFY_IDENTITY"
        try:
            if not mode.startswith("VERIFY"):
                context.verify_mode = ssl.CERT_NONE
            elif "ca" in files or "capath" in files:
                context.load_verify_locations(files.get("ca"), files.get("capath"))
            else:
                context.load_default_certs()
            if "cert" in files:
                context.load_cert_chain(files["cert"], files.get("key"))
            if "cipher" in files:
                context.set_ciphers(files["cipher"])
        except OSError as error:
            raise RowgateError(
                f"{self.label}: cannot use its TLS files: {error.strerror}. Check their paths."
            ) from None
        return context


def _tls(connection: Connection) -> Tls:
    """Reads both spellings: mysqlclient's `ssl` and `ssl_mode`, and Connector/Python's `ssl_*`."""
    extra = connection.extra
    try:
        stated = extra.get("ssl") or {}
        settings = dict(json.loads(stated) if isinstance(stated, str) else stated)
    except (TypeError, ValueError):
        raise RowgateError(f'{connection.label}: `ssl` takes an object, such as {{"ca": "/path/ca.pem"}}.') from None
    settings |= {name.removeprefix("ssl_"): value for name, value in extra.items() if name.startswith("ssl_")}
    files = {name: str(value) for name in _TLS_FILES if (value := settings.pop(name, None))}
    switches = {"verify_identity": "VERIFY_IDENTITY", "verify_cert": "VERIFY_CA", "disabled": "DISABLED"}
    chosen = [mode for name, mode in switches.items() if str(settings.pop(name, "")).lower() in ("true", "1")]
    implied = "VERIFY_CA" if files.keys() & {"ca", "capath"} else "REQUIRED" if files else "PREFERRED"
    mode = str(settings.pop("mode", None) or next(iter(chosen), implied)).upper()
    if settings or mode not in _MODES:
        problem = f'the TLS setting "{next(iter(settings))}"' if settings else f'the ssl_mode "{mode}"'
        raise RowgateError(f"{connection.label}: rowgate cannot honour {problem}. See its page on databases.")
    return Tls(mode, files)
