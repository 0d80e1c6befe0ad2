"""The value that a spreadsheet's cell shows."""

from __future__ import annotations

import math
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601, to_excel

from rowgate.files.file import clock_text

_DIGIT_PATTERN = re.compile(r"0[0 -]*0")  # such as a postcode's 00000
_SHOWS_TIME = re.compile(r'(?:"[^"]*"|\[[^]]*\]|\\.|[^"\[\\])*?[hs]', re.IGNORECASE)
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
# The built-in dates and times of East Asian and Thai editions, which a workbook names only by number.
_REGIONAL_FORMATS = {
    **dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 75), 81], "yyyy-mm-dd"),
    **dict.fromkeys([32, 33, 75, 76, 77, 78, 80], "h:mm"),
    79: "[h]:mm:ss",
}


class Faulty(NamedTuple):
    """A cell that has no value to give."""

    text: str
    problem: str


def built_in_format(id: int) -> str:
    return str(_REGIONAL_FORMATS.get(id) or BUILTIN_FORMATS.get(id, "General"))


def unescaped(text: str) -> str:
    """A workbook writes a control character as `_x000B_`, and the `_` of a text that looks so as `_x005F_`."""
    if "_x" in text:
        units = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
        text = units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\r\n", "\n")


class CellFormat:
    """A number format, which says whether a stored number is a time, and whether it has leading zeros."""

    def __init__(self, code: str, *, from_1904: bool) -> None:
        self._epoch = MAC_EPOCH if from_1904 else WINDOWS_EPOCH
        self._is_time, self._is_duration = is_date_format(code), is_timedelta_format(code)
        self._shows_clock = bool(_SHOWS_TIME.match(code))
        self._digits = pattern if _DIGIT_PATTERN.fullmatch(pattern := code.replace("\\", "")) else ""

    def of_number(self, stored: str) -> float | str | Faulty:
        value = int(stored) if stored.lstrip("-").isdecimal() else _without_noise(float(stored))
        if isinstance(value, float) and not math.isfinite(value):
            return Faulty(stored, "holds no number")
        if self._is_time:
            try:
                return self._iso(from_excel(float(stored), self._epoch, timedelta=self._is_duration))
            except OverflowError:
                return Faulty(stored, "holds a date that is out of range")
        if self._digits and isinstance(value, int) and value >= 0:
            digits = str(value).zfill(width := self._digits.count("0"))
            return self._digits.replace("0", "{}").format(*digits) if len(digits) == width else digits
        return value

    def of_iso(self, stored: str) -> float | str | Faulty:
        """Strict Open XML stores times as text."""
        value: Any = from_ISO8601(stored)
        if self._is_duration:
            return self.of_number(repr(to_excel(value, self._epoch)))  # type: ignore[no-untyped-call]
        if isinstance(value, datetime | time) and value.microsecond == 999_000:  # cut from 07:59:59.9999999968
            moment = value if isinstance(value, datetime) else datetime.combine(date.min, value)
            moment += timedelta(milliseconds=".9999" in stored)
            value = moment if isinstance(value, datetime) else moment.time()
        return self._iso(value)

    def _iso(self, value: date | time | timedelta) -> str:
        if isinstance(value, timedelta):
            return clock_text(value)
        if isinstance(value, datetime) and value.time() == time() and not self._shows_clock:
            value = value.date()
        return value.isoformat()


def _without_noise(value: float) -> float:
    if abs(value) < 1e15:
        # A sheet shows 15 digits. If those end in zeros, what lies beyond them is the noise of binary arithmetic.
        shown = float(f"{value:.15g}")
        value = shown if shown == value or shown == float(f"{value:.12g}") else value
        return int(value) if value.is_integer() else value
    # A long id, which some programs store as 1.2345E+15.
    return int(Decimal(repr(value))) if abs(value) < 1e21 and value.is_integer() else value
