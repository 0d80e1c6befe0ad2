"""Single values as Python holds them, and their JSON.

A value is MISSING, None, str, bool, int, float, Decimal (a number with its digits as written), bytes, dict or list.
"""

import base64
import math
from collections.abc import Callable
from decimal import Decimal
from enum import IntEnum
from typing import Any, Final

import msgspec

MISSING: Final = msgspec.UNSET

decoder = msgspec.json.Decoder(float_hook=Decimal)
encoder = msgspec.json.Encoder(decimal_format="number")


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
    return encoder.encode(value).decode()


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
    Decimal: str,
    bool: {True: "true", False: "false"}.get,
    dict: to_json,
    list: to_json,
    bytes: lambda value: base64.b64encode(value).decode(),
}
