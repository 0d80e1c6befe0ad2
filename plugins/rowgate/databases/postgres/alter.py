"""Altering a table of PostgreSQL."""

from collections.abc import Sequence

from rowgate.databases.foreign_keys import ForeignKeyBuilder
from rowgate.databases.schema import Link
from rowgate.databases.widening import WideningPlanner


class PostgresForeignKeyBuilder(ForeignKeyBuilder):
    def _statements(self, link: Link) -> list[str]:
        add = f"ALTER TABLE {self._target.quote_table(link.child.name)} ADD {self._clause(link)} DEFERRABLE"
        return [add, *self._child_index(link)]

    def _attempt(self, statements: Sequence[str]) -> bool:
        """Outside a savepoint, a refusal would end the whole transaction."""
        with self._transaction.savepoint() as undo:
            if not (is_taken := super()._attempt(statements)):
                undo()
        return is_taken


class PostgresWideningPlanner(WideningPlanner):
    def _statements(self, declared: str) -> list[str]:
        column = self._quoted
        alter = f"ALTER TABLE {self._quoted_table} ALTER {column} TYPE {declared} USING {column}::{declared}"
        return [*self._dropping_foreign_keys("CONSTRAINT"), alter]
