"""Loading MySQL or MariaDB, by INSERTs of many rows whose literals polars renders.

LOAD DATA LOCAL is off on most servers, and turns the errors of a strict server into warnings.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from typing import Any

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE
from pymysql.converters import encoders

from rowgate.connections import Connection
from rowgate.data import Column, Rows, Type
from rowgate.data.series import join
from rowgate.databases import ledger
from rowgate.databases.mysql import capacities, catalog
from rowgate.databases.mysql.columns import from_text
from rowgate.databases.mysql.refusals import KEY_GUARD, refusal
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.mysql.transaction import Transaction
from rowgate.databases.server.capacity import Capacity
from rowgate.databases.server.refusals import Refusal
from rowgate.databases.server.target import ForeignKey, Returned, ServerTarget
from rowgate.databases.statement import Statement
from rowgate.databases.target import Merge, Shape, Slot, Target
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.limits import lock_seconds

_MODES = {"STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO", "NO_ENGINE_SUBSTITUTION", "ERROR_FOR_DIVISION_BY_ZERO"}
_UNWANTED_MODES = {"", "NO_BACKSLASH_ESCAPES", "EMPTY_STRING_IS_NULL", "ORACLE", "MAXDB"}
_INTEGERS = (FIELD_TYPE.TINY, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG)  # other values stay the server's text
_LOOKUP_BYTES = 8192  # the server opens the table once more for each subquery of a statement


def connect(connection: Connection) -> Target:
    return MysqlTarget(connection)


class MysqlTarget(ServerTarget):
    dialect = "mysql"
    _sends_singly = True

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.label)
        conversions: dict[Any, Any] = {**encoders, **dict.fromkeys(_INTEGERS, int)}
        self._session = MysqlSession(connection, autocommit=True, conv=conversions, client_flag=CLIENT.MULTI_STATEMENTS)
        self._transaction = Transaction(self._session)
        self._layouts: dict[str, catalog.MysqlShape] = {}
        self._loaded: str | None = None
        self._writing: tuple[catalog.MysqlShape | None, tuple[str, ...]] = (None, ())  # the table, and its guarded key
        self._referred: set[tuple[str, ForeignKey]] = set()
        self._looks_up = False
        modes, self._packet, log = self._session.rows("SELECT @@sql_mode, @@max_allowed_packet, @@binlog_format")[0]
        wait = max(math.ceil(lock_seconds()), 1)
        self.rows(
            "SET sql_mode = ?, explicit_defaults_for_timestamp = ON, sql_safe_updates = OFF, completion_type = 0,"
            " sql_select_limit = 18446744073709551615, innodb_lock_wait_timeout = ?, lock_wait_timeout = ?",
            ",".join(set(modes.split(",")) - _UNWANTED_MODES | _MODES),
            wait,
            wait,
        )
        if log != "STATEMENT":  # which forbids it. With no gap locks, loads of different tables never meet.
            self._run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")

    @contextmanager
    def transaction(self, table: str | None, merge: Merge | None = None, *, by_write: bool = False) -> Iterator[None]:
        self._transaction, self._loaded, self._referred = Transaction(self._session), table, set()
        try:
            if table is not None:
                self._lock(table)
            self._run("SET autocommit = 0")  # unlike BEGIN, this outlasts DDL
            self._require_rollback()
            yield
            self._check_references()
        except BaseException:
            self._transaction.undo()
            raise
        else:
            self._run("COMMIT")
        finally:
            with suppress(RowgateError):
                self._run("ROLLBACK; SET autocommit = 1; DO RELEASE_ALL_LOCKS()")

    def shape(self, table: str) -> catalog.MysqlShape | None:
        if layout := catalog.layout(self._session, table):
            self._layouts[table] = layout
        return layout

    def create(self, table: str, types: Mapping[str, Type], merge: Merge | None) -> None:
        super().create(table, types, merge)
        if table == ledger.TABLE:
            self.rows("DO RELEASE_LOCK(?)", self._lock_name(table))
        else:
            self._transaction.created.append(self.quote_table(table))

    def misfits(self, column: Column, slot: Slot) -> pl.Series:
        """MariaDB takes a null in a NOT NULL TIMESTAMP column for the present time."""
        misfits = super().misfits(column, slot)
        return misfits | column.absent if slot.declared.endswith(" not null") else misfits

    def run_script(self, sql: str) -> None:
        self._transaction.run_script(sql)
        self._run("SET NAMES utf8mb4, time_zone = '+00:00'")  # which the literals of the rows rest on
        self._require_rollback()

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def close(self) -> None:
        self._session.close()

    def _define(self, sql: str) -> None:
        self._transaction.define(f"{sql} ENGINE=InnoDB ROW_FORMAT=DYNAMIC" if sql.startswith("CREATE") else sql)

    def _definition(self, table: str, name: str, type: Type, merge: Merge | None) -> str:
        definition, key = super()._definition(table, name, type, merge), merge.key if merge else ()
        is_text = definition.endswith(("TEXT", f"CHAR({capacities.KEY_WIDTH})"))
        if name in key and definition.endswith(f"({capacities.KEY_WIDTH})"):
            definition = f"{definition.rpartition('(')[0]}({capacities.KEY_WIDTH // len(key)})"
        if is_text and (name in key or table == ledger.TABLE):  # so that `a`, `A` and `a ` are three keys
            return f"{definition} COLLATE {self._session.exact_collation}"
        return f"{definition} CHARACTER SET utf8mb4" if is_text and not self._is_utf8mb4() else definition

    def _is_utf8mb4(self) -> bool:
        return self._run("SELECT @@character_set_database") == [("utf8mb4",)]

    def _run(self, sql: str) -> list[tuple[Any, ...]]:
        if too_long := self._too_long(sql):
            raise RowgateError(f"{self.label}: {too_long.reason}. Raise that setting.")
        return self._session.rows(sql)

    def _attempt(self, sql: str, results: list[Returned], *, is_script: bool = False) -> Refusal | None:
        if too_long := self._too_long(sql):
            return too_long
        with self._session.explained():
            try:
                results += map(
                    Returned._make, self._session.results(f"SAVEPOINT rowgate_row; {sql}" if is_script else sql)
                )
            except pymysql.MySQLError as error:
                if len(error.args) != 2 or (refused := refusal(*error.args[:2], *self._writing)) is None:
                    raise
                if is_script and not self._undo_row():
                    raise
                return refused
        return None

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

    def _room(self) -> int:
        return min(_LOOKUP_BYTES if self._looks_up else super()._room(), int(self._packet) // 2)

    def _try_lock(self, table: str) -> bool:
        return self.rows("SELECT GET_LOCK(?, ?)", self._lock_name(table), math.ceil(lock_seconds())) == [(1,)]

    def _lock_name(self, table: str) -> str:
        """Locks are server-wide, and a name may have 64 characters."""
        full_name = table if "." in table else f"{self._run('SELECT DATABASE()')[0][0]}.{table}"
        return f"rowgate {sha256(full_name.lower().encode()).hexdigest()[:40]}"

    def _declared(self, type: Type, *, is_key: bool) -> str | None:
        return capacities.declared(type, is_key=is_key)

    def _capacity(self, slot: Slot) -> Capacity:
        return capacities.capacity(slot.declared, self.zone, is_mariadb=self._session.is_mariadb)

    def _literal(self, value: str | int | None) -> str:
        return str(self._session.escape(value))

    def _quoted(self, text: pl.Series) -> pl.Series:
        return join("'", text.str.replace_many(["\\", "'", "\0"], ["\\\\", "''", "\\0"]), "'")

    def _blobs(self, hex: pl.Series) -> pl.Series:
        return join("x'", hex, "'")

    def _write(self, shape: Shape, columns: Mapping[Slot, Column], merge: Merge | None) -> dict[int, Refusal]:
        layout, names = self._layouts[shape.name], [slot.name for slot in columns]
        literals = [self._literals(column, slot) for slot, column in columns.items()]
        lacking = shape.lacking(names) if merge else []
        self._looks_up = bool(lacking)
        if merge and lacking:
            own = join(*(literals[names.index(name)] for name in merge.key), separator=",")
            literals += [join(self.lookup(shape, name, merge.key), own, "))") for name in lacking]
        is_guarded = merge is not None and len(layout.indexes) > 1
        self._writing = (layout, merge.key if merge and is_guarded else ())
        head = f"INSERT INTO {self.quote_table(shape.name)} ({self.listed(names + lacking)}) VALUES "
        tail = self._on_duplicate(names, merge, is_guarded=is_guarded) if merge else ""
        rows = join("(", join(*literals, separator=","), ")")
        return self._sift(rows, partial(self._send_as_one, head, tail, []), {})

    def _on_duplicate(self, names: Sequence[str], merge: Merge, *, is_guarded: bool) -> str:
        key = list(map(self.quote, merge.key))
        same_key = " AND ".join(f"{name} <=> VALUES({name})" for name in key)
        guard = KEY_GUARD.format(first=key[0], same_key=same_key) if is_guarded else None
        # An assignment sees those before it, so the version changes last.
        updated = sorted(
            (name for name in names if name not in merge.key + merge.keep), key=lambda n: n == merge.version
        )
        version = self.quote(merge.version or "")
        is_newer = f"{version} IS NULL OR VALUES({version}) >= {version}"
        assignments = [guard] if guard else []
        for name in map(self.quote, updated):
            value = f"IF({is_newer}, VALUES({name}), {name})" if merge.version else f"VALUES({name})"
            assignments.append(f"{name} = {value}")
        return " ON DUPLICATE KEY UPDATE " + ", ".join(assignments or [f"{key[0]} = {key[0]}"])

    def _may_join(self, statement: Statement) -> bool:
        layout = self.shape(statement.table or "")
        self._writing = (layout, ())
        return bool(layout and not layout.engine_without_rollback)

    def _table(self, fields: tuple[Any, ...], rows: Sequence[tuple[Any, ...]]) -> Rows:
        pairs = zip(catalog.columns_of(self._session, fields).items(), fields, zip(*rows, strict=True), strict=True)
        return Rows({name: from_text(field, one, values) for (name, one), field, values in pairs}, len(rows))

    def _references(self, shape: Shape) -> list[ForeignKey]:
        return catalog.references(self._session, shape.name)

    def _delete(self, shape: Shape, conditions: Sequence[str], references: Sequence[ForeignKey]) -> None:
        self._referred |= {(shape.name, reference) for reference in references}
        self._run(f"SET foreign_key_checks = {int(not references)}")
        for condition in conditions:
            self._run(f"DELETE FROM {self.quote_table(shape.name)} WHERE {condition}")
        self._run("SET foreign_key_checks = 1")

    def _check_references(self) -> None:
        for table, reference in sorted(self._referred):
            own, theirs = (map(self.quote, names) for names in (reference.columns, reference.parent_columns))
            pairs = list(zip(own, theirs, strict=True))
            is_set = " AND ".join(f"child.{name} IS NOT NULL" for name, _ in pairs)
            same = " AND ".join(f"parent.{parent} = child.{name}" for name, parent in pairs)
            parent = f"SELECT 1 FROM {self.quote_table(table)} parent WHERE {same}"
            child = self.quote_table(reference.child)
            if self._run(f"SELECT 1 FROM {child} child WHERE {is_set} AND NOT EXISTS ({parent}) LIMIT 1"):
                raise self._orphans_error(table, reference)

    def _require_rollback(self) -> None:
        layout = self.shape(self._loaded) if self._loaded else None
        if layout and (engine := layout.engine_without_rollback):
            raise RowgateError(
                f"{self.label}: {layout.name} uses the {engine} engine, which cannot roll a failed load back. "
                f"Run: ALTER TABLE {self.quote_table(layout.name)} ENGINE=InnoDB"
            )
