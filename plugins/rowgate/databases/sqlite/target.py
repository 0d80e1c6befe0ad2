"""Loading a SQLite file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

import apsw

from rowgate.connections import Connection
from rowgate.data import Column, Failures, Rows, Type, types
from rowgate.databases.source import distinct_names
from rowgate.databases.sqlite.rowwise import Executed, run_each, run_joined
from rowgate.databases.sqlite.session import BulkSession, comparable, explained, open_file
from rowgate.databases.sqlite.source import table_of
from rowgate.databases.sqlite.values import ROWID, store
from rowgate.databases.statement import Statement
from rowgate.databases.target import Merge, Shape, Slot, Target, cascade_error, orphans_error
from rowgate.errors import ConfigError
from rowgate.lazy import pl

_SCHEMA = "main."
_DECLARED = {"unknown": "", "integer": "INTEGER", "boolean": "INTEGER", "float": "REAL", "number": "NUMERIC"}
_MAY_REFUSE = re.compile(r"\b(AS|CHECK|CONFLICT|NULL|REFERENCES|STRICT|TRIGGER|UNIQUE|VIEW|VIRTUAL)\b", re.IGNORECASE)
_SEES_EACH_ROW = re.compile(r"\b(REFERENCES|ROLLBACK|TRIGGER|VIRTUAL|last_insert_rowid|\w*changes)\b", re.IGNORECASE)
# The page size applies only to a new file, where it makes a load a tenth quicker.
_SETTINGS = ("PRAGMA page_size = 16384", "PRAGMA foreign_keys = ON", "PRAGMA cache_size = -16384")


def connect(connection: Connection) -> Target:
    return SqliteTarget(connection)


class SqliteTarget(Target):
    dialect = "sqlite"

    def __init__(self, connection: Connection) -> None:
        self.label, self._path = connection.label, connection.path
        self._connection: apsw.Connection | None = None
        self._bulk: BulkSession | None = None
        self._children_to_check: set[tuple[str, str]] = set()

    def rows(self, sql: str, *values: str | int | None) -> list[tuple[Any, ...]]:
        if self._bulk:
            return self._bulk.rows(sql, values)
        with explained(self.label):
            return self._open().execute(sql, values).fetchall()

    @contextmanager
    def transaction(self, table: str | None, merge: Merge | None = None, *, by_write: bool = False) -> Iterator[None]:
        self.rows("BEGIN IMMEDIATE")
        try:
            if by_write and table and not self._may_refuse(table.removeprefix(_SCHEMA), merge):
                self.close()
                self._bulk = BulkSession(self._path, self.label)
                for sql in (*_SETTINGS, "BEGIN IMMEDIATE"):
                    self.rows(sql)
            yield
            self._check_children()
            self.rows("COMMIT")
        finally:
            self.close()  # which rolls back what is not committed

    def shape(self, table: str) -> Shape | None:
        if not self._path.exists():
            return None
        table = table.removeprefix(_SCHEMA)
        columns = self.rows(
            'SELECT name, type, pk, "notnull" AND dflt_value IS NULL AND NOT hidden FROM pragma_table_xinfo(?)', table
        )
        if not columns:
            return None
        indexed = self.rows(
            "SELECT i.name, i.origin, coalesce(c.name, '') FROM pragma_index_list(?) i, pragma_index_info(i.name) c"
            ' WHERE i."unique" AND NOT i.partial',
            table,
        )
        primary = frozenset(name for name, _, position, _ in columns if position)
        is_rowid = all(origin != "pk" for _, origin, _ in indexed)
        is_strict = self._is_strict(table)
        slots = (
            Slot(name, ROWID if position and is_rowid else "" if is_strict and declared.upper() == "ANY" else declared)
            for name, declared, position, _ in columns
        )
        keys = {frozenset(column for other, _, column in indexed if other == index) for index, _, _ in indexed}
        required = tuple(name for name, _, position, is_required in columns if is_required and not position)
        return Shape(table, tuple(slots), tuple((keys | {primary}) - {frozenset()}), required=required)

    def column_type(self, type: Type, *, is_key: bool = False, is_version: bool = False) -> str:
        if type.name == "decimal":
            return "NUMERIC" if type.precision <= 15 else "TEXT"
        return "BLOB" if type == types.BYTES else _DECLARED.get(type.name, "TEXT")

    def add_column(self, table: str, name: str, type: Type, merge: Merge | None) -> None:
        if self.column_type(type) in ("", "NUMERIC") and self._is_strict(table.removeprefix(_SCHEMA)):
            self.rows(f"ALTER TABLE {self.quote_table(table)} ADD COLUMN {self.quote(name)} ANY")
        else:
            super().add_column(table, name, type, merge)

    def misfits(self, column: Column, slot: Slot) -> pl.Series:
        return store(column, slot.declared).misfits

    def write(self, shape: Shape, columns: Mapping[Slot, Column], merge: Merge | None) -> Failures:
        bound = _Bound()
        names = [slot.name for slot in columns]
        values = ", ".join(bound.add(column, slot.declared) for slot, column in columns.items())
        key = {slot: column for slot, column in columns.items() if merge and slot.name in merge.key}
        lacking = shape.lacking(names) if key else []
        for name in lacking:
            own = ", ".join(bound.add(column, slot.declared) for slot, column in key.items())
            values += f", {self.lookup(shape, name, [slot.name for slot in key])}{own}))"
        # OR ABORT overrides a table's own ON CONFLICT, which could drop a row unseen. Where no row can be refused,
        # OR FAIL spares SQLite the journal of each statement.
        sql = (
            f"INSERT OR {'FAIL' if self._bulk else 'ABORT'} INTO {self.quote(shape.name)} AS stored "
            f"({self.listed(names + lacking)}) VALUES ({values})"
            f"{self.on_conflict(names, merge, 'rowgate_comparable({})')}"
        )
        return self._run(sql, bound)

    def execute(
        self,
        statement: Statement,
        rows: Rows,
        slots: Mapping[int, Slot],
        returned: Callable[[Rows], None] | None = None,
    ) -> Failures:
        bound = _Bound()
        declared = {start: slot.declared for start, slot in slots.items()}
        sql = statement.render(lambda token: bound.add(rows.field(token.name), declared.get(token.start, "")))
        with explained(self.label):
            result = self._joined(Statement(sql, self.dialect), bound) or run_each(
                self._open(), sql, bound.rows(len(rows)), is_script=statement.is_script
            )
        if returned:
            for names, alike in groupby(result.returned, lambda part: part.names):
                columns = dict.fromkeys(distinct_names((name, None) for name in names), types.UNKNOWN)
                returned(table_of(columns, [row for part in alike for row in part.rows]))
        return result.failures

    def run_script(self, sql: str) -> None:
        def authorize(action: int, verb: str | None, *_: object) -> int:
            if action == apsw.SQLITE_TRANSACTION:
                raise ConfigError(f"{self.label}: `before` runs in the load's transaction. Remove {verb}.")
            return apsw.SQLITE_OK

        connection = self._open()
        connection.authorizer = authorize
        try:
            self.rows(sql)
        finally:
            connection.authorizer = None

    def delete(self, shape: Shape, matching: Mapping[Slot, Column] | None) -> None:
        children = self.rows(
            "SELECT DISTINCT t.name, k.on_delete FROM sqlite_master t, pragma_foreign_key_list(t.name) k"
            " WHERE t.type = 'table' AND k.\"table\" = ? COLLATE NOCASE",
            shape.name,
        )
        for child, action in children:
            is_own = child.lower() == shape.name.lower() and matching is None
            if action not in ("NO ACTION", "RESTRICT") and not is_own and self._has_rows(child):
                raise cascade_error(self.label, shape.name, child)
            self._children_to_check.add((child, shape.name))
        # Other tables may point at rows that are about to come back, so they are checked before the commit instead.
        self.rows("PRAGMA defer_foreign_keys = ON")
        if matching is None:
            self.rows(f"DELETE FROM {self.quote(shape.name)}")
        else:
            self._delete_matching(shape, matching)
        self.rows("PRAGMA defer_foreign_keys = OFF")

    def quote_table(self, name: str) -> str:
        return self.quote(name.removeprefix(_SCHEMA))

    def close(self) -> None:
        bulk, connection, self._bulk, self._connection = self._bulk, self._connection, None, None
        if bulk:
            bulk.close()
        if connection:
            connection.close(force=True)

    def _open(self) -> apsw.Connection:
        if self._connection is None:
            with suppress(OSError):  # opening says what is wrong
                self._path.parent.mkdir(parents=True, exist_ok=True)
            connection = open_file(self._path, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE)
            self._connection = connection
            connection.create_scalar_function("rowgate_comparable", lambda *one: comparable(one[0], self.zone), 1)
            connection.execute("; ".join(_SETTINGS))
        return self._connection

    def _may_refuse(self, table: str, merge: Merge | None) -> bool:
        if merge and merge.version:  # its comparison is a Python function, which ADBC cannot call
            return True
        schema = self.rows("SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND sql NOT NULL", table)
        shape = self.shape(table)
        own_key = {name.lower() for name in merge.key} if merge else set()
        other_keys = [key for key in (shape.unique_keys if shape else ()) if set(map(str.lower, key)) != own_key]
        return bool(other_keys) or any(_MAY_REFUSE.search(sql) for (sql,) in schema)

    def _joined(self, insert: Statement, bound: _Bound) -> Executed | None:
        """None unless one INSERT of many rows did just what many of one row would."""
        span = insert.row_of_values
        if not span or not insert.find("RETURNING") or not bound.parts or not len(bound.parts[0]):
            return None
        schema = self.rows("SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE", insert.table)
        if not schema or any(_SEES_EACH_ROW.search(sql or "") for (sql,) in [*schema, (insert.text,)]):
            return None
        parts = insert.text[: span[0]], insert.text[span[0] : span[1]], insert.text[span[1] :]
        return None if "?" in parts[2] else run_joined(self._open(), parts, list(bound.rows(0)))

    def _run(self, sql: str, bound: _Bound) -> Failures:
        if self._bulk:
            self._bulk.write(sql, pl.DataFrame(bound.parts))
            return Failures()
        with explained(self.label):
            return run_each(self._open(), sql, bound.rows(0)).failures

    def _delete_matching(self, shape: Shape, matching: Mapping[Slot, Column]) -> None:
        """Through a table of the values, so that a target with no index on them is scanned only once."""
        bound, names = _Bound(), [self.quote(slot.name) for slot in matching]
        values = ", ".join(bound.add(column, slot.declared) for slot, column in matching.items())
        table, listed = self.quote(shape.name), ", ".join(names)
        self.rows(f"CREATE TEMP TABLE _rowgate_by AS SELECT {listed} FROM {table} LIMIT 0")
        self._run(f"INSERT INTO _rowgate_by VALUES ({values})", bound)
        self.rows(f"CREATE INDEX temp._rowgate_by_values ON _rowgate_by ({listed})")
        self.rows(f"DELETE FROM {table} WHERE ({listed}) IN _rowgate_by")
        if any(column.absent.any() for column in matching.values()):
            same = " AND ".join(f"own.{name} IS {table}.{name}" for name in names)
            self.rows(f"DELETE FROM {table} WHERE EXISTS (SELECT 1 FROM _rowgate_by own WHERE {same})")
        self.rows("DROP TABLE _rowgate_by")

    def _is_strict(self, table: str) -> bool:
        return bool(self.rows("SELECT 1 FROM pragma_table_list(?) WHERE strict", table))

    def _has_rows(self, table: str) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.quote(table)} LIMIT 1"))

    def _check_children(self) -> None:
        for child, parent in sorted(self._children_to_check):
            orphan = "SELECT 1 FROM pragma_foreign_key_check(?) WHERE parent = ? COLLATE NOCASE LIMIT 1"
            if self.rows(orphan, child, parent):
                raise orphans_error(self.label, parent, child)


class _Bound:
    """The parameters of one statement. A column of mixed kinds takes one for each storage class."""

    def __init__(self) -> None:
        self.parts: list[pl.Series] = []

    def add(self, column: Column, declared: str) -> str:
        parts = store(column, declared).parts
        self.parts += [part.alias(str(n)) for n, part in enumerate(parts, len(self.parts))]
        return "?" if len(parts) == 1 else f"coalesce({', '.join('?' * len(parts))})"

    def rows(self, height: int) -> Iterator[tuple[Any, ...]]:
        """`height` counts the rows of a statement that binds nothing."""
        return zip(*(part.to_list() for part in self.parts), strict=True) if self.parts else iter([()] * height)
