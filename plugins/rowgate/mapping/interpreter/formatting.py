"""`$formatNumber`. The library picks the wrong exponent for many numbers below 1, so that is worked out here."""

import math
import re
from decimal import ROUND_HALF_EVEN, Decimal
from typing import Any

from jsonata import Functions

from rowgate.mapping.interpreter.exact import DECIMALS

_SYMBOLS = {
    "decimal-separator": ".",
    "grouping-separator": ",",
    "exponent-separator": "e",
    "pattern-separator": ";",
    "minus-sign": "-",
    "digit": "#",
    "zero-digit": "0",
}


def format_number(number: Any, picture: str, options: dict[str, str] | None) -> Any:
    answer = Functions.format_number(number, picture, options)  # which also refuses a bad picture
    if number is None or (isinstance(number, float) and not math.isfinite(number)):
        return answer
    point, group, mark, separator, minus, optional, zero = ((options or {}).get(*one) for one in _SYMBOLS.items())
    digits, pictures = "".join(chr(ord(zero) + n) for n in range(10)), picture.split(separator)
    active = re.escape(digits + optional + group + point)
    form = rf"([^{active}]*)([{active}]+){re.escape(mark)}([{re.escape(digits)}]+)([^{active}]*)"
    if not (parts := re.fullmatch(form, pictures[-1 if number < 0 else 0])):
        return answer
    prefix, mantissa_picture, exponent_picture, suffix = parts.groups()
    whole, _, fraction = mantissa_picture.partition(point)
    # As in XPath, the mantissa has as many digits before its point as the picture requires there.
    required = sum(letter in digits for letter in whole)
    if not required and not fraction.strip(optional):
        fraction = zero + fraction[1:]
    size = Decimal(str(number)).copy_abs()
    exponent = size.adjusted() + 1 - required if size else 0
    places = Decimal(1).scaleb(-len(fraction.replace(group, "")))
    mantissa = DECIMALS.scaleb(size, -exponent).quantize(places, ROUND_HALF_EVEN, DECIMALS)
    if mantissa == 10**required:  # rounding has added a digit
        mantissa, exponent = mantissa.scaleb(-1), exponent + 1
    sign = minus * (number < 0 and len(pictures) == 1)
    mantissa_text = Functions.format_number(mantissa, whole + (point + fraction) * bool(fraction), options)
    exponent_text = Functions.format_number(exponent, exponent_picture, options)
    return f"{sign}{prefix}{mantissa_text}{mark}{exponent_text}{suffix}"
