"""Nested names that the config reads and that no record has, which would otherwise null a column in silence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rowgate.config import Place
from rowgate.data import Column, Kind, Rows
from rowgate.data.nested import as_lists, parse_structures
from rowgate.mapping import Use
from rowgate.mapping.elements import TEXT_MEMBERS

Trail = tuple[str, ...]


class UnmatchedPaths:
    """It stops looking for a name once it has seen it, so it costs little after the first rows."""

    def __init__(self, uses: Sequence[Use]) -> None:
        self._unseen: dict[Trail, Place] = {
            (use.name, *trail[: length + 1]): use.place
            for use in uses
            if use.name and not use.optional
            for trail in use.trails
            for length, name in enumerate(trail)
            if name not in TEXT_MEMBERS
        }
        self._missed: set[Trail] = set()  # there was a value that might have held it

    def look_at(self, rows: Rows) -> None:
        for some in (rows.slice(0, 20), rows) if self._unseen else ():
            for trail in list(self._unseen):
                parents = _values(some.field(trail[0]))
                for name in trail[1:-1]:
                    parents = _values(parents.field(name))
                if not parents.field(trail[-1]).is_(Kind.MISSING).all():
                    del self._unseen[trail]
                elif len(parents):
                    self._missed.add(trail)

    def notes(self) -> Iterator[str]:
        for trail, place in self._unseen.items():
            if trail in self._missed:
                yield f'No record has "{".".join(trail)}", which {place} reads, so it was missing in every row.'


def _values(column: Column) -> Column:
    """Those that are not empty, with each list in place of its elements."""
    column = parse_structures(column)
    while column.is_(Kind.ARRAY).any():
        column = as_lists(column).elements[0]
    return column.filter(~column.empty)
