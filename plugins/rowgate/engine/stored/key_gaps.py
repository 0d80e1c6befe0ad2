"""Where keys are numbered with few gaps, a stored row that has vanished is in a gap, and no other need be read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from rowgate.data import Column
from rowgate.data.series import repeat
from rowgate.databases import StoredColumn, Target
from rowgate.engine.stored.table import KeySet, StoredRows
from rowgate.lazy import pl

_MOST_MISSING = 0.1  # asking for one key costs as much as reading several in a scan
_WIDEST = 2**30  # numbers, at one bit each
_ASKED_AT_ONCE = 1_000_000


def conditions_for_gaps(stored: StoredRows, key: Sequence[StoredColumn], present: KeySet) -> Iterable[str] | None:
    """SQL that finds the stored rows whose keys are not present. None unless the keys are such numbers."""
    target, (slot, *others) = stored.writer.target, key
    if others or not present or not target.holds_only_integers(slot):
        return None
    ends: list[int] = []
    for numbers in _numbers(target, slot, present):
        if numbers.has_nulls():
            return None
        ends += (int(str(end)) for end in (numbers.min(), numbers.max()))
    low, high, name = min(ends), max(ends), target.quote(slot.name)
    if high - low > min(len(present) * (1 + _MOST_MISSING), _WIDEST):
        return None
    is_missing = repeat(True, high - low + 1)
    for numbers in _numbers(target, slot, present):
        is_missing.scatter(numbers - low, False)
    missing = (
        is_missing.slice(start, _ASKED_AT_ONCE).arg_true().cast(pl.Int64) + start + low
        for start in range(0, len(is_missing), _ASKED_AT_ONCE)
    )
    within = (stored.writer.conditions({slot: Column(some)}) for some in missing if len(some))
    return chain([f"{name} < {low}", f"{name} > {high}", f"{name} IS NULL"], chain.from_iterable(within))


def _numbers(target: Target, slot: StoredColumn, keys: KeySet) -> Iterator[pl.Series]:
    """Null for one that is too large."""
    for column in (part[slot] for part in keys):
        is_native = column.values.dtype == pl.Int64
        yield column.values if is_native else target.identity(column, slot).cast(pl.Int64, strict=False)
