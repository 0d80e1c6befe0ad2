"""Databases as sources and targets. A driver is imported only when its database is opened."""

from importlib import import_module
from types import ModuleType

from rowgate.connections import Connection
from rowgate.databases.catalog import Catalog
from rowgate.databases.schema import ForeignKey, Link, Merge, StoredColumn, TableName, TableSchema, TableSpec
from rowgate.databases.source import Query, Range, Source
from rowgate.databases.statement import Statement
from rowgate.databases.target import Target, Transaction
from rowgate.databases.writer import Writer
from rowgate.errors import RowgateError

__all__ = [
    "Catalog",
    "ForeignKey",
    "Link",
    "Merge",
    "Query",
    "Range",
    "Source",
    "Statement",
    "StoredColumn",
    "TableName",
    "TableSchema",
    "TableSpec",
    "Target",
    "Transaction",
    "Writer",
    "open_source",
    "open_target",
]

_TYPES = ("mysql", "postgres", "sqlite")


def open_source(connection: Connection) -> Source:
    source: Source = _module(connection, "source").connect(connection)
    return source


def open_target(connection: Connection) -> Target:
    target: Target = _module(connection, "target").connect(connection)
    return target


def _module(connection: Connection, role: str) -> ModuleType:
    if connection.type not in _TYPES:
        raise RowgateError(f'{connection.label} has the type "{connection.type}". Use one of: {", ".join(_TYPES)}.')
    try:
        return import_module(f"{__name__}.{connection.type}.{role}")
    except ModuleNotFoundError as error:
        if error.name != "psycopg":
            raise
        raise RowgateError(
            f"{connection.label} needs PostgreSQL's driver. Install rowgate's `postgres` extra."
        ) from None
