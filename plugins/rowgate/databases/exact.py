"""Whether numbers survive a column of a narrower type."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal, InvalidOperation

from rowgate.data.series import matches, settle
from rowgate.lazy import pl

# Text that means a number and nothing more. `00501`, `+4420` and `12E3` are codes, which a number would not keep.
PLAIN_NUMBER = r"^-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+|[0-9]\.[0-9]+[eE][+-]?[0-9]+|[0-9][eE][+-][0-9]+)$"

_DOUBLE_DIGITS = 15


def survives_double(digits: pl.Series) -> pl.Series:
    """Whether the nearest double, printed at its shortest, is this same number. True for null."""
    short = digits.is_null() | ((digits.str.len_bytes() <= _DOUBLE_DIGITS) & ~matches(digits, "[eE]"))
    if short.all():
        return short
    sure = short | (digits.cast(pl.Float64).cast(pl.String) == digits)
    return settle(sure, ~sure, digits, is_double)


def is_double(digits: str) -> bool:
    with suppress(InvalidOperation):  # an exponent of twenty digits
        return digits in ("1e999", "-1e999") or Decimal(repr(float(digits))) == Decimal(digits)  # 1e999 is infinity
    return False
