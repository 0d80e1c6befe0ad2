"""The part of a mode that deals with the stored rows which a delivery lacks, and the limit on how many may go."""

from __future__ import annotations

import zlib
from decimal import Decimal

from rowgate.config.amounts import Allowance
from rowgate.config.load import LoadSection
from rowgate.data import Batch, Counts, Rows
from rowgate.engine.modes.base import Delivery, GroupChecksums
from rowgate.engine.modes.policy import LoadPolicy
from rowgate.engine.stored.vanished_keys import PendingDeletes
from rowgate.errors import RowgateError

_USUAL_SHARE = Allowance(Decimal(20), is_share=True)
_ALWAYS_ALLOWED = 100
_FEW_GROUPS = 50  # the ledger keeps the checksums of so many


class Removal:
    """The removal that one delivery causes. This base class needs no rows, and removes nothing."""

    needs_rows = False
    groups: GroupChecksums = None

    def note_keys(self, batch: Batch) -> None:
        """Take each of the delivery's batches, either all before the first is written or each as it is written."""

    def apply(self) -> int:
        """After the last batch, remove the rows. Return how many."""
        return 0

    def _distinct_groups(self, groups: Rows) -> Rows:
        """Return each of these values of `by` once, and add it to `groups`."""
        spellings = groups.to_json()
        if self.groups is not None:
            found = {*self.groups, *(zlib.crc32(one.encode()) for one in spellings.unique().head(_FEW_GROUPS + 1))}
            self.groups = tuple(sorted(found)) if len(found) <= _FEW_GROUPS else None
        return groups.filter(spellings.is_first_distinct())


class Remover:
    """This base class serves the modes that remove nothing."""

    must_go_first = False  # whether rows must be removed before any is written, even where the mode does not say so
    pending: PendingDeletes | None = None

    def begin(self, delivery: Delivery) -> Removal:
        return Removal()

    def finish(self, written: Counts) -> Counts:
        """Return the load's counts, given those of its row writer."""
        return written


def check_deletes(load: LoadSection, policy: LoadPolicy, deleted: int, stored: int, *, has_rows: bool = True) -> None:
    """Raise if a delivery would delete too many of the stored rows. `has_rows` is whether the delivery has any."""
    if policy.follows_deletes and deleted and not (has_rows or load.allow_empty):
        raise RowgateError(
            f"the source has no rows, so `deletes` would empty {load.table}. Set load.allow_empty if that is meant."
        )
    usual = _USUAL_SHARE if policy.follows_deletes and deleted > _ALWAYS_ALLOWED else None
    if (allowance := load.max_deleted or usual) and allowance.is_passed_by(deleted, stored):
        raise RowgateError(
            f"{deleted:,} of the {stored:,} rows of {load.table} would be deleted, more than max_deleted "
            f"({allowance}) allows, so nothing was loaded. If the source is right, raise load.max_deleted "
            "and start a new run."
        )
