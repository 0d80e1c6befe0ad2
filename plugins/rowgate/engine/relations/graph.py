"""Which tables of a run refer to which, and the order in which they can be written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from rowgate.databases import StoredColumn, TableSchema, Target, Transaction
from rowgate.databases.catalogue import Catalogue
from rowgate.databases.references import Link, declare
from rowgate.databases.shape import ForeignKey
from rowgate.engine.pipeline.table import Table


class ForeignKeyGraph:
    """The target's own foreign keys, and those of the source that the target lacks."""

    def __init__(self, target: Target, shapes: Mapping[Table, TableSchema]) -> None:
        self._target, self._shapes, self._name = target, dict(shapes), Catalogue(target).name
        self._by_name = {self._name(shape.name): shape for shape in shapes.values()}
        self._found = {table.found.name: table for table in shapes if table.found}
        keys = (key for shape in list(self._by_name.values()) for key in shape.foreign_keys)
        self._stated = {self._identity(link): link for link in map(self._link, keys) if link}
        links = (*self._stated.values(), *(link for table in shapes for link, _ in self._of_source(table)))
        self._all = list({self._identity(link): link for link in links}.values())
        self._from, self._to = defaultdict[str, list[Link]](list), defaultdict[str, list[Link]](list)
        for link in self._all:
            self._from[self.name(link.child)].append(link)
            self._to[self.name(link.parent)].append(link)

    def declare(self, transaction: Transaction, tables: Sequence[Table]) -> list[str]:
        """Gives these tables, which rowgate made, the source's foreign keys that they lack. Says which it could not."""
        made = {self.name(self._shapes[table]) for table in tables}
        links, unindexed = [], []
        for link in (link for table in tables for link, is_unique in self._of_source(table) if is_unique):
            if self._identity(link) in self._stated:
                continue
            if frozenset(slot.name for slot in link.parent_columns) in link.parent.unique_keys:
                links.append(link)
            elif self.name(link.parent) in made:
                links.append(link)
                unindexed.append(link)
        return [
            f"{link.child.name} could not get its foreign key to {link.parent.name}. rowgate checks it anyway."
            for link in declare(self._target, transaction, links, unindexed)
        ]

    def name(self, shape: TableSchema) -> str:
        return self._name(shape.name)

    def has(self, shape: TableSchema) -> bool:
        """Whether this run loads it."""
        return self.name(shape) in self._by_name

    def from_child(self, shape: TableSchema) -> list[Link]:
        return self._from[self.name(shape)]

    def to_parent(self, shape: TableSchema) -> list[Link]:
        """From the tables of this run."""
        return self._to[self.name(shape)]

    def to_parent_from_anywhere(self, shape: TableSchema) -> list[Link]:
        links = (*self.to_parent(shape), *filter(None, map(self._link, self._target.referring(shape))))
        return list({self._identity(link): link for link in links}.values())

    def in_order(self, tables: Sequence[Table]) -> list[list[Table]]:
        """Parents first, and else as written. Tables that refer to each other in a circle are one group."""
        names = {table: self.name(self._shapes[table]) if table in self._shapes else table.name for table in tables}
        parents: dict[str, set[str]] = {name: set() for name in names.values()}
        for link in self._all:
            parents[self.name(link.child)] |= {self.name(link.parent)} & parents.keys()
        ancestors = {name: _reachable(name, parents) for name in parents}
        groups: list[list[Table]] = []
        waiting = list(tables)
        while waiting:
            unwritten = {names[table] for table in waiting}
            first = next(t for t in waiting if all(names[t] in ancestors[up] for up in ancestors[names[t]] & unwritten))
            groups.append([table for table in waiting if table is first or names[table] in ancestors[names[first]]])
            waiting = [table for table in waiting if table not in groups[-1]]
        return groups

    def _of_source(self, table: Table) -> Iterator[tuple[Link, bool]]:
        """A key follows its columns through a rename. A history has a row for each version, and takes no part."""
        for reference in table.found.references if table.found else ():
            parent = self._found.get(reference.parent)
            if parent is None or not {table.load.mode, parent.load.mode} <= {"upsert", "replace", "append"}:
                continue
            own = _slots(self._shapes[table], map(table.lineage.field_for, reference.columns))
            its = _slots(self._shapes[parent], map(parent.lineage.field_for, reference.parent_columns))
            if own and its:
                yield Link(self._shapes[table], own, self._shapes[parent], its), reference.is_unique

    def _link(self, key: ForeignKey) -> Link | None:
        child, parent = (self._shape(name) for name in (key.child, key.parent))
        own, its = _slots(child, key.columns), _slots(parent, key.parent_columns)
        return Link(child, own, parent, its) if child and own and parent and its else None

    def _shape(self, table: str) -> TableSchema | None:
        return self._by_name.get(self._name(table)) or self._target.shape(table)

    def _identity(self, link: Link) -> object:
        pairs = zip(link.columns, link.parent_columns, strict=True)
        return self.name(link.child), self.name(link.parent), frozenset((own.name, its.name) for own, its in pairs)


def _slots(shape: TableSchema | None, names: Iterator[str | None] | Sequence[str]) -> tuple[StoredColumn, ...]:
    """All of them, or none."""
    slots = tuple(shape.slot(name) if shape and name else None for name in names)
    return cast(tuple[StoredColumn, ...], slots) if all(slots) else ()


def _reachable(start: str, edges: Mapping[str, set[str]]) -> set[str]:
    found: set[str] = set()
    frontier = edges[start]
    while frontier:
        found |= frontier
        frontier = {further for name in frontier for further in edges[name]} - found
    return found
