"""JSONPath. Names, indexes and `[*]` run on whole columns; the rest goes to jsonpath-ng."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from rowgate.config import Place
from rowgate.data import MISSING, Column, Reading, Table
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.mapping.context import Record, Use

Step = str | int | None  # a member, an element, or every element

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_WORD = r"(?:[\w@#-]|[^\x00-\x7f\s])+"
_STEP = re.compile(
    rf"\.(?P<word>{_WORD})|\.(?P<quoted>{QUOTED})|\[ *(?:(?P<key>{QUOTED})|(?P<index>-?[0-9]{{1,18}})|\*) *\]"
)
_TOKEN = re.compile(rf"""{QUOTED}|`[^`]*`|(?<![\w.])[0-9]+\.[0-9]+|\.(?P<word>{_WORD})|(?P<every>\[ *\* *\])""")
_ADVICE = "Write a path such as $.name, $['first name'] or $.items[0].sku."


class _Outline(NamedTuple):
    """What can be told of a path without running it."""

    steps: tuple[Step, ...] | None  # None unless it runs on columns
    roots: tuple[str | None, ...]
    members: tuple[str, ...]
    lists: bool  # it asks for every element, so even one match is a list
    searches: bool = False  # it may have any number of matches


class Path:
    """A path gives MISSING where nothing matches, and a list where several things do."""

    def __init__(self, text: str, place: Place) -> None:
        try:
            self._outline = _outline(text.strip())
        except ValueError as error:
            raise place.error(f'"{text}" is not a JSONPath: {error}. {_ADVICE}') from None
        self._text, self._place = text.strip(), place
        self.uses = [Use(root, place, members=self._outline.members) for root in self._outline.roots]
        self.row_by_row = self._outline.steps is None
        self.searches = self._outline.searches
        if self.row_by_row:
            from rowgate.mapping.workers import RowByRow

            self._library = RowByRow(place)

    @staticmethod
    def of_field(name: str, place: Place) -> Path:
        escaped = name.replace("\\", "\\\\").replace("'", "\\'")
        return Path(f"$['{escaped}']", place)

    def __call__(self, record: Record, reading: Reading) -> Column:
        values, errors = self.evaluate(record, reading)
        if errors is not None and errors.null_count() < len(errors):
            raise RowgateError(f"{self._place}: the path {self._text} failed on a row. Use a simpler path here.")
        return values

    def evaluate(self, record: Record, reading: Reading) -> tuple[Column, pl.Series | None]:
        """The values, and the reason for each row on which the path failed."""
        steps = self._outline.steps
        if steps is None:
            return self._ask_library(record, reading)
        if None not in steps:
            return follow(record, steps, lone=reading.xml), None
        split = steps.index(None)
        start = follow(record, steps[:split], lone=reading.xml)
        found = [[value] for value in start.to_python()]
        for step in steps[split:]:
            found = _advance(found, step, reading.xml)
        values = Column.from_python([matches or MISSING for matches in found])
        return values, None

    def _ask_library(self, record: Record, reading: Reading) -> tuple[Column, pl.Series | None]:
        from rowgate.mapping.interpreter import Program

        if not len(record):
            return Column.constant(MISSING, 0), None
        program = Program("jsonpath over XML" if reading.xml else "jsonpath", _spell(self._text, xml=reading.xml))
        found, errors = self._library(program, as_json(record, self.uses))
        lists = self._outline.lists
        values = [MISSING if not one else one if lists or len(one) > 1 else one[0] for one in found.to_python()]
        return Column.from_python(values), "The path failed: " + errors + "."


def as_json(record: Record, uses: Sequence[Use]) -> pl.Series:
    """As much of each record as is read, for a library."""
    names = [use.name for use in uses if use.name is not None]
    if isinstance(record, Table) and len(names) == len(uses):
        record = record.select(names)
    return record.whole.text if isinstance(record, Table) else record.json.fill_null("null")


def follow(record: Record, steps: Sequence[Step], *, lone: bool) -> Column:
    """The value at the end of these names and indexes. With `lone`, any other value counts as a list of one."""
    if not steps or not isinstance(steps[0], str):
        column = record.whole
    else:
        column, steps = record.field(steps[0]), steps[1:]
    if not steps:
        return column
    if len(steps) == 1 and isinstance(steps[0], str):
        return column.field(steps[0])
    values = column.to_python()
    for step in steps:
        if isinstance(step, str):
            values = [value.get(step, MISSING) if type(value) is dict else MISSING for value in values]
        elif step is not None:
            values = [_element(value, step, lone) for value in values]
    return Column.from_python(values)


def _element(value: Any, index: int, lone: bool) -> Any:
    if type(value) is list:
        return value[index] if -len(value) <= index < len(value) else MISSING
    return value if lone and index in (0, -1) else MISSING


def _advance(found: list[list[Any]], step: Step, xml: bool) -> list[list[Any]]:
    """Each row's matches, one step on."""
    if isinstance(step, str):
        return [[one[step] for one in row if type(one) is dict and step in one] for row in found]
    if step is None:
        return [[each for one in row for each in (one if type(one) is list else _all(one, xml))] for row in found]
    return [[each for one in row if (each := _element(one, step, xml)) is not MISSING] for row in found]


def _all(value: Any, xml: bool) -> Any:
    if xml:
        return () if value is MISSING or value is None else (value,)
    return value.values() if type(value) is dict else ()


def read_steps(text: str, position: int) -> tuple[tuple[Step, ...], int]:
    """The plain steps that start at this position, and where they end."""
    steps: list[Step] = []
    while match := _STEP.match(text, position):
        if quoted := match["quoted"] or match["key"]:
            steps.append(re.sub(r"\\(.)", r"\1", quoted[1:-1]))
        else:
            steps.append(int(match["index"]) if match["index"] else match["word"])
        position = match.end()
    return tuple(steps), position


@lru_cache(maxsize=4096)
def _outline(text: str) -> _Outline:
    rooted = text if text.startswith("$") else f"$.{text}"
    steps, end = read_steps(rooted, 1)
    if end < len(rooted) or text.startswith("@"):
        return _library_outline(text)
    names = tuple(step for step in steps if isinstance(step, str))
    root = names[0] if steps and isinstance(steps[0], str) else None
    return _Outline(steps, (root,), names if root is None else names[1:], lists=None in steps, searches=None in steps)


def _spell(text: str, *, xml: bool = False) -> str:
    """The path as jsonpath-ng must see it: with each word in quotes, and for XML with `[*]` told from `.*`."""
    return _TOKEN.sub(lambda m: f".'{m['word']}'" if m["word"] else "[:]" if m["every"] and xml else m[0], text)


def _library_outline(text: str) -> _Outline:
    import jsonpath_ng as ng
    from jsonpath_ng.ext.filter import Expression, Filter

    from rowgate.mapping.interpreter import parse_path, path_nodes

    try:
        nodes = path_nodes(parse_path(_spell(text)))
        for node in nodes:
            if isinstance(node, Expression) and node.op == "=~":
                re.compile(str(node.value))
    except Exception as error:  # its extensions raise classes of their own
        raise ValueError(re.sub(r" at \d+:\d+| on line \d+, col \d+|[!. ]+$", "", str(error)).lower()) from None
    if any(type(node).__name__ == "_Intersect" for node in nodes):
        raise ValueError("`&` joins only the tests of a filter")

    firsts = [n.right for n in nodes if isinstance(n, ng.Child) and isinstance(n.left, ng.Root)]
    start = nodes[0]
    while isinstance(start, ng.Child | ng.Descendants) or type(start).__name__ == "Operation":
        start = start.left  # type: ignore[union-attr]
    known = (
        isinstance(start, ng.Root)
        and len(firsts) == sum(isinstance(node, ng.Root) for node in nodes)
        and all(isinstance(node, ng.Fields) for node in firsts)
        and not any(isinstance(node, ng.Parent) or type(node).__name__ == "_Union" for node in nodes)
    )
    roots = [name for node in firsts if isinstance(node, ng.Fields) for name in node.fields]
    below = [node for node in nodes if isinstance(node, ng.Fields) and not any(node is first for first in firsts)]
    members = tuple(dict.fromkeys(name for node in below for name in node.fields))
    picks = any(isinstance(node, Filter | ng.Descendants) for node in nodes)
    lists = not picks and any(isinstance(node, ng.Wildcard | ng.Slice) for node in nodes)
    return _Outline(None, (*dict.fromkeys(roots), *(() if known else (None,))), members, lists, searches=True)
