"""Reading a table's stored rows by their values, and sets of keys that are too large for memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rowgate.data import Column
from rowgate.data.series import choose
from rowgate.data.spool import Spool
from rowgate.databases import StoredColumn, TableSchema, Target, Writer
from rowgate.lazy import pl

Columns = Mapping[StoredColumn, Column]

_SPARSEST_RANGE = 4  # integer keys are read as a range if it is at most so many times their number


class StoredRows:
    """Take all of one answer before asking for the next."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self._target = writer, writer.target

    def select(self, slots: Sequence[StoredColumn], conditions: Iterable[str]) -> Iterator[Columns]:
        for condition in conditions:
            for rows in self._target.select(self.writer.shape, slots, condition):
                yield dict(zip(slots, rows.columns.values(), strict=True))

    def matching(self, slots: Sequence[StoredColumn], values: Columns) -> Iterator[Columns]:
        """The rows that the database takes to have these values."""
        return self.select(slots, self.writer.conditions(values) if height(values) else ())

    def covering(self, slots: Sequence[StoredColumn], values: Columns) -> Iterator[Columns]:
        """Those rows, and perhaps a few more."""
        return self.select(slots, self.conditions_covering(values))

    def conditions_covering(self, values: Columns) -> Iterable[str]:
        (slot, column), *others = values.items()
        if len(column) and not others and column.values.dtype == pl.Int64 and slot.is_integer:
            low, high = (int(str(bound)) for bound in (column.values.min(), column.values.max()))
            if high - low < _SPARSEST_RANGE * len(column):
                return [f"{self._target.quote(slot.name)} BETWEEN {low} AND {high}"]
        return self.writer.conditions(values) if len(column) else ()

    def look_up(self, keys: Columns, slot: StoredColumn | None) -> tuple[pl.Series, Column | None]:
        """Whether the table has each of these keys, and its value in that column."""
        found = list(self.covering([*keys, *filter(None, [slot])], keys))
        known = self.all_hashes({key: part[key] for key in keys} for part in found).to_frame("key").with_row_index()
        at = self.hashes(keys).to_frame("key").join(known.unique("key"), on="key", how="left", maintain_order="left")
        values = Column.concat([part[slot] for part in found]).take(at["index"]) if slot and found else None
        return at["index"].is_not_null(), values

    def hashes(self, columns: Columns) -> pl.Series:
        return hashes_of(self._target, columns)

    def all_hashes(self, parts: Iterable[Columns]) -> pl.Series:
        return pl.concat([pl.Series(dtype=pl.UInt64), *map(self.hashes, parts)])


class KeySet:
    """Kept on disk, in parts."""

    def __init__(self, parts: Iterable[Columns] = ()) -> None:
        self._spool, self._count = Spool[Columns](), 0
        for part in parts:
            self.add(part)

    def add(self, part: Columns) -> None:
        if height(part):
            self._spool.park(part)
            self._count += height(part)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Columns]:
        return self._spool.copies()


def hashes_of(target: Target, columns: Columns) -> pl.Series:
    """Equal for rows that are surely stored alike."""
    hashes = {slot.name: _hashes_in(target, slot, column) for slot, column in columns.items()}
    return next(iter(hashes.values())) if len(hashes) == 1 else pl.DataFrame(hashes).hash_rows()


def _hashes_in(target: Target, slot: StoredColumn, column: Column) -> pl.Series:
    """Integers, which most keys are, need not be written out."""
    if slot.is_integer and column.values.dtype == pl.Int64:
        return column.values.hash()
    text = target.identity(column, slot)
    if not slot.is_integer:
        return text.hash()
    integers = text.cast(pl.Int64, strict=False)
    return choose(integers.is_null() & text.is_not_null(), text.hash(), integers.hash())


def plain_slots(shape: TableSchema) -> list[StoredColumn]:
    """The columns that the database does not fill by itself."""
    unique = {name for names in shape.indexes.values() for name in names}
    return [
        one for one in shape.slots if one.default in (None, "NULL") and not (one.is_generated or one.name in unique)
    ]


def filtered(columns: Columns, mask: pl.Series) -> Columns:
    return columns if mask.all() else {slot: column.filter(mask) for slot, column in columns.items()}


def height(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def among(hashes: pl.Series, others: pl.Series) -> pl.Series:
    return hashes.is_in(others.implode())
