"""The few operations on a polars Series that polars spells at length."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rowgate.lazy import pl

_SAMPLE = 1000


def repeat(value: Any, length: int, dtype: Any = None) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, length)


def mask_of(positions: pl.Series, length: int) -> pl.Series:
    mask = repeat(False, length)
    return mask.scatter(positions.unique(), True) if len(positions) else mask


def choose(mask: pl.Series, then: Any, otherwise: Any = None) -> pl.Series:
    """`then` where the mask is true, else `otherwise`. Each is a Series or a plain value."""
    if isinstance(then, pl.Series) and len(then) == len(mask):  # this way is many times quicker on a few rows
        other = pl.Series([None], dtype=then.dtype) if otherwise is None else otherwise
        if isinstance(other, pl.Series) and other.dtype == then.dtype:
            return then.zip_with(mask, other)
    return pl.select(pl.when(mask).then(pl.lit(then)).otherwise(pl.lit(otherwise))).to_series()


def join(*parts: pl.Series | str, separator: str = "", skip_nulls: bool = False) -> pl.Series:
    """Texts joined row by row. At least one part is a Series."""
    literals = [pl.lit(part) for part in parts]
    return pl.select(pl.concat_str(literals, separator=separator, ignore_nulls=skip_nulls)).to_series()


def matches(text: pl.Series, pattern: str) -> pl.Series:
    """Whether each text holds the pattern; false for null."""
    if text.null_count() == len(text):
        return repeat(False, len(text))
    found = text.str.contains(pattern)
    return found.fill_null(False) if found.has_nulls() else found


def is_constant(values: pl.Series) -> bool:
    """As the time of the run is, in every row."""
    return len(values) > 2 and values[0] == values[-1] and bool(values.eq_missing(values.head(1)).all())


def json_string(text: pl.Series) -> pl.Series:
    """Each text as a JSON string; null stays null."""
    if not text.str.contains(r'["\\\x00-\x1f]').any():
        return join('"', text, '"')
    encoded = text.to_frame("v").to_struct().struct.json_encode()
    return choose(text.is_not_null(), encoded.str.strip_prefix('{"v":').str.strip_suffix("}"))


def for_distinct(values: pl.Series, work: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """What `work` gives for each value. Where the first ones repeat, it sees each only once."""
    if len(values) < _SAMPLE or values.head(_SAMPLE).n_unique() > _SAMPLE // 10:
        return work(values)
    distinct = values.unique()
    positions = values.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    return work(distinct).gather(positions)


def settle(result: pl.Series, unsure: pl.Series, values: pl.Series, decide: Callable[[Any], Any]) -> pl.Series:
    """`result`, with Python's answer in the unsure rows. `decide` sees each distinct value once."""
    if not unsure.any():
        return result
    asked = values.filter(unsure)
    distinct = asked.unique()
    answers = pl.Series([decide(value) for value in distinct.to_list()], dtype=result.dtype)
    return result.clone().scatter(unsure.arg_true(), asked.replace_strict(distinct, answers))
