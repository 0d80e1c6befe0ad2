"""A table as its database describes it."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple


class StoredColumn(NamedTuple):
    """A column of a table."""

    name: str
    declared: str  # its type, in the database's words
    is_nullable: bool = True
    default: str | None = None  # as the catalogue spells it
    is_required: bool = False  # an INSERT fails without it
    is_generated: bool = False
    is_untyped_key: bool = False  # SQLite's: part of a unique key, with no affinity to make 1 and "1" the same

    @property
    def is_integer(self) -> bool:
        return bool(re.match(r"(?i)(tiny|small|medium|big)?int(eger)?\b", self.declared))


class ForeignKey(NamedTuple):
    """Both tables are named with their schemas."""

    child: str
    parent: str
    columns: tuple[str, ...]
    parent_columns: tuple[str, ...]
    cascades: bool  # deleting a parent changes its children

    @property
    def is_own(self) -> bool:
        return self.child == self.parent


def foreign_keys_from(parts: Iterable[Sequence[Any]]) -> list[ForeignKey]:
    """From a row for each column, in order: child, parent, the key's name, whether it cascades, and both columns."""
    found = []
    for (child, parent, _, cascades), key in groupby(parts, itemgetter(0, 1, 2, 3)):
        columns, parent_columns = zip(*(part[4:] for part in key), strict=True)
        found.append(ForeignKey(child, parent, columns, parent_columns, bool(cascades)))
    return found


@dataclass(frozen=True, kw_only=True)
class TableSchema:
    name: str
    slots: tuple[StoredColumn, ...]
    primary_key: tuple[str, ...]
    indexes: Mapping[str, tuple[str, ...]]  # the unique ones. A part that is an expression is "".
    unique_keys: tuple[frozenset[str], ...]  # those that an upsert can go by
    foreign_keys: tuple[ForeignKey, ...]
    watches_other_rows: bool  # by a trigger that this user can see, or an exclusion constraint

    def has_rivals(self, key: Collection[str]) -> bool:
        """Whether a row can be refused for the sake of one that has another key."""
        return self.watches_other_rows or any(set(index) != set(key) for index in self.indexes.values())

    def lacking(self, names: Collection[str]) -> list[str]:
        """What an upsert of these columns must copy from the stored row, since NOT NULL is checked before the key."""
        return [slot.name for slot in self.slots if slot.is_required and slot.name not in names]

    def slot(self, name: str) -> StoredColumn | None:
        """The column of this name, in another letter case if need be."""
        alike = [slot for slot in self.slots if slot.name.lower() == name.lower()]
        return next((slot for slot in alike if slot.name == name), alike[0] if alike else None)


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
