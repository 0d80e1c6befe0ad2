"""What MySQL says about a table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

from pymysql.constants import FIELD_TYPE

from rowgate.databases.mysql.capacities import IN_UTC
from rowgate.databases.mysql.columns import MysqlField, select
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.server.source import Selected
from rowgate.databases.shape import ForeignKey, StoredColumn, TableSchema, foreign_keys_from
from rowgate.databases.source import distinct_names

ROW_ID = "_rowgate_id"  # the primary key of a table with no key, where the server demands one

# Each query takes a schema and some of its tables, and gives a table's name first.
_OF_TABLES = "table_schema = COALESCE(%s, DATABASE()) AND table_name IN %s"

_ENGINES = f"""
SELECT table_name, IF(e.transactions = 'NO', t.engine, NULL), table_type = 'VIEW' FROM information_schema.tables t
LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {_OF_TABLES}
"""
_COLUMNS = f"""
SELECT table_name, column_name, IF(column_comment = '{IN_UTC}', CONCAT(column_type, ' in {IN_UTC}'), column_type),
    is_nullable = 'YES', column_default,
    is_nullable = 'NO' AND column_default IS NULL AND extra = '' AND data_type NOT IN ('enum', 'timestamp'),
    COALESCE(generation_expression, '') <> ''
FROM information_schema.columns WHERE {_OF_TABLES} AND column_name <> '{ROW_ID}' ORDER BY ordinal_position
"""
_UTC_COLUMNS = f"""
SELECT table_name, column_name FROM information_schema.columns WHERE {_OF_TABLES} AND column_comment = '{IN_UTC}'
"""
_INDEXES = f"""
SELECT table_name, index_name, COALESCE(column_name, '') FROM information_schema.statistics
WHERE {_OF_TABLES} AND non_unique = 0 AND NOT column_name <=> '{ROW_ID}' ORDER BY index_name, seq_in_index
"""
# MariaDB does not show its rule to a user who may only read the child. Such a key is taken to cascade.
_FOREIGN_KEYS = """
SELECT k.{side}_name,
    CONCAT(k.table_schema, '.', k.table_name), CONCAT(k.referenced_table_schema, '.', k.referenced_table_name),
    k.constraint_name, COALESCE(r.delete_rule, '') NOT IN ('NO ACTION', 'RESTRICT'),
    k.column_name, k.referenced_column_name
FROM information_schema.key_column_usage k LEFT JOIN information_schema.referential_constraints r
ON r.constraint_schema = k.constraint_schema AND r.constraint_name = k.constraint_name AND r.table_name = k.table_name
WHERE k.{side}_schema = COALESCE(%s, DATABASE()) AND k.{side}_name IN %s AND k.referenced_table_name IS NOT NULL
ORDER BY 2, 4, k.ordinal_position
"""
_TRIGGERS = """
SELECT event_object_table FROM information_schema.triggers
WHERE event_object_schema = COALESCE(%s, DATABASE()) AND event_object_table IN %s
"""
_CHECKS = """
SELECT table_name, check_clause FROM information_schema.check_constraints
WHERE constraint_schema = COALESCE(%s, DATABASE()) AND table_name IN %s
"""


@dataclass(frozen=True, kw_only=True)
class MysqlTableSchema(TableSchema):
    engine_without_rollback: str | None
    is_view: bool


class Descriptions:
    """Of some tables of one schema. A question about 200 takes little longer than one about a single table."""

    def __init__(self, session: MysqlSession, schema: str | None, tables: Sequence[str]) -> None:
        """Several must be spelled as the server spells them."""
        self._session, self._schema, self._tables = session, schema, tables
        self._answers: dict[str, dict[str, list[Any]]] = {}

    def shape(self, table: str, name: str) -> MysqlTableSchema | None:
        """`name` is what the shape is to call it."""
        if not (engines := self._rows(_ENGINES, table)):
            return None
        indexed, documents = self._rows(_INDEXES, table), self.json_columns(table)
        indexes = {index: tuple(column for _, column in parts) for index, parts in groupby(indexed, itemgetter(0))}
        return MysqlTableSchema(
            name=name,
            slots=tuple(
                StoredColumn(
                    column, "json" if column in documents else declared, bool(is_nullable), default, *map(bool, flags)
                )
                for column, declared, is_nullable, default, *flags in self._rows(_COLUMNS, table)
            ),
            primary_key=indexes.get("PRIMARY", ()),
            indexes=indexes,
            unique_keys=tuple(map(frozenset, indexes.values())),
            foreign_keys=tuple(self.foreign_keys(table, side="table")),
            engine_without_rollback=engines[0][0],
            is_view=bool(engines[0][1]),
            watches_other_rows=bool(self._rows(_TRIGGERS, table)),
        )

    def foreign_keys(self, table: str, *, side: Literal["table", "referenced_table"]) -> list[ForeignKey]:
        return foreign_keys_from(self._rows(_FOREIGN_KEYS.format(side=side), table))

    def json_columns(self, table: str) -> set[str]:
        """MariaDB's JSON is LONGTEXT with a check."""
        checks = self._rows(_CHECKS, table) if self._session.is_mariadb else ()
        return {check[12:-2].replace("``", "`") for (check,) in checks if check.startswith("json_valid(`")}

    def utc_columns(self, table: str) -> set[str]:
        return {name for (name,) in self._rows(_UTC_COLUMNS, table)}

    def _rows(self, sql: str, table: str) -> list[Any]:
        if sql not in self._answers:
            answer = self._answers[sql] = defaultdict(list)
            for name, *row in self._session.rows(sql, self._schema, self._tables):
                answer[name if len(self._tables) > 1 else table].append(row)
        return self._answers[sql][table]


def shapes(session: MysqlSession, tables: Sequence[str]) -> dict[str, MysqlTableSchema | None]:
    places = {table: _place(table) for table in tables}
    schemas = {
        schema: Descriptions(session, schema, [name for its, name in places.values() if its == schema])
        for schema in {schema for schema, _ in places.values()}
    }
    return {table: schemas[schema].shape(name, table) for table, (schema, name) in places.items()}


def referring(session: MysqlSession, table: str) -> list[ForeignKey]:
    schema, name = _place(table)
    return Descriptions(session, schema, [name]).foreign_keys(name, side="referenced_table")


def columns_of(session: MysqlSession, fields: Sequence[MysqlField]) -> dict[str, Selected]:
    origins = {(field.db, field.org_table) for field in fields}
    described = {(schema, table): Descriptions(session, schema.decode(), [table]) for schema, table in origins}

    def selected(field: MysqlField) -> Selected:
        table, origin = field.org_table, described[field.db, field.org_table]
        is_utc = field.type_code == FIELD_TYPE.DATETIME and field.org_name in origin.utc_columns(table)
        return select(field, is_json=field.org_name in origin.json_columns(table), is_utc=is_utc)

    names = distinct_names((field.name, field.table_name) for field in fields)
    return dict(zip(names, map(selected, fields), strict=True))


def _place(table: str) -> tuple[str | None, str]:
    schema, dot, name = table.partition(".")
    return (schema, name) if dot else (None, table)
