"""The text that a workbook's cell holds for a value."""

import re

from rowgate.report.cells import text_of, visible

CUT = "… [cut: too long for a cell]"
JOINER = "\u2060"
CELL_UNITS = 32_000  # a cell holds 32,767 units of UTF-16

# Libraries take `_x0041_` for an escape and `<r>` for markup, each in its own way. An unseen joiner stops them.
_MISREAD = re.compile(r"(?<=_)(?=x[0-9A-Fa-f]{4}_)|(?<=x)(?=005F_)|(?<=^<)(?=r>)")


def cell_text(text: str) -> str:
    """Text in a form that every spreadsheet program keeps as it is."""
    text = _MISREAD.sub(JOINER, visible(text))
    if len(text) > CELL_UNITS // 2 and len(units := text.encode("utf-16-le")) > 2 * CELL_UNITS:
        return units[: 2 * CELL_UNITS].decode("utf-16-le", errors="ignore") + CUT
    return text


def shown_text(json: str | None) -> str:
    """What the cell of a value holds. A missing value, null and the empty text all look alike."""
    return cell_text(text_of(json or "null") or "")
