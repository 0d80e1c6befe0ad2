"""Calls to the JSON decoder, and its errors in words that quote no data."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

# Decimal raises an ArithmeticError for an exponent that it cannot hold.
DECODE_ERRORS = (msgspec.DecodeError, ArithmeticError)

_HABITS = {
    (b"NaN", b"Infinity"): "JSON has no NaN or Infinity, only null",
    (b"None", b"True", b"False"): "null, true and false are written so",
    (b"//", b"/*", b"#"): "JSON has no comments",
    (b"'",): "text takes double quotes",
}


def decode_many(decode: Callable[[bytes], list[Any]], text: bytes) -> list[Any] | None:
    """The values in a block, or None if it does not decode."""
    try:
        return decode(text)
    except (*DECODE_ERRORS, RecursionError):
        return None


def offset_of(error: Exception) -> int:
    found = re.search(r"\(byte (\d+)\)", str(error))
    return int(found[1]) if found else 0


def describe(error: Exception, text: bytes) -> str:
    """What is wrong with the text that failed to decode."""
    if isinstance(error, ArithmeticError | msgspec.ValidationError):
        return "a number is out of range"
    if "truncated" in str(error):
        return "it ends too soon"
    habits = (problem for starts, problem in _HABITS.items() if text.startswith(starts, offset_of(error)))
    return next(habits, re.sub(r"^JSON is malformed: | \(byte \d+\)$", "", str(error)))
