"""How each MySQL type is selected so that its text is exact, and what it becomes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from pymysql.constants import FIELD_TYPE, FLAG

from rowgate.data import Column, Kind, Type, types
from rowgate.data.series import choose
from rowgate.databases.server.source import Selected, shortest_single
from rowgate.lazy import pl

_BINARY_CHARSET = 63
_INTEGERS = (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG, FIELD_TYPE.YEAR)
_PARSERS: dict[str, Callable[[Any], Any]] = {"integer": int, "unsigned": int, "decimal": Decimal, "float": float}


class MysqlField(NamedTuple):
    """A column of a result. A cursor's `description` lacks most of this."""

    name: str
    table_name: str
    org_name: str
    org_table: str
    db: bytes
    type_code: int
    flags: int
    length: int
    scale: int
    charsetnr: int

    @staticmethod
    def of(packet: Any) -> MysqlField:
        return MysqlField(*(getattr(packet, name) for name in MysqlField._fields))


def select(field: MysqlField, *, is_json: bool = False, is_utc: bool = False) -> Selected:
    code, is_unsigned = field.type_code, bool(field.flags & FLAG.UNSIGNED)
    number = "{} + 0" if code == FIELD_TYPE.BIT or field.flags & FLAG.ZEROFILL else "{}"
    if (code == FIELD_TYPE.LONGLONG and is_unsigned) or (code == FIELD_TYPE.BIT and field.length == 64):
        return Selected(types.UNSIGNED, number, "String", _digits)
    if code in (*_INTEGERS, FIELD_TYPE.BIT):
        return Selected(types.INTEGER, number, "Int64")
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        precision = field.length - bool(field.scale) - (not is_unsigned)
        return Selected(types.decimal(precision, field.scale), number, "String", _digits)
    if code in (FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE):
        # The server's own text for a FLOAT keeps six digits.
        return Selected(types.FLOAT, "{} + 0e0", "Float64", _singles if code == FIELD_TYPE.FLOAT else Column)
    if code in (FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP):
        type = types.TIMESTAMP if code == FIELD_TYPE.TIMESTAMP or is_utc else types.DATETIME
        return Selected(type, "{}", "String", lambda text: _iso(text, type, field.scale))
    if code in (FIELD_TYPE.DATE, FIELD_TYPE.NEWDATE):
        return Selected(types.DATE, "{}", "String")
    if code == FIELD_TYPE.TIME:
        return Selected(types.TEXT, "{}", "String", lambda text: Column(_without_zero_fraction(text, field.scale)))
    if code == FIELD_TYPE.JSON or is_json:
        return Selected(types.JSON, "{}", "String", _documents)
    if code == FIELD_TYPE.NULL:
        return Selected(types.UNKNOWN, "{}", "String")
    if field.charsetnr == _BINARY_CHARSET:
        return Selected(types.BYTES, "{}", "Binary")
    return Selected(types.TEXT, "{}", "String")


def from_text(field: MysqlField, selected: Selected, values: Sequence[Any]) -> Column:
    """A column of what a user's own statement gave, which could not be selected in another way."""
    parse = _bits if field.type_code == FIELD_TYPE.BIT else _PARSERS.get(selected.type.name)
    if parse:
        return Column.from_python([None if value is None else parse(value) for value in values], selected.type)
    return selected.column(pl.Series(values, dtype=pl.Binary if selected.type == types.BYTES else pl.String))


def _bits(value: bytes) -> int:
    return int.from_bytes(value)


def _digits(text: pl.Series) -> Column:
    return Column.of(Kind.NUMBER, text)


def _documents(text: pl.Series) -> Column:
    if (text == "").any():  # MySQL's text for a document past max_allowed_packet
        raise msgspec.DecodeError
    return Column.from_json(text)


def _singles(values: pl.Series) -> Column:
    return Column(shortest_single(values))


def _without_zero_fraction(text: pl.Series, places: int) -> pl.Series:
    return text.str.strip_suffix("." + "0" * min(places, 6)) if places else text


def _iso(text: pl.Series, type: Type, places: int) -> Column:
    text = _without_zero_fraction(text, places)
    iso = text.str.replace(" ", "T", literal=True)
    iso = iso + "Z" if type == types.TIMESTAMP else iso
    is_zero = text.str.starts_with("0000-00-00")
    return Column(choose(is_zero, text, iso) if is_zero.any() else iso)
