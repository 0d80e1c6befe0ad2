"""A connection to a SQLite file, through either of two drivers.

apsw says which row a constraint refused. ADBC takes Arrow columns and is twice as fast, but cannot. Each links its
own SQLite, and two copies in one process break each other's locks, so a file is open in only one at a time.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import apsw

from rowgate.data.times import instant
from rowgate.errors import RowgateError, database_error
from rowgate.lazy import pl
from rowgate.limits import lock_seconds

_TRANSIENT = ("database is locked", "disk is full", "disk I/O error")
_ADVICE = {
    "database is locked": "Another program is using the file. Try again when it is done.",
    "disk is full": "Free some space and try again.",
    "unable to open": "Check that the path exists and that this user may use it.",
    "not a database": "Check the path.",
    "readonly database": "Let this user write to the file and its folder.",
    "number of bindings": "Write each placeholder as :name, and none in `before`.",
    "generated column": "Leave that field out of the mapping.",
}


def failure(label: str, error: Exception) -> RowgateError:
    text = str(error)
    advice = next((advice for sign, advice in _ADVICE.items() if sign in text), "Check the SQL and the table.")
    return database_error(label, text, advice, is_transient=any(sign in text for sign in _TRANSIENT))


@contextmanager
def explained(label: str) -> Iterator[None]:
    try:
        yield
    except apsw.Error as error:
        raise failure(label, error) from None
    except UnicodeDecodeError:
        raise RowgateError(f"{label}: a text value is not UTF-8. Select that column as CAST(… AS BLOB).") from None


def open_file(path: Path, flags: int) -> apsw.Connection:
    connection = apsw.Connection(str(path), flags=flags)
    waiting_since = 0.0

    def wait(attempts: int) -> bool:  # in Python, so that Ctrl-C and Airflow's timeout can end the wait
        nonlocal waiting_since
        waiting_since = waiting_since if attempts else time.monotonic()
        time.sleep(min(0.002 * (attempts + 1), 0.1))
        return time.monotonic() - waiting_since < lock_seconds()

    connection.set_busy_handler(wait)
    return connection


def comparable(value: Any, zone: ZoneInfo) -> int | float | None:
    """A number that orders as the stored number or time does."""
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else None
    for number in (int, float):
        try:
            return number(value)
        except ValueError:
            continue
    moment = instant(value, zone)
    return round(moment.timestamp() * 1e6) if moment else None


def bindable(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(" ")
    if isinstance(value, Decimal):
        return float(value)
    return str(value) if isinstance(value, int) and value.bit_length() > 63 else value


class BulkSession:
    """The ADBC driver, by its low-level classes: its DB-API layer imports pandas where that is installed."""

    def __init__(self, path: Path, label: str) -> None:
        import adbc_driver_manager
        import adbc_driver_sqlite

        self._adbc, self._label = adbc_driver_manager, label
        self._database = adbc_driver_sqlite.connect(path.as_uri())
        self._connection = adbc_driver_manager.AdbcConnection(self._database)
        self.rows(f"PRAGMA busy_timeout = {int(lock_seconds() * 1000)}")

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        frame = pl.DataFrame(
            [
                pl.Series(str(n), [value], pl.Int64 if isinstance(value, int) else pl.String)
                for n, value in enumerate(values)
            ]
        )
        with self._statement(sql, frame) as statement:
            if not sql.startswith(("SELECT", "PRAGMA")):
                statement.execute_update()
                return []
            stream, _ = statement.execute_query()
            return pl.DataFrame(stream).rows()

    def write(self, sql: str, frame: pl.DataFrame) -> None:
        with self._statement(sql, frame) as statement:
            statement.execute_update()

    def close(self) -> None:
        self._connection.close()
        self._database.close()

    @contextmanager
    def _statement(self, sql: str, frame: pl.DataFrame) -> Iterator[Any]:
        try:
            with self._adbc.AdbcStatement(self._connection) as statement:
                statement.set_sql_query(sql)
                if frame.width:
                    statement.bind_stream(frame)
                yield statement
        except self._adbc.Error as error:
            raise failure(self._label, error) from None
