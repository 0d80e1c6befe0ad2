"""Numbers that are written with a currency sign or a percent sign."""

from __future__ import annotations

from collections.abc import Sequence

from rowgate.data import Column, Kind
from rowgate.data.digits import canonical_digits
from rowgate.data.numbers import exact_numbers
from rowgate.data.series import choose, join, matches
from rowgate.lazy import pl


def without_currency(column: Column, signs: Sequence[str]) -> Column:
    """The column with each amount in text as a bare number: `(€5)` and `5- EUR` are `-5`."""
    given = text = column.text_of(Kind.TEXT).str.strip_chars()
    if signs:
        sign = f"(?i:{'|'.join(map(pl.escape_regex, sorted(signs, key=len, reverse=True)))})"
        led = text.str.replace(rf"^([-+−(]?)\s*{sign}\s*", "${1}")
        text = choose(led != text, led, text.str.replace(rf"\s*{sign}\s*([-−)]?)$", "${1}"))
        # The point of `Rs.500` ends a word, and marks no decimals.
        text = choose(matches(given, r"\p{L}[.,]") & matches(text, r"^[-+−(]?[.,]"), given, text)
    # A trailing minus follows a digit: `5,-` means five, and no cents.
    text = text.str.replace(r"^\(\s*([0-9.,].*?)\s*\)$|^([0-9.,].*[0-9]|[0-9])\s*[-−]$", "-${1}${2}")
    return column.replace(text.is_not_null(), Column(text))


def without_percent(column: Column) -> Column:
    """The column with the number of each percentage in text, and null for any other text."""
    number = column.text_of(Kind.TEXT).str.extract(r"^(.*?)\s*[%％]\s*$")
    return column.replace(column.is_(Kind.TEXT), Column(number))


def hundredths(numbers: Column) -> Column:
    """Each number with its point moved two places, so that no digit changes."""
    sign, whole, fraction = (
        canonical_digits(numbers.text).str.extract_groups(r"^(-?)([0-9]+)\.?([0-9]*)$").struct.unnest()
    )
    whole = whole.str.zfill(3)
    return exact_numbers(canonical_digits(join(sign, whole.str.head(-2), ".", whole.str.tail(2), fraction)))
