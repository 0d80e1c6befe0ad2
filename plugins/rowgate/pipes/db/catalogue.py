"""What `rowgate db … list tables` and `describe` print."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rowgate.connections import Connection
from rowgate.data import Rows
from rowgate.databases import Target, open_source, open_target
from rowgate.databases.catalogue import Catalogue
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
    with _existing(connection) as database:
        catalogue = Catalogue(database)
        if not catalogue.own_schema:
            raise RowgateError(f"{connection.label}: no database is chosen. Give --database.")
        return [{"name": name, "type": "view" if is_view else "table"} for name, is_view in catalogue.tables().items()]


def column_records(connection: Connection, name: str) -> list[dict[str, Any]]:
    with _existing(connection) as database:
        catalogue = Catalogue(database)
        if (shape := database.shape(name)) is None:
            raise RowgateError(f'{connection.label} has no table "{name}". {suggest(name, catalogue.tables())}')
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
