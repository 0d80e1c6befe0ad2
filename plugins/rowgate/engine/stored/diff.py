"""Writing only the rows that differ from the table, and counting what that changed. It serves every database."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rowgate.data import Column, Counts, Failures
from rowgate.data.spool import KeyedHashes, Spool
from rowgate.databases import StoredColumn, Writer
from rowgate.engine.stored.table import Columns, StoredRows, among, filtered, height
from rowgate.errors import RowgateError
from rowgate.lazy import pl


class ChangedRows:
    """Comparing here only spares the database the rows that are surely the same: its upsert has the last word.

    Unless the database can watch the table, the counts come from the stored rows, read before and after each write.
    """

    def __init__(self, writer: Writer, slots: Sequence[StoredColumn]) -> None:
        assert writer.merge
        self._writer, self._target, self._shape, self._merge = writer, writer.target, writer.shape, writer.merge
        self.stored = StoredRows(writer)
        self.key = [slot for slot in slots if slot.name in self._merge.key]
        self._slots = self.key + [slot for slot in slots if self._merge.compared([slot.name])]
        self._was_empty = not self._target.has_rows(self._shape.name)
        self._watched = None if self._was_empty else writer.watch(self._slots)
        self._journal = KeyedHashes()  # of each row that was written to: its hash before and after, or null
        self._displaced = Spool[Columns]()
        self._bookmarks, self._undone = 0, list[int]()  # the journal's entries say which bookmark they follow
        self.followers: dict[str, Callable[[Columns], None]] = {}  # what deletes a parent's rows in each child table

    def write(self, columns: Columns) -> Failures:
        if self._was_empty or self._watched:
            return self._writer.write(columns)
        keys, differs = self.key_of(columns), self._differs(columns, self._slots)
        if not differs.any():
            return Failures()
        with self._journaling(filtered(keys, differs)) as stored_keys:
            # A row that equals the stored one must still follow an earlier row of its key that did not.
            differs |= self.stored.hashes(keys).is_in(stored_keys.implode())
            return self._writer.write(filtered(columns, differs)).among(differs)

    def is_stored(self, keys: Columns) -> pl.Series:
        return self.stored.hashes(keys).is_in(self.stored_keys(keys).implode())

    def finish(self) -> Counts:
        with self._journal, self._displaced:
            self.put_back()
            if self._was_empty:
                return Counts(inserted=self._writer.count(), updated=0, deleted=0)
            if self._watched:
                return self._watched()
            standing = (part.remove(pl.col("bookmark").is_in(self._undone)) for part in self._journal.parts())
            return sum(map(_net_changes, standing), Counts(inserted=0, updated=0, deleted=0))

    def bookmark(self) -> Callable[[], None]:
        """What takes the writes from now on out of the counts, once they are rolled back."""

        def go_back() -> None:
            self._undone.append(self._bookmarks)
            self._bookmarks += 1

        self._bookmarks += 1
        return go_back

    def displace(self, columns: Columns) -> None:
        """Sets aside the rows whose value of another unique index changes, so that two rows can swap theirs."""
        indexed = {name for index in self._shape.indexes.values() for name in index} - set(self._merge.key)
        slots = [slot for slot in self._slots if slot.name in indexed or ("" in indexed and slot not in self.key)]
        if slots and (moves := self._differs(columns, self.key + slots)).any():
            keys = filtered(self.key_of(columns), moves)
            for stored in self.stored.matching([slot for slot in self._shape.slots if not slot.is_generated], keys):
                self._displaced.park(stored)
            with self._journaling(keys):
                self._writer.delete(keys)

    def put_back(self) -> None:
        """Restores the rows that were set aside for a newer copy that the database then refused."""
        for stored in self._displaced:
            if (is_gone := ~self.is_stored(self.key_of(stored))).any():
                with self._journaling(self.key_of(gone := filtered(stored, is_gone))):
                    if self._writer.write(gone):
                        raise RowgateError(
                            f"{self._target.label}: {self._shape.name} refused a row, and another row has taken a "
                            "unique value of its last good copy. Mend the row in the source: the rejected rows show it."
                        )

    def delete(self, keys: Columns) -> None:
        if height(keys):
            for delete_children in self.followers.values():
                delete_children(keys)
            with self._journaling(keys):
                self._writer.delete(keys)

    def amend(self, keys: Columns, values: Mapping[StoredColumn, Any]) -> None:
        """Sets these columns in stored rows."""
        versions = [slot for slot in self._slots if slot.name == self._merge.version]
        for rows in list(self.stored.matching(self.key + versions, keys)):
            if self.write({**rows, **{slot: Column.constant(one, height(rows)) for slot, one in values.items()}}):
                names = ", ".join(slot.name for slot in values)
                raise RowgateError(f"{self._target.label}: {self._shape.name} refused a change of {names}.")

    def _differs(self, columns: Columns, slots: Sequence[StoredColumn]) -> pl.Series:
        """The mask of the rows that are not surely stored as they are, in these of their columns."""
        given = {slot: columns[slot] for slot in slots if slot in columns}
        stored = self.stored.all_hashes(self.stored.covering(list(given), self.key_of(columns)))
        return ~among(self.stored.hashes(given), stored)

    @contextmanager
    def _journaling(self, keys: Columns) -> Iterator[pl.Series]:
        """Notes what becomes of the rows with these keys. Gives the hashes of the keys that are there now."""
        if self._watched or self._was_empty:
            yield pl.Series(dtype=pl.UInt64)
            return
        before = self._images(keys).rename({"row": "before"})
        yield before["key"]
        after = self._images(keys).rename({"row": "after"})
        entries = before.join(after, on="key", how="full", coalesce=True)
        self._journal.add(**entries.with_columns(bookmark=self._bookmarks).to_dict())

    def _images(self, keys: Columns) -> pl.DataFrame:
        images = [
            pl.DataFrame({"key": self.stored.hashes(self.key_of(stored)), "row": self.stored.hashes(stored)})
            for stored in self.stored.matching(self._slots, keys)
        ]
        return pl.concat([pl.DataFrame(schema={"key": pl.UInt64, "row": pl.UInt64}), *images])

    def stored_keys(self, keys: Columns) -> pl.Series:
        """Hashes of the keys as the table spells them, for those that it has."""
        return self.stored.all_hashes(self.stored.matching(self.key, keys))

    def key_of(self, columns: Columns) -> Columns:
        return {slot: columns[slot] for slot in self.key}


def _net_changes(journal: pl.DataFrame) -> Counts:
    before, after = journal.group_by("key").agg(pl.first("before"), pl.last("after")).drop("key")
    inserted, deleted = before.is_null() & after.is_not_null(), before.is_not_null() & after.is_null()
    return Counts(inserted=int(inserted.sum()), updated=int((before != after).sum()), deleted=int(deleted.sum()))
