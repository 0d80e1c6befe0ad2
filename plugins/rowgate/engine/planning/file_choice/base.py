"""Listing a table's files, and recognising those that earlier runs have loaded.

A file's `order` is its delivery's sequence number among the table's. Its `unit` is what an append knows it by.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from msgspec.structs import replace

from rowgate.databases.ledger import FileMark, LoadRecord
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Piece, TablePlan
from rowgate.engine.ranges.request import Request
from rowgate.engine.ranges.window import Window, date_in, dated_paths

_ORDERS_A_LOAD = 1_000_000
_LOADS_OF_ONE_PATH = 50  # that are looked at for its order


def marks_of(record: LoadRecord) -> list[FileMark]:
    """The files of a load. One that was new to that load gets its order and its unit from it."""
    return [
        replace(
            mark,
            order=mark.order or record.position * _ORDERS_A_LOAD + number,
            unit=mark.unit or unit_of(mark),
        )
        for number, mark in enumerate(record.details.files, 1)
    ]


def unit_of(mark: FileMark) -> str:
    return f"{mark.name} {mark.digest[:12]}"


class FileChoice(ABC):
    """A group here is the list of one delivery's files. A subclass chooses the groups to read."""

    def __init__(
        self, table: Table, request: Request, plan: TablePlan, history: LoadHistory, starts_over: bool
    ) -> None:
        """`starts_over` is true if the files that this pipeline read before must be read again."""
        self._table, self._request, self._plan, self._history = table, request, plan, history
        self._stated, self._inbox = str(table.source.file), table.inbox
        is_dated_file = table.is_windowed and not self._inbox.is_pattern(self._stated)
        self._is_pattern = not (request.file or table.reads_one_path or is_dated_file)
        self._overwrites_one_path = table.reads_one_path and table.policy.is_idempotent
        self._reads_all = plan.kind == "full" or (starts_over and table.policy.is_idempotent)
        self._notes: list[str] = []
        loads = history.find(files="read", limit=_LOADS_OF_ONE_PATH if self._overwrites_one_path else None)
        self._loads = [(load, marks_of(load)) for load in loads]
        is_own = {load.position: history.is_own(load) for load, _ in self._loads}
        self._own = [(load, marks) for load, marks in self._loads if is_own[load.position]]
        # What each path last held. Another pipeline's relative path names another file.
        self._last_marks = {
            mark.name: mark
            for load, marks in self._loads
            for mark in marks
            if is_own[load.position] or (not table.policy.is_idempotent and (mark.name[0] == "/" or "://" in mark.name))
        }

    def plan(self) -> TablePlan:
        table, listed = self._table, self._listing()
        pieces, unread = list[Piece](), list[FileMark]()
        if table.policy.replaces_table and (table.source.files != "deliveries" or self._request.file):
            pieces = [Piece(FileMark(name, *self._inbox.version(name))) for names in listed for name in names]
        elif groups := self._groups(listed):
            pieces, passed = self._without_needless(self._pieces(groups))
            unread = [*self._changed_marks(groups, pieces), *(piece.file for piece in passed if piece.file)]
            if not pieces and not self._notes:
                self._notes.append("No file is new or changed.")
        notes = (*self._plan.notes, *self._notes)
        return replace(self._plan, has_files=any(listed), pieces=tuple(pieces), unread=tuple(unread), notes=notes)

    @abstractmethod
    def _pieces(self, groups: list[list[FileMark]]) -> list[Piece]:
        """Choose what to read of these deliveries, in order."""

    def _groups(self, listed: list[list[str]]) -> list[list[FileMark]]:
        table, plan = self._table, self._plan
        marks = {name: self._mark(name) for names in listed for name in names}
        if (table.source.files or ("parts" if table.is_windowed else "deliveries")) == "parts":
            return [[marks[name] for name in names] for names in listed if names]
        each = [marks[name] for names in listed for name in names]
        if plan.position and not plan.rests_on_loads:  # an emptied table is filled again in the same order
            records = self._history.ledger.every_record()
            former = {(mark.name, mark.digest): mark.order for load in records for mark in marks_of(load)}
            each.sort(key=lambda mark: former.get((mark.name, mark.digest), float("inf")))
        return [[mark] for mark in each]

    def _without_needless(self, pieces: list[Piece]) -> tuple[list[Piece], list[Piece]]:
        """Return the pieces to read, and those to pass over because the last delivery has every row anyway."""
        if not self._table.policy.last_delivery_decides:
            return pieces, []
        passed = [piece for piece in pieces if piece.is_read_again and piece.delivery < pieces[-1].delivery]
        return [piece for piece in pieces if piece not in passed], passed

    def _changed_marks(self, groups: list[list[FileMark]], pieces: Sequence[Piece]) -> list[FileMark]:
        """The files that are not read, but whose new name, time or digest the ledger should learn."""
        read = {piece.file.name for piece in pieces if piece.file}
        unread = [mark for group in groups for mark in group if mark.name not in read and mark.order]
        return [mark for mark in (*unread, *self._hashed_late()) if mark != self._last_marks.get(mark.name)]

    def _listing(self) -> list[list[str]]:
        """The files of each window, oldest first. An undated path counts as one window."""
        plan, inbox, settings = self._plan, self._inbox, self._table.config.pipeline
        if self._request.file:
            return [[inbox.name(self._request.file)]]
        locations = dated_paths(self._stated, Window.parse(*plan.window) if plan.kind == "window" else None, settings)
        listed = [inbox.matching(one) if inbox.is_pattern(one) else [inbox.name(one)] for one in locations]
        if not any(listed):
            self._notes.append(f"No file matches {', '.join(locations)}.")
        if plan.kind == "full":
            return [list(names) for _, names in groupby(sorted(listed[0], key=self._date), self._date)]
        return listed

    def _mark(self, name: str) -> FileMark:
        """Describe a file as it is now. It gets an order if the ledger knows its content, and a unit if its name."""
        last, mark = self._last_marks.get(name), FileMark(name, *self._inbox.version(name))
        if last and (last.size, last.modified) == (mark.size, mark.modified):
            return last
        if self._overwrites_one_path and not self._request.file and len(self._last_marks) <= 1:
            return mark  # it has no other delivery to keep its place among, so hashing it can wait
        mark = replace(mark, digest=self._inbox.digest(name))
        if last and last.digest == mark.digest:
            return replace(last, modified=mark.modified)
        for old in self._last_marks.values():  # a file that was renamed or moved keeps its size, time and bytes
            if (old.size, old.modified, old.digest) == (mark.size, mark.modified, mark.digest):
                return replace(old, name=name)
        return replace(mark, unit=last.unit) if last else mark

    def _hashed_late(self) -> list[FileMark]:
        """Hash the pipeline's only file now. That could wait until `--file` brought another delivery."""
        inbox = self._inbox
        marks = (mark for mark in self._last_marks.values() if self._request.file and not mark.digest)
        kept = (mark for mark in marks if inbox.path(mark.name).exists())
        return [replace(m, digest=inbox.digest(m.name)) for m in kept if inbox.version(m.name) == (m.size, m.modified)]

    def _date(self, name: str) -> datetime:
        return date_in(self._stated, name) or (datetime.max if self._table.is_windowed else datetime.min)
