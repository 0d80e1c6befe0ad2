"""How rowgate declares MySQL columns, and what each declared type holds."""

import re
from datetime import datetime
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

from rowgate.data import Type
from rowgate.databases.server import capacity as holds

# TIMESTAMP holds only 1970 to 2038. So an instant gets a DATETIME, whose comment says how it is to be read.
IN_UTC = "UTC (rowgate)"

_DECLARED = {
    "text": "LONGTEXT",
    "boolean": "BOOLEAN",
    "bytes": "LONGBLOB",
    "json": "JSON",
    "integer": "BIGINT",
    "unsigned": "BIGINT UNSIGNED",
    "float": "DOUBLE",
    "number": "DECIMAL(65,30)",
    "date": "DATE",
    "datetime": "DATETIME(6)",
    "timestamp": f"DATETIME(6) COMMENT '{IN_UTC}'",
}
_DECLARED_KEYS = {"text": "VARCHAR(768)", "json": "VARCHAR(768)", "bytes": "VARBINARY(768)"}
KEY_WIDTH = 768  # InnoDB indexes 3,072 bytes, and a character may take four

_INTEGER_BITS = {"boolean": 8, "tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_TEXT_BYTES = {"tinytext": 2**8 - 1, "text": 2**16 - 1, "mediumtext": 2**24 - 1, "longtext": None}
_TIMESTAMP_RANGE = (datetime(1970, 1, 1, 0, 0, 1), datetime(2038, 1, 19, 3, 14, 7, 999_999))
_ESCAPES = {"''": "'", "\\\\": "\\", "\\n": "\n", "\\r": "\r", "\\0": "\0"}


def declared(type: Type, *, is_key: bool) -> str | None:
    if type.name == "decimal":
        return f"DECIMAL({min(type.precision, 65)},{type.scale})" if type.scale <= 30 else _DECLARED["number"]
    return (_DECLARED | _DECLARED_KEYS if is_key else _DECLARED).get(type.name)


@lru_cache
def capacity(declared: str, zone: ZoneInfo, *, is_mariadb: bool) -> holds.Capacity:
    name = re.split(r"\W", declared.lower())[0]
    if name in ("enum", "set"):
        return holds.Enumerated(partial(_is_set if name == "set" else list.__contains__, _members(declared)))
    sizes = [int(size) for size in re.findall(r"\d+", declared)]
    size = sizes[0] if sizes else 0
    match name:
        case _ if name in _INTEGER_BITS:
            return holds.Integers.of(_INTEGER_BITS[name], signed="unsigned" not in declared.lower())
        case "bit":
            return holds.Integers.of(size, signed=False)
        case "year":
            return holds.Integers(1901, 2155)
        case "decimal":
            return holds.Decimals(*sizes)
        case "float" | "double":
            return holds.Floats(name == "float", holds.Decimals(*sizes))
        case "char" | "varchar":
            return holds.Texts(size, is_padded=name == "char")
        case _ if name in _TEXT_BYTES:
            return holds.Texts(size=_TEXT_BYTES[name])
        case "json":
            return holds.Documents(has_doubles=not is_mariadb, keeps_text=is_mariadb)
        case "date":
            return holds.Dates()
        case "datetime":
            return holds.Instants(size, zone) if declared.endswith(IN_UTC) else holds.WallTimes(size, zone)
        case "timestamp":
            return holds.Instants(size, zone, "", *_TIMESTAMP_RANGE)
        case "time":
            return holds.time_of_day(size, hours="-?[0-9]{1,3}")
        case "binary":  # which pads with zeros
            return holds.Bytes(least=size, most=size)
        case "uuid" | "inet4" | "inet6":
            return holds.Texts()
    return holds.Bytes()  # the BLOBs, and the spatial and vector types in the form in which they are read


def _members(declared: str) -> list[str]:
    quoted = re.findall(r"'((?:[^']|'')*)'", declared)
    return [re.sub(r"''|\\.", lambda found: _ESCAPES.get(found[0], found[0]), member) for member in quoted]


def _is_set(members: list[str], text: str) -> bool:
    """A SET reads back with its members once each, in the column's order."""
    return text == ",".join(member for member in members if member in text.split(","))
