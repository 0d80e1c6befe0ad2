"""The rows at the end of a file that sum up the others."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rowgate.authoring.profile import Profile
from rowgate.data import Column, Rows
from rowgate.data.values import to_json
from rowgate.lazy import pl

MOST_TOTALS = 5  # rows

_WORDS = r"(?:sub-?|grand )?totals?|(?:zwischen|gesamt|end)?summe|sum|gesamt|totaal|totalt|totale|summa|合計|合计"
_BARE = re.compile(rf"(?:{_WORDS}):?", re.IGNORECASE)
_AMONG_OTHERS = re.compile(rf"\b(?:{_WORDS}|(?:closing|ending) balance)\b", re.IGNORECASE)
_LONGEST_LABEL = 80


class Label(NamedTuple):
    """The first words of a row, which call it a total. So may the name of a shop or a film."""

    column: str
    text: str
    word: str
    is_first: bool  # of the file's columns
    blanks: Sequence[str]  # the columns on its left, if this row leaves them all empty

    @staticmethod
    def of(row: Rows, columns: Sequence[str]) -> Label | None:
        for at, name in enumerate(columns):
            if re.search(r"[^\W\d]", text := row.field(name).text[0] or ""):
                word = _AMONG_OTHERS.search(text) if len(text) <= _LONGEST_LABEL else None
                is_leading = not any(row.field(left).text[0] for left in columns[:at])
                return word and Label(name, text, word[0], at == 0, columns[:at] if is_leading else ())
        return None

    def test(self, profiles: Mapping[str, Profile], rows: int, adds_up: Callable[[], bool]) -> str | None:
        """For `skip_if`. None unless the `rows` above it, with these profiles, show that it is not one of them."""
        field = f"`{self.column}`"
        has_word = f"$contains($string({field}), '{self.word}')"  # the next file's label may name another month
        if _BARE.fullmatch(self.text) and self.is_first:
            return f"{field} = '{self.text}'"
        counts = profiles[self.column].counts
        if 0 < counts["filled"] <= max(counts["date"], counts["number"]) * 1.1:
            return has_word
        for name in self.blanks:
            if profiles[name].counts["filled"] == rows > 1:
                return f"$not($exists(`{name}`)) and {has_word}"
        if rows < 2 or not adds_up():
            return None
        if re.search("[0-9]", self.text):  # a count or a date
            pattern = re.sub("[0-9]+", "[0-9]+", re.sub(r"[^\w ]", ".", self.text))
            return f"$contains($string({field}), /^{pattern}$/)"
        return f"{field} = {to_json(self.text)}"


def is_sum_of(row: Rows, body: Iterable[Rows]) -> bool:
    """Whether a number of the row is the sum of its column, with either decimal mark."""
    stated = {(name, mark): _sum(column, mark) for name, column in row.columns.items() for mark in ".,"}
    sums = {key: 0.0 for key, number in stated.items() if number}
    for rows in body:
        for name, mark in sums:
            sums[name, mark] += _sum(rows.field(name), mark)
    return any(math.isclose(number, stated[key], abs_tol=0.005) for key, number in sums.items())


def _sum(column: Column, mark: str) -> float:
    text = column.text.str.replace(r"^\D*[(−]", "-").str.replace_all(f"[^0-9{mark}-]", "").str.replace(",", ".")
    return float(text.cast(pl.Float64, strict=False).sum())
