"""A table from `source.tables` that cannot be loaded is held: it stays as it was, and the other tables commit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.errors import ConfigError, LimitError, RowgateError, StaleReadError, TransientError
from rowgate.report.masking import scrubbed

# A limit that the user stated, a fault that a retry may mend, and a mistake in the config.
_FAIL_THE_RUN = (LimitError, TransientError, StaleReadError, ConfigError)
_LISTED = 10


class HeldTables:
    def __init__(self, pipeline: Pipeline, reasons: Mapping[str, str]) -> None:
        self._pipeline, self.reasons = pipeline, dict(reasons)

    @property
    def tables(self) -> list[Table]:
        return [table for table in self._pipeline.tables if table.name in self.reasons]

    @property
    def others(self) -> list[Table]:
        """The tables that are still to be loaded."""
        return [table for table in self._pipeline.tables if table.name not in self.reasons]

    @contextmanager
    def trying(self, table: Table) -> Iterator[None]:
        """Hold the table if the block fails."""
        try:
            with table.naming():
                yield
        except RowgateError as error:
            self.hold(error)

    def hold(self, error: RowgateError, *, rejected: int = 0) -> None:
        """Hold the table that an error is about. Raise the error if it must fail the whole run instead.

        `rejected` is how many of its rows were bad. The quarantine does not get those, though they may be the cause.
        """
        table = next((one for one in self.others if one.name == error.table), None)
        if table is None or not table.found or isinstance(error, _FAIL_THE_RUN):
            raise error
        reason = scrubbed(error, self._pipeline.exposure()).removeprefix(table.named(""))
        if rejected:
            reason += f" To see the {rejected:,} that the run rejected: rowgate run {self._pipeline.name} --dry-run"
        self.add({table.name: reason}, error.step)

    def add(self, reasons: Mapping[str, str], step: str | None = None) -> None:
        """Raise if that leaves no table to load."""
        self.reasons |= reasons
        if not self.others:
            error = RowgateError(held_in_words(self.reasons, is_run_lost=True))
            error.step = step
            raise error


def held_in_words(reasons: Mapping[str, str], *, is_run_lost: bool = False) -> str:
    """One line for each table."""
    lines = [f"{name}{'' if is_run_lost else ' is held'}: {reason}" for name, reason in reasons.items()]
    if len(lines) > _LISTED + 1:
        lines[_LISTED:] = [f"{len(lines) - _LISTED:,} more tables could not be loaded."]
    return "\n".join(lines)
