"""A file that no config describes yet, and the keys that it needs in order to be read."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeGuard

from rowgate import storage
from rowgate.authoring.draft import path_of
from rowgate.config.files import FileOptions
from rowgate.data import Chunk
from rowgate.errors import RowgateError
from rowgate.files import format_of, has_header, read_file
from rowgate.files.dialect import ESCAPES
from rowgate.files.folders import supplied_columns
from rowgate.files.header import UnsureSheetError
from rowgate.files.titles import UnsureHeaderError
from rowgate.files.xml_records import UnsureRootError
from rowgate.lazy import pl

FieldPath = tuple[str, ...]

_WHOLE_LINES = {"delimiter": "\x1e\x1e", "quote": "none", "escape": None, "columns": ("line",), "trim": False}
_UNUSUAL_DELIMITER = re.compile(r"[|~:;^#*@!$]{2,}|[~^\x01\x1f]")
_LINES_COMPARED = 20
_TIMES_LARGER = 4  # than any other sheet, for those to be taken for notes


@dataclass(frozen=True)
class FileSample:
    """A file, and how to read it."""

    path: Path
    name: str
    options: FileOptions
    start: str = ""
    wanted: Sequence[str] = ()

    def chunks(self) -> Iterator[Chunk]:
        with storage.explained(self.name), self.path.open("rb") as stream:
            yield from read_file(stream, self.name, self.options, self.wanted, start=self.start)

    @cached_property
    def format(self) -> str:
        """Of a zip, that of its first data file."""
        if (format := format_of(self.name, self.options)) != "zip":
            return format
        first = next(self.with_options(**_WHOLE_LINES | {"columns": None}).chunks(), None)
        return format_of(str(first.reading.file), self.options) if first else format

    @property
    def folders(self) -> list[str]:
        """The columns that its path supplies."""
        return list(supplied_columns(self.start, self.name, ()))

    @property
    def has_header(self) -> bool:
        return has_header(self.format)

    def first_records(self) -> list[dict[str, Any]]:
        """Two, if it has as many."""
        return list(islice((row for chunk in self.chunks() for row in chunk.table.slice(0, 2).to_python()), 2))

    def with_options(self, **changes: Any) -> FileSample:
        return replace(self, options=self.options.model_copy(update=changes))

    def settled(self) -> FileSample:
        """The same with its delimiter or sheet, and past a title above its header or a wrapper around its records."""
        if not self.options.delimiter and (delimiter := self._unusual_delimiter()):
            return self.with_options(delimiter=delimiter).settled()
        try:
            records = self.first_records()
        except UnsureSheetError as error:
            *_, second, first = sorted((self.with_options(sheet=name)._cells(), name) for name in error.sheets)
            if first[0] <= _TIMES_LARGER * second[0]:
                raise
            return self.with_options(sheet=first[1]).settled()
        except UnsureHeaderError as error:
            return replace(self, wanted=[name for name in error.names if name and error.names.count(name) == 1])
        except UnsureRootError:
            with suppress(RowgateError):  # it may be too large to be one record
                (document,) = self.with_options(root="$").first_records()
                return self._rooted(document) or self.with_options(root=path_of(list(document)[:1]))
            raise
        if self.format not in ("json", "xml") or self.options.root or len(records) != 1:
            return self
        (document,) = self.with_options(root="$").first_records() if self.format == "xml" else records
        return self._rooted(document) or self

    def other_quotings(self) -> Iterator[FileSample]:
        """For a file whose quotes cannot be read in the usual way, the ways that its text speaks for."""
        if self.options.quote or self.options.escape:
            return
        if self._has_line(r'\\"') or self.is_dump():
            yield self.with_escapes()
        # Programs that write commas or semicolons quote, so there a stray quote is damage.
        if re.search(r"[\t|]", next(self._lines())[0]) and not self._quotes_cells():
            yield self.with_options(quote="none")

    def with_escapes(self) -> FileSample:
        has_quoted_tabs = "\t" in next(self._lines())[0] and self._quotes_cells()
        return self.with_options(escape="backslash", quote=self.options.quote or ('"' if has_quoted_tabs else None))

    def is_dump(self) -> bool:
        """Whether tab-separated text has `\\N` for null, and no backslash but those that a database writes."""
        stray = rf"(^|[^\\])(\\\\)*\\[^\\N\t{''.join(ESCAPES)}]"
        return self._has_line(r"^\\N\t|\t\\N(\t|$)") and not self._has_line(stray)

    def unnameable(self, columns: Sequence[str]) -> list[str]:
        """The columns that a config cannot read, because their names in the header are repeated."""
        if replace(self, wanted=columns)._is_readable():
            return []
        if len(columns) == 1:
            return list(columns)
        half = len(columns) // 2
        return self.unnameable(columns[:half]) + self.unnameable(columns[half:])

    def header(self) -> list[str]:
        """Empty if the file cannot be read in this way."""
        with suppress(RowgateError):
            return list(next(self.chunks()).table.columns) if self.has_header else []
        return []

    def _rooted(self, document: dict[str, Any]) -> FileSample | None:
        """With the document's longest list for its records."""
        _, steps, names = max(_lists_of_records(document, ()), key=lambda found: found[0], default=(0, (), None))
        rooted = self.with_options(root=path_of(steps), columns=self.options.columns or names)
        return rooted if steps and rooted._is_readable() else None  # a list of one record is no wrapper

    def _cells(self) -> int:
        with suppress(RowgateError):
            return sum(len(chunk.table) * len(chunk.table.columns) for chunk in self.chunks())
        return 0

    def _quotes_cells(self) -> bool:
        """Whether quotes are doubled anywhere, or enclose a cell of the header or of most of the first lines."""
        encloses = next(self._lines()).str.contains(r'(^|[\t|])"[^\t|]*"([\t|]|$)')
        return encloses[0] or 2 * encloses.sum() > len(encloses) or self._has_line(r'[^\t|]""[^\t|]')

    def _unusual_delimiter(self) -> str | None:
        """One such as `::` or `~`, if the first lines hold it equally often, and hold no usual one so."""
        header, *rows = list(islice(chain.from_iterable(self._lines()), _LINES_COMPARED)) or [""]

        def is_steady(mark: str) -> bool:
            return mark in header and 4 * sum(row.count(mark) == header.count(mark) for row in rows) > 3 * len(rows)

        marks = [mark for mark in set(_UNUSUAL_DELIMITER.findall(header)) if is_steady(mark)]
        if len(marks) != 1:
            return None
        header, *rows = (line.replace(marks[0], "") for line in (header, *rows))
        return None if any(map(is_steady, ",;\t|")) else str(marks[0])

    def _lines(self) -> Iterator[pl.Series]:
        if self.format in ("csv", "tsv"):
            plain = replace(self.with_options(**_WHOLE_LINES, nulls=(), aliases={}), wanted=())
            yield from (chunk.table.field("line").text.drop_nulls() for chunk in plain.chunks())

    def _has_line(self, pattern: str) -> bool:
        return any(lines.str.contains(pattern).any() for lines in self._lines())

    def _is_readable(self) -> bool:
        try:
            self.first_records()
        except RowgateError:
            return False
        return True


def _lists_of_records(value: Any, steps: FieldPath) -> Iterator[tuple[int, FieldPath, FieldPath | None]]:
    """Each one's length and place. Lists of lists are records if they start with names, or `columns` is beside them."""
    for name, member in value.items() if isinstance(value, dict) else ():
        yield from _lists_of_records(member, (*steps, name))
        if isinstance(member, list) and any(isinstance(element, dict) for element in member):
            yield len(member), (*steps, name), None
        elif isinstance(member, list) and member and isinstance(first := member[0], list):
            beside = (value.get(key) for key in ("columns", "fields", "headers", "header"))
            if names := next((tuple(one) for one in beside if _are_names(one) and len(one) == len(first)), None):
                yield len(member), (*steps, name), names
            elif len(member) > 1 and _are_names(first):
                yield len(member), (*steps, name), None


def _are_names(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and bool(value) and all(isinstance(one, str) for one in value)
