"""Noticing a nested path that the config reads and no record has. Such a typo would fill a column with nulls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rowgate.config import Place
from rowgate.data import Column, Kind, Rows
from rowgate.data.nested import as_lists, parse_structures
from rowgate.mapping import Use
from rowgate.mapping.elements import TEXT_MEMBERS

MemberPath = tuple[str, ...]


class UnmatchedPaths:
    """It stops looking for a name once it has seen it, so it costs little after the first rows."""

    def __init__(self, uses: Sequence[Use]) -> None:
        self._unseen: dict[MemberPath, Place] = {
            (use.name, *path[: length + 1]): use.place
            for use in uses
            if use.name and not use.optional
            for path in use.trails
            for length, name in enumerate(path)
            if name not in TEXT_MEMBERS
        }
        self._missed: set[MemberPath] = set()  # the paths whose parent value was there, without that member

    def look_at(self, rows: Rows) -> None:
        for some in (rows.slice(0, 20), rows) if self._unseen else ():
            for path in list(self._unseen):
                parents = _values(some.field(path[0]))
                for name in path[1:-1]:
                    parents = _values(parents.field(name))
                if not parents.field(path[-1]).is_(Kind.MISSING).all():
                    del self._unseen[path]
                elif len(parents):
                    self._missed.add(path)

    def notes(self) -> Iterator[str]:
        for path, place in self._unseen.items():
            if path in self._missed:
                yield f'No record has "{".".join(path)}", which {place} reads, so it was missing in every row.'


def _values(column: Column) -> Column:
    """The values that are not empty, with each list replaced by its elements."""
    column = parse_structures(column)
    while column.is_(Kind.ARRAY).any():
        column = as_lists(column).elements[0]
    return column.filter(~column.empty)
