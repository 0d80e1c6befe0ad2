"""`replace` with no key. No row can be told from another, so the whole table, or each whole group, is deleted first."""

from __future__ import annotations

from collections.abc import Callable

from rowgate.config.load import LoadSection
from rowgate.data import Batch, Counts, Rows
from rowgate.databases import Writer
from rowgate.engine.modes.base import Delivery
from rowgate.engine.modes.policy import LoadPolicy
from rowgate.engine.modes.removing.base import Removal, Remover
from rowgate.engine.modes.writing.insert import Insert
from rowgate.engine.stored.schema import MatchedTable


class DeleteAll(Remover):
    def __init__(
        self, table: MatchedTable, writer: Writer, rows: Insert, load: LoadSection, policy: LoadPolicy
    ) -> None:
        self._table, self._writer, self._rows, self._load, self._policy = table, writer, rows, load, policy
        self._deleted = 0
        self._overwritten = 0  # the rows that one delivery of this run inserted, and a later one deleted
        self._stored_before = 0

    def begin(self, delivery: Delivery) -> Removal:
        self._check_shrinkage()
        if self._policy.has_groups:
            return _GroupRemoval(self._load.by, self._delete_groups)
        self._deleted += self._writer.delete(None)
        self._overwritten = self._rows.inserted
        return Removal()

    def finish(self, written: Counts) -> Counts:
        self._check_shrinkage()
        return written + Counts(inserted=-self._overwritten, deleted=self._deleted - self._overwritten)

    def _delete_groups(self, groups: Rows) -> int:
        deleted = self._writer.delete(self._table.placed(groups))
        self._deleted += deleted
        return deleted

    def _check_shrinkage(self) -> None:
        """With no key, the guard bounds how far one delivery may shrink the table."""
        if self._load.max_deleted or self._policy.guard.has_default_limit:
            before, self._stored_before = self._stored_before, self._table.stored.count()
            self._policy.guard.check(before - self._stored_before, before)


class _GroupRemoval(Removal):
    """All groups go before any insert. A database that takes two spellings for one value would delete the new rows."""

    needs_rows = True

    def __init__(self, by: tuple[str, ...], delete: Callable[[Rows], int]) -> None:
        self._by, self._delete = by, delete
        self.groups, self._deleted = (), 0

    def note_keys(self, batch: Batch) -> None:
        if len(batch.rows):
            self._deleted += self._delete(self._distinct_groups(batch.rows.select(self._by)))

    def apply(self) -> int:
        return self._deleted
