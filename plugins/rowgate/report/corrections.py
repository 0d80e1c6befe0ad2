"""A corrected rejected.xlsx, read back as the rows that its source gave."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any, BinaryIO, NamedTuple
from zipfile import BadZipFile, ZipFile

from rowgate import limits
from rowgate.config.files import FileOptions
from rowgate.data import MISSING, Chunk, Column, Rows, types
from rowgate.files.file import File, chunk_rows
from rowgate.files.sheets import SheetRow, Sheets, is_blank
from rowgate.lazy import pl
from rowgate.report.edits import BadCellError, is_untouched, original_value, typed_value
from rowgate.report.originals import FORMAT, REFERENCE, SHEET, Original, Originals, Standing
from rowgate.report.workbook import FILE_COLUMN

_HEADER_ROWS = 20
_START_OVER = "Make the corrections in the workbook that the report gave."
# The heading counts too: a copy without the hidden sheet must be refused, never taken for a whole new source.
_SIGNS = {"xl/workbook.xml": SHEET, "xl/sharedStrings.xml": REFERENCE, "xl/worksheets/sheet1.xml": REFERENCE}


class _Corrected(NamedTuple):
    line: int
    reference: str
    original: Original
    values: dict[str, Any]
    standing: list[Standing]


def is_corrections(stream: BinaryIO) -> bool:
    """Whether a workbook is one that a report gave out. The stream is left at its start."""
    try:
        with ZipFile(stream) as archive:
            return any(_holds(archive, part, sign) for part, sign in _SIGNS.items() if part in archive.namelist())
    except (BadZipFile, EOFError, RuntimeError, zlib.error):
        return False  # the reader of ordinary workbooks says what is wrong with it
    finally:
        stream.seek(0)


def _holds(archive: ZipFile, part: str, sign: str) -> bool:
    with archive.open(part) as content:
        return sign.encode() in content.read(limits.MB)


def read_corrections(stream: BinaryIO, name: str, pipeline: str, *, adds_rows: bool = False) -> Iterator[Chunk]:
    """The workbook's rows in their present order. Those that came from a file have its name as `_file`."""
    file = File(stream, name, FileOptions.model_construct())
    with file.seekable() as seekable:
        sheets = Sheets(file, seekable)
        originals = _originals(file, sheets, pipeline)
        if originals.is_of_failed_run and adds_rows:
            raise file.error(
                "its run loaded nothing, and running that again would append these rows a second time. "
                "Correct them in the source instead."
            )
        rows = _corrected_rows(file, originals, *_find_table(file, sheets))
        for _, alike in groupby(rows, key=lambda row: row.original.layout):
            while batch := list(islice(alike, chunk_rows(len(originals.headings)))):
                yield _chunk(name, originals, batch)


def _originals(file: File, sheets: Sheets, pipeline: str) -> Originals:
    if SHEET not in sheets.names:
        raise file.error(f'these are rejected rows, but their hidden sheet "{SHEET}" is gone. {_START_OVER}')
    originals = Originals.from_cells(row.values[0] for row in sheets.rows(SHEET))
    if originals is None:
        raise file.error(f'its hidden sheet "{SHEET}" was changed. {_START_OVER}')
    if originals.format > FORMAT:
        raise file.error("it was written by a newer rowgate. Upgrade this one.")
    if originals.pipeline != pipeline:
        raise file.error(f'these rows were rejected by "{originals.pipeline}", not "{pipeline}". Run that pipeline.')
    if originals.is_masked:
        raise file.error("its private values are masked, so it cannot be loaded. Correct the rows in the source.")
    return originals


def _find_table(file: File, sheets: Sheets) -> tuple[SheetRow, Iterator[SheetRow]]:
    """The headings and the rows below them, whatever the sheet is now called."""
    tables = {}
    for name in sheets.visible:
        rows = sheets.rows(name)
        if header := next((row for row in islice(rows, _HEADER_ROWS) if REFERENCE in row.values), None):
            tables[name] = header, rows
    if not tables:
        raise file.error(f'no sheet has the column "{REFERENCE}", which says which row is which. {_START_OVER}')
    if len(tables) > 1:
        raise file.error(f"the rejected rows are on several sheets: {', '.join(tables)}. Keep one of them.")
    return next(iter(tables.values()))


def _corrected_rows(
    file: File, originals: Originals, header: SheetRow, rows: Iterator[SheetRow]
) -> Iterator[_Corrected]:
    at_reference = _position(file, header, REFERENCE)
    positions = {name: _position(file, header, heading) for name, heading in originals.headings.items()}
    seen: dict[str, int] = {}
    for line, cells in rows:
        cells += [None] * (len(header.values) - len(cells))
        if is_blank(cells[at_reference]):
            raise file.error(
                f'this row has no "{REFERENCE}". Only rejected rows can be sent back: add new ones to the source.', line
            )
        reference = str(cells[at_reference]).strip()
        if reference not in originals.rows:
            raise file.error(
                f'this row\'s "{REFERENCE}" is not from this workbook. Restore it, or delete the row.', line
            )
        if (first := seen.setdefault(reference, line)) != line:
            raise file.error(f'this row has the same "{REFERENCE}" as row {first}. Delete one of them.', line)
        yield _correct(file, originals, line, reference, {name: cells[at] for name, at in positions.items()})


def _position(file: File, header: SheetRow, heading: str) -> int:
    if (count := header.values.count(heading)) != 1:
        problem = "is there twice. Rename one" if count else "is gone or renamed. Put it back"
        raise file.error(f'the column "{heading}" {problem}.', header.number)
    return header.values.index(heading)


def _correct(file: File, originals: Originals, line: int, reference: str, cells: dict[str, Any]) -> _Corrected:
    original = originals.rows[reference]
    layout, values, edited = originals.layouts[original.layout], {}, set()
    for name, cell in cells.items():
        json = original.values.get(name, None if original.raw is None else "null")
        values[name] = original_value(json, is_binary=name in original.binary)
        if not is_untouched(cell, json):
            edited.add(name)
            try:
                values[name] = typed_value(cell, layout.types.get(name, types.UNKNOWN), values[name], layout.reading)
            except BadCellError as problem:
                raise file.error(f'the "{name}" cell {problem}. Correct it and save the workbook.', line) from None
    standing = [
        failure
        for failure in original.standing
        if edited.isdisjoint((cells.keys() & failure.columns if original.raw is None else None) or cells)
    ]
    return _Corrected(line, reference, original, values, standing)


def _chunk(name: str, originals: Originals, rows: Sequence[_Corrected]) -> Chunk:
    layout = originals.layouts[rows[0].original.layout]
    columns = {
        column: Column.from_python([row.values[column] for row in rows], layout.types.get(column, types.UNKNOWN))
        for column in originals.headings
    }
    if any(row.original.file for row in rows):
        columns[FILE_COLUMN] = Column.from_python([row.original.file or MISSING for row in rows], types.TEXT)
    standing = [
        (index, row.original.raw, failure.message, failure.field, failure.rule)
        for index, row in enumerate(rows)
        for failure in row.standing
    ]
    schema = {"index": pl.UInt32} | dict.fromkeys(("raw", "message", "field", "rule"), pl.String)
    return Chunk(
        Rows(columns, len(rows)),
        layout.reading._replace(file=name),
        lines=pl.Series([row.line for row in rows], dtype=pl.Int64),
        unparsed=pl.DataFrame(standing, schema, orient="row") if standing else None,
        references=pl.Series([row.reference for row in rows]),
    )
