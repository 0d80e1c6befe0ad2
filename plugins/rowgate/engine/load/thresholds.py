"""The counts at which a run must not commit. They apply to each delivery by itself."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal

from rowgate.config.amounts import Allowance
from rowgate.data import Batch, Counts
from rowgate.data.series import repeat
from rowgate.databases import Range
from rowgate.engine.load.job import TableJob
from rowgate.engine.ranges import cursor
from rowgate.engine.ranges.window import point_of
from rowgate.engine.relations.orphans import RULE
from rowgate.errors import LimitError, RowgateError, TooManyRejectedError
from rowgate.lazy import pl

_REPLACE_ALLOWANCE = Allowance(Decimal(10), is_share=True)
# A cursor run may read only a few rows. One bad row among them must not stall the cursor.
_LEAST_CURSOR_BASE = 100


class Thresholds:
    def __init__(self, job: TableJob, name: str = "", counts: Counts | None = None) -> None:
        """`name` is how an error names the delivery. `counts` are those of the batches that are not to be added."""
        self._table, self._plan, self._extent, self._name = job.table, job.plan, job.extent, name
        self.counts = counts or Counts()
        self._new_rejected: int | None = 0  # of the rows past the cursor. None once one of them was good.

    def add(self, batch: Batch, already_open: Callable[[Batch], pl.Series]) -> None:
        """`already_open` gives the positions of the rejected rows that the quarantine had before this run.

        A row that only waits for its parent does not count as rejected, so that the parent's fault counts once.
        """
        waiting = counted = pl.Series(dtype=pl.UInt32)
        if (failures := batch.failures) is not None:
            waiting, counted = failures.filter(rule=RULE)["index"].unique(), failures["index"].unique()
            excused = pl.concat([waiting, already_open(batch)]) if self._extent.excuses_open_rows else waiting
            counted = counted.filter(~counted.is_in(excused.implode()))
        self.counts += Counts.of(batch) + Counts(rejected=len(counted) - batch.rejected)
        if self._extent.follows_cursor and self._new_rejected is not None and batch.size:
            is_new = self._are_past_cursor(batch)
            rejected = int(is_new.gather(counted).sum())
            is_any_good = is_new.gather(batch.index).any() or is_new.gather(waiting).any()
            self._new_rejected = None if is_any_good else self._new_rejected + rejected

    def objection(self, already_appended: int = 0) -> RowgateError | None:
        """`already_appended` is how many rows were skipped because the table has them. They count as good."""
        if error := self._objection(self.counts.loaded + already_appended):
            error.args = (f"{self._name}: {error}" if self._name else str(error),)
        return error and self._table.blame(error)

    def _objection(self, good: int) -> RowgateError | None:
        table, plan, counts = self._table, self._plan, self.counts
        if not self._extent.reads_source:  # these rows were all bad once, so any share of them may still be
            return None
        if counts.read < plan.least_rows:
            least = table.source.min_rows
            stated = f"{least} of the last, so {plan.least_rows:,}" if least.is_share else f"{plan.least_rows:,}"
            return LimitError(
                f"the source gave {counts.read:,} rows, fewer than source.min_rows ({stated}). Nothing was loaded."
            )
        if excess := self._excess(good):
            rejected = f"{counts.rejected:,} of {counts.read:,} rows were rejected"
            return TooManyRejectedError(f"{rejected}{excess}, so nothing was loaded.")
        guard = self._extent.policy.guard
        if table.policy.replaces_table and not good and guard.refuses_empty_source and not guard.allowed:
            return LimitError(
                f"there is no good row, so `replace` would empty {table.target_name}. If that is meant, run once "
                "with --allow-deletes, giving the table's number of rows. "
                "To allow it in every run, set load.allow_empty."
            )
        return None

    def _excess(self, good: int) -> str:
        """Say in what way too many rows were rejected, if they were."""
        table, counts, follows_cursor = self._table, self.counts, self._extent.follows_cursor
        allowance = table.section.validation.max_rejected
        if table.found and not allowance:  # one bad table must not hold up all the others
            return ""
        if allowance := allowance or (_REPLACE_ALLOWANCE if table.policy.replaces else None):
            base = max(counts.read, _LEAST_CURSOR_BASE) if follows_cursor else counts.read
            is_passed = allowance.is_passed_by(counts.rejected, base)
            return f", more than max_rejected ({allowance}) allows" if is_passed else ""
        if follows_cursor:
            return " and no new one was good" if (self._new_rejected or 0) >= _LEAST_CURSOR_BASE else ""
        return " and none was good" if counts.rejected and not good else ""

    def _are_past_cursor(self, batch: Batch) -> pl.Series:
        """The mask of the records that are new, and not read again only for the lookback."""
        if (seen := point_of(self._plan.cursor_seen)) is None:
            return repeat(True, batch.size)
        past = Range(str(self._table.source.cursor), cursor.just_after(seen), None, with_unknown=False)
        return cursor.is_within(batch.chunk().table, past, self._table.zone)
