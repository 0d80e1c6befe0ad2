"""Running one statement for many rows, and carrying on past each row that SQLite refuses."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import lru_cache
from itertools import chain, compress, pairwise
from operator import length_hint
from typing import Any, NamedTuple

import apsw

from rowgate.data import Failures
from rowgate.databases.statement import Statement
from rowgate.databases.writer import CONFUSED_KEY
from rowgate.lazy import pl

_REFUSALS = (apsw.ConstraintError, apsw.MismatchError, apsw.TooBigError)
_JOINED_VALUES = 240


class Fetched(NamedTuple):
    names: list[str]
    rows: list[tuple[Any, ...]]


class Executed(NamedTuple):
    failures: Failures
    returned: list[Fetched]


def run_each(
    connection: apsw.Connection,
    sql: str,
    values: Iterator[tuple[Any, ...]],
    *,
    is_script: bool = False,
    after_each: Callable[[], None] | None = None,
) -> Executed:
    """`after_each` is called once for each row, refused or not."""
    result, cursor = Executed(Failures(), []), connection.cursor()
    given = list(values)
    pending = iter(given)
    positions, reasons = [], []
    in_transaction = connection.in_transaction
    run = _run_singly if is_script or _needs_savepoints(connection) else _run
    while length_hint(pending):
        try:
            run(cursor, sql, _each_then(pending, after_each) if after_each else pending, result)
        except _REFUSALS as error:
            if in_transaction and not connection.in_transaction:
                raise apsw.Error(f"{error}, and the table's own ROLLBACK clause ended the whole load") from None
            positions.append(len(given) - length_hint(pending) - 1)
            reasons.append(str(error))
            if after_each:
                after_each()
    if positions:
        messages = pl.Series(reasons)
        explanations = {reason: _explain(reason) for reason in set(reasons)}
        parts = (messages.replace_strict({k: v[n] for k, v in explanations.items()}) for n in range(3))
        result.failures.add(pl.Series(positions), *parts)
    return result


def run_ignoring(
    connection: apsw.Connection, statement: Statement, rows: list[tuple[Any, ...]], *, into_table: bool
) -> tuple[Executed, int]:
    """For SQL that may leave a row out in silence. Such a row is tried again strictly, to learn why, and undone.

    It also counts the rows that were left out for a repeated key, or by a trigger.
    """
    totals = [connection.total_changes()]

    def note_total() -> None:  # `changes` leaves out what triggers did, so it tells nothing of a view
        totals.append(totals[-1] + connection.changes() if into_table else connection.total_changes())

    result = run_each(connection, statement.text, iter(rows), after_each=note_total)
    left_out = (pl.Series(totals).diff(null_behavior="drop") == 0) & result.failures.passed(len(rows))
    connection.execute("SAVEPOINT rowgate_trial")
    tried = run_each(connection, _strictly(statement), compress(rows, left_out)).failures
    connection.execute("ROLLBACK TO rowgate_trial; RELEASE rowgate_trial")
    if not tried:
        return result, int(left_out.sum())
    broken = tried.among(left_out).frame().filter(pl.col("rule") != "database unique")
    result.failures.add(*broken.get_columns())
    return result, int(left_out.sum()) - broken.height


def _strictly(statement: Statement) -> str:
    """The same SQL with OR ABORT, which overrides a table's own ON CONFLICT too."""
    text = statement.text
    for before, token in reversed(list(pairwise(statement.tokens))):
        if (before.keyword, token.keyword) == ("OR", "IGNORE"):
            text = f"{text[: token.start]}ABORT{text[token.end :]}"
        elif (before.keyword, token.keyword) == ("INSERT", "INTO"):
            text = f"{text[: token.start]}OR ABORT {text[token.start :]}"
    return text


def _each_then(pending: Iterator[tuple[Any, ...]], then: Callable[[], None]) -> Iterator[tuple[Any, ...]]:
    for row in pending:
        yield row
        then()


def run_joined(
    connection: apsw.Connection, parts: tuple[str, str, str], rows: list[tuple[Any, ...]]
) -> Executed | None:
    """Inserts many rows with each statement, since SQLite builds a table for every run of a RETURNING clause.

    `parts` are the SQL before a row of values, that row, and the rest. If a row is refused, all is undone.
    """
    (head, values, tail), result = parts, Executed(Failures(), [])
    width = len(rows[0])
    size = max(1, _JOINED_VALUES // width)
    cut = len(rows) - len(rows) % size
    try:
        with connection:
            for some, count in ((rows[:cut], size), (rows[cut:], len(rows) - cut)):
                joined = zip(*[chain.from_iterable(some)] * (count * width), strict=True)
                if some:
                    _run(connection.cursor(), head + ",".join([values] * count) + tail, joined, result)
    except _REFUSALS:
        return None
    return result


def _run(cursor: apsw.Cursor, sql: str, pending: Iterator[tuple[Any, ...]], result: Executed) -> None:
    for first in cursor.executemany(sql, pending):
        result.returned.append(Fetched(_names(cursor), [first]))
        result.returned[-1].rows.extend(cursor)


def _run_singly(cursor: apsw.Cursor, sql: str, pending: Iterator[tuple[Any, ...]], result: Executed) -> None:
    """A refused row undoes all of its script. A deferred key, which would fail the commit, is checked at each row."""
    connection = cursor.connection
    for values in pending:
        with connection if connection.in_transaction else nullcontext():  # else the script has its own BEGIN
            returned = [Fetched(_names(cursor), [row]) for row in cursor.execute(sql, values)]
            if connection.status(apsw.SQLITE_DBSTATUS_DEFERRED_FKS)[0]:
                raise apsw.ConstraintError("FOREIGN KEY constraint failed")
        result.returned.extend(returned)


def _names(cursor: apsw.Cursor) -> list[str]:
    return [name for name, _ in cursor.get_description()]


def _needs_savepoints(connection: apsw.Connection) -> bool:
    """Neither a deferred key nor a trigger's RAISE(FAIL) undoes the row that it refuses."""
    signs = "sql LIKE '%INITIALLY%DEFERRED%' OR sql LIKE '%RAISE%(%FAIL%'"
    return bool(connection.execute(f"SELECT 1 FROM sqlite_master WHERE {signs}").fetchall())


@lru_cache
def _explain(reason: str) -> tuple[str, str, str]:
    """The field, the rule and the message for what SQLite said."""
    if reason.startswith(CONFUSED_KEY):
        return reason[len(CONFUSED_KEY) + 2 :], "database unique", f"The database refused the row: {CONFUSED_KEY}."
    constraint = re.match(r"(UNIQUE|NOT NULL|CHECK|FOREIGN KEY) constraint failed", reason)
    column = re.fullmatch(
        r"(?:UNIQUE|NOT NULL) constraint failed: [^.]*\.([^,]+).*|cannot store .* column .*\.(.+)", reason
    )
    rule = f"database {constraint[1].lower()}" if constraint else "database"
    return (column[1] or column[2]) if column else "_record", rule, f"The database refused the row: {reason}."
