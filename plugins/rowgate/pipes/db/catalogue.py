"""What `rowgate db … list tables` and `describe` print."""

from collections.abc import Callable
from typing import Any

from rowgate.connections import Connection
from rowgate.data import Rows
from rowgate.databases import TableName, open_source
from rowgate.errors import RowgateError, suggest
from rowgate.pipes.db.inputs import connection_of, with_section
from rowgate.pipes.streams import piping, results

_ROWID = " PRIMARY KEY"  # ends the type of SQLite's row id, which takes null only to number the row


def print_records(dialect: str, flags: dict[str, Any], read: Callable[[Connection], list[dict[str, Any]]]) -> None:
    with piping(), results("array") as out:
        with connection_of(with_section(flags), dialect) as connection:
            out.add(Rows.from_records(read(connection)).to_json())
        out.close()


def table_records(connection: Connection) -> list[dict[str, Any]]:
    with open_source(connection) as source:
        catalog = source.catalog
        if not catalog.own_schema:
            raise RowgateError(f"{connection.label}: no database is chosen. Give --database.")
        return [{"name": name, "type": "view" if is_view else "table"} for name, is_view in catalog.tables().items()]


def column_records(connection: Connection, name: str) -> list[dict[str, Any]]:
    with open_source(connection) as source:
        catalog = source.catalog
        if (described := catalog.describe(TableName.parse(name))) is None:
            raise RowgateError(f'{connection.label} has no table "{name}". {suggest(name, catalog.tables())}')
        references = {
            column: f"{catalog.canonical(key.parent)}.{parent_column}"
            for key in described.foreign_keys
            for column, parent_column in zip(key.columns, key.parent_columns, strict=False)
        }
    return [
        {
            "name": stored.name,
            "type": stored.declared.removesuffix(_ROWID),
            "nullable": stored.is_nullable and not stored.declared.endswith(_ROWID),
            "default": stored.default,
            "primary_key": stored.name in described.primary_key,
            "references": references.get(stored.name),
        }
        for stored in described.columns
    ]
