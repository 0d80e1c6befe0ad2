"""What MySQL says about a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from rowgate.databases.mysql.columns import MysqlField, select
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.server.source import Selected
from rowgate.databases.server.target import ForeignKey
from rowgate.databases.source import distinct_names
from rowgate.databases.target import Shape, Slot

_OF_TABLE = "table_schema = COALESCE(%s, DATABASE()) AND table_name = %s"


@dataclass(frozen=True)
class MysqlShape(Shape):
    indexes: dict[str, tuple[str, ...]]  # the unique ones. A part that is an expression is "".
    engine_without_rollback: str | None


def layout(session: MysqlSession, table: str) -> MysqlShape | None:
    place = _place(table)
    engines = session.rows(
        "SELECT IF(e.transactions = 'NO', t.engine, NULL) FROM information_schema.tables t"
        f" LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {_OF_TABLE}",
        *place,
    )
    if not engines:
        return None
    columns = session.rows(
        "SELECT column_name, CONCAT(column_type, IF(is_nullable = 'NO' AND data_type = 'timestamp', ' not null', '')),"
        " is_nullable = 'NO' AND column_default IS NULL AND extra = '' AND data_type NOT IN ('enum', 'timestamp')"
        f" FROM information_schema.columns WHERE {_OF_TABLE} ORDER BY ordinal_position",
        *place,
    )
    indexed = session.rows(
        "SELECT index_name, COALESCE(column_name, '') FROM information_schema.statistics"
        f" WHERE {_OF_TABLE} AND non_unique = 0 ORDER BY index_name, seq_in_index",
        *place,
    )
    indexes = {index: tuple(name for _, name in parts) for index, parts in groupby(indexed, itemgetter(0))}
    documents = _json_columns(session, *place)
    return MysqlShape(
        table,
        tuple(Slot(name, "json" if name in documents else declared) for name, declared, _ in columns),
        tuple(map(frozenset, indexes.values())),
        indexes,
        engines[0][0],
        required=tuple(name for name, _, is_required in columns if is_required),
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


def references(session: MysqlSession, table: str) -> list[ForeignKey]:
    parts = session.rows(
        "SELECT CONCAT(k.table_schema, '.', k.table_name), k.constraint_name, r.delete_rule,"
        " k.table_schema = k.referenced_table_schema AND k.table_name = k.referenced_table_name,"
        " k.column_name, k.referenced_column_name"
        " FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints r"
        " ON r.constraint_schema = k.constraint_schema AND r.constraint_name = k.constraint_name"
        " AND r.table_name = k.table_name"
        " WHERE k.referenced_table_schema = COALESCE(%s, DATABASE()) AND k.referenced_table_name = %s"
        " ORDER BY 1, 2, k.ordinal_position",
        *_place(table),
    )
    found = []
    for (child, _, rule, is_own), group in groupby(parts, itemgetter(0, 1, 2, 3)):
        columns, parent_columns = zip(*(part[4:] for part in group), strict=True)
        found.append(ForeignKey(child, columns, parent_columns, rule not in ("NO ACTION", "RESTRICT"), bool(is_own)))
    return found


def _place(table: str) -> tuple[str | None, str]:
    schema, dot, name = table.partition(".")
    return (schema, name) if dot else (None, table)
