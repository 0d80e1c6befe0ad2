"""What `rowgate db … list tables` and `describe` print."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rowgate.connections import Connection
from rowgate.databases import Target, open_source, open_target
from rowgate.databases.catalogue import Catalogue
from rowgate.errors import RowgateError, suggest

_ROWID = " PRIMARY KEY"  # ends the type of SQLite's row id, which takes null only to number the row


def table_records(connection: Connection) -> list[dict[str, Any]]:
    with _existing(connection) as database:
        catalogue = Catalogue(database)
        if not catalogue.own_schema:
            raise RowgateError(f"{connection.label}: no database is chosen. Give --database.")
        return [{"name": name, "type": "view" if is_view else "table"} for name, is_view in catalogue.tables().items()]


def column_records(connection: Connection, name: str) -> list[dict[str, Any]]:
    with _existing(connection) as database:
        if (shape := database.shape(name)) is None:
            raise RowgateError(
                f'{connection.label} has no table "{name}". {suggest(name, Catalogue(database).tables())}'
            )
        catalogue = Catalogue(database)
        references = {
            column: f"{catalogue.name(key.parent)}.{parent_column}"
            for key in shape.foreign_keys
            for column, parent_column in zip(key.columns, key.parent_columns, strict=False)
        }
    return [
        {
            "name": slot.name,
            "type": slot.declared.removesuffix(_ROWID),
            "nullable": slot.is_nullable and not slot.declared.endswith(_ROWID),
            "default": slot.default,
            "primary_key": slot.name in shape.primary_key,
            "references": references.get(slot.name),
        }
        for slot in shape.slots
    ]


@contextmanager
def _existing(connection: Connection) -> Iterator[Target]:
    open_source(connection).close()  # a target would take a missing SQLite file for an empty one
    with open_target(connection) as database:
        yield database
