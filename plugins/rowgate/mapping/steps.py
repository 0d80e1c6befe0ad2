"""The plain steps of a path, taken on whole columns."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from itertools import chain, compress
from typing import Any, NamedTuple, TypedDict

import msgspec

from rowgate.data import MISSING, Column, Kind, types
from rowgate.data.series import join, repeat
from rowgate.lazy import pl
from rowgate.mapping.context import Record

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
WORD = r"(?:[\w@#-]|[^\x00-\x7f\s])+"
_TEST = rf"(?P<open>\()? *@\.(?P<member>{WORD}) *== *(?P<value>{QUOTED}|true|false) *(?(open)\))"
_STEP = re.compile(
    rf"\.(?P<word>{WORD})|\.(?P<quoted>{QUOTED})|\[ *(?:(?P<key>{QUOTED})|(?P<index>-?[0-9]{{1,18}})|\*|\?{_TEST}) *\]"
)


class Each(NamedTuple):
    """Every element or, with a `member`, those in which it has this value."""

    member: str | None = None
    value: str | bool = ""


Step = str | int | Each


def read_steps(text: str) -> tuple[Step, ...] | None:
    """The steps after the `$`, or None unless all are plain."""
    steps: list[Step] = []
    position = 1
    while match := _STEP.match(text, position):
        position = match.end()
        if quoted := match["quoted"] or match["key"]:
            steps.append(_unquote(quoted))
        elif value := match["value"]:
            steps.append(Each(match["member"], value == "true" if value.isalpha() else _unquote(value)))
        else:
            steps.append(int(match["index"]) if match["index"] else match["word"] or Each())
    return tuple(steps) if position == len(text) else None


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1])


def follow(record: Record, steps: tuple[Step, ...], *, lone: bool) -> Column:
    """The value at the end of these names and indexes. With `lone`, any other value counts as a list of one."""
    column, steps = _start(record, steps)
    if not steps:
        return column
    if len(steps) == 1 and isinstance(steps[0], str):
        return column.field(steps[0])
    values = _decode(column, steps)
    for step in steps:
        values = _advance(values, step, lone)
    return Column.from_python(values)


def search(record: Record, steps: tuple[Step, ...], *, lone: bool) -> tuple[Column, pl.Series]:
    """The matches, end to end, and the row that each came from."""
    column, steps = _start(record, steps)
    values, rows = _decode(column, steps), pl.int_range(len(column), dtype=pl.UInt32, eager=True)
    for step in steps:
        if not isinstance(step, Each):
            values = _advance(values, step, lone)
            continue
        groups = [value if type(value) is list else _all(value, lone) for value in values]
        sizes = pl.Series(list(map(len, groups)), dtype=pl.UInt32)
        values, rows = list(chain.from_iterable(groups)), rows.repeat_by(sizes).explode().drop_nulls()
        if step.member is not None:
            tested, kind = _advance(values, step.member, lone), type(step.value)
            pairs = zip(values, tested, strict=True)
            values = [value if type(test) is kind and test == step.value else MISSING for value, test in pairs]
    found = [value is not MISSING for value in values]
    return Column.from_python(list(compress(values, found))), rows.filter(pl.Series(found, dtype=pl.Boolean))


def as_lists(column: Column) -> Column:
    """The column with each value that is not a list as a list of one."""
    lone = ~column.is_(Kind.ARRAY) & ~column.absent
    if lone.any():
        column = column.replace(lone, Column.of(Kind.ARRAY, join("[", column.json, "]")))
    return column.typed(types.JSON)


def mask_of(rows: pl.Series, height: int) -> pl.Series:
    return repeat(False, height).scatter(rows.unique(), True)


def _advance(values: list[Any], step: Step, lone: bool) -> list[Any]:
    if isinstance(step, int):
        return [_element(value, step, lone) for value in values]
    return [value.get(step, MISSING) if type(value) is dict else MISSING for value in values]


def _start(record: Record, steps: tuple[Step, ...]) -> tuple[Column, tuple[Step, ...]]:
    return (record.field(steps[0]), steps[1:]) if steps and isinstance(steps[0], str) else (record.whole, steps)


def _element(value: Any, index: int, lone: bool) -> Any:
    if type(value) is list:
        return value[index] if -len(value) <= index < len(value) else MISSING
    return value if lone and index in (0, -1) and value is not None else MISSING


def _all(value: Any, lone: bool) -> Any:
    if lone:
        return () if value is MISSING or value is None else (value,)
    return value.values() if type(value) is dict else ()


def _decode(column: Column, steps: tuple[Step, ...]) -> list[Any]:
    """The values, without the members that these steps pass by if every value has the shape that they imply."""
    if column.is_(Kind.OBJECT, Kind.ARRAY, Kind.MISSING, Kind.NULL).all():
        try:
            return _pruning_decoder(steps).decode(f"[{column.text.fill_null('null').str.join(',').item()}]")
        except msgspec.ValidationError:
            pass
    return column.to_python()


@lru_cache(maxsize=1024)
def _pruning_decoder(steps: tuple[Step, ...]) -> msgspec.json.Decoder[list[Any]]:
    shape: Any = Any
    for step in reversed(steps):
        if isinstance(step, str):
            shape = TypedDict("Members", {step: shape}, total=False) | None  # type: ignore[operator]
        else:
            element: Any = Any if isinstance(step, Each) and step.member else shape
            shape = list[element] | None
    return msgspec.json.Decoder(list[shape], float_hook=Decimal)
