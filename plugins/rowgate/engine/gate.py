"""Counting rows, and the counts at which a run must not commit."""

from __future__ import annotations

from decimal import Decimal

import msgspec

from rowgate.config.pipeline import Allowance
from rowgate.data import Batch
from rowgate.engine.pipeline import Program
from rowgate.engine.plan import Plan
from rowgate.errors import RowgateError, TooManyRejectedError

_REPLACE_ALLOWANCE = Allowance(Decimal(10), is_share=True)
_LEAST_CURSOR_BASE = 100  # so that one bad row among a few changed ones cannot stall the cursor


class Tally(msgspec.Struct, frozen=True):
    read: int = 0
    rejected: int = 0
    skipped: int = 0

    @staticmethod
    def of(batch: Batch) -> Tally:
        return Tally(batch.size, batch.rejected, batch.skipped)

    @property
    def passed(self) -> int:
        return self.read - self.rejected - self.skipped

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.read + other.read, self.rejected + other.rejected, self.skipped + other.skipped)


def check_counts(tally: Tally, program: Program, plan: Plan) -> None:
    pipeline = program.pipeline
    rejected = f"{tally.rejected:,} of {tally.read:,} rows were rejected"
    if plan.is_repeat:
        return
    if plan.kind == "resend":  # these rows were all bad once, so any share of them may still be
        if tally.rejected and tally.rejected == tally.read:
            raise TooManyRejectedError(f"{rejected}, so nothing was loaded. The report gives the reasons.")
        return
    if tally.read < pipeline.source.min_rows:
        raise RowgateError(
            f"the source gave {tally.read:,} rows, fewer than source.min_rows ({pipeline.source.min_rows:,}). "
            "Nothing was loaded."
        )
    allowance = pipeline.validation.max_rejected or (_REPLACE_ALLOWANCE if pipeline.load.mode == "replace" else None)
    if allowance:
        base = max(tally.read, _LEAST_CURSOR_BASE) if plan.kind == "cursor" else tally.read
        if tally.rejected > (allowance.amount * base / 100 if allowance.is_share else allowance.amount):
            raise TooManyRejectedError(
                f"{rejected}, more than max_rejected ({allowance}) allows, so nothing was loaded."
            )
    elif tally.rejected and not tally.passed and plan.kind != "cursor":
        raise TooManyRejectedError(f"{rejected} and none was good, so nothing was loaded.")
    if program.replaces_table and not tally.passed and not pipeline.load.allow_empty:
        raise RowgateError(
            f"there is no good row, so `replace` would empty {program.table}. Set load.allow_empty if that is meant."
        )
