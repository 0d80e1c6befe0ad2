"""Giving a column a type that holds more."""

from rowgate.data import Type
from rowgate.databases.target import Target, Transaction

_SPARE = "_rowgate_wider"


def widen(target: Target, transaction: Transaction, table: str, column: str, type: Type) -> str | None:
    """Gives its new type. A column of a key is left alone: other tables rest on it, so its misfits are rejected."""
    shape, declared = target.shape(table), target.column_type(type)
    if not (shape and declared and (slot := shape.slot(column))) or declared.lower() == slot.declared.lower():
        return None
    keys = (*shape.indexes.values(), *(key.columns for key in shape.foreign_keys))
    if any(slot.name in key for key in keys):
        return None
    alter, name = f"ALTER TABLE {target.quote_table(table)}", target.quote(slot.name)
    statements = {
        "mysql": [f"{alter} MODIFY {name} {declared}"],
        "postgres": [f"{alter} ALTER {name} TYPE {declared} USING {name}::{declared}"],
        "sqlite": [
            f"{alter} ADD COLUMN {_SPARE} {declared}",
            f"UPDATE {target.quote_table(table)} SET {_SPARE} = {name}",
            f"{alter} DROP COLUMN {name}",
            f"{alter} RENAME COLUMN {_SPARE} TO {name}",
        ],
    }
    for sql in statements[target.dialect]:
        transaction.define(sql)
    return declared
