"""How many of a table's rows a run may delete. It protects the target from a source that was cut short."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

from rowgate.config.amounts import Allowance
from rowgate.config.load import LoadSection
from rowgate.errors import LimitError, RowgateError

_USUAL_SHARE = Allowance(Decimal(20), is_share=True)
_ALWAYS_ALLOWED = 100


class DeleteGuard(NamedTuple):
    load: LoadSection
    is_found: bool  # the table comes from `source.tables`
    has_default_limit: bool
    allowed: int = 0  # by --allow-deletes, for this one run

    @property
    def refuses_empty_source(self) -> bool:
        """Among a whole database's tables, some are often empty."""
        is_stated = "allow_empty" in self.load.model_fields_set
        return not self.load.allow_empty and (is_stated or not self.is_found)

    def check(self, deleted: int, stored: int) -> None:
        """Raise if one delivery would delete too many of the stored rows."""
        stated, error = self.load.max_deleted, LimitError if self.load.max_deleted else RowgateError
        usual = _USUAL_SHARE if self.has_default_limit and deleted > _ALWAYS_ALLOWED else None
        if deleted > self.allowed and (allowance := stated or usual) and allowance.is_passed_by(deleted, stored):
            raise error(
                f"{deleted:,} of the {stored:,} rows of {self.load.table} would be deleted, more than max_deleted "
                f"({allowance}) allows, so nothing was loaded into it. {allow_once(deleted)}"
            )

    def check_empty_source(self, deleted: int) -> None:
        """For a delivery that has no rows at all."""
        if deleted > self.allowed and self.refuses_empty_source:
            raise LimitError(
                f"the source has no rows, so {self.load.table} would be emptied. {allow_once(deleted)} "
                "To allow it in every run, set load.allow_empty."
            )

    def check_emptied(self, deleted: int, rejected: int) -> None:
        """For a load that has left the table with no rows."""
        if rejected and deleted > self.allowed:
            raise RowgateError(
                f"the source has only bad rows, so {self.load.table} would be emptied. Mend them, or the rules. "
                + allow_once(deleted)
            )
        if self.allowed:  # too few were allowed, and yet the earlier checks have let this run through
            self.check_empty_source(deleted)


def allow_once(deleted: int) -> str:
    return f"If the source is right, start a new run with --allow-deletes {deleted}."
