"""Values as SQLite will store them, given what a column's affinity does to them."""

from __future__ import annotations

import marshal
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from rowgate.data import Column, Kind, Rows, Type, types
from rowgate.data.digits import PLAIN_NUMBER, survives_double
from rowgate.data.numbers import exact_numbers
from rowgate.data.series import choose, is_constant, join, matches, repeat
from rowgate.databases.schema import StoredColumn
from rowgate.lazy import pl
from rowgate.limits import BATCH_BYTES, batch_rows
from rowgate.waiting import check_stop

ROWID = "INTEGER PRIMARY KEY"

_WEIGHED_AT_ONCE = 16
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


_STORED: WeakKeyDictionary[Column, dict[str, Stored]] = WeakKeyDictionary()


def store(column: Column, declared: str) -> Stored:
    """A batch with no misfit is written from the very columns that were checked."""
    known = _STORED.setdefault(column, {})
    if declared not in known:
        known[declared] = _stored(column, declared)
    return known[declared]


def _stored(column: Column, declared: str) -> Stored:
    pull = affinity(declared)
    nothing = repeat(False, len(column))
    if _binds_as_it_is(column, pull) and (declared != ROWID or column.values.dtype == pl.Int64):
        return Stored([column.values], nothing)
    is_blob, is_flag = column.is_(Kind.BYTES), column.is_(Kind.BOOLEAN)
    blobs = [column.text_of(Kind.BYTES).str.decode("base64")] if is_blob.any() else []
    if pull == "TEXT":
        return Stored(_used(choose(~is_blob, column.text), *blobs), nothing)

    digits, text, misfits = column.text_of(Kind.NUMBER), column.text_of(Kind.TEXT, Kind.OBJECT, Kind.ARRAY), nothing
    if pull != "NONE" and (converted := matches(text, _TEXT_TAKEN_FOR_A_NUMBER)).any():
        plain = matches(text, PLAIN_NUMBER)
        digits, text, misfits = choose(plain, text, digits), choose(~converted, text), converted & ~plain

    as_real = pull == "REAL" or column.type == types.FLOAT
    integers = repeat(None, len(column), pl.Int64) if as_real else digits.cast(pl.Int64, strict=False)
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
    integers = choose(is_flag, (column.text == "true").cast(pl.Int64), integers) if is_flag.any() else integers
    return Stored(_used(integers, reals, text, *blobs), misfits)


class Bound:
    """The parameters of one statement. A column of mixed kinds takes one for each storage class."""

    def __init__(self, *, is_writers: bool = False) -> None:
        """In a writer's statement, the SQL of a value may stand in several places, and need not be a parameter."""
        self._is_writers = is_writers
        self.parts: list[pl.Series] = []

    def add(self, column: Column, declared: str) -> str:
        parts = store(column, declared).parts
        if self._is_writers and self.parts and (literal := _shared_text(parts)):
            return literal
        marks = [f"?{n + 1}" if self._is_writers else "?" for n in range(len(self.parts), len(self.parts) + len(parts))]
        self.parts += [part.alias(str(n)) for n, part in enumerate(parts, len(self.parts))]
        return marks[0] if len(parts) == 1 else f"coalesce({', '.join(marks)})"

    def rows(self, height: int) -> Iterator[tuple[Any, ...]]:
        """`height` counts the rows of a statement that binds nothing."""
        return zip(*(part.to_list() for part in self.parts), strict=True) if self.parts else iter([()] * height)


def identity(column: Column, stored: StoredColumn) -> pl.Series:
    """The text of each value, marked with its storage class where the column may hold another with that text."""
    texts, is_one_class = [], stored.is_untyped_key or affinity(stored.declared) == "TEXT"
    for part in store(column, stored.declared).parts:
        text, is_usual = Column(part).text, is_one_class or part.dtype.is_numeric()
        texts.append(join("\0", text) if part.dtype == pl.Binary else text if is_usual else join("'", text))
    return texts[0] if len(texts) == 1 else pl.select(pl.coalesce(texts)).to_series()


def twin(value: str) -> str:
    """SQL for the number that a text spells, or the text of a number. It is null for any other value."""
    number, whole = f"CAST({value} AS NUMERIC)", f"CAST({value} AS INTEGER)"
    return (
        f"CASE typeof({value}) WHEN 'text' THEN iif(CAST({number} AS TEXT) = {value}, {number}, NULL)"
        f" WHEN 'blob' THEN NULL ELSE CAST(iif({value} = {whole}, {whole}, {value}) AS TEXT) END"
    )


def batches_of(cursor: Iterator[tuple[Any, ...]], columns: dict[str, Type]) -> Iterator[Rows]:
    """At least one, each within the limits of rows and of bytes."""
    most, rows, weight, is_first = batch_rows(row_bytes=40 * len(columns)), list[tuple[Any, ...]](), 0, True
    while some := list(islice(cursor, min(_WEIGHED_AT_ONCE, most - len(rows)))):
        rows += some
        weight += len(marshal.dumps(some, 2))  # the quickest way to the size of all their values
        if len(rows) == most or weight > BATCH_BYTES:
            check_stop()
            yield rows_of(columns, rows)
            rows, weight, is_first = [], 0, False
    if rows or is_first:
        yield rows_of(columns, rows)


def rows_of(columns: dict[str, Type], rows: Sequence[tuple[Any, ...]]) -> Rows:
    values = zip(*rows, strict=True) if rows else [()] * len(columns)
    pairs = zip(columns.items(), values, strict=True)
    return Rows({name: Column.from_python(list(column), type) for (name, type), column in pairs}, len(rows))


def tagged(column: str, stored: StoredColumn) -> str:
    """SQL for a value as text, with its storage class in front: ADBC would guess one type for the whole column."""
    if stored.declared == ROWID:  # which holds nothing but integers
        return column
    return f"CASE typeof({column}) WHEN 'text' THEN 'T' || {column} ELSE quote({column}) END"


def from_tagged(tagged: pl.Series) -> Column:
    if tagged.dtype == pl.Int64:
        return Column(tagged)
    is_text, is_null, is_blob = tagged.str.starts_with("T"), tagged == "NULL", tagged.str.starts_with("X")
    texts = Column(tagged.str.strip_prefix("T") if is_text.all() else choose(is_text, tagged.str.strip_prefix("T")))
    if not (is_other := ~(is_text | is_null)).any():
        return texts
    column = texts.replace(is_other, exact_numbers(choose(is_other & ~is_blob, tagged)))
    return column.replace(is_blob, Column(choose(is_blob, tagged).str.strip_chars("X'").str.decode("hex")))


def _shared_text(parts: list[pl.Series]) -> str | None:
    """The literal for a plain text that every row has, as the time of the run. Binding it would cost a tenth more."""
    if len(parts) == 1 and parts[0].dtype == pl.String and is_constant(parts[0]):
        text = parts[0][0]
        return f"'{text}'" if text and re.fullmatch(r"[\w .:+-]{1,40}", text) else None
    return None


def _binds_as_it_is(column: Column, pull: str) -> bool:
    if column.kinds is not None:
        return False
    dtype = column.values.dtype
    if dtype == pl.String:
        return pull in ("TEXT", "NONE")
    if dtype == pl.Float64:
        return pull not in ("TEXT", "NONE")
    return dtype == pl.Binary or (dtype == pl.Int64 and pull != "REAL")


def _used(*parts: pl.Series) -> list[pl.Series]:
    return [part for part in parts if part.null_count() < len(part)] or [parts[0]]
