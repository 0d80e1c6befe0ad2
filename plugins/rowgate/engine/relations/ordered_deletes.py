"""The deletes that had to wait until every table was written, because other rows may refer to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rowgate.databases import Link, StoredColumn, TableSchema, Target, Transaction
from rowgate.engine.relations.graph import ForeignKeyGraph
from rowgate.engine.stored.keys import Columns, KeySet, among, filtered, height, only
from rowgate.engine.stored.table import StoredTable
from rowgate.engine.stored.vanished_keys import PendingDeletes


class OrderedDeletes:
    def __init__(self, target: Target, graph: ForeignKeyGraph, pending: Sequence[PendingDeletes]) -> None:
        """`pending` must have children before their parents."""
        self._target, self._name, self._pending = target, graph.name, pending
        self._links = [
            (deletes, link)
            for deletes in pending
            for link in graph.to_parent_from_anywhere(deletes.schema)
            if not deletes.table.deletes_from(graph.name(link.child))
        ]
        self._going = {id(deletes): deletes.table.stored.all_hashes(deletes.keys) for deletes in pending}

    def blocking_keys(self, child: TableSchema, key: Sequence[StoredColumn]) -> KeySet:
        """The keys of a table's rows that stay, and that refer to a row which is to be deleted."""
        return KeySet(
            only(rows, key)
            for deletes, link in self._links
            if self._name(link.child) == self._name(child)
            for keys in deletes.keys
            for rows in self._staying(deletes, keys, link, key)
        )

    def apply(self, transaction: Transaction) -> None:
        """Delete each row that no staying row refers to. A row that must stay keeps its own parents too."""
        while [deletes for deletes, link in self._links if self._block(deletes, link)]:
            pass
        transaction.defer_foreign_keys()  # rows that refer to each other go one table after the other
        for deletes in self._pending:
            for keys in deletes.keys:
                deletes.table.delete(keys)
        transaction.resume_foreign_keys()

    def _block(self, deletes: PendingDeletes, link: Link) -> bool:
        """Move the keys that staying rows refer to from `keys` to `blocked`. Return whether there were any."""
        stored, free = deletes.table.stored, KeySet()
        for keys in deletes.keys:
            references = [_as_parents(link, rows) for rows in self._staying(deletes, keys, link)]
            needed = stored.all_hashes(rows for some in references for rows in stored.matching(deletes.table.key, some))
            is_needed = among(stored.hashes(keys), needed)
            free.add(filtered(keys, ~is_needed))
            if is_needed.any():
                deletes.blocked.append((filtered(keys, is_needed), link.child.name))
        has_changed, deletes.keys = len(free) < len(deletes.keys), free
        if has_changed:
            self._going[id(deletes)] = stored.all_hashes(free)
        return has_changed

    def _staying(
        self, deletes: PendingDeletes, keys: Columns, link: Link, also: Sequence[StoredColumn] = ()
    ) -> Iterator[Columns]:
        """The child's rows that refer to these keys, and that are not to be deleted themselves."""
        child = StoredTable(self._target, link.child)
        of_child = [other for other in self._pending if self._name(other.schema) == self._name(link.child)]
        columns = list(dict.fromkeys([*link.columns, *also, *(one for other in of_child for one in other.table.key)]))
        for parents in list(deletes.table.stored.matching(link.parent_columns, keys)):
            references = dict(zip(link.columns, parents.values(), strict=True))
            for rows in KeySet(child.matching(columns, filtered(references, child.could_hold(references)))):
                for other in of_child:
                    rows = filtered(rows, ~among(child.hashes(other.table.key_of(rows)), self._going[id(other)]))
                if height(rows):
                    yield rows


def _as_parents(link: Link, rows: Columns) -> Columns:
    return {its: rows[own] for own, its in zip(link.columns, link.parent_columns, strict=True)}
