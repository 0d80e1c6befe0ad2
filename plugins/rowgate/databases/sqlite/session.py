"""A connection to a SQLite file, through either of two drivers.

apsw says which row a constraint refused. ADBC takes Arrow columns and is twice as fast, but cannot. Each links its
own SQLite, and two copies in one process break each other's locks, so a file is open in only one at a time.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

import apsw

from rowgate import limits
from rowgate.data import Failures, Rows, types
from rowgate.data.times import instant
from rowgate.databases.schema import StoredColumn
from rowgate.databases.sqlite.rowwise import run_each
from rowgate.databases.sqlite.values import Bound, batches_of, from_tagged, tagged
from rowgate.databases.writer import CONFUSED_KEY
from rowgate.errors import ConfigError, RowgateError, TransientError, database_error
from rowgate.lazy import pl
from rowgate.limits import lock_seconds
from rowgate.waiting import check_stop

_TRANSIENT = ("database is locked", "disk is full", "disk I/O error")
# The page size applies only to a new file, where it makes a load a tenth quicker.
_SETTINGS = ("PRAGMA page_size = 16384", "PRAGMA foreign_keys = ON", "PRAGMA cache_size = -16384")
_STEPS_BETWEEN_CHECKS = 1_000_000
_ADVICE = {
    "database is locked": "Another program is using the file. Try again when it is done.",
    "disk is full": "Free some space and try again.",
    "unable to open": "Check that the path exists and that this user may use it.",
    "not a database": "Check the path.",
    "readonly database": "Let this user write to the file and its folder, and give the connection no `mode=ro`.",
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

    # Both handlers are Python, so that Ctrl-C, SIGTERM and Airflow's timeout can end a wait or a long statement.
    def wait(attempts: int) -> bool:
        nonlocal waiting_since
        check_stop()
        waiting_since = waiting_since if attempts else time.monotonic()
        if time.monotonic() - waiting_since >= lock_seconds():
            # Told to give up, SQLite would keep a page that it wanted to spill, and wait anew for the next.
            raise apsw.BusyError("database is locked")
        time.sleep(min(0.002 * (attempts + 1), 0.1))
        return True

    connection.set_busy_handler(wait)
    connection.set_progress_handler(lambda: bool(check_stop()), _STEPS_BETWEEN_CHECKS)  # type: ignore[func-returns-value]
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


def _refuse_key(column: Any) -> None:
    raise apsw.ConstraintError(f"{CONFUSED_KEY}: {column}")


def bindable(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(" ")
    if isinstance(value, Decimal):
        return float(value)
    return str(value) if isinstance(value, int) and value.bit_length() > 63 else value


class Driver(ABC):
    finds_refused_rows: ClassVar[bool]

    def __init__(self, label: str) -> None:
        self._label = label

    @abstractmethod
    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def select(self, columns: Mapping[StoredColumn, str], rest: str) -> Iterator[Rows]:
        """`columns` has the SQL of each, and `rest` begins with FROM."""

    @abstractmethod
    def write(self, sql: str, bound: Bound) -> Failures: ...

    @abstractmethod
    def begin(self) -> None: ...

    def commit(self) -> None:
        self.rows("COMMIT")

    @abstractmethod
    def close(self) -> None:
        """Rolls back what is not committed."""


class RowDriver(Driver):
    """apsw."""

    finds_refused_rows = True

    def __init__(self, path: Path, label: str, zone: ZoneInfo, flags: int) -> None:
        super().__init__(label)
        with suppress(OSError):  # opening says what is wrong
            if flags & apsw.SQLITE_OPEN_CREATE:
                path.parent.mkdir(parents=True, exist_ok=True)
        with explained(label):
            self.connection = open_file(path, flags)
            self.connection.create_scalar_function("rowgate_refuse_key", lambda *one: _refuse_key(one[0]), 1)
            self.connection.create_scalar_function("rowgate_comparable", lambda *one: comparable(one[0], zone), 1)
            self.connection.execute("; ".join(_SETTINGS))

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with explained(self._label):
            return self.connection.execute(sql, values).fetchall()

    def select(self, columns: Mapping[StoredColumn, str], rest: str) -> Iterator[Rows]:
        with explained(self._label):
            cursor = self.connection.execute(f"SELECT {', '.join(columns.values())} {rest}")
            yield from filter(len, batches_of(cursor, {stored.name: types.UNKNOWN for stored in columns}))

    def write(self, sql: str, bound: Bound) -> Failures:
        with explained(self._label):
            return run_each(self.connection, sql, bound.rows(0)).failures

    def run_script(self, sql: str) -> None:
        def authorize(action: int, verb: str | None, *_: object) -> int:
            if action == apsw.SQLITE_TRANSACTION:
                raise ConfigError(f"{self._label}: `before` runs in the load's transaction. Remove {verb}.")
            return apsw.SQLITE_OK

        self.connection.authorizer = authorize
        try:
            self.rows(sql)
        finally:
            self.connection.authorizer = None

    def begin(self) -> None:
        self.rows("BEGIN IMMEDIATE")

    def has_readers(self) -> bool:
        """Waits for any other writer, and then tells whether a reader would hold up a commit. Close it after."""
        self.rows("BEGIN IMMEDIATE; ROLLBACK")
        self.connection.set_busy_handler(None)
        try:
            self.connection.execute("BEGIN EXCLUSIVE; ROLLBACK")
        except apsw.BusyError:
            return True
        return False

    def close(self) -> None:
        self.connection.close(force=True)


class BulkDriver(Driver):
    """ADBC, by its low-level classes: its DB-API layer imports pandas where that is installed."""

    finds_refused_rows = False

    def __init__(self, path: Path, label: str, *, checks_keys: bool) -> None:
        import adbc_driver_manager
        import adbc_driver_sqlite

        super().__init__(label)
        self._adbc, self._checks_keys = adbc_driver_manager, checks_keys
        with self._explained():
            self._database = adbc_driver_sqlite.connect(path.as_uri())
            self._connection = adbc_driver_manager.AdbcConnection(self._database)

    def rows(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        dtypes = (pl.Int64 if isinstance(value, int) else pl.String for value in values)
        given = [pl.Series(str(n), [values[n]], dtype) for n, dtype in enumerate(dtypes)]
        with self._statement(sql, given) as statement:
            if not sql.lstrip().startswith(("SELECT", "PRAGMA")):
                statement.execute_update()
                return []
            return pl.DataFrame(statement.execute_query()[0]).rows()

    def select(self, columns: Mapping[StoredColumn, str], rest: str) -> Iterator[Rows]:
        import pyarrow as pa

        names = [stored.name for stored in columns]
        listed = ", ".join(f"{tagged(sql, stored)} AS c{n}" for n, (stored, sql) in enumerate(columns.items()))
        with self._statement(f"SELECT {listed} {rest}", []) as statement:
            statement.set_options(**{"adbc.sqlite.query.batch_rows": str(limits.batch_rows())})
            for batch in pa.RecordBatchReader.from_stream(statement.execute_query()[0]):
                if (frame := pl.DataFrame(batch)).height:
                    yield Rows(dict(zip(names, map(from_tagged, frame), strict=True)), frame.height)

    def write(self, sql: str, bound: Bound) -> Failures:
        with self._statement(sql, bound.parts) as statement:
            statement.execute_update()
        return Failures()

    def begin(self) -> None:
        """Keys that this very load makes need no second check, for which SQLite would journal each row."""
        self._when_unlocked(*_SETTINGS, f"PRAGMA foreign_keys = {int(self._checks_keys)}", "BEGIN IMMEDIATE")

    def commit(self) -> None:
        self._when_unlocked("COMMIT")

    def _when_unlocked(self, *statements: str) -> None:
        """Waits in short spells, so that a signal can end the wait.

        No other statement waits. If a reader comes before the first pages are spilled, they stay in memory.
        """
        deadline = time.monotonic() + lock_seconds()
        while True:
            try:
                for sql in ("PRAGMA busy_timeout = 50", *statements, "PRAGMA busy_timeout = 0"):
                    self.rows(sql)
                return
            except TransientError as error:
                check_stop()
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise

    def close(self) -> None:
        self._connection.close()
        self._database.close()

    @contextmanager
    def _statement(self, sql: str, values: Sequence[pl.Series]) -> Iterator[Any]:
        with self._explained(), self._adbc.AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            if values:
                statement.bind_stream(pl.DataFrame(values))
            yield statement

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._adbc.Error as error:
            raise failure(self._label, error) from None
