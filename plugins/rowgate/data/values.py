"""Single values as Python holds them, and their JSON.

A value is MISSING, None, str, bool, int, float, Decimal (a number with its digits as written), bytes, dict or list.
"""

import base64
import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from enum import IntEnum
from typing import Any, Final

import msgspec

MISSING: Final = msgspec.UNSET

decoder = msgspec.json.Decoder(float_hook=Decimal)
encoder = msgspec.json.Encoder(decimal_format="number")

# A Decimal spells 0.0000001 as 1E-7. The first pattern is the quick one; the second passes over texts.
_SMALL_EXPONENT = re.compile(r"E-[0-9]{1,2}(?![^,\]}\n])")
_TEXT_OR_SMALL_NUMBER = re.compile(rf'"(?:[^"\\]+|\\.)*+"|([0-9](?:\.[0-9]+)?{_SMALL_EXPONENT.pattern})')


class Kind(IntEnum):
    """What one value is. Unlike a column's type, it may change from row to row."""

    MISSING = 0
    NULL = 1
    TEXT = 2
    NUMBER = 3
    BOOLEAN = 4
    OBJECT = 5
    ARRAY = 6
    BYTES = 7


def to_json(value: Any) -> str:
    return _written_out(encoder.encode(value).decode())


def to_json_each(values: Sequence[Any]) -> list[str]:
    return _written_out(encoder.encode_lines(values).decode()).split("\n")[:-1]


def _written_out(json: str) -> str:
    if "E" not in json or not _SMALL_EXPONENT.search(json):
        return json
    return _TEXT_OR_SMALL_NUMBER.sub(lambda match: f"{Decimal(match[1]):f}" if match[1] else match[0], json)


def _float_text(value: float) -> str:
    return repr(value) if math.isfinite(value) else "-1e999" if value < 0 else "1e999"


KINDS: dict[type, int] = {
    type(MISSING): Kind.MISSING.value,
    type(None): Kind.NULL.value,
    str: Kind.TEXT.value,
    int: Kind.NUMBER.value,
    float: Kind.NUMBER.value,
    Decimal: Kind.NUMBER.value,
    bool: Kind.BOOLEAN.value,
    dict: Kind.OBJECT.value,
    list: Kind.ARRAY.value,
    bytes: Kind.BYTES.value,
}

TEXTS: dict[type, Callable[[Any], str | None]] = {
    type(MISSING): {}.get,
    type(None): {}.get,
    str: str,
    int: str,
    float: _float_text,
    Decimal: lambda value: _written_out(text) if "E" in (text := str(value)) else text,
    bool: {True: "true", False: "false"}.get,
    dict: to_json,
    list: to_json,
    bytes: lambda value: base64.b64encode(value).decode(),
}
