"""The part of a mode that deals with the stored rows which a delivery lacks."""

from __future__ import annotations

import zlib

from rowgate.data import Batch, Counts, Rows
from rowgate.engine.modes.base import Delivery, GroupChecksums
from rowgate.engine.stored.vanished_keys import PendingDeletes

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
