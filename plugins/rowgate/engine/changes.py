"""Writing only the rows that differ from the table, and counting what that changed. It serves every database."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rowgate.data import Column, Counts, Failures
from rowgate.data.series import repeat
from rowgate.data.spool import KeyedHashes, Spool
from rowgate.databases import Slot, Writer
from rowgate.databases.target import EVERY_ROW
from rowgate.errors import RowgateError
from rowgate.lazy import pl

Columns = Mapping[Slot, Column]

_SPARSEST_RANGE = 4  # integer keys are read as a range if it is at most so many times their number


class ChangedRows:
    """Comparing here only spares the database the rows that are surely the same: its upsert has the last word.

    Unless the database can watch the table, the counts come from the stored rows, read before and after each write.
    """

    def __init__(self, writer: Writer, slots: Sequence[Slot]) -> None:
        assert writer.merge
        self._writer, self._target, self._shape, self._merge = writer, writer.target, writer.shape, writer.merge
        self._key = [slot for slot in slots if slot.name in self._merge.key]
        self._slots = self._key + [slot for slot in slots if self._merge.compared([slot.name])]
        self._was_empty = not self._target.has_rows(self._shape.name)
        self._watched = None if self._was_empty else writer.watch(self._slots)
        self._journal = KeyedHashes()  # of each row that was written to: its hash before and after, or null
        self._displaced = Spool[Columns]()

    def write(self, columns: Columns) -> Failures:
        if self._was_empty or self._watched:
            return self._writer.write(columns)
        keys, differs = self.key_of(columns), self._differs(columns, self._slots)
        if not differs.any():
            return Failures()
        with self._journaling(_filter(keys, differs)) as stored_keys:
            # A row that equals the stored one must still follow an earlier row of its key that did not.
            differs |= self.hashes(keys).is_in(stored_keys.implode())
            return self._writer.write(_filter(columns, differs)).among(differs)

    def is_stored(self, keys: Columns) -> pl.Series:
        return self.hashes(keys).is_in(self.stored_keys(keys).implode())

    @contextmanager
    def sweep(self) -> Iterator[Sweep | None]:
        """For one delivery. There is none if the table is empty."""
        self._put_back()
        with KeyedHashes() as keys, Spool[Columns]() as candidates:
            yield Sweep(self, keys, candidates) if self._target.has_rows(self._shape.name) else None

    def finish(self) -> Counts:
        with self._journal, self._displaced:
            self._put_back()
            if self._was_empty:
                return Counts(inserted=self._writer.count(), updated=0, deleted=0)
            if self._watched:
                return self._watched()
            return sum(map(_net_changes, self._journal.parts()), Counts(inserted=0, updated=0, deleted=0))

    def displace(self, columns: Columns) -> None:
        """Sets aside the rows whose value of another unique index changes, so that two rows can swap theirs."""
        indexed = {name for index in self._shape.indexes.values() for name in index} - set(self._merge.key)
        slots = [slot for slot in self._slots if slot.name in indexed or ("" in indexed and slot not in self._key)]
        if slots and (moves := self._differs(columns, self._key + slots)).any():
            keys = _filter(self.key_of(columns), moves)
            for stored in self._matching([slot for slot in self._shape.slots if not slot.is_generated], keys):
                self._displaced.park(stored)
            self.delete(keys)

    def _put_back(self) -> None:
        """Restores the rows that were set aside for a newer copy that the database then refused."""
        for stored in self._displaced:
            if (is_gone := ~self.is_stored(self.key_of(stored))).any():
                with self._journaling(self.key_of(gone := _filter(stored, is_gone))):
                    if self._writer.write(gone):
                        raise RowgateError(
                            f"{self._target.label}: {self._shape.name} refused a row, and another row has taken a "
                            "unique value of its last good copy. Mend the row in the source: the rejected rows show it."
                        )

    def keys_in(self, groups: Columns | None) -> Iterator[Columns]:
        """The stored keys of these groups, or of the whole table."""
        return self._select(self._key, self._writer.conditions(groups) if groups else [EVERY_ROW])

    def delete(self, keys: Columns) -> None:
        if _height(keys):
            with self._journaling(keys):
                self._writer.delete(keys)

    def _differs(self, columns: Columns, slots: Sequence[Slot]) -> pl.Series:
        """The mask of the rows that are not surely stored as they are, in these of their columns."""
        given = {slot: columns[slot] for slot in slots if slot in columns}
        stored = [self.hashes(part) for part in self._select(list(given), self._covering(self.key_of(columns)))]
        return ~self.hashes(given).is_in(pl.concat(stored).implode()) if stored else repeat(True, _height(given))

    def _covering(self, keys: Columns) -> Iterable[str]:
        """Conditions that find the rows with these keys, and perhaps a few more."""
        (slot, column), *others = keys.items()
        if not others and column.values.dtype == pl.Int64 and re.match(r"(?i)\w*int", slot.declared):
            low, high = (int(str(bound)) for bound in (column.values.min(), column.values.max()))
            if high - low < _SPARSEST_RANGE * len(column):
                return [f"{self._target.quote(slot.name)} BETWEEN {low} AND {high}"]
        return self._writer.conditions(keys)

    @contextmanager
    def _journaling(self, keys: Columns) -> Iterator[pl.Series]:
        """Notes what becomes of the rows with these keys. Gives the hashes of the keys that are there now."""
        if self._watched or self._was_empty:
            yield pl.Series(dtype=pl.UInt64)
            return
        before = self._images(keys).rename({"row": "before"})
        yield before["key"]
        after = self._images(keys).rename({"row": "after"})
        self._journal.add(**before.join(after, on="key", how="full", coalesce=True).to_dict())

    def _images(self, keys: Columns) -> pl.DataFrame:
        images = [
            pl.DataFrame({"key": self.hashes(self.key_of(stored)), "row": self.hashes(stored)})
            for stored in self._matching(self._slots, keys)
        ]
        return pl.concat([pl.DataFrame(schema={"key": pl.UInt64, "row": pl.UInt64}), *images])

    def stored_keys(self, keys: Columns) -> pl.Series:
        """Hashes of the keys as the table spells them, for those that it has."""
        return pl.concat([pl.Series(dtype=pl.UInt64), *map(self.hashes, self._matching(self._key, keys))])

    def _matching(self, slots: Sequence[Slot], keys: Columns) -> Iterator[Columns]:
        return self._select(slots, self._writer.conditions(keys))

    def _select(self, slots: Sequence[Slot], conditions: Iterable[str]) -> Iterator[Columns]:
        for condition in conditions:
            for rows in self._target.select(self._shape, slots, condition):
                yield dict(zip(slots, rows.columns.values(), strict=True))

    def key_of(self, columns: Columns) -> Columns:
        return {slot: columns[slot] for slot in self._key}

    def hashes(self, columns: Columns) -> pl.Series:
        identities = {slot.name: self._target.identity(column, slot) for slot, column in columns.items()}
        return pl.DataFrame(identities).hash_rows()


class Sweep(NamedTuple):
    """Finds the stored rows whose keys a delivery does not have."""

    table: ChangedRows
    keys: KeyedHashes
    candidates: Spool[Columns]

    def spare(self, rows: Columns, rejected_keys: Columns, groups: Columns | None) -> None:
        for keys in filter(_height, map(self.table.key_of, filter(None, (rows, rejected_keys)))):
            if len(stored := self.table.stored_keys(keys)):
                self.keys.add(key=stored, has_come=True)
        if rows and _height(rows):
            self.table.displace(rows)
        if groups:
            self._consider(groups)

    def delete_others(self, *, in_groups: bool) -> int:
        if not in_groups:
            self._consider(None)
        parts = [part.group_by("key").agg(pl.any("has_come")).remove("has_come")["key"] for part in self.keys.parts()]
        gone = pl.concat([pl.Series("key", [], pl.UInt64), *parts])
        for stored in self.candidates if len(gone) else ():
            self.table.delete(_filter(stored, self.table.hashes(stored).is_in(gone.implode())))
        return len(gone)

    def _consider(self, groups: Columns | None) -> None:
        for stored in self.table.keys_in(groups):
            self.keys.add(key=self.table.hashes(stored), has_come=False)
            self.candidates.park(stored)


def _net_changes(journal: pl.DataFrame) -> Counts:
    before, after = journal.group_by("key").agg(pl.first("before"), pl.last("after")).drop("key")
    inserted, deleted = before.is_null() & after.is_not_null(), before.is_not_null() & after.is_null()
    return Counts(inserted=int(inserted.sum()), updated=int((before != after).sum()), deleted=int(deleted.sum()))


def _filter(columns: Columns, mask: pl.Series) -> Columns:
    return columns if mask.all() else {slot: column.filter(mask) for slot, column in columns.items()}


def _height(columns: Columns) -> int:
    return len(next(iter(columns.values())))
