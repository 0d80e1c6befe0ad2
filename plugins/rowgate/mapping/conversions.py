"""What `type` does to a field."""

from __future__ import annotations

import decimal
import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from rowgate.config import Place
from rowgate.data import Column, Kind, Reading, Type, types
from rowgate.data.booleans import read_booleans
from rowgate.data.digits import DOUBLE_DIGITS, FRACTION, LITERAL, rounded, spell
from rowgate.data.nested import as_lists, join_lists, parse_structures
from rowgate.data.numbers import AMBIGUOUS, NumberReader
from rowgate.data.series import choose, join, matches, repeat, settle
from rowgate.data.values import TEXTS
from rowgate.errors import suggest
from rowgate.lazy import pl
from rowgate.mapping.context import Refuse

_NAMES = ("number", "boolean", "string", "object", "array", "decimal(12,2)")
_DECIMAL = re.compile(r"decimal *\( *([0-9]{1,2}) *(?:, *([0-9]{1,2}) *)?\)")
_MOST_DIGITS = 65  # MySQL's limit
_DOUBLE = decimal.Context(prec=DOUBLE_DIGITS)  # the digits of a double that arithmetic leaves sound


class Conversion:
    """`computed` says that the values may have been through a division; `sequence`, that one value is a list of one."""

    def __init__(self, text: str, field: str, place: Place, *, computed: bool, sequence: bool) -> None:
        self.name = text.partition("(")[0].strip()
        self.gives_numbers = self.name in ("number", "decimal")
        self._field, self._computed, self._sequence = field, computed, sequence
        self._numbers = NumberReader(field)
        self._decimal = _decimal_type(text, field, place) if self.name == "decimal" else None
        if text not in _NAMES and not self._decimal:
            raise place.error(f'{field}: unknown type "{text}". {suggest(text, _NAMES)}')

    def __call__(self, column: Column, reading: Reading, refuse: Refuse) -> Column:
        if self.name == "string":
            return Column(join_lists(column).text, type=types.TEXT)
        if self.name == "boolean":
            booleans = read_booleans(column)
            refuse(booleans.is_null() & ~column.empty, "type", "must be true or false.")
            return Column(booleans, type=types.BOOLEAN)
        if self.name in ("object", "array"):
            return self._structure(column, reading, refuse)
        numbers, ambiguous = self._numbers(column, reading)
        refuse(ambiguous, "type", f"is ambiguous. {AMBIGUOUS}")
        refuse(numbers.absent & ~column.empty & ~ambiguous, "type", "must be a number.")
        if self._decimal is None:
            return numbers.typed(column.type if column.type.is_number else types.NUMBER)
        digits = _round(numbers, self._decimal, self._computed)
        places = self._decimal.precision - self._decimal.scale
        refuse(digits.is_null() & ~numbers.absent, "type", f"must have at most {places} digits before the point.")
        return Column.of(Kind.NUMBER, digits, self._decimal)

    def default(self, value: Any, place: Place) -> Any:
        """The field's `default` in this type, so that how a file writes numbers does not bear on it."""
        wanted = {"boolean": bool, "object": dict, "array": list}.get(self.name)
        if self.name == "string":
            return TEXTS[type(value)](value)
        if self.name == "boolean" and str(value).lower() in ("true", "false", "1", "0"):
            return str(value).lower() in ("true", "1")
        if wanted and isinstance(value, wanted):
            return value
        if not wanted and re.fullmatch(LITERAL, str(value)):
            digits = _round_one(str(value), self._decimal, computed=False) if self._decimal else str(value)
            if digits is not None:
                return Decimal(digits) if "." in digits or "." in spell(digits) else int(Decimal(digits))
        raise place.error(f"{self._field}: the default does not fit the field's type. Change one of them.")

    def _structure(self, column: Column, reading: Reading, refuse: Refuse) -> Column:
        kind = Kind.OBJECT if self.name == "object" else Kind.ARRAY
        if kind == Kind.ARRAY and (self._sequence or reading.xml):
            return as_lists(column)
        column = parse_structures(column)
        refuse(~column.is_(kind) & ~column.empty, "type", f"must be an {self.name}.")
        return column.replace(~column.is_(kind), Column.constant(None, len(column))).typed(types.JSON)


def own_fractions(column: Column, inputs: Iterable[Column]) -> Column:
    """Text such as 1.234 as a number, where no text among the inputs gave it its point.

    The mapping wrote that point, so it marks decimals, whatever a point means in the file.
    """
    text = column.text_of(Kind.TEXT)
    own = matches(text, f"^{FRACTION}$")
    for cells in inputs if own.any() else ():
        own &= ~matches(cells.text_of(Kind.TEXT, Kind.OBJECT, Kind.ARRAY), r"[0-9]\.[0-9]")
    return column.replace(own, Column.of(Kind.NUMBER, text)) if own.any() else column


def decimal_places(type: str | None) -> int | None:
    """None for any other type."""
    return int(match[2] or 0) if (match := _DECIMAL.fullmatch(type or "")) else None


def _decimal_type(text: str, field: str, place: Place) -> Type:
    if match := _DECIMAL.fullmatch(text):
        precision, scale = int(match[1]), int(match[2] or 0)
        if 1 <= precision <= _MOST_DIGITS and scale <= precision:
            return types.decimal(precision, scale)
    raise place.error(
        f"{field}: a decimal takes its digits in all, up to {_MOST_DIGITS}, then those after the point. "
        'Write "decimal(12,2)", in quotes.'
    )


def _round(numbers: Column, type: Type, computed: bool) -> pl.Series:
    """The digits of each number, rounded half away from zero; null where it does not fit."""
    number, digits, clear = numbers.number, repeat(None, len(numbers), pl.String), repeat(False, len(numbers))
    if type.scale <= 15:
        # A double gives the answer unless the number is long, or close to a half.
        scaled = number.abs() * 10.0**type.scale
        fits = scaled < min(10**type.precision - 1, 10**12)
        clear = (fits & ((scaled - scaled.floor() - 0.5).abs() > 1e-3)).fill_null(False)
        units = choose(clear, scaled).round().cast(pl.Int64)
        fraction = (".", (units % 10**type.scale).cast(pl.String).str.zfill(type.scale)) if type.scale else ()
        digits = join(choose((number < 0) & (units > 0), "-", ""), units // 10**type.scale, *fraction)
    if not (unclear := ~clear & ~numbers.absent).any():
        return digits
    return settle(digits, unclear, numbers.text, lambda one: _round_one(one, type, computed))


def _round_one(digits: str, type: Type, computed: bool) -> str | None:
    with suppress(decimal.DecimalException):  # an exponent of many digits
        number = Decimal(digits)
        if computed and number.adjusted() + type.scale < 11:
            number = _DOUBLE.plus(number)  # 1.005 / 7 * 7 is 1.005, though its double may end in 4999…
        number = rounded(number, type.scale) if number.adjusted() <= type.precision else number
        if not number or number.adjusted() < type.precision - type.scale:
            return f"{number:f}"
    return None
