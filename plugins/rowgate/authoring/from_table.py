"""A draft from a table's types and constraints."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rowgate.authoring.draft import Draft, DraftField
from rowgate.connections import Connection
from rowgate.data import Type, types
from rowgate.databases import Query, Shape, Target, open_source, open_target
from rowgate.errors import RowgateError, suggest

_CURSOR_NAME = re.compile(r"updat|modif|changed", re.IGNORECASE)
_LENGTH = re.compile(r"(?:n?(?:var)?char|character(?: varying)?) ?\((\d+)\)", re.IGNORECASE)
_CHOICES = re.compile(r"enum\(('\w[\w -]*\w'(?:,'\w[\w -]*\w')*)\)")
_COLUMNS_A_LINE = 6
_MYSQL_SCHEMA = "table_schema = COALESCE(?, DATABASE())"
_TABLES = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')",
    "mysql": "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()",
    "postgres": "SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()",
}
_CONSTRAINTS = {
    "sqlite": 'SELECT name, "notnull", pk, dflt_value FROM pragma_table_xinfo(?)',
    "mysql": "SELECT column_name, is_nullable = 'NO', column_key = 'PRI', column_default"
    f" FROM information_schema.columns WHERE {_MYSQL_SCHEMA} AND table_name = ?",
    "postgres": "SELECT attname, attnotnull, attnum = ANY(conkey), pg_get_expr(adbin, adrelid) FROM pg_attribute"
    " LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p'"
    " LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum WHERE attrelid = to_regclass(?)",
}


class _Constraints(NamedTuple):
    is_not_null: bool
    is_primary: bool
    default: str | None

    @property
    def is_required(self) -> bool:
        """`required` refuses an empty text too, which NOT NULL DEFAULT '' expects."""
        return self.is_not_null and not re.fullmatch(r"(''(::.*)?)?", "-" if self.default is None else self.default)


def draft_from_table(connection: Connection, table: str, stated: Mapping[str, str]) -> Draft:
    """`stated` is how the config names the connection. Nothing is written there."""
    with open_source(connection) as source, open_target(connection) as catalog:
        if (shape := catalog.shape(table)) is None:
            tables = [name for (name,) in catalog.rows(_TABLES[catalog.dialect])]
            raise RowgateError(f'{connection.label} has no table "{table}". {suggest(table, tables)}')
        query = _select(catalog, shape)
        columns = source.describe(Query(query, {}, ZoneInfo("UTC"))) | dict(_sqlite_times(catalog, shape))
        constraints = _constraints(catalog, table)
    key = _key(shape, constraints)
    fields = []
    for name, declared in shape.slots:
        is_required = name in key or (constraints[name].is_required and columns[name] != types.JSON)
        fields.append(DraftField(name, (name,), (*["required"] * is_required, *_rules(name, declared, columns[name]))))
    cursor = next((name for name in columns if columns[name].is_time and _CURSOR_NAME.search(name)), None)
    return Draft({**stated, "query": query}, fields, key, cursor=cursor if key else None)


def _select(catalog: Target, shape: Shape) -> str:
    lines = groupby(enumerate(shape.slots), lambda entry: entry[0] // _COLUMNS_A_LINE)
    listed = ",\n  ".join(catalog.listed(slot.name for _, slot in line) for _, line in lines)
    return f"SELECT {listed}\nFROM {catalog.quote_table(shape.name)}"


def _constraints(catalog: Target, table: str) -> dict[str, _Constraints]:
    schema, _, name = table.rpartition(".")
    values = {"sqlite": [table], "mysql": [schema or None, name], "postgres": [catalog.quote_table(table)]}
    rows = catalog.rows(_CONSTRAINTS[catalog.dialect], *values[catalog.dialect])  # type: ignore[misc]
    return {name: _Constraints(bool(not_null), bool(primary), default) for name, not_null, primary, default in rows}


def _sqlite_times(catalog: Target, shape: Shape) -> Iterator[tuple[str, Type]]:
    """A column that is declared a date may as well hold Unix seconds there."""
    for name, declared in shape.slots if catalog.dialect == "sqlite" else ():
        numbers = f"SELECT 1 FROM {catalog.quote(shape.name)} WHERE {catalog.quote(name)} < '' LIMIT 1"
        if re.match("date|timestamp", declared, re.IGNORECASE) and not catalog.rows(numbers):
            yield name, types.DATETIME


def _key(shape: Shape, constraints: Mapping[str, _Constraints]) -> Sequence[str]:
    """The primary key, or else the narrowest unique index that holds no null."""
    names = [slot.name for slot in shape.slots]
    filled = {name for name in names if constraints[name].is_not_null}
    unique = sorted([name for name in names if name in key] for key in shape.unique_keys if key <= filled)
    return [name for name in names if constraints[name].is_primary] or min(unique, key=len, default=[])


def _rules(name: str, declared: str, type: Type) -> Iterator[str]:
    if type.is_number:
        yield "integer" if type in (types.INTEGER, types.UNSIGNED) else "numeric"
    elif type.is_time or type == types.BOOLEAN:
        yield "date" if type.is_time else "boolean"
    elif choices := _CHOICES.fullmatch(declared):
        yield "in:" + choices[1].replace("'", "")
    elif type == types.TEXT:
        if re.search(r"e[-_ ]?mail(_?addr(ess)?)?$", name, re.IGNORECASE):
            yield "email"
        if length := _LENGTH.match(declared):
            yield f"max:{length[1]}"
