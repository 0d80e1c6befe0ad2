"""Which of PostgreSQL's errors are about one row, and what they say about it."""

from rowgate.databases.postgres.catalog import PostgresShape
from rowgate.databases.server.refusals import Refusal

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


def refusal(
    layout: PostgresShape | None, state: str, message: str, column: str | None, constraint: str | None
) -> Refusal:
    """From the primary message alone: DETAIL holds the whole row."""
    indexed = layout.indexes.get(constraint or "") if layout else None
    return Refusal(message, _CONSTRAINTS.get(state, ""), indexed[0] if indexed else column)
