"""One load's transaction, on a server that commits whenever a table is created or altered."""

import math
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256

from rowgate.data import Type
from rowgate.databases import ledger
from rowgate.databases.mysql.alter import MysqlForeignKeyBuilder, MysqlWideningPlanner
from rowgate.databases.mysql.catalog import OWN_TABLE, ROW_ID, MysqlTableSchema
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.mysql.writer import MysqlWriter
from rowgate.databases.schema import Link, Merge, StoredColumn, TableName, TableSchema, TableSpec, Widening
from rowgate.databases.server.target import ServerTarget
from rowgate.databases.server.writer import ServerTransaction
from rowgate.databases.statement import Statement
from rowgate.databases.writer import Writer
from rowgate.errors import ConfigError, RowgateError
from rowgate.limits import lock_seconds

_CHANGE_ROWS = ("INSERT", "UPDATE", "DELETE", "REPLACE", "CALL", "LOAD", "WITH", "EXECUTE")
_COMMIT = ("CREATE", "ALTER", "DROP", "RENAME", "GRANT", "REVOKE", "ANALYZE", "OPTIMIZE", "CHECK", "REPAIR", "FLUSH")
_CANNOT_BE_UNDONE = ("TRUNCATE", "COMMIT", "ROLLBACK", "BEGIN", "START", "LOCK", "XA", "SET autocommit")


class MysqlTransaction(ServerTransaction):
    _foreign_key_checks = "SET foreign_key_checks = 0", "SET foreign_key_checks = 1"
    _target: ServerTarget

    def __init__(self, target: ServerTarget, tables: Iterable[TableName], session: MysqlSession) -> None:
        super().__init__(target, tables)
        self._session = session
        self._changes: list[str] = []  # what the user's script did to rows
        self._created: list[TableName] = []

    def create(self, spec: TableSpec) -> None:
        super().create(spec)
        if spec.name == ledger.TABLE:
            self._target.rows("DO RELEASE_LOCK(?)", self._lock_name(spec.name))
        else:
            self._created.append(spec.name)

    def add_foreign_keys(self, links: Sequence[Link], unindexed: Sequence[Link] = ()) -> list[Link]:
        return MysqlForeignKeyBuilder(self._target, self).add(links, unindexed)

    def plan_widening(self, table: TableSchema, stored: StoredColumn, type: Type) -> Widening | None:
        return MysqlWideningPlanner(self._target, table, stored, type).plan()

    def _run_script(self, sql: str) -> None:
        """Runs the user's statements, unless one of them would commit another's changes."""
        parts = list(_statements(sql))
        changes_rows = False
        for part in parts:
            verb = part.tokens[0].keyword
            verb = "SET autocommit" if verb == "SET" and "autocommit" in part.text.lower() else verb
            if verb in _CANNOT_BE_UNDONE:
                fix = "Use DELETE FROM, or `mode: replace`." if verb == "TRUNCATE" else "Remove it."
                raise ConfigError(f"{self._target.label}: a failed load could not undo {verb} in `before`. {fix}")
            if changes_rows and verb in _COMMIT and not part.find(verb, "TEMPORARY"):
                raise ConfigError(
                    f"{self._target.label}: {verb} in `before` would commit the statements above it, "
                    "even if the load then failed. Put it first."
                )
            changes_rows |= verb in _CHANGE_ROWS
        for part in parts:
            if part.tokens[0].keyword in _CHANGE_ROWS:
                self._change(part.text)
            else:
                self._target.rows(part.text)
        self._target.rows("SET NAMES utf8mb4, time_zone = '+00:00'")  # which the literals of the rows rest on
        self._require_rollback()

    def define(self, sql: str) -> None:
        """Runs rowgate's DDL. The script's changes are undone first and made again after, so it cannot commit them."""
        changes, self._changes = self._changes, []
        if changes:
            self._target.rows("ROLLBACK TO SAVEPOINT rowgate_before")
        options = f"ENGINE=InnoDB ROW_FORMAT=DYNAMIC COMMENT='{OWN_TABLE}'"
        self._target.rows(f"{sql} {options}" if sql.startswith("CREATE TABLE") else sql)
        for change in changes:
            self._change(change)

    def _writer(self, table: TableSchema, merge: Merge | None) -> Writer:
        assert isinstance(table, MysqlTableSchema)
        return MysqlWriter(self._target, table, merge, self._session)

    def _without_key(self) -> list[str]:
        settings = "variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key') AND value = 'ON'"
        if not self._target.rows(f"SHOW VARIABLES WHERE {settings}"):
            return []
        invisible = " INVISIBLE" if self._session.version >= (8, 0, 23) else ""
        return [f"{ROW_ID} BIGINT UNSIGNED AUTO_INCREMENT{invisible} PRIMARY KEY"]

    def _begin(self) -> None:
        self._lock(*self._tables)
        self._target.rows("SET autocommit = 0")  # unlike BEGIN, this outlasts DDL
        self._require_rollback()

    def _end(self, *, is_committed: bool) -> None:
        """A failed load drops the tables that it created, unless someone else has put rows in them."""
        target = self._target
        target.rows("ROLLBACK")
        for table in () if is_committed else reversed(self._created):
            if not target.has_rows(table):
                target.rows(f"DROP TABLE {target.quote_table(table)}")
        target.rows("SET autocommit = 1; DO RELEASE_ALL_LOCKS()")

    def _try_lock(self, table: TableName) -> bool:
        return self._target.rows("SELECT GET_LOCK(?, ?)", self._lock_name(table), math.ceil(lock_seconds())) == [(1,)]

    def _lock_name(self, table: TableName) -> str:
        """Locks are server-wide, and a name may have 64 characters."""
        full_name = f"{table.schema or self._target.catalog.own_schema}.{table.name}"
        return f"rowgate {sha256(full_name.lower().encode()).hexdigest()[:40]}"

    def _require_rollback(self) -> None:
        target = self._target
        for table in map(target.catalog.describe, self._tables):
            if isinstance(table, MysqlTableSchema) and (engine := table.engine_without_rollback):
                raise RowgateError(
                    f"{target.label}: {table.name} uses the {engine} engine, which cannot roll a failed load back. "
                    f"Run: ALTER TABLE {target.quote_table(table.name)} ENGINE=InnoDB"
                )

    def _change(self, sql: str) -> None:
        if not self._changes:
            self._target.rows("SAVEPOINT rowgate_before")
        self._changes.append(sql)
        self._target.rows(sql)


def _statements(script: str) -> Iterator[Statement]:
    """Each statement, keeping the BEGIN … END body of a trigger or a routine in one piece."""
    pending: list[str] = []
    depth = 0
    for part in Statement(script, "mysql").split():
        words = [token.keyword for token in part.tokens]
        if pending or (words[0] == "CREATE" and {"TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"} & set(words)):
            for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
                depth += word in ("BEGIN", "CASE") and before not in ("END", ".")
                depth -= word == "END" and before != "." and after not in ("IF", "LOOP", "REPEAT", "WHILE", "FOR")
        pending.append(part.text)
        if depth <= 0:
            yield Statement(";".join(pending), "mysql")
            pending, depth = [], 0
    if pending:
        yield Statement(";".join(pending), "mysql")
