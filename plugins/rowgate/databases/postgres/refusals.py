"""Which of PostgreSQL's errors are about one row, and what they say about it."""

import re

import psycopg

from rowgate.databases.postgres.session import PostgresSession
from rowgate.databases.schema import TableSchema
from rowgate.databases.server.refusals import Refusal
from rowgate.databases.writer import CONFUSED_KEY

# By SQLSTATE or its class: one key twice, bad data, a constraint, a view's check, a size limit, a trigger's RAISE.
STATES = ("21", "22", "23", "44", "54000", "P0001")
CAUGHT = " OR ".join(f"SQLSTATE '{state:0<5}'" for state in STATES)

_CONSTRAINTS = {
    "23502": "not null",
    "23503": "foreign key",
    "23001": "foreign key",
    "23505": "unique",
    "23514": "check",
}
_OWN = {
    "spelling": (CONFUSED_KEY, "unique"),
    "identity": ("its identity column is GENERATED ALWAYS, and the stored row has another value there", ""),
}


def refusing(reason: str, table: TableSchema, name: str, stored: str) -> str:
    """SQL that fails for one of rowgate's own reasons. The `stored` column keeps the planner from trying it early."""
    position = [column.name for column in table.columns].index(name)
    return f"concat('rowgate_{reason}_{position}', left({stored}::text, 0))::boolean"


def refusal(table: TableSchema | None, state: str, message: str, column: str | None, constraint: str | None) -> Refusal:
    """From the primary message alone: DETAIL holds the whole row."""
    if table and (own := re.search(rf"boolean\W+rowgate_({'|'.join(_OWN)})_(\d+)", message)):
        return Refusal(*_OWN[own[1]], table.columns[int(own[2])].name)
    indexed = table.indexes.get(constraint or "") if table else None
    return Refusal(message, _CONSTRAINTS.get(state, ""), indexed[0] if indexed else column)


def undo(session: PostgresSession, table: TableSchema | None, error: psycopg.Error) -> Refusal:
    """Goes back to the savepoint `rowgate` if the error is about a row, and else raises it."""
    state, said = error.sqlstate or "", error.diag
    if not state.startswith(STATES):
        raise error
    session.rows("ROLLBACK TO rowgate; RELEASE rowgate")
    return refusal(table, state, said.message_primary or "", said.column_name, said.constraint_name)
