"""Altering a SQLite table, which for most changes means making it anew."""

from collections.abc import Sequence

from rowgate.data import Type
from rowgate.databases.foreign_keys import ForeignKeyBuilder
from rowgate.databases.schema import ForeignKey, Link, StoredColumn, TableSchema
from rowgate.databases.sqlite.catalog import SqliteCatalog
from rowgate.databases.target import Target, Transaction
from rowgate.databases.widening import WideningPlanner

DEFER_KEYS, CHECK_KEYS = "PRAGMA defer_foreign_keys = ON", "PRAGMA defer_foreign_keys = OFF"

_SPARE = "_rowgate_wider"


class SqliteForeignKeyBuilder(ForeignKeyBuilder):
    def __init__(self, target: Target, transaction: Transaction, catalog: SqliteCatalog) -> None:
        super().__init__(target, transaction)
        self._catalog = catalog

    def add(self, links: Sequence[Link], unindexed: Sequence[Link]) -> list[Link]:
        """SQLite takes a foreign key only with its table. The table is still empty, so it is made again."""
        for name in dict.fromkeys(link.child.name for link in links):
            clauses = (self._clause(link) for link in links if link.child.name == name)
            made = self._catalog.definitions(name)[0].removesuffix(")")
            self._transaction.define(f"DROP TABLE {self._target.quote_table(name)}")
            self._transaction.define(f"{made}, {', '.join(clauses)})")
        return super().add(links, unindexed)

    def _statements(self, link: Link) -> list[str]:
        return self._child_index(link)

    def _attempt(self, statements: Sequence[str]) -> bool:
        """SQLite takes a key between any two columns, so an error here is a real one."""
        for sql in statements:
            self._transaction.define(sql)
        return True


class SqliteWideningPlanner(WideningPlanner):
    def __init__(
        self, target: Target, table: TableSchema, stored: StoredColumn, type: Type, catalog: SqliteCatalog
    ) -> None:
        super().__init__(target, table, stored, type)
        self._catalog = catalog

    def _statements(self, declared: str) -> list[str]:
        return self._rebuilding(declared) if self._is_key else self._swapping(declared)

    def _disturbed_keys(self) -> list[ForeignKey]:
        """The table of a key column is dropped and made again, which would set off any cascade."""
        return super()._disturbed_keys() + [key for key in self._referring if self._is_key and key.cascades]

    def _turns_key_into_text(self, declared: str) -> bool:
        return self._is_key and declared == "TEXT"

    def _swapping(self, declared: str) -> list[str]:
        table, column = self._quoted_table, self._quoted
        return [
            f"ALTER TABLE {table} ADD COLUMN {_SPARE} {declared}",
            f"UPDATE {table} SET {_SPARE} = {column}",
            f"ALTER TABLE {table} DROP COLUMN {column}",
            f"ALTER TABLE {table} RENAME COLUMN {_SPARE} TO {column}",
        ]

    def _rebuilding(self, declared: str) -> list[str]:
        made, *indexes_and_triggers = self._catalog.definitions(self._table.name)
        table, old = self._quoted_table, f"{self._quoted} {self._stored.declared.removesuffix(' PRIMARY KEY')}"
        columns = self._target.listed(stored.name for stored in self._table.columns if not stored.is_generated)
        return [
            DEFER_KEYS,
            f"CREATE TABLE {_SPARE} AS SELECT {columns} FROM {table}",
            f"DROP TABLE {table}",
            made.replace(old, f"{self._quoted} {declared}", 1),
            f"INSERT INTO {table} ({columns}) SELECT * FROM {_SPARE}",
            f"DROP TABLE {_SPARE}",
            *indexes_and_triggers,
            CHECK_KEYS,
        ]
