"""JSONPath. Names, indexes, `[*]` and the simplest filter run on whole columns; the rest goes to jsonpath-ng."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, NamedTuple

from rowgate.config import Place
from rowgate.data import Column, Reading
from rowgate.data.nested import QUOTED, Each, PathStep, Record, follow, quote, respell_quotes, search, unquote
from rowgate.data.series import mask_of, repeat
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.mapping.context import Use

__all__ = ["QUOTED", "WORD", "Path", "read_steps"]

WORD = r"(?:[\w@#-]|[^\x00-\x7f\s])+"
_TEST = rf"(?P<open>\()? *@\.(?P<member>{WORD}) *== *(?P<value>{QUOTED}|true|false) *(?(open)\))"
_STEP = re.compile(
    rf"\.(?P<word>{WORD})|\.(?P<quoted>{QUOTED})|\[ *(?:(?P<key>{QUOTED})|(?P<index>-?[0-9]{{1,18}})|\*|\?{_TEST}) *\]"
)
_TOKEN = re.compile(rf"""{QUOTED}|`[^`]*`|(?<![\w.])[0-9]+\.[0-9]+|\.(?P<word>{WORD})|(?P<every>\[ *\* *\])""")
_ADVICE = "Write a path such as $.name, $['first name'] or $.items[0].sku."


class _Outline(NamedTuple):
    """What can be told of a path without running it."""

    steps: tuple[PathStep, ...] | None  # None unless it runs on columns
    roots: tuple[str | None, ...]
    members: tuple[str, ...]
    searches: bool  # it may have any number of matches
    lists: bool  # it asks for every element, so even one match is a list


class Path:
    """A path gives MISSING where nothing matches, and a list where several things do."""

    def __init__(self, text: str, place: Place) -> None:
        self._text, self._place = text.strip(), place
        try:
            self._outline = _outline(self._text)
        except ValueError as error:
            raise place.error(f'"{text}" is not a JSONPath: {error}. {_ADVICE}') from None
        self.uses = [Use(root, place, members=self._outline.members) for root in self._outline.roots]
        self.row_by_row = self._outline.steps is None
        self.searches = self._outline.searches
        if self.row_by_row:
            from rowgate.mapping.workers import RowByRow

            self._library = RowByRow(place, self.uses)

    @staticmethod
    def of_field(name: str, place: Place) -> Path:
        return Path(f"$[{quote(name)}]", place)

    def __call__(self, record: Record, reading: Reading) -> Column:
        values, errors = self.evaluate(record, reading)
        if errors is not None:
            raise RowgateError(f"{self._place}: the path {self._text} failed on a row. Use a simpler path here.")
        return values

    def evaluate(self, record: Record, reading: Reading) -> tuple[Column, pl.Series | None]:
        """The values and, if the path failed on any row, each one's reason."""
        steps, errors = self._outline.steps, None
        if steps is None:
            language = "jsonpath over XML" if reading.xml else "jsonpath"
            answers, errors = self._library(record, language, _spell(self._text, xml=reading.xml))
            matches, rows = answers.elements
        elif self.searches:
            matches, rows = search(record, steps, lone=reading.xml)
        else:
            return follow(record, steps, lone=reading.xml), None
        height, listed = len(record), repeat(True, len(rows)) if self._outline.lists else rows.is_duplicated()
        values = matches.filter(~listed).spread(mask_of(rows.filter(~listed), height))
        lists = matches.filter(listed).gather_arrays(rows.filter(listed), height)
        return values.replace(mask_of(rows.filter(listed), height), lists), errors


@lru_cache(maxsize=4096)
def _outline(text: str) -> _Outline:
    steps = None if text.startswith("@") else read_steps(text if text.startswith("$") else f"$.{text}")
    if steps is None:
        return _library_outline(text)
    root = steps[0] if steps and isinstance(steps[0], str) else None
    searches = [step for step in steps if isinstance(step, Each)]
    tested = [step.member for step in searches if step.member]
    names = [step for step in steps[root is not None :] if isinstance(step, str)]
    return _Outline(steps, (root,), (*names, *tested), bool(searches), lists=bool(searches and not tested))


def read_steps(text: str) -> tuple[PathStep, ...] | None:
    """The steps after the `$`, or None unless all are plain."""
    steps: list[PathStep] = []
    position = 1
    while match := _STEP.match(text, position):
        position = match.end()
        if quoted := match["quoted"] or match["key"]:
            steps.append(unquote(quoted))
        elif value := match["value"]:
            steps.append(Each(match["member"], value == "true" if value.isalpha() else unquote(value)))
        else:
            steps.append(int(match["index"]) if match["index"] else match["word"] or Each())
    return tuple(steps) if position == len(text) else None


def _spell(text: str, *, xml: bool = False) -> str:
    """The path as jsonpath-ng must see it: with each word in quotes, and for XML with `[*]` told from `.*`."""
    text = respell_quotes(text)
    return _TOKEN.sub(lambda m: f".'{m['word']}'" if m["word"] else "[:]" if m["every"] and xml else m[0], text)


def _library_outline(text: str) -> _Outline:
    from rowgate.mapping.interpreter import parse_path, path_nodes

    try:
        nodes = path_nodes(parse_path(_spell(text)))
        for test in _those(nodes, "Expression"):
            if test.op == "=~":
                re.compile(str(test.value))
    except Exception as error:  # its extensions raise classes of their own
        problem = re.sub(r" at \d+:\d+| on line \d+, col \d+| \([^ ]+\)$|[!. ]+$", "", str(error))
        raise ValueError(problem[:1].lower() + problem[1:]) from None
    if any(_those([child.left], "Root") for child in _those(nodes, "Child") if _those([child.right], "Parent")):
        raise ValueError("the record has no parent")
    if _those(nodes, "_Intersect"):
        raise ValueError("`&` joins only the tests of a filter")

    start = nodes[0]
    while _those([start], "Child", "Descendants", "Operation"):
        start = start.left
    firsts = _those([child.right for child in _those(nodes, "Child") if _those([child.left], "Root")], "Fields")
    rooted = _those([start], "Root") and len(firsts) == len(_those(nodes, "Root"))
    unknown = [] if rooted and not _those(nodes, "Parent", "_Union") else [None]
    roots = dict.fromkeys(name for node in firsts for name in node.fields)
    below = [node for node in _those(nodes, "Fields") if not any(node is first for first in firsts)]
    members = dict.fromkeys(name for node in below for name in node.fields)
    lists = _those(nodes, "Wildcard", "Slice") and not _those(nodes, "Filter", "Descendants")
    return _Outline(None, (*roots, *unknown), tuple(members), searches=True, lists=bool(lists))


def _those(nodes: list[Any], *classes: str) -> list[Any]:
    return [node for node in nodes if type(node).__name__ in classes]
