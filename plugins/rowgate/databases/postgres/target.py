"""A connection that loads PostgreSQL, and its transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

import psycopg

from rowgate.connections import Connection
from rowgate.data import Failures, Rows, Type
from rowgate.data.series import join
from rowgate.databases import ledger
from rowgate.databases.postgres import capacities
from rowgate.databases.postgres.alter import PostgresForeignKeyBuilder, PostgresWideningPlanner
from rowgate.databases.postgres.catalog import PostgresCatalog, PostgresTableSchema
from rowgate.databases.postgres.columns import fields_of, select
from rowgate.databases.postgres.refusals import undo
from rowgate.databases.postgres.sequences import advance_sequences
from rowgate.databases.postgres.session import ESCAPES, PostgresSession, literal
from rowgate.databases.postgres.source import describe, frames
from rowgate.databases.postgres.writer import PostgresWriter
from rowgate.databases.schema import Link, Merge, StoredColumn, TableName, TableSchema, TableSpec, Widening
from rowgate.databases.server.capacity import Capacity
from rowgate.databases.server.refusals import Refusal
from rowgate.databases.server.target import Returned, ServerTarget
from rowgate.databases.server.writer import ServerTransaction
from rowgate.databases.statement import Statement
from rowgate.databases.target import Target, Transaction
from rowgate.databases.writer import Writer
from rowgate.errors import ConfigError, RowgateError
from rowgate.lazy import pl
from rowgate.limits import lock_seconds

_NAME_BYTES = 63


def connect(connection: Connection) -> Target:
    return PostgresTarget(connection)


class PostgresTarget(ServerTarget):
    dialect = "postgres"
    catalog: PostgresCatalog
    _sends_singly = False

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.label)
        self._session = PostgresSession(connection, writes=True)
        self.filled: dict[TableName, set[str]] = {}  # the columns that this transaction has given values
        self.catalog = PostgresCatalog(self._session)

    def _select(self, table: TableSchema, columns: Sequence[StoredColumn], where: str) -> Iterator[Rows]:
        sql = f"SELECT {self.listed(stored.name for stored in columns)} FROM {self.quote_table(table.name)}"
        with self._session.reading(self.zone):
            described = describe(self._session, sql)._replace(sql=f"{sql} WHERE {where}")
            yield from (described.rows(frame, self.label) for frame in frames(self._session, described))

    def transaction(self, tables: Mapping[TableName, Merge | None], *, by_writers: bool = False) -> Transaction:
        return PostgresTransaction(self, tables, self._session)

    def execute(
        self,
        statement: Statement,
        rows: Rows,
        stored_columns: Mapping[int, StoredColumn],
        returned: Callable[[Rows], None] | None = None,
        passed_over: Callable[[int], None] | None = None,
    ) -> Failures:
        if statement.table and stored_columns:
            self.filled.setdefault(statement.table, set()).update(stored.name for stored in stored_columns.values())
        return super().execute(statement, rows, stored_columns, returned, passed_over)

    def close(self) -> None:
        self._session.close()

    def definition(self, spec: TableSpec, name: str) -> str:
        if len(name.encode()) > _NAME_BYTES:  # the server would cut it short
            raise RowgateError(f'{self.label}: "{name}" is longer than {_NAME_BYTES} bytes. Rename it in the mapping.')
        return super().definition(spec, name)

    def _run(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def attempt(
        self, sql: str, table: TableSchema | None, results: list[Returned], *, is_script: bool = False
    ) -> Refusal | None:
        with self._session.explained():
            try:
                cursor = self._session.connection.execute(f"SAVEPOINT rowgate; {sql}; RELEASE rowgate".encode())
            except psycopg.Error as error:
                return undo(self._session, table, error)
        while cursor.nextset():
            if result := cursor.pgresult:
                places = range(result.nfields)
                rows = [tuple(result.get_value(row, place) for place in places) for row in range(result.ntuples)]
                results.append(Returned(fields_of(result), rows, result.command_tuples or 0))
        results.pop()  # the RELEASE
        return None

    def _declared(self, type: Type, *, is_key: bool) -> str | None:
        return capacities.declared(type)

    def capacity(self, stored: StoredColumn) -> Capacity:
        return capacities.capacity(stored.declared, self.zone)

    def _is_among(self, column: str, integers: str) -> str:
        """For a long list, the planner would scan the table rather than use its index."""
        return f"{column} IN (SELECT unnest('{{{integers}}}'::bigint[]))"

    def _literal(self, value: str | int | None) -> str:
        return literal(value)

    def _quoted(self, text: pl.Series) -> pl.Series:
        return join("E'", text.str.replace_many(list(ESCAPES), list(ESCAPES.values())), "'")

    def _blobs(self, hex: pl.Series) -> pl.Series:
        return join("'\\x", hex, "'::bytea")

    def _may_join(self, table: TableSchema) -> bool:
        return not any(key.is_self_reference for key in table.foreign_keys)

    def _table(self, fields: tuple[Any, ...], rows: Sequence[tuple[Any, ...]]) -> Rows:
        pairs = zip(select(self._session, fields, may_cast=False).items(), zip(*rows, strict=True), strict=True)
        return Rows({name: one.column(pl.Series(values, dtype=pl.Binary)) for (name, one), values in pairs}, len(rows))


class PostgresTransaction(ServerTransaction):
    _foreign_key_checks = "SET CONSTRAINTS ALL DEFERRED", "SET CONSTRAINTS ALL IMMEDIATE"
    _target: PostgresTarget

    def __init__(self, target: PostgresTarget, tables: Iterable[TableName], session: PostgresSession) -> None:
        super().__init__(target, tables)
        self._session = session
        self._created: set[TableName] = set()

    def create(self, spec: TableSpec) -> None:
        self._check_may_create(spec.name)
        super().create(spec)
        self._created.add(spec.name)
        if not spec.primary_key:  # or a publication FOR ALL TABLES would forbid deleting its rows
            self.define(f"ALTER TABLE {self._target.quote_table(spec.name)} REPLICA IDENTITY FULL")

    def _check_may_create(self, table: TableName) -> None:
        """The server's own error would name only the schema."""
        target = self._target
        schema = table.schema or target.catalog.own_schema
        if target.rows(
            "SELECT 1 FROM pg_namespace WHERE nspname = ? AND NOT has_schema_privilege(oid, 'CREATE')", schema
        ):
            purpose = ", in which rowgate records each load" if table.name == ledger.TABLE.name else ""
            raise RowgateError(
                f"{target.label}: this user may not create the table {table}{purpose}. "
                f"Run: GRANT CREATE ON SCHEMA {target.quote(schema)} TO {self._session.role}"
            )

    def add_foreign_keys(self, links: Sequence[Link], unindexed: Sequence[Link] = ()) -> list[Link]:
        return PostgresForeignKeyBuilder(self._target, self).add(links, unindexed)

    def plan_widening(self, table: TableSchema, stored: StoredColumn, type: Type) -> Widening | None:
        return PostgresWideningPlanner(self._target, table, stored, type).plan()

    def _run_script(self, sql: str) -> None:
        script = Statement(sql, "postgres")
        verbs = {part.tokens[0].keyword for part in script.split()} - {"END" if script.find("ATOMIC") else ""}
        if found := " and ".join(sorted(verbs & {"ABORT", "BEGIN", "COMMIT", "END", "ROLLBACK", "START"})):
            raise ConfigError(f"{self._target.label}: `before` runs in the load's transaction. Remove {found}.")
        self._session.rows(sql)

    def _writer(self, table: TableSchema, merge: Merge | None) -> Writer:
        assert isinstance(table, PostgresTableSchema)
        filled = self._target.filled.setdefault(table.name, set(merge.key if merge else ()))
        return PostgresWriter(self._target, table, merge, self._session, filled, is_new=table.name in self._created)

    def _commit(self) -> None:
        for table, columns in self._target.filled.items():
            if described := self._target.catalog.describe(table):
                self._target.notes += advance_sequences(self._target, described, columns)
        super()._commit()

    def _begin(self) -> None:
        # Each statement must see what the load before this one committed.
        self._session.begin("ISOLATION LEVEL READ COMMITTED")
        self._session.use_zone(self._target.zone)
        self._target.filled.clear()
        self._session.rows("SET CONSTRAINTS ALL IMMEDIATE")  # a deferred one would fail the commit and name no row
        self._session.rows(f"SET LOCAL lock_timeout = {max(int(lock_seconds() * 1000), 1)}")
        self._lock(*self._tables)

    def _end(self, *, is_committed: bool) -> None:
        if not (is_committed or self._session.connection.closed):
            self._session.rows("ROLLBACK")

    def _try_lock(self, table: TableName) -> bool:
        """By the table's name alone, so that `orders` and `public.orders` wait for each other."""
        digest = sha256(f"rowgate {table.name.lower()}".encode()).digest()
        with self._session.explained():
            try:
                self._session.connection.execute("SELECT pg_advisory_xact_lock(%s)", [int.from_bytes(digest[:7])])
            except psycopg.errors.LockNotAvailable:
                return False
        return True
