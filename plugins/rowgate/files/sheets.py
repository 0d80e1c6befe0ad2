"""The sheets of an xlsx workbook, as rows of values."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice, repeat
from typing import Any, BinaryIO, NamedTuple

import openpyxl
from openpyxl.utils import column_index_from_string

from rowgate.errors import RowgateError
from rowgate.files.archive import survey
from rowgate.files.cells import Faulty, cell_value
from rowgate.files.file import File, is_store_failure

_LAST_ROW, _LAST_COLUMN = 1_048_576, 16_384


class SheetRow(NamedTuple):
    number: int
    values: list[Any]  # as `cell_value` gives them, up to the last that is not blank


class Sheets:
    """A workbook, checked against the limits. It needs no closing: the stream is its only resource."""

    def __init__(self, file: File, stream: BinaryIO) -> None:
        self._file = file
        self._stream = stream
        with self._damage_explained():
            self._survey = survey(file, stream)
            self._values = self._open(data_only=True)
        self.names: list[str] = [sheet.title for sheet in self._values.worksheets]
        self.visible: list[str] = [sheet.title for sheet in self._values.worksheets if sheet.sheet_state == "visible"]

    def rows(self, name: str) -> Iterator[SheetRow]:
        """The rows that are not empty. A cell merged down a column gives its value to each row that it covers."""
        starts: dict[int, list[tuple[int, int]]] = {}
        merged: dict[int, tuple[int, Any]] = {}  # for a column's position, the last row covered and the value
        with self._damage_explained():
            for (first, letters), last in self._survey.merges.get(self._values[name]._worksheet_path, {}).items():
                starts.setdefault(first, []).append((column_index_from_string(letters) - 1, last))
            for number, values in enumerate(self._all_rows(name), 1):
                if number > _LAST_ROW:
                    raise ValueError("more rows than a sheet can have")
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

    def _all_rows(self, name: str) -> Iterator[list[Any]]:
        formulas = _cells(self._formulas[name]) if self._survey.has_formulas else repeat(())
        for cells, written in zip(_cells(self._values[name]), formulas, strict=False):
            if len(cells) > _LAST_COLUMN:
                raise self._file.too_wide(None)
            values = list(map(cell_value, cells))
            for position, formula in enumerate(written):
                if formula.data_type == "f" and self._is_uncalculated(cells[position]):
                    text = formula.value if isinstance(formula.value, str) else "="
                    values[position] = Faulty(text, "holds a formula that was never calculated")
            yield values

    def _is_uncalculated(self, cell: Any) -> bool:
        if cell.value is None:
            return bool(cell.data_type != "str")  # a formula may give the empty text
        return self._survey.was_never_calculated and cell.data_type == "n" and cell.value == 0

    @cached_property
    def _formulas(self) -> Any:
        return self._open(data_only=False)

    def _open(self, *, data_only: bool) -> Any:
        with _quietly():
            return openpyxl.load_workbook(self._stream, read_only=True, data_only=data_only, keep_links=False)

    @contextmanager
    def _damage_explained(self) -> Iterator[None]:
        try:
            yield
        except (RowgateError, MemoryError):
            raise
        except Exception as error:  # openpyxl and zipfile raise a dozen classes at a damaged file
            if is_store_failure(error):
                raise
            problem = "it is not an xlsx workbook, or is cut off or damaged. Save it again, or check `format`."
            raise self._file.error(problem) from None


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # the stored ones are often wrong, and would cut rows off
    rows = sheet.iter_rows()
    while True:
        with _quietly():
            some = list(islice(rows, 100))
        if not some:
            return
        yield from some


def _quietly() -> warnings.catch_warnings[None]:
    """openpyxl warns of features that only saving would lose, and quotes cells."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)
