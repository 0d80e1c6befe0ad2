"""A shortcut for integer keys with few gaps: a vanished row can only be in a gap, so no other row need be read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from rowgate.data import Column
from rowgate.data.series import repeat
from rowgate.databases import StoredColumn
from rowgate.databases.conditions import Between, Condition, IsNull, Matching
from rowgate.databases.queries import TargetQueries
from rowgate.engine.stored.keys import KeySet
from rowgate.lazy import pl

_MOST_MISSING = 0.1  # asking for one key costs as much as reading several in a scan
_WIDEST = 2**30  # the span of the keys. Each number in it takes one bit of memory.
_ASKED_AT_ONCE = 1_000_000


def gaps_between(target: TargetQueries, key: Sequence[StoredColumn], present: KeySet) -> Iterator[Condition] | None:
    """Conditions that together find every stored key that is not present. None if the shortcut does not apply."""
    stored, *others = key
    if others or not present or not target.holds_only_integers(stored):
        return None
    ends: list[int] = []
    for numbers in _numbers(target, stored, present):
        if numbers.has_nulls():
            return None
        ends += (int(str(end)) for end in (numbers.min(), numbers.max()))
    low, high = min(ends), max(ends)
    if high - low > min(len(present) * (1 + _MOST_MISSING), _WIDEST):
        return None
    is_missing = repeat(True, high - low + 1)
    for numbers in _numbers(target, stored, present):
        is_missing.scatter(numbers - low, False)
    missing = (
        is_missing.slice(start, _ASKED_AT_ONCE).arg_true().cast(pl.Int64) + start + low
        for start in range(0, len(is_missing), _ASKED_AT_ONCE)
    )
    outside: list[Condition] = [
        Between(stored.name, None, low - 1),
        Between(stored.name, high + 1, None),
        IsNull(stored.name),
    ]
    return chain(outside, (Matching({stored: Column(some)}) for some in missing))


def _numbers(target: TargetQueries, stored: StoredColumn, keys: KeySet) -> Iterator[pl.Series]:
    """A key that does not fit 64 bits is null."""
    for column in (part[stored] for part in keys):
        is_native = column.values.dtype == pl.Int64
        yield column.values if is_native else target.identity(column, stored).cast(pl.Int64, strict=False)
