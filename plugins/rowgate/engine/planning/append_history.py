"""The rows that an append has added before. It keeps a hash of each, so that reading them again doubles none.

The hashes are in `<staging>/<pipeline>/appended/`, eight bytes for each row. The ledger says whose they are.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rowgate import storage
from rowgate.databases.ledger import Appended, LoadRecord
from rowgate.databases.statement import may_remove_rows
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.file_choice.base import marks_of
from rowgate.engine.planning.fingerprints import digest, has_same_params, origin_of
from rowgate.engine.planning.load_history import LoadHistory, covered_by
from rowgate.engine.planning.plan import Piece, Plan, TablePlan
from rowgate.engine.ranges.window import Window, in_intervals
from rowgate.errors import RowgateError
from rowgate.staging.folder import pipeline_folder

HASH_BYTES = 8


class AppendedRows(NamedTuple):
    """What one earlier load added from one file or window."""

    load: LoadRecord
    appended: Appended

    @property
    def window(self) -> Window:
        return Window.parse(*self.appended.window)

    def hashes(self) -> bytes | None:
        """Return None if the hashes are lost, or were never kept."""
        path = hashes_path(self.load.pipeline, self.load.read_id, self.load.target)
        start, rows = self.appended.start, self.appended.rows
        if not rows:
            return None if rows is None else b""
        with storage.explained(path), suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(start * HASH_BYTES)
            content = file.read(rows * HASH_BYTES)
            return content if zlib.crc32(content) == self.appended.checksum else None
        return None


def appended_before(
    table: Table, history: LoadHistory, plan: TablePlan, pieces: Sequence[Piece]
) -> list[list[AppendedRows]]:
    """For each piece, what has been added from its file, or from any window that overlaps it."""
    if table.source.file:
        of_files = [one for load in history.find(files="read or recovered") for one in _of_load(load)]
        by_unit = {unit: list(some) for unit, some in groupby(sorted(of_files, key=_unit), _unit)}
        return [_since_last_start(by_unit.get(piece.file.unit if piece.file else "", []), None) for piece in pieces]
    start, end = plan.window
    origin, loads = origin_of(table), history.find(overlapping=(start, end)) if start and end else history.find()
    loads = [
        load
        for load in loads
        if (load.kind != "resend" or load.details.appended) and (load.details.origin == origin or history.is_own(load))
    ]
    found = [one for load in loads for one in _of_load(load) if not one.appended.unit]
    windows = (Window.parse(*piece.window) for piece in pieces)
    return [_since_last_start([one for one in found if one.window.overlaps(own)], own) for own in windows]


def is_snapshot(table: Table) -> bool:
    """For a query with no window: whether a run may append all its rows, whatever earlier runs have added."""
    return _empties_first(table) or bool(table.steps.volatile)


def without_unchecked(table: Table, run: Plan, plan: TablePlan, history: LoadHistory) -> TablePlan:
    """Take out of the plan what an earlier run has appended without hashes. Reading it again could double rows."""
    pieces = list(plan.pieces)
    if table.query and table.is_windowed:
        window = Window.parse(*plan.window) if plan.kind == "window" else None
        intervals = in_intervals(window, table.config.pipeline, run.started)
        pieces = [Piece(window=one.texts, delivery=n if window else 0) for n, one in enumerate(intervals)]
    elif table.query and (done := history.own(run_id=run.run_id)):
        return replace(plan, pieces=(), notes=(*plan.notes, f"The run {done[0].run_id} has appended its rows already."))
    kept, notes = [], list(plan.notes)
    for piece, found in zip(pieces, appended_before(table, history, plan, pieces), strict=True):
        lost = [] if run.again else [one for one in found if _empties_first(table) or one.hashes() is None]
        if not lost or (table.query and not table.is_windowed and is_snapshot(table)):
            kept.append(piece)
        elif piece.file and piece.file.order:
            notes.append(_unchecked_note(piece.file.name, lost[0]))
        elif piece.file or not table.is_windowed or not all(has_same_params(table, one.load) for one in lost):
            what = f"{piece.file.name}, which has changed since" if piece.file else "rows that this run may read again"
            raise RowgateError(
                f"the run {lost[-1].load.run_id} has appended {what}, and rowgate has no record of which rows those "
                "were, so some could double. Give load a `key`. If all that this run reads is new, give --again."
            )
        else:
            notes += [_unchecked_note(f"the window {added.window}", added) for added in lost]
            rest = Window.parse(*piece.window).without([added.window for added in lost])
            kept += [replace(piece, window=window.texts) for window in rest]
    return replace(plan, pieces=tuple(kept), notes=tuple(dict.fromkeys(notes)))


def hashes_path(ledger_name: str, read_id: str, table: str) -> Path:
    return pipeline_folder(ledger_name.partition("/")[0]) / "appended" / f"{read_id}-{digest(ledger_name, table)}"


def _empties_first(table: Table) -> bool:
    """Whether `before` may take out rows that an earlier run added, so that their hashes cannot be trusted."""
    return may_remove_rows(table.load.before or "", table.target)


def _unchecked_note(what: str, added: AppendedRows) -> str:
    return (
        f"The run {added.load.run_id} has appended {what}, and rowgate has no record of which rows those were. "
        "So that none doubles, it was not read again: late or mended rows of it were not checked."
    )


def _of_load(load: LoadRecord) -> list[AppendedRows]:
    if load.details.appended or not load.rows_loaded:
        return [AppendedRows(_as_read(load, appended), appended) for appended in load.details.appended]
    # Format 1, or a load in another mode, which kept no hashes.
    if load.details.files:
        return [AppendedRows(load, Appended(mark.unit)) for mark in marks_of(load)]
    return [AppendedRows(load, Appended(window=(None, None) if load.kind == "plain" else covered_by(load).texts))]


def _as_read(load: LoadRecord, appended: Appended) -> LoadRecord:
    if appended.params is None:
        return load
    return replace(load, details=replace(load.details, params=appended.params))


def _since_last_start(found: Sequence[AppendedRows], window: Window | None) -> list[AppendedRows]:
    kept: list[AppendedRows] = []
    for added in found:
        if added.appended.starts_over:
            kept = [
                one
                for one in kept
                if window and not (added.window.holds(one.window) and one.load.scope == added.load.scope)
            ]
        kept.append(added)
    return kept


def _unit(added: AppendedRows) -> str:
    return added.appended.unit
