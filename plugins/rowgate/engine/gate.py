"""The counts at which a run must not commit."""

from __future__ import annotations

from decimal import Decimal

from rowgate.config.amounts import Allowance
from rowgate.data import Counts
from rowgate.engine.plan import TablePlan
from rowgate.engine.table import Table
from rowgate.errors import RowgateError, TooManyRejectedError

_REPLACE_ALLOWANCE = Allowance(Decimal(10), is_share=True)
_LEAST_CURSOR_BASE = 100  # so that one bad row among a few changed ones cannot stall the cursor


def objection(counts: Counts, table: Table, plan: TablePlan) -> RowgateError | None:
    rejected = f"{counts.rejected:,} of {counts.read:,} rows were rejected"
    if plan.is_repeat:
        return None
    if plan.kind == "resend":  # these rows were all bad once, so any share of them may still be
        if counts.rejected and counts.rejected == counts.read:
            return TooManyRejectedError(f"{rejected}, so nothing was loaded. The report gives the reasons.")
        return None
    if counts.read < table.source.min_rows:
        return RowgateError(
            f"the source gave {counts.read:,} rows, fewer than source.min_rows ({table.source.min_rows:,}). "
            "Nothing was loaded."
        )
    allowance = table.section.validation.max_rejected or (_REPLACE_ALLOWANCE if table.load.mode == "replace" else None)
    if allowance:
        base = max(counts.read, _LEAST_CURSOR_BASE) if plan.kind == "cursor" else counts.read
        if counts.rejected > (allowance.amount * base / 100 if allowance.is_share else allowance.amount):
            return TooManyRejectedError(
                f"{rejected}, more than max_rejected ({allowance}) allows, so nothing was loaded."
            )
    elif counts.rejected and not counts.loaded and plan.kind != "cursor":
        return TooManyRejectedError(f"{rejected} and none was good, so nothing was loaded.")
    if table.mode.replaces_table and not counts.loaded and not table.load.allow_empty:
        return RowgateError(
            f"there is no good row, so `replace` would empty {table.name}. Set load.allow_empty if that is meant."
        )
    return None
