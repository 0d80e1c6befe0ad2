"""The value that a spreadsheet's cell shows."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

_DIGIT_PATTERN = re.compile(r"0[0 -]*0")  # such as a postcode's 00000
_SHOWS_TIME = re.compile(r'(?:"[^"]*"|\[[^]]*\]|\\.|[^"\[\\])*?[hs]', re.IGNORECASE)


class Faulty(NamedTuple):
    """A cell that has no value to give."""

    text: str
    problem: str


def cell_value(cell: Any) -> Any:
    """Text, a number, a boolean, None or Faulty. Dates and times are ISO text."""
    value = cell.value
    if isinstance(value, str):
        if cell.data_type == "e":
            return Faulty(value, "holds a spreadsheet error")
        return value.replace("_x000D_", "\r").replace("\r\n", "\n")
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    if isinstance(value, timedelta):
        return clock_text(value)
    moment: date | time = value
    if isinstance(moment, datetime) and moment.time() == time() and not _SHOWS_TIME.match(cell.number_format):
        moment = moment.date()
    return moment.isoformat()


def clock_text(length: timedelta) -> str:
    """A length of time as 30:15:00."""
    hours, rest = divmod(abs(length), timedelta(hours=1))
    return f"{'-' if length < timedelta() else ''}{hours:02}{(datetime.min + rest).time().isoformat()[2:]}"


def _number(value: float, number_format: str) -> float | str:
    if isinstance(value, float) and abs(value) < 1e15:
        # A sheet shows 15 digits. If those end in zeros, what lies beyond them is the noise of binary arithmetic.
        shown = float(f"{value:.15g}")
        value = shown if shown == float(f"{value:.12g}") else value
        value = int(value) if value.is_integer() else value
    elif isinstance(value, float) and abs(value) < 1e21:  # a long id, which some programs store as 1.2345E+15
        value = int(Decimal(repr(value))) if value.is_integer() else value
    pattern = number_format.replace("\\", "")
    if isinstance(value, int) and value >= 0 and _DIGIT_PATTERN.fullmatch(pattern):
        digits = str(value).zfill(pattern.count("0"))
        return pattern.replace("0", "{}").format(*digits) if len(digits) == pattern.count("0") else digits
    return value
