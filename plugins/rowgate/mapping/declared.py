"""The declared type of a constant, and of a column that is filled from two places."""

import re
from decimal import Decimal
from typing import Any

from rowgate.data import Type, types

_ISO = {
    types.DATE: r"\d{4}-\d\d-\d\d",
    types.DATETIME: r"\d{4}-\d\d-\d\dT[\d:.]+",
    types.TIMESTAMP: r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+][\d:]+)",
}


def literal_type(value: Any) -> Type:
    if type(value) is int and abs(value) < 2**63:
        return types.INTEGER
    known = {str: types.TEXT, bool: types.BOOLEAN, dict: types.JSON, list: types.JSON, type(None): types.UNKNOWN}
    return known.get(type(value), types.NUMBER)


def common_type(first: Type, second: Type) -> Type:
    if first == second:
        return first
    if first.is_number and second.is_number:
        return types.NUMBER
    return types.TEXT if all(one.is_time or one == types.TEXT for one in (first, second)) else types.UNKNOWN


def type_with_default(declared: Type, default: Any) -> Type:
    """A column keeps its type if the default is a value of that type."""
    if declared.name == "decimal" and type(default) in (int, Decimal):
        whole, _, fraction = f"{abs(Decimal(default)):f}".partition(".")
        fits = len(whole.lstrip("0")) <= declared.precision - declared.scale and len(fraction) <= declared.scale
    elif declared.is_time:
        fits = isinstance(default, str) and bool(re.fullmatch(_ISO[declared], default))
    else:
        fits = declared in (types.FLOAT, types.UNSIGNED) and type(default) is int and 0 <= default < 2**53
    return declared if fits else common_type(declared, literal_type(default))
