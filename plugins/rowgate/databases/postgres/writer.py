"""Writing one table of PostgreSQL by COPY. Each way of writing a batch gives way to a slower one if it is refused:

1. COPY into the table itself, where no key can be there already.
2. COPY into a temporary table, then one INSERT … ON CONFLICT.
3. A loop on the server over the temporary table, which notes each refusal and carries on.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO

import psycopg

from rowgate.data import Column, Failures
from rowgate.databases.postgres import staged
from rowgate.databases.postgres.capacities import from_text
from rowgate.databases.postgres.catalog import PostgresShape
from rowgate.databases.postgres.held import HeldRows
from rowgate.databases.postgres.refusals import refusal, undo
from rowgate.databases.postgres.session import PostgresSession
from rowgate.databases.server.refusals import Refusal, as_failures, sift
from rowgate.databases.server.target import ServerTarget
from rowgate.databases.server.writer import ServerWriter
from rowgate.databases.shape import ForeignKey, Merge, Slot
from rowgate.lazy import pl

_MANY_REPEATS = 4
_DIFFERS = '{}::text COLLATE "C" IS DISTINCT FROM {}::text'  # as text, since json and some others have no `=`


class PostgresWriter(ServerWriter):
    shape: PostgresShape

    def __init__(
        self, target: ServerTarget, shape: PostgresShape, merge: Merge | None, session: PostgresSession
    ) -> None:
        super().__init__(target, shape, merge)
        self._session = session
        self._held: HeldRows | None = None
        self._copies: bool | None = None  # whether to try the first way

    def write(self, columns: Mapping[Slot, Column]) -> Failures:
        target, shape, merge = self.target, self.shape, self.merge
        frame = pl.DataFrame({slot.name: target.spelled(column, slot) for slot, column in columns.items()})
        # A statement checks foreign keys at its end, so a row could refer to a later one only within its batch.
        by_row = any(key.is_own for key in shape.foreign_keys) or bool(self._held)
        if self._copies is None:
            is_plain = shape.takes_copy and not any(slot.declared.startswith("money") for slot in columns)
            self._copies = is_plain and not (merge and target.has_rows(shape.name))
        if self._copies and not by_row:
            self._copies = self._copy(self._table, frame) is None
            if self._copies:
                return Failures()
        refusals, insert, rows = self._stage(frame), self._insert(columns), staged.rows(frame.width)
        # Each update of a row leaves a version that every later one must step over until the commit.
        if merge and shape.rows_are_independent and not by_row and _repeats(frame, merge.key) > _MANY_REPEATS:
            target.rows(staged.loop(insert.trial(), rows))
            rows = insert.winners(merge, rows)
        if by_row or target.attempt(insert.of_all(rows), shape, []):
            write = self._held.or_else(insert.values, insert.of_one()) if self._held else insert.of_one()
            target.rows(staged.loop(write, rows))
        refusals |= {row[0]: refusal(shape, *row[1:]) for row in target.rows(f"TABLE {staged.REFUSED}")}
        return as_failures(refusals)

    def _insert(self, slots: Iterable[Slot]) -> staged.Insert:
        values = {slot.name: from_text(f"_row.c{n}", slot.declared) for n, slot in enumerate(slots)}
        on_conflict = self._on_conflict(list(values), _DIFFERS)
        if self.merge:
            key = {name: values[name] for name in self.merge.key}
            values |= {name: self._stored_value(name, key) for name in self.shape.lacking(values)}
        return staged.Insert(f"INSERT INTO {self._table} AS stored ({self.target.listed(values)})", values, on_conflict)

    def _stage(self, frame: pl.DataFrame) -> dict[int, Refusal]:
        """Fills the temporary table. Its columns are text, which a database that is not in UTF-8 may still refuse."""
        names = [f"c{n}" for n in range(frame.width)]
        self.target.rows(staged.create_tables(frame.width))
        rows = frame.rename(dict(zip(frame.columns, names, strict=True))).with_row_index("position")
        return sift(rows.height, lambda start, end: self._copy(staged.rows(frame.width), rows[start:end]))

    def _copy(self, table: str, frame: pl.DataFrame) -> Refusal | None:
        block, session = BytesIO(), self._session
        frame.write_csv(block, include_header=False, quote_style="non_numeric")
        sql = f"COPY {table} ({self.target.listed(frame.columns)}) FROM STDIN (FORMAT csv)"
        session.rows("SAVEPOINT rowgate")
        with session.explained():
            try:
                with session.connection.cursor().copy(sql.encode()) as copy:
                    copy.write(block.getbuffer())
            except psycopg.Error as error:
                return undo(session, self.shape, error)
        session.rows("RELEASE rowgate")
        return None

    def _delete(self, condition: str) -> None:
        delete = f"DELETE FROM {self._table} stored WHERE {condition}"
        if self._held or self.target.attempt(delete, self.shape, []):
            self._held = self._held or HeldRows(self.target, self.shape, self._children or ())
            self._held.delete(condition)

    def check_children(self) -> None:
        super().check_children()
        if self._held:
            self._held.release()

    def _has_orphans(self, key: ForeignKey) -> bool:
        return bool(self._held and self._held.is_needed(key))


def _repeats(frame: pl.DataFrame, key: Sequence[str]) -> int:
    """How often the most frequent key occurs."""
    keys = pl.DataFrame({f"c{n}": frame[name] for n, name in enumerate(key)})
    return int(keys.group_by(keys.columns).len().select(pl.col("len").max()).item())
