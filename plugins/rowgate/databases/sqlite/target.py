"""Loading a SQLite file."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import apsw

from rowgate.connections import Connection
from rowgate.data import Column, Failures, Rows, Type, types
from rowgate.databases.schema import Link, Merge, StoredColumn, TableName, TableSchema, TableSpec, Widening
from rowgate.databases.source import distinct_names
from rowgate.databases.sqlite.alter import CHECK_KEYS, DEFER_KEYS, SqliteForeignKeyBuilder, SqliteWideningPlanner
from rowgate.databases.sqlite.catalog import SqliteCatalog
from rowgate.databases.sqlite.matching import matching
from rowgate.databases.sqlite.rowwise import Executed, run_each, run_ignoring, run_joined
from rowgate.databases.sqlite.session import BulkDriver, Driver, RowDriver, explained
from rowgate.databases.sqlite.values import ROWID, Bound, identity, rows_of, store
from rowgate.databases.sqlite.writer import SqliteWriter
from rowgate.databases.statement import Statement, passes_over_repeats
from rowgate.databases.target import Target, Transaction
from rowgate.databases.writer import Writer
from rowgate.errors import RowgateError, TransientError
from rowgate.lazy import pl
from rowgate.limits import lock_seconds

_DECLARED = {"unknown": "", "integer": "INTEGER", "boolean": "INTEGER", "float": "REAL", "number": "NUMERIC"}
_MODES = {
    "ro": apsw.SQLITE_OPEN_READONLY,
    "rw": apsw.SQLITE_OPEN_READWRITE,
    "rwc": apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE,
}
_IGNORES = re.compile(r"\bIGNORE\b", re.IGNORECASE)
_MAY_REFUSE = re.compile(r"\b(AS|CHECK|COLLATE|CONFLICT|NULL|STRICT|TRIGGER|UNIQUE|VIEW|VIRTUAL)\b", re.IGNORECASE)
_SEES_EACH_ROW = re.compile(r"\b(REFERENCES|ROLLBACK|TRIGGER|VIRTUAL|last_insert_rowid|\w*changes)\b", re.IGNORECASE)
# Two drivers cannot see each other's locks within one process, so its threads take turns at a file.
_TURNS: WeakValueDictionary[Path, threading.RLock] = WeakValueDictionary()


def connect(connection: Connection) -> Target:
    return SqliteTarget(connection)


class SqliteTarget(Target):
    dialect = "sqlite"
    catalog: SqliteCatalog

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.label)
        self._path, self._mode = connection.path, connection.extra.get("mode", "rwc")
        if self._mode not in _MODES:
            raise RowgateError(f'{self.label}: rowgate cannot honour the mode "{self._mode}". Use ro, rw or rwc.')
        self._driver: Driver | None = None
        self.catalog = SqliteCatalog(self._path, self.rows)
        self._turn, self._has_turn = _TURNS.setdefault(self._path.resolve(), threading.RLock()), False

    @property
    def driver(self) -> Driver:
        if self._driver is None:
            if not (self._has_turn or self._turn.acquire(timeout=lock_seconds())):
                raise TransientError(f"{self.label}: another thread is loading it. Try again when that is done.")
            self._has_turn = True
            self._driver = RowDriver(self._path, self.label, self.zone, _MODES[self._mode])
        return self._driver

    def rows(self, sql: str, *values: str | int | None) -> list[tuple[Any, ...]]:
        return self.driver.rows(sql, values)

    def _select(self, table: TableSchema, columns: Sequence[StoredColumn], where: str) -> Iterator[Rows]:
        quoted = {stored: self.quote(stored.name) for stored in columns}
        return self.driver.select(quoted, f"FROM {self.quote_table(table.name)} WHERE {where}")

    def matching(self, table: TableSchema, values: Mapping[StoredColumn, Column]) -> Iterator[str]:
        return matching(self, self.driver, table, values)

    def transaction(self, tables: Mapping[TableName, Merge | None], *, by_writers: bool = False) -> Transaction:
        if self._mode == "ro":
            raise RowgateError(f"{self.label} is read-only. To write to it, remove its `mode=ro`.")
        if by_writers and not self.may_refuse(tables) and isinstance(driver := self.driver, RowDriver):
            # ADBC would not see a lock that this very process holds, and cannot wait for a reader in mid-write.
            has_keys, has_readers = self.catalog.has_foreign_keys(), driver.has_readers()
            driver.close()
            self._driver = None if has_readers else BulkDriver(self._path, self.label, checks_keys=has_keys)
        return SqliteTransaction(self, tables)

    def column_type(self, type: Type, *, is_key: bool = False, is_version: bool = False) -> str:
        if type.name == "decimal":
            return "NUMERIC" if type.precision <= 15 else "TEXT"
        return "BLOB" if type == types.BYTES else _DECLARED.get(type.name, "TEXT")

    def definition(self, spec: TableSpec, name: str) -> str:
        if self.column_type(spec.columns[name]) in ("", "NUMERIC") and self.catalog.is_strict(spec.name):
            return f"{self.quote(name)} ANY"
        return super().definition(spec, name)

    def holds_only_integers(self, stored: StoredColumn) -> bool:
        return stored.declared == ROWID

    def misfits(self, column: Column, stored: StoredColumn) -> pl.Series:
        return store(column, stored.declared).misfits

    def identity(self, column: Column, stored: StoredColumn) -> pl.Series:
        return identity(column, stored)

    def execute(
        self,
        statement: Statement,
        rows: Rows,
        stored_columns: Mapping[int, StoredColumn],
        returned: Callable[[Rows], None] | None = None,
        passed_over: Callable[[int], None] | None = None,
    ) -> Failures:
        bound, driver = Bound(), self.driver
        assert isinstance(driver, RowDriver)
        declared = {start: stored.declared for start, stored in stored_columns.items()}
        sql = statement.render(lambda token: bound.add(rows.field(token.name), declared.get(token.start, "")))
        rendered = Statement(sql, self.dialect)
        schema = self.catalog.definitions(statement.table) if statement.table else []
        # A table's own ON CONFLICT IGNORE, or a trigger's RAISE(IGNORE), drops rows as well.
        table_ignores = any(map(_IGNORES.search, schema)) and not statement.find("DO", "UPDATE")
        with explained(self.label):
            if passed_over and (passes_over_repeats(statement) or table_ignores):
                into_table = any(text.startswith("CREATE TABLE") for text in schema)
                values = list(bound.rows(len(rows)))
                result, repeats = run_ignoring(driver.connection, rendered, values, into_table=into_table)
                passed_over(repeats)
            else:
                result = self._joined(driver, rendered, bound, schema) or run_each(
                    driver.connection, sql, bound.rows(len(rows)), is_script=statement.is_script
                )
        if returned:
            for names, alike in groupby(result.returned, lambda part: part.names):
                columns = dict.fromkeys(distinct_names((name, None) for name in names), types.UNKNOWN)
                returned(rows_of(columns, [row for part in alike for row in part.rows]))
        return result.failures

    def close(self) -> None:
        driver, self._driver = self._driver, None
        self.catalog.forget()
        if driver:
            driver.close()
        if self._has_turn:
            self._has_turn = False
            self._turn.release()

    def may_refuse(self, tables: Mapping[TableName, Merge | None]) -> bool:
        """Whether a writer of one of these tables needs the driver that can say which row was refused.

        The load itself keeps out a row that lacks its parent in another of its tables.
        """
        loaded = set(map(self.catalog.canonical, tables))
        for table, merge in tables.items():
            if merge and merge.version:  # its comparison is a Python function, which ADBC cannot call
                return True
            own_key = {name.lower() for name in merge.key} if merge else set()
            if (described := self.catalog.describe(table)) and (
                any(set(map(str.lower, key)) != own_key for key in described.unique_keys)
                or any(
                    key.is_self_reference or self.catalog.canonical(key.parent) not in loaded
                    for key in described.foreign_keys
                )
                or any(map(_MAY_REFUSE.search, self.catalog.definitions(table)))
            ):
                return True
        return False

    def _joined(self, driver: RowDriver, insert: Statement, bound: Bound, schema: list[str]) -> Executed | None:
        """None unless one INSERT of many rows did just what many of one row would."""
        span = insert.row_of_values
        if not span or not insert.find("RETURNING") or not bound.parts or not len(bound.parts[0]):
            return None
        if not schema or any(map(_SEES_EACH_ROW.search, [*schema, insert.text])):
            return None
        parts = insert.text[: span[0]], insert.text[span[0] : span[1]], insert.text[span[1] :]
        return None if "?" in parts[2] else run_joined(driver.connection, parts, list(bound.rows(0)))


class SqliteTransaction(Transaction):
    widening_drops_foreign_keys = adds_foreign_keys_to_filled_tables = False
    _foreign_key_checks = DEFER_KEYS, CHECK_KEYS
    _target: SqliteTarget

    def __init__(self, target: SqliteTarget, tables: Mapping[TableName, Merge | None]) -> None:
        super().__init__(target, tables)
        self._merges = tables

    def add_foreign_keys(self, links: Sequence[Link], unindexed: Sequence[Link] = ()) -> list[Link]:
        return SqliteForeignKeyBuilder(self._target, self, self._target.catalog).add(links, unindexed)

    def plan_widening(self, table: TableSchema, stored: StoredColumn, type: Type) -> Widening | None:
        return SqliteWideningPlanner(self._target, table, stored, type, self._target.catalog).plan()

    def _run_script(self, sql: str) -> None:
        assert isinstance(self._target.driver, RowDriver)
        self._target.driver.run_script(sql)

    def _writer(self, table: TableSchema, merge: Merge | None) -> Writer:
        return SqliteWriter(self._target, table, merge, self._target.driver)

    def _begin(self) -> None:
        target = self._target
        target.driver.begin()
        if not target.driver.finds_refused_rows and target.may_refuse(self._merges):
            raise TransientError(f"{target.label}: a table was altered while this load waited for it. Try again.")

    def _commit(self) -> None:
        self._target.driver.commit()

    def _end(self, *, is_committed: bool) -> None:
        self._target.close()
