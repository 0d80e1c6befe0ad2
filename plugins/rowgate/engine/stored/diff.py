"""Writing only the rows that differ from the table, and counting what that changed. It serves every database."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rowgate.data import Column, Counts, Failures
from rowgate.data.spool import KeyedHashes, Spool
from rowgate.databases import StoredColumn, TableName, Writer
from rowgate.engine.stored.keys import Columns, among, filtered, height, only
from rowgate.engine.stored.table import StoredTable
from rowgate.errors import RowgateError
from rowgate.lazy import pl

NO_CHANGES = Counts(inserted=0, updated=0, deleted=0)


class ChangedRows:
    """Upserts and deletes by key.

    The comparison here only spares the database the rows that are surely the same. Its upsert has the last word.
    Unless the database can count the changes itself, the stored rows are read before and after each write.
    """

    def __init__(self, writer: Writer, columns: Sequence[StoredColumn]) -> None:
        assert writer.merge
        self._writer, self._merge = writer, writer.merge
        self.stored = StoredTable(writer.target, writer.table)
        self.key = [stored for stored in columns if stored.name in self._merge.key]
        self._compared = self.key + [stored for stored in columns if self._merge.compared([stored.name])]
        self._was_empty = not self.stored.has_rows()
        self._watched = None if self._was_empty else writer.watch(self._compared)
        self._journal = KeyedHashes()  # for each key that was written to: the row's hash before and after, or null
        self._displaced = Spool[Columns]()
        self._bookmarks, self._undone = 0, list[int]()  # each entry of the journal says which bookmark it follows
        self._child_deletes: dict[TableName, Callable[[Columns], None]] = {}

    def write(self, columns: Columns, writer: Writer | None = None) -> Failures:
        """`writer` is one of the same table and key, to use in place of the usual one."""
        writer = writer or self._writer
        if self._was_empty or self._watched:
            return writer.write(columns)
        keys, differs = self.key_of(columns), self._differs(columns, self._compared)
        if not differs.any():
            return Failures()
        with self._journaling(filtered(keys, differs)) as stored_keys:
            # A row that equals the stored one must still be written if an earlier row of its key differs.
            differs |= among(self.stored.hashes(keys), stored_keys)
            return writer.write(filtered(columns, differs)).among(differs)

    def delete(self, keys: Columns) -> None:
        if height(keys):
            for delete_children in self._child_deletes.values():
                delete_children(keys)
            with self._journaling(keys):
                self._writer.delete(keys)

    def update(self, keys: Columns, values: Mapping[StoredColumn, Any]) -> None:
        """Set these columns in the stored rows that have these keys."""
        versions = [stored for stored in self._compared if stored.name == self._merge.version]
        for rows in list(self.stored.matching(self.key + versions, keys)):
            constants = {stored: Column.constant(value, height(rows)) for stored, value in values.items()}
            if self.write({**rows, **constants}):
                raise self._error(f"refused a change of {', '.join(stored.name for stored in values)}.")

    def delete_with_parents(self, child: TableName, delete: Callable[[Columns], None]) -> None:
        """From now on, `delete` is first given the keys of the rows that are about to be deleted."""
        self._child_deletes[child] = delete

    def deletes_from(self, child: TableName) -> bool:
        return child in self._child_deletes

    def displace(self, columns: Columns) -> None:
        """Set aside the stored rows whose value in another unique index changes, so that two rows can swap values."""
        schema = self.stored.schema
        indexed = {name for index in schema.indexes.values() for name in index} - set(self._merge.key)
        has_expression = "" in indexed  # which may read any column
        unique = [one for one in self._compared if one.name in indexed or (has_expression and one not in self.key)]
        if unique and (moves := self._differs(columns, self.key + unique)).any():
            keys = filtered(self.key_of(columns), moves)
            for rows in self.stored.matching([stored for stored in schema.columns if not stored.is_generated], keys):
                self._displaced.park(rows)
            with self._journaling(keys):
                self._writer.delete(keys)

    def restore_displaced(self) -> None:
        """Put back the rows that were set aside for a newer copy which the database then refused."""
        for rows in self._displaced:
            if (is_gone := ~self.stored.has(self.key_of(rows))).any():
                with self._journaling(self.key_of(gone := filtered(rows, is_gone))):
                    if self._writer.write(gone):
                        raise self._error(
                            "refused a row, and another row has taken a unique value of its last good copy. "
                            "Mend the row in the source: the rejected rows show it."
                        )

    def bookmark(self) -> Callable[[], None]:
        """Return a callback. Call it after rolling back to the savepoint, so that undone rows are not counted."""

        def go_back() -> None:
            self._undone.append(self._bookmarks)
            self._bookmarks += 1

        self._bookmarks += 1
        return go_back

    def finish(self) -> Counts:
        """Return the net changes. A row that was inserted and then deleted counts as neither."""
        with self._journal, self._displaced:
            self.restore_displaced()
            if self._was_empty:
                return NO_CHANGES + Counts(inserted=self.stored.count())
            if self._watched:
                return self._watched()
            standing = (part.remove(pl.col("bookmark").is_in(self._undone)) for part in self._journal.parts())
            return sum(map(_net_changes, standing), NO_CHANGES)

    def key_of(self, columns: Columns) -> Columns:
        return only(columns, self.key)

    def _differs(self, columns: Columns, compared: Sequence[StoredColumn]) -> pl.Series:
        """The mask of the rows that may differ from the stored ones in the compared columns."""
        given = {stored: columns[stored] for stored in compared if stored in columns}
        stored = self.stored.all_hashes(self.stored.covering(list(given), self.key_of(columns)))
        return ~among(self.stored.hashes(given), stored)

    @contextmanager
    def _journaling(self, keys: Columns) -> Iterator[pl.Series]:
        """Note what the block does to the rows with these keys. Yield the hashes of the keys that are there now."""
        if self._watched or self._was_empty:
            yield pl.Series(dtype=pl.UInt64)
            return
        before = self._row_hashes(keys).rename({"row": "before"})
        yield before["key"]
        after = self._row_hashes(keys).rename({"row": "after"})
        entries = before.join(after, on="key", how="full", coalesce=True)
        self._journal.add(**entries.with_columns(bookmark=self._bookmarks).to_dict())

    def _row_hashes(self, keys: Columns) -> pl.DataFrame:
        parts = [
            pl.DataFrame({"key": self.stored.hashes(self.key_of(rows)), "row": self.stored.hashes(rows)})
            for rows in self.stored.matching(self._compared, keys)
        ]
        return pl.concat([pl.DataFrame(schema={"key": pl.UInt64, "row": pl.UInt64}), *parts])

    def _error(self, problem: str) -> RowgateError:
        return RowgateError(f"{self.stored.target.label}: {self.stored.schema.name} {problem}")


def _net_changes(journal: pl.DataFrame) -> Counts:
    before, after = journal.group_by("key").agg(pl.first("before"), pl.last("after")).drop("key")
    inserted, deleted = before.is_null() & after.is_not_null(), before.is_not_null() & after.is_null()
    return Counts(inserted=int(inserted.sum()), updated=int((before != after).sum()), deleted=int(deleted.sum()))
