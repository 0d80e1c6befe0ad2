"""Giving a new table its foreign keys: the part that is the same in every dialect."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from hashlib import sha256

from rowgate.databases.schema import Link, StoredColumn, TableSchema
from rowgate.databases.target import Target, Transaction
from rowgate.errors import RowgateError, TransientError


class ForeignKeyBuilder(ABC):
    _create_index = "CREATE {kind}INDEX IF NOT EXISTS"

    def __init__(self, target: Target, transaction: Transaction) -> None:
        self._target, self._transaction = target, transaction

    def add(self, links: Sequence[Link], unindexed: Sequence[Link]) -> list[Link]:
        """See `Transaction.add_foreign_keys`."""
        for link in {(link.parent.name, link.parent_columns): link for link in unindexed}.values():
            self._attempt(self._unique_index(link.parent, link.parent_columns))
        return [link for link in links if not self._attempt(self._statements(link))]

    @abstractmethod
    def _statements(self, link: Link) -> list[str]:
        """The DDL that adds one foreign key, and an index for it."""

    def _attempt(self, statements: Sequence[str]) -> bool:
        """Return False if the server refuses them, as it does a key between columns of unlike types."""
        try:
            for sql in statements:
                self._transaction.define(sql)
        except TransientError:
            raise
        except RowgateError:
            return False
        return True

    def _clause(self, link: Link) -> str:
        target, own, its = self._target, link.key.columns, link.key.parent_columns
        # A row's key never changes in an upsert. Another unique value may, and its children must not hold it back.
        follows = "" if set(its) == set(link.parent.primary_key) else " ON UPDATE CASCADE"
        parent = f"{target.quote_table(link.parent.name)} ({target.listed(its)})"
        return f"FOREIGN KEY ({target.listed(own)}) REFERENCES {parent}{follows}"

    def _unique_index(self, table: TableSchema, columns: Sequence[StoredColumn]) -> list[str]:
        return [self._index(table, columns, "UNIQUE ")]

    def _child_index(self, link: Link) -> list[str]:
        """None is needed where the child's primary key begins with the same columns."""
        is_indexed = link.child.primary_key[: len(link.columns)] == link.key.columns
        return [] if is_indexed else [self._index(link.child, link.columns)]

    def _index(self, table: TableSchema, columns: Sequence[StoredColumn], kind: str = "") -> str:
        listed, quoted = self._target.listed(stored.name for stored in columns), self._target.quote_table(table.name)
        name = f"_rowgate_{sha256(f'{kind}{quoted}{listed}'.encode()).hexdigest()[:16]}"
        return f"{self._create_index.format(kind=kind)} {name} ON {quoted} ({listed})"
