"""What MySQL says about a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from pymysql.constants import FIELD_TYPE

from rowgate.databases.mysql.capacities import IN_UTC
from rowgate.databases.mysql.columns import MysqlField, select
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.server.source import Selected
from rowgate.databases.shape import ForeignKey, Shape, Slot
from rowgate.databases.source import distinct_names

ROW_ID = "_rowgate_id"  # the primary key of a table with no key, where the server demands one

_OF_TABLE = "table_schema = COALESCE(%s, DATABASE()) AND table_name = %s"

_COLUMNS = f"""
SELECT column_name, IF(column_comment = '{IN_UTC}', CONCAT(column_type, ' in {IN_UTC}'), column_type),
    is_nullable = 'YES', column_default,
    is_nullable = 'NO' AND column_default IS NULL AND extra = '' AND data_type NOT IN ('enum', 'timestamp'),
    COALESCE(generation_expression, '') <> ''
FROM information_schema.columns WHERE {_OF_TABLE} AND column_name <> '{ROW_ID}' ORDER BY ordinal_position
"""
_UTC_COLUMNS = f"SELECT column_name FROM information_schema.columns WHERE {_OF_TABLE} AND column_comment = '{IN_UTC}'"
_INDEXES = f"""
SELECT index_name, COALESCE(column_name, '') FROM information_schema.statistics
WHERE {_OF_TABLE} AND non_unique = 0 AND NOT column_name <=> '{ROW_ID}' ORDER BY index_name, seq_in_index
"""
# MariaDB does not show its rule to a user who may only read the child. Such a key is taken to cascade.
_FOREIGN_KEYS = """
SELECT CONCAT(k.table_schema, '.', k.table_name), CONCAT(k.referenced_table_schema, '.', k.referenced_table_name),
    k.constraint_name, COALESCE(r.delete_rule, '') NOT IN ('NO ACTION', 'RESTRICT'),
    k.column_name, k.referenced_column_name
FROM information_schema.key_column_usage k LEFT JOIN information_schema.referential_constraints r
ON r.constraint_schema = k.constraint_schema AND r.constraint_name = k.constraint_name AND r.table_name = k.table_name
WHERE k.{side}_schema = COALESCE(%s, DATABASE()) AND k.{side}_name = %s AND k.referenced_table_name IS NOT NULL
ORDER BY 1, 3, k.ordinal_position
"""
_TRIGGERS = """
SELECT 1 FROM information_schema.triggers
WHERE event_object_schema = COALESCE(%s, DATABASE()) AND event_object_table = %s
"""


@dataclass(frozen=True, kw_only=True)
class MysqlShape(Shape):
    engine_without_rollback: str | None
    is_view: bool


def shape(session: MysqlSession, table: str) -> MysqlShape | None:
    place = _place(table)
    engines = session.rows(
        "SELECT IF(e.transactions = 'NO', t.engine, NULL), table_type = 'VIEW' FROM information_schema.tables t"
        f" LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {_OF_TABLE}",
        *place,
    )
    if not engines:
        return None
    indexed, documents = session.rows(_INDEXES, *place), _json_columns(session, *place)
    indexes = {index: tuple(name for _, name in parts) for index, parts in groupby(indexed, itemgetter(0))}
    return MysqlShape(
        name=table,
        slots=tuple(
            Slot(name, "json" if name in documents else declared, bool(is_nullable), default, *map(bool, flags))
            for name, declared, is_nullable, default, *flags in session.rows(_COLUMNS, *place)
        ),
        primary_key=indexes.get("PRIMARY", ()),
        indexes=indexes,
        unique_keys=tuple(map(frozenset, indexes.values())),
        foreign_keys=tuple(foreign_keys(session, "table", table)),
        engine_without_rollback=engines[0][0],
        is_view=bool(engines[0][1]),
        watches_other_rows=bool(session.rows(_TRIGGERS, *place)),
    )


def columns_of(session: MysqlSession, fields: Sequence[MysqlField]) -> dict[str, Selected]:
    origins = [(field.db.decode(), field.org_table) for field in fields]
    timed = {origin for origin, one in zip(origins, fields, strict=True) if one.type_code == FIELD_TYPE.DATETIME}
    documents = {origin: _json_columns(session, *origin) for origin in set(origins)}
    in_utc = {(origin, name) for origin in timed for (name,) in session.rows(_UTC_COLUMNS, *origin)}
    selected = (
        select(field, is_json=field.org_name in documents[origin], is_utc=(origin, field.org_name) in in_utc)
        for origin, field in zip(origins, fields, strict=True)
    )
    return dict(zip(distinct_names((field.name, field.table_name) for field in fields), selected, strict=True))


def _json_columns(session: MysqlSession, schema: str | None, table: str) -> set[str]:
    """MariaDB's JSON is LONGTEXT with a check."""
    if not session.is_mariadb:
        return set()
    checks = session.rows(
        "SELECT check_clause FROM information_schema.check_constraints"
        " WHERE constraint_schema = COALESCE(%s, DATABASE()) AND table_name = %s",
        schema,
        table,
    )
    return {check[12:-2].replace("``", "`") for (check,) in checks if check.startswith("json_valid(`")}


def foreign_keys(session: MysqlSession, side: str, table: str) -> list[ForeignKey]:
    """Those whose `side`, which is "table" or "referenced_table", is this table."""
    parts, found = session.rows(_FOREIGN_KEYS.format(side=side), *_place(table)), []
    for (child, parent, _, cascades), key in groupby(parts, itemgetter(0, 1, 2, 3)):
        columns, parent_columns = zip(*(part[4:] for part in key), strict=True)
        found.append(ForeignKey(child, parent, columns, parent_columns, bool(cascades)))
    return found


def _place(table: str) -> tuple[str | None, str]:
    schema, dot, name = table.partition(".")
    return (schema, name) if dot else (None, table)
