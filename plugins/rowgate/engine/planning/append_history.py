"""What an append remembers: a hash of each source row that it added, so that reading again adds only the others.

The hashes are in `<staging>/<pipeline>/appended/`, eight bytes for each row. The ledger says what each stretch is.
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
from rowgate.databases import Statement
from rowgate.databases.ledger import Appended, LoadRecord
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.file_choice.base import HAS_FILES, marks_of
from rowgate.engine.planning.fingerprints import digest, has_same_params, origin_of
from rowgate.engine.planning.load_history import LoadHistory, covered_by
from rowgate.engine.planning.plan import Piece, Plan, TablePlan
from rowgate.engine.ranges.window import Window, in_intervals
from rowgate.errors import RowgateError
from rowgate.staging.folder import pipeline_folder

HASH_BYTES = 8
_RECOVERS = "details LIKE '%\"recovered\"%'"  # such a load may have added rows of any file or window


class AppendedRows(NamedTuple):
    """What one earlier load added from one file or window."""

    load: LoadRecord
    appended: Appended

    @property
    def window(self) -> Window:
        return Window.parse(*self.appended.window)

    def hashes(self) -> bytes | None:
        """None if they are lost, or were never kept."""
        path = hashes_path(self.load.pipeline, self.load.read_id, self.load.target)
        start, rows = self.appended.start, self.appended.rows
        if not rows:
            return None if rows is None else b""
        with storage.explained(path), suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(start * HASH_BYTES)
            content = file.read(rows * HASH_BYTES)
            return content if zlib.crc32(content) == self.appended.checksum else None
        return None


def memories(table: Table, earlier: LoadHistory, plan: TablePlan, pieces: Sequence[Piece]) -> list[list[AppendedRows]]:
    """For each piece, what has been added from its file, or from any window that overlaps it."""
    if table.source.file:
        of_files = [one for load in earlier.find(f"({HAS_FILES} OR {_RECOVERS})") for one in _of_load(load)]
        by_unit = {unit: list(some) for unit, some in groupby(sorted(of_files, key=_unit), _unit)}
        return [_since_last_start(by_unit.get(piece.file.unit if piece.file else "", []), None) for piece in pieces]
    start, end = plan.window
    condition = f"(window_end IS NULL OR window_start < ? AND window_end > ? OR {_RECOVERS})"
    overlaps = (condition, end, start) if start and end else ()
    origin, loads = origin_of(table), earlier.find(*overlaps)
    loads = [
        load
        for load in loads
        if (load.kind != "resend" or load.details.appended) and (load.details.origin == origin or earlier.is_own(load))
    ]
    found = [one for load in loads for one in _of_load(load) if not one.appended.unit]
    windows = (Window.parse(*piece.window) for piece in pieces)
    return [_since_last_start([one for one in found if one.window.overlaps(own)], own) for own in windows]


def is_snapshot(table: Table) -> bool:
    """Whether each reading of a query that has no window is appended whole, whatever was before."""
    return _empties_first(table) or bool(table.steps.volatile)


def without_unchecked(table: Table, run: Plan, plan: TablePlan, earlier: LoadHistory) -> TablePlan:
    """The plan without what an earlier run has appended and cannot be compared with row by row."""
    pieces = list(plan.pieces)
    if table.query and table.is_windowed:
        window = Window.parse(*plan.window) if plan.kind == "window" else None
        intervals = in_intervals(window, table.config.pipeline, run.started)
        pieces = [Piece(window=one.texts, delivery=n if window else 0) for n, one in enumerate(intervals)]
    elif table.query and (done := earlier.own("run_id = ?", run.run_id)):
        return replace(plan, pieces=(), notes=(*plan.notes, f"The run {done[0].run_id} has appended its rows already."))
    kept, notes = [], list(plan.notes)
    for piece, found in zip(pieces, memories(table, earlier, plan, pieces), strict=True):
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
            notes += [_unchecked_note(f"the window {memory.window}", memory) for memory in lost]
            rest = Window.parse(*piece.window).without([memory.window for memory in lost])
            kept += [replace(piece, window=window.texts) for window in rest]
    return replace(plan, pieces=tuple(kept), notes=tuple(dict.fromkeys(notes)))


def hashes_path(loader: str, read_id: str, table: str) -> Path:
    return pipeline_folder(loader.partition("/")[0]) / "appended" / f"{read_id}-{digest(loader, table)}"


def _empties_first(table: Table) -> bool:
    """Whether `before` may take out rows that an earlier run added, so that no memory of them can be trusted."""
    words = {token.keyword for token in Statement(table.load.before or "", "sqlite").tokens}
    return bool(words & {"DELETE", "TRUNCATE", "DROP"})


def _unchecked_note(what: str, memory: AppendedRows) -> str:
    return (
        f"The run {memory.load.run_id} has appended {what}, and rowgate has no record of which rows those were. "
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
    for memory in found:
        if memory.appended.starts_over:
            kept = [
                one
                for one in kept
                if window and not (memory.window.holds(one.window) and one.load.scope == memory.load.scope)
            ]
        kept.append(memory)
    return kept


def _unit(memory: AppendedRows) -> str:
    return memory.appended.unit
