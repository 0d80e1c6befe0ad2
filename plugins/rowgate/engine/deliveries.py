"""Which files a run reads, in what order, and which of them make one delivery."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby

from msgspec.structs import replace

from rowgate.databases.ledger import FileMark, Record
from rowgate.engine.digests import logic_of
from rowgate.engine.earlier import EarlierLoads
from rowgate.engine.plan import Piece, TablePlan
from rowgate.engine.request import Request
from rowgate.engine.source_file import path_matters
from rowgate.engine.table import Table
from rowgate.engine.window import Window, date_in, dated_paths

ORDERS_A_LOAD = 1_000_000
_LOADS_OF_ONE_PATH = 50  # that are looked at for its order


def marks_of(record: Record) -> list[FileMark]:
    """With the order and the unit that a file has from the load that first read it."""
    return [
        replace(
            mark,
            order=mark.order or record.position * ORDERS_A_LOAD + number,
            unit=mark.unit or unit_of(mark),
        )
        for number, mark in enumerate(record.details.files, 1)
    ]


def unit_of(mark: FileMark) -> str:
    return f"{mark.name} {mark.digest[:12]}"


class Deliveries:
    """`starts_over` says that what this pipeline read before must be read again."""

    def __init__(
        self, table: Table, request: Request, plan: TablePlan, earlier: EarlierLoads, starts_over: bool
    ) -> None:
        self._table, self._request, self._plan, self._earlier = table, request, plan, earlier
        self._stated, self._inbox = str(table.source.file), table.inbox
        self._is_pattern = (
            not request.file
            and not table.reads_one_path
            and (not table.is_windowed or self._inbox.is_pattern(self._stated))
        )
        self._reads_all = plan.kind == "full" or (starts_over and table.mode.may_repeat)
        self._notes: list[str] = []
        limit = _LOADS_OF_ONE_PATH if table.reads_one_path and table.mode.may_repeat else None
        self._loads = [(load, marks_of(load)) for load in earlier.find("details LIKE '%\"files\"%'", limit=limit)]
        is_own = {load.position: earlier.is_own(load) for load, _ in self._loads}
        self._own = [(load, marks) for load, marks in self._loads if is_own[load.position]]
        # What each path last held. Another pipeline's relative path is another file.
        self._held = {
            mark.name: mark
            for load, marks in self._loads
            for mark in marks
            if is_own[load.position] or (not table.mode.may_repeat and (mark.name[0] == "/" or "://" in mark.name))
        }

    def plan(self) -> TablePlan:
        table, listed = self._table, self._listing()
        self._plan = replace(self._plan, has_files=any(listed))
        if table.mode.replaces_table and (table.source.files != "deliveries" or self._request.file):
            pieces = [Piece(FileMark(name, *self._inbox.version(name))) for names in listed for name in names]
            return replace(self._plan, pieces=tuple(pieces), notes=(*self._plan.notes, *self._notes))
        marks = {name: self._mark(name) for names in listed for name in names}
        is_parts = (table.source.files or ("parts" if table.is_windowed else "deliveries")) == "parts"
        groups = [[marks[name] for name in names] for names in listed if names]
        groups = groups if is_parts else [[mark] for group in groups for mark in group]
        if not self._plan.rests_on_loads and not is_parts and self._plan.position:  # the table is being filled anew
            former = {
                (m.name, m.digest): m.order for load in self._earlier.ledger.every_record() for m in marks_of(load)
            }
            groups.sort(key=lambda group: former.get((group[0].name, group[0].digest), float("inf")))
        pieces = self._to_append(groups) if not table.mode.may_repeat else self._in_order(groups)
        passed: list[Piece] = []
        if table.load.deletes and not table.load.by and table.load.mode == "upsert":  # the last one has every row
            passed = [piece for piece in pieces if piece.is_read_again and piece.delivery < pieces[-1].delivery]
            pieces = [piece for piece in pieces if piece not in passed]
        if marks and not pieces and not self._notes:
            self._notes.append("No file is new or changed.")
        read = {piece.file.name for piece in pieces if piece.file}
        unread = [mark for group in groups for mark in group if mark.name not in read and mark.order]
        unread = [mark for mark in (*unread, *self._hashed_late()) if mark != self._held.get(mark.name)]
        unread += [piece.file for piece in passed if piece.file]
        return replace(self._plan, pieces=tuple(pieces), unread=tuple(unread), notes=(*self._plan.notes, *self._notes))

    def _listing(self) -> list[list[str]]:
        """The files of each window, oldest first. An undated path has one."""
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
        """It has an order if the ledger knows this delivery, and a unit if it knows the file."""
        held, mark = self._held.get(name), FileMark(name, *self._inbox.version(name))
        if held and (held.size, held.modified) == (mark.size, mark.modified):
            return held
        if (
            self._table.reads_one_path
            and self._table.mode.may_repeat
            and not self._request.file
            and len(self._held) <= 1
        ):
            return mark  # it has no other delivery to keep its place among, so hashing it can wait
        mark = replace(mark, digest=self._inbox.digest(name))
        if held and held.digest == mark.digest:
            return replace(held, modified=mark.modified)
        for old in self._held.values():  # a file that was renamed or moved keeps its size, time and bytes
            if (old.size, old.modified, old.digest) == (mark.size, mark.modified, mark.digest):
                return replace(old, name=name)
        return replace(mark, unit=held.unit) if held else mark

    def _hashed_late(self) -> list[FileMark]:
        """The pipeline's one path, now that `file` brings another delivery."""
        inbox = self._inbox
        marks = (mark for mark in self._held.values() if self._request.file and not mark.digest)
        kept = (mark for mark in marks if inbox.path(mark.name).exists())
        return [replace(m, digest=inbox.digest(m.name)) for m in kept if inbox.version(m.name) == (m.size, m.modified)]

    def _is_due(self, marks: Sequence[FileMark], read: set[int]) -> bool:
        return self._reads_all or not self._is_pattern or any(mark.order not in read for mark in marks)

    def _read_already(self) -> set[int]:
        """The orders that this pipeline has read as it would now. A run that is cleared reads its own again."""
        read: set[int] = set()
        mapping, cleared = self._plan.mapping, set[int]()
        for load, marks in reversed(self._own):
            if load.run_id == self._request.run_id:
                cleared |= {mark.order for mark in marks}
            elif not self._table.mode.may_repeat or (load.scope, load.pipeline) == (
                self._plan.scope,
                self._table.loader,
            ):
                if self._table.mode.may_repeat and load.details.mapping not in ("", mapping):
                    break
                read |= {mark.order for mark in marks}
        return read - cleared

    def _in_order(self, groups: list[list[FileMark]]) -> list[Piece]:
        """For a mode that overwrites. An old delivery is followed by the later ones, or else must not win."""
        table, read = self._table, self._read_already()
        known = {mark.order: mark for _, marks in self._own for mark in marks}
        due = [group for group in groups if self._is_due(group, read) or self._has_lost_a_part(group)]
        if table.source.files == "parts" and not table.is_windowed:  # the parts are all that there is
            return [Piece(mark) for group in due for mark in group]
        later = {id(group): [old for old in known.values() if self._must_follow(old, group)] for group in due}
        needed = {old.order: old for group in due if self._replays(group, known) for old in later[id(group)]}
        taken = {mark.order for group in due for mark in group}
        present = {mark.order: mark for group in groups for mark in group}
        more = (present.get(order) or self._still_there(old) for order, old in needed.items() if order not in taken)
        for mark in filter(None, more):
            due.append([mark])
            later[id(due[-1])] = [old for old in known.values() if self._must_follow(old, [mark])]
            taken.add(mark.order)
        pieces = []
        for number, group in enumerate(sorted(due, key=lambda group: min(map(self._rank, group)))):
            gone = next((old for old in later[id(group)] if old.order not in taken), None)
            fills_gaps = table.mode.may_fill_gaps and not table.load.deletes  # a missing key may be a deleted one
            if gone:
                outcome = "only added the keys that were missing" if fills_gaps else "was not loaded"
                self._notes.append(f"{group[0].name} is older than {gone.name} as that was loaded, so it {outcome}.")
            if not gone or fills_gaps:
                pieces += [self._piece(mark, number, group, is_overtaken=bool(gone)) for mark in group]
        return pieces

    def _piece(self, mark: FileMark, number: int, group: Sequence[FileMark], *, is_overtaken: bool) -> Piece:
        table = self._table
        is_unstated = self._is_pattern and not (table.source.files or table.is_windowed)
        return Piece(
            mark,
            delivery=number,
            is_read_again=all(one.order for one in group),
            is_overtaken=is_overtaken,
            may_be_a_part=is_unstated and not mark.unit and bool(number or self._own),
        )

    def _has_lost_a_part(self, group: Sequence[FileMark]) -> bool:
        is_whole = self._table.source.files == "parts" and not self._table.is_windowed and self._own
        return bool(is_whole and {mark.name for mark in self._own[-1][1]} - {mark.name for mark in group})

    def _must_follow(self, old: FileMark, group: Sequence[FileMark]) -> bool:
        """Whether a delivery that was loaded comes after this one, and may hold some of the same rows."""
        load = self._table.load
        is_settled_by_version = load.version and not load.deletes and load.mode != "history"
        if is_settled_by_version or self._rank(old) <= max(map(self._rank, group)):
            return False
        if (
            self._table.is_windowed
            and self._date(old.name) == self._date(group[0].name)
            and not all(m.order for m in group)
        ):
            return False
        return any(old.groups is None or mark.groups is None or set(old.groups) & set(mark.groups) for mark in group)

    def _replays(self, group: Sequence[FileMark], known: dict[int, FileMark]) -> bool:
        """Adding the missing keys is all that there is to do for a new file that is older than every other."""
        is_oldest = all(self._rank(old) > self._rank(group[0]) for old in known.values())
        return not self._request.file and (bool(group[0].order) or not is_oldest)

    def _still_there(self, old: FileMark) -> FileMark | None:
        mark = self._mark(old.name) if self._table.is_windowed and self._inbox.path(old.name).exists() else None
        return mark if mark and mark.order == old.order else None

    def _rank(self, mark: FileMark) -> tuple[datetime, float]:
        """Deliveries keep the order in which they came. Those of a dated path upsert in the order of their dates."""
        by_date = self._table.mode.may_fill_gaps
        return self._date(mark.name) if by_date else datetime.min, mark.order or float("inf")

    def _date(self, name: str) -> datetime:
        return date_in(self._stated, name) or (datetime.max if self._table.is_windowed else datetime.min)

    def _to_append(self, groups: list[list[FileMark]]) -> list[Piece]:
        """A file that is read again adds only the rows that it has not added."""
        table, request, logic = self._table, self._request, logic_of(self._table)
        read = self._read_already()
        alike = {mark.order for load, marks in self._loads if load.logic == logic for mark in marks}
        read = (read | alike) - self._cleared() if self._is_pattern else alike - self._cleared()
        self._follow_renames(groups)
        by_bytes = {mark.digest: mark for _, marks in self._loads for mark in marks}
        pieces, units = [], set[str]()
        for number, group in enumerate(groups):
            for at, mark in enumerate(group):
                twin = by_bytes.setdefault(mark.digest, mark)
                if twin.name != mark.name and not mark.order and self._twins_count(mark) and not request.again:
                    self._notes.append(f"{mark.name} has the same bytes as {twin.name}, so it was skipped.")
                    group[at] = replace(twin, name=mark.name, modified=mark.modified, unit=twin.unit or unit_of(twin))
            is_asked = self._reads_all or bool(request.file or (table.is_windowed and self._plan.kind == "window"))
            if is_asked or (request.again and not self._is_pattern) or any(mark.order not in read for mark in group):
                for mark in group:
                    if (unit := mark.unit or unit_of(mark)) not in units:
                        units.add(unit)
                        pieces.append(Piece(replace(mark, unit=unit), delivery=number))
        return pieces

    def _cleared(self) -> set[int]:
        return {mark.order for load, marks in self._own if load.run_id == self._request.run_id for mark in marks}

    def _follow_renames(self, groups: Iterable[list[FileMark]]) -> None:
        """A path whose file has moved to another name, as a rotated log's does, now holds a new file."""
        groups = list(groups)
        moved = {mark.unit for group in groups for mark in group if mark.order and mark.name not in self._held}
        for group in groups:
            group[:] = [replace(mark, unit="") if not mark.order and mark.unit in moved else mark for mark in group]

    def _twins_count(self, mark: FileMark) -> bool:
        """Equal bytes are equal rows, unless the file's name or path says something about them."""
        table = self._table
        return not (table.is_windowed or path_matters(table, mark.name))
