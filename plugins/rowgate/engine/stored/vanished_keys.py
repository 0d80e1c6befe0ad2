"""Which stored rows a delivery lacks, and whether a run may delete so many. It serves every database."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain

from rowgate.config.amounts import Allowance
from rowgate.config.load import LoadSection
from rowgate.data.series import repeat
from rowgate.data.spool import KeyedHashes
from rowgate.databases import StoredColumn, TableSchema
from rowgate.databases.target import EVERY_ROW
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.key_gaps import conditions_for_gaps
from rowgate.engine.stored.table import Columns, KeySet, StoredRows, among, filtered, height
from rowgate.errors import RowgateError
from rowgate.lazy import pl

DELETED_AT = "_deleted_at"

_USUAL_SHARE = Allowance(Decimal(20), is_share=True)
_ALWAYS_ALLOWED = 100


@dataclass
class PendingDeletes:
    """Stored rows that the source no longer has, and that other rows may refer to."""

    table: ChangedRows
    keys: KeySet
    held: list[tuple[Columns, str]] = field(default_factory=list)  # those that must stay, and for which table's sake

    @property
    def shape(self) -> TableSchema:
        return self.table.stored.writer.shape


class PresentKeys:
    """The keys that one delivery has. With `groups`, only the stored rows of those are its business."""

    def __init__(self, stored: StoredRows, key: Sequence[StoredColumn], *, in_groups: bool) -> None:
        self._stored, self._key = stored, key
        self.present, self.groups = KeySet(), KeySet() if in_groups else None
        self.is_sure = True  # that it has them all, which it is not after a record that could not be read

    def add(self, rows: Columns) -> None:
        self.present.add({slot: rows[slot] for slot in self._key})

    def vanished(self, condition: str = EVERY_ROW, also: Iterable[Columns] = ()) -> KeySet:
        """The keys that it lacks, among the stored rows that meet the condition and among `also`."""
        if self.groups is None and (gaps := conditions_for_gaps(self._stored, self._key, self.present)) is not None:
            return KeySet(self._stored.select(self._key, (f"{gap} AND {condition}" for gap in gaps)))
        candidates = KeySet(chain(self._candidates(condition), also if self.groups is not None else ()))
        gone, lacking = self._lacked(candidates), KeySet()
        for keys in candidates if len(gone) else ():
            hashes = self._stored.hashes(keys)
            lacking.add(filtered(keys, among(hashes, gone) & hashes.is_first_distinct()))
            gone = gone if self.groups is None else gone.filter(~among(gone, hashes))  # a group may come twice
        return lacking

    def returned(self, condition: str) -> KeySet:
        """The keys that it has, among the stored rows that meet the condition."""
        candidates = KeySet(self._stored.select(self._key, [condition]))
        gone = self._lacked(candidates)
        return KeySet(filtered(keys, ~among(self._stored.hashes(keys), gone)) for keys in candidates)

    def _candidates(self, condition: str) -> Iterable[Columns]:
        writer = self._stored.writer
        scopes = [EVERY_ROW] if self.groups is None else chain.from_iterable(map(writer.conditions, self.groups))
        return self._stored.select(self._key, (f"{scope} AND {condition}" for scope in scopes))

    def _lacked(self, candidates: KeySet) -> pl.Series:
        stored = self._stored
        gone, new = pl.Series(dtype=pl.UInt64), pl.Series(dtype=pl.UInt64)
        has_one_spelling = all(map(stored.writer.target.holds_only_integers, self._key))
        with KeyedHashes() as both:
            for has_come, keys in ((True, self.present), (False, candidates)) if candidates else ():
                for part in keys:
                    both.add(key=stored.hashes(part), has_come=repeat(has_come, height(part)))
            for hashes, sides in both.parts():
                came, held = hashes.filter(sides), hashes.filter(~sides)
                gone.append(held.filter(~among(held, came)))
                new.append(came.clear() if has_one_spelling else came.filter(~among(came, held)))
        # The table may spell a key in another way, and only the database can tell.
        for part in self.present if len(gone) and len(new) else ():
            unmatched = filtered(part, among(stored.hashes(part), new))
            gone = gone.filter(~among(gone, stored.all_hashes(stored.matching(self._key, unmatched))))
        return gone


def check_allowed(load: LoadSection, deleted: int, stored: int, *, has_rows: bool = True) -> None:
    """Raises if a delivery would delete too many of the stored rows. `has_rows` is whether it has any itself."""
    if load.deletes and deleted and not (has_rows or load.allow_empty):
        raise RowgateError(
            f"the source has no rows, so `deletes` would empty {load.table}. Set load.allow_empty if that is meant."
        )
    usual = _USUAL_SHARE if load.deletes and deleted > _ALWAYS_ALLOWED else None
    if (allowance := load.max_deleted or usual) and allowance.is_passed_by(deleted, stored):
        raise RowgateError(
            f"{deleted:,} of the {stored:,} rows of {load.table} would be deleted, more than max_deleted "
            f"({allowance}) allows, so nothing was loaded. If the source is right, raise load.max_deleted."
        )
