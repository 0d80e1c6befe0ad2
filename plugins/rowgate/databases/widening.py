"""Giving a column a type that holds more: the part that is the same in every dialect."""

import re
from abc import ABC, abstractmethod

from rowgate.data import Type
from rowgate.databases.schema import ForeignKey, StoredColumn, TableName, TableSchema, TableSpec, Widening
from rowgate.databases.target import Target

_FOREIGN_KEY_NAMES = """
SELECT DISTINCT constraint_name FROM information_schema.key_column_usage
WHERE table_schema = ? AND table_name = ? AND column_name = ? AND position_in_unique_constraint IS NOT NULL
"""


class WideningPlanner(ABC):
    def __init__(self, target: Target, table: TableSchema, stored: StoredColumn, type: Type) -> None:
        self._target, self._table, self._stored, self._type = target, table, stored, type
        self._quoted_table, self._quoted = target.quote_table(table.name), target.quote(stored.name)
        self._referring = target.catalog.referring(table)
        # The foreign keys at either end of which this column stands, each with the column at the child's end.
        self._ties = [(key, stored.name) for key in table.foreign_keys if stored.name in key.columns] + [
            (key, key.columns[key.parent_columns.index(stored.name)])
            for key in self._referring
            if stored.name in key.parent_columns
        ]
        self._is_key = bool(self._ties) or any(stored.name in index for index in table.indexes.values())

    def plan(self) -> Widening | None:
        """Return None if the column is declared that way already."""
        plain = self._target.column_type(self._type)
        if not plain or plain.lower() == self._stored.declared.lower().removesuffix(" primary key"):
            return None
        name = self._stored.name
        spec = TableSpec(self._table.name, {name: self._type}, primary_key=(name,) * self._key_parts())
        declared = self._target.definition(spec, name).removeprefix(f"{self._quoted} ")
        shown = re.split(" COLLATE| CHARACTER SET| COMMENT", declared)[0]
        return Widening(shown, self._statements(declared), self._disturbed_keys(), self._turns_key_into_text(plain))

    @abstractmethod
    def _statements(self, declared: str) -> list[str]: ...

    def _key_parts(self) -> int:
        """How many columns share the width of an index with this one, where the database limits that width."""
        return 0

    def _disturbed_keys(self) -> list[ForeignKey]:
        return [key for key, _ in self._ties]

    def _turns_key_into_text(self, declared: str) -> bool:
        return False

    def _dropping_foreign_keys(self, keyword: str) -> list[str]:
        """A server cannot change both ends of a foreign key at once, so the column loses its keys."""
        target = self._target
        statements = (
            f"ALTER TABLE {target.quote_table(key.child)} DROP {keyword} {target.quote(name)}"
            for key, column in self._ties
            for (name,) in target.rows(_FOREIGN_KEY_NAMES, *self._with_schema(key.child), column)
        )
        return list(dict.fromkeys(statements))

    def _with_schema(self, table: TableName) -> tuple[str, str]:
        return table.schema or self._target.catalog.own_schema, table.name
