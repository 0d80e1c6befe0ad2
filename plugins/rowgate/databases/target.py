"""What the steps ask of a database that they load."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self
from zoneinfo import ZoneInfo

from rowgate.data import Column, Failures, Rows, Type
from rowgate.databases.statement import Statement
from rowgate.errors import RowgateError
from rowgate.lazy import pl


class Slot(NamedTuple):
    """A column of a target table."""

    name: str
    declared: str  # its type, in the database's words


@dataclass(frozen=True)
class Shape:
    """A target table as it is now."""

    name: str
    slots: tuple[Slot, ...]
    unique_keys: tuple[frozenset[str], ...]
    required: tuple[str, ...] = field(kw_only=True)  # the NOT NULL columns that have no default

    def lacking(self, names: Collection[str]) -> list[str]:
        """What an upsert of these columns must copy from the stored row, since NOT NULL is checked before the key."""
        return [name for name in self.required if name not in names]

    def slot(self, name: str) -> Slot | None:
        """The column of this name, in another letter case if need be."""
        alike = [slot for slot in self.slots if slot.name.lower() == name.lower()]
        return next((slot for slot in alike if slot.name == name), alike[0] if alike else None)


class Merge(NamedTuple):
    """What to do with a row whose key is in the table already. The names are the table's own."""

    key: tuple[str, ...]
    keep: tuple[str, ...] = ()
    # A row updates the stored one if that has no version, or if its own version is at least as new.
    version: str | None = None


class Target(ABC):
    """A connection that writes. Its errors are RowgateErrors that name the connection and hold no secret.

    Rows are written as if one at a time, in order. A row that the database refuses is a failure under the field
    that the database names (or `_record`), with a rule that starts with "database": its message may quote the row.
    """

    dialect: ClassVar[str]
    label: str
    zone = ZoneInfo("UTC")  # of the times that have no offset

    @abstractmethod
    def rows(self, sql: str, *values: str | int | None) -> list[tuple[Any, ...]]:
        """Runs rowgate's own SQL, in which `?` stands for each value."""

    @abstractmethod
    def transaction(
        self, table: str | None, merge: Merge | None = None, *, by_write: bool = False
    ) -> AbstractContextManager[None]:
        """Waits for other loads of the table, and commits at the end unless anything was raised.

        `by_write` promises that every row will go through `write` with this Merge, and that the process has the
        database open in no other way.
        """

    @abstractmethod
    def shape(self, table: str) -> Shape | None:
        """None if there is no such table. Asking creates nothing."""

    @abstractmethod
    def column_type(self, type: Type, *, is_key: bool = False, is_version: bool = False) -> str | None:
        """How to declare a new column, or None if this database must be told more."""

    @abstractmethod
    def misfits(self, column: Column, slot: Slot) -> pl.Series:
        """The mask of the values that would not read back equal from this column."""

    @abstractmethod
    def write(self, shape: Shape, columns: Mapping[Slot, Column], merge: Merge | None) -> Failures:
        """Inserts or upserts rows that have no misfit."""

    @abstractmethod
    def execute(
        self,
        statement: Statement,
        rows: Rows,
        slots: Mapping[int, Slot],
        returned: Callable[[Rows], None] | None = None,
    ) -> Failures:
        """Runs the user's statement for each row. `slots` has the column that a placeholder fills, by its start."""

    @abstractmethod
    def run_script(self, sql: str) -> None:
        """Runs the user's statements, which bind nothing."""

    @abstractmethod
    def delete(self, shape: Shape, matching: Mapping[Slot, Column] | None) -> None:
        """Deletes all rows, or those equal to one of these (null equals null). Refuses to cascade."""

    @abstractmethod
    def close(self) -> None: ...

    def create(self, table: str, types: Mapping[str, Type], merge: Merge | None) -> None:
        parts = [self._definition(table, name, type, merge) for name, type in types.items()]
        parts += [f"PRIMARY KEY ({self.listed(merge.key)})"] if merge else []
        self._define(f"CREATE TABLE {self.quote_table(table)} ({', '.join(parts)})")

    def add_column(self, table: str, name: str, type: Type, merge: Merge | None) -> None:
        self._define(f"ALTER TABLE {self.quote_table(table)} ADD COLUMN {self._definition(table, name, type, merge)}")

    def check_definable(self, table: str, types: Mapping[str, Type], merge: Merge | None) -> None:
        """Raises what making these columns would, and makes none."""
        for name, type in types.items():
            self._definition(table, name, type, merge)

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def quote_table(self, name: str) -> str:
        """On a server, a dot in the name follows its schema."""
        return ".".join(map(self.quote, name.split(".", 1)))

    def listed(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.quote, names))

    def lookup(self, shape: Shape, name: str, key: Sequence[str]) -> str:
        """The start of a subquery for a column of the stored row. The key's values and `))` end it."""
        return f"(SELECT {self.quote(name)} FROM {self.quote_table(shape.name)} AS held WHERE ({self.listed(key)}) = ("

    def on_conflict(self, names: Sequence[str], merge: Merge | None, comparable: str = "{}") -> str:
        """The standard upsert clause, for a table with the alias `stored`. `comparable` is applied to versions."""
        if merge is None:
            return ""
        updated = [self.quote(name) for name in names if name not in (*merge.key, *merge.keep)]
        action = "UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in updated) if updated else "NOTHING"
        if merge.version and updated:
            old, new = (comparable.format(f"{row}.{self.quote(merge.version)}") for row in ("stored", "excluded"))
            action += f" WHERE {old} IS NULL OR {new} >= {old}"
        return f" ON CONFLICT ({self.listed(merge.key)}) DO {action}"

    def _define(self, sql: str) -> None:
        self.rows(sql)

    def _definition(self, table: str, name: str, type: Type, merge: Merge | None) -> str:
        is_key, is_version = (name in merge.key, name == merge.version) if merge else (False, False)
        if (declared := self.column_type(type, is_key=is_key, is_version=is_version)) is None:
            raise RowgateError(
                f'{self.label}: cannot tell the type of "{name}" for the table {table}. '
                "Give the field a `type:` in the mapping, or create the column yourself."
            )
        return f"{self.quote(name)} {declared}".rstrip()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def cascade_error(label: str, table: str, child: str) -> RowgateError:
    return RowgateError(
        f"{label}: replacing rows of {table} would cascade into {child}. "
        "Use `mode: upsert`, or change that foreign key."
    )


def orphans_error(label: str, table: str, child: str) -> RowgateError:
    return RowgateError(
        f"{label}: rows of {child} refer by foreign key to rows of {table} that this run would remove. "
        "Delete them first, or use `mode: upsert`."
    )
