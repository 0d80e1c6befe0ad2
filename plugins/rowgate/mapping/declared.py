"""The declared type of a constant, and of a column that has a default."""

import re
from decimal import Decimal
from typing import Any

from rowgate.data import Type, types
from rowgate.data.times import CLOCK, DAY, OFFSET

_ISO = {types.DATE: DAY, types.DATETIME: f"{DAY}T{CLOCK}", types.TIMESTAMP: f"{DAY}T{CLOCK}{OFFSET}"}


def literal_type(value: Any) -> Type:
    if type(value) is int and abs(value) < 2**63:
        return types.INTEGER
    known = {str: types.TEXT, bool: types.BOOLEAN, dict: types.JSON, list: types.JSON, type(None): types.UNKNOWN}
    return known.get(type(value), types.NUMBER)


def type_with_default(declared: Type, default: Any) -> Type:
    """A column keeps its type if the default is a value of that type."""
    if declared.name == "decimal" and type(default) in (int, Decimal):
        whole, _, fraction = f"{abs(Decimal(default)):f}".partition(".")
        fits = len(whole.lstrip("0")) <= declared.precision - declared.scale and len(fraction) <= declared.scale
    elif declared.is_time:
        fits = isinstance(default, str) and bool(re.fullmatch(_ISO[declared], default))
    else:
        fits = declared in (types.FLOAT, types.UNSIGNED) and type(default) is int and 0 <= default < 2**53
    return declared if fits else types.common(declared, literal_type(default))
