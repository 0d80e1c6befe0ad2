"""What MySQL says about its tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

from pymysql.constants import FIELD_TYPE

from rowgate.databases.catalog import Catalog
from rowgate.databases.mysql.capacities import IN_UTC
from rowgate.databases.mysql.columns import MysqlField, select
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.mysql.spellings import ParentSpellings
from rowgate.databases.schema import ForeignKey, StoredColumn, TableName, TableSchema, foreign_keys_from
from rowgate.databases.server.source import Selected
from rowgate.databases.source import distinct_names

ROW_ID = "_rowgate_id"  # the primary key of a table with no key, where the server demands one
# MySQL commits a new table at once, so a run that is killed leaves it behind. This comment says whose it is.
OWN_TABLE = "Made by rowgate"

_TABLES = """
SELECT table_name, table_type NOT IN ('BASE TABLE', 'SYSTEM VERSIONED') FROM information_schema.tables
WHERE table_schema = %s
"""
_HAS_COMMENT = """
SELECT 1 FROM information_schema.tables WHERE table_schema = %s AND table_name = %s AND table_comment = %s
"""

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
    k.table_schema, k.table_name, k.referenced_table_schema, k.referenced_table_name,
    k.constraint_name, COALESCE(r.delete_rule, '') NOT IN ('NO ACTION', 'RESTRICT'),
    k.column_name, k.referenced_column_name
FROM information_schema.key_column_usage k LEFT JOIN information_schema.referential_constraints r
ON r.constraint_schema = k.constraint_schema AND r.constraint_name = k.constraint_name AND r.table_name = k.table_name
WHERE k.{side}_schema = COALESCE(%s, DATABASE()) AND k.{side}_name IN %s AND k.referenced_table_name IS NOT NULL
ORDER BY 2, 3, 6, k.ordinal_position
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

    def describe(self, name: TableName) -> MysqlTableSchema | None:
        table = name.name
        if not (engines := self._rows(_ENGINES, table)):
            return None
        indexed, documents = self._rows(_INDEXES, table), self.json_columns(table)
        indexes = {index: tuple(column for _, column in parts) for index, parts in groupby(indexed, itemgetter(0))}
        return MysqlTableSchema(
            name=name,
            columns=tuple(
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


class MysqlCatalog(Catalog):
    def __init__(self, session: MysqlSession) -> None:
        super().__init__()
        self._session = session

    def describe(self, table: TableName) -> MysqlTableSchema | None:
        return Descriptions(self._session, table.schema, [table.name]).describe(table)

    def describe_all(self, tables: Sequence[TableName]) -> Mapping[TableName, TableSchema | None]:
        by_schema = {
            schema: Descriptions(self._session, schema, [table.name for table in tables if table.schema == schema])
            for schema in {table.schema for table in tables}
        }
        return {table: by_schema[table.schema].describe(table) for table in tables}

    def referring(self, table: TableSchema) -> list[ForeignKey]:
        schema, name = table.name
        return Descriptions(self._session, schema, [name]).foreign_keys(name, side="referenced_table")

    def has_schema(self, schema: str) -> bool:
        return bool(self._session.rows("SELECT 1 FROM information_schema.schemata WHERE schema_name = %s", schema))

    def is_made_by_rowgate(self, table: TableName) -> bool:
        return bool(self._session.rows(_HAS_COMMENT, table.schema or self.own_schema, table.name, OWN_TABLE))

    def select_all(self, table: TableSchema, spelled: TableName, copied: Mapping[TableName, TableSchema]) -> str:
        return ParentSpellings(self, copied).query(table, spelled) or super().select_all(table, spelled, copied)

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def _tables(self, schema: str) -> Iterable[tuple[str, object]]:
        return self._session.rows(_TABLES, schema)

    def _ask_naming(self) -> tuple[str, bool]:
        schema, ignores_case = self._session.rows("SELECT DATABASE(), @@lower_case_table_names")[0]
        return schema or "", bool(ignores_case)


def engines_without_snapshot(session: MysqlSession, fields: Sequence[MysqlField]) -> dict[str, str]:
    """The tables behind these fields whose engine has no transactions, each with that engine."""
    by_schema = defaultdict(set)
    for field in fields:
        by_schema[field.db.decode()].add(field.org_table)
    found = (row for schema, tables in by_schema.items() for row in session.rows(_ENGINES, schema, sorted(tables)))
    return {table: engine for table, engine, _ in sorted(found, key=itemgetter(0)) if engine}


def columns_of(session: MysqlSession, fields: Sequence[MysqlField]) -> dict[str, Selected]:
    origins = {(field.db, field.org_table) for field in fields}
    described = {(schema, table): Descriptions(session, schema.decode(), [table]) for schema, table in origins}

    def selected(field: MysqlField) -> Selected:
        table, origin = field.org_table, described[field.db, field.org_table]
        is_utc = field.type_code == FIELD_TYPE.DATETIME and field.org_name in origin.utc_columns(table)
        return select(field, is_json=field.org_name in origin.json_columns(table), is_utc=is_utc)

    names = distinct_names((field.name, field.table_name) for field in fields)
    return dict(zip(names, map(selected, fields), strict=True))
