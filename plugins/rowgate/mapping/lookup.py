"""A table of keys that a rule checks a value against, and that a mapping takes values from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import count
from typing import NamedTuple

from rowgate.config import Place
from rowgate.config.lookups import LookupSection
from rowgate.data import Chunk, Column, Kind, Reading
from rowgate.data.digits import INTEGER, canonical
from rowgate.data.series import choose, matches, repeat
from rowgate.errors import RowgateError, suggest
from rowgate.lazy import pl


class _Index(NamedTuple):
    """The keys in the order of their hashes. A join would hash them all again for each batch."""

    seed: int
    hashes: pl.Series
    rows: pl.Series
    keys: pl.Series  # in the order of the table


class Lookup:
    """`read` is called once, on first use, and gives at least the `columns`."""

    def __init__(self, name: str, section: LookupSection, place: Place, read: Callable[[Lookup], Chunk]) -> None:
        self.name, self.section, self.place, self.read = name, section, place, read
        self.columns = [section.key]  # those that the config reads
        self._was_asked = self._has_answered = False

    @cached_property
    def chunk(self) -> Chunk:
        return self.read(self)

    @property
    def reading(self) -> Reading:
        return self.chunk.reading

    @cached_property
    def index(self) -> _Index:
        """Raises if a key is there twice."""
        column = self.chunk.table.field(self.section.key)
        keys = (
            column.values if column.values.dtype == pl.Int64 else choose(~column.empty, canonical(column))
        ).rechunk()
        keyed = keys.to_frame("key").with_row_index("row").drop_nulls()
        for seed in count():
            ordered = keyed.select("row", hash=pl.col("key").hash(seed)).sort("hash")
            if not (ordered["hash"] == ordered["hash"].shift()).any():
                break
            if len(twice := keyed.filter(~keyed["key"].is_first_distinct())):
                raise self._repeated(str(twice["key"][0]))
        return _Index(seed, ordered["hash"], ordered["row"], keys)

    def find(self, keys: Column) -> pl.Series:
        """The row of each key, or null. As everywhere, 1 and "1" are one key."""
        index = self.index
        sought = _integers(keys) if index.keys.dtype == pl.Int64 else canonical(keys)
        if not len(index.rows):
            return repeat(None, len(keys), pl.UInt32)
        hashes = sought.hash(index.seed)
        order = hashes.arg_sort()  # in that order, each search finds much of its way in the cache
        found = index.rows.gather(index.hashes.search_sorted(hashes.gather(order)).clip(0, len(index.rows) - 1))
        rows = found.clone().scatter(order, found)
        return choose(index.keys.gather(rows) == sought, rows)

    def values(self, name: str, keys: Column) -> Column:
        column, rows = self.chunk.table.field(name), self.find(keys)
        self._was_asked |= not keys.empty.all()
        self._has_answered |= bool(rows.count())
        kinds = None if column.kinds is None else column.kinds.gather(rows).fill_null(Kind.MISSING.value)
        return Column(column.values.gather(rows), kinds, column.type)

    def notes(self) -> list[str]:
        note = f'No value matched a key of the lookup "{self.name}", so what it fills was missing in every row.'
        return [note] if self._was_asked and not self._has_answered else []

    def _repeated(self, key: str) -> RowgateError:
        quoted = f'"{key[:100]}"'
        error = RowgateError(
            f'{self.place}: the lookup "{self.name}" holds the {self.section.key} {quoted} more than once, '
            "so a match would be a guess. Give each key one row, as with DISTINCT or GROUP BY."
        )
        error.foreign = quoted
        return error


def _integers(column: Column) -> pl.Series:
    """Null for each value that is not written as an integer is."""
    if column.values.dtype == pl.Int64:
        return column.values
    text = canonical(column)
    return choose(matches(text, f"^{INTEGER}$"), text).cast(pl.Int64, strict=False)


def named_lookup(name: str, lookups: Mapping[str, Lookup]) -> Lookup:
    if name not in lookups:
        advice = suggest(name, lookups) if lookups else "Name it under the pipeline's `lookups`."
        raise ValueError(f'there is no lookup "{name}". {advice}')
    return lookups[name]
