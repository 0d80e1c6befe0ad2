"""The counts at which a run must not commit. They apply to each delivery."""

from __future__ import annotations

from decimal import Decimal

from rowgate.config.amounts import Allowance
from rowgate.data import Batch, Counts
from rowgate.databases import Range
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.plan import TablePlan
from rowgate.engine.ranges import cursor
from rowgate.engine.ranges.window import point_of
from rowgate.engine.relations.orphans import RULE
from rowgate.errors import RowgateError, TooManyRejectedError
from rowgate.lazy import pl

_REPLACE_ALLOWANCE = Allowance(Decimal(10), is_share=True)
_LEAST_CURSOR_BASE = 100  # so that one bad row among a few changed ones cannot stall the cursor


class Thresholds:
    """Of one delivery. `name` is how an error names it, where the run may have others."""

    def __init__(self, table: Table, plan: TablePlan, name: str = "") -> None:
        self._table, self._plan, self._name = table, plan, name
        self.counts = Counts()
        self.present = 0  # rows that were skipped because the table has them
        self._new_rejected: int | None = 0  # of those past the cursor, until one of them is not rejected

    def add(self, batch: Batch) -> None:
        waiting = (
            pl.Series(dtype=pl.UInt32) if batch.failures is None else batch.failures.filter(rule=RULE)["index"].unique()
        )
        self.counts += Counts.of(batch) + Counts(rejected=-len(waiting))  # a parent's fault is counted once
        if self._plan.kind == "cursor" and self._new_rejected is not None and batch.size:
            new, column = batch.chunk().table, str(self._table.source.cursor)
            if (seen := point_of(self._plan.cursor_seen)) is None:
                is_new = new.field(column).absent | True
            else:
                is_new = cursor.is_within(new, Range(column, cursor.just_after(seen), None, False), self._table.zone)
            rejected = 0 if batch.failures is None else int(is_new.gather(batch.failures["index"].unique()).sum())
            is_any_good = is_new.gather(batch.index).any() or is_new.gather(waiting).any()
            self._new_rejected = None if is_any_good else self._new_rejected + rejected

    def objection(self) -> RowgateError | None:
        if error := self._objection():
            error.args = (self._table.named(f"{self._name}: {error}" if self._name else str(error)),)
        return error

    def _objection(self) -> RowgateError | None:
        table, plan, counts = self._table, self._plan, self.counts
        good = counts.loaded + self.present
        if plan.kind == "resend":  # these rows were all bad once, so any share of them may still be
            return None
        if counts.read < plan.least_rows:
            least = table.source.min_rows
            stated = f"{least} of the last, so {plan.least_rows:,}" if least.is_share else f"{plan.least_rows:,}"
            return RowgateError(
                f"the source gave {counts.read:,} rows, fewer than source.min_rows ({stated}). Nothing was loaded."
            )
        if excess := self._excess(good):
            rejected = f"{counts.rejected:,} of {counts.read:,} rows were rejected"
            return TooManyRejectedError(f"{rejected}{excess}, so nothing was loaded.")
        if table.mode.replaces_table and not good and not table.load.allow_empty:
            return RowgateError(
                f"there is no good row, so `replace` would empty {table.target_name}. "
                "Set load.allow_empty if that is meant."
            )
        return None

    def _excess(self, good: int) -> str:
        """In what way too many rows were rejected, if they were."""
        table, counts, is_cursor = self._table, self.counts, self._plan.kind == "cursor"
        allowance = table.section.validation.max_rejected
        if table.found and not allowance:  # one bad table must not hold up all the others
            return ""
        if allowance := allowance or (_REPLACE_ALLOWANCE if table.load.mode == "replace" else None):
            base = max(counts.read, _LEAST_CURSOR_BASE) if is_cursor else counts.read
            is_passed = allowance.is_passed_by(counts.rejected, base)
            return f", more than max_rejected ({allowance}) allows" if is_passed else ""
        if is_cursor:
            return " and no new one was good" if (self._new_rejected or 0) >= _LEAST_CURSOR_BASE else ""
        return " and none was good" if counts.rejected and not good else ""
