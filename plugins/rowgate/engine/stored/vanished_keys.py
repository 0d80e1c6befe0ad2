"""Finding the stored rows whose keys the source no longer has. It serves every database."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from rowgate.data.series import repeat
from rowgate.data.spool import KeyedHashes
from rowgate.databases import StoredColumn, TableName, TableSchema
from rowgate.databases.conditions import Condition
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.key_gaps import gaps_between
from rowgate.engine.stored.keys import Columns, KeySet, among, filtered, height, only
from rowgate.engine.stored.table import StoredTable
from rowgate.lazy import pl


@dataclass
class PendingDeletes:
    """Vanished rows that other rows may refer to. They are deleted once every table of the run is written."""

    table: ChangedRows
    keys: KeySet
    blocked: list[tuple[Columns, TableName]] = field(default_factory=list)  # the keys that must stay, and for whom

    @property
    def schema(self) -> TableSchema:
        return self.table.stored.schema


class PresentKeys:
    """The keys that one delivery has."""

    def __init__(self, stored: StoredTable, key: Sequence[StoredColumn], *, in_groups: bool) -> None:
        """With `in_groups`, a stored row can vanish only if it is in one of the groups that were added."""
        self._stored, self._key = stored, key
        self._present, self._groups = KeySet(), KeySet() if in_groups else None

    def __bool__(self) -> bool:
        return bool(self._present)

    def add(self, rows: Columns) -> None:
        self._present.add(only(rows, self._key))

    def add_groups(self, groups: Columns) -> None:
        assert self._groups is not None
        self._groups.add(groups)

    def vanished(self, *conditions: Condition, pending: Iterable[Columns] = ()) -> KeySet:
        """The keys of the stored rows that meet the conditions, and that the delivery lacks.

        `pending` are keys that an earlier delivery lacked. They stay vanished unless this delivery has them.
        """
        if self._groups is not None:
            return self._absent(KeySet(chain(self._in_groups(self._groups, conditions), pending)))
        if (gaps := gaps_between(self._stored.target, self._key, self._present)) is not None:
            return KeySet(keys for gap in gaps for keys in self._stored.select(self._key, gap, *conditions))
        return self._absent(KeySet(self._stored.select(self._key, *conditions)))

    def found(self, *conditions: Condition) -> KeySet:
        """The keys of the stored rows that meet the conditions, and that the delivery has."""
        candidates = KeySet(self._stored.select(self._key, *conditions))
        absent = self._absent_hashes(candidates)
        return KeySet(filtered(keys, ~among(self._stored.hashes(keys), absent)) for keys in candidates)

    def _in_groups(self, groups: KeySet, conditions: Sequence[Condition]) -> Iterator[Columns]:
        for values in groups:
            yield from self._stored.matching(self._key, values, *conditions)

    def _absent(self, candidates: KeySet) -> KeySet:
        hashes, absent = self._absent_hashes(candidates), KeySet()
        for keys in candidates if len(hashes) else ():
            own = self._stored.hashes(keys)
            absent.add(filtered(keys, among(own, hashes) & own.is_first_distinct()))
            if self._groups is not None:  # a group may have been added twice
                hashes = hashes.filter(~among(hashes, own))
        return absent

    def _absent_hashes(self, candidates: KeySet) -> pl.Series:
        stored = self._stored
        absent, new = pl.Series(dtype=pl.UInt64), pl.Series(dtype=pl.UInt64)
        has_one_spelling = all(map(stored.target.holds_only_integers, self._key))
        with KeyedHashes() as both:
            for is_present, keys in ((True, self._present), (False, candidates)) if candidates else ():
                for part in keys:
                    both.add(key=stored.hashes(part), is_present=repeat(is_present, height(part)))
            for hashes, sides in both.parts():
                present, held = hashes.filter(sides), hashes.filter(~sides)
                absent.append(held.filter(~among(held, present)))
                new.append(present.clear() if has_one_spelling else present.filter(~among(present, held)))
        # A key that looks new may be a stored one in another spelling. Only the database can tell.
        for part in self._present if len(absent) and len(new) else ():
            unmatched = filtered(part, among(stored.hashes(part), new))
            absent = absent.filter(~among(absent, stored.all_hashes(stored.matching(self._key, unmatched))))
        return absent
