"""Reading a workbook that came back: which cells someone has changed."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO, NamedTuple
from zipfile import BadZipFile, ZipFile

from rowgate import limits
from rowgate.config.files import FileOptions
from rowgate.files.file import File
from rowgate.files.sheets import SheetRow, Sheets, is_blank
from rowgate.quarantine.editing.typed_values import is_untouched
from rowgate.quarantine.workbook.originals import FORMAT, REFERENCE, SHEET, Original, Originals

_HEADER_ROWS = 20
_START_OVER = "Make the corrections in the workbook that rowgate gave."
# The heading counts too: a copy without the hidden sheet must be refused, never taken for a whole new source.
_SIGNS = {"xl/workbook.xml": SHEET, "xl/sharedStrings.xml": REFERENCE, "xl/worksheets/sheet1.xml": REFERENCE}


class ReturnedRow(NamedTuple):
    line: int
    reference: str
    original: Original
    changed: dict[str, Any]  # by column


class ReturnedWorkbook(NamedTuple):
    name: str
    originals: Originals
    rows: list[ReturnedRow]
    run_id: str | None  # of the run that wrote one of format 1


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


def read_returned(stream: BinaryIO, name: str, pipeline: str) -> ReturnedWorkbook:
    file = File(stream, name, FileOptions.model_construct())
    with file.seekable() as seekable:
        sheets = Sheets(file, seekable)
        originals, seen = _originals(file, sheets, pipeline), dict[str, int]()
        rows = [row for table in _tables(file, sheets) for row in _rows(file, originals, seen, *table)]
        return ReturnedWorkbook(name, originals, rows, _run_id(sheets))


def _run_id(sheets: Sheets) -> str | None:
    rows = sheets.rows("Read me") if "Read me" in sheets.names else ()
    advice = "\n".join(str(cell) for row in rows for cell in row.values)
    return advice.partition("\nRun: ")[2].partition("\n")[0] or None


def _originals(file: File, sheets: Sheets, pipeline: str) -> Originals:
    if SHEET not in sheets.names:
        raise file.error(f'it has no hidden sheet "{SHEET}", which says what was changed. {_START_OVER}')
    originals = Originals.from_cells(row.values[0] for row in sheets.rows(SHEET))
    if originals is None:
        raise file.error(f'its hidden sheet "{SHEET}" was changed. {_START_OVER}')
    if originals.format > FORMAT:
        raise file.error("it was written by a newer rowgate. Upgrade this one.")
    if originals.pipeline != pipeline:
        raise file.error(
            f'these rows were rejected by "{originals.pipeline}", not "{pipeline}". Give it to that pipeline.'
        )
    if originals.is_masked:
        raise file.error("an earlier release wrote it with its private values masked. Download the workbook anew.")
    return originals


def _tables(file: File, sheets: Sheets) -> Iterator[tuple[SheetRow, Iterator[SheetRow]]]:
    """The headings and the rows below them, whatever the sheets are now called."""
    found = False
    for name in sheets.visible:
        rows = sheets.rows(name)
        if header := next((row for row in islice(rows, _HEADER_ROWS) if REFERENCE in row.values), None):
            found = True
            yield header, rows
    if not found:
        raise file.error(f'no sheet has the column "{REFERENCE}", which says which row is which. {_START_OVER}')


def _rows(
    file: File, originals: Originals, seen: dict[str, int], header: SheetRow, rows: Iterator[SheetRow]
) -> Iterator[ReturnedRow]:
    at_reference, positions = _position(file, header, REFERENCE), dict[str, dict[str, int]]()
    for line, cells in rows:
        cells += [None] * (len(header.values) - len(cells))
        if is_blank(cells[at_reference]):
            raise file.error(
                f'this row has no "{REFERENCE}". Only rejected rows can be sent back: add new ones to the source.', line
            )
        reference = str(cells[at_reference]).strip()
        if (original := originals.rows.get(reference)) is None:
            raise file.error(
                f'this row\'s "{REFERENCE}" is not from this workbook. Restore it, or delete the row.', line
            )
        if reference in seen:
            raise file.error(f'this row has the same "{REFERENCE}" as row {seen[reference]}. Delete one of them.', line)
        seen[reference] = line
        if original.table not in positions:
            headings = originals.tables.get(original.table, originals.headings)
            positions[original.table] = {name: _position(file, header, heading) for name, heading in headings.items()}
        given = ((name, cells[at]) for name, at in positions[original.table].items())
        changed = {name: cell for name, cell in given if not is_untouched(cell, original.values.get(name))}
        yield ReturnedRow(line, reference, original, changed)


def _position(file: File, header: SheetRow, heading: str) -> int:
    if (count := header.values.count(heading)) != 1:
        problem = "is there twice. Rename one" if count else "is gone or renamed. Put it back"
        raise file.error(f'the column "{heading}" {problem}.', header.number)
    return header.values.index(heading)
