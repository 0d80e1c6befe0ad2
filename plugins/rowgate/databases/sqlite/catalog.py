"""What SQLite says about its tables."""

from collections.abc import Callable, Iterable
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from rowgate.databases.catalog import Catalog
from rowgate.databases.schema import ForeignKey, StoredColumn, TableName, TableSchema, foreign_keys_from
from rowgate.databases.sqlite.values import ROWID, affinity

_MAIN = "main"

# ADBC takes a column's type from its first values, so no column here is ever null.
_TABLES = """
SELECT name, type = 'view' FROM pragma_table_list WHERE schema = ? AND type <> 'shadow' AND name NOT GLOB 'sqlite_*'
"""
_COLUMNS = """
SELECT name, type, pk, "notnull", dflt_value IS NOT NULL, coalesce(dflt_value, ''), hidden FROM pragma_table_xinfo(?)
"""
_INDEXES = """
SELECT i.name, i.origin, i.partial, coalesce(c.name, '') FROM pragma_index_list(?) i, pragma_index_info(i.name) c
WHERE i."unique" ORDER BY i.name, c.seqno
"""
_FOREIGN_KEYS = """
SELECT 'main' AS child_schema, t.name, 'main' AS parent_schema, coalesce(parent.name, k."table"),
    k.id, k.on_delete NOT IN ('NO ACTION', 'RESTRICT'), k."from",
    coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1), '')
FROM sqlite_master t, pragma_foreign_key_list(t.name) k
LEFT JOIN sqlite_master parent ON parent.type = 'table' AND parent.name = k."table" COLLATE NOCASE
WHERE t.type = 'table' AND {} = ? COLLATE NOCASE ORDER BY t.name, k.id, k.seq
"""
_TRIGGERS = "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE"


class SqliteCatalog(Catalog):
    has_schemas = False

    def __init__(self, path: Path, rows: Callable[..., list[tuple[Any, ...]]]) -> None:
        """`rows` runs SQL with a value for each `?`. It would create a missing file, so it is not called for one."""
        super().__init__()
        self._path, self._rows = path, rows
        self._described: dict[tuple[str, int], TableSchema | None] = {}

    def describe(self, table: TableName) -> TableSchema | None:
        if not self._path.exists():
            return None
        key = _in_file(table), self._rows("PRAGMA schema_version")[0][0]
        if key not in self._described:
            self._described[key] = self._describe(_in_file(table))
        return self._described[key]

    def referring(self, table: TableSchema) -> list[ForeignKey]:
        return self._foreign_keys('k."table"', table.name.name)

    def has_schema(self, schema: str) -> bool:
        return schema == _MAIN

    def canonical(self, table: TableName) -> TableName:
        return TableName(None, _in_file(table).lower())

    def forget(self) -> None:
        """After a rollback, the same schema version may come to mean another schema."""
        self._described = {}

    def quote_table(self, table: TableName) -> str:
        return self.quote(_in_file(table))

    def has_foreign_keys(self) -> bool:
        return bool(self._rows("SELECT 1 FROM sqlite_master t, pragma_foreign_key_list(t.name) LIMIT 1"))

    def is_strict(self, table: TableName) -> bool:
        sql = "SELECT 1 FROM pragma_table_list(?) WHERE strict"
        return self._path.exists() and bool(self._rows(sql, _in_file(table)))

    def definitions(self, table: TableName) -> list[str]:
        """The SQL that made a table, its indexes and its triggers."""
        sql = "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND sql NOT NULL"
        return [text for (text,) in self._rows(sql, _in_file(table))]

    def _tables(self, schema: str) -> Iterable[tuple[str, object]]:
        return self._rows(_TABLES, schema)

    def _ask_naming(self) -> tuple[str, bool]:
        return _MAIN, True

    def _describe(self, table: str) -> TableSchema | None:
        if not (listed := self._rows(_COLUMNS, table)):
            return None
        indexed = self._rows(_INDEXES, table)
        indexes = {index: tuple(part[3] for part in parts) for index, parts in groupby(indexed, itemgetter(0))}
        primary = tuple(name for name, _, position, *_ in sorted(listed, key=itemgetter(2)) if position)
        is_rowid, has_any = all(origin != "pk" for _, origin, *_ in indexed), self.is_strict(TableName(None, table))
        columns = []
        for name, declared, in_key, not_null, has_default, default, hidden in listed:
            declared = ROWID if in_key and is_rowid else "" if has_any and declared.upper() == "ANY" else declared
            is_required = bool(not_null) and not (has_default or hidden or in_key)
            is_untyped_key = affinity(declared) == "NONE" and any(name in index for index in indexes.values())
            default = default if has_default else None
            columns.append(
                StoredColumn(name, declared, not not_null, default, is_required, bool(hidden), is_untyped_key)
            )
        whole_indexes = (frozenset(indexes[index]) for index, _, is_partial, _ in indexed if not is_partial)
        return TableSchema(
            name=TableName(None, table),
            columns=tuple(columns),
            primary_key=primary,
            indexes=indexes | ({"": primary} if primary and is_rowid else {}),
            unique_keys=tuple(filter(None, {*whole_indexes, frozenset(primary)})),
            foreign_keys=tuple(self._foreign_keys("t.name", table)),
            watches_other_rows=bool(self._rows(_TRIGGERS, table)),
        )

    def _foreign_keys(self, side: str, table: str) -> list[ForeignKey]:
        return foreign_keys_from(self._rows(_FOREIGN_KEYS.format(side), table))


def _in_file(table: TableName) -> str:
    """A file has no schemas, so what a config writes before a dot is part of the table's name."""
    return table.name if table.schema == _MAIN else str(table)
