"""What SQLite says about a table."""

from itertools import groupby
from operator import itemgetter

from rowgate.databases.shape import ForeignKey, StoredColumn, TableSchema, foreign_keys_from
from rowgate.databases.sqlite.values import ROWID, affinity
from rowgate.databases.target import Target

SCHEMA = "main."

# ADBC takes a column's type from its first values, so no column here is ever null.
_COLUMNS = """
SELECT name, type, pk, "notnull", dflt_value IS NOT NULL, coalesce(dflt_value, ''), hidden FROM pragma_table_xinfo(?)
"""
_INDEXES = """
SELECT i.name, i.origin, i.partial, coalesce(c.name, '') FROM pragma_index_list(?) i, pragma_index_info(i.name) c
WHERE i."unique" ORDER BY i.name, c.seqno
"""
_FOREIGN_KEYS = """
SELECT 'main.' || t.name, 'main.' || coalesce(parent.name, k."table"),
    k.id, k.on_delete NOT IN ('NO ACTION', 'RESTRICT'), k."from",
    coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1), '')
FROM sqlite_master t, pragma_foreign_key_list(t.name) k
LEFT JOIN sqlite_master parent ON parent.type = 'table' AND parent.name = k."table" COLLATE NOCASE
WHERE t.type = 'table' AND {} = ? COLLATE NOCASE ORDER BY t.name, k.id, k.seq
"""
_TRIGGERS = "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE"


def shape(target: Target, table: str) -> TableSchema | None:
    table = table.removeprefix(SCHEMA)
    if not (columns := target.rows(_COLUMNS, table)):
        return None
    indexed = target.rows(_INDEXES, table)
    indexes = {index: tuple(part[3] for part in parts) for index, parts in groupby(indexed, itemgetter(0))}
    primary = tuple(name for name, _, position, *_ in sorted(columns, key=itemgetter(2)) if position)
    is_rowid, has_any = all(origin != "pk" for _, origin, *_ in indexed), is_strict(target, table)
    slots = []
    for name, declared, in_key, not_null, has_default, default, hidden in columns:
        declared = ROWID if in_key and is_rowid else "" if has_any and declared.upper() == "ANY" else declared
        is_required = bool(not_null) and not (has_default or hidden or in_key)
        is_untyped_key = affinity(declared) == "NONE" and any(name in index for index in indexes.values())
        default = default if has_default else None
        slots.append(StoredColumn(name, declared, not not_null, default, is_required, bool(hidden), is_untyped_key))
    keys = {frozenset(indexes[index]) for index, _, is_partial, _ in indexed if not is_partial} | {frozenset(primary)}
    return TableSchema(
        name=table,
        slots=tuple(slots),
        primary_key=primary,
        indexes=indexes | ({"": primary} if primary and is_rowid else {}),
        unique_keys=tuple(filter(None, keys)),
        foreign_keys=tuple(_foreign_keys(target, "t.name", table)),
        watches_other_rows=bool(target.rows(_TRIGGERS, table)),
    )


def referring(target: Target, table: str) -> list[ForeignKey]:
    return _foreign_keys(target, 'k."table"', table)


def has_foreign_keys(target: Target) -> bool:
    return bool(target.rows("SELECT 1 FROM sqlite_master t, pragma_foreign_key_list(t.name) LIMIT 1"))


def is_strict(target: Target, table: str) -> bool:
    return bool(target.rows("SELECT 1 FROM pragma_table_list(?) WHERE strict", table.removeprefix(SCHEMA)))


def definitions(target: Target, table: str) -> list[str]:
    """The SQL that made a table, its indexes and its triggers."""
    sql = "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND sql NOT NULL"
    return [text for (text,) in target.rows(sql, table.removeprefix(SCHEMA))]


def _foreign_keys(target: Target, side: str, table: str) -> list[ForeignKey]:
    return foreign_keys_from(target.rows(_FOREIGN_KEYS.format(side), table))
