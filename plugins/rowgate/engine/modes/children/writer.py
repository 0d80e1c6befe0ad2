"""Writing one table of `load.children`."""

from __future__ import annotations

from collections.abc import Callable

from rowgate.data import Column, Counts, Failures, Rows, types
from rowgate.databases import Transaction
from rowgate.engine.modes.children.table import ChildTable
from rowgate.engine.stored.diff import NO_CHANGES, ChangedRows
from rowgate.engine.stored.keys import Columns, KeySet, among, filtered
from rowgate.engine.stored.schema import MatchedTable
from rowgate.lazy import pl


class ChildWriter:
    def __init__(self, transaction: Transaction, child: ChildTable, table: MatchedTable) -> None:
        self._transaction, self.child = transaction, child
        self._counts = NO_CHANGES  # from before the last new column
        self._open(table)

    def add_new_members(self, lists: Column) -> None:
        """Give each member that no mapping names a column. It has no type, which only SQLite accepts."""
        known = {name.lower() for name in self._table.columns}
        members = () if self.child.declared is not None else self.child.members(lists)[0].columns
        if new := [name for name in members if name.lower() not in known]:
            self._counts = self.finish()
            self._open(self.child.match(self._transaction, dict.fromkeys([*self._table.columns, *new], types.UNKNOWN)))

    def replace(self, parents: Rows) -> Failures:
        """Make the stored children of these distinct parents equal their lists. Return the refused parents."""
        child, changed, stored = self.child, self._changed, self._changed.stored
        members, owners = child.members(parents.field(child.field))
        by_lower_case = {name.lower(): column for name, column in members.columns.items()}
        filled = {name: by_lower_case.get(name.lower(), members.field(name)) for name in self._table.columns}
        rows = self._table.placed(Rows(filled | child.keys(parents, owners).columns, len(owners)))
        keys, contents = stored.hashes(changed.key_of(rows)), stored.hashes(rows)
        held, surplus = pl.Series(dtype=pl.UInt64), []
        for part in stored.matching(list(rows), self._links_to(parents)):
            held.append(stored.hashes(part))
            surplus.append(filtered(key := changed.key_of(part), ~among(stored.hashes(key), keys)))
        for key in surplus:
            changed.delete(key)
        if not (differs := ~among(contents, held)).any():
            return Failures()
        if surplus:
            changed.displace(filtered(rows, differs))
        return child.blame_parents(changed.write(filtered(rows, differs)).among(differs), owners)

    def restore_displaced(self) -> None:
        """Call this after `replace`, whether or not that was rolled back."""
        self._changed.restore_displaced()

    def delete_children_of(self, parents: Rows) -> None:
        self._changed.delete(self._links_to(parents))

    def delete_all(self) -> None:
        for keys in KeySet(self._changed.stored.select(self._changed.key)):
            self._changed.delete(keys)

    def bookmark(self) -> Callable[[], None]:
        return self._changed.bookmark()

    def finish(self) -> Counts:
        return self._counts + self._changed.finish()

    def _open(self, table: MatchedTable) -> None:
        self._table, self._changed = table, ChangedRows(table.writer(self._transaction), list(table.columns.values()))

    def _links_to(self, parents: Rows) -> Columns:
        link = {name: parents.field(field) for field, name in self.child.link.items()}
        return self._table.possible_keys(Rows(link, len(parents)))
