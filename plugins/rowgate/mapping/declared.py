"""The declared type of a constant, and of a column that is filled from two places."""

from typing import Any

from rowgate.data import Type, types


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
