"""The deletes that had to wait until every table was written, because other rows may refer to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rowgate.databases import StoredColumn, TableSchema, Transaction
from rowgate.databases.references import Link
from rowgate.engine.relations.graph import ForeignKeyGraph
from rowgate.engine.stored.table import Columns, KeySet, StoredRows, among, filtered, height
from rowgate.engine.stored.vanished_keys import PendingDeletes
from rowgate.lazy import pl


class OrderedDeletes:
    def __init__(self, transaction: Transaction, links: ForeignKeyGraph, leaving: Sequence[PendingDeletes]) -> None:
        """`leaving` has children before their parents."""
        self._transaction, self._links, self._leaving = transaction, links, leaving
        self._to = [
            (one, link)
            for one in leaving
            for link in links.to_parent_from_anywhere(one.shape)
            if links.name(link.child) not in one.table.followers
        ]
        self._going = {id(one): one.table.stored.all_hashes(one.keys) for one in leaving}

    def stale_rows(self, child: TableSchema, key: Sequence[StoredColumn]) -> pl.Series:
        """Hashes of the keys of the child's rows that stay, and yet refer to a row that leaves."""
        found = [pl.Series(dtype=pl.UInt64)]
        for one, link in self._to:
            for keys in one.keys if self._links.name(link.child) == self._links.name(child) else ():
                found += [
                    self._rows(child).hashes({s: rows[s] for s in key}) for rows in self._staying(one, keys, link, key)
                ]
        return pl.concat(found)

    def delete(self) -> None:
        """All that no staying row refers to. A row that is held back holds its own parents back in turn."""
        while [one for one, link in self._to if self._hold_back(one, link)]:
            pass
        for one in self._leaving:
            for keys in one.keys:
                one.table.delete(keys)

    def _hold_back(self, one: PendingDeletes, link: Link) -> bool:
        stored, free = one.table.stored, KeySet()
        for keys in one.keys:
            values = [_as_parents(link, rows) for rows in self._staying(one, keys, link)]
            held = stored.all_hashes(rows for some in values for rows in stored.matching(one.table.key, some))
            is_held = among(stored.hashes(keys), held)
            free.add(filtered(keys, ~is_held))
            if is_held.any():
                one.held.append((filtered(keys, is_held), link.child.name))
        has_changed, one.keys = len(free) < len(one.keys), free
        if has_changed:
            self._going[id(one)] = stored.all_hashes(free)
        return has_changed

    def _staying(
        self, one: PendingDeletes, keys: Columns, link: Link, also: Sequence[StoredColumn] = ()
    ) -> Iterator[Columns]:
        """The child's rows that refer to these, and do not leave themselves."""
        child = self._rows(link.child)
        own = [other for other in self._leaving if self._links.name(other.shape) == self._links.name(link.child)]
        slots = list(dict.fromkeys([*link.columns, *also, *(slot for other in own for slot in other.table.key)]))
        for parents in list(one.table.stored.matching(link.parent_columns, keys)):
            values = dict(zip(link.columns, parents.values(), strict=True))
            for slot in link.columns:
                could_refer = ~values[slot].absent & ~child.writer.target.misfits(values[slot], slot)
                values = dict(filtered(values, could_refer))
            for rows in KeySet(child.matching(slots, values)):
                for other in own:
                    rows = filtered(rows, ~among(child.hashes(other.table.key_of(rows)), self._going[id(other)]))
                if height(rows):
                    yield rows

    def _rows(self, shape: TableSchema) -> StoredRows:
        return StoredRows(self._transaction.writer(shape, None))


def _as_parents(link: Link, rows: Columns) -> Columns:
    return {its: rows[own] for own, its in zip(link.columns, link.parent_columns, strict=True)}
