"""The workbook's hidden sheet: which row each one is, and what its cells held when it was written."""

import base64
import re
import zlib
from collections.abc import Iterable
from datetime import datetime

import msgspec

from rowgate import limits
from rowgate.report.cells import text_of, visible
from rowgate.report.findings import Layout

FORMAT = 2
SHEET = "rowgate originals"
REFERENCE = "rowgate reference"  # the heading of the column that ties a row to its original
CUT = "… [cut: too long for a cell]"
JOINER = "\u2060"

_CELL_UNITS = 32_000  # a cell holds 32,767 units of UTF-16
_MOST_BYTES = 128 * limits.MB
# Libraries take `_x0041_` for an escape and `<r>` for markup, each in its own way. An unseen joiner stops them.
_MISREAD = re.compile(r"(?<=_)(?=x[0-9A-Fa-f]{4}_)|(?<=x)(?=005F_)|(?<=^<)(?=r>)")


class Original(msgspec.Struct, frozen=True, array_like=True):
    """Format 1 had no quarantine to refer to, and holds the whole row instead."""

    layout: int = 0
    file: str | None = None
    values: dict[str, str] = {}  # as JSON
    binary: list[str] = []  # the columns whose JSON is the base64 of bytes
    raw: str | None = None  # of a record that could not be parsed
    standing: list[tuple[str, str, str, tuple[str, ...]]] = []  # field, rule, message and columns of a repeat
    table: str = ""
    serial: int = 0
    since: datetime | None = None


class Originals(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    pipeline: str
    written: datetime | None = None
    tables: dict[str, dict[str, str]] = {}  # the heading of each column
    rows: dict[str, Original] = {}  # by reference
    # Of format 1:
    is_masked: bool = False
    is_of_failed_run: bool = False
    headings: dict[str, str] = {}
    layouts: dict[int, Layout] = {}

    def to_cells(self) -> list[str]:
        text = base64.b64encode(zlib.compress(msgspec.json.encode(self), 1)).decode()
        return [f"#{text[start : start + _CELL_UNITS]}" for start in range(0, len(text), _CELL_UNITS)]

    @staticmethod
    def from_cells(cells: Iterable[object]) -> "Originals | None":
        """None if the cells were changed."""
        try:
            packed = base64.b64decode("".join(str(cell)[1:] for cell in cells))
            return msgspec.json.decode(zlib.decompressobj().decompress(packed, _MOST_BYTES), type=Originals)
        except (ValueError, zlib.error, msgspec.DecodeError):
            return None


def cell_text(text: str) -> str:
    """Text in a form that every spreadsheet program keeps as it is."""
    text = _MISREAD.sub(JOINER, visible(text))
    if len(text) > _CELL_UNITS // 2 and len(units := text.encode("utf-16-le")) > 2 * _CELL_UNITS:
        return units[: 2 * _CELL_UNITS].decode("utf-16-le", errors="ignore") + CUT
    return text


def shown_text(json: str | None) -> str:
    """What the cell of a value holds. A missing value, null and the empty text all look alike."""
    return cell_text(text_of(json or "null") or "")
