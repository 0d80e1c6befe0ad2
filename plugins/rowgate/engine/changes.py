"""Writing only the rows that differ from the table, and counting what that changed. It serves every database."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rowgate.data import Column, Counts, Failures, Rows
from rowgate.data.series import repeat
from rowgate.data.spool import KeyedHashes, Spool
from rowgate.databases import Slot, Writer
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
        keys, differs = self._key_of(columns), self._differs(columns, self._slots)
        if not differs.any():
            return Failures()
        with self._journaling(_filter(keys, differs)) as stored_keys:
            # A row that equals the stored one must still follow an earlier row of its key that did not.
            differs |= self._hashes(keys).is_in(stored_keys.implode())
            return self._writer.write(_filter(columns, differs)).among(differs)

    def make_way(self, batches: Iterable[Columns], groups: Iterable[Columns | None]) -> None:
        """Deletes the rows of these groups, or of the whole table, whose keys are in none of the batches."""
        if self._was_empty:
            return
        with KeyedHashes() as keys, Spool[Columns]() as candidates:
            for columns in batches:
                keys.add(key=self._stored_keys(self._key_of(columns)), has_come=True)
                self._displace(columns)
            for group in groups:
                for stored in self._select(self._key, self._writer.conditions(group) if group else ["1 = 1"]):
                    keys.add(key=self._hashes(stored), has_come=False)
                    candidates.park(stored)
            gone = pl.concat(part.group_by("key").agg(pl.any("has_come")).remove("has_come") for part in keys.parts())
            for stored in candidates if gone.height else ():
                self._delete(_filter(stored, self._hashes(stored).is_in(gone["key"].implode())))

    def finish(self) -> Counts:
        with self._journal, self._displaced:
            for stored in self._displaced:
                self._put_back(stored)
            if self._was_empty:
                return Counts(inserted=self._writer.count(), updated=0, deleted=0)
            if self._watched:
                return self._watched()
            return sum(map(_net_changes, self._journal.parts()), Counts(inserted=0, updated=0, deleted=0))

    def _displace(self, columns: Columns) -> None:
        """Sets aside the rows whose value of another unique index changes, so that two rows can swap theirs."""
        indexed = {name for index in self._shape.indexes.values() for name in index} - set(self._merge.key)
        slots = [slot for slot in self._slots if slot.name in indexed or ("" in indexed and slot not in self._key)]
        if slots and (moves := self._differs(columns, self._key + slots)).any():
            keys = _filter(self._key_of(columns), moves)
            for stored in self._matching([slot for slot in self._shape.slots if not slot.is_generated], keys):
                self._displaced.park(stored)
            self._delete(keys)

    def _put_back(self, stored: Columns) -> None:
        """Restores the rows that were set aside for a newer copy that the database then refused."""
        keys = self._key_of(stored)
        if (is_gone := ~self._hashes(keys).is_in(self._stored_keys(keys).implode())).any():
            with self._journaling(_filter(keys, is_gone)):
                if self._writer.write(_filter(stored, is_gone)):
                    raise RowgateError(
                        f"{self._target.label}: {self._shape.name} refused a row, and another row has taken a unique "
                        "value of its last good copy. Mend the row in the source: the rejected rows show it."
                    )

    def _delete(self, keys: Columns) -> None:
        if _height(keys):
            with self._journaling(keys):
                self._writer.delete(keys)

    def _differs(self, columns: Columns, slots: Sequence[Slot]) -> pl.Series:
        """The mask of the rows that are not surely stored as they are, in these of their columns."""
        given = {slot: columns[slot] for slot in slots if slot in columns}
        stored = [self._hashes(part) for part in self._select(list(given), self._covering(self._key_of(columns)))]
        return ~self._hashes(given).is_in(pl.concat(stored).implode()) if stored else repeat(True, _height(given))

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
        if self._watched:
            yield pl.Series(dtype=pl.UInt64)
            return
        before = self._images(keys).rename({"row": "before"})
        yield before["key"]
        after = self._images(keys).rename({"row": "after"})
        self._journal.add(**before.join(after, on="key", how="full", coalesce=True).to_dict())

    def _images(self, keys: Columns) -> pl.DataFrame:
        images = [
            pl.DataFrame({"key": self._hashes(self._key_of(stored)), "row": self._hashes(stored)})
            for stored in self._matching(self._slots, keys)
        ]
        return pl.concat([pl.DataFrame(schema={"key": pl.UInt64, "row": pl.UInt64}), *images])

    def _stored_keys(self, keys: Columns) -> pl.Series:
        """Hashes of the keys as the table spells them, for those that it has."""
        return pl.concat([pl.Series(dtype=pl.UInt64), *map(self._hashes, self._matching(self._key, keys))])

    def _matching(self, slots: Sequence[Slot], keys: Columns) -> Iterator[Columns]:
        return self._select(slots, self._writer.conditions(keys))

    def _select(self, slots: Sequence[Slot], conditions: Iterable[str]) -> Iterator[Columns]:
        for condition in conditions:
            for rows in self._target.select(self._shape, slots, condition):
                yield dict(zip(slots, rows.columns.values(), strict=True))

    def _key_of(self, columns: Columns) -> Columns:
        return {slot: columns[slot] for slot in self._key}

    def _hashes(self, columns: Columns) -> pl.Series:
        identities = {slot.name: self._target.identity(column, slot) for slot, column in columns.items()}
        return pl.DataFrame(identities).hash_rows()


class RepeatedKeys(KeyedHashes):
    """Counts the rows whose key an earlier row had too."""

    def note(self, keys: Rows) -> None:
        self.add(key=keys.hashes())

    def count(self) -> int:
        return sum(part.height - part["key"].n_unique() for part in self.parts())


def _net_changes(journal: pl.DataFrame) -> Counts:
    before, after = journal.group_by("key").agg(pl.first("before"), pl.last("after")).drop("key")
    inserted, deleted = before.is_null() & after.is_not_null(), before.is_not_null() & after.is_null()
    return Counts(inserted=int(inserted.sum()), updated=int((before != after).sum()), deleted=int(deleted.sum()))


def _filter(columns: Columns, mask: pl.Series) -> Columns:
    return columns if mask.all() else {slot: column.filter(mask) for slot, column in columns.items()}


def _height(columns: Columns) -> int:
    return len(next(iter(columns.values())))
