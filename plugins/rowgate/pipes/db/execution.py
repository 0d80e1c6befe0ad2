"""The user's own statement, run once or for each record of a stream."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo

from rowgate.connections import Connection
from rowgate.data import Batch, Chunk, Column, Rows
from rowgate.data.spool import Spool
from rowgate.databases import Query, Statement, Target, open_source, open_target
from rowgate.engine.modes.user_sql import UserStatement
from rowgate.engine.run.threads import Threads
from rowgate.errors import ConfigError, RowgateError, suggest

_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}|-?(0|[1-9][0-9]{0,7})\.[0-9]{0,6}[1-9]")  # as SQLite would print it
_COUNTS = {"LIMIT", "OFFSET", "FIRST", "NEXT"}
_COMPARISONS = {"=", "<", ">", "IS", "BETWEEN", "AND", "WHEN"}
_CHANGES = {"INSERT", "UPDATE", "DELETE", "MERGE"}
_DEFINITIONS = {"CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE"}
_TRANSACTION_VERBS = {"COMMIT", "ROLLBACK", "BEGIN", "START"}
_NEEDS_NO_TRANSACTION = {"VACUUM", "PRAGMA", "ATTACH"}
_MAKES_A_FILE = {"CREATE", "ATTACH"}  # any other script would leave a new SQLite file empty


class Execution:
    """`on_rows` is given only rows that are committed, and `on_failures` each batch that has failed records."""

    def __init__(
        self,
        connection: Connection,
        statement: Statement,
        values: Mapping[str, str],
        on_rows: Callable[[Rows], None],
        on_failures: Callable[[Batch], None],
    ) -> None:
        if connection.type == "sqlite" and not connection.path.exists() and not _verbs(statement) & _MAKES_A_FILE:
            raise RowgateError(
                f"{connection.label}: there is no file {connection.path}. "
                "Check the path. To make a new database, start with a CREATE TABLE."
            )
        self._connection, self._statement = connection, statement
        self._on_rows, self._on_failures = on_rows, on_failures
        self.values = {name: _bindable(text, name, statement) for name, text in values.items()}
        self.failed = 0
        self.is_complete = False  # whether the database has all its records by the time that rows are given

    def once(self, *, atomic: bool) -> None:
        statement, self.is_complete = self._statement, True
        for name in statement.placeholders:
            if name not in self.values:
                raise ConfigError(f"the query's :{name} has no value. Give --{name}, or records with --inputStream.")
        if statement.is_select and not any(token.keyword in _CHANGES for token in statement.tokens):
            self._select()
        elif not atomic and _stands_alone(statement):
            self._run_alone()
        else:
            self.for_each([Chunk(Rows.from_records([self.values]))], atomic=atomic)

    def for_each(
        self, chunks: Iterable[Chunk], *, atomic: bool, stop_reading: Callable[[], None] = lambda: None
    ) -> None:
        """In one transaction that any failure undoes if `atomic`, and else in one for each batch."""
        if _verbs(self._statement) & _TRANSACTION_VERBS:
            raise ConfigError("with --tx or --inputStream, rowgate commits. Remove the query's BEGIN and COMMIT.")
        with Spool[Any]() as spool, open_target(self._connection) as target:
            rest = iter(chunks)
            first = self._hold_back(rest, spool, to_the_end=atomic)
            # Input is taken even while a commit waits: it may come from the very reader that holds the lock.
            with Threads() as threads:
                later = threads.ahead(rest, "query", never_waits=True)
                threads.callback(stop_reading)
                ready = (fetch() for fetch in first)
                for group in [ready] if atomic else ([chunk] for chunk in chain(ready, later)):
                    returned = self._commit(target, group, spool, atomic=atomic)
                    self.is_complete |= atomic
                    for fetch in returned:
                        self._on_rows(fetch())

    def _hold_back(self, chunks: Iterator[Chunk], spool: Spool[Any], *, to_the_end: bool) -> list[Callable[[], Chunk]]:
        """Reads until every placeholder has been seen in a record, so that a misspelt one writes nothing.

        One transaction waits for the whole input, since its lock could stop the command that makes that input.
        """
        unseen = [name for name in self._statement.placeholders if name not in self.values]
        held, fields, has_records = [], dict[str, None](), False
        for chunk in chunks:
            held.append(spool.park(chunk))
            fields |= dict.fromkeys(chunk.table.columns)
            unseen = [name for name in unseen if name not in fields]
            has_records = has_records or len(chunk.table) > 0
            if not unseen and not to_the_end:
                break
        if unseen and has_records:
            name = unseen[0]
            raise RowgateError(f'the query uses :{name}, but no record has the field "{name}". {suggest(name, fields)}')
        return held

    def _commit(
        self, target: Target, chunks: Iterable[Chunk], spool: Spool[Any], *, atomic: bool
    ) -> list[Callable[[], Rows]]:
        """The rows that the statement returned, if its changes were kept."""
        returned: list[Callable[[], Rows]] = []
        try:
            with target.transaction({}):
                writer = UserStatement(target, self._statement.text, lambda rows: returned.append(spool.park(rows)))
                for chunk in chunks:
                    self._write(writer, chunk)
                if atomic and self.failed:
                    raise _Undo
        except _Undo:
            return []
        return returned

    def _write(self, writer: UserStatement, chunk: Chunk) -> None:
        batch = Batch.start(chunk)
        constants = {name: Column.constant(value, len(batch.rows)) for name, value in self.values.items()}
        batch = writer.write(replace(batch, rows=batch.rows.with_columns(constants)))
        if batch.failures is not None:
            self.failed += batch.rejected
            self._on_failures(batch)

    def _select(self) -> None:
        def tables() -> Generator[Rows, None, None]:
            with open_source(self._connection) as source:
                yield from source.read(Query(self._statement.text, self.values, ZoneInfo("UTC")))

        # The read never waits for the next command: that one may be waiting for a lock that the read holds.
        with Threads() as threads:
            for table in threads.ahead(tables(), "query", never_waits=True):
                self._on_rows(table)

    def _run_alone(self) -> None:
        verbs = _verbs(self._statement)
        if verbs & {"BEGIN", "START"} and not verbs & {"COMMIT", "END", "ROLLBACK"}:
            raise ConfigError("the query begins a transaction and never ends it. Add COMMIT.")
        with open_target(self._connection) as target:
            if target.dialect == "sqlite":
                writer = UserStatement(target, self._statement.text, self._on_rows)
                self._write(writer, Chunk(Rows.from_records([self.values])))
            elif self.values:
                raise ConfigError("a query that runs outside rowgate's transaction binds nothing. Write the value in.")
            else:
                target.rows(self._statement.text)


def check_script(script: Statement, *, atomic: bool, repeats: bool) -> None:
    """Refuses what a server would run without keeping the command's promise."""
    parts = script.split()
    if script.dialect == "mysql" and atomic:
        defines = [part.tokens[0].keyword in _DEFINITIONS and not part.find("TEMPORARY") for part in parts]
        if any(defines) and not all(defines) and (repeats or defines != sorted(defines, reverse=True)):
            raise ConfigError(
                "MySQL commits at CREATE, ALTER, DROP, RENAME and TRUNCATE, so --tx could not undo the changes "
                "before one. Run it in a command of its own."
            )
    work = [part for part in parts if part.tokens[0].keyword not in _TRANSACTION_VERBS]
    if script.dialect != "sqlite" and 0 < len(work) < len(parts):
        ends_in_query = work[-1].is_select and not work[-1].find("INTO")
        if ends_in_query or script.find("RETURNING"):
            raise ConfigError("on a server, a script with its own BEGIN prints no rows. Remove BEGIN and COMMIT.")


class _Undo(Exception):
    pass


def _verbs(statement: Statement) -> set[str]:
    """The first word of each statement."""
    return {part.tokens[0].keyword for part in statement.split()}


def _stands_alone(statement: Statement) -> bool:
    """Whether it has a transaction of its own, or is refused inside one."""
    phrases = (["CONCURRENTLY"], ["CREATE", "DATABASE"], ["DROP", "DATABASE"])
    return bool(_verbs(statement) & (_TRANSACTION_VERBS | _NEEDS_NO_TRANSACTION)) or (
        statement.dialect == "postgres" and any(statement.find(*phrase) for phrase in phrases)
    )


def _bindable(text: str, name: str, statement: Statement) -> Any:
    """Text, unless it is a plain number and stands where the database would not take text for one.

    That is a row count, and any comparison in SQLite. To MySQL, the number 0 would equal every word.
    """
    signs = _COUNTS | _COMPARISONS | {"IN"} if statement.dialect == "sqlite" else _COUNTS
    tokens = statement.tokens
    for position, token in enumerate(tokens):
        if token.kind == "placeholder" and token.name == name and _NUMBER.fullmatch(text):
            # Past the earlier members of `LIMIT 5, :n` and of `IN (:a, :b)`.
            before = (t for t in reversed(tokens[:position]) if t.kind != "placeholder" and not t.text.isdecimal())
            sign = next((t.keyword for t in before if t.keyword not in (",", "(")), "")
            after = {t.keyword for t in tokens[position + 1 : position + 2]} & {"=", "<", ">", "!"}
            if sign in signs or after & signs:
                return Decimal(text) if "." in text else int(text)
    return text
