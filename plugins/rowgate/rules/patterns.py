"""A user's regular expression, run so that it cannot hang."""

from __future__ import annotations

from rowgate import limits
from rowgate.data.series import matches, repeat, settle
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.rules.javascript import translate

TOO_SLOW = f"took over the limit of {limits.EXPRESSION_SECONDS:g} s"
_MOST_TIMEOUTS = 5


class Pattern:
    """Runs on Rust's engine, whose time is linear, if it can; otherwise value by value, against the clock."""

    def __init__(self, literal: str, where: str) -> None:
        import regex

        python, self._rust = translate(literal)
        try:
            self._compiled = regex.compile(python, regex.VERSION0)
        except regex.error as error:
            problem = str(error).partition(" at position")[0]  # a position in the translation would mislead
            raise ValueError(f"the pattern is not valid: {problem}") from None
        except RecursionError:
            raise ValueError("the pattern is nested too deeply") from None
        self._where = where
        self._timeouts = 0

    @property
    def row_by_row(self) -> bool:
        return self._rust is None

    def search(self, text: pl.Series) -> pl.Series:
        """Whether each text holds the pattern; null where that took too long to tell."""
        if self._rust is not None:
            try:
                return matches(text, self._rust)
            except pl.exceptions.ComputeError:  # too large for Rust's engine
                self._rust = None
        earlier = self._timeouts
        found = settle(repeat(False, len(text)), text.is_not_null(), text, self._search_one)
        # Rows count, not distinct values, so that the outcome is the same at any batch size.
        self._count_timeouts(earlier + found.null_count())
        return found

    def _search_one(self, text: str) -> bool | None:
        try:
            return self._compiled.search(text, timeout=limits.EXPRESSION_SECONDS) is not None
        except (TimeoutError, MemoryError):
            self._count_timeouts(self._timeouts + 1)
            return None

    def _count_timeouts(self, total: int) -> None:
        self._timeouts = total
        if total > _MOST_TIMEOUTS:
            raise RowgateError(
                f"{self._where}: its pattern {TOO_SLOW} on more than {_MOST_TIMEOUTS} rows. "
                "Take out any repeat within a repeat, such as (a+)+."
            )
