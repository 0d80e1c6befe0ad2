"""Objects and lists: reading them from text, and walking into them on whole columns."""

from __future__ import annotations

import re
from decimal import Decimal, DecimalException
from functools import lru_cache, reduce
from itertools import chain, compress
from typing import Any, NamedTuple, TypedDict

import msgspec

from rowgate import limits
from rowgate.data import types
from rowgate.data.column import Column
from rowgate.data.rows import Rows
from rowgate.data.series import join, matches, repeat, settle
from rowgate.data.values import MISSING, TEXTS, Kind, decoder, to_json
from rowgate.lazy import pl

Record = Rows | Column  # a Column inside a nested mapping


class Each(NamedTuple):
    """Every element or, with a `member`, those in which it has this value."""

    member: str | None = None
    value: str | bool = ""


PathStep = str | int | Each

# Where an XML element that has attributes or children keeps its text. The second is aux4's, for a whole document.
TEXT_KEY, OTHER_TEXT_KEY = _TEXT_KEYS = "_", "#text"

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")


def unquote(text: str) -> str:
    """A quoted name in a JSONPath, whose escapes are JSON's. Raises ValueError."""

    def unescaped(match: re.Match[str]) -> str:
        try:
            return msgspec.json.decode(f'"{match[0]}"', type=str) if match[0][1].isalnum() else match[0][1]
        except msgspec.DecodeError:
            raise ValueError(f"{match[0]} is not an escape, and a backslash is written \\\\") from None

    return _ESCAPE.sub(unescaped, text[1:-1])


def respell_quotes(path: str) -> str:
    """The path for jsonpath-ng, which reads no escape but those of a quote and a backslash."""
    return re.sub(f"`[^`]*`|({QUOTED})", lambda match: quote(unquote(match[1])) if match[1] else match[0], path)


def quote(name: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", name) + "'"


def element_text(column: Column) -> Column:
    """Each XML element's text, whether or not it has attributes or children."""
    return follow(column, (TEXT_KEY,), lone=True)


def parse_structure(text: str) -> Any:
    """The value of JSON text. Raises ValueError, whose text goes on from "it"."""
    try:
        level = [value := decoder.decode(text)]
    except (msgspec.DecodeError, RecursionError, DecimalException):
        raise ValueError("is not well-formed JSON: check its quotes, commas and brackets") from None
    for _ in range(limits.NESTING):
        nested = [one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)]
        if not (level := [member for members in nested for member in members]):
            return value
    raise ValueError(f"is over the limit of {limits.NESTING} levels of nesting")


def structures_in(text: pl.Series) -> pl.Series:
    """The compact JSON of each text that is an object or a list, as SQLite and CSV hold them; null elsewhere."""
    return settle(repeat(None, len(text), pl.String), matches(text, r"^\s*[\[{]"), text, _compact)


def parse_structures(column: Column) -> Column:
    json = structures_in(column.text_of(Kind.TEXT))
    return column.replace(json.is_not_null(), Column.from_json(json)) if json.count() else column


def as_lists(column: Column) -> Column:
    """The column with each value that is not a list as a list of one."""
    lone = ~column.is_(Kind.ARRAY) & ~column.absent
    if lone.any():
        column = column.replace(lone, Column.of(Kind.ARRAY, join("[", column.json, "]")))
    return column.typed(types.JSON)


def join_lists(column: Column, *, of_any: bool = False) -> Column:
    """The column with each list of plain values, or `of_any` values, as one text with commas between."""
    if not column.is_(Kind.ARRAY).any():
        return column
    elements, rows = column.elements
    if elements.is_(Kind.TEXT).all():
        texts = pl.DataFrame({"row": rows.set_sorted(), "text": elements.text}).group_by("row").agg("text")
        inner = repeat("", len(column)).scatter(texts["row"], texts["text"].list.join(", "))
        return column.replace(column.is_(Kind.ARRAY), Column(inner))
    if not of_any and elements.is_(Kind.OBJECT).all():
        return column.replace((column.text_of(Kind.ARRAY) == "[]").fill_null(False), Column.constant("", len(column)))
    lists = Column.of(Kind.ARRAY, column.text_of(Kind.ARRAY)).to_python()
    joined = pl.Series([None if values is None else _joined(values, of_any) for values in lists], dtype=pl.String)
    return column.replace(joined.is_not_null(), Column(joined))


def positions_in_lists(rows: pl.Series) -> pl.Series:
    """From the row of each element, as `Column.elements` gives them."""
    return pl.int_range(len(rows), dtype=pl.UInt32, eager=True) - rows.search_sorted(rows)


def follow(record: Record, steps: tuple[PathStep, ...], *, lone: bool) -> Column:
    """The value at the end of these names and indexes. `lone` is for XML, where repeats and attributes come and go.

    There, any value counts as a list of one, a name is looked up in each element of a list, and text is its own `_`.
    """
    column, steps = _start(record, steps)
    if not steps:
        return column
    if len(steps) == 1 and isinstance(name := steps[0], str):
        if not lone or (name not in _TEXT_KEYS and not column.is_(Kind.ARRAY).any()):
            return column.field(name)
        if not column.is_(Kind.OBJECT, Kind.ARRAY).any():
            return column
    values = column.to_python() if lone else _decode(column, steps)
    for step in steps:
        values = _advance(values, step, lone)
    return Column.from_python(values)


def search(record: Record, steps: tuple[PathStep, ...], *, lone: bool) -> tuple[Column, pl.Series]:
    """The matches, end to end, and the row that each came from."""
    column, steps = _start(record, steps)
    is_member_of_each = steps[0] == Each() and all(isinstance(step, str) for step in steps[1:])
    if is_member_of_each and not lone and not column.is_(Kind.OBJECT).any():  # which other fields may decode anyway
        elements, rows = column.elements
        members = reduce(Column.field, map(str, steps[1:]), elements)
        return members.filter(is_found := ~members.is_(Kind.MISSING)), rows.filter(is_found)
    values = column.to_python() if lone else _decode(column, steps)
    rows = pl.int_range(len(column), dtype=pl.UInt32, eager=True)
    for step in steps:
        if not isinstance(step, Each):
            values = _advance(values, step, lone)
            continue
        values, rows = _end_to_end([value if type(value) is list else _all(value, lone) for value in values], rows)
        if step.member is not None:
            tested, kind = _advance(values, step.member, lone), type(step.value)
            tested = _advance(tested, TEXT_KEY, lone) if lone else tested
            pairs = zip(values, tested, strict=True)
            values = [value if type(test) is kind and test == step.value else MISSING for value, test in pairs]
    if lone:  # each repeat of the last element is a match of its own
        values, rows = _end_to_end([value if type(value) is list else [value] for value in values], rows)
    found = [value is not MISSING for value in values]
    return Column.from_python(list(compress(values, found))), rows.filter(pl.Series(found, dtype=pl.Boolean))


def mask_of(rows: pl.Series, height: int) -> pl.Series:
    return repeat(False, height).scatter(rows.unique(), True)


def _end_to_end(groups: list[Any], rows: pl.Series) -> tuple[list[Any], pl.Series]:
    sizes = pl.Series(list(map(len, groups)), dtype=pl.UInt32)
    return list(chain.from_iterable(groups)), rows.repeat_by(sizes).explode().drop_nulls()


def _advance(values: list[Any], step: PathStep, lone: bool) -> list[Any]:
    if isinstance(step, int):
        return [_element(value, step, lone) for value in values]
    if lone:
        return [member_of_element(value, str(step)) for value in values]
    return [value.get(step, MISSING) if type(value) is dict else MISSING for value in values]


def _start(record: Record, steps: tuple[PathStep, ...]) -> tuple[Column, tuple[PathStep, ...]]:
    if steps and isinstance(steps[0], str) and isinstance(record, Rows):
        return record.field(steps[0]), steps[1:]
    return record.whole, steps


def member_of_element(value: Any, name: str) -> Any:
    """Of an XML element, or of each of its repeats."""
    if type(value) is list:
        members = (member_of_element(one, name) for one in value)
        found = [
            one for member in members if member is not MISSING for one in (member if type(member) is list else [member])
        ]
        return found if len(found) > 1 else next(iter(found), MISSING)
    if name in _TEXT_KEYS:
        return value.get(TEXT_KEY, value.get(OTHER_TEXT_KEY)) if type(value) is dict else value
    return value.get(name, MISSING) if type(value) is dict else MISSING


def _element(value: Any, index: int, lone: bool) -> Any:
    if type(value) is list:
        return value[index] if -len(value) <= index < len(value) else MISSING
    return value if lone and index in (0, -1) and value is not None else MISSING


def _all(value: Any, lone: bool) -> Any:
    if lone:
        return () if value is MISSING or value is None else (value,)
    return value.values() if type(value) is dict else ()


def _decode(column: Column, steps: tuple[PathStep, ...]) -> list[Any]:
    """The values, without the members that these steps pass by if every value has the shape that they imply."""
    if column.is_(Kind.OBJECT, Kind.ARRAY, Kind.MISSING, Kind.NULL).all():
        try:
            return _pruning_decoder(steps).decode(f"[{column.text.fill_null('null').str.join(',').item()}]")
        except msgspec.ValidationError:
            pass
    return column.to_python()


@lru_cache(maxsize=1024)
def _pruning_decoder(steps: tuple[PathStep, ...]) -> msgspec.json.Decoder[list[Any]]:
    shape: Any = Any
    for step in reversed(steps):
        if isinstance(step, str):
            shape = TypedDict("Members", {step: shape}, total=False) | None  # type: ignore[operator]
        else:
            element: Any = Any if isinstance(step, Each) and step.member else shape
            shape = list[element] | None
    return msgspec.json.Decoder(list[shape], float_hook=Decimal)


def _compact(text: str) -> str | None:
    try:
        return to_json(parse_structure(text))
    except ValueError:
        return None


def _joined(values: list[Any], of_any: bool) -> str | None:
    try:
        return ", ".join(values)
    except TypeError:
        if not of_any and any(isinstance(value, dict | list) for value in values):
            return None
        return ", ".join(TEXTS[type(value)](value) or "" for value in values if value is not None)
