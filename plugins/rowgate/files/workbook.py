"""xlsx: the table on one sheet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from openpyxl.utils import get_column_letter

from rowgate import limits
from rowgate.data import Chunk, Column, Rows
from rowgate.errors import suggest
from rowgate.files.cells import Faulty
from rowgate.files.file import BLOCK_BYTES, File, Unparsed, chunk_rows, make_chunk
from rowgate.files.header import REPEATED_HEADER, UnsureSheetError, count_wanted, fold, locate_table
from rowgate.files.sheets import SheetRow, Sheets
from rowgate.files.titles import SEARCHED_ROWS, Row
from rowgate.lazy import pl


def read(file: File) -> Iterator[Chunk]:
    with file.seekable(limits.WORKBOOK_BYTES) as stream:
        sheets = Sheets(file, stream)
        rows = sheets.rows(_choose_sheet(file, sheets))
        head = list(islice(rows, SEARCHED_ROWS))
        header, columns = locate_table(file, _as_text(file, head))
        body = (row for row in chain(head, rows) if row.number > header.line)
        yield from _SheetBody(file, header.cells, columns).chunks(body)


def _choose_sheet(file: File, sheets: Sheets) -> str:
    if (stated := file.options.sheet) is not None:
        for name in sheets.names:
            if fold(name) == fold(stated):
                return name
        raise file.error(f'`sheet`: the workbook has no sheet "{stated}". {suggest(stated, sheets.names)}')
    if len(sheets.visible) == 1:
        return sheets.visible[0]
    held = {}  # for each sheet that is not empty, the most wanted columns in one of its rows
    for name in sheets.visible:
        if head := list(islice(sheets.rows(name), SEARCHED_ROWS)):
            held[name] = max(count_wanted(file, row.cells) for row in _as_text(file, head))
    if not held:
        raise file.error("the workbook is empty: it has no header row.")
    likeliest = [name for name in held if held[name] == max(held.values())]
    if len(likeliest) > 1:
        advice = f"Set `sheet` to one of: {', '.join(likeliest)}."
        error = UnsureSheetError(f"{file.name}: several sheets could hold the rows. {advice}")
        error.sheets = likeliest
        raise error
    return likeliest[0]


def _size(file: File, row: SheetRow) -> int:
    """Cells share their texts, so a row may be far larger than it is in the file."""
    if (size := sum([len(value) for value in row.values if type(value) is str])) > limits.RECORD_BYTES:
        raise file.too_large(row.number)
    return size


def _as_text(file: File, rows: Iterable[SheetRow]) -> Iterator[Row]:
    for row in rows:
        _size(file, row)
        yield Row(row.number, list(map(_text, row.values)))


def _text(value: Any) -> str:
    return "" if value is None else value.text if isinstance(value, Faulty) else str(value)


class _SheetBody:
    """The rows below the header."""

    def __init__(self, file: File, header: Sequence[str], columns: dict[str, int]) -> None:
        self._file = file
        self._header = [cell.strip() or None for cell in header]
        self._columns = columns
        self._read = {position: name for name, position in columns.items() if file.reads(name)}

    def chunks(self, rows: Iterable[SheetRow]) -> Iterator[Chunk]:
        batch: list[SheetRow] = []
        size, most = 0, chunk_rows(len(self._header))
        for row in rows:
            if len(batch) == most or size > BLOCK_BYTES:
                yield self._chunk(batch)
                batch, size = [], 0
            batch.append(row)
            size += _size(self._file, row) + 8 * len(row.values)
        yield self._chunk(batch)

    def _chunk(self, rows: Sequence[SheetRow]) -> Chunk:
        width, trim = len(self._header), str.strip if self._file.options.trim else str
        transposed = islice(zip_longest([None] * width, *(row.values for row in rows)), width)
        cells = [
            [trim(value) or None if type(value) is str else value for value in column[1:]] for column in transposed
        ]
        problems = {
            at: f"The row has a value in column {get_column_letter(len(row.values))}, which has no header."
            for at, row in enumerate(rows)
            if len(row.values) > width
        }
        for position, column in enumerate(cells):
            for at, cell in enumerate(column) if Faulty in map(type, column) else ():
                if isinstance(cell, Faulty):
                    column[at] = cell.text
                    if position in self._read and cell.text not in self._file.options.nulls:
                        advice = "Open the workbook, correct it and save it."
                        problems.setdefault(at, f"The {self._read[position]} cell {cell.problem}. {advice}")
        for at, value in enumerate(cells[-1]):
            if value == self._header[-1] and [column[at] for column in cells] == self._header:
                problems.setdefault(at, REPEATED_HEADER)
        unparsed = {
            at: Unparsed("\t".join(map(_text, rows[at].values)), problem, has_cells=True)
            for at, problem in problems.items()
        }
        columns = {name: Column.from_python(cells[position]) for name, position in self._columns.items()}
        lines = pl.Series([row.number for row in rows], dtype=pl.Int64)
        reading = self._file.reading("cell")._replace(workbook=True)
        return make_chunk(Rows(columns, len(rows)), reading, lines, unparsed)
