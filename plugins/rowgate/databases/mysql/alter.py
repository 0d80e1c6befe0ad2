"""Altering a table of MySQL or MariaDB."""

import re
from collections.abc import Sequence

from rowgate.databases.foreign_keys import ForeignKeyBuilder
from rowgate.databases.mysql.capacities import KEY_WIDTH
from rowgate.databases.schema import Link, StoredColumn, TableSchema
from rowgate.databases.widening import WideningPlanner

_COLUMN_TYPE = """
SELECT CONCAT(column_type, COALESCE(CONCAT(' COLLATE ', collation_name), '')) FROM information_schema.columns
WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ? AND column_name = ?
"""
_WIDEST_INDEX = """
SELECT COUNT(*) FROM information_schema.statistics WHERE table_schema = ? AND table_name = ?
GROUP BY index_name HAVING MAX(column_name = ?) ORDER BY 1 DESC LIMIT 1
"""
# The types that no index takes, each with one that an index does.
_INDEXABLE = {"longtext": "VARCHAR({}) COLLATE utf8mb4_bin", "longblob": "VARBINARY({})"}


class MysqlForeignKeyBuilder(ForeignKeyBuilder):
    _create_index = "CREATE {kind}INDEX"

    def _statements(self, link: Link) -> list[str]:
        """MySQL indexes the child's columns itself, and wants them of the parent's type."""
        target = self._target
        types = (target.rows(_COLUMN_TYPE, *link.parent.name, stored.name)[0][0] for stored in link.parent_columns)
        changes = [
            f"MODIFY {target.quote(stored.name)} {declared}"
            for stored, declared in zip(link.columns, types, strict=True)
            if stored.declared in _INDEXABLE or (re.match("bigint|decimal", stored.declared) and "int" in declared)
        ]
        changes.append(f"ADD {self._clause(link)}")
        return [f"ALTER TABLE {target.quote_table(link.child.name)} {', '.join(changes)}"]

    def _unique_index(self, table: TableSchema, columns: Sequence[StoredColumn]) -> list[str]:
        alter, width = f"ALTER TABLE {self._target.quote_table(table.name)} MODIFY", KEY_WIDTH // len(columns)
        narrowing = [
            f"{alter} {self._target.quote(stored.name)} {_INDEXABLE[stored.declared].format(width)}"
            for stored in columns
            if stored.declared in _INDEXABLE
        ]
        return narrowing + super()._unique_index(table, columns)


class MysqlWideningPlanner(WideningPlanner):
    def _statements(self, declared: str) -> list[str]:
        modify = f"ALTER TABLE {self._quoted_table} MODIFY {self._quoted} {declared}"
        return [*self._dropping_foreign_keys("FOREIGN KEY"), modify]

    def _key_parts(self) -> int:
        widest = self._target.rows(_WIDEST_INDEX, *self._with_schema(self._table.name), self._stored.name)
        return int(widest[0][0]) if widest else 0
