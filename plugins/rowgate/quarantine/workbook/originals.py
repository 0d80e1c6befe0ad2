"""The workbook's hidden sheet: which row each one is, and what its cells held when it was written."""

import base64
import zlib
from collections.abc import Iterable
from datetime import datetime

import msgspec

from rowgate import limits
from rowgate.quarantine.editing.cell_text import CELL_UNITS
from rowgate.report.findings import Layout

FORMAT = 2
SHEET = "rowgate originals"
REFERENCE = "rowgate reference"  # the heading of the column that ties a row to its original

_MOST_BYTES = 128 * limits.MB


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
        return [f"#{text[start : start + CELL_UNITS]}" for start in range(0, len(text), CELL_UNITS)]

    @staticmethod
    def from_cells(cells: Iterable[object]) -> "Originals | None":
        """None if the cells were changed."""
        try:
            packed = base64.b64decode("".join(str(cell)[1:] for cell in cells))
            return msgspec.json.decode(zlib.decompressobj().decompress(packed, _MOST_BYTES), type=Originals)
        except (ValueError, zlib.error, msgspec.DecodeError):
            return None
