"""Finding, correcting and dismissing rows. The command line, the page and the workbook all work through this."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rowgate.data.series import repeat
from rowgate.errors import ConfigError, RowgateError, TooManyRejectedError
from rowgate.lazy import pl
from rowgate.quarantine.editing.corrections import TypedCells, judge, why_unchangeable
from rowgate.quarantine.editing.listing import DISMISSED, Edit, ListedRow, Listing, RowCheck
from rowgate.quarantine.storage.edits import TableEdits
from rowgate.quarantine.storage.entries import CORRECTED, FAILED, content_of, stacked
from rowgate.quarantine.storage.journal import CORRECT, DISMISS, REOPEN, SUBJECT, WITHDRAW, read_journal, record
from rowgate.quarantine.storage.store import RunList, Store, TableList
from rowgate.staging import Exposure

OUT = "out"
VIEWS = ("open", "waiting", CORRECTED, DISMISSED, FAILED, OUT, "all")


class Selection(NamedTuple):
    view: str = "open"
    text: str = ""
    reason: str = ""
    table: str | None = None


class RecentEdit(NamedTuple):
    """One thing that someone did, to any number of rows."""

    first: Edit
    rows: int
    order: int
    can_be_undone: bool


@dataclass
class QuarantineEditor:
    """It reads the quarantine once, when first asked. `refreshed` gives an editor that reads it anew."""

    store: Store
    exposures: Mapping[str, Exposure]  # of the tables to show, as the config has them now
    check: RowCheck
    user: str = ""
    via: str = "command"
    most_rows: Mapping[str, int] | None = None  # read only so many of each table's newest entries
    of_run: str | None = None  # of the failed runs' rows, show only this run's

    @cached_property
    def current(self) -> RunList:
        return self.store.current()

    @cached_property
    def failed(self) -> RunList:
        return self.store.failed(self.current, self.of_run)

    @cached_property
    def journal(self) -> pl.DataFrame:
        return read_journal(self.store)

    @cached_property
    def listings(self) -> dict[str, Listing]:
        """One for each table that has entries."""
        listings = {}
        for name in self.exposures:
            lists = [run.tables[name] for run in (self.failed, self.current) if name in run.tables]
            if frames := list(self._frames(lists, self._most(name))):
                listings[name] = self._listing(name, lists[0], stacked(frames))
        return listings

    @property
    def is_complete(self) -> bool:
        return all(table.is_complete for name, table in self.current.tables.items() if name in self.exposures)

    @property
    def open(self) -> int:
        if self.current.edits == self.journal.height:  # which spares reading the rows
            return sum(table.open for name, table in self.current.tables.items() if name in self.exposures)
        return sum(int(listing.is_open.sum()) for listing in self.listings.values())

    @property
    def known_open(self) -> int | None:
        """None before the first load, and while the list is incomplete."""
        return self.open if self.current.read_id and self.is_complete else None

    def refreshed(self) -> QuarantineEditor:
        return replace(self)

    def select(self, selection: Selection) -> dict[str, pl.Series]:
        """The positions of the chosen rows in each table's listing."""
        chosen = {}
        for name, listing in self.listings.items():
            if selection.table not in (None, name):
                continue
            views = {"open": listing.is_open, "waiting": listing.is_waiting, OUT: listing.is_out}
            views["all"] = repeat(True, len(listing.states))
            mask = views.get(selection.view, listing.states == selection.view)
            if selection.reason:
                mask &= listing.among(listing.failures.filter(reason=selection.reason)["index"])
            if selection.text:
                mask &= listing.holding(selection.text)
            if mask.any():
                chosen[name] = mask.arg_true().slice(0, self._most(name))
        return chosen

    def rows(self, chosen: Mapping[str, pl.Series], start: int = 0, count: int | None = None) -> Iterator[ListedRow]:
        for name, index in chosen.items():
            part = index.slice(start, count)
            start, count = max(0, start - len(index)), None if count is None else count - len(part)
            for first in range(0, len(part), 10_000):
                yield from self.listings[name].listed_rows(part.slice(first, 10_000))

    def find(self, id: str) -> tuple[Listing, pl.Series]:
        """Return a row's listing and its positions there. It has two if the last failed run read another copy of it."""
        for listing in self.listings.values():
            if len(index := (listing.ids == id).arg_true()):
                return listing, index
        near = [
            one for listing in self.listings.values() for one in listing.ids.filter(listing.ids.str.ends_with(f":{id}"))
        ]
        advice = f'Did you mean "{near[0]}"?' if near else "`rowgate rejects list --all` shows the ids."
        raise ConfigError(f'{self.store.pipeline}: no row in quarantine has the id "{id}". {advice}')

    def fix(self, listing: Listing, index: pl.Series, cells: TypedCells) -> None:
        """Make the same corrections in all these rows. If any is refused, nothing is recorded."""
        edits, refusals = judge(listing, dict.fromkeys(index, cells))
        if refusals:
            messages = dict.fromkeys(f"{refusal.column}: {refusal.message}" for refusal in refusals)
            raise TooManyRejectedError("\n".join([*messages, "Nothing was recorded."]))
        self.save(edits)

    def withdraw(self, listing: Listing, index: pl.Series, columns: Sequence[str] = ()) -> int:
        edits = listing.edits.filter(pl.col("index").is_in(index.implode()), action=CORRECT)
        return self._withdraw(listing, edits.filter(pl.col("column").is_in(columns)) if columns else edits)

    def _withdraw(self, listing: Listing, edits: pl.DataFrame) -> int:
        if problem := next(filter(None, (why_unchangeable(listing, at) for at in edits["index"])), None):
            raise RowgateError(problem)
        return self.save(edits.with_columns(action=pl.lit(WITHDRAW), new=None, kind=None))

    def dismiss(self, listing: Listing, index: pl.Series) -> int:
        index = index.filter(~listing.states.gather(index).is_in([CORRECTED, DISMISSED]))
        old = content_of(listing.source.take(index), listing.entries["raw"].gather(index))
        return self.save(listing.subjects(index).with_columns(action=pl.lit(DISMISS), column=None, old=old))

    def reopen(self, listing: Listing, index: pl.Series) -> int:
        edits = listing.edits.filter("holds", pl.col("index").is_in(index.implode()), action=DISMISS)
        return self.save(edits.with_columns(action=pl.lit(REOPEN)))

    def undo(self, order: int) -> int:
        """Take back those edits of one action that are still in force. Return how many rows that concerns."""
        count = 0
        for listing in self.listings.values():
            edits = listing.edits.filter(order=order)
            count += self.reopen(listing, edits.filter(action=DISMISS)["index"])
            count += self._withdraw(listing, edits.filter(action=CORRECT))
        return count

    def recent_edits(self, count: int) -> list[RecentEdit]:
        """The last things that people did, newest first."""
        made = self.journal.filter(pl.col("by").is_not_null(), pl.col("table").is_in(list(self.exposures)))
        alike = ("order", "table", "column", "action", "new")
        made = made.with_columns(rows=pl.len().over(alike)).unique(alike, maintain_order=True).tail(count).reverse()
        recent = []
        for one in made.iter_slices(1):
            listing, order = self.listing(one["table"][0]), one["order"][0]
            recent.append(RecentEdit(listing.described(one)[0], one["rows"][0], order, order in listing.edits["order"]))
        return recent

    def save(self, edits: pl.DataFrame) -> int:
        """Record these edits, and return how many rows they concern."""
        if edits.height:
            self.journal = record(
                self.store, self.journal, edits.unique(SUBJECT, maintain_order=True), self.user, self.via
            )
        return edits["ident"].n_unique()

    def listing(self, name: str) -> Listing:
        if name in self.listings:
            return self.listings[name]
        return self._listing(name, self.current.tables.get(name) or TableList(), stacked([]))

    def _listing(self, name: str, listed: TableList, entries: pl.DataFrame) -> Listing:
        exposure = self.exposures.get(name, Exposure()).stricter(listed.exposure)
        prefix = f"{name}:" if len(self.exposures) > 1 else ""
        return Listing(name, listed, entries, TableEdits(self.journal, name), exposure, self.check, prefix)

    def _most(self, table: str) -> int | None:
        return None if self.most_rows is None else self.most_rows.get(table, 0)

    def _frames(self, lists: Sequence[TableList], most: int | None) -> Iterator[pl.DataFrame]:
        count = 0
        for segment in (segment for listed in lists for segment in listed.segments):
            if most is None or count < most:
                yield (frame := self.store.get(segment))
                count += int((frame["state"] != CORRECTED).sum())
