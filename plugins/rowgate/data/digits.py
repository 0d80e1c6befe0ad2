"""Numbers by their digits, which a double cannot always tell apart: their spellings, order and rounding."""

from __future__ import annotations

from contextlib import suppress
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal, InvalidOperation

from rowgate.data.column import Column
from rowgate.data.series import choose, matches, settle
from rowgate.data.values import Kind
from rowgate.lazy import pl

# Patterns for Python's engine and for polars'.
INTEGER = r"(?:0|-?[1-9][0-9]*)"
FRACTION = r"-?(?:0|[1-9][0-9]*)\.[0-9]+"
EXPONENT = r"[eE][-+]?[0-9]{1,3}"
LITERAL = rf"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:{EXPONENT})?"  # as a program or a config may write a number
# Text that means a number and nothing more. `00501`, `+4420` and `12E3` are codes, which a number would not keep.
PLAIN_NUMBER = rf"^(?:{INTEGER}|{FRACTION}|-0|-?(?:\.[0-9]+|[0-9]\.[0-9]+[eE][+-]?[0-9]+|[0-9][eE][+-][0-9]+))$"

EXACT = Context(MAX_PREC, ROUND_HALF_UP)
DOUBLE_DIGITS = 15

_WIDEST = 2000  # past this exponent, writing the digits out would be the only work done


def compare(numbers: Column, bound: Decimal) -> pl.Series:
    """-1, 0 or 1 as each number is below, at or above the bound; null for any other value."""
    # Rounding keeps order, so only a tie between the doubles needs the digits.
    sign = (numbers.number > float(bound)).cast(pl.Int8) - (numbers.number < float(bound)).cast(pl.Int8)
    return settle(sign, (sign == 0).fill_null(False), numbers.values, lambda n: int(Decimal(str(n)).compare(bound)))


def canonical(column: Column) -> pl.Series:
    """Each value's text, with one spelling for each number."""
    if column.values.dtype == pl.Int64 or not (is_number := column.is_(Kind.NUMBER)).any():
        return column.text
    return choose(is_number, canonical_digits(column.text_of(Kind.NUMBER)), column.text)


def canonical_digits(digits: pl.Series) -> pl.Series:
    """1.50 and 15e-1 are both 1.5."""
    if (padded := matches(digits, r"\.[0-9]*0$")).any():
        digits = choose(padded, digits.str.strip_chars_end("0").str.strip_suffix("."), digits)
    return settle(digits, matches(digits, r"[eE]|^-?\.|^-0$"), digits, spell)


def spell(digits: str) -> str:
    """`canonical_digits` for one number. Only one that is absurdly wide keeps an exponent."""
    with suppress(InvalidOperation):  # an exponent of twenty digits
        number = Decimal(digits)
        if not number or abs(number.adjusted()) >= _WIDEST:
            return str(number or 0)
        digits = f"{number:f}"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return digits


def rounded(number: Decimal, places: int) -> Decimal:
    """Half away from zero, and never -0."""
    return EXACT.plus(EXACT.quantize(number, Decimal(1).scaleb(-places)))


def survives_double(digits: pl.Series) -> pl.Series:
    """Whether the nearest double, printed at its shortest, is this same number. True for null."""
    short = digits.is_null() | ((digits.str.len_bytes() <= DOUBLE_DIGITS) & ~matches(digits, "[eE]"))
    if short.all():
        return short
    sure = short | (digits.cast(pl.Float64).cast(pl.String) == digits)
    return settle(sure, ~sure, digits, is_double)


def is_double(digits: str) -> bool:
    with suppress(InvalidOperation):
        return digits in ("1e999", "-1e999") or Decimal(repr(float(digits))) == Decimal(digits)  # 1e999 is infinity
    return False
