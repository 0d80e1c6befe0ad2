"""Loading PostgreSQL by COPY. Each way of writing a batch gives way to a slower one when the server refuses it:

1. COPY into the table itself, where no key can be there already.
2. COPY into a temporary table, then one INSERT … ON CONFLICT.
3. A loop on the server over the temporary table, which notes each refusal and carries on.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from io import BytesIO
from typing import Any

import psycopg

from rowgate.connections import Connection
from rowgate.data import Column, Rows, Type
from rowgate.data.series import join
from rowgate.databases.postgres import capacities, catalog, staged
from rowgate.databases.postgres.columns import fields_of, select
from rowgate.databases.postgres.held import HeldRows
from rowgate.databases.postgres.refusals import STATES, refusal
from rowgate.databases.postgres.session import ESCAPES, PostgresSession, literal
from rowgate.databases.server.capacity import Capacity
from rowgate.databases.server.refusals import Refusal, sift
from rowgate.databases.server.target import ForeignKey, Returned, ServerTarget
from rowgate.databases.statement import Statement
from rowgate.databases.target import Merge, Shape, Slot, Target
from rowgate.errors import ConfigError, RowgateError
from rowgate.lazy import pl
from rowgate.limits import lock_seconds

_NAME_BYTES = 63
_MANY_REPEATS = 4


def connect(connection: Connection) -> Target:
    return PostgresTarget(connection)


class PostgresTarget(ServerTarget):
    dialect = "postgres"
    _sends_singly = False

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection.label)
        self._session = PostgresSession(connection)
        self._layouts: dict[str, catalog.PostgresShape] = {}
        self._writing: catalog.PostgresShape | None = None
        self._held: HeldRows | None = None
        self._copies: bool | None = None  # whether to try the first way
        self._staged_width = 0

    @contextmanager
    def transaction(self, table: str | None, merge: Merge | None = None, *, by_write: bool = False) -> Iterator[None]:
        self._held, self._copies, self._staged_width = None, None, 0
        try:
            # Each statement must see what the load before this one committed.
            self._session.begin("ISOLATION LEVEL READ COMMITTED", self.zone)
            # A deferred constraint would fail the commit and name no row.
            self._run(f"SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL lock_timeout = {max(int(lock_seconds() * 1000), 1)}")
            if table is not None:
                self._lock(table)
            yield
            if self._held and (reference := self._held.broken()):
                raise self._orphans_error(self._held.layout.name, reference)
            self._run("COMMIT")
        except BaseException:
            with suppress(RowgateError):
                self._run("ROLLBACK")
            raise

    def shape(self, table: str) -> catalog.PostgresShape | None:
        """A table made as `CREATE TABLE Orders` is called `orders`, and answers to either."""
        for name in dict.fromkeys([table, table.lower()]):
            if layout := catalog.layout(self._session, name):
                self._layouts[table] = self._layouts[name] = layout
                return layout
        return None

    def quote_table(self, name: str) -> str:
        return super().quote_table(self._layouts[name].name if name in self._layouts else name)

    def run_script(self, sql: str) -> None:
        script = Statement(sql, self.dialect)
        verbs = {part.tokens[0].keyword for part in script.split()} - {"END" if script.find("ATOMIC") else ""}
        if found := sorted(verbs & {"ABORT", "BEGIN", "COMMIT", "END", "ROLLBACK", "START"}):
            raise ConfigError(f"{self.label}: `before` runs in the load's transaction. Remove {' and '.join(found)}.")
        self._run(sql)

    def close(self) -> None:
        self._session.close()

    def _definition(self, table: str, name: str, type: Type, merge: Merge | None) -> str:
        if len(name.encode()) > _NAME_BYTES:  # the server would cut it short
            raise RowgateError(f'{self.label}: "{name}" is longer than {_NAME_BYTES} bytes. Rename it in the mapping.')
        return super()._definition(table, name, type, merge)

    def _run(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def _attempt(self, sql: str, results: list[Returned], *, is_script: bool = False) -> Refusal | None:
        with self._session.explained():
            try:
                cursor = self._session.connection.execute(f"SAVEPOINT rowgate; {sql}; RELEASE rowgate".encode())
            except psycopg.Error as error:
                return self._undo(error)
        while cursor.nextset():
            if (result := cursor.pgresult) and result.nfields:
                places = range(result.nfields)
                rows = [tuple(result.get_value(row, place) for place in places) for row in range(result.ntuples)]
                results.append(Returned(fields_of(result), rows))
        return None

    def _copy(self, table: str, frame: pl.DataFrame) -> Refusal | None:
        block = BytesIO()
        frame.write_csv(block, include_header=False, quote_style="non_numeric")
        sql = f"COPY {table} ({self.listed(frame.columns)}) FROM STDIN (FORMAT csv)"
        self._run("SAVEPOINT rowgate")
        with self._session.explained():
            try:
                with self._session.connection.cursor().copy(sql.encode()) as copy:
                    copy.write(block.getbuffer())
            except psycopg.Error as error:
                return self._undo(error)
        self._run("RELEASE rowgate")
        return None

    def _undo(self, error: psycopg.Error) -> Refusal:
        state, said = error.sqlstate or "", error.diag
        if not state.startswith(STATES):
            raise error
        self._run("ROLLBACK TO rowgate; RELEASE rowgate")
        return refusal(self._writing, state, said.message_primary or "", said.column_name, said.constraint_name)

    def _try_lock(self, table: str) -> bool:
        """By the table's name alone, so that `orders` and `public.orders` wait for each other."""
        digest = sha256(f"rowgate {table.split('.', 1)[-1].lower()}".encode()).digest()
        with self._session.explained():
            try:
                self._session.connection.execute("SELECT pg_advisory_xact_lock(%s)", [int.from_bytes(digest[:7])])
            except psycopg.errors.LockNotAvailable:
                return False
        return True

    def _declared(self, type: Type, *, is_key: bool) -> str | None:
        return capacities.declared(type)

    def _capacity(self, slot: Slot) -> Capacity:
        return capacities.capacity(slot.declared, self.zone)

    def _literal(self, value: str | int | None) -> str:
        return literal(value)

    def _quoted(self, text: pl.Series) -> pl.Series:
        return join("E'", text.str.replace_many(list(ESCAPES), list(ESCAPES.values())), "'")

    def _blobs(self, hex: pl.Series) -> pl.Series:
        return join("'\\x", hex, "'::bytea")

    def _write(self, shape: Shape, columns: Mapping[Slot, Column], merge: Merge | None) -> dict[int, Refusal]:
        self._writing = layout = self._layouts[shape.name]
        table = self.quote_table(shape.name)
        frame = pl.DataFrame({slot.name: self._spelled(column, slot) for slot, column in columns.items()})
        # A statement checks foreign keys at its end, so a row could refer to a later one only within its batch.
        by_row = layout.refers_to_itself or bool(self._held)
        if self._copies is None:
            is_plain = layout.takes_copy and not any(slot.declared.startswith("money") for slot in columns)
            self._copies = is_plain and not (merge and self._run(f"SELECT 1 FROM {table} LIMIT 1"))
        if self._copies and not by_row:
            self._copies = self._copy(table, frame) is None
            if self._copies:
                return {}
        refusals, insert, rows = self._stage(frame), staged.Insert(self, shape, columns, merge), staged.ROWS
        # Each update of a row leaves a version that every later one must step over until the commit.
        if merge and layout.rows_are_independent and not by_row and _repeats(frame, merge.key) > _MANY_REPEATS:
            self._run(staged.loop(insert.trial()))
            rows = insert.winners(merge)
        if by_row or self._attempt(insert.of_all(rows), []):
            write = self._held.or_else(insert.values, insert.of_one()) if self._held else insert.of_one()
            self._run(staged.loop(write, rows))
        return refusals | {row[0]: refusal(layout, *row[1:]) for row in self._run(f"TABLE {staged.REFUSED}")}

    def _stage(self, frame: pl.DataFrame) -> dict[int, Refusal]:
        """Fills the temporary table. Its columns are text, which a database that is not in UTF-8 may still refuse."""
        names = [f"c{n}" for n in range(frame.width)]
        if self._staged_width != frame.width:
            self._run(staged.create_tables(names))
            self._staged_width = frame.width
        self._run(f"TRUNCATE {staged.ROWS}, {staged.REFUSED}")
        rows = frame.rename(dict(zip(frame.columns, names, strict=True))).with_row_index("position")
        return sift(rows.height, lambda start, end: self._copy(staged.ROWS, rows[start:end]))

    def _may_join(self, statement: Statement) -> bool:
        self._writing = self.shape(statement.table or "")
        return bool(self._writing and not self._writing.refers_to_itself)

    def _table(self, fields: tuple[Any, ...], rows: Sequence[tuple[Any, ...]]) -> Rows:
        pairs = zip(select(self._session, fields, may_cast=False).items(), zip(*rows, strict=True), strict=True)
        return Rows({name: one.column(pl.Series(values, dtype=pl.Binary)) for (name, one), values in pairs}, len(rows))

    def _references(self, shape: Shape) -> list[ForeignKey]:
        return list(self._layouts[shape.name].references)

    def _delete(self, shape: Shape, conditions: Sequence[str], references: Sequence[ForeignKey]) -> None:
        for condition in conditions:
            delete = f"DELETE FROM {self.quote_table(shape.name)} stored WHERE {condition}"
            if self._held is None and self._attempt(delete, []) is None:
                continue
            self._held = self._held or HeldRows(self, self._layouts[shape.name])
            self._held.delete(condition)


def _repeats(frame: pl.DataFrame, key: Sequence[str]) -> int:
    """How often the most frequent key occurs."""
    keys = pl.DataFrame({f"c{n}": frame[name] for n, name in enumerate(key)})
    return int(keys.group_by(keys.columns).len().select(pl.col("len").max()).item())
