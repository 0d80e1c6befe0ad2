"""What the engine asks of a database that it loads: a connection, and its transaction.

Their errors are RowgateErrors that name the connection and hold no secret.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import ClassVar, Self

from rowgate.data import Failures, Rows, Type
from rowgate.databases.queries import TargetQueries
from rowgate.databases.schema import Link, Merge, StoredColumn, TableName, TableSchema, TableSpec, Widening
from rowgate.databases.statement import Statement
from rowgate.databases.writer import Writer
from rowgate.errors import RowgateError


class Target(TargetQueries):
    dialect: ClassVar[str]

    def __init__(self, label: str) -> None:
        self.label = label
        self.notes: list[str] = []  # for the run's report, once a transaction has ended

    @abstractmethod
    def transaction(self, tables: Mapping[TableName, Merge | None], *, by_writers: bool = False) -> Transaction:
        """Return a transaction that first waits for other loads of these tables.

        `by_writers` promises that every row will go through a writer with its table's Merge, and that the process
        has the database open in no other way.
        """

    @abstractmethod
    def column_type(self, type: Type, *, is_key: bool = False, is_version: bool = False) -> str | None:
        """How to declare a new column, or None if this database must be told more."""

    @abstractmethod
    def execute(
        self,
        statement: Statement,
        rows: Rows,
        stored_columns: Mapping[int, StoredColumn],
        returned: Callable[[Rows], None] | None = None,
        passed_over: Callable[[int], None] | None = None,
    ) -> Failures:
        """Run the user's statement for each row. `stored_columns` has each placeholder's column, by its start.

        With `passed_over`, which takes no script, IGNORE and DO NOTHING hide nothing: it is told how many rows were
        left out for a repeated key, and a row that breaks another constraint is a failure.
        """

    @abstractmethod
    def close(self) -> None: ...

    def parse(self, sql: str) -> Statement:
        return Statement(sql, self.dialect)

    def definition(self, spec: TableSpec, name: str) -> str:
        """One of a table's new columns, as CREATE TABLE has it."""
        declared = self.column_type(
            spec.columns[name], is_key=name in spec.primary_key, is_version=name == spec.version
        )
        if declared is None:
            raise RowgateError(
                f'{self.label}: cannot tell the type of "{name}" for the table {spec.name}. '
                "Give the field a `type:` in the mapping, or create the column yourself."
            )
        return f"{self.quote(name)} {declared}".rstrip()

    def unique_index_advice(self, table: TableName, key: Sequence[str]) -> str:
        """The statement that a message asks the user to run."""
        return f"CREATE UNIQUE INDEX {table}_key ON {table} ({self.listed(key)})"

    def is_left_by_killed_run(self, table: TableName) -> bool:
        """Whether this is an empty table that rowgate made. Only a database that commits at DDL can leave one."""
        return False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Transaction(ABC):
    """Commits at its end, unless anything was raised. MySQL commits at DDL, so make every table before any writer."""

    widening_drops_foreign_keys: ClassVar[bool]
    adds_foreign_keys_to_filled_tables: ClassVar[bool]
    _foreign_key_checks: ClassVar[tuple[str, str]]  # the SQL that puts them off, and that takes them up again

    def __init__(self, target: Target, tables: Iterable[TableName]) -> None:
        self._target = target
        # Two loads that lock in one order cannot wait for each other.
        self._tables = sorted(tables, key=lambda table: str(table).lower())
        self._writers: list[Writer] = []

    def create(self, spec: TableSpec) -> None:
        target = self._target
        parts = [target.definition(spec, name) for name in spec.columns]
        parts += [f"PRIMARY KEY ({target.listed(spec.primary_key)})"] if spec.primary_key else self._without_key()
        self.define(f"CREATE TABLE {target.quote_table(spec.name)} ({', '.join(parts)})")

    def add_columns(self, spec: TableSpec) -> None:
        for name in spec.columns:
            definition = self._target.definition(spec, name)
            self.define(f"ALTER TABLE {self._target.quote_table(spec.name)} ADD COLUMN {definition}")

    @abstractmethod
    def add_foreign_keys(self, links: Sequence[Link], unindexed: Sequence[Link] = ()) -> list[Link]:
        """Give new tables these keys, and return those that the database refused.

        `unindexed` are those of the links whose parent first needs a unique index.
        """

    @abstractmethod
    def plan_widening(self, table: TableSchema, stored: StoredColumn, type: Type) -> Widening | None:
        """Return None if the column holds that type already. Nothing is changed yet."""

    def widen(self, widening: Widening) -> None:
        for sql in widening.statements:
            self.define(sql)

    def defer_foreign_keys(self) -> None:
        self._target.rows(self._foreign_key_checks[0])

    def resume_foreign_keys(self) -> None:
        """Only PostgreSQL now checks the rows that were written meanwhile, so ask `Target.has_orphans`."""
        self._target.rows(self._foreign_key_checks[1])

    @contextmanager
    def savepoint(self, *on_undo: Callable[[], None]) -> Iterator[Callable[[], None]]:
        """Yield a function that rolls back the writes of the block, and then calls each of `on_undo`."""

        def undo() -> None:
            self._target.rows("ROLLBACK TO SAVEPOINT rowgate_together")
            for callback in on_undo:
                callback()

        self._target.rows("SAVEPOINT rowgate_together")
        yield undo
        self._target.rows("RELEASE SAVEPOINT rowgate_together")

    def run_script(self, sql: str) -> None:
        """Runs the user's statements, which bind nothing."""
        self._run_script(sql)
        self._target.catalog.forget()

    def writer(self, table: TableSchema, merge: Merge | None) -> Writer:
        """The Merge has the table's own names."""
        self._writers.append(self._writer(table, merge))
        return self._writers[-1]

    @abstractmethod
    def _run_script(self, sql: str) -> None: ...

    @abstractmethod
    def _writer(self, table: TableSchema, merge: Merge | None) -> Writer: ...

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
