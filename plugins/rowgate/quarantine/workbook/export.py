"""rejected.xlsx: rows of the quarantine with their bad cells marked, to be corrected and sent back."""

import io
import re
from datetime import UTC, datetime
from itertools import groupby, islice
from typing import Any

from rowgate.data.values import to_json
from rowgate.errors import RowgateError
from rowgate.quarantine.editing.cell_text import cell_text, shown_text
from rowgate.quarantine.editing.editor import QuarantineEditor, Selection
from rowgate.quarantine.editing.listing import ListedRow
from rowgate.quarantine.workbook import originals
from rowgate.quarantine.workbook.originals import Original, Originals
from rowgate.report.attachment import Attachment

_SHEET_ROWS = 1_048_575
_SHORT_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,10}")  # longer ones would be shown as 1.2E+11
_REASONS_WIDTH, _ADVICE_WIDTH = 48, 110
_TEXT = {"num_format": "@", "valign": "top"}
_WRONG = {"bg_color": "#FFD9D6", "font_color": "#9C0006"}
_STYLES: dict[str, dict[str, Any]] = {
    "heading": _TEXT | {"bold": True, "bg_color": "#1B2230", "font_color": "#FFFFFF"},
    "text": _TEXT,
    "wrong text": _TEXT | _WRONG,
    "number": {"valign": "top"},
    "wrong number": {"valign": "top"} | _WRONG,
    "aside": _TEXT | {"font_color": "#5B6577"},
    "reasons": _TEXT | {"text_wrap": True, "font_color": "#9C0006"},
    "title": _TEXT | {"bold": True, "font_size": 12},
    "paragraph": _TEXT | {"text_wrap": True},
}


def write_workbook(
    editor: QuarantineEditor, selection: Selection, left_out: int = 0, most_bytes: float = float("inf")
) -> Attachment:
    """`left_out` is how many more rows there are than the editor's `most_rows` lets it see."""
    import xlsxwriter

    chosen = editor.select(selection)
    total = left_out + sum(map(len, chosen.values()))
    if total - left_out > _SHEET_ROWS:
        raise RowgateError(f"a sheet holds {_SHEET_ROWS:,} rows, and there are {total:,}. Choose some by searching.")
    written, kept, size = datetime.now(UTC), list[tuple[ListedRow, Original]](), 0
    for row in editor.rows(chosen):
        values = {name: to_json(value) for name, value in row.item.items()}
        if (size := size + sum(map(len, values.values())) + len(row.raw or "") + 100) > most_bytes and kept:
            break
        kept.append((row, Original(values=values, table=row.table, serial=row.serial, since=row.since)))
    content, pipeline = io.BytesIO(), editor.store.pipeline
    hidden = Originals(pipeline=pipeline, written=written)
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        for number, (table, own) in enumerate(groupby(kept, key=lambda pair: pair[0].table), 1):
            title = f"First {len(kept):,} of {total:,}" if len(kept) < total else "Rejected rows"
            title = f"{number} {re.sub(r'[^0-9A-Za-z_ -]', '_', table)}"[:31] if len(editor.exposures) > 1 else title
            referred = {f"r{len(hidden.rows) + at}": pair for at, pair in enumerate(own, 1)}
            hidden.tables[table] = _write_rows(
                book.add_worksheet(title), styles, referred, editor.listings[table].columns
            )
            hidden.rows.update((reference, original) for reference, (_, original) in referred.items())
        if not kept:
            _write_rows(book.add_worksheet("Rejected rows"), styles, {}, [])
        _write_advice(book.add_worksheet("Read me"), styles, hidden, total)
        sheet = book.add_worksheet(originals.SHEET)
        for number, text in enumerate(hidden.to_cells()):
            sheet.write_string(number, 0, text)
        sheet.hide()
    return Attachment(content.getvalue(), len(kept), total)


def _write_rows(
    sheet: Any, styles: dict[str, Any], rows: dict[str, tuple[ListedRow, Original]], names: list[str]
) -> dict[str, str]:
    """Gives the heading that each column got."""
    headings, listed = _Headings(sheet, styles, names), [row for row, _ in rows.values()]
    at_id = headings.add_own("Row", 12, "aside")
    at_reasons = headings.add_own("What is wrong", _REASONS_WIDTH, "reasons")
    first = [original for _, original in islice(rows.values(), 200)]
    at_value = {name: headings.add(name, _width(name, first)) for name in names}
    at_raw = headings.add_own("Text as read", 50, "aside") if any(row.raw for row in listed) else None
    at_file = headings.add_own("File", 22, "aside") if any(row.file for row in listed) else None
    at_reference = headings.add_own(originals.REFERENCE, 18, "aside")
    for number, (reference, (row, original)) in enumerate(rows.items(), 1):
        reasons = "\n".join(reason.message for reason in row.reasons) or "Corrected: the next run loads it."
        _write_wrapped(sheet, number, at_reasons, reasons, _REASONS_WIDTH, styles["reasons"])
        for name in original.values.keys() | (bad := row.bad):
            json, mark = original.values.get(name), "wrong " if name in bad else ""
            if json and _SHORT_INTEGER.fullmatch(json):
                sheet.write_number(number, at_value[name], int(json), styles[f"{mark}number"])
            elif text := shown_text(json):
                sheet.write_string(number, at_value[name], text, styles[f"{mark}text"])
            elif mark:
                sheet.write_blank(number, at_value[name], None, styles["wrong text"])
        place = f"{row.file}:{row.line}" if row.line not in (None, 1) else row.file
        for at, aside in ((at_id, row.id), (at_raw, row.raw), (at_file, row.file and place), (at_reference, reference)):
            if aside:
                sheet.write_string(number, at, cell_text(aside), styles["aside"])
    sheet.freeze_panes(1, at_reasons + 1)
    sheet.autofilter(0, 0, len(rows), headings.count - 1)
    sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
    return headings.of_columns


class _Headings:
    """Writes the first row. No two headings are alike, and the source's columns have first choice."""

    def __init__(self, sheet: Any, styles: dict[str, Any], names: list[str]) -> None:
        self._sheet = sheet
        self._styles = styles
        self._taken = {originals.REFERENCE}
        self.of_columns = {name: self._free(cell_text(name).strip() or "(no name)") for name in names}
        self.count = 0

    def add(self, name: str, width: int) -> int:
        return self._write(self.of_columns[name], width, "text")

    def add_own(self, heading: str, width: int, style: str) -> int:
        return self._write(heading if heading == originals.REFERENCE else self._free(heading), width, style)

    def _free(self, heading: str) -> str:
        while heading in self._taken:
            heading += "*"
        self._taken.add(heading)
        return heading

    def _write(self, heading: str, width: int, style: str) -> int:
        self._sheet.set_column(self.count, self.count, width, self._styles[style])
        self._sheet.write_string(0, self.count, heading, self._styles["heading"])
        self.count += 1
        return self.count - 1


def _width(name: str, rows: list[Original]) -> int:
    return min(40, max(len(name) + 4, 10, *(len(row.values.get(name, "")) + 1 for row in rows)))


def _write_advice(sheet: Any, styles: dict[str, Any], hidden: Originals, total: int) -> None:
    cut = (
        f"This workbook is cut: it holds the first {len(hidden.rows):,} of {total:,} rows. The Quarantine tab has all."
    )
    advice = [
        *([cut] if len(hidden.rows) < total else []),
        '1. Correct the red cells. "What is wrong" says why each row was rejected. Type over ••• to replace a hidden '
        "value, or leave it to keep that value.",
        f'2. You may sort the rows and delete some. Keep the "{originals.REFERENCE}" column and the headings as they '
        "are, and add no rows.",
        "3. Save the workbook as .xlsx. Upload it in the pipeline's Quarantine tab in Airflow, or send it to whoever "
        "runs the pipeline, who loads it with:",
        f"rowgate run {hidden.pipeline} --file rejected.xlsx",
        "Only the cells that you change count. A cell that has changed elsewhere since this workbook was written is "
        "left as it is there.",
    ]
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, _ADVICE_WIDTH)
    sheet.write_string(0, 0, cell_text(f"{hidden.pipeline}, {hidden.written:%Y-%m-%d %H:%M} UTC"), styles["title"])
    for number, paragraph in enumerate(advice, 1):
        _write_wrapped(sheet, 2 * number, 0, paragraph, _ADVICE_WIDTH, styles["paragraph"])


def _write_wrapped(sheet: Any, row: int, column: int, text: str, width: int, style: Any) -> None:
    """Not every program makes a row as high as its text."""
    sheet.write_string(row, column, cell_text(text), style)
    if (lines := sum(len(line) // width + 1 for line in text.split("\n"))) > 1:
        sheet.set_row(row, 15 * min(lines, 12))
