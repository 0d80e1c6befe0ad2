"""Running one statement for many rows, and carrying on past each row that SQLite refuses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from operator import length_hint
from typing import Any, NamedTuple

import apsw

from rowgate.data import Failures
from rowgate.lazy import pl

_REFUSALS = (apsw.ConstraintError, apsw.MismatchError, apsw.TooBigError)


class Result(NamedTuple):
    failures: Failures
    names: list[str]
    rows: list[tuple[Any, ...]]  # those that the statement returned


def run_each(connection: apsw.Connection, sql: str, values: Iterator[tuple[Any, ...]]) -> Result:
    result, cursor = Result(Failures(), [], []), connection.cursor()
    given = list(values)
    pending = iter(given)
    positions, reasons = [], []
    in_transaction = connection.in_transaction
    run = _run_checking_deferred_keys if _has_deferred_keys(connection) else _run
    while length_hint(pending):
        try:
            run(cursor, sql, pending, result)
        except _REFUSALS as error:
            if connection.in_transaction != in_transaction:
                raise apsw.Error(f"{error}, and the table's own ROLLBACK clause ended the whole load") from None
            positions.append(len(given) - length_hint(pending) - 1)
            reasons.append(str(error))
    if positions:
        messages = pl.Series(reasons)
        explanations = {reason: _explain(reason) for reason in set(reasons)}
        parts = (messages.replace_strict({k: v[n] for k, v in explanations.items()}) for n in range(3))
        result.failures.add(pl.Series(positions), *parts)
    return result


def _run(cursor: apsw.Cursor, sql: str, pending: Iterator[tuple[Any, ...]], result: Result) -> None:
    for row in cursor.executemany(sql, pending):
        if not result.names:
            result.names.extend(name for name, _ in cursor.get_description())
        result.rows.append(row)


def _run_checking_deferred_keys(
    cursor: apsw.Cursor, sql: str, pending: Iterator[tuple[Any, ...]], result: Result
) -> None:
    """A deferred key would fail the commit and name no row, so each row is checked as it goes in."""
    for values in pending:
        with cursor.connection:
            _run(cursor, sql, iter([values]), result)
            if cursor.connection.status(apsw.SQLITE_DBSTATUS_DEFERRED_FKS)[0]:
                raise apsw.ConstraintError("FOREIGN KEY constraint failed")


def _has_deferred_keys(connection: apsw.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE sql LIKE '%INITIALLY%DEFERRED%'").fetchall())


@lru_cache
def _explain(reason: str) -> tuple[str, str, str]:
    """The field, the rule and the message for what SQLite said."""
    constraint = re.match(r"(UNIQUE|NOT NULL|CHECK|FOREIGN KEY) constraint failed", reason)
    column = re.fullmatch(
        r"(?:UNIQUE|NOT NULL) constraint failed: [^.]*\.([^,]+).*|cannot store .* column .*\.(.+)", reason
    )
    rule = f"database {constraint[1].lower()}" if constraint else "database"
    return (column[1] or column[2]) if column else "_record", rule, f"The database refused the row: {reason}."
