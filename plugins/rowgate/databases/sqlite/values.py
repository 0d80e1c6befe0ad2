"""Values as SQLite will store them, given what a column's affinity does to them."""

from __future__ import annotations

from typing import NamedTuple

from rowgate.data import Column, Kind, types
from rowgate.data.series import choose, matches, repeat
from rowgate.databases.exact import PLAIN_NUMBER, survives_double
from rowgate.lazy import pl

ROWID = "INTEGER PRIMARY KEY"

_TEXT_TAKEN_FOR_A_NUMBER = r"(?-u)^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"
_AFFINITIES = {"INT": "INTEGER", "CHAR": "TEXT", "CLOB": "TEXT", "TEXT": "TEXT", "BLOB": "NONE"}
_AFFINITIES |= {"REAL": "REAL", "FLOA": "REAL", "DOUB": "REAL"}


def affinity(declared: str) -> str:
    """As in sqlite.org/datatype3.html, section 3.1."""
    found = (name for sign, name in _AFFINITIES.items() if sign in declared.upper())
    return next(found, "NUMERIC" if declared else "NONE")


class Stored(NamedTuple):
    parts: list[pl.Series]  # one for each storage class; at most one has a value in any row
    misfits: pl.Series


def store(column: Column, declared: str) -> Stored:
    pull = affinity(declared)
    nothing = repeat(False, len(column))
    if _binds_as_it_is(column, pull) and (declared != ROWID or column.values.dtype == pl.Int64):
        return Stored([column.values], nothing)
    blobs = column.text_of(Kind.BYTES).str.decode("base64")
    if pull == "TEXT":
        return Stored(_used(choose(blobs.is_null(), column.text), blobs), nothing)

    digits, text, misfits = column.text_of(Kind.NUMBER), column.text_of(Kind.TEXT, Kind.OBJECT, Kind.ARRAY), nothing
    if pull != "NONE" and (converted := matches(text, _TEXT_TAKEN_FOR_A_NUMBER)).any():
        plain = matches(text, PLAIN_NUMBER)
        digits, text, misfits = choose(plain, text, digits), choose(~converted, text), converted & ~plain

    as_real = pull == "REAL" or column.type == types.FLOAT
    integers = choose(nothing, 0).cast(pl.Int64) if as_real else digits.cast(pl.Int64, strict=False)
    fractions = choose(integers.is_null(), digits)
    exact = survives_double(fractions)
    reals = choose(exact, fractions).cast(pl.Float64)
    if pull == "NONE":
        text = choose(exact, text, fractions)  # text keeps the digits that a double cannot
    else:
        misfits |= ~exact
    if declared == ROWID:
        misfits |= ~column.absent & integers.is_null() & (reals != reals.floor()).fill_null(True)
        misfits |= (reals.abs() >= 2.0**63).fill_null(False)
    flags = (column.text_of(Kind.BOOLEAN) == "true").cast(pl.Int64)
    return Stored(_used(integers.fill_null(flags), reals, text, blobs), misfits)


def _binds_as_it_is(column: Column, pull: str) -> bool:
    dtype = column.values.dtype
    if column.kinds is not None:
        return False
    if dtype == pl.String:
        return pull in ("TEXT", "NONE")
    if dtype == pl.Float64:
        return pull not in ("TEXT", "NONE")
    return dtype == pl.Binary or (dtype == pl.Int64 and pull != "REAL")


def _used(*parts: pl.Series) -> list[pl.Series]:
    return [part for part in parts if part.null_count() < len(part)] or [parts[0]]
