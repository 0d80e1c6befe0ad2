"""Many rows, field by field."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any

from rowgate.data import types
from rowgate.data.caching import cached_property
from rowgate.data.column import Column, Nested, outline_of, pluck
from rowgate.data.digits import INTEGER, canonical
from rowgate.data.series import choose, join, matches, repeat
from rowgate.data.values import MISSING, Kind, to_json
from rowgate.lazy import pl


@dataclass(frozen=True)
class Rows:
    """Named columns of one height. Rows from JSON may lack, in one batch, a column that another batch has."""

    columns: dict[str, Column]
    height: int

    @staticmethod
    def from_records(records: Sequence[dict[str, Any]], names: Iterable[str] | None = None) -> Rows:
        names = dict.fromkeys(chain.from_iterable(records)) if names is None else names
        return Rows({name: Column.from_python(pluck(records, name)) for name in names}, len(records))

    def __len__(self) -> int:
        return self.height

    def field(self, name: str) -> Column:
        return self.columns[name] if name in self.columns else Column.constant(MISSING, self.height)

    def select(self, names: Iterable[str]) -> Rows:
        return Rows({name: self.field(name) for name in names}, self.height)

    def with_columns(self, columns: dict[str, Column]) -> Rows:
        return Rows(self.columns | columns, self.height)

    def overlaid(self, made: Rows, replaced: Mapping[str, Sequence[str]]) -> Rows:
        """These columns in their order, but each `replaced` one gives way to those of `made` that it names."""
        names = [name for own in self.columns for name in replaced.get(own, (own,))]
        columns = self.columns | made.columns
        return Rows({name: columns[name] for name in (*names, *made.columns) if name in columns}, self.height)

    def typed(self, columns: Mapping[str, types.Type]) -> Rows:
        return Rows({name: self.field(name).typed(type) for name, type in columns.items()}, self.height)

    def hashes(self) -> pl.Series:
        """Equal within one process for rows that have the same texts, so 1, 1.0 and "1" are one value."""
        hashes = [_hashes(column) for column in self.columns.values()]
        return hashes[0] if len(hashes) == 1 else pl.DataFrame(dict(zip(self.columns, hashes, strict=True))).hash_rows()

    def take(self, positions: pl.Series) -> Rows:
        return self._each(lambda column: column.take(positions), len(positions))

    def filter(self, mask: pl.Series) -> Rows:
        return self if mask.all() else self._each(lambda column: column.filter(mask), int(mask.sum()))

    def slice(self, start: int, length: int) -> Rows:
        return self._each(lambda column: column.slice(start, length), max(0, min(length, self.height - start)))

    @property
    def whole(self) -> Column:
        """Each row as one object: what the path `$` gives."""
        return _Objects(self, outline_of(Kind.OBJECT, self.height))

    def to_json(self, *, nulls: bool = True) -> pl.Series:
        """Each row as a JSON object. Missing fields are left out, and null ones too unless `nulls`."""
        if not self.columns:
            return repeat("{}", self.height)
        if all(_is_plain(column) and (nulls or not column.values.has_nulls()) for column in self.columns.values()):
            frame = pl.DataFrame({name: column.values for name, column in self.columns.items()})
            return frame.to_struct().struct.json_encode()
        values = {
            f"{to_json(name)}:": column.json
            if nulls or not column.absent.any()
            else choose(~column.absent, column.json)
            for name, column in self.columns.items()
        }
        if any(value.has_nulls() for value in values.values()):
            members = [join(key, value) for key, value in values.items()]
            return join("{", join(*members, separator=",", skip_nulls=True), "}")
        parts = [part for n, (key, value) in enumerate(values.items()) for part in (f",{key}" if n else key, value)]
        return join("{", *parts, "}")

    def to_python(self, fraction: Callable[[str], Any] = Decimal) -> list[dict[str, Any]]:
        columns = [column.to_python(fraction) for column in self.columns.values()]
        rows = zip(*columns, strict=True) if columns else [()] * self.height
        return [{k: v for k, v in zip(self.columns, row, strict=True) if v is not MISSING} for row in rows]

    def _each(self, change: Callable[[Column], Column], height: int) -> Rows:
        return Rows({name: change(column) for name, column in self.columns.items()}, height)


class _Objects(Nested):
    """Objects as a column for each member."""

    def __init__(self, members: Rows, outline: Column) -> None:
        super().__init__(outline)
        self._rows = members  # which hold anything where there is no object

    @cached_property
    def survives_json(self) -> bool:
        return all(column.survives_json for column in (*self._rows.columns.values(), self._outline))

    def within(self, outline: Column) -> Nested:
        return _Objects(self._rows, outline)

    def _field(self, name: str) -> Column:
        if not (member := self._rows.field(name)).survives_json:
            return super()._field(name)
        if (lacks_object := ~self.is_nested).any():
            member = member.replace(lacks_object, Column.constant(MISSING, len(self)))
        return member.typed(types.UNKNOWN)

    def _at(self, positions: pl.Series, outline: Column) -> Nested:
        # Any row will do for a null position, and keeps native columns native.
        return _Objects(self._rows.take(positions.fill_null(0) if len(self) else positions), outline)

    def _written(self) -> pl.Series:
        return self._rows.to_json()


def _hashes(column: Column) -> pl.Series:
    if column.values.dtype == pl.Int64 and not column.values.has_nulls():
        return column.values.hash()
    text = canonical(column)
    integers = choose(matches(text, f"^{INTEGER}$"), text).cast(pl.Int64, strict=False)
    return choose(integers.is_null(), text.hash(), integers.hash())


def _is_plain(column: Column) -> bool:
    """Whether polars' own JSON of the values is ours."""
    return column.kinds is None and column.values.dtype in (pl.String, pl.Int64, pl.Boolean)
