"""Decoding many JSON values one level deep. What lies below stays text until it is asked for.

So do fractions, since making a Decimal and writing its digits out again would be most of the work.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec

from rowgate.data.lists import owners
from rowgate.data.values import MISSING, decoder, to_json_each
from rowgate.lazy import pl

MemberNames = Mapping[str, bool]  # the names of members, and whether each stays text. That bears only on speed.

_NOT_FOR_A_STRUCT = re.compile(r'["\\\x00-\x1f]')
_RESPELT_FRACTION = r"[:,\[ \t\r\n]-?[0-9.]+[eE]|0{99}"
_keeping_fractions = msgspec.json.Decoder(float_hook=msgspec.Raw)
_objects = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])
_arrays = msgspec.json.Decoder(list[list[msgspec.Raw]])


def json_array(texts: pl.Series) -> str:
    return f"[{texts.fill_null('null').str.join(',').item()}]"


def compact(json: pl.Series) -> pl.Series:
    """Each value as `to_json` writes it."""
    reader = decoder if json.str.contains(_RESPELT_FRACTION).any() else _keeping_fractions
    return pl.Series(to_json_each(reader.decode(json_array(json))), dtype=pl.String)


def names_in(objects: str) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(_objects.decode(objects))))


def layout_of(objects: Iterable[dict[str, Any]]) -> dict[str, bool]:
    """In the order that the names first appear."""
    layout: dict[str, bool] = {}
    for name, value in chain.from_iterable(map(dict.items, objects)):
        layout[name] = layout.get(name) or type(value) in (dict, list, Decimal)
    return layout


class Members:
    """The members of objects that follow each other, or stand in an array."""

    def __init__(
        self, json: str | bytes, layout: MemberNames, *, in_array: bool = True, only_these: bool = False
    ) -> None:
        """With `only_these`, any other name is a ValidationError."""
        self._json, self._in_array = json, in_array
        self._layout = {name: is_text for name, is_text in layout.items() if not _NOT_FOR_A_STRUCT.search(name)}
        self._getters = {name: attrgetter(f"member_{at}") for at, name in enumerate(self._layout)}
        self._structs = self._decode(_struct(tuple(self._layout.items()), only_these))

    def __len__(self) -> int:
        return len(self._structs)

    def __getitem__(self, name: str) -> list[Any] | pl.Series:
        """Python's values, or else the JSON of each, which is empty where the member is missing."""
        if _NOT_FOR_A_STRUCT.search(name):
            return [one.get(name, MISSING) for one in self._decode(dict[str, Any])]
        if name not in self._layout:
            return Members(self._json, {name: True}, in_array=self._in_array)[name]
        values = list(map(self._getters[name], self._structs))
        return _texts(values) if self._layout[name] else values

    def _decode(self, each: Any) -> list[Any]:
        reader = msgspec.json.Decoder(list[each] if self._in_array else each, float_hook=Decimal)
        return reader.decode(self._json) if self._in_array else reader.decode_lines(self._json)


def split_arrays(json: str) -> tuple[pl.Series, pl.Series]:
    """The JSON of each element of the arrays in a JSON array, and the position of the array that holds it."""
    arrays = _arrays.decode(json)
    sizes = pl.Series(list(map(len, arrays)), dtype=pl.UInt32)
    return _texts(list(chain.from_iterable(arrays))), owners(sizes)


def _texts(values: Sequence[msgspec.Raw]) -> pl.Series:
    # JSON holds no NUL, so it can part them.
    return pl.Series([b"\0".join(values)]).cast(pl.String).str.split("\0").explode().head(len(values))


@lru_cache(maxsize=256)
def _struct(layout: tuple[tuple[str, bool], ...], only_these: bool) -> type[msgspec.Struct]:
    fields = [
        (f"member_{at}", msgspec.Raw, msgspec.Raw()) if is_text else (f"member_{at}", Any, MISSING)
        for at, (_, is_text) in enumerate(layout)
    ]
    names = {f"member_{at}": name for at, (name, _) in enumerate(layout)}
    return msgspec.defstruct("Object", fields, rename=names, forbid_unknown_fields=only_these, gc=False)
