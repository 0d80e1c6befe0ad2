"""How rowgate declares PostgreSQL columns, and what each declared type holds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from zoneinfo import ZoneInfo

from rowgate.data import Column, Kind, Type
from rowgate.data.series import choose, join, repeat
from rowgate.databases.server import capacity as holds
from rowgate.lazy import pl

_DECLARED = {
    "text": "text",
    "boolean": "boolean",
    "bytes": "bytea",
    "json": "jsonb",
    "integer": "bigint",
    "unsigned": "numeric(20,0)",
    "float": "double precision",
    "number": "numeric",
    "date": "date",
    "datetime": "timestamp without time zone",
    "timestamp": "timestamp with time zone",
}
_SIZES = re.compile(r"\((-?\d+(?:,-?\d+)?)\)")
_INTEGER_BITS = {"smallint": 16, "integer": 32, "bigint": 64}
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_ENDLESS = ("infinity", "-infinity")
_HOURS = "[0-9]{1,2}"


@dataclass(frozen=True)
class _OrWords(holds.Capacity):
    """A type that also has values such as NaN, which are read as text."""

    usual: holds.Capacity
    words: tuple[str, ...]

    def spell(self, column: Column) -> pl.Series:
        spelled = self.usual.spell(column)
        if spelled.null_count() == column.values.null_count():
            return spelled
        text = column.text_of(Kind.TEXT)
        return choose(text.is_in(self.words), text, spelled)

    def identity(self, spelled: pl.Series) -> pl.Series:
        usual = self.usual.identity(spelled)
        return spelled if usual is spelled else choose(spelled.is_in(self.words), spelled, usual)


class _Uuids(holds.Texts):
    def identity(self, spelled: pl.Series) -> pl.Series:
        return spelled.str.to_lowercase().str.replace_all("-", "", literal=True)


@dataclass(frozen=True)
class _ArrayCapacity(holds.Capacity):
    element: holds.Capacity
    is_text = True

    def spell(self, column: Column) -> pl.Series:
        elements, rows = column.elements
        spelled = self.element.spell(elements).str.replace_many(["\\", '"'], ["\\\\", '\\"'])
        parts = choose(elements.absent, "NULL", join('"', spelled, '"'))
        if not isinstance(self.element, holds.Documents) and (nested := elements.is_(Kind.ARRAY)).any():
            parts = choose(nested, self.spell(elements), parts)
        part = pl.col("part")
        each = pl.DataFrame({"row": rows, "part": parts}).group_by("row").agg(part.str.join(",", ignore_nulls=False))
        inner = repeat("", len(column)).scatter(each["row"], each["part"])
        return choose(column.is_(Kind.ARRAY), join("{", inner, "}"))


def declared(type: Type) -> str | None:
    return f"numeric({type.precision},{type.scale})" if type.name == "decimal" else _DECLARED.get(type.name)


def from_text(sql: str, declared: str) -> str:
    """Text as the column's type but with no size: a cast would cut a long value, where an assignment refuses it."""
    name = _SIZES.sub("", declared)
    base = name.removesuffix("[]")
    through = {"character": "bpchar", "bit": "varbit", "money": "numeric"}.get(base, base)
    return f"{sql}::{through}{name.removeprefix(base)}"


@lru_cache
def capacity(declared: str, zone: ZoneInfo) -> holds.Capacity:
    if declared.endswith("[]"):
        return _ArrayCapacity(capacity(declared.removesuffix("[]"), zone))
    sizes = [int(size) for found in _SIZES.findall(declared) for size in found.split(",")]
    name, size = _SIZES.sub("", declared), sizes[0] if sizes else None
    places = 6 if size is None else size
    match name:
        case _ if name in _INTEGER_BITS:
            return holds.Integers.of(_INTEGER_BITS[name])
        case "numeric":
            return _OrWords(holds.Decimals(*sizes), _NOT_FINITE)
        case "money":
            return holds.Decimals(19, 2)
        case "real" | "double precision":
            return _OrWords(holds.Floats(name == "real"), _NOT_FINITE)
        case "boolean":
            return holds.Booleans()
        case "bytea":
            return holds.Bytes(prefix="\\x")
        case "json" | "jsonb":
            return holds.Documents(keeps_text=name == "json")
        case "date":
            return _OrWords(holds.Dates(), _ENDLESS)
        case "timestamp without time zone":
            return _OrWords(holds.WallTimes(places, zone), _ENDLESS)
        case "timestamp with time zone":
            return _OrWords(holds.Instants(places, zone, "Z"), _ENDLESS)
        case "time without time zone":
            return holds.time_of_day(places, _HOURS)
        case "time with time zone":
            return holds.time_of_day(places, _HOURS, after="(Z|[+-][0-9:]+)")
        case "uuid":
            return _Uuids(required="^([0-9a-fA-F]{4}-?){7}[0-9a-fA-F]{4}$")
        case "character varying":
            return holds.Texts(size, refuses_nul=True)
        case "character" | "bpchar":
            return holds.Texts(size, refuses_nul=True, is_padded=True)
        case "name" | '"char"':
            return holds.Texts(size=63 if name == "name" else 1, refuses_nul=True)
    return holds.Texts(refuses_nul=True)  # the server parses it, or refuses the row
