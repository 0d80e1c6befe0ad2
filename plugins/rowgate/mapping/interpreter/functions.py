"""The functions that take the place of JSONata's own."""

import math
import os
import re
import sys
import time
from decimal import Decimal
from functools import cmp_to_key, partial, reduce
from typing import Any

from jsonata import Functions, Jsonata, Signature, Utils

from rowgate.mapping.interpreter.exact import DECIMALS, Exact, from_decimal, to_decimal
from rowgate.mapping.interpreter.formatting import format_number
from rowgate.mapping.interpreter.messages import Formula

UNSURE_POINT = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"  # in a file that may have decimal commas, the point may mark thousands
_HEX_DIGITS = b"0123456789abcdef" * 16
_VARIANT_DIGITS = b"89ab" * 64
_SIGNATURES = {
    "string": "<x-b?:s>",
    "lowercase": "<s-:s>",
    "sort": "<af?:a>",
    "sum": "<a<n>:n>",
    "number": "<(nsb)-:n>",
    "round": "<n-n?:n>",
    "formatNumber": "<n-so?:s>",
    **dict.fromkeys(("abs", "floor", "ceil"), "<n-:n>"),
    **dict.fromkeys(("min", "max"), "<a<n>:n>"),
}


def uuids(count: int) -> str:
    """Version 7 UUIDs of this millisecond, with a comma between them."""
    stamp = f"{time.time_ns() // 1_000_000:012x}"
    form = f"{stamp[:8]}-{stamp[8:]}-7xxx-yxxx-xxxxxxxxxxxx,"
    places = [place for place, letter in enumerate(form) if letter in "xy"]
    text, noise = bytearray(form.encode() * count), os.urandom(len(places) * count)
    for n, place in enumerate(places):
        digits = _HEX_DIGITS if form[place] == "x" else _VARIANT_DIGITS
        text[place :: len(form)] = noise[n * count : (n + 1) * count].translate(digits)
    return text[:-1].decode()


def string(value: Any, prettify: bool | None = None) -> Any:
    """JSONata's `$string`, except that a long number that is only passed on, such as an id, is not rounded."""
    if isinstance(value, Exact) and "e" not in value.digits.lower():
        digits = value.digits.rstrip("0").removesuffix(".")
        if len(digits.replace(".", "").lstrip("-0")) > sys.float_info.dig:
            return digits
    if type(value) is int and (abs(value) < 10**21 or value != float(value)):
        return str(value)
    return Functions.string(value, prettify)


class OwnFunctions:
    """Those that take the place of the library's own, or keep the digits of what those give."""

    def __init__(self, formula: Formula) -> None:
        self._formula = formula
        self.row = ""  # the JSON of the record in hand

    def register(self, engine: Jsonata) -> None:
        for name, signature in _SIGNATURES.items():
            parameters = Signature(signature, name)
            function = Jsonata.JFunction(
                Jsonata.JLambda(partial(self._call, name, parameters.get_number_of_args())), None
            )
            function.signature, function.function_name = parameters, name
            engine.register_function(name, function)

    string = staticmethod(string)
    formatNumber = staticmethod(format_number)

    def _call(self, name: str, arity: int, *arguments: Any) -> Any:
        """The library would put every number that a function gives through a double."""
        function = getattr(self if hasattr(self, name) else Functions, name)
        result = function(*arguments, *[None] * (arity - len(arguments)))
        is_kept = not isinstance(result, float) or (isinstance(result, Exact) and self._formula.exact)
        return result if is_kept or math.isnan(result) else Utils.convert_number(result)

    def lowercase(self, text: Any) -> Any:
        return text.lower() if isinstance(text, str) else Functions.lowercase(text)

    def sort(self, values: Any, goes_after: Any) -> Any:
        if values is None or goes_after is None:
            return Functions.sort(values, None)
        compare = cmp_to_key(lambda one, other: -((Functions.func_apply(goes_after, [other, one]) or 0) > 0))
        return sorted(values, key=compare)

    def sum(self, numbers: Any) -> Any:
        if not numbers or not self._formula.is_exact(*numbers):
            return Functions.sum(numbers)
        return from_decimal(reduce(DECIMALS.add, map(to_decimal, numbers)))

    def number(self, value: Any) -> Any:
        if not isinstance(value, str) or not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
            return Functions.number(value)
        is_unsure = self._formula.numbers in (",", "semicolon") and re.fullmatch(UNSURE_POINT, value)
        if is_unsure and f'"{value}"' in self.row:  # and so the expression did not write that point itself
            raise ValueError("$number cannot tell whether this file's point marks thousands. Use the `numeric` rule")
        return from_decimal(Decimal(value)) if self._formula.exact or "." not in value else float(value)

    def round(self, number: Any, places: Any) -> Any:
        if not self._formula.is_exact(number) or abs(number) > 1e100 or type(places or 0) is not int:
            return Functions.round(number, places)
        return from_decimal(DECIMALS.quantize(to_decimal(number), Decimal(1).scaleb(-(places or 0))))

    def floor(self, number: Any) -> Any:
        return math.floor(to_decimal(number)) if self._formula.is_exact(number) else Functions.floor(number)

    def ceil(self, number: Any) -> Any:
        return math.ceil(to_decimal(number)) if self._formula.is_exact(number) else Functions.ceil(number)

    def abs(self, number: Any) -> Any:
        return from_decimal(to_decimal(number).copy_abs()) if self._formula.is_exact(number) else Functions.abs(number)
