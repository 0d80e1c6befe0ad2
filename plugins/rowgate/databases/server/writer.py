"""The parts of a transaction and of a writer that are the same on every server."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property

from rowgate.databases import ledger
from rowgate.databases.schema import Merge, TableName, TableSchema, TableSpec
from rowgate.databases.server.target import ServerTarget
from rowgate.databases.target import Transaction
from rowgate.databases.writer import Writer
from rowgate.errors import RowgateError, TransientError
from rowgate.limits import lock_seconds


class ServerTransaction(Transaction):
    widening_drops_foreign_keys = adds_foreign_keys_to_filled_tables = True

    def create(self, spec: TableSpec) -> None:
        if spec.name == ledger.TABLE:  # loads of other tables may be creating it too
            self._lock(spec.name)
            if self._target.catalog.describe(spec.name):
                return
        super().create(spec)

    @abstractmethod
    def _try_lock(self, table: TableName) -> bool:
        """Waits for a lock that lasts to the end of the transaction. False if the wait ran out."""

    def _lock(self, *tables: TableName) -> None:
        for table in tables:
            if not self._try_lock(table):
                raise TransientError(
                    f"{self._target.label}: another load has kept {str(table) or 'the database'} locked for "
                    f"{lock_seconds():g} s. Try again when it is done, or raise ROWGATE_LOCK_SECONDS."
                )


class ServerWriter(Writer):
    target: ServerTarget

    def __init__(self, target: ServerTarget, table: TableSchema, merge: Merge | None) -> None:
        super().__init__(target, table, merge)
        if merge and merge.version and (stored := table.column(merge.version)) and target.capacity(stored).is_text:
            raise RowgateError(
                f"{target.label}: {table.name}.{stored.name} is {stored.declared}, and versions never compare as text. "
                "Make it a time or a number column, or choose another `version`."
            )

    @cached_property
    def _text_key(self) -> list[str]:
        """The parts of the key that a collation may take for equal though they differ."""
        key = self.merge.key if self.merge else ()
        return [
            stored.name for stored in self.table.columns if stored.name in key and self.target.capacity(stored).is_text
        ]
