"""What someone means by the text that they typed over a value, in a workbook, the page or the command line."""

import base64
import re
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any

from rowgate.data import MISSING, Reading, Type, types
from rowgate.data.digits import LITERAL
from rowgate.data.nested import parse_structure
from rowgate.files.cells import Faulty
from rowgate.quarantine.editing.cell_text import CUT, JOINER, shown_text
from rowgate.report.cells import without_pictures

_DIGITS = re.compile(r"[-+]?[0-9]{1,1000}")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_EXACT_BELOW = 10**15


class BadCellError(Exception):
    """Its text goes on from "the … cell", and holds no value."""


def is_untouched(cell: Any, json: str | None) -> bool:
    return not isinstance(cell, Faulty) and _as_text(cell) == shown_text(json)


def typed_value(cell: Any, type: Type, original: Any, reading: Reading) -> Any:
    """An edited cell, read by its column's type or, where the source declares none, by what it replaces.

    What does not read as that type stays text, for the rules and the target to judge.
    """
    if isinstance(cell, Faulty):
        raise BadCellError(cell.problem)
    if isinstance(cell, int | float) and abs(cell) >= _EXACT_BELOW and type != types.FLOAT:
        raise BadCellError("holds a number of which a spreadsheet keeps only 15 digits. Format it as text")
    text = _as_text(cell).replace(JOINER, "").strip()
    if text.endswith(CUT):
        raise BadCellError("was too long for a spreadsheet, so it can only be replaced whole or left alone")
    if not text:
        return None
    if type == types.BYTES or isinstance(original, bytes):
        return _bytes(text)
    if isinstance(original, dict | list) or (type == types.JSON and original in (None, MISSING) and text[0] in "{["):
        return _structure(text)
    if type == types.BOOLEAN or isinstance(original, bool):
        return _BOOLEANS.get(text.lower(), text)
    if type.is_number or isinstance(original, int | Decimal):
        return _number(text)
    if type.is_time:
        return _moment(text, type)
    if isinstance(cell, str):
        return without_pictures(text, original) if isinstance(original, str) else text
    if type != types.TEXT:
        return cell if isinstance(cell, bool) else _number(text)
    return text.replace(".", ",") if reading.numbers == "," else text


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{Decimal(repr(cell)):f}"
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def _number(text: str) -> Any:
    return int(text) if _DIGITS.fullmatch(text) else Decimal(text) if re.fullmatch(LITERAL, text) else text


def _bytes(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise BadCellError("stands for bytes, and is not base64") from None


def _structure(text: str) -> Any:
    try:
        return parse_structure(text)
    except ValueError as problem:
        raise BadCellError(str(problem)) from None


def _moment(text: str, type: Type) -> str:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return text
    if type == types.TIMESTAMP:  # these are shown in UTC
        return moment.isoformat() if moment.tzinfo not in (None, UTC) else f"{moment.replace(tzinfo=None).isoformat()}Z"
    return moment.date().isoformat() if type == types.DATE and moment.timetz() == time() else moment.isoformat()
