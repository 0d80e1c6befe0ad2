"""Numbers that keep their digits, in a library that knows only doubles."""

import decimal
import sys
from decimal import Decimal
from typing import Any

import msgspec

DECIMALS = decimal.Context(prec=200, rounding=decimal.ROUND_HALF_EVEN)


class Exact(float):
    """A fraction that keeps its digits for as long as it is only passed on."""

    digits: str


def _exact(digits: str) -> Exact:
    number = Exact(digits)
    number.digits = digits
    return number


def to_decimal(number: float) -> Decimal:
    return Decimal(number.digits if isinstance(number, Exact) else repr(number))


def from_decimal(number: Decimal) -> float:
    if not number.is_finite() or number.adjusted() > sys.float_info.max_10_exp:
        raise ValueError("the result is not a number")
    return int(number) if number == number.to_integral() else _exact(str(number.normalize(DECIMALS)))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


decode = msgspec.json.Decoder(float_hook=_exact).decode
