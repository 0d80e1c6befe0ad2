"""Flat records as the pipe commands write them, read as columns with no Python object for a value.

One pattern proves that every line has the same names in the same order, and that no text has an escape. Every quote
then parts two known things, so the lines can be split like CSV.
"""

from __future__ import annotations

import re

from rowgate.data import Column, Rows, types
from rowgate.data.series import choose
from rowgate.lazy import pl

_LEAST_BYTES = 64 * 1024  # fewer do not pay for compiling the pattern
_MOST_FIELDS = 100
_TEXT = r'(?:"[^"\x00-\x1f]*"|null)'
_BARE = r"(?:-?(?:0|[1-9][0-9]{0,19})(?:\.[0-9]+)?|true|false|null)"
_NAME = re.compile(rb'[{,]"([\w -]+)":')
_NULL = "\x01"  # no JSON text holds it unescaped


def flat_table(text: bytes, separator: bytes) -> Rows | None:
    """The records, if the text is nothing but such lines with the separator between them."""
    if len(text) < _LEAST_BYTES or b"\\" in text or b"\n" not in text:
        return None
    names = [name.decode() for name in _NAME.findall(text, 0, text.find(b"\n"))]
    if not 0 < len(set(names)) == len(names) <= _MOST_FIELDS:
        return None
    is_text = {name: _holds_text(text, name) for name in names}
    record = ",".join(f'"{name}":{_TEXT if is_text[name] else _BARE}' for name in names)
    whole = pl.Series([text]).cast(pl.String)
    if not whole.str.contains(rf"\A(?:\{{{record}\}}(?:{separator.decode()}\n|\z))+\z").item():
        return None
    if has_nulls := whole.str.contains('":null', literal=True).item():
        quoted = {f'"{name}":null': f'"{name}":"{_NULL}"' for name in names if is_text[name]}
        text = whole.str.replace_many(list(quoted), list(quoted.values())).cast(pl.Binary).item() if quoted else text
    places, place = [], 0
    for name in names:
        places.append(place + (3 if is_text[name] else 2))
        place += 4 if is_text[name] else 2
    pieces = pl.read_csv(text, separator='"', quote_char=None, has_header=False, infer_schema=False, columns=places)
    columns = (
        _texts(piece, has_nulls) if is_text[name] else _bare_values(piece)
        for name, piece in zip(names, pieces, strict=True)
    )
    return Rows(dict(zip(names, columns, strict=True)), pieces.height)


def _holds_text(text: bytes, name: str) -> bool:
    first = re.search(rb'"%s":[^n]' % name.encode(), text)
    return bool(first and first[0].endswith(b'"'))


def _texts(piece: pl.Series, has_nulls: bool) -> Column:
    piece = piece.fill_null("")
    return Column(choose(piece != _NULL, piece) if has_nulls else piece)


def _bare_values(piece: pl.Series) -> Column:
    json = piece.str.strip_chars(":,}")
    integers = json.cast(pl.Int64, strict=False)
    return Column(integers) if not integers.has_nulls() else Column.from_json(json, types.UNKNOWN)
