"""A draft from a table's types and constraints."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from zoneinfo import ZoneInfo

from rowgate.authoring.draft import Draft, DraftField
from rowgate.connections import Connection
from rowgate.data import Type, types
from rowgate.databases import Query, TableName, TableSchema, Target, open_source, open_target
from rowgate.errors import RowgateError, suggest

CURSOR_NAME = re.compile(r"updat|modif|changed", re.IGNORECASE)
EMAIL_NAME = re.compile(r"e[-_ ]?mail(_?addr(ess)?)?$", re.IGNORECASE)
TIME_TYPE = re.compile("date|timestamp", re.IGNORECASE)
_LENGTH = re.compile(r"(?:n?(?:var)?char|character(?: varying)?) ?\((\d+)\)", re.IGNORECASE)
_CHOICES = re.compile(r"enum\(('\w[\w -]*\w'(?:,'\w[\w -]*\w')*)\)")
_COLUMNS_A_LINE = 6


def draft_from_table(connection: Connection, table: str, stated: Mapping[str, str]) -> Draft:
    """`stated` is how the config names the connection. Nothing is written there."""
    with open_source(connection) as source, open_target(connection) as database:
        if (described := source.catalog.describe(TableName.parse(table))) is None:
            tables = source.catalog.tables()
            raise RowgateError(f'{connection.label} has no table "{table}". {suggest(table, tables)}')
        query = _select(database, described)
        columns = source.describe(Query(query, {}, ZoneInfo("UTC"))) | dict(_sqlite_times(database, described))
    key = _key(described)
    fields = []
    for stored in described.columns:
        name, declared = stored.name, stored.declared
        is_required = (name in key or not stored.is_nullable) and _is_never_empty(columns[name])
        rules = (*["required"] * is_required, *_rules(name, declared, columns[name]))
        fields.append(DraftField(name, (name,), rules, may_be_list=columns[name] in (types.JSON, types.UNKNOWN)))
    cursor = next((name for name in columns if columns[name].is_time and CURSOR_NAME.search(name)), None)
    return Draft({**stated, "query": query}, fields, key, cursor=cursor if key else None)


def _select(database: Target, described: TableSchema) -> str:
    lines = groupby(enumerate(described.columns), lambda entry: entry[0] // _COLUMNS_A_LINE)
    listed = ",\n  ".join(database.listed(stored.name for _, stored in line) for _, line in lines)
    return f"SELECT {listed}\nFROM {database.quote_table(described.name)}"


def _is_never_empty(type: Type) -> bool:
    """`required` refuses '', a space and [] too, all of which NOT NULL allows."""
    return type.is_number or type.is_time or type == types.BOOLEAN


def _sqlite_times(database: Target, described: TableSchema) -> Iterator[tuple[str, Type]]:
    """A column that is declared a date may as well hold Unix seconds there."""
    for name, declared, *_ in described.columns if database.dialect == "sqlite" else ():
        numbers = f"SELECT 1 FROM {database.quote_table(described.name)} WHERE {database.quote(name)} < '' LIMIT 1"
        if TIME_TYPE.match(declared) and not database.rows(numbers):
            yield name, types.DATETIME


def _key(described: TableSchema) -> Sequence[str]:
    """The primary key, or else the narrowest unique index that holds no null."""
    names = [stored.name for stored in described.columns]
    filled = {stored.name for stored in described.columns if not stored.is_nullable}
    unique = sorted([name for name in names if name in key] for key in described.unique_keys if key <= filled)
    return [name for name in names if name in described.primary_key] or min(unique, key=len, default=[])


def _rules(name: str, declared: str, type: Type) -> Iterator[str]:
    if type.is_number:
        yield "integer" if type in (types.INTEGER, types.UNSIGNED) else "numeric"
    elif type.is_time or type == types.BOOLEAN:
        yield "date" if type.is_time else "boolean"
    elif choices := _CHOICES.fullmatch(declared):
        yield "in:" + choices[1].replace("'", "")
    elif type == types.TEXT:
        if EMAIL_NAME.search(name):
            yield "email"
        if length := _LENGTH.match(declared):
            yield f"max:{length[1]}"
