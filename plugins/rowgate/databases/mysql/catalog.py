"""What MySQL says about a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from rowgate.databases.mysql.columns import MysqlField, select
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.server.source import Selected
from rowgate.databases.shape import ForeignKey, Shape, Slot
from rowgate.databases.source import distinct_names

_OF_TABLE = "table_schema = COALESCE(%s, DATABASE()) AND table_name = %s"


_COLUMNS = f"""
SELECT column_name, column_type, is_nullable = 'YES', column_default,
    is_nullable = 'NO' AND column_default IS NULL AND extra = '' AND data_type NOT IN ('enum', 'timestamp'),
    COALESCE(generation_expression, '') <> ''
FROM information_schema.columns WHERE {_OF_TABLE} ORDER BY ordinal_position
"""
_INDEXES = f"""
SELECT index_name, COALESCE(column_name, '') FROM information_schema.statistics
WHERE {_OF_TABLE} AND non_unique = 0 ORDER BY index_name, seq_in_index
"""
_FOREIGN_KEYS = """
SELECT CONCAT(k.table_schema, '.', k.table_name), CONCAT(k.referenced_table_schema, '.', k.referenced_table_name),
    k.constraint_name, r.delete_rule NOT IN ('NO ACTION', 'RESTRICT'), k.column_name, k.referenced_column_name
FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints r
ON r.constraint_schema = k.constraint_schema AND r.constraint_name = k.constraint_name AND r.table_name = k.table_name
WHERE k.{side}_schema = COALESCE(%s, DATABASE()) AND k.{side}_name = %s ORDER BY 1, 3, k.ordinal_position
"""


@dataclass(frozen=True, kw_only=True)
class MysqlShape(Shape):
    engine_without_rollback: str | None


def shape(session: MysqlSession, table: str) -> MysqlShape | None:
    place = _place(table)
    engines = session.rows(
        "SELECT IF(e.transactions = 'NO', t.engine, NULL) FROM information_schema.tables t"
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
    )


def columns_of(session: MysqlSession, fields: Sequence[MysqlField]) -> dict[str, Selected]:
    documents = {origin: _json_columns(session, *origin) for origin in {(one.db, one.org_table) for one in fields}}
    selected = (select(field, is_json=field.org_name in documents[field.db, field.org_table]) for field in fields)
    return dict(zip(distinct_names((field.name, field.table_name) for field in fields), selected, strict=True))


def _json_columns(session: MysqlSession, schema: str | bytes | None, table: str) -> set[str]:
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
