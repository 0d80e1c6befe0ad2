"""XML, as the records that the same data would be in JSON.

An element is its text or, if it has attributes or children, an object: attributes under `_attr`, text under `_`, and
each child under its name, in a list if the name repeats.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn
from xml.parsers import expat

from rowgate import limits
from rowgate.data import Chunk
from rowgate.data.nested import OTHER_TEXT_KEY, TEXT_KEY
from rowgate.errors import RowgateError
from rowgate.files.file import File
from rowgate.files.records import Records
from rowgate.files.root import Root, refuse_wrapper
from rowgate.files.text import read_block, text_blocks

_MOST_NAMES = 100 * limits.COLUMNS  # expat remembers every name that it has met
_ENTITY_IN_ATTRIBUTE = re.compile(rb"""=\s*(?:"[^"<]*|'[^'<]*)&(?!amp;|lt;|gt;|quot;|apos;)\w+;""")
_CUT_OFF = {
    expat.errors.XML_ERROR_NO_ELEMENTS,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN,
    expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
}


class UnsureRootError(RowgateError):
    pass


class WholeDocument(Chunk):
    """Its one record is the document, since the config's paths start at the document's element."""


def read(file: File) -> Iterator[Chunk]:
    """With no `root` the records are the children of the document's element, unless the config's paths start at it."""
    # An XML file declares its own encoding, which expat follows unless the config states one.
    is_stated = "encoding" in file.options.model_fields_set
    parser = _Parser(file, "utf-8" if is_stated else None)
    records = Records(file, file.reading("cell", xml=True))

    def chunks(block: bytes) -> Iterator[Chunk]:
        for chunk in records.chunks(*parser.feed(block)):
            yield WholeDocument(chunk.table, chunk.reading, chunk.lines) if parser.is_whole else chunk

    for block in text_blocks(file) if is_stated else iter(partial(read_block, file.stream), b""):
        yield from chunks(block)
    yield from chunks(b"")


class _Parser:
    """Walks down to each element that `root` leads to, and builds only those."""

    def __init__(self, file: File, encoding: str | None) -> None:
        self._file = file
        self._trims = file.options.trim
        self._root = root = Root(file.options.root)
        self._steps: list[str | None] = [*root.steps] or [None]  # None stands for any name
        self._selects = bool(root.rest) or not root.steps  # whether the rest of `root` has work to do
        if root.path is None or (root.steps and root.rest == ".*"):
            self._steps, self._selects = [*self._steps, None], False

        self.is_whole = False
        self._path: list[str] = []  # the open elements above the records
        self._matched = 0  # how many of them follow the steps
        self._furthest = 0
        self._others: dict[str, None] = {}  # the names found in place of the furthest step
        self._open: list[tuple[dict[str, Any], list[str]]] = []  # the members and text of the elements being built
        self._room = 0
        self._start = self._line = self._fed = self._count = 0
        self._has_dtd = False
        self._first: tuple[str, Any] = ("", None)  # the path and the value of the first element built
        self._held: list[Any] = []
        self._held_from = 0
        self._records: list[Any] = []
        self._lines: list[int] = []

        self._expat = parser = expat.ParserCreate(encoding)
        parser.buffer_text = parser.specified_attributes = True
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity
        parser.StartDoctypeDeclHandler = self._note_dtd
        self._walk()

    def feed(self, block: bytes) -> tuple[list[Any], list[int]]:
        """The records that this block completes, and their lines. An empty block ends the document."""
        try:
            self._expat.Parse(block, not block)
        except expat.ExpatError as error:
            raise self._malformed(expat.ErrorString(error.code), error.lineno) from None
        except (ValueError, LookupError):
            raise self._file.error("the encoding that it declares needs stating. Set `encoding` to it.", 1) from None
        self._fed += len(block)
        self._check_size(self._fed - (self._start if self._open else self._expat.CurrentByteIndex))
        if len(self._expat.intern) > _MOST_NAMES:
            raise self._file.too_wide(self._expat.CurrentLineNumber)
        if self._has_dtd and _ENTITY_IN_ATTRIBUTE.search(block):  # expat would drop it without a word
            self._refuse_entity()
        if not block:
            self._finish()
        found, self._records, self._lines = (self._records, self._lines), [], []
        return found

    def _walk(self) -> None:
        self._expat.StartElementHandler = self._enter
        self._expat.EndElementHandler = self._leave
        self._expat.CharacterDataHandler = None

    def _enter(self, name: str, attributes: dict[str, str]) -> None:
        depth = len(self._path)
        if depth >= limits.NESTING:
            raise self._file.too_deep(self._expat.CurrentLineNumber)
        if depth == 0 and self._root.path is None and set(self._file.wanted or self._file.optional) == {name}:
            self._steps, self._selects, self.is_whole = [None], True, True
        if depth == self._matched:
            if self._steps[depth] not in (name, None):
                if depth == self._furthest and len(self._others) < limits.COLUMNS:
                    self._others[name] = None
            elif depth + 1 == len(self._steps):
                self._build(name, attributes)
                return
            else:
                self._matched += 1
                if self._matched > self._furthest:
                    self._furthest, self._others = self._matched, {}
        self._path.append(name)

    def _leave(self, name: str) -> None:
        self._path.pop()
        self._matched = min(self._matched, len(self._path))

    def _build(self, name: str, attributes: dict[str, str]) -> None:
        parser = self._expat
        self._start, self._line = parser.CurrentByteIndex, parser.CurrentLineNumber
        self._room = limits.NESTING - len(self._path)
        parser.StartElementHandler = self._open_element
        parser.EndElementHandler = self._close_element
        parser.CharacterDataHandler = self._add_text
        self._open_element(name, attributes)

    def _open_element(self, name: str, attributes: dict[str, str]) -> None:
        if len(self._open) >= self._room:
            raise self._file.too_deep(self._expat.CurrentLineNumber)
        members: dict[str, Any] = {}
        if attributes and attributes.get("xsi:nil") not in ("true", "1"):
            members["_attr"] = {
                key: (text.strip() if self._trims else text) or None for key, text in attributes.items()
            }
        self._open.append((members, []))

    def _add_text(self, text: str) -> None:
        self._open[-1][1].append(text)

    def _close_element(self, name: str) -> None:
        members, parts = self._open.pop()
        text = "".join(parts)
        value: Any = (text.strip() if self._trims or (members and text.isspace()) else text) or None
        if members:
            value = members if value is None else members | {OTHER_TEXT_KEY if self.is_whole else TEXT_KEY: value}
        if not self._open:
            self._built(name, value)
        elif name not in (siblings := self._open[-1][0]):
            siblings[name] = value
        elif type(siblings[name]) is list:
            siblings[name].append(value)
        else:
            siblings[name] = [siblings[name], value]

    def _built(self, name: str, value: Any) -> None:
        self._walk()
        self._check_size(self._expat.CurrentByteIndex - self._start)
        root, path = self._root, ".".join(["$", *self._path, name])
        if not self._first[0]:
            self._first, self._held_from = (path, value), self._start
        elif root.path is None and path != self._first[0]:
            raise UnsureRootError(
                f"{self._file.name}:{self._line}: <{self._path[0]}> holds more than one kind of element, so it is "
                f"unclear which are the records. Set `root` to their path, such as {self._first[0]} or {path}."
            )
        if not self._selects:
            self._add([value])
        elif not root.steps:
            self._add(root.records({name: value}))
        elif root.takes_each_element:
            self._add(root.records([value]))
        else:
            self._held.append(value)
            self._check_size(self._expat.CurrentByteIndex - self._held_from)

    def _add(self, values: list[Any]) -> None:
        for value in values:
            self._records.append(value if type(value) is dict else {TEXT_KEY: value})
            self._lines.append(self._line)
        self._count += len(values)

    def _finish(self) -> None:
        if held := self._held:
            self._add(self._root.records(held if len(held) > 1 or self._root.rest.startswith("[") else held[0]))
        path, first = self._first
        if self._count == 1 and not self._selects:
            refuse_wrapper(self._file, first, path, xml=True)
        if not self._count and (path or self._others):
            raise self._root.not_found(self._file, self._furthest, () if path else list(self._others))

    def _check_size(self, size: int) -> None:
        if size > limits.RECORD_BYTES:
            line = self._line if self._open else self._expat.CurrentLineNumber
            raise self._file.too_large(line, "If it holds the records, set `root` to their path.")

    def _note_dtd(self, *_: object) -> None:
        self._has_dtd = True

    def _refuse_entity(self, *_: object) -> NoReturn:
        problem = "XML entities are not expanded. Write each as its text, and remove the DOCTYPE."
        raise self._file.error(problem, self._expat.CurrentLineNumber)

    def _malformed(self, problem: str, line: int) -> RowgateError:
        if problem in _CUT_OFF:
            return self._file.error("the XML is empty or cut off before its end. Fetch or write it again.", line)
        advice = "Correct it."
        if "encoding" in problem or "token" in problem or "character" in problem:
            advice = "Write & and < in text as &amp; and &lt;, and set `encoding` if it is not what the file declares."
        return self._file.error(f"not valid XML: {problem}. {advice}", line)
