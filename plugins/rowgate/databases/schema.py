"""A table's name, a table as its database describes it, and a table that is to be created."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from rowgate.data import Type


class TableName(NamedTuple):
    """Either part may hold a dot. Only a config, a message and the ledger spell the two as one text."""

    schema: str | None  # None is the connection's own
    name: str

    @staticmethod
    def parse(text: str) -> "TableName":
        """Read a name from a config, where the first dot follows the schema."""
        schema, dot, name = text.partition(".")
        return TableName(schema, name) if dot else TableName(None, text)

    def lower(self) -> "TableName":
        return TableName(self.schema and self.schema.lower(), self.name.lower())

    def __str__(self) -> str:
        return self.name if self.schema is None else f"{self.schema}.{self.name}"


class StoredColumn(NamedTuple):
    """A column of a table."""

    name: str
    declared: str  # its type, in the database's words
    is_nullable: bool = True
    default: str | None = None  # as the catalog spells it
    is_required: bool = False  # an INSERT fails without it
    is_generated: bool = False
    is_untyped_key: bool = False  # SQLite's: part of a unique key, with no affinity to make 1 and "1" the same

    @property
    def is_integer(self) -> bool:
        return bool(re.match(r"(?i)(tiny|small|medium|big)?int(eger)?\b", self.declared))


class ForeignKey(NamedTuple):
    """A foreign key as the catalog lists it."""

    child: TableName
    parent: TableName
    columns: tuple[str, ...]
    parent_columns: tuple[str, ...]
    cascades: bool  # deleting a parent changes its children

    @property
    def is_self_reference(self) -> bool:
        return self.child == self.parent


def foreign_keys_from(parts: Iterable[Sequence[Any]]) -> list[ForeignKey]:
    """Group a catalog's rows, one for each column of a key, into keys.

    A row has the child's schema and name, the parent's, the key's name, whether it cascades, and the two columns.
    """
    found = []
    for (*tables, _, cascades), key in groupby(parts, itemgetter(0, 1, 2, 3, 4, 5)):
        columns, parent_columns = zip(*(part[6:] for part in key), strict=True)
        child, parent = TableName(*tables[:2]), TableName(*tables[2:])
        found.append(ForeignKey(child, parent, columns, parent_columns, bool(cascades)))
    return found


@dataclass(frozen=True, kw_only=True)
class TableSchema:
    """A table that exists."""

    name: TableName
    columns: tuple[StoredColumn, ...]
    primary_key: tuple[str, ...]
    indexes: Mapping[str, tuple[str, ...]]  # the unique ones. A part that is an expression is "".
    unique_keys: tuple[frozenset[str], ...]  # those that an upsert can go by
    foreign_keys: tuple[ForeignKey, ...]
    watches_other_rows: bool  # by a trigger that this user can see, or an exclusion constraint

    def has_rivals(self, key: Collection[str]) -> bool:
        """Whether a row can be refused because of a stored row that has another key."""
        return self.watches_other_rows or any(set(index) != set(key) for index in self.indexes.values())

    def lacking(self, names: Collection[str]) -> list[str]:
        """What an upsert of these columns must copy from the stored row, since NOT NULL is checked before the key."""
        return [stored.name for stored in self.columns if stored.is_required and stored.name not in names]

    def column(self, name: str) -> StoredColumn | None:
        """The column of this name, in another letter case if need be."""
        alike = [stored for stored in self.columns if stored.name.lower() == name.lower()]
        return next((stored for stored in alike if stored.name == name), alike[0] if alike else None)

    def all_columns(self, names: Iterable[str | None]) -> tuple[StoredColumn, ...]:
        """The columns of these names, or none if the table lacks any."""
        wanted = list(names)
        found = tuple(stored for name in wanted if name and (stored := self.column(name)))
        return found if len(found) == len(wanted) else ()

    @property
    def plain_columns(self) -> list[StoredColumn]:
        """The columns that are in no unique index, and that the database does not fill by itself."""
        unique = {name for names in self.indexes.values() for name in names}
        unfilled = (one for one in self.columns if one.default in (None, "NULL") and not one.is_generated)
        return [stored for stored in unfilled if stored.name not in unique]


class TableSpec(NamedTuple):
    """A table to create, or to add columns to. Each database chooses how to declare them."""

    name: TableName
    columns: Mapping[str, Type]
    primary_key: tuple[str, ...] = ()
    version: str | None = None  # the column that orders the copies of a row, and so must not compare as text


class Link(NamedTuple):
    """A reference between two described tables, whether or not the database has a foreign key for it."""

    child: TableSchema
    columns: tuple[StoredColumn, ...]
    parent: TableSchema
    parent_columns: tuple[StoredColumn, ...]

    @property
    def key(self) -> ForeignKey:
        own, its = (tuple(stored.name for stored in side) for side in (self.columns, self.parent_columns))
        return ForeignKey(self.child.name, self.parent.name, own, its, cascades=False)


class Widening(NamedTuple):
    """What it would take to give a column a type that holds more."""

    declared: str  # the new type
    statements: Sequence[str]
    foreign_keys: Sequence[ForeignKey]  # those that it would drop, or whose cascade it would set off
    turns_key_into_text: bool


class Merge(NamedTuple):
    """What to do with a row whose key is in the table already."""

    key: tuple[str, ...]
    keep: tuple[str, ...] = ()
    touch: tuple[str, ...] = ()
    # A row updates the stored one if that has no version, or if its own version is at least as new.
    version: str | None = None

    def updated(self, names: Collection[str]) -> list[str]:
        return [name for name in names if name not in self.key + self.keep]

    def compared(self, names: Collection[str]) -> list[str]:
        """The stored row is left alone unless one of these differs."""
        return [name for name in self.updated(names) if name not in self.touch]
