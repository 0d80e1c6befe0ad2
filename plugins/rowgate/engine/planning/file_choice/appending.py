"""The files to read for an append. It follows a file even when the file is renamed or grows."""

from __future__ import annotations

from msgspec.structs import replace

from rowgate.databases.ledger import FileMark
from rowgate.engine.pipeline.source_file import path_matters
from rowgate.engine.planning.file_choice.base import FileChoice, unit_of
from rowgate.engine.planning.fingerprints import logic_of
from rowgate.engine.planning.plan import Piece


class AppendingChoice(FileChoice):
    def _pieces(self, groups: list[list[FileMark]]) -> list[Piece]:
        """A file may safely be read again, since the load skips the rows that it has added before."""
        table, request, read = self._table, self._request, self._read_already()
        self._follow_renames(groups)
        by_bytes = {mark.digest: mark for _, marks in self._loads for mark in marks}
        is_asked = self._reads_all or request.file or (table.is_windowed and self._plan.kind == "window")
        is_asked = is_asked or (request.again and not self._is_pattern)
        pieces, units = [], set[str]()
        for number, group in enumerate(groups):
            for at, mark in enumerate(group):
                same = by_bytes.setdefault(mark.digest, mark)
                if same.name != mark.name and not mark.order and self._bytes_decide(mark) and not request.again:
                    self._notes.append(f"{mark.name} has the same bytes as {same.name}, so it was skipped.")
                    group[at] = replace(same, name=mark.name, modified=mark.modified, unit=same.unit or unit_of(same))
            if is_asked or any(mark.order not in read for mark in group):
                for mark in group:
                    if (unit := mark.unit or unit_of(mark)) not in units:
                        units.add(unit)
                        pieces.append(Piece(replace(mark, unit=unit), delivery=number))
        return pieces

    def _read_already(self) -> set[int]:
        """The orders of the files read under today's rules, or by a pattern under any rules, less this run's own."""
        logic = logic_of(self._table)
        read = {mark.order for load, marks in self._loads if load.logic == logic for mark in marks}
        if self._is_pattern:
            read |= {mark.order for _, marks in self._own for mark in marks}
        return read - {mark.order for load, marks in self._own if load.run_id == self._request.run_id for mark in marks}

    def _follow_renames(self, groups: list[list[FileMark]]) -> None:
        """If a file has moved to another name, as a rotated log does, the file at its old path is a new one."""
        moved = {mark.unit for group in groups for mark in group if mark.order and mark.name not in self._last_marks}
        for group in groups:
            group[:] = [replace(mark, unit="") if not mark.order and mark.unit in moved else mark for mark in group]

    def _bytes_decide(self, mark: FileMark) -> bool:
        """Whether a file with the same bytes has the same rows. It has not if its name or path adds to them."""
        table = self._table
        return not (table.is_windowed or path_matters(table, mark.name))
