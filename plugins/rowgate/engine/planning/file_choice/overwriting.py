"""The files to read for a mode that overwrites: an older delivery must never win over a later one."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from rowgate.databases.ledger import FileMark
from rowgate.engine.planning.file_choice.base import FileChoice
from rowgate.engine.planning.plan import Piece


class OverwritingChoice(FileChoice):
    def _pieces(self, groups: list[list[FileMark]]) -> list[Piece]:
        """After an old delivery, the later ones are read again. If one is gone, the old one only fills gaps."""
        table, read = self._table, self._read_already()
        known = {mark.order: mark for _, marks in self._own for mark in marks}
        due = [group for group in groups if self._is_due(group, read)]
        if self._is_one_delivery:
            return [Piece(mark) for group in due for mark in group]
        later = {id(group): self._later_than(group, known) for group in due}
        needed = {old.order: old for group in due if self._replays(group, known) for old in later[id(group)]}
        taken = {mark.order for group in due for mark in group}
        present = {mark.order: mark for group in groups for mark in group}
        more = (present.get(order) or self._still_there(old) for order, old in needed.items() if order not in taken)
        for mark in filter(None, more):
            due.append(group := [mark])
            later[id(group)] = self._later_than(group, known)
            taken.add(mark.order)
        fills_gaps = (
            table.policy.can_fill_gaps and not table.policy.follows_deletes
        )  # a missing key may be a deleted one
        pieces = []
        for number, group in enumerate(sorted(due, key=lambda group: min(map(self._rank, group)))):
            gone = next((old for old in later[id(group)] if old.order not in taken), None)
            if gone:
                outcome = "only added the keys that were missing" if fills_gaps else "was not loaded"
                self._notes.append(f"{group[0].name} is older than {gone.name} as that was loaded, so it {outcome}.")
            if not gone or fills_gaps:
                pieces += [self._piece(mark, number, group, is_overtaken=bool(gone)) for mark in group]
        return pieces

    @property
    def _is_one_delivery(self) -> bool:
        """Whether the pattern's files are the parts of all that there is."""
        return self._table.source.files == "parts" and not self._table.is_windowed

    def _read_already(self) -> set[int]:
        """The orders of the files already loaded with today's source, params and mapping, less this run's own."""
        read, cleared = set[int](), set[int]()
        for load, marks in reversed(self._own):
            if load.run_id == self._request.run_id:
                cleared |= {mark.order for mark in marks}
            elif (load.scope, load.pipeline) == (self._plan.scope, self._table.ledger_name):
                if load.details.mapping not in ("", self._plan.mapping):
                    break
                read |= {mark.order for mark in marks}
        return read - cleared

    def _is_due(self, group: Sequence[FileMark], read: set[int]) -> bool:
        is_asked = self._reads_all or not self._is_pattern
        return is_asked or any(mark.order not in read for mark in group) or self._has_lost_a_part(group)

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
        last = self._own[-1][1] if self._is_one_delivery and self._own else []
        return bool({mark.name for mark in last} - {mark.name for mark in group})

    def _later_than(self, group: Sequence[FileMark], known: dict[int, FileMark]) -> list[FileMark]:
        return [old for old in known.values() if self._must_follow(old, group)]

    def _must_follow(self, old: FileMark, group: Sequence[FileMark]) -> bool:
        """Whether a delivery that was loaded comes after this one, and may hold some of the same rows."""
        if self._table.policy.version_decides or self._rank(old) <= max(map(self._rank, group)):
            return False
        is_new = not all(mark.order for mark in group)
        if is_new and self._table.is_windowed and self._date(old.name) == self._date(group[0].name):
            return False
        return any(old.groups is None or mark.groups is None or set(old.groups) & set(mark.groups) for mark in group)

    def _replays(self, group: Sequence[FileMark], known: dict[int, FileMark]) -> bool:
        """Whether the later deliveries must be read again after this one. Not for a new file that is the oldest."""
        is_oldest = all(self._rank(old) > self._rank(group[0]) for old in known.values())
        return not self._request.file and (bool(group[0].order) or not is_oldest)

    def _still_there(self, old: FileMark) -> FileMark | None:
        mark = self._mark(old.name) if self._table.is_windowed and self._inbox.path(old.name).exists() else None
        return mark if mark and mark.order == old.order else None

    def _rank(self, mark: FileMark) -> tuple[datetime, float]:
        """What deliveries sort by: the order in which they came. For an upsert from a dated path, their dates."""
        by_date = self._table.policy.can_fill_gaps
        return self._date(mark.name) if by_date else datetime.min, mark.order or float("inf")
