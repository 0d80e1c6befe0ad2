"""summary.json: all that a report says about a run, apart from its rejected rows."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

from rowgate.data import Counts

FORMAT = 1
EVERY_COLUMN = "*"
_LONGEST_RUN = timedelta(days=1)  # a run that has not ended by then is taken to have been killed

Bounds = tuple[str | None, str | None]  # of a window: from, and up to but not including
Trigger = Literal["manual", "scheduled", "backfill"]
Status = Literal["running", "success", "partial", "failed"]  # a partial run commits all but its held tables
RunKind = Literal["plain", "cursor", "window", "full", "resend"]  # a resend tries the quarantine, and reads no source


class Exposure(msgspec.Struct, frozen=True):
    """Which of the source's columns people may see, and which ones each field was made from."""

    shown: tuple[str, ...] = ()  # the columns that the config reads; EVERY_COLUMN stands for all
    masked: tuple[str, ...] = ()  # columns and nested members, in lower case; EVERY_COLUMN stands for all
    origins: dict[str, dict[str, tuple[str, ...]]] = {}  # by step and field; a field not listed is its own column
    wording: dict[str, str] = {}  # messages that name a field, and the same with its source column

    def stricter(self, other: "Exposure") -> "Exposure":
        """This one, with the other's masks too."""
        return msgspec.structs.replace(self, masked=tuple(sorted({*self.masked, *other.masked})))


class Summary(Counts, frozen=True, kw_only=True):
    format: int = FORMAT
    pipeline: str
    description: str | None = None
    run_id: str
    trigger: Trigger = "manual"
    kind: RunKind = "plain"
    scope: str = ""  # runs with the same scope read the same query or pattern, with the same params
    source: str = ""
    target: str = ""
    window: Bounds = (None, None)  # what was read
    is_backfill: bool = False  # it read a window, where the pipeline's usual runs follow a cursor
    files: dict[str, str] = {}  # each file that was read, with the digest of its content where that was taken
    exposure: Exposure = Exposure()  # with the masks of all tables
    started: datetime
    finished: datetime | None = None
    status: Status = "running"
    failed_step: str | None = None
    error: str | None = None
    tables: dict[str, Counts] = {}
    held: dict[str, str] = {}  # the tables that were left as they were, each with the reason
    gaps: tuple[Bounds, ...] = ()  # the pipeline's, when this run was reported on
    quarantine: str = ""  # the folder of its target in the pipeline's quarantine
    opened: int = 0  # the open rows that were not open before
    send_error: str | None = None  # why the mail or a notification did not go out
    added_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def is_committed(self) -> bool:
        return self.status in ("success", "partial")

    @property
    def is_under_way(self) -> bool:
        return self.status == "running" and datetime.now(UTC) - self.started < _LONGEST_RUN

    def reworded(self, reword: Callable[[str], str]) -> "Summary":
        """With its error and its notes in other words."""
        error = self.error and reword(self.error)
        return msgspec.structs.replace(self, error=error, notes=tuple(map(reword, self.notes)))

    @property
    def all_notes(self) -> tuple[str, ...]:
        added = self.added_columns
        columns = f"New {'column' if len(added) == 1 else 'columns'} in the table: {', '.join(added)}."
        return (columns, *self.notes) if added else self.notes


def gap_in_words(gap: Bounds) -> str:
    return f"The window from {gap[0] or 'the beginning'} to {gap[1] or 'the end'} has not been loaded."


def gaps_in_words(gaps: Sequence[Bounds]) -> str:
    """One note for them all. Empty if there are none."""
    more = f" Nor {'has 1 later window' if len(gaps) == 2 else f'have {len(gaps) - 1:,} later windows'}."
    return gap_in_words(gaps[0]) + more * (len(gaps) > 1) if gaps else ""
