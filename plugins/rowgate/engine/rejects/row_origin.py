"""What the quarantine must know of a table and of a run's plan: where a row came from, and what must hold it."""

from __future__ import annotations

from collections.abc import Sequence

from rowgate.data import Batch, Chunk, Rows
from rowgate.data.values import decoder, to_json
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import digest, params_of
from rowgate.engine.planning.plan import Piece, TablePlan
from rowgate.engine.ranges.window import Window
from rowgate.engine.steps.admit import with_file_name
from rowgate.quarantine.storage.identity import OLD_WORKBOOK, Identity

_FILE, _WINDOW = "file ", "window "


def identity_of(table: Table, key: Sequence[str]) -> Identity:
    def fields(chunk: Chunk, names: Sequence[str]) -> Rows:
        whole = Chunk(with_file_name(table.steps, chunk.table, chunk), chunk.reading)
        return table.steps.fields_of(Batch.start(whole), names)

    load, used = table.load, params_of(table)
    params = digest(sorted(used.items())) if used else ""
    return Identity(fields, tuple(key), load.version, load.by, not table.mode.may_repeat, params, table.zone)


def place_of(table: Table, plan: TablePlan, piece: Piece) -> str:
    """An append knows a file by its unit, which outlasts a new name."""
    if plan.kind == "resend":
        return OLD_WORKBOOK
    if piece.file:
        return _FILE + (piece.file.name if table.mode.may_repeat else piece.file.unit)
    window = piece.window if any(piece.window) or not table.mode.may_repeat else plan.window
    return _WINDOW + to_json(window) if any(window) and not table.source.cursor else ""


def unit_in(place: str) -> str:
    return place.removeprefix(_FILE) if place.startswith(_FILE) else ""


def window_in(place: str) -> tuple[str | None, str | None]:
    start, end = decoder.decode(place.removeprefix(_WINDOW)) if place.startswith(_WINDOW) else (None, None)
    return start, end


def reads_everything(table: Table, plan: TablePlan) -> bool:
    """Whether a row that this run does not read is no longer in the source."""
    source = table.source
    if plan.kind == "resend" or not plan.pieces:
        return False
    if source.query:
        return plan.kind == "full" or (plan.kind != "window" and not plan.cursor_from)
    if not table.mode.may_repeat or any(piece.is_overtaken for piece in plan.pieces) or plan.is_one_file:
        return False
    return source.files == "parts" and not table.is_windowed


class Holders:
    """Says which of a run's deliveries is the last that must hold a row, if the source still has it."""

    def __init__(self, table: Table, plan: TablePlan) -> None:
        self._table, self._plan, self._used = table, plan, params_of(table)
        pieces = [piece for piece in plan.pieces if not piece.is_overtaken and plan.kind != "resend"]
        self._deliveries = {place_of(table, plan, piece): piece.delivery for piece in pieces}
        self._last = max((piece.delivery for piece in pieces), default=0)

    def __call__(self, params: str, place: str) -> int | None:
        table, plan = self._table, self._plan
        if table.mode.replaces_table and plan.kind != "resend":
            return self._last if plan.pieces or not plan.has_files else None
        is_appended_file = unit_in(place) and not table.mode.may_repeat
        if not is_appended_file and self._has_other_values(params):
            return None
        has_whole_files = table.load.deletes and table.source.file and not (table.load.by or plan.is_partial)
        if (has_whole_files and plan.pieces) or (table.mode.may_repeat and reads_everything(table, plan)):
            return self._last
        if place in self._deliveries and not table.source.cursor:
            return self._deliveries[place]
        if not any(window := window_in(place)):
            return None
        holding = (at for own, at in self._deliveries.items() if any(window_in(own)) and _holds(own, window))
        return max(holding, default=None)

    def _has_other_values(self, params: str) -> bool:
        theirs = decoder.decode(params)
        return any(digest(theirs[name]) != mine for name, mine in self._used.items() if name in theirs)


def _holds(place: str, window: tuple[str | None, str | None]) -> bool:
    return Window.parse(*window_in(place)).holds(Window.parse(*window))
