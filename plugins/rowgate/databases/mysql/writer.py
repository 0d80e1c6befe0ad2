"""Writing one table of MySQL or MariaDB: by LOAD DATA where that is sure to be exact, and else by INSERTs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from io import BytesIO

import pymysql

from rowgate.data import Column, Failures
from rowgate.data.series import join
from rowgate.databases.mysql.catalog import MysqlTableSchema
from rowgate.databases.mysql.children import sees_all_children
from rowgate.databases.mysql.refusals import refusal
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.schema import Merge, StoredColumn
from rowgate.databases.server.capacity import Bytes
from rowgate.databases.server.refusals import Refusal, as_failures, send_in_parts
from rowgate.databases.server.target import ServerTarget
from rowgate.databases.server.writer import ServerWriter
from rowgate.databases.writer import CONFUSED_KEY
from rowgate.lazy import pl

_LOOKUP_BYTES = 8192  # the server opens the table once more for each subquery of a statement
# The upsert fires on any unique key, under the key's collation. Assigned first, this makes it fail with one error if
# the stored row has another key, and with another if it spells the key differently.
_KEY_GUARD = (
    "{first} = IF(IF({same_key}, IF({same_spelling}, 1, ~0 + ({first} <=> {first})),"
    " (SELECT NULL UNION ALL SELECT NULL)), {first}, {first})"
)
_OTHER_KEY, _OTHER_SPELLING = 1242, 1690
_CSV = """CHARACTER SET utf8mb4 FIELDS TERMINATED BY ',' ENCLOSED BY '"' ESCAPED BY ''"""
_NO_LOCAL_FILES = (1047, 1148, 3948, 4166)  # the first is ProxySQL's


class MysqlWriter(ServerWriter):
    table: MysqlTableSchema

    def __init__(
        self, target: ServerTarget, table: MysqlTableSchema, merge: Merge | None, session: MysqlSession
    ) -> None:
        super().__init__(target, table, merge)
        self._session = session
        self._loads_data: bool | None = None  # whether to try LOAD DATA

    def write(self, columns: Mapping[StoredColumn, Column]) -> Failures:
        if self._loads_data is None:
            self._loads_data = self._may_load_data(list(columns))
        self._loads_data = self._loads_data and self._load_data(columns)
        return Failures() if self._loads_data else self._insert(columns)

    def _may_load_data(self, stored_columns: Sequence[StoredColumn]) -> bool:
        """The warnings of a trigger's own statements would not show."""
        target, table = self.target, self.table
        if table.is_view or table.watches_other_rows or table.lacking([stored.name for stored in stored_columns]):
            return False
        if any(
            isinstance(target.capacity(stored), Bytes) or stored.declared.startswith("bit") for stored in stored_columns
        ):
            return False
        return target.rows("SELECT @@local_infile") == [(1,)] and not (self.merge and target.has_rows(table.name))

    def _load_data(self, columns: Mapping[StoredColumn, Column]) -> bool:
        """It turns errors into warnings and passes over a repeated key. After either, it is undone and gives False."""
        target, session, block = self.target, self._session, BytesIO()
        frame = pl.DataFrame({stored.name: target.spelled(column, stored) for stored, column in columns.items()})
        if any(frame[stored.name].has_nulls() for stored in columns if not stored.is_nullable):
            return False  # after one in LOAD DATA, MySQL 9.6 takes later values of that column for null too
        if frame.select(pl.sum_horizontal(pl.all().str.len_bytes()).max()).item() > target.room:
            return False  # it would take a row that is too long to be read back
        frame.write_csv(block, include_header=False, quote_style="non_numeric", null_value="NULL")
        sql = f"LOAD DATA LOCAL INFILE 'rowgate' INTO TABLE {self._quoted} {_CSV} ({target.listed(frame.columns)})"
        session.rows("SAVEPOINT rowgate_data")
        with session.explained():
            try:
                if session.wire.send_file(sql, block.getbuffer()) == frame.height and not session.wire.warnings:
                    return True
            except pymysql.MySQLError as error:
                if error.args[0] not in _NO_LOCAL_FILES and not refusal(error.args[0], error.args[-1], None):
                    raise
        session.rows("ROLLBACK TO SAVEPOINT rowgate_data")
        return False

    def _insert(self, columns: Mapping[StoredColumn, Column]) -> Failures:
        target, merge = self.target, self.merge
        values = {stored.name: target.literals(column, stored) for stored, column in columns.items()}
        tail, room = self._on_duplicate(list(values), merge) if merge else "", target.room
        if merge and (lacking := self.table.lacking(values)):
            key, room = {name: values[name] for name in merge.key}, min(room, _LOOKUP_BYTES)
            values |= {name: self._stored_value(name, key) for name in lacking}
        head = f"INSERT INTO {self._quoted} ({target.listed(values)}) VALUES "

        def send(rows: list[str]) -> Refusal | None:
            refused = target.attempt(head + ",".join(rows) + tail, self.table, [])
            if refused and refused.code == _OTHER_SPELLING and "~" in refused.reason and self._text_key:
                return Refusal(CONFUSED_KEY, "unique", self._text_key[0])
            return self._clash(merge) if merge and refused and refused.code == _OTHER_KEY else refused

        return as_failures(send_in_parts(join("(", join(*values.values(), separator=","), ")"), send, {}, room))

    def _on_duplicate(self, names: Sequence[str], merge: Merge) -> str:
        """The server itself leaves a row alone if no assignment changes it."""
        quote = self.target.quote
        key, version = list(map(quote, merge.key)), quote(merge.version or "")
        same_key = " AND ".join(f"{name} <=> VALUES({name})" for name in key)
        same_spelling = " AND ".join(_same_bytes(quote(name)) for name in self._text_key) or "TRUE"
        assignments = [_KEY_GUARD.format(first=key[0], same_key=same_key, same_spelling=same_spelling)]
        is_newer = f"({version} IS NULL OR VALUES({version}) >= {version})" if merge.version else "TRUE"
        is_same = " AND ".join(
            f"{name} <=> VALUES({name}) AND {_same_bytes(name)}" for name in map(quote, merge.compared(names))
        )
        # An assignment sees those before it, so the touched columns change first, and the version last.
        for name in sorted(merge.updated(names), key=lambda name: (name not in merge.touch, name == merge.version)):
            condition = f"{is_newer} AND NOT ({is_same or 'TRUE'})" if name in merge.touch else is_newer
            old, new = quote(name), f"VALUES({quote(name)})"
            assignments.append(f"{old} = {new}" if condition == "TRUE" else f"{old} = IF({condition}, {new}, {old})")
        return " ON DUPLICATE KEY UPDATE " + ", ".join(assignments)

    def _clash(self, merge: Merge) -> Refusal:
        indexes = self.table.indexes
        others = {index: names for index, names in indexes.items() if set(names) != set(merge.key)}
        column = next(iter(others.values()))[0] if len(others) == 1 else None
        return Refusal(f"Duplicate entry for key {' or '.join(map(repr, others or indexes))}", "unique", column)

    def _delete(self, condition: str) -> None:
        """With the checks off, nothing cascades."""
        self.target.rows(f"SET foreign_key_checks = {int(self._sees_all_children and not self._children)}")
        self.target.rows(f"DELETE FROM {self._quoted} WHERE {condition}")
        self.target.rows("SET foreign_key_checks = 1")

    @cached_property
    def _sees_all_children(self) -> bool:
        return sees_all_children(self.target, self._session, self.table, has_children=bool(self._children))


def _same_bytes(name: str) -> str:
    return f"CAST({name} AS BINARY) <=> CAST(VALUES({name}) AS BINARY)"
