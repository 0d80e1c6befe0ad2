"""Which tables of a run refer to which, and the order in which they can be written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from rowgate.databases import ForeignKey, Link, TableName, TableSchema, Target, Transaction
from rowgate.databases.ledger import Ledger
from rowgate.engine.pipeline.table import Table
from rowgate.engine.stored.schema import advice_to_drop, is_own_table
from rowgate.errors import RowgateError


class ForeignKeyGraph:
    """It has the target's own foreign keys, and those of the source that the target lacks."""

    def __init__(self, target: Target, schemas: Mapping[Table, TableSchema]) -> None:
        self._target, self._catalog, self.schemas = target, target.catalog, schemas
        self._by_name = {self.name(schema): schema for schema in schemas.values()}
        self._found = {table.found.name: table for table in schemas if table.found}
        self._in_target = self._links(key for schema in self._by_name.values() for key in schema.foreign_keys)
        of_source = {self._identity(link): link for table in schemas for link, _ in self._of_source(table)}
        self._all = list((self._in_target | of_source).values())
        self._from_child, self._to_parent = (defaultdict[TableName, list[Link]](list) for _ in range(2))
        for link in self._all:
            self._from_child[self.name(link.child)].append(link)
            self._to_parent[self.name(link.parent)].append(link)

    def add_source_keys(self, transaction: Transaction, tables: Sequence[Table]) -> list[str]:
        """Give these tables, which rowgate made, the source's foreign keys. Return a note on each that was refused."""
        made = {self.name(self.schemas[table]) for table in tables}
        # SQLite keeps a child's key when its parent is dropped, so the new parent needs its unique index again.
        kept = (link for link in self._of_sources() if self._identity(link) in self._in_target)
        links, unindexed = [], [link for link in kept if self.name(link.parent) in made and not _is_indexed(link)]
        for link in (link for table in tables for link, is_unique in self._of_source(table) if is_unique):
            if self._identity(link) in self._in_target:
                continue
            if _is_indexed(link):
                links.append(link)
            elif self.name(link.parent) in made:
                links.append(link)
                unindexed.append(link)
        return [
            f"{link.child.name} could not get its foreign key to {link.parent.name}. rowgate checks it anyway."
            for link in transaction.add_foreign_keys(links, unindexed)
        ]

    def is_of_source(self, key: ForeignKey) -> bool:
        """Whether the source has this key of the target too, so that `add_source_keys` would bring it back."""
        return bool(self._links([key]).keys() & set(map(self._identity, self._of_sources())))

    def check_keys(self, table: Table) -> None:
        """Raise if a copy's foreign key was left behind when someone renamed or dropped its parent in the target."""
        for link in (link for link, is_unique in self._of_source(table) if is_unique):
            for key in link.child.foreign_keys if self._identity(link) not in self._in_target else ():
                is_rival = set(key.columns) == set(link.key.columns)
                if is_rival and self._is_left_behind(key) and is_own_table(self._target, link.child.name):
                    raise RowgateError(
                        f"{self._target.label}: {link.child.name.name} refers to {key.parent.name} "
                        f"({', '.join(key.parent_columns)}), but in the source to {link.parent.name.name} "
                        f"({', '.join(link.key.parent_columns)}). {advice_to_drop(self._target, link.child)}"
                    )

    def name(self, schema: TableSchema) -> TableName:
        """The same for every spelling of one table."""
        return self._catalog.canonical(schema.name)

    def is_loaded(self, schema: TableSchema) -> bool:
        """Whether it is one of this run's tables."""
        return self.name(schema) in self._by_name

    def from_child(self, schema: TableSchema) -> list[Link]:
        return self._from_child[self.name(schema)]

    def to_parent(self, schema: TableSchema) -> list[Link]:
        """The links from this run's tables."""
        return self._to_parent[self.name(schema)]

    def to_parent_from_anywhere(self, schema: TableSchema) -> list[Link]:
        own = {self._identity(link): link for link in self.to_parent(schema)}
        return list((own | self._links(self._catalog.referring(schema))).values())

    def in_order(self, tables: Sequence[Table]) -> list[list[Table]]:
        """Put parents first, and keep the order otherwise. Tables in a circle of references make one group."""
        names = {table: self.name(self.schemas[table]) if table in self.schemas else table.name for table in tables}
        parents: dict[Hashable, set[Hashable]] = {name: set() for name in names.values()}
        for link in self._all:
            if self.name(link.child) in parents:  # and not a held table
                parents[self.name(link.child)] |= {self.name(link.parent)} & parents.keys()
        ancestors = {name: _reachable(name, parents) for name in parents}
        groups: list[list[Table]] = []
        waiting = list(tables)
        while waiting:
            unwritten = {names[table] for table in waiting}
            # A table is ready once each of its unwritten ancestors is in a circle with it.
            first = next(t for t in waiting if all(names[t] in ancestors[up] for up in ancestors[names[t]] & unwritten))
            groups.append([table for table in waiting if table is first or names[table] in ancestors[names[first]]])
            waiting = [table for table in waiting if table not in groups[-1]]
        return groups

    def _of_sources(self) -> list[Link]:
        return [link for table in self.schemas for link, is_unique in self._of_source(table) if is_unique]

    def _is_left_behind(self, key: ForeignKey) -> bool:
        """Whether it points at no unique key, or at a table that rowgate has never loaded under that name."""
        parent = self._describe(key.parent)
        if parent is None or frozenset(key.parent_columns) not in parent.unique_keys:
            return True
        return not (self.is_loaded(parent) or Ledger(self._target, key.parent).last())

    def _of_source(self, table: Table) -> Iterator[tuple[Link, bool]]:
        """The source's keys of a table, each with whether it is to a unique key. They follow a renamed column."""
        for reference in table.found.references if table.found and table.policy.takes_foreign_keys else ():
            parent = self._found.get(reference.parent)
            if parent is None or not parent.policy.takes_foreign_keys:
                continue
            own = self.schemas[table].all_columns(map(table.lineage.field_for, reference.columns))
            its = self.schemas[parent].all_columns(map(parent.lineage.field_for, reference.parent_columns))
            if own and its:
                yield Link(self.schemas[table], own, self.schemas[parent], its), reference.is_unique

    def _links(self, keys: Iterable[ForeignKey]) -> dict[Hashable, Link]:
        """By identity. A key is left out if either of its ends cannot be described."""
        links = {}
        for key in keys:
            child, parent = self._describe(key.child), self._describe(key.parent)
            own, its = child and child.all_columns(key.columns), parent and parent.all_columns(key.parent_columns)
            if child and own and parent and its:
                link = Link(child, own, parent, its)
                links[self._identity(link)] = link
        return links

    def _describe(self, table: TableName) -> TableSchema | None:
        return self._by_name.get(self._catalog.canonical(table)) or self._catalog.describe(table)

    def _identity(self, link: Link) -> Hashable:
        pairs = frozenset(zip(link.key.columns, link.key.parent_columns, strict=True))
        return self.name(link.child), self.name(link.parent), pairs


def _is_indexed(link: Link) -> bool:
    return frozenset(link.key.parent_columns) in link.parent.unique_keys


def _reachable(start: Hashable, edges: Mapping[Hashable, set[Hashable]]) -> set[Hashable]:
    found: set[Hashable] = set()
    frontier = edges[start]
    while frontier:
        found |= frontier
        frontier = {further for name in frontier for further in edges[name]} - found
    return found
