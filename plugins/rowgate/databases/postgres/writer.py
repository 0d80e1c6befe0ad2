"""Writing one table of PostgreSQL by COPY. Each way of writing a batch gives way to a slower one if it is refused:

1. COPY into the table itself, where no key can be there already.
2. COPY into a temporary table, then one INSERT … ON CONFLICT.
3. A loop on the server over the temporary table, which notes each refusal and carries on.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from io import BytesIO

import psycopg

from rowgate.data import Column, Failures
from rowgate.data.series import is_constant
from rowgate.databases.postgres import staged
from rowgate.databases.postgres.capacities import from_text
from rowgate.databases.postgres.cascades import Cascades
from rowgate.databases.postgres.catalog import PostgresTableSchema
from rowgate.databases.postgres.held import HeldRows
from rowgate.databases.postgres.refusals import refusal, refusing, undo
from rowgate.databases.postgres.session import PostgresSession, literal
from rowgate.databases.schema import ForeignKey, Merge, StoredColumn
from rowgate.databases.server.refusals import Refusal, as_failures, sift
from rowgate.databases.server.target import Returned, ServerTarget
from rowgate.databases.server.writer import ServerWriter
from rowgate.lazy import pl

_MANY_REPEATS, _COPIED_AT_ONCE = 4, 8192
_DIFFERS = '{}::text COLLATE "C" IS DISTINCT FROM {}::text'  # as text, since json and some others have no `=`


class PostgresWriter(ServerWriter):
    table: PostgresTableSchema

    def __init__(
        self,
        target: ServerTarget,
        table: PostgresTableSchema,
        merge: Merge | None,
        session: PostgresSession,
        filled: set[str],
        *,
        is_new: bool,
    ) -> None:
        """It adds the columns that it writes to `filled`. `is_new` if this transaction has made the table."""
        super().__init__(target, table, merge)
        self._session, self._filled, self._is_new = session, filled, is_new
        self._held: HeldRows | None = None
        self._copies: bool | None = None  # whether to try the first way

    def write(self, columns: Mapping[StoredColumn, Column]) -> Failures:
        target, table, merge = self.target, self.table, self.merge
        frame = pl.DataFrame({stored.name: target.spelled(column, stored) for stored, column in columns.items()})
        self._filled.update(frame.columns)
        # A statement checks foreign keys at its end, so a row could refer to a later one only within its batch.
        by_row = any(key.is_self_reference for key in table.foreign_keys) or bool(self._held)
        if self._copies is None:
            is_plain = table.takes_copy and not any(stored.declared.startswith("money") for stored in columns)
            self._copies = is_plain and not (merge and target.has_rows(table.name))
        if self._copies and not by_row:
            self._copies = self._copy_into_table(frame, columns) is None
            if self._copies:
                return Failures()
        refusals, insert, rows = self._stage(frame), self._insert(columns), staged.rows(frame.width)
        # Each update of a row leaves a version that every later one must step over until the commit.
        if merge and not table.watches_other_rows and not by_row and _repeats(frame, merge.key) > _MANY_REPEATS:
            rows = self._without_repeats(insert, merge, rows)
        if by_row or target.attempt(insert.of_all(rows), table, []):
            write = self._held.or_else(insert.values, insert.of_one()) if self._held else insert.of_one()
            target.rows(staged.loop(write, rows))
        refusals |= {row[0]: refusal(table, *row[1:]) for row in target.rows(f"TABLE {staged.REFUSED}")}
        return as_failures(refusals)

    def _without_repeats(self, insert: staged.StagedInsert, merge: Merge, rows: str) -> str:
        """Checks every row, and gives the last word on each key, which is all that is left to write."""
        target, table = self.target, self.table
        others = [terms for name, terms in table.index_terms.items() if set(table.indexes[name]) != set(merge.key)]
        if others:
            columns = {stored.name: target.quote(stored.name) for stored in table.columns}
            target.rows(insert.find_rivals(self._quoted, columns, merge, others, rows))
            is_rival = f"position IN (TABLE {staged.RIVALS})"
            target.rows(staged.loop(insert.of_one(), f"(SELECT * FROM {rows} WHERE {is_rival})"))
            target.rows(f"DELETE FROM {rows} WHERE {is_rival}; DROP TABLE {staged.RIVALS}")
        target.rows(staged.loop(insert.trial(), rows))
        return insert.winners(merge, rows)

    def _insert(self, stored_columns: Iterable[StoredColumn]) -> staged.StagedInsert:
        values = {stored.name: from_text(f"_row.c{n}", stored.declared) for n, stored in enumerate(stored_columns)}
        reasons = dict.fromkeys(self._text_key, "spelling")
        if self.merge:
            reasons |= {name: "identity" for name in self.merge.updated(values) if name not in self.table.settable}
        unchanging = {
            name: refusing(reason, self.table, name, f"stored.{self.target.quote(name)}")
            for name, reason in reasons.items()
        }
        on_conflict = self._on_conflict(list(values), _DIFFERS, unchanging)
        if self.merge:
            key = {name: values[name] for name in self.merge.key}
            values |= {name: self._stored_value(name, key) for name in self.table.lacking(values)}
        return staged.StagedInsert(
            f"INSERT INTO {self._quoted} AS stored ({self.target.listed(values)})", values, on_conflict
        )

    def _stage(self, frame: pl.DataFrame) -> dict[int, Refusal]:
        """Fills the temporary table. Its columns are text, which a database that is not in UTF-8 may still refuse."""
        names = [f"c{n}" for n in range(frame.width)]
        self.target.rows(staged.create_tables(frame.width))
        rows = frame.rename(dict(zip(frame.columns, names, strict=True))).with_row_index("position")
        return sift(rows.height, lambda start, end: self._copy(staged.rows(frame.width), rows[start:end]))

    def _copy_into_table(self, frame: pl.DataFrame, stored_columns: Iterable[StoredColumn]) -> Refusal | None:
        """Parsing a time takes the server a fifth of a row's work. So one that all rows share is briefly the default.

        That takes a table which nobody else can see, and whose keys have no checks pending.
        """
        shared = [
            stored.name
            for stored in list(stored_columns)[1:]
            if stored.declared.startswith("timestamp") and stored.default is None and is_constant(frame[stored.name])
        ]
        if not (shared and self._is_new and frame.height > _COPIED_AT_ONCE) or self.table.foreign_keys:
            return self._copy(self._quoted, frame)
        alter, run = f"ALTER TABLE {self._quoted} ALTER", self._session.rows
        for name in shared:
            run(f"{alter} {self.target.quote(name)} SET DEFAULT {literal(frame[name][0])}")
        refused = self._copy(self._quoted, frame.drop(shared))
        for name in shared:
            run(f"{alter} {self.target.quote(name)} DROP DEFAULT")
        return refused

    def _copy(self, table: str, frame: pl.DataFrame) -> Refusal | None:
        """In slices, so that the server works on one while the next is written."""
        session = self._session
        sql = f"COPY {table} ({self.target.listed(frame.columns)}) FROM STDIN (FORMAT csv)"
        session.rows("SAVEPOINT rowgate")
        with session.explained():
            try:
                with session.connection.cursor().copy(sql.encode()) as copy:
                    for rows in frame.iter_slices(_COPIED_AT_ONCE):
                        rows.write_csv(block := BytesIO(), include_header=False, quote_style="non_numeric")
                        copy.write(block.getbuffer())
            except psycopg.Error as error:
                return undo(session, self.table, error)
        session.rows("RELEASE rowgate")
        return None

    def _refuse_cascades(self, condition: str) -> None:
        """Each DELETE is watched instead."""

    def _delete(self, condition: str) -> None:
        delete = f"DELETE FROM {self._quoted} stored WHERE {condition}"
        if not self._held:
            before, results = self._cascades.counts(), list[Returned]()
            if not self.target.attempt(delete, self.table, results):
                self._check_cascades(before, results[0].changed)
                return
            if restricting := [key for key in self._children or () if not key.cascades]:
                self._held = HeldRows(self.target, self.table, restricting)
        self._run_delete(self._held.hold(condition) if self._held else delete)

    def check_children(self) -> None:
        super().check_children()
        if self._held:
            self._run_delete(self._held.release())

    @cached_property
    def _cascades(self) -> Cascades:
        return Cascades(self._session, self.table)

    def _run_delete(self, sql: str) -> None:
        self._check_cascades(self._cascades.counts(), self._session.changed(sql))

    def _check_cascades(self, before: dict[int, int], deleted: int) -> None:
        if child := self._cascades.child_changed(before, deleted):
            raise self._cascade_error(child)

    def _has_orphans(self, key: ForeignKey) -> bool:
        return bool(self._held and not key.cascades and self._held.is_needed(key))


def _repeats(frame: pl.DataFrame, key: Sequence[str]) -> int:
    """How often the most frequent key occurs."""
    keys = pl.DataFrame({f"c{n}": frame[name] for n, name in enumerate(key)})
    return int(keys.group_by(keys.columns).len().select(pl.col("len").max()).item())
