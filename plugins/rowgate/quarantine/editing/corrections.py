"""Turning the cells that someone typed into corrections, or saying why they cannot be taken."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rowgate.data import Column, types
from rowgate.data.digits import canonical
from rowgate.errors import ConfigError, suggest
from rowgate.lazy import pl
from rowgate.quarantine.editing.listing import Listing
from rowgate.quarantine.storage.entries import CORRECTED, EXTRA, layout_of
from rowgate.quarantine.storage.journal import CORRECT
from rowgate.report.masking import HIDDEN

TypedCells = Mapping[str, Any]  # by source column, what someone typed


class RefusedCell(NamedTuple):
    at: int
    column: str
    message: str


def judge(listing: Listing, typed: Mapping[int, TypedCells]) -> tuple[pl.DataFrame, list[RefusedCell]]:
    """Return the corrections that can be taken, and the cells that are refused, such as those that break a rule."""
    edits, refusals = _corrections(listing, typed)
    index = edits["index"].unique().sort()
    after = listing.reasons(index, listing.edits_with(edits))
    before = listing.reasons(index, listing.edits) if any(after.values()) else {}
    for at, reasons in after.items():
        for reason in reasons:
            # A field that is made of several columns may take several corrections to mend.
            is_own = typed[at].keys() >= set(reason.columns) or reason not in before.get(at, ())
            refusals += [
                RefusedCell(at, name, reason.message) for name in reason.columns if is_own and name in typed[at]
            ]
    refused = pl.DataFrame([one[:2] for one in refusals], {"index": pl.UInt32, "column": pl.String}, orient="row")
    return edits.join(refused, on=["index", "column"], how="anti"), refusals


def _corrections(listing: Listing, typed: Mapping[int, TypedCells]) -> tuple[pl.DataFrame, list[RefusedCell]]:
    from rowgate.quarantine.editing.typed_values import (  # it imports openpyxl, and DAG parsing imports this
        BadCellError,
        typed_value,
    )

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
                if state in (CORRECTED, EXTRA) and (problem := why_unchangeable(listing, at)):
                    refusals.append(RefusedCell(at, name, problem))
                elif listing.exposure.masked and HIDDEN in str(cell):
                    refusals.append(RefusedCell(at, name, f"{HIDDEN} stands for a hidden value. Type the whole value."))
                else:
                    values[at] = typed_value(cell, layout.types.get(name, types.UNKNOWN), old, layout.reading)
            except BadCellError as error:
                refusals.append(RefusedCell(at, name, f"The cell {error}."))
        index, new = pl.Series(list(values), dtype=pl.UInt32), Column.from_python(list(values.values()))
        old = canonical(listing.source.field(name).take(index))
        frames.append(
            listing.subjects(index).with_columns(
                action=pl.lit(CORRECT), column=pl.lit(name), old=old, new=new.text, kind=new.kind, holds=True
            )
        )
    return pl.concat(frames, how="diagonal_relaxed"), refusals


def why_unchangeable(listing: Listing, at: int) -> str | None:
    if listing.states[at] == EXTRA:
        return "The source no longer has this row. Mend the rows that refer to it, or dismiss it."
    if listing.listed.can_rewrite or listing.states[at] != CORRECTED:
        return None
    return "This row has been appended with its corrections, and an append never changes a row. Change it in the table."
