"""Finding, correcting and dismissing rows. The command line, the page and the workbook all work through this."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from rowgate.data import Column, types
from rowgate.data.digits import canonical
from rowgate.data.series import repeat
from rowgate.errors import ConfigError, RowgateError, TooManyRejectedError, suggest
from rowgate.lazy import pl
from rowgate.quarantine.amendments import Amendments
from rowgate.quarantine.entries import CORRECTED, EXTRA, FAILED, content_of, layout_of, stacked
from rowgate.quarantine.journal import CORRECT, DISMISS, REOPEN, SUBJECT, WITHDRAW, read_journal, record
from rowgate.quarantine.listing import DISMISSED, Check, Edit, ListedRow, Listing
from rowgate.quarantine.store import RunList, Store, TableList
from rowgate.report.masking import HIDDEN
from rowgate.staging import Exposure

OUT = "out"  # open, or rejected by the last failed run
VIEWS = ("open", "waiting", CORRECTED, DISMISSED, FAILED, OUT, "all")

Cells = Mapping[str, Any]  # by source column, what someone typed


class Selection(NamedTuple):
    view: str = "open"
    text: str = ""
    reason: str = ""
    table: str | None = None


class Deed(NamedTuple):
    """One thing that someone did, to any number of rows."""

    first: Edit
    rows: int
    order: int
    can_be_undone: bool


class Refusal(NamedTuple):
    at: int
    column: str
    message: str


@dataclass
class Desk:
    """The quarantine as it is when it is first looked at. `refreshed` sees what has been changed since."""

    store: Store
    exposures: Mapping[str, Exposure]  # of the tables to show, as the config has them now
    check: Check
    user: str = ""
    via: str = "command"
    most_rows: Mapping[str, int] | None = None  # of each table: the newest, for a reader that needs no more

    @cached_property
    def current(self) -> RunList:
        return self.store.current()

    @cached_property
    def failed(self) -> RunList:
        return self.store.failed(self.current)

    @cached_property
    def journal(self) -> pl.DataFrame:
        return read_journal(self.store)

    @cached_property
    def listings(self) -> dict[str, Listing]:
        """Of the tables that have entries."""
        listings = {}
        for name, exposure in self.exposures.items():
            lists = [run.tables[name] for run in (self.failed, self.current) if name in run.tables]
            if frames := list(self._frames(lists, self._most(name))):
                amendments, prefix = Amendments(self.journal, name), f"{name}:" * (len(self.exposures) > 1)
                exposure = exposure.stricter(lists[0].exposure)
                listings[name] = Listing(name, lists[0], stacked(frames), amendments, exposure, self.check, prefix)
        return listings

    @property
    def is_complete(self) -> bool:
        return all(table.is_complete for name, table in self.current.tables.items() if name in self.exposures)

    @property
    def open(self) -> int:
        if self.current.edits == self.journal.height:  # which spares reading the rows
            return sum(table.open for name, table in self.current.tables.items() if name in self.exposures)
        return sum(int(listing.is_open.sum()) for listing in self.listings.values())

    def refreshed(self) -> Desk:
        return replace(self)

    def select(self, selection: Selection) -> dict[str, pl.Series]:
        """The positions of the chosen rows in each table's listing."""
        chosen = {}
        for name, listing in self.listings.items():
            if selection.table not in (None, name):
                continue
            views = {"open": listing.is_open, "waiting": listing.is_waiting, "all": repeat(True, len(listing.states))}
            views[OUT] = listing.is_open | (listing.states == FAILED)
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
        """A row has two entries if the last failed run read another copy of it."""
        for listing in self.listings.values():
            if len(index := (listing.ids == id).arg_true()):
                return listing, index
        near = [
            one for listing in self.listings.values() for one in listing.ids.filter(listing.ids.str.ends_with(f":{id}"))
        ]
        advice = f'Did you mean "{near[0]}"?' if near else "`rowgate rejects list --all` shows the ids."
        raise ConfigError(f'{self.store.pipeline}: no row in quarantine has the id "{id}". {advice}')

    def fix(self, listing: Listing, index: pl.Series, cells: Cells) -> None:
        """Gives these rows the same corrections, or none of them any."""
        edits, refusals = self.judge(listing, dict.fromkeys(index, cells))
        if refusals:
            messages = dict.fromkeys(f"{refusal.column}: {refusal.message}" for refusal in refusals)
            raise TooManyRejectedError("\n".join([*messages, "Nothing was recorded."]))
        self.save(edits)

    def judge(self, listing: Listing, typed: Mapping[int, Cells]) -> tuple[pl.DataFrame, list[Refusal]]:
        """The corrections that these cells amount to, less those whose new value breaks its own rules."""
        edits, refusals = _corrections(listing, typed)
        index = edits["index"].unique().sort()
        after = listing.reasons(index, listing.edits_with(edits))
        before = listing.reasons(index, listing.edits) if any(after.values()) else {}
        for at, reasons in after.items():
            for reason in reasons:
                # A field that is made of several columns may take several corrections to mend.
                is_own = typed[at].keys() >= set(reason.columns) or reason not in before.get(at, ())
                refusals += [
                    Refusal(at, name, reason.message) for name in reason.columns if is_own and name in typed[at]
                ]
        refused = pl.DataFrame([one[:2] for one in refusals], {"index": pl.UInt32, "column": pl.String}, orient="row")
        return edits.join(refused, on=["index", "column"], how="anti"), refusals

    def alike(self, listing: Listing, at: int, column: str) -> pl.Series:
        """The rows that are out and have the same source value as this one. Of a secret, that is not told."""
        index = pl.Series([at], dtype=pl.UInt32)
        if listing.is_secret(column, index):
            return index
        values = canonical(listing.source.field(column))
        is_out = (listing.is_open | (listing.states == FAILED)) & listing.entries["raw"].is_null()
        # A row in which someone has put another value keeps it.
        others = listing.edits.filter("holds", column=column)["index"]
        return (
            (values.eq_missing(values.gather(index)) & is_out & ~listing.among(others)) | listing.among(index)
        ).arg_true()

    def withdraw(self, listing: Listing, index: pl.Series, columns: Sequence[str] = ()) -> int:
        edits = listing.edits.filter(pl.col("index").is_in(index.implode()), action=CORRECT)
        return self._withdraw(listing, edits.filter(pl.col("column").is_in(columns)) if columns else edits)

    def _withdraw(self, listing: Listing, edits: pl.DataFrame) -> int:
        if problem := next(filter(None, (_why_fixed(listing, at) for at in edits["index"])), None):
            raise RowgateError(problem)
        return self.save(edits.with_columns(action=pl.lit(WITHDRAW), new=None, kind=None))

    def dismiss(self, listing: Listing, index: pl.Series) -> int:
        index = index.filter(~listing.states.gather(index).is_in([CORRECTED, DISMISSED]))
        old = content_of(listing.source.take(index), listing.entries["raw"].gather(index))
        return self.save(_about(listing, index).with_columns(action=pl.lit(DISMISS), column=None, old=old))

    def reopen(self, listing: Listing, index: pl.Series) -> int:
        edits = listing.edits.filter("holds", pl.col("index").is_in(index.implode()), action=DISMISS)
        return self.save(edits.with_columns(action=pl.lit(REOPEN)))

    def undo(self, order: int) -> int:
        """Takes back what is left of one thing that someone did."""
        count = 0
        for listing in self.listings.values():
            edits = listing.edits.filter(order=order)
            count += self.reopen(listing, edits.filter(action=DISMISS)["index"])
            count += self._withdraw(listing, edits.filter(action=CORRECT))
        return count

    def recent_edits(self, count: int) -> list[Deed]:
        """The last things that people did, newest first."""
        made = self.journal.filter(pl.col("by").is_not_null(), pl.col("table").is_in(list(self.exposures)))
        alike = ("order", "table", "column", "action", "new")
        made = made.with_columns(rows=pl.len().over(alike)).unique(alike, maintain_order=True).tail(count).reverse()
        deeds = []
        for one in made.iter_slices(1):
            listing, order = self.listing(one["table"][0]), one["order"][0]
            deeds.append(Deed(listing.described(one)[0], one["rows"][0], order, order in listing.edits["order"]))
        return deeds

    def save(self, edits: pl.DataFrame) -> int:
        """Gives the number of rows that they concern."""
        if edits.height:
            self.journal = record(
                self.store, self.journal, edits.unique(SUBJECT, maintain_order=True), self.user, self.via
            )
        return edits["ident"].n_unique()

    def listing(self, name: str) -> Listing:
        if name in self.listings:
            return self.listings[name]
        listed = self.current.tables.get(name) or TableList()
        exposure, prefix = (
            self.exposures.get(name, Exposure()).stricter(listed.exposure),
            f"{name}:" * (len(self.exposures) > 1),
        )
        return Listing(name, listed, stacked([]), Amendments(self.journal, name), exposure, self.check, prefix)

    def _most(self, table: str) -> int | None:
        return None if self.most_rows is None else self.most_rows.get(table, 0)

    def _frames(self, lists: Sequence[TableList], most: int | None) -> Iterator[pl.DataFrame]:
        count = 0
        for segment in (segment for listed in lists for segment in listed.segments):
            if most is None or count < most:
                yield (frame := self.store.get(segment))
                count += int((frame["state"] != CORRECTED).sum())


def _corrections(listing: Listing, typed: Mapping[int, Cells]) -> tuple[pl.DataFrame, list[Refusal]]:
    from rowgate.quarantine.typed import BadCellError, typed_value  # it imports openpyxl, and DAG parsing imports this

    frames, refusals = [listing.edits.clear()], []
    layouts = {text: layout_of(text) for text in listing.entries["layout"].unique()}
    for name in dict.fromkeys(name for cells in typed.values() for name in cells):
        if name not in listing.columns:
            raise ConfigError(f'the pipeline reads no source column "{name}". {suggest(name, listing.columns)}')
        index = pl.Series([at for at, cells in typed.items() if name in cells], dtype=pl.UInt32)
        olds, values = listing.source.field(name).take(index), {}
        states, read_as = listing.states.gather(index), listing.entries["layout"].gather(index)
        for at, old, state, text in zip(index, olds.to_python(), states, read_as, strict=True):
            cell, layout = typed[at][name], layouts[text]
            try:
                if state in (CORRECTED, EXTRA) and (problem := _why_fixed(listing, at)):
                    refusals.append(Refusal(at, name, problem))
                elif listing.exposure.masked and HIDDEN in str(cell):
                    refusals.append(Refusal(at, name, f"{HIDDEN} stands for a hidden value. Type the whole value."))
                else:
                    values[at] = typed_value(cell, layout.types.get(name, types.UNKNOWN), old, layout.reading)
            except BadCellError as error:
                refusals.append(Refusal(at, name, f"The cell {error}."))
        index, new = pl.Series(list(values), dtype=pl.UInt32), Column.from_python(list(values.values()))
        old = canonical(listing.source.field(name).take(index))
        frames.append(
            _about(listing, index).with_columns(
                action=pl.lit(CORRECT), column=pl.lit(name), old=old, new=new.text, kind=new.kind, holds=True
            )
        )
    return pl.concat(frames, how="diagonal_relaxed"), refusals


def _about(listing: Listing, index: pl.Series) -> pl.DataFrame:
    return listing.entries.select("ident", "key", "serial")[index].with_columns(index=index, table=pl.lit(listing.name))


def _why_fixed(listing: Listing, at: int) -> str | None:
    if listing.states[at] == EXTRA:
        return "The source no longer has this row. Mend the rows that refer to it, or dismiss it."
    if listing.listed.can_rewrite or listing.states[at] != CORRECTED:
        return None
    return "This row has been appended with its corrections, and an append never changes a row. Change it in the table."
