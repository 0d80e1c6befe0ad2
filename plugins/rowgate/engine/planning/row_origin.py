"""A row's place: the file or the window that it came in, as the quarantine stores it."""

from __future__ import annotations

from rowgate.data.values import decoder, to_json
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.plan import Piece, TablePlan
from rowgate.quarantine.storage.identity import OLD_WORKBOOK

_FILE, _WINDOW = "file ", "window "


def place_of(table: Table, plan: TablePlan, piece: Piece) -> str:
    """Empty for a query that has no window, or that has a cursor. An append names a file by its unit."""
    is_append = not table.policy.is_idempotent
    if plan.kind == "resend":
        return OLD_WORKBOOK
    if piece.file:
        return _FILE + (piece.file.unit if is_append else piece.file.name)
    window = piece.window if any(piece.window) or is_append else plan.window
    return _WINDOW + to_json(window) if any(window) and not table.source.cursor else ""


def file_in(place: str) -> str:
    """The name or the unit, if the place is a file."""
    return place.removeprefix(_FILE) if place.startswith(_FILE) else ""


def window_in(place: str) -> tuple[str | None, str | None]:
    start, end = decoder.decode(place.removeprefix(_WINDOW)) if place.startswith(_WINDOW) else (None, None)
    return start, end
