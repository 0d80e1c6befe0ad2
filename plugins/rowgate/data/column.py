"""One field of many rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec

from rowgate.data import types
from rowgate.data.series import choose, join, json_string, repeat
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
_RESPELT_NUMBER = r"(^|[:,\[])(-?[0-9.]+[eE]|-0($|[,\]}]))"
_raw_arrays = msgspec.json.Decoder(list[list[msgspec.Raw]])
_NATIVE_DTYPES: dict[type, str] = {str: "String", int: "Int64", bool: "Boolean", bytes: "Binary"}


class Column:
    """Values held in one of two ways that mean the same.

    Native: `values` is String, Int64, Float64, Boolean or Binary, and a null in it is NULL.
    Mixed: `kinds` gives each row's Kind, and `values` its text: a number's digits, an object's JSON, base64 of bytes.

    Which one a batch gets depends on its values, so results may rest on the views below and never on the form.
    No view that answers yes or no holds a null.
    """

    def __init__(self, values: pl.Series, kinds: pl.Series | None = None, type: Type = types.UNKNOWN) -> None:
        self.values = values
        self.kinds = kinds
        self.type = type
        self._members: dict[str, Column] = {}
        # The columns that its objects or arrays were just made from, which spare the next step decoding their JSON.
        self._made_of_members: Mapping[str, Column] | None = None
        self._made_of_elements: tuple[Column, pl.Series] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.values, self.kinds, self.type)

    @staticmethod
    def of_objects(json: pl.Series, members: Mapping[str, Column]) -> Column:
        """`json` was written from these members."""
        objects = Column.of(Kind.OBJECT, json, types.JSON)
        objects._made_of_members = members
        return objects

    @staticmethod
    def of(kind: Kind, text: pl.Series, type: Type = types.UNKNOWN) -> Column:
        """Values of one kind, from their text. A null is NULL."""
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
        return Column.from_python(decoder.decode(_json_array(text)), type)

    @staticmethod
    def concat(columns: Sequence[Column]) -> Column:
        first = columns[0]
        if all(first._shares_native_form(column) for column in columns):
            return Column(pl.concat([column.values for column in columns]), type=first.type)
        return Column(pl.concat([c.text for c in columns]), pl.concat([c.kind for c in columns]), first.type)

    def __len__(self) -> int:
        return len(self.values)

    def typed(self, type: Type) -> Column:
        if type == self.type:
            return self
        column = Column(self.values, self.kinds, type)
        column._made_of_members, column._made_of_elements = self._made_of_members, self._made_of_elements
        return column

    @cached_property
    def kind(self) -> pl.Series:
        return Column.of(self._native_kind, self.values).kind if self.kinds is None else self.kinds

    def is_(self, *kinds: Kind) -> pl.Series:
        if self.kinds is not None:
            return self.kinds == kinds[0].value if len(kinds) == 1 else self.kinds.is_in([k.value for k in kinds])
        if (self._native_kind in kinds) == (Kind.NULL in kinds):
            return repeat(Kind.NULL in kinds, len(self))
        return self.absent if Kind.NULL in kinds else ~self.absent

    @cached_property
    def absent(self) -> pl.Series:
        """Missing or null."""
        return self.values.is_null()

    @cached_property
    def empty(self) -> pl.Series:
        """Missing, null or the empty text."""
        return self.absent | (self.text_of(Kind.TEXT) == "").fill_null(False)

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
        return choose(self.is_(*kinds), self.values)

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
        values: list[Any] = msgspec.json.Decoder(float_hook=fraction).decode(_json_array(self.json))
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
        if mask.all(ignore_nulls=False):
            return self
        column = self._each(lambda series: series.filter(mask))
        if self._made_of_members is not None:
            column._made_of_members = {name: member.filter(mask) for name, member in self._made_of_members.items()}
        if kept := self._elements_among(mask):
            column._made_of_elements = kept[0], (mask.cum_sum() - 1).gather(kept[1]).cast(pl.UInt32)
        return column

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
        column = Column(choose(mask, other.text, self.text), choose(mask, other.kind, self.kind), self.type)
        for source, given in ((other, mask), (self, ~mask)):
            if source._made_of_elements and given.filter(column.is_(Kind.ARRAY)).all(ignore_nulls=False):
                column._made_of_elements = source._elements_among(given)
        return column

    def spread(self, mask: pl.Series) -> Column:
        """The reverse of `filter`: these values where the mask is true, and MISSING elsewhere."""
        return self.take(choose(mask, mask.cum_sum() - 1))

    def field(self, name: str) -> Column:
        """Each object's member of that name; MISSING for every other value."""
        if name not in self._members:
            if (made_of := self._made_of_members) is not None and name in made_of and made_of[name]._survives_json:
                self._members[name] = made_of[name].typed(types.UNKNOWN)
            else:
                self._members[name] = Column.from_python(pluck(self._objects, name))
        return self._members[name]

    @cached_property
    def elements(self) -> tuple[Column, pl.Series]:
        """The elements of every array, end to end, and the row that each came from."""
        if (made_of := self._made_of_elements) and made_of[0]._survives_json and not made_of[0].is_(Kind.MISSING).any():
            return made_of[0].typed(types.UNKNOWN), made_of[1]
        arrays = _raw_arrays.decode(_json_array(self.text_of(Kind.ARRAY).fill_null("[]")))
        rows = pl.Series([row for row, array in enumerate(arrays) for _ in array], dtype=pl.UInt32)
        # JSON holds no NUL, so it can part the elements. Objects stay text: decoding them would only be undone.
        texts = pl.Series([b"\0".join(chain.from_iterable(arrays)).decode()]).str.split("\0").explode().head(len(rows))
        is_objects = texts.str.starts_with("{").all()
        return Column.of(Kind.OBJECT, texts) if is_objects else Column.from_json(texts, types.UNKNOWN), rows

    def gather_arrays(self, rows: pl.Series, length: int) -> Column:
        """The reverse of `elements`: an array for each of `length` rows."""
        elements = pl.DataFrame(
            {"row": rows.set_sorted() if rows.is_sorted() else rows, "json": self.json.fill_null("null")}
        )
        lists = elements.group_by("row").agg("json")
        inner = repeat("", length).scatter(lists["row"], lists["json"].list.join(","))
        arrays = Column.of(Kind.ARRAY, join("[", inner, "]"), types.JSON)
        arrays._made_of_elements = (self, rows.cast(pl.UInt32)) if rows.is_sorted() else None
        return arrays

    @property
    def whole(self) -> Column:
        """What the path `$` gives when this column is the record."""
        return self

    @cached_property
    def _survives_json(self) -> bool:
        """Whether decoding the values' JSON would give just these values: bytes become text, and 1e5 is respelt."""
        if self.kinds is None and self.values.dtype in (pl.String, pl.Int64, pl.Boolean):
            return True
        may_be_respelt = self.text_of(Kind.NUMBER, Kind.OBJECT, Kind.ARRAY).str.contains(_RESPELT_NUMBER)
        return not (self.is_(Kind.BYTES).any() or may_be_respelt.any())

    def _elements_among(self, mask: pl.Series) -> tuple[Column, pl.Series] | None:
        if self._made_of_elements is None:
            return None
        elements, rows = self._made_of_elements
        return elements.filter(kept := mask.gather(rows)), rows.filter(kept)

    @cached_property
    def _objects(self) -> list[dict[str, Any]]:
        return decoder.decode(_json_array(self.text_of(Kind.OBJECT).fill_null("{}")))  # type: ignore[no-any-return]

    @property
    def _native_kind(self) -> Kind:
        return _NATIVE_KINDS[str(self.values.dtype)]

    def _shares_native_form(self, other: Column) -> bool:
        return self.kinds is None and other.kinds is None and self.values.dtype == other.values.dtype

    def _each(self, change: Callable[[pl.Series], pl.Series]) -> Column:
        return Column(change(self.values), None if self.kinds is None else change(self.kinds), self.type)


_class_of: Callable[[Any], type] = type  # `type` is a parameter's name above


def pluck(records: Sequence[dict[str, Any]], name: str) -> list[Any]:
    try:
        return list(map(itemgetter(name), records))
    except KeyError:
        return [record.get(name, MISSING) for record in records]


def _json_array(texts: pl.Series) -> str:
    return f"[{texts.fill_null('null').str.join(',').item()}]"
