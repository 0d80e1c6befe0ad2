"""The sheets of an xlsx workbook, as rows of values.

openpyxl's own reader cannot serve: it finds no sheet in Strict Open XML, and drops `x005F_` from any text.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from string import digits
from typing import Any, BinaryIO, NamedTuple
from xml.etree.ElementTree import Element

from openpyxl.utils import column_index_from_string

from rowgate.errors import RowgateError
from rowgate.files.archive import Archive, local_name
from rowgate.files.cells import CellFormat, Faulty, built_in_format, unescaped
from rowgate.files.file import File, is_store_failure

_LAST_ROW, _LAST_COLUMN = 1_048_576, 16_384
_TRUE = ("1", "true")


class SheetRow(NamedTuple):
    number: int
    values: list[Any]  # text, numbers, booleans, None or Faulty, up to the last that is not blank


class Sheets:
    """A workbook, checked against the limits. It needs no closing: the stream is its only resource."""

    def __init__(self, file: File, stream: BinaryIO) -> None:
        self._file = file
        with self._damage_explained():
            self._archive = archive = Archive(file, stream)
            book = next(one.part for one in archive.relations("").values() if one.kind == "officeDocument")
            relations = archive.relations(book)
            sections = {local_name(section.tag): section for section in archive.children(book)}
            self._parts: dict[str, str] = {}
            self.visible: list[str] = []
            for sheet in sections["sheets"]:
                stated = {local_name(key): value for key, value in sheet.items()}
                if (relation := relations.get(stated.get("id", ""))) and relation.kind == "worksheet":
                    self._parts[name := unescaped(stated["name"])] = relation.part
                    self.visible += [name] if stated.get("state", "visible") == "visible" else []
            settings = {key: value in _TRUE for section in sections.values() for key, value in section.items()}
            self._was_never_calculated = settings.get("fullCalcOnLoad")  # so a formula's stored 0 is a placeholder
            shared = dict(relations.values())
            texts = archive.children(shared["sharedStrings"]) if "sharedStrings" in shared else ()
            self._texts, from_1904 = list(map(_text, texts)), settings.get("date1904", False)
            self._general = CellFormat("General", from_1904=from_1904)
            self._formats = self._read_formats(shared["styles"], from_1904) if "styles" in shared else {}
        self.names = list(self._parts)

    def rows(self, name: str) -> Iterator[SheetRow]:
        """The rows that are not empty. A cell merged down a column gives its value to each row that it covers."""
        starts: dict[int, list[tuple[int, int]]] = {}
        merged: dict[int, tuple[int, Any]] = {}  # for a column's position, the last row covered and the value
        number = 0
        with self._damage_explained():
            for (first, letters), last in self._archive.merges(self._parts[name]).items():
                starts.setdefault(first, []).append((_position(letters), last))
            for row in self._archive.children(self._parts[name], "sheetData"):
                if (number := int(float(row.get("r", number + 1)))) > _LAST_ROW:
                    raise ValueError("more rows than a sheet can have")
                values = self._values(row)
                while values and is_blank(values[-1]):
                    values.pop()
                for position, last in starts.get(number, ()):
                    if position < len(values):
                        merged[position] = (last, values[position])
                if values:
                    for position, (last, value) in merged.items():
                        if number <= last:
                            values += [None] * (position + 1 - len(values))
                            values[position] = value
                    yield SheetRow(number, values)

    def _values(self, row: Element) -> list[Any]:
        values: list[Any] = []
        namespace = row.tag.removesuffix("row")
        value_tag, formula_tag = f"{namespace}v", f"{namespace}f"
        placeholder = "0" if self._was_never_calculated else None
        for cell in row.findall(f"{namespace}c"):
            kind, stored, place = cell.get("t", "n"), cell.findtext(value_tag), cell.get("r")
            value: Any
            if kind == "s" and stored:
                value = self._texts[int(stored)]
            elif kind == "n" and stored:
                value = self._formats.get(cell.get("s", "0"), self._general).of_number(stored)
            else:
                value = self._rarer_value(cell, kind, stored)
            # A formula that gives the empty text stores nothing either, but says that it is text.
            is_placeholder = (not stored and kind not in ("str", "inlineStr")) or (
                stored == placeholder and kind == "n"
            )
            if is_placeholder and (formula := cell.findtext(formula_tag)) is not None:
                value = Faulty(f"={formula}", "holds a formula that was never calculated")
            if place is None or (position := _position(place.rstrip(digits))) == len(values):
                values.append(value)
            else:
                values += [None] * (position + 1 - len(values))
                values[position] = value
        if len(values) > _LAST_COLUMN:
            raise self._file.too_wide(None)
        return values

    def _rarer_value(self, cell: Element, kind: str, stored: str | None) -> Any:
        if kind == "inlineStr":
            return next((_text(child) for child in cell if child.tag.endswith("is")), stored)
        if not stored:
            return None
        if kind == "d":
            return self._formats.get(cell.get("s", "0"), self._general).of_iso(stored)
        if kind == "e":
            return Faulty(stored, "holds a spreadsheet error")
        return stored in _TRUE if kind == "b" else unescaped(stored)

    def _read_formats(self, part: str, from_1904: bool) -> dict[str, CellFormat]:
        """By the number of each style."""
        codes = {one.get("numFmtId"): one.get("formatCode") for one in self._archive.children(part, "numFmts")}
        ids = [style.get("numFmtId", "0") for style in self._archive.children(part, "cellXfs")]
        formats = {id: CellFormat(codes.get(id) or built_in_format(int(id)), from_1904=from_1904) for id in set(ids)}
        return {str(number): formats[id] for number, id in enumerate(ids)}

    @contextmanager
    def _damage_explained(self) -> Iterator[None]:
        try:
            yield
        except (RowgateError, MemoryError):
            raise
        except Exception as error:  # a damaged file raises a dozen classes
            if is_store_failure(error):
                raise
            problem = "it is not an xlsx workbook, or is cut off or damaged. Save it again, or check `format`."
            raise self._file.error(problem) from None


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


@cache
def _position(letters: str) -> int:
    return int(column_index_from_string(letters)) - 1


def _text(holder: Element) -> str:
    """The plain text, or its runs joined. A phonetic guide is no part of it."""
    if len(holder) == 1 and not len(holder[0]):
        return unescaped(holder[0].text or "")
    pieces = (piece for child in holder if local_name(child.tag) != "rPh" for piece in child.iter())
    return unescaped("".join(piece.text or "" for piece in pieces if local_name(piece.tag) == "t"))
