"""The few operations on a polars Series that polars spells at length."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rowgate.lazy import pl


def repeat(value: Any, length: int, dtype: Any = None) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, length)


def choose(mask: pl.Series, then: Any, otherwise: Any = None) -> pl.Series:
    """`then` where the mask is true, else `otherwise`. Each is a Series or a plain value."""
    return pl.select(pl.when(mask).then(pl.lit(then)).otherwise(pl.lit(otherwise))).to_series()


def join(*parts: pl.Series | str, separator: str = "", skip_nulls: bool = False) -> pl.Series:
    """Texts joined row by row. At least one part is a Series."""
    literals = [pl.lit(part) for part in parts]
    return pl.select(pl.concat_str(literals, separator=separator, ignore_nulls=skip_nulls)).to_series()


def matches(text: pl.Series, pattern: str) -> pl.Series:
    """Whether each text holds the pattern; false for null."""
    return text.str.contains(pattern).fill_null(False)


def json_string(text: pl.Series) -> pl.Series:
    """Each text as a JSON string; null stays null."""
    if not text.str.contains(r'["\\\x00-\x1f]').any():
        return join('"', text, '"')
    encoded = text.to_frame("v").to_struct().struct.json_encode()
    return choose(text.is_not_null(), encoded.str.strip_prefix('{"v":').str.strip_suffix("}"))


def settle(result: pl.Series, unsure: pl.Series, values: pl.Series, decide: Callable[[Any], Any]) -> pl.Series:
    """`result`, with Python's answer in the unsure rows. `decide` sees each distinct value once."""
    if not unsure.any():
        return result
    asked = values.filter(unsure)
    distinct = asked.unique()
    answers = pl.Series([decide(value) for value in distinct.to_list()], dtype=result.dtype)
    return result.clone().scatter(unsure.arg_true(), asked.replace_strict(distinct, answers))
