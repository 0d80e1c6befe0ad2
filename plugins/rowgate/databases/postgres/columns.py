"""What each PostgreSQL type becomes, from the text that the server gives for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from psycopg.pq.abc import PGresult

from rowgate.data import Column, Kind, Type, types
from rowgate.data.series import choose, join, matches, repeat
from rowgate.data.times import instants
from rowgate.databases.postgres.session import PostgresSession
from rowgate.databases.server.source import Selected, shortest_single
from rowgate.databases.source import distinct_names
from rowgate.lazy import pl

_ISO_DATE = r"^[0-9]{4}-[^B]*$"  # unlike `infinity`, a year BC or one of five digits
_ARRAY_PART = r'"(?:[^"\\]|\\(?s:.))*"|[{},]|[^{},]+'


class PostgresField(NamedTuple):
    name: str
    table: int
    type: int
    modifier: int


def fields_of(result: PGresult) -> tuple[PostgresField, ...]:
    return tuple(
        PostgresField((result.fname(n) or b"").decode(), result.ftable(n), result.ftype(n), result.fmod(n))
        for n in range(result.nfields)
    )


def select(session: PostgresSession, fields: Sequence[PostgresField], *, may_cast: bool = True) -> dict[str, Selected]:
    """`may_cast` is false for the rows of a user's own statement, which have arrived already."""

    def among(oids: list[int]) -> str:
        return f"ANY('{{{','.join(map(str, oids))}}}'::oid[])"

    tables = dict(session.rows(f"SELECT oid, relname FROM pg_class WHERE oid = {among([f.table for f in fields])}"))
    found = session.rows(
        "SELECT t.oid, t.typname, COALESCE(base.typname, element.typname) FROM pg_type t"
        " LEFT JOIN pg_type element ON element.typarray = t.oid AND element.typdelim = ','"
        f" LEFT JOIN pg_type base ON base.oid = element.typbasetype WHERE t.oid = {among([f.type for f in fields])}"
    )
    kinds = {oid: row if may_cast or "money" not in row else ("text", None) for oid, *row in found}
    names = distinct_names((field.name, tables.get(field.table)) for field in fields)
    return {name: _selected(field.modifier, *kinds[field.type]) for name, field in zip(names, fields, strict=True)}


def _selected(modifier: int, name: str, element: str | None) -> Selected:
    # The text of `money` follows the server's locale.
    sql = "{}::numeric" + "[]" * bool(element) if "money" in (name, element) else "{}"
    type, convert = _reading(element or name)
    if element:
        return Selected(types.JSON, sql, "String", partial(_arrays, convert))
    precision, scale = divmod(modifier - 4, 2**16)
    is_bounded = name == "numeric" and modifier >= 4 and scale <= precision
    return Selected(types.decimal(precision, scale) if is_bounded else type, sql, "String", convert)


def _reading(name: str) -> tuple[Type, Callable[[pl.Series], Column]]:
    match name:
        case "int2" | "int4" | "int8" | "oid":
            return types.INTEGER, lambda text: Column(text.cast(pl.Int64))
        case "float4" | "float8":
            return types.FLOAT, partial(_floats, is_single=name == "float4")
        case "numeric" | "money":
            return types.NUMBER, _numbers
        case "bool":
            return types.BOOLEAN, lambda text: Column(text == "t")
        case "bytea":
            return types.BYTES, lambda text: Column(text.str.slice(2).str.decode("hex"))
        case "json" | "jsonb":
            return types.JSON, Column.from_json
        case "date":
            return types.DATE, Column
        case "timestamp":
            return types.DATETIME, lambda text: Column(choose(matches(text, _ISO_DATE), _with_t(text), text))
        case "timestamptz":
            return types.TIMESTAMP, _in_utc
        case "bpchar":
            return types.TEXT, lambda text: Column(text.str.strip_chars_end(" "))
    return types.TEXT, Column


def _numbers(text: pl.Series) -> Column:
    """NaN and the infinities are no JSON numbers, so they stay text."""
    return Column.of(Kind.NUMBER, text).replace(matches(text, "^-?[^-0-9]"), Column(text))


def _floats(text: pl.Series, *, is_single: bool) -> Column:
    values = shortest_single(text) if is_single else text.cast(pl.Float64)
    is_finite = values.is_finite().fill_null(True)
    return Column(choose(is_finite, values)).replace(~is_finite, Column(text))


def _with_t(text: pl.Series) -> pl.Series:
    return text.str.replace(" ", "T", literal=True)


def _in_utc(text: pl.Series) -> Column:
    is_iso = matches(text, _ISO_DATE)
    if text.str.ends_with("+00").all():
        return Column(choose(is_iso, join(_with_t(text).str.strip_suffix("+00"), "Z"), text))
    moments = choose(is_iso, text).str.to_datetime(
        "%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", time_zone="UTC", strict=False, cache=False
    )
    # An offset from before time zones has seconds.
    moments = moments.fill_null(instants(choose(is_iso & moments.is_null(), text), ZoneInfo("UTC")))
    wall = moments.dt.replace_time_zone(None)
    wall = choose(wall.is_between(datetime.min, datetime.max), wall).cast(pl.String)
    return Column(join(_with_t(wall).str.strip_chars_end("0").str.strip_suffix("."), "Z").fill_null(text))


def _arrays(convert: Callable[[pl.Series], Column], text: pl.Series) -> Column:
    """`{1,NULL,"a b"}` as JSON, of any number of dimensions."""
    parts = text.str.replace(r"^\[[^=]*=", "").str.extract_all(_ARRAY_PART).to_frame("part")
    parts = parts.with_row_index().drop_nulls().explode("part")
    part = parts["part"]
    marks = part.replace_strict({"{": "[", "}": "]", ",": ",", "NULL": "null"}, default=None, return_dtype=pl.String)
    elements = choose(marks.is_null(), part).str.strip_prefix('"').str.strip_suffix('"')
    json = marks.fill_null(convert(elements.str.replace_all(r"\\((?s:.))", "$1")).json)
    joined = parts.with_columns(part=json).group_by("index").agg(pl.col("part").str.join(""))
    return Column.of(Kind.ARRAY, repeat(None, len(text), pl.String).scatter(joined["index"], joined["part"]))
