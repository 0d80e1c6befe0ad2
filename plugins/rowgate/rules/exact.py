"""Numbers compared by their digits, which a double cannot always tell apart."""

from __future__ import annotations

from decimal import Decimal

from rowgate.data import Column, Kind
from rowgate.data.series import choose, matches, settle
from rowgate.lazy import pl

_WIDEST = 400  # past any double, and short enough to write out


def compare(numbers: Column, bound: Decimal) -> pl.Series:
    """-1, 0 or 1 as each number is below, at or above the bound; null for any other value."""
    # Rounding keeps order, so only a tie between the doubles needs the digits.
    sign = (numbers.number > float(bound)).cast(pl.Int8) - (numbers.number < float(bound)).cast(pl.Int8)
    return settle(sign, (sign == 0).fill_null(False), numbers.values, lambda n: int(Decimal(str(n)).compare(bound)))


def canonical(column: Column) -> pl.Series:
    """Each value's text, with one spelling for each number: 1.50 and 15e-1 are both 1.5."""
    if column.values.dtype == pl.Int64 or not (is_number := column.is_(Kind.NUMBER)).any():
        return column.text
    text = column.text
    padded = is_number & matches(text, r"\.[0-9]*0$")
    if padded.any():
        text = choose(padded, text.str.strip_chars_end("0").str.strip_suffix("."), text)
    return settle(text, is_number & matches(text, "[eE]|^-0$"), text, lambda digits: spell(Decimal(digits)))


def spell(number: Decimal) -> str:
    """`canonical` for one number."""
    if not number:
        return "0"
    if abs(number.adjusted()) > _WIDEST:
        return str(number)
    digits = f"{number:f}"
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits
