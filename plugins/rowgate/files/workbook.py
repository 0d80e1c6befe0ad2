"""xlsx: the table on one sheet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from openpyxl.utils import get_column_letter

from rowgate import limits
from rowgate.data import Chunk, Column, Rows
from rowgate.errors import suggest
from rowgate.files.cells import Faulty
from rowgate.files.file import BLOCK_BYTES, File, Unparsed, chunk_rows, make_chunk
from rowgate.files.header import REPEATED_HEADER, SEARCHED_ROWS, Row, count_wanted, fold, locate_table
from rowgate.files.sheets import SheetRow, Sheets
from rowgate.lazy import pl


def read(file: File) -> Iterator[Chunk]:
    with file.seekable(limits.WORKBOOK_BYTES) as stream:
        sheets = Sheets(file, stream)
        rows = _within_limit(file, sheets.rows(_choose_sheet(file, sheets)))
        head = list(islice(rows, SEARCHED_ROWS))
        header, columns = locate_table(file, _as_text(head))
        body = (row for row in chain(head, rows) if row.number > header.line)
        yield from _Body(file, header.cells, columns).chunks(body)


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
            held[name] = max(count_wanted(file, row.cells) for row in _as_text(head))
    if not held:
        raise file.error("the workbook is empty: it has no header row.")
    likeliest = [name for name in held if held[name] == max(held.values())]
    if len(likeliest) > 1:
        raise file.error(f"several sheets could hold the rows. Set `sheet` to one of: {', '.join(likeliest)}.")
    return likeliest[0]


def _within_limit(file: File, rows: Iterable[SheetRow]) -> Iterator[SheetRow]:
    """Cells share their texts, so a row may be far larger than it is in the file."""
    for row in rows:
        if _size(row) > limits.RECORD_BYTES:
            raise file.too_large(row.number)
        yield row


def _size(row: SheetRow) -> int:
    return sum(len(value) for value in row.values if isinstance(value, str))


def _as_text(rows: Iterable[SheetRow]) -> Iterator[Row]:
    return (Row(row.number, list(map(_text, row.values))) for row in rows)


def _text(value: Any) -> str:
    return "" if value is None else value.text if isinstance(value, Faulty) else str(value)


class _Body:
    """The rows below the header."""

    def __init__(self, file: File, header: Sequence[str], columns: dict[str, int]) -> None:
        self._file = file
        self._header = [cell.strip() or None for cell in header]
        self._columns = columns
        read = {*file.wanted, *file.optional} or columns
        self._read = {position: name for name, position in columns.items() if name in read}

    def chunks(self, rows: Iterable[SheetRow]) -> Iterator[Chunk]:
        batch: list[SheetRow] = []
        size, most = 0, chunk_rows(len(self._header))
        for row in rows:
            if len(batch) == most or size > BLOCK_BYTES:
                yield self._chunk(batch)
                batch, size = [], 0
            batch.append(row)
            size += _size(row) + 8 * len(row.values)
        yield self._chunk(batch)

    def _chunk(self, rows: Sequence[SheetRow]) -> Chunk:
        records, unparsed = [], {}
        for position, row in enumerate(rows):
            record = list(map(self._clean, row.values))
            if problem := REPEATED_HEADER if record == self._header else self._problem(row.values):
                unparsed[position] = Unparsed("\t".join(map(_text, row.values)), problem)
            records.append(record + [None] * (len(self._header) - len(record)))
        columns = {name: Column.from_python([record[at] for record in records]) for name, at in self._columns.items()}
        lines = pl.Series([row.number for row in rows], dtype=pl.Int64)
        reading = self._file.reading("cell")._replace(workbook=True)
        return make_chunk(Rows(columns, len(rows)), reading, lines, unparsed)

    def _clean(self, value: Any) -> Any:
        if isinstance(value, str):
            return (value.strip() if self._file.options.trim else value) or None
        return value.text if isinstance(value, Faulty) else value

    def _problem(self, values: Sequence[Any]) -> str | None:
        if len(values) > len(self._header):
            return f"The row has a value in column {get_column_letter(len(values))}, which has no header."
        for position, name in self._read.items():
            if position < len(values) and isinstance(cell := values[position], Faulty):
                return f"The {name} cell {cell.problem}. Open the workbook, correct it and save it."
        return None
