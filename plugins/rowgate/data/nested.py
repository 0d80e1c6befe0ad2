"""Objects and lists: reading them from text, and walking into them on whole columns."""

from __future__ import annotations

import re
from decimal import DecimalException
from typing import Any, NamedTuple

import msgspec

from rowgate import limits
from rowgate.data import types
from rowgate.data.column import Column
from rowgate.data.lists import join_by_row, list_bounds, numbering
from rowgate.data.rows import Rows
from rowgate.data.series import choose, matches, repeat, settle
from rowgate.data.values import KINDS, MISSING, TEXTS, Kind, decoder, to_json
from rowgate.lazy import pl

Record = Rows | Column  # a Column inside a nested mapping


class Each(NamedTuple):
    """Every element or, with a `member`, those in which it has this value."""

    member: str | None = None
    value: str | bool = ""


PathStep = str | int | Each

# Where an XML element that has attributes or children keeps its text. The second is aux4's, for a whole document.
TEXT_KEY, OTHER_TEXT_KEY = _TEXT_KEYS = "_", "#text"

_LONGEST_LIST = 2**32  # a greater index could overflow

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
        column = column.replace(lone, column.filter(lone).gather_arrays(lone.arg_true(), len(column)))
    return column.typed(types.JSON)


def join_lists(column: Column, *, of_any: bool = False) -> Column:
    """The column with each list of plain values, or `of_any` values, as one text with commas between."""
    if not column.is_(Kind.ARRAY).any():
        return column
    elements, rows = column.elements
    if elements.is_(Kind.TEXT).all():
        return column.replace(column.is_(Kind.ARRAY), Column(join_by_row(elements.text, rows, len(column), ", ")))
    if not of_any and elements.is_(Kind.OBJECT).all():
        return column.replace(column.empty_lists, Column.constant("", len(column)))
    lists = Column.of(Kind.ARRAY, column.text_of(Kind.ARRAY)).to_python()
    joined = pl.Series([None if values is None else _joined(values, of_any) for values in lists], dtype=pl.String)
    return column.replace(joined.is_not_null(), Column(joined))


def positions_in_lists(rows: pl.Series) -> pl.Series:
    """From the row of each element, as `Column.elements` gives them."""
    return numbering(len(rows)) - rows.search_sorted(rows)


def follow(record: Record, steps: tuple[PathStep, ...], *, lone: bool) -> Column:
    """The value at the end of these names and indexes. `lone` is for XML, where repeats and attributes come and go.

    There, any value counts as a list of one, a name is looked up in each element of a list, and text is its own `_`.
    """
    column, steps = _start(record, steps)
    for step in steps:
        column = _advance(column, step, lone)
    return column


def search(record: Record, steps: tuple[PathStep, ...], *, lone: bool) -> tuple[Column, pl.Series]:
    """The matches, end to end, and the row that each came from."""
    column, steps = _start(record, steps)
    rows = numbering(len(column))
    for step in steps:
        if not isinstance(step, Each):
            column = _advance(column, step, lone)
            continue
        column, owners = (as_lists(column) if lone else _members_as_lists(column)).elements
        rows = rows.gather(owners)
        if step.member is not None:
            tested = follow(column, (step.member, TEXT_KEY) if lone else (step.member,), lone=lone)
            kind = type(step.value)
            passes = tested.text_of(Kind(KINDS[kind])).eq_missing(TEXTS[kind](step.value))
            column, rows = column.filter(passes), rows.filter(passes)
    if lone:  # each repeat of the last element is a match of its own
        column, owners = as_lists(column).replace(column.is_(Kind.NULL), Column.constant([None], len(column))).elements
        rows = rows.gather(owners)
    return column.filter(is_found := ~column.is_(Kind.MISSING)), rows.filter(is_found)


def _advance(column: Column, step: PathStep, lone: bool) -> Column:
    if isinstance(step, int):
        elements, rows = (as_lists(column) if lone else column).elements
        starts, ends = (bound.cast(pl.Int64) for bound in list_bounds(rows, len(column)))
        at = (starts if step >= 0 else ends) + max(-_LONGEST_LIST, min(step, _LONGEST_LIST))
        return elements.take(choose((starts <= at) & (at < ends), at))
    if not lone or (step not in _TEXT_KEYS and not column.is_(Kind.ARRAY).any()):
        return column.field(str(step))
    if not column.is_nested.any():
        return column
    return Column.from_python([member_of_element(value, str(step)) for value in column.to_python()])


def _members_as_lists(column: Column) -> Column:
    """The column with the list of its members in place of each object."""
    if not (is_object := column.is_(Kind.OBJECT)).any():
        return column
    lists = Column.from_python([list(one.values()) for one in column.filter(is_object).to_python()])
    return column.replace(is_object, lists.spread(is_object))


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
