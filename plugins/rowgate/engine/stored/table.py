"""Asking the target what one of its tables holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from rowgate.data import Column
from rowgate.data.series import choose, repeat
from rowgate.databases import StoredColumn, TableSchema
from rowgate.databases.conditions import Between, Condition, Matching
from rowgate.databases.queries import TargetQueries
from rowgate.engine.stored.keys import Columns, among, filtered, height, only
from rowgate.lazy import pl

_SPARSEST_RANGE = 4  # integer keys are read as a range if it is at most so many times their number


class StoredTable:
    """It only reads. The connection is busy until the last rows of an answer are taken, so take them all."""

    def __init__(self, target: TargetQueries, schema: TableSchema) -> None:
        self.target, self.schema = target, schema

    def has_rows(self) -> bool:
        return self.target.has_rows(self.schema.name)

    def count(self, *conditions: Condition) -> int:
        return self.target.count(self.schema, *conditions)

    def select(self, columns: Sequence[StoredColumn], *conditions: Condition) -> Iterator[Columns]:
        for rows in self.target.select(self.schema, columns, *conditions):
            yield dict(zip(columns, rows.columns.values(), strict=True))

    def matching(self, columns: Sequence[StoredColumn], values: Columns, *conditions: Condition) -> Iterator[Columns]:
        """Select the rows that the database takes to have these values."""
        return self.select(columns, Matching(values), *conditions)

    def covering(self, columns: Sequence[StoredColumn], values: Columns, *conditions: Condition) -> Iterator[Columns]:
        """Select the matching rows and perhaps a few more, where a range is quicker than a list of values."""
        return self.select(columns, _dense_range(values) or Matching(values), *conditions)

    def could_hold(self, keys: Columns) -> pl.Series:
        """The mask of the keys that have no null, and no value that its column would change."""
        fits = repeat(True, height(keys))
        for stored, column in keys.items():
            fits &= ~column.absent & ~self.target.misfits(column, stored)
        return fits

    def has(self, keys: Columns, *conditions: Condition) -> pl.Series:
        """The mask of the keys that a stored row has, among the rows that meet the conditions."""
        hashes, fits = self.hashes(keys), self.could_hold(keys)
        found = self.covering(list(keys), filtered(keys, fits & hashes.is_first_distinct()), *conditions)
        return fits & among(hashes, self.all_hashes(found))

    def values_of(self, keys: Columns, wanted: StoredColumn) -> tuple[pl.Series, Column | None]:
        """Return the same mask as `has`, and the value of one column for each key. That is None if no key is there."""
        fits = self.could_hold(keys)
        found = list(self.covering([*keys, wanted], filtered(keys, fits)))
        known = self.all_hashes(only(part, keys) for part in found).to_frame("key").with_row_index().unique("key")
        asked = self.hashes(keys).to_frame("key")
        at = choose(fits, asked.join(known, on="key", how="left", maintain_order="left")["index"]).cast(pl.UInt32)
        return at.is_not_null(), Column.concat([part[wanted] for part in found]).take(at) if found else None

    def hashes(self, columns: Columns) -> pl.Series:
        """One hash for each row. Two rows share it if the table would surely store them alike."""
        hashes = {stored.name: self._column_hashes(stored, column) for stored, column in columns.items()}
        return next(iter(hashes.values())) if len(hashes) == 1 else pl.DataFrame(hashes).hash_rows()

    def all_hashes(self, parts: Iterable[Columns]) -> pl.Series:
        return pl.concat([pl.Series(dtype=pl.UInt64), *map(self.hashes, parts)])

    def _column_hashes(self, stored: StoredColumn, column: Column) -> pl.Series:
        """Most keys are integers, which are hashed without being written out as text."""
        if stored.is_integer and column.values.dtype == pl.Int64:
            return column.values.hash()
        text = self.target.identity(column, stored)
        if not stored.is_integer:
            return text.hash()
        integers = text.cast(pl.Int64, strict=False)
        return choose(integers.is_null() & text.is_not_null(), text.hash(), integers.hash())


def _dense_range(values: Columns) -> Between | None:
    (stored, column), *others = values.items()
    if others or not len(column) or column.values.dtype != pl.Int64 or not stored.is_integer:
        return None
    low, high = (int(str(bound)) for bound in (column.values.min(), column.values.max()))
    return Between(stored.name, low, high) if high - low < _SPARSEST_RANGE * len(column) else None
