"""What the engine asks of a database that it loads: a connection, its transaction, and a writer for each table.

Their errors are RowgateErrors that name the connection and hold no secret.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeVar
from zoneinfo import ZoneInfo

from rowgate.data import Column, Counts, Failures, Rows, Type
from rowgate.databases.shape import ForeignKey, Merge, StoredColumn, TableSchema
from rowgate.databases.statement import Statement
from rowgate.errors import RowgateError
from rowgate.lazy import pl

Sql = TypeVar("Sql", str, "pl.Series")  # one text, or one for each row

EVERY_ROW = "1 = 1"
CONFUSED_KEY = "the table takes its key for a stored one that is spelled differently, as in letter case or spaces"


class Target(ABC):
    dialect: ClassVar[str]
    zone = ZoneInfo("UTC")  # of the times that have no offset

    def __init__(self, label: str) -> None:
        self.label = label
        self.notes: list[str] = []  # for the run's report, once a transaction has ended
        self._seen_tables: set[str] = set()

    @abstractmethod
    def rows(self, sql: str, *values: str | int | None) -> list[tuple[Any, ...]]:
        """Runs rowgate's own SQL, in which `?` stands for each value."""

    @abstractmethod
    def select(self, shape: TableSchema, slots: Sequence[StoredColumn], condition: str = EVERY_ROW) -> Iterator[Rows]:
        """Stored rows, as a source would read them. The connection is busy until the last is taken."""

    @abstractmethod
    def transaction(self, tables: Mapping[str, Merge | None], *, by_writers: bool = False) -> Transaction:
        """One that first waits for other loads of these tables.

        `by_writers` promises that every row will go through a writer with its table's Merge, and that the process
        has the database open in no other way.
        """

    @abstractmethod
    def shape(self, table: str) -> TableSchema | None:
        """None if there is no such table. Asking creates nothing."""

    @abstractmethod
    def referring(self, shape: TableSchema) -> list[ForeignKey]:
        """The foreign keys that point at a table."""

    @abstractmethod
    def column_type(self, type: Type, *, is_key: bool = False, is_version: bool = False) -> str | None:
        """How to declare a new column, or None if this database must be told more."""

    @abstractmethod
    def misfits(self, column: Column, slot: StoredColumn) -> pl.Series:
        """The mask of the values that would not read back equal from this column."""

    @abstractmethod
    def identity(self, column: Column, slot: StoredColumn) -> pl.Series:
        """A text for each value that is not null. Two that share it are stored alike; the reverse need not hold."""

    @abstractmethod
    def execute(
        self,
        statement: Statement,
        rows: Rows,
        slots: Mapping[int, StoredColumn],
        returned: Callable[[Rows], None] | None = None,
        passed_over: Callable[[int], None] | None = None,
    ) -> Failures:
        """Runs the user's statement for each row. `slots` has the column that a placeholder fills, by its start.

        With `passed_over`, which takes no script, IGNORE and DO NOTHING hide nothing: it is told how many rows were
        left out for a repeated key, and a row that breaks another constraint is a failure.
        """

    @abstractmethod
    def close(self) -> None: ...

    def definition(self, table: str, name: str, type: Type, merge: Merge | None) -> str:
        """A new column, as CREATE TABLE has it."""
        is_key, is_version = (name in merge.key, name == merge.version) if merge else (False, False)
        if (declared := self.column_type(type, is_key=is_key, is_version=is_version)) is None:
            raise RowgateError(
                f'{self.label}: cannot tell the type of "{name}" for the table {table}. '
                "Give the field a `type:` in the mapping, or create the column yourself."
            )
        return f"{self.quote(name)} {declared}".rstrip()

    def shapes(self, tables: Sequence[str]) -> Mapping[str, TableSchema | None]:
        """Of tables that are named as the database lists them."""
        return {table: self.shape(table) for table in tables}

    def holds_only_integers(self, slot: StoredColumn) -> bool:
        return slot.is_integer

    def has_table(self, table: str) -> bool:
        """For one that is never dropped, so that the database need say yes only once."""
        if table not in self._seen_tables and self.shape(table):
            self._seen_tables.add(table)
        return table in self._seen_tables

    def has_rows(self, table: str) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.quote_table(table)} LIMIT 1"))

    def has_orphans(self, key: ForeignKey) -> bool:
        child, parent = self.quote_table(key.child), self.quote_table(key.parent)
        pairs = list(zip(map(self.quote, key.columns), map(self.quote, key.parent_columns), strict=True))
        is_set = " AND ".join(f"child.{own} IS NOT NULL" for own, _ in pairs)
        same = " AND ".join(f"parent.{its} = child.{own}" for own, its in pairs)
        has_parent = f"EXISTS (SELECT 1 FROM {parent} parent WHERE {same})"
        return bool(self.rows(f"SELECT 1 FROM {child} child WHERE {is_set} AND NOT {has_parent} LIMIT 1"))

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def quote_table(self, name: str) -> str:
        """On a server, a dot in the name follows its schema."""
        return ".".join(map(self.quote, name.split(".", 1)))

    def listed(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.quote, names))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Transaction(ABC):
    """Commits at its end, unless anything was raised. MySQL commits at DDL, so make every table before any writer."""

    def __init__(self, target: Target, tables: Iterable[str]) -> None:
        self._target = target
        self._tables = sorted(tables, key=str.lower)  # two loads that lock in one order cannot wait for each other
        self._writers: list[Writer] = []

    def create(self, table: str, types: Mapping[str, Type], merge: Merge | None) -> None:
        target = self._target
        parts = [target.definition(table, name, type, merge) for name, type in types.items()]
        parts += [f"PRIMARY KEY ({target.listed(merge.key)})"] if merge else self._without_key()
        self.define(f"CREATE TABLE {target.quote_table(table)} ({', '.join(parts)})")

    def add_column(self, table: str, name: str, type: Type, merge: Merge | None) -> None:
        definition = self._target.definition(table, name, type, merge)
        self.define(f"ALTER TABLE {self._target.quote_table(table)} ADD COLUMN {definition}")

    def writer(self, shape: TableSchema, merge: Merge | None) -> Writer:
        """The Merge has the table's own names."""
        self._writers.append(self._writer(shape, merge))
        return self._writers[-1]

    @abstractmethod
    def run_script(self, sql: str) -> None:
        """Runs the user's statements, which bind nothing."""

    @abstractmethod
    def _writer(self, shape: TableSchema, merge: Merge | None) -> Writer: ...

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _end(self, *, is_committed: bool) -> None:
        """Rolls back what is not committed, and lets go of the locks."""

    def _without_key(self) -> list[str]:
        """What else a new table needs if it has no key."""
        return []

    def _commit(self) -> None:
        self._target.rows("COMMIT")

    def define(self, sql: str) -> None:
        """Runs rowgate's own DDL."""
        self._target.rows(sql)

    def __enter__(self) -> Self:
        try:
            self._begin()
        except BaseException:
            self.__exit__(BaseException)
            raise
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        is_committed = False
        try:
            if not raised:
                for writer in self._writers:
                    writer.check_children()
                self._commit()
                is_committed = True
        finally:
            with suppress(RowgateError):  # a lost connection has done all that
                self._end(is_committed=is_committed)


class Writer(ABC):
    """Writes one table's rows as if one at a time, in order.

    A row that the database refuses is a failure under the field that the database names (or `_record`), with a
    rule that starts with "database": its message may quote the row.
    """

    def __init__(self, target: Target, shape: TableSchema, merge: Merge | None) -> None:
        self.target, self.shape, self.merge = target, shape, merge
        self._table = target.quote_table(shape.name)
        self._children: list[ForeignKey] | None = None  # known once a row is to be deleted

    @abstractmethod
    def write(self, columns: Mapping[StoredColumn, Column]) -> Failures:
        """Inserts or upserts rows that have no misfit."""

    @abstractmethod
    def conditions(self, matching: Mapping[StoredColumn, Column]) -> Iterator[str]:
        """SQL that finds the rows equal to one of these, where null equals null. Each holds until the next is taken."""

    def watch(self, slots: Sequence[StoredColumn]) -> Callable[[], Counts] | None:
        """What will give the net changes to these columns from now on, where the database can tell them cheaply."""
        return None

    def count(self, condition: str = EVERY_ROW) -> int:
        return int(self.target.rows(f"SELECT count(*) FROM {self._table} WHERE {condition}")[0][0])

    def delete(self, matching: Mapping[StoredColumn, Column] | None) -> int:
        """Deletes and counts all rows, or those that match.

        It raises rather than change a row that refers to one of them with ON DELETE CASCADE or SET NULL, so delete
        from the child first. Under any other foreign key, the commit fails if a row that others refer to stays away.
        """
        deleted, conditions = 0, [EVERY_ROW] if matching is None else list(self.conditions(matching))
        if len(conditions) > 1 and any(key.is_own and key.cascades for key in self.shape.foreign_keys):
            conditions = [f"({' OR '.join(conditions)})"]  # a row and those that refer to it must go together
        for condition in conditions:
            if count := self.count(condition):
                if self._children is None:
                    self._children = self.target.referring(self.shape)
                self._refuse_cascades(condition)
                self._delete(condition)
            deleted += count
        return deleted

    def check_children(self) -> None:
        for key in self._children or ():
            if self._has_orphans(key):
                raise RowgateError(
                    f"{self.target.label}: rows of {_bare(key.child)} refer by foreign key to rows of "
                    f"{self.shape.name} that this run would remove. Delete them first, or use `mode: upsert`."
                )

    @abstractmethod
    def _delete(self, condition: str) -> None:
        """Leaves the foreign keys to `check_children`."""

    def _has_orphans(self, key: ForeignKey) -> bool:
        return self.target.has_orphans(key)

    def _refuse_cascades(self, condition: str) -> None:
        for key in filter(attrgetter("cascades"), self._children or ()):
            quote, child = self.target.quote, self.target.quote_table(key.child)
            staying = f"(SELECT * FROM {child} WHERE ({condition}) IS NOT TRUE)" if key.is_own else child
            pairs = zip(map(quote, key.columns), map(quote, key.parent_columns), strict=True)
            same = " AND ".join(f"{self._table}.{parent} = _child.{name}" for name, parent in pairs)
            is_hit = f"EXISTS (SELECT 1 FROM {self._table} WHERE {same} AND {condition})"
            if self.target.rows(f"SELECT 1 FROM {staying} _child WHERE {is_hit} LIMIT 1"):
                raise self._cascade_error(key.child)

    def _cascade_error(self, child: str) -> RowgateError:
        return RowgateError(
            f"{self.target.label}: removing rows of {self.shape.name} would cascade into {_bare(child)}. "
            "Delete the rows there that refer to them first, or use `mode: upsert`."
        )

    def _stored_value(self, name: str, key: Mapping[str, Sql]) -> Sql:
        """A subquery for one column of the row that has these values."""
        sql: Any = f"(SELECT {self.target.quote(name)} FROM {self._table} AS held WHERE {EVERY_ROW}"
        for column, value in key.items():
            sql = sql + f" AND held.{self.target.quote(column)} = " + value
        return sql + ")"  # type: ignore[no-any-return]

    def _on_conflict(
        self,
        names: Sequence[str],
        differs: str,
        unchanging: Mapping[str, str],
        comparable: str = "{}",
    ) -> str:
        """The standard upsert clause, for a table with the alias `stored`.

        `differs` tells whether the {} stored value is not the {} new one. `comparable` is applied to versions.
        `unchanging` has the columns that must not differ, each with SQL that raises the row's refusal.
        """
        if (merge := self.merge) is None:
            return ""
        quote, conflict = self.target.quote, f" ON CONFLICT ({self.target.listed(merge.key)})"
        changing = [name for name in names if name not in unchanging]

        def is_changed(name: str) -> str:
            return differs.format(f"stored.{quote(name)}", f"excluded.{quote(name)}")

        condition = " OR ".join(map(is_changed, merge.compared(changing)))
        if not (condition or unchanging):
            return f"{conflict} DO NOTHING"
        if condition and merge.version:
            old, new = (comparable.format(f"{row}.{quote(merge.version)}") for row in ("stored", "excluded"))
            condition = f"({condition}) AND ({old} IS NULL OR {new} >= {old})"
        if unchanging:
            refusals = " ".join(f"WHEN {is_changed(name)} THEN {refuse}" for name, refuse in unchanging.items())
            condition = f"CASE {refusals} ELSE {condition or 'FALSE'} END"
        # With nothing to update, the clause still needs an assignment, which is never made.
        updated = merge.updated(changing) or [name for name in merge.key if name in unchanging] or merge.key
        assignments = (f"{name} = excluded.{name}" for name in map(quote, updated))
        return f"{conflict} DO UPDATE SET {', '.join(assignments)} WHERE {condition}"


def says_ignore(statement: Statement) -> bool:
    """Whether it has an INSERT IGNORE, an INSERT OR IGNORE, or the like for an UPDATE."""
    verbs = ("INSERT", "UPDATE", "OR", "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED")
    return any(statement.find(verb, "IGNORE") for verb in verbs)


def passes_over_repeats(statement: Statement) -> bool:
    """Whether it is an INSERT that writes nothing for a key that is there already."""
    updates = statement.find("DO", "UPDATE") or statement.find("KEY", "UPDATE")
    return bool(
        statement.find("INSERT") and (says_ignore(statement) or statement.find("DO", "NOTHING")) and not updates
    )


def _bare(table: str) -> str:
    return table.split(".", 1)[-1]
