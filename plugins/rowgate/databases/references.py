"""Giving a new table its foreign keys, and putting off their checks while rows that refer to each other come in."""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from rowgate.databases.mysql.capacities import KEY_WIDTH
from rowgate.databases.shape import ForeignKey, StoredColumn, TableSchema
from rowgate.databases.sqlite.catalog import definitions
from rowgate.databases.target import Target, Transaction
from rowgate.errors import RowgateError, TransientError

# To put them off, and to take them up again.
CHECKS = {
    "sqlite": ("PRAGMA defer_foreign_keys = ON", "PRAGMA defer_foreign_keys = OFF"),
    "mysql": ("SET foreign_key_checks = 0", "SET foreign_key_checks = 1"),
    "postgres": ("SET CONSTRAINTS ALL DEFERRED", "SET CONSTRAINTS ALL IMMEDIATE"),
}
_MYSQL_COLUMN = """
SELECT CONCAT(column_type, COALESCE(CONCAT(' COLLATE ', collation_name), '')) FROM information_schema.columns
WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ? AND column_name = ?
"""
_MYSQL_INDEXABLE = {"longtext": "VARCHAR({}) COLLATE utf8mb4_bin", "longblob": "VARBINARY({})"}


class Link(NamedTuple):
    """Rows of the child refer to rows of the parent."""

    child: TableSchema
    columns: tuple[StoredColumn, ...]
    parent: TableSchema
    parent_columns: tuple[StoredColumn, ...]

    @property
    def key(self) -> ForeignKey:
        own, its = (tuple(slot.name for slot in slots) for slots in (self.columns, self.parent_columns))
        return ForeignKey(self.child.name, self.parent.name, own, its, cascades=False)


def set_checks(target: Target, *, is_checking: bool) -> None:
    """Only PostgreSQL then checks the rows that were written meanwhile, so ask `Target.has_orphans`."""
    target.rows(CHECKS[target.dialect][is_checking])


def declare(target: Target, transaction: Transaction, links: Sequence[Link], unique: Sequence[Link]) -> list[Link]:
    """For tables that this transaction has made. `unique` are links whose parent needs an index. Gives the refused."""
    if target.dialect == "sqlite":  # which takes a foreign key only with its table
        for name in dict.fromkeys(link.child.name for link in links):
            clauses = (_clause(target, link) for link in links if link.child.name == name)
            made = definitions(target, name)[0].removesuffix(")")
            transaction.define(f"DROP TABLE {target.quote_table(name)}")
            transaction.define(f"{made}, {', '.join(clauses)})")
    for parent, slots in {(link.parent.name, link.parent_columns): link[2:] for link in unique}.values():
        _attempt(target, transaction, [*_indexable(target, parent, slots), _index(target, parent, slots, "UNIQUE ")])
    return [link for link in links if not _attempt(target, transaction, _statements(target, link))]


def _statements(target: Target, link: Link) -> list[str]:
    alter = f"ALTER TABLE {target.quote_table(link.child.name)}"
    if target.dialect == "mysql":  # which indexes the columns itself, and wants them of the parent's type
        schema, _, table = link.parent.name.rpartition(".")
        types = (target.rows(_MYSQL_COLUMN, schema or None, table, slot.name)[0][0] for slot in link.parent_columns)
        changes = [
            f"MODIFY {target.quote(slot.name)} {declared}"
            for slot, declared in zip(link.columns, types, strict=True)
            if slot.declared in _MYSQL_INDEXABLE or (re.match("bigint|decimal", slot.declared) and "int" in declared)
        ]
        return [f"{alter} {', '.join([*changes, f'ADD {_clause(target, link)}'])}"]
    is_indexed = link.child.primary_key[: len(link.columns)] == tuple(slot.name for slot in link.columns)
    index = [] if is_indexed else [_index(target, link.child, link.columns)]
    return index if target.dialect == "sqlite" else [f"{alter} ADD {_clause(target, link)} DEFERRABLE", *index]


def _clause(target: Target, link: Link) -> str:
    own, its = link.key.columns, link.key.parent_columns
    # A row's key never changes in an upsert. Another unique value may, and its children must not hold it back.
    follows = "" if set(its) == set(link.parent.primary_key) else " ON UPDATE CASCADE"
    parent = f"{target.quote_table(link.parent.name)} ({target.listed(its)})"
    return f"FOREIGN KEY ({target.listed(own)}) REFERENCES {parent}{follows}"


def _indexable(target: Target, shape: TableSchema, slots: Sequence[StoredColumn]) -> list[str]:
    alter, width = f"ALTER TABLE {target.quote_table(shape.name)} MODIFY", KEY_WIDTH // len(slots)
    long = [slot for slot in slots if target.dialect == "mysql" and slot.declared in _MYSQL_INDEXABLE]
    return [f"{alter} {target.quote(slot.name)} {_MYSQL_INDEXABLE[slot.declared].format(width)}" for slot in long]


def _index(target: Target, shape: TableSchema, slots: Sequence[StoredColumn], kind: str = "") -> str:
    columns, table = target.listed(slot.name for slot in slots), target.quote_table(shape.name)
    name = f"_rowgate_{sha256(f'{kind}{table}{columns}'.encode()).hexdigest()[:16]}"
    return f"CREATE {kind}INDEX {'' if target.dialect == 'mysql' else 'IF NOT EXISTS '}{name} ON {table} ({columns})"


def _attempt(target: Target, transaction: Transaction, statements: Sequence[str]) -> bool:
    """False if the server refuses them, as it does a key between columns of unlike types."""
    if can_undo := target.dialect == "postgres":
        target.rows("SAVEPOINT rowgate_key")
    try:
        for sql in statements:
            transaction.define(sql)
    except RowgateError as error:
        if isinstance(error, TransientError) or target.dialect == "sqlite":
            raise
        if can_undo:
            target.rows("ROLLBACK TO SAVEPOINT rowgate_key")
        return False
    if can_undo:
        target.rows("RELEASE SAVEPOINT rowgate_key")
    return True
