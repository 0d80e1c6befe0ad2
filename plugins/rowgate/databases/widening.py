"""Giving a column a type that holds more."""

import re

from rowgate.data import Type
from rowgate.databases.catalogue import Catalogue
from rowgate.databases.references import CHECKS
from rowgate.databases.shape import ForeignKey, Merge, StoredColumn, TableSchema
from rowgate.databases.sqlite.catalog import definitions
from rowgate.databases.target import Target, Transaction

_SPARE = "_rowgate_wider"
_OF_TABLE = "table_schema = ? AND table_name = ?"
_FOREIGN_KEY_NAMES = f"""
SELECT DISTINCT constraint_name FROM information_schema.key_column_usage
WHERE {_OF_TABLE} AND column_name = ? AND position_in_unique_constraint IS NOT NULL
"""
_MYSQL_WIDEST_INDEX = f"""
SELECT COUNT(*) FROM information_schema.statistics WHERE {_OF_TABLE}
GROUP BY index_name HAVING MAX(column_name = ?) ORDER BY 1 DESC LIMIT 1
"""


class Widening:
    def __init__(self, target: Target, shape: TableSchema, slot: StoredColumn, type: Type) -> None:
        self._target, self._shape, self._slot, self._type = target, shape, slot, type
        self._table, self._name = target.quote_table(shape.name), target.quote(slot.name)
        self._referring = target.referring(shape)
        # Each with its child's column that this one is, or is referred to by.
        self._ties = [(key, slot.name) for key in shape.foreign_keys if slot.name in key.columns] + [
            (key, key.columns[key.parent_columns.index(slot.name)])
            for key in self._referring
            if slot.name in key.parent_columns
        ]
        self.is_key = bool(self._ties) or any(slot.name in index for index in shape.indexes.values())

    @property
    def is_needed(self) -> bool:
        declared = self._target.column_type(self._type)
        return bool(declared and declared.lower() != self._slot.declared.lower().removesuffix(" primary key"))

    @property
    def foreign_keys(self) -> list[ForeignKey]:
        """Those that it would disturb. SQLite makes a key's table anew, which would set off any cascade."""
        is_made_anew = self.is_key and self._target.dialect == "sqlite"
        return [key for key, _ in self._ties] + [key for key in self._referring if is_made_anew and key.cascades]

    def apply(self, transaction: Transaction) -> str:
        """Gives the new type. On a server the column loses its foreign keys, since both ends cannot change at once."""
        target, alter, name = self._target, f"ALTER TABLE {self._table}", self._name
        declared = self._declared()
        if target.dialect == "sqlite":
            statements = self._rebuilding(declared) if self.is_key else self._swapping(declared)
        elif target.dialect == "mysql":
            statements = [*self._untying("FOREIGN KEY"), f"{alter} MODIFY {name} {declared}"]
        else:
            statements = [
                *self._untying("CONSTRAINT"),
                f"{alter} ALTER {name} TYPE {declared} USING {name}::{declared}",
            ]
        for sql in statements:
            transaction.define(sql)
        return re.split(" COLLATE| CHARACTER SET| COMMENT", declared)[0]

    def _declared(self) -> str:
        """On MySQL, text shares the width of an index with the other columns in it."""
        target, name, parts = self._target, self._slot.name, 0
        if target.dialect == "mysql":
            widest = target.rows(_MYSQL_WIDEST_INDEX, *self._place(self._shape.name), name)
            parts = int(widest[0][0]) if widest else 0
        definition = target.definition(self._shape.name, name, self._type, Merge(key=(name,) * parts))
        return definition.removeprefix(f"{self._name} ")

    def _untying(self, kind: str) -> list[str]:
        target = self._target
        statements = (
            f"ALTER TABLE {target.quote_table(key.child)} DROP {kind} {target.quote(name)}"
            for key, column in self._ties
            for (name,) in target.rows(_FOREIGN_KEY_NAMES, *self._place(key.child), column)
        )
        return list(dict.fromkeys(statements))

    def _swapping(self, declared: str) -> list[str]:
        return [
            f"ALTER TABLE {self._table} ADD COLUMN {_SPARE} {declared}",
            f"UPDATE {self._table} SET {_SPARE} = {self._name}",
            f"ALTER TABLE {self._table} DROP COLUMN {self._name}",
            f"ALTER TABLE {self._table} RENAME COLUMN {_SPARE} TO {self._name}",
        ]

    def _rebuilding(self, declared: str) -> list[str]:
        made, *indexes_and_triggers = definitions(self._target, self._shape.name)
        old = f"{self._name} {self._slot.declared.removesuffix(' PRIMARY KEY')}"
        columns = self._target.listed(slot.name for slot in self._shape.slots if not slot.is_generated)
        put_off, take_up = CHECKS["sqlite"]
        return [
            put_off,
            f"CREATE TABLE {_SPARE} AS SELECT {columns} FROM {self._table}",
            f"DROP TABLE {self._table}",
            made.replace(old, f"{self._name} {declared}", 1),
            f"INSERT INTO {self._table} ({columns}) SELECT * FROM {_SPARE}",
            f"DROP TABLE {_SPARE}",
            *indexes_and_triggers,
            take_up,
        ]

    def _place(self, table: str) -> tuple[str, str]:
        schema, _, name = table.rpartition(".")
        return schema or Catalogue(self._target).own_schema, name
