"""Retrying open rows from their entries, without reading the source."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from rowgate.data import Batch, Chunk, Column, Rows
from rowgate.data.series import choose, mask_of, repeat
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import TableEdits, having
from rowgate.quarantine.storage.entries import (
    CORRECTED,
    OPEN_STATES,
    chunks_of,
    raw_of,
    rows_of,
    verdicts,
    waits_for_parent,
    whys,
)
from rowgate.quarantine.storage.identity import BY_CONTENT, Identity
from rowgate.quarantine.storage.journal import CORRECT, DISMISS

REFUSALS_PER_RUN = 1000


class RetryTarget(Protocol):
    """The target's table, inside the run's transaction."""

    can_retry: bool
    retries_by_place: bool  # whether rows from different files or windows must be tried apart

    def stored(self, keys: Rows) -> tuple[pl.Series, Column | None]:
        """The mask of the keys that the table has, and their versions."""

    def attempt(self, entries: pl.DataFrame, chunk: Chunk, edits: pl.DataFrame, must_be_new: pl.Series) -> Batch | None:
        """Take these records through the steps and into the table. Return None if this run cannot."""


@dataclass
class Retries:
    identity: Identity
    table_edits: TableEdits
    target: RetryTarget
    tries_all: bool  # as --rejects asks
    refusals: pl.Series  # the serials of the rows that the database refused and whose turn it is
    recovered: int = 0

    def __call__(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Retry the entries that are due, and return what is left. If nothing has changed, that is the same frame."""
        if not self.target.can_retry:
            return entries
        entries_at = entries.with_row_index("at").with_columns(now=self.table_edits.counts(entries["ident"]))
        due = entries_at.filter(self._are_due(entries_at))
        parts = chunks_of(due, by_place=self.target.retries_by_place) if due.height else ()
        changes = [change for part, chunk in parts for change in self._retry(part, chunk) if change.height]
        if not changes:
            return entries
        changed = pl.concat(changes, how="diagonal")
        same = entries_at.filter(~mask_of(changed["at"], entries.height))
        return pl.concat([same, changed.drop_nulls("state")], how="diagonal").sort("at").drop("at", "now")

    def _are_due(self, entries: pl.DataFrame) -> pl.Series:
        state, is_edited = pl.col("state"), pl.col("now") > pl.col("edits")
        has_turn = ~pl.col("is_refused").fill_null(False) | pl.col("serial").is_in(self.refusals.implode())
        is_wanted = pl.lit(self.tries_all) | is_edited | (has_turn if self.identity.key else waits_for_parent())
        is_due = (state.is_in(["missing", "stale"]) & is_wanted) | (
            (state == CORRECTED) & is_edited & self.identity.is_by_key
        )
        due = entries.select(is_due & ~pl.col("is_unsure")).to_series()
        stays_out = entries["repeats"].is_not_null()
        if self.table_edits:
            edits = self.table_edits.matching(rows_of(entries), entries["raw"], entries["ident"])
            stays_out = still_repeats(entries, edits) | having(edits, DISMISS, entries.height)
        return due & ~stays_out

    def _retry(self, entries: pl.DataFrame, chunk: Chunk) -> Iterator[pl.DataFrame]:
        """Yield the entries that change. An entry that closes has a null state."""
        identity, height = self.identity, entries.height
        edits = self.table_edits.matching(chunk.table, raw_of(chunk), entries["ident"])
        was_open = entries["state"].is_in(OPEN_STATES)
        # Such a row had no key of its own when it was read, so nothing says that it is newer than a stored one.
        must_be_new = entries["ident"].str.starts_with(BY_CONTENT) & was_open & identity.is_by_key
        if (batch := self.target.attempt(entries, chunk, edits, must_be_new)) is None:
            return
        self.recovered += int(was_open.gather(batch.index).sum())
        was_edited, entries = entries["now"] > entries["edits"], entries.with_columns(edits="now")
        if len(rows := batch.rows):
            state = choose(having(edits, CORRECT, height).gather(batch.index), CORRECTED).cast(pl.String)
            yield entries[batch.index].with_columns(
                state=state, key=identity.keys(rows), version=identity.versions(rows)
            )
        rejected = repeat(False, height)
        if (failures := batch.failures) is not None:
            now = whys(failures)
            rejected = mask_of(now["index"], height)
            differs = now["why"].ne_missing(entries["why"].gather(now["index"])) | was_edited.gather(now["index"])
            if differs.any():
                found = verdicts(failures.filter(pl.col("index").is_in(now["index"].filter(differs).implode())))
                yield entries[found["index"]].with_columns(
                    *found.drop("index"), pl.col("state").replace(CORRECTED, "stale")
                )
        if batch.skipped:  # `skip_if` has come to leave them out
            yield entries.filter(~rejected & ~mask_of(batch.index, height)).with_columns(state=pl.lit(None, pl.String))


def still_repeats(entries: pl.DataFrame, edits: pl.DataFrame) -> pl.Series:
    """The mask of the rows that `unique` refused, and in which nobody has corrected the repeated value."""
    corrections = edits.filter("holds", action=CORRECT)
    mends = corrections.filter(pl.col("column").is_in(entries["repeats"].gather(corrections["index"])))
    return entries["repeats"].is_not_null() & ~mask_of(mends["index"], entries.height)
