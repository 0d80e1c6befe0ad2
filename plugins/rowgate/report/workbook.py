"""rejected.xlsx: the rejected rows with their bad cells marked, to be corrected and sent back."""

import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rowgate import storage
from rowgate.report import originals
from rowgate.report.cells import shown_json, text_of
from rowgate.report.findings import RAW, Reject, message_key
from rowgate.report.masking import mask_message, origins
from rowgate.report.narrative import Report
from rowgate.report.originals import Original, Originals, Standing, cell_text, shown_text
from rowgate.staging.summary import EVERY_COLUMN

WORKBOOK = "rejected.xlsx"
MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
FILE_COLUMN = "_file"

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
    "place": {"valign": "top", "align": "left", "font_color": "#5B6577"},
    "aside": _TEXT | {"font_color": "#5B6577"},
    "reasons": _TEXT | {"text_wrap": True, "font_color": "#9C0006"},
    "title": _TEXT | {"bold": True, "font_size": 12},
    "paragraph": _TEXT | {"text_wrap": True},
}


class _Row(NamedTuple):
    reject: Reject
    reference: str
    original: Original
    reasons: list[str]
    bad: set[str]


def workbook_content(report: Report) -> bytes:
    """The workbook of a run that has rejected rows, written now if the run left it out."""
    path: Path = report.folder.path / WORKBOOK
    with storage.explained(path):
        return path.read_bytes() if path.exists() else write_workbook(report)


def write_workbook(report: Report) -> bytes:
    import xlsxwriter

    rows, exposure = list(_rows(report)), report.summary.exposure
    typed = (layout.types for layout in report.findings.layouts.values())
    names = [name for name in dict.fromkeys(chain(exposure.shown, *typed)) if name not in (EVERY_COLUMN, FILE_COLUMN)]
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        title = f"First {len(rows):,} of {report.findings.rejected:,}" if report.cut else "Rejected rows"
        headings = _write_rows(book.add_worksheet(title), styles, rows, names)
        _write_advice(book.add_worksheet("Read me"), styles, report)
        kept = Originals(
            pipeline=report.summary.pipeline,
            is_masked=bool(exposure.masked),
            is_of_failed_run=not report.can_be_sent_back,
            headings=headings,
            layouts=report.findings.layouts,
            rows={} if exposure.masked else {row.reference: row.original for row in rows},
        )
        hidden = book.add_worksheet(originals.SHEET)
        for number, text in enumerate(kept.to_cells()):
            hidden.write_string(number, 0, text)
        hidden.hide()
    report.folder.save(WORKBOOK, content.getvalue())
    return content.getvalue()


def _rows(report: Report) -> Iterator[_Row]:
    findings, exposure = report.findings, report.summary.exposure
    rules, binary, layout = defaultdict(list), defaultdict(list), 0
    for key, rule in findings.rules:
        rules[key].append(rule)
    for name, positions in findings.binary.items():
        for position in positions:
            binary[position].append(name)
    for position, reject in enumerate(_first_rejects(report)):
        layout = position if position in findings.layouts else layout
        values = shown_json(reject, exposure)
        raw = text_of(values.pop(RAW)) if reject.is_unparsed else None
        reasons, bad, standing = [], set[str](), []
        for field, messages in reject.errors.items():
            columns = origins(reject.step, field, exposure)
            bad.update(columns)
            for message in messages:
                broken = rules[message_key(message)]
                masked = (mask_message(rule, message, exposure) for rule in broken)
                reasons.append(next((other for other in masked if other != message), message))
                if "unique" in broken or raw is not None:
                    standing.append(Standing(field, "unique" if raw is None else "parse", message, columns))
        original = Original(layout, _source_file(reject), values, binary[position], raw, standing)
        yield _Row(reject, "" if exposure.masked else _reference(report, reject), original, reasons, bad)


def _first_rejects(report: Report) -> Iterator[Reject]:
    with storage.explained(report.folder.rejects), report.folder.rejects.open("rb") as lines:
        yield from map(msgspec.json.Decoder(Reject).decode, islice(lines, report.findings.kept))


def _source_file(reject: Reject) -> str | None:
    """What `$._file` gave. For a row that was sent back, `file` is only the workbook."""
    if FILE_COLUMN in reject.item:
        return text_of(bytes(reject.item[FILE_COLUMN]).decode())
    return reject.file.rpartition("/")[2] if reject.file and not reject.reference else None


def _reference(report: Report, reject: Reject) -> str:
    """The same in every workbook that holds this row, so that no two of them can load it twice."""
    if reject.reference:
        return reject.reference
    run = report.summary
    # The order of a JSON record's members depends on the batch that it came in.
    identity = run.window, reject.file, run.files.get(reject.file or ""), reject.row, sorted(reject.item.items())
    return "r" + hashlib.blake2b(msgspec.json.encode(identity), digest_size=10).hexdigest()


def _write_rows(sheet: Any, styles: dict[str, Any], rows: list[_Row], names: list[str]) -> dict[str, str]:
    """Gives the heading that each column got."""
    headings = _Headings(sheet, styles, names)
    has_lines = any(row.reject.line not in (None, 1) for row in rows)
    at_place = headings.add_own("Line" if has_lines else "Row", 9, "place")
    at_reasons = headings.add_own("What is wrong", _REASONS_WIDTH, "reasons")
    at_value = {name: headings.add(name, _width(name, rows)) for name in names}
    has_raw, has_files = any(row.original.raw for row in rows), any(row.reject.file for row in rows)
    at_raw = headings.add_own("Text as read", 50, "aside") if has_raw else None
    at_file = headings.add_own("File", 22, "aside") if has_files else None
    at_reference = headings.add_own(originals.REFERENCE, 24, "aside") if rows[0].reference else None
    for number, row in enumerate(rows, 1):
        sheet.write_number(number, at_place, (has_lines and row.reject.line) or row.reject.row, styles["place"])
        _write_wrapped(sheet, number, at_reasons, "\n".join(row.reasons), _REASONS_WIDTH, styles["reasons"])
        for name in (row.original.values.keys() | row.bad) & at_value.keys():
            json, mark = row.original.values.get(name), "wrong " if name in row.bad else ""
            if json and _SHORT_INTEGER.fullmatch(json):
                sheet.write_number(number, at_value[name], int(json), styles[f"{mark}number"])
            elif text := shown_text(json):
                sheet.write_string(number, at_value[name], text, styles[f"{mark}text"])
            elif mark:
                sheet.write_blank(number, at_value[name], None, styles["wrong text"])
        for at, aside in ((at_raw, row.original.raw), (at_file, row.reject.file), (at_reference, row.reference)):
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


def _width(name: str, rows: list[_Row]) -> int:
    return min(40, max(len(name) + 4, 10, *(len(row.original.values.get(name, "")) + 1 for row in rows[:200])))


def _write_advice(sheet: Any, styles: dict[str, Any], report: Report) -> None:
    if report.can_be_sent_back:
        advice = [
            '1. On the first sheet, correct the red cells. "What is wrong" says why each row was rejected.',
            f'2. You may sort the rows, and delete those that should not be loaded. Keep the "{originals.REFERENCE}" '
            "column and the headings as they are, and add no rows.",
            "3. Save the workbook as .xlsx and send it to whoever runs the pipeline, who loads it with:",
            f"rowgate run {report.summary.pipeline} --file {WORKBOOK}",
            "The rows are checked again, and each one is loaded once, however often it is sent.",
        ]
    elif report.summary.exposure.masked:
        advice = ["Private values are hidden, so this workbook cannot be sent back. Correct the rows in the source."]
    else:
        advice = ["The good rows were not loaded either. Correct these in the source, then run the pipeline again."]
    facts = "\n".join(f"{name}: {fact}" for name, fact in report.facts.items())
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, _ADVICE_WIDTH)
    sheet.write_string(0, 0, cell_text(report.subject), styles["title"])
    for number, paragraph in enumerate(filter(None, [report.cut, *advice, facts]), 1):
        _write_wrapped(sheet, 2 * number, 0, paragraph, _ADVICE_WIDTH, styles["paragraph"])


def _write_wrapped(sheet: Any, row: int, column: int, text: str, width: int, style: Any) -> None:
    """Not every program makes a row as high as its text."""
    sheet.write_string(row, column, cell_text(text), style)
    if (lines := sum(len(line) // width + 1 for line in text.split("\n"))) > 1:
        sheet.set_row(row, 15 * min(lines, 12))
