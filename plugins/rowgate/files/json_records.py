"""JSON: an array of records, one record, or records one after another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO, Literal

from rowgate import limits
from rowgate.config.files import FileOptions
from rowgate.data import Chunk
from rowgate.files.file import File
from rowgate.files.json_scanner import ScannedRows, Scanner, Values
from rowgate.files.records import Records
from rowgate.files.root import Root, refuse_wrapper
from rowgate.files.text import text_blocks

DocumentForm = Literal["empty", "array", "object", "lines"]


class JsonInput:
    """The chunks of a pipe command's JSON input. Malformed or cut-off text is an error.

    `shape` is "array" from the first chunk on. Otherwise it is "object" until a second record makes it "lines", so it
    is final only at the end. Input that holds nothing but space is "empty".
    """

    def __init__(self, stream: BinaryIO, name: str, root: str | None = None) -> None:
        file = File(stream, name, FileOptions.model_validate({"root": root}))
        self._document = JsonDocument(file, text_blocks(file))

    def __iter__(self) -> Iterator[Chunk]:
        return self._document.chunks()

    @property
    def shape(self) -> DocumentForm:
        return self._document.shape


def read(file: File) -> Iterator[Chunk]:
    document = JsonDocument(file, text_blocks(file))
    yield from document.chunks()
    if document.shape == "empty":
        raise file.error("the file is empty. JSON with no records is written [].")


class JsonDocument:
    def __init__(self, file: File, blocks: Iterator[bytes]) -> None:
        self._file = file
        self._records = Records(file, file.reading("plain"))
        self._scanner = Scanner(file, blocks, self._records.read_table)
        self._root = Root(file.options.root)
        self.shape: DocumentForm = "empty"

    def chunks(self) -> Iterator[Chunk]:
        records = self._records
        for found in self._values():
            yield from records.of_table(*found) if isinstance(found, ScannedRows) else records.chunks(*found)

    def _values(self) -> Iterator[Values | ScannedRows]:
        scanner = self._scanner
        if self._root.steps or self._root.rest or scanner.peek() == b"[":
            while scanner.peek():  # several documents, as when the pages of an API are joined
                yield from self._follow(0)
                if scanner.peek() not in b"[{":
                    raise self._file.error("not valid JSON: text follows its end. Remove it.", scanner.line)
            return
        first: Any = None
        for found in scanner.documents():
            if self.shape == "empty" and isinstance(found, Values) and len(found.values) == 1:
                self.shape, first = "object", found.values[0]
            else:
                self.shape, first = "lines", None
            yield found
        refuse_wrapper(self._file, first, "$")

    def _follow(self, reached: int) -> Iterator[Values | ScannedRows]:
        scanner, steps = self._scanner, self._root.steps
        if reached == len(steps):
            yield from self._at_root()
            return
        if scanner.peek() != b"{":
            raise self._root.not_found(self._file)
        others: list[str] = []
        is_found = False
        for name in scanner.members():
            if name == steps[reached]:
                is_found = True
                yield from self._follow(reached + 1)
                continue
            if len(others) < limits.COLUMNS:
                others.append(name)
            scanner.skip(reached + 1)
        if not is_found:
            raise self._root.not_found(self._file, reached, others)

    def _at_root(self) -> Iterator[Values | ScannedRows]:
        scanner, root = self._scanner, self._root
        if scanner.peek() == b"[" and root.takes_each_element:
            self.shape = "array"
            yield from self._selected(scanner.elements()) if root.rest else scanner.records()
            return
        line, value = scanner.line, scanner.value()
        is_one = isinstance(value, dict) and not root.rest and self.shape == "empty"
        self.shape = "object" if is_one else "array"
        records = root.records(value)
        if not records and value not in (None, [], {}):
            raise root.not_found(self._file)
        if is_one:
            refuse_wrapper(self._file, value, ".".join(["$", *root.steps]))
        yield Values(records, [line] * len(records))

    def _selected(self, elements: Iterator[Values]) -> Iterator[Values]:
        """What the rest of `root` finds in each element, with that element's line."""
        has_elements = has_records = False
        for values, lines in elements:
            found = [
                (one, line) for value, line in zip(values, lines, strict=True) for one in self._root.records([value])
            ]
            has_elements, has_records = True, has_records or bool(found)
            yield Values([one for one, _ in found], [line for _, line in found])
        if has_elements and not has_records:
            raise self._root.not_found(self._file)
