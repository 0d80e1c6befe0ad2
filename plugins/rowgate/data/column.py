"""One field of many rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from itertools import islice
from operator import itemgetter, or_
from typing import Any

import msgspec

from rowgate.data import types
from rowgate.data.caching import cached_property
from rowgate.data.decoding import Members, compact, json_array, layout_of, names_in, split_arrays
from rowgate.data.lists import join_by_row, list_bounds, numbering, owners
from rowgate.data.series import choose, join, json_string, matches, repeat
from rowgate.data.types import Type
from rowgate.data.values import KINDS, MISSING, TEXTS, Kind, decoder, to_json_each
from rowgate.lazy import pl

_NATIVE_KINDS = {
    "String": Kind.TEXT,
    "Int64": Kind.NUMBER,
    "Float64": Kind.NUMBER,
    "Boolean": Kind.BOOLEAN,
    "Binary": Kind.BYTES,
}
_KINDS_BY_START = {"": Kind.MISSING.value, "n": Kind.NULL.value, "{": Kind.OBJECT.value, "[": Kind.ARRAY.value}
_KEPT_NUMBER = r"^(0|-?[1-9][0-9]{0,30}|-?[0-9]{1,30}\.[0-9]{1,30})$"  # decoding would not respell it
_RESPELT_NUMBER = r"(^|[:,\[])(-?[0-9.]+[eE]|-0($|[,\]}]))|0{99}"
# Decoding may refuse these, or as with -0e0 give a spelling that decoding again would change.
_EXTREME_NUMBER = r"[:,\[ \t\r\n](-0[.0]*[eE]|-?[0-9.]+[eE][-+]?[0-9]{9}|-?[0-9]{99})"
_SAMPLED_OBJECTS = 32
_NATIVE_DTYPES: dict[type, str] = {str: "String", int: "Int64", bool: "Boolean", bytes: "Binary"}


class Column:
    """Values held in one of two ways that mean the same.

    Native: `values` is String, Int64, Float64, Boolean or Binary, and a null in it is NULL.
    Mixed: `kinds` gives each row's Kind, and `values` its text: a number's digits, an object's JSON, base64 of bytes.
    A `Nested` is a mixed column that puts off writing that JSON.

    Which one a batch gets depends on its values, so results may rest on the views below and never on the form.
    No view that answers yes or no holds a null.
    """

    def __init__(self, values: pl.Series, kinds: pl.Series | None = None, type: Type = types.UNKNOWN) -> None:
        self.values = values
        self.kinds = kinds
        self.type = type
        self._fields: dict[str, Column] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.values, self.kinds, self.type)

    @staticmethod
    def of(kind: Kind, text: pl.Series, type: Type = types.UNKNOWN) -> Column:
        """Values of one kind, from their text. A null is NULL."""
        if not text.has_nulls():
            return Column(text, repeat(kind.value, len(text), pl.UInt8), type)
        return Column(text, choose(text.is_null(), Kind.NULL.value, kind.value).cast(pl.UInt8), type)

    @staticmethod
    def constant(value: Any, length: int, type: Type = types.UNKNOWN) -> Column:
        one = Column.from_python([value], type)
        return one._each(lambda series: series.new_from_index(0, length))

    @staticmethod
    def from_python(values: Sequence[Any], type: Type = types.UNKNOWN) -> Column:
        classes = set(map(_class_of, values)) - {None.__class__} or {str}
        if len(classes) == 1 and (dtype := _NATIVE_DTYPES.get(next(iter(classes)))):
            with suppress(OverflowError, TypeError):  # an integer past 64 bits
                return Column(pl.Series(values, dtype=getattr(pl, dtype)), type=type)
        each = list(map(_class_of, values))
        kinds = pl.Series(list(map(KINDS.get, each)), dtype=pl.UInt8)
        if classes <= {int, Decimal, bool, dict, list}:  # their text is their JSON, which one call writes
            json = pl.Series(to_json_each(values), dtype=pl.String)
            return Column(choose(kinds != Kind.NULL.value, json), kinds, type)
        texts = [TEXTS[cls](value) for cls, value in zip(each, values, strict=True)]
        return Column(pl.Series(texts, dtype=pl.String), kinds, type)

    @staticmethod
    def from_json(text: pl.Series, type: Type = types.JSON) -> Column:
        """Values from JSON texts that are known to be well formed."""
        return Column.from_decoded(text.fill_null("null")).typed(type)

    @staticmethod
    def from_decoded(values: list[Any] | pl.Series) -> Column:
        """From either form that `Members` gives. A number that is out of range raises here, and never later."""
        if isinstance(values, pl.Series) and values.str.contains(_EXTREME_NUMBER).any():
            return _decoded_now(values, values != "")
        return _column_of(values)

    @staticmethod
    def concat(columns: Sequence[Column]) -> Column:
        first = columns[0]
        if all(first._shares_native_form(column) for column in columns):
            return Column(pl.concat([column.values for column in columns]), type=first.type)
        return Column(pl.concat([c.text for c in columns]), pl.concat([c.kind for c in columns]), first.type)

    def __len__(self) -> int:
        return len(self.values)

    def typed(self, type: Type) -> Column:
        return self if type == self.type else Column(self.values, self.kinds, type)

    @cached_property
    def kind(self) -> pl.Series:
        return Column.of(self._native_kind, self.values).kind if self.kinds is None else self.kinds

    def is_(self, *kinds: Kind) -> pl.Series:
        if self.kinds is not None:
            return reduce(or_, (self.kinds == kind.value for kind in kinds))
        if (self._native_kind in kinds) == (Kind.NULL in kinds):
            return repeat(Kind.NULL in kinds, len(self))
        return self.absent if Kind.NULL in kinds else ~self.absent

    @cached_property
    def absent(self) -> pl.Series:
        """Missing or null."""
        return self.values.is_null()

    @property
    def is_nested(self) -> pl.Series:
        return self.is_(Kind.OBJECT, Kind.ARRAY)

    @cached_property
    def empty(self) -> pl.Series:
        """Missing, null or the empty text."""
        return self.absent | self.text_of(Kind.TEXT).eq_missing("")

    @property
    def empty_lists(self) -> pl.Series:
        return matches(self.loose_json(Kind.ARRAY), r"^\[\s*\]$")

    @cached_property
    def text(self) -> pl.Series:
        """Every value as text; null where absent."""
        if self.values.dtype == pl.Binary:
            return self.values.bin.encode("base64")
        text = self.values.cast(pl.String)
        return text.str.strip_suffix(".0") if self.values.dtype == pl.Float64 else text

    def text_of(self, *kinds: Kind) -> pl.Series:
        """The text of the values of these kinds; null elsewhere."""
        if self.kinds is None:
            return self.text if self._native_kind in kinds else repeat(None, len(self), pl.String)
        if not (is_wanted := self.is_(*kinds)).any():
            return repeat(None, len(self), pl.String)
        return self.values if is_wanted.all() else choose(is_wanted, self.values)

    def loose_json(self, *kinds: Kind) -> pl.Series:
        """The JSON of the objects or arrays, however it is spelt; null elsewhere."""
        return self.text_of(*kinds)

    @cached_property
    def number(self) -> pl.Series:
        """The nearest double to each NUMBER; null elsewhere."""
        digits = self.values if self.values.dtype.is_numeric() else self.text_of(Kind.NUMBER)
        return digits.cast(pl.Float64)

    @cached_property
    def json(self) -> pl.Series:
        """Every value as JSON; null where missing. Bytes become a base64 string."""
        quoted = self.is_(Kind.TEXT, Kind.BYTES)
        text = choose(quoted, json_string(self.text), self.text) if quoted.any() else self.text
        return choose(self.is_(Kind.NULL), "null", text) if self.values.has_nulls() else text

    def to_python(self, fraction: Callable[[str], Any] = Decimal) -> list[Any]:
        """The values, with `fraction` making each number that is not written as an integer."""
        if self.kinds is None and self.values.dtype != pl.Float64:
            return self.values.to_list()
        values: list[Any] = msgspec.json.Decoder(float_hook=fraction).decode(json_array(self.json))
        for position in self.is_(Kind.MISSING).arg_true().to_list():
            values[position] = MISSING
        for position in self.is_(Kind.BYTES).arg_true().to_list():
            values[position] = msgspec.convert(values[position], bytes)
        return values

    def take(self, positions: pl.Series) -> Column:
        """The values at these positions. A null position gives MISSING."""
        if positions.has_nulls():
            kinds = self.kind.gather(positions).fill_null(Kind.MISSING.value)
            return Column(self.text.gather(positions), kinds, self.type)
        return self._each(lambda series: series.gather(positions))

    def filter(self, mask: pl.Series) -> Column:
        return self if mask.all(ignore_nulls=False) else self._each(lambda series: series.filter(mask))

    def slice(self, start: int, length: int) -> Column:
        return self._each(lambda series: series.slice(start, length))

    def replace(self, mask: pl.Series, other: Column) -> Column:
        """This column, with `other`'s values where the mask is true."""
        if not mask.any():
            return self
        if mask.all():
            return other.typed(self.type)
        if self._shares_native_form(other):
            return Column(choose(mask, other.values, self.values), type=self.type)
        kinds = choose(mask, other.kind, self.kind)
        for source, rest, from_rest in ((self, other, mask), (other, self, ~mask.fill_null(False))):
            if isinstance(source, Nested) and not (from_rest & rest.is_nested).any():
                return source.within(Column(choose(mask, other._plain_text, self._plain_text), kinds, self.type))
        return Column(choose(mask, other.text, self.text), kinds, self.type)

    def spread(self, mask: pl.Series) -> Column:
        """The reverse of `filter`: these values where the mask is true, and MISSING elsewhere."""
        return self if mask.all(ignore_nulls=False) else self.take(choose(mask, mask.cum_sum() - 1))

    def field(self, name: str) -> Column:
        """Each object's member of that name; MISSING for every other value."""
        if name not in self._fields:
            self._fields[name] = self._field(name)
        return self._fields[name]

    @cached_property
    def names(self) -> list[str]:
        """Those of the objects' members, in the order that they first appear."""
        return names_in(json_array(self.loose_json(Kind.OBJECT).drop_nulls()))

    @cached_property
    def elements(self) -> tuple[Column, pl.Series]:
        """The elements of every array, end to end, and the row that each came from."""
        texts, rows = split_arrays(json_array(self.loose_json(Kind.ARRAY).fill_null("[]")))
        return _column_of(texts), rows

    def gather_arrays(self, rows: pl.Series, length: int) -> Column:
        """The reverse of `elements`: an array for each of `length` rows. `rows` is in order."""
        return _Arrays(self, rows.cast(pl.UInt32), outline_of(Kind.ARRAY, length))

    @property
    def whole(self) -> Column:
        """What the path `$` gives when this column is the record."""
        return self

    @cached_property
    def survives_json(self) -> bool:
        """Whether decoding the values' JSON would give just these values: bytes become text, and 1e5 is respelt."""
        if self.kinds is None and self.values.dtype in (pl.String, pl.Int64, pl.Boolean):
            return True
        may_be_respelt = self.text_of(Kind.NUMBER, Kind.OBJECT, Kind.ARRAY).str.contains(_RESPELT_NUMBER)
        return not (self.is_(Kind.BYTES).any() or may_be_respelt.any())

    def _field(self, name: str) -> Column:
        if not self.is_(Kind.OBJECT).any():
            return Column.constant(MISSING, len(self))
        return _column_of(self._members[name])

    @cached_property
    def _members(self) -> Members:
        objects = self.loose_json(Kind.OBJECT)
        json, found = json_array(objects.fill_null("{}")), objects.drop_nulls()
        layout = layout_of(decoder.decode(json_array(found.gather_every(len(found) // _SAMPLED_OBJECTS + 1))))
        # Every object takes room for every name, which is too much if most lack most of them.
        return Members(json, dict(islice(layout.items(), len(json) // len(self))))

    @property
    def _plain_text(self) -> pl.Series:
        """The text of at least those values that are not nested."""
        return self.text

    @property
    def _native_kind(self) -> Kind:
        return _NATIVE_KINDS[str(self.values.dtype)]

    def _shares_native_form(self, other: Column) -> bool:
        return self.kinds is None and other.kinds is None and self.values.dtype == other.values.dtype

    def _each(self, change: Callable[[pl.Series], pl.Series]) -> Column:
        return Column(change(self.values), None if self.kinds is None else change(self.kinds), self.type)


class Nested(Column):
    """A mixed column whose objects and arrays are written as text only if something asks for that.

    Its outline is the same column, with no text for those.
    """

    kinds: pl.Series

    def __init__(self, outline: Column) -> None:
        self._outline, self.kinds, self.type, self._fields = outline, outline.kind, outline.type, {}

    def within(self, outline: Column) -> Nested:
        """The same objects and arrays, in those rows where this outline still has one."""
        raise NotImplementedError

    def _at(self, positions: pl.Series, outline: Column) -> Nested:
        raise NotImplementedError

    def _written(self) -> pl.Series:
        """The compact JSON of at least the objects and arrays."""
        raise NotImplementedError

    @cached_property
    def values(self) -> pl.Series:  # type: ignore[override]
        return self._written() if self.is_nested.all() else choose(self.is_nested, self._written(), self._plain_text)

    @cached_property
    def absent(self) -> pl.Series:
        return self.is_(Kind.MISSING, Kind.NULL)

    def __len__(self) -> int:
        return len(self.kinds)

    def typed(self, type: Type) -> Column:
        if type == self.type:
            return self
        column = object.__new__(self.__class__)
        vars(column).update(vars(self), type=type)  # with all that has been decoded so far
        return column

    def text_of(self, *kinds: Kind) -> pl.Series:
        is_plain = Kind.OBJECT not in kinds and Kind.ARRAY not in kinds
        return self._outline.text_of(*kinds) if is_plain else super().text_of(*kinds)

    def take(self, positions: pl.Series) -> Column:
        return self._at(positions, self._outline.take(positions).typed(self.type))

    @property
    def _plain_text(self) -> pl.Series:
        return self._outline.values

    def _each(self, change: Callable[[pl.Series], pl.Series]) -> Column:
        return self.take(change(numbering(len(self))))


def outline_of(kind: Kind, length: int, type: Type = types.JSON) -> Column:
    """For a `Nested` whose values are all of one kind."""
    return Column(repeat(None, length, pl.String), repeat(kind.value, length, pl.UInt8), type)


class _Undecoded(Nested):
    """JSON as a file or a database spelt it, which may have spaces, needless escapes and repeated names."""

    def __init__(self, source: pl.Series, outline: Column) -> None:
        super().__init__(outline)
        self._source = source

    @cached_property
    def survives_json(self) -> bool:
        return self._outline.survives_json

    def loose_json(self, *kinds: Kind) -> pl.Series:
        return self._source if (is_wanted := self.is_(*kinds)).all() else choose(is_wanted, self._source)

    def within(self, outline: Column) -> Nested:
        return _Undecoded(self._source, outline)

    def _at(self, positions: pl.Series, outline: Column) -> Nested:
        return _Undecoded(self._source.gather(positions), outline)

    def _written(self) -> pl.Series:
        return compact(self.loose_json(Kind.OBJECT, Kind.ARRAY))


class _Arrays(Nested):
    """Arrays as their elements, end to end, and the row of each."""

    def __init__(self, items: Column, rows: pl.Series, outline: Column) -> None:
        super().__init__(outline)
        self._items, self._rows = items, rows

    @cached_property
    def elements(self) -> tuple[Column, pl.Series]:
        if self._items.survives_json and not self._items.is_(Kind.MISSING).any():
            return self._items.typed(types.UNKNOWN), self._rows
        return _column_of(self._items.json.fill_null("null")), self._rows

    @cached_property
    def survives_json(self) -> bool:
        return self._items.survives_json and self._outline.survives_json

    @property
    def empty_lists(self) -> pl.Series:
        return self.is_(Kind.ARRAY).scatter(self._rows, False)

    def within(self, outline: Column) -> Nested:
        stays = outline.is_(Kind.ARRAY).gather(self._rows)
        return _Arrays(self._items.filter(stays), self._rows.filter(stays), outline)

    def _at(self, positions: pl.Series, outline: Column) -> Nested:
        starts, ends = (bound.gather(positions).fill_null(0) for bound in list_bounds(self._rows, len(self)))
        taken = pl.int_ranges(starts, ends, dtype=pl.UInt32, eager=True).explode().drop_nulls()
        return _Arrays(self._items.take(taken), owners(ends - starts), outline)

    def _written(self) -> pl.Series:
        return join("[", join_by_row(self._items.json.fill_null("null"), self._rows, len(self), ","), "]")


def _column_of(values: list[Any] | pl.Series) -> Column:
    """From Python's values, or from the JSON of each, which is empty for MISSING."""
    if isinstance(values, list):
        return Column.from_python(values)
    for kind, start in ((Kind.OBJECT, "{"), (Kind.ARRAY, "[")):
        if len(values) and values.str.starts_with(start).all():
            return _Undecoded(values, outline_of(kind, len(values), types.UNKNOWN))
    if (is_number := values.str.contains(_KEPT_NUMBER)).all():
        integers = values.cast(pl.Int64, strict=False)
        return Column.of(Kind.NUMBER, values) if integers.has_nulls() else Column(integers)
    kinds = values.str.head(1).replace_strict(_KINDS_BY_START, default=Kind.NUMBER.value, return_dtype=pl.UInt8)
    outline = Column(choose(is_number, values), kinds)
    is_other = outline.is_(Kind.NUMBER) & ~is_number
    outline = outline.replace(is_other, _decoded_now(values, is_other)) if is_other.any() else outline
    return _Undecoded(values, outline) if outline.is_nested.any() else outline


def _decoded_now(json: pl.Series, mask: pl.Series) -> Column:
    return Column.from_python(decoder.decode(json_array(json.filter(mask)))).spread(mask)


_class_of: Callable[[Any], type] = type  # `type` is a parameter's name above


def pluck(records: Sequence[dict[str, Any]], name: str) -> list[Any]:
    try:
        return list(map(itemgetter(name), records))
    except KeyError:
        return [record.get(name, MISSING) for record in records]
