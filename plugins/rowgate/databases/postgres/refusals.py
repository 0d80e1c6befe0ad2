"""Which of PostgreSQL's errors are about one row, and what they say about it."""

import psycopg

from rowgate.databases.postgres.session import PostgresSession
from rowgate.databases.server.refusals import Refusal
from rowgate.databases.shape import Shape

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


def refusal(shape: Shape | None, state: str, message: str, column: str | None, constraint: str | None) -> Refusal:
    """From the primary message alone: DETAIL holds the whole row."""
    indexed = shape.indexes.get(constraint or "") if shape else None
    return Refusal(message, _CONSTRAINTS.get(state, ""), indexed[0] if indexed else column)


def undo(session: PostgresSession, shape: Shape | None, error: psycopg.Error) -> Refusal:
    """Goes back to the savepoint `rowgate` if the error is about a row, and else raises it."""
    state, said = error.sqlstate or "", error.diag
    if not state.startswith(STATES):
        raise error
    session.rows("ROLLBACK TO rowgate; RELEASE rowgate")
    return refusal(shape, state, said.message_primary or "", said.column_name, said.constraint_name)
