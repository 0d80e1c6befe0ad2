"""What PostgreSQL says about its tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rowgate.databases.catalog import Catalog
from rowgate.databases.postgres.session import PostgresSession, literal
from rowgate.databases.schema import ForeignKey, StoredColumn, TableName, TableSchema

_TABLES = """
SELECT relname, relkind NOT IN ('r', 'p') FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE nspname = {schema} AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
"""
# Not by to_regclass, whose cache may not yet show a table that another load has just created.
_TABLE = """
SELECT c.oid, relkind IN ('r', 'p') AND NOT relhasrules AND NOT relrowsecurity,
    EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
    OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisexclusion)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relname = {name}::name AND nspname = ANY({schemas}) ORDER BY array_position({schemas}, nspname)
"""
# A column of a domain is declared as the type beneath it.
_COLUMNS = """
WITH RECURSIVE typed AS (
    SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = atttypid WHERE typtype = 'd'
)
SELECT attname, format_type(typed.atttypid, typed.atttypmod), NOT attnotnull, pg_get_expr(adbin, adrelid),
    attnotnull AND NOT atthasdef AND attidentity = '' AND own.typdefault IS NULL,
    attgenerated <> '', attgenerated = '' AND attidentity <> 'a'
FROM typed JOIN pg_type base ON base.oid = typed.atttypid AND base.typtype <> 'd'
JOIN pg_attribute a ON attrelid = {oid} AND a.attnum = typed.attnum JOIN pg_type own ON own.oid = a.atttypid
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = a.attnum ORDER BY a.attnum
"""
_NAMES = """ARRAY(
    SELECT COALESCE(attname::text, '') FROM unnest({numbers}) WITH ORDINALITY AS part (number, position)
    LEFT JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY position
)"""
_INDEXES = f"""
SELECT relname, {_NAMES.format(numbers="(indkey::int2[])[0:indnkeyatts - 1]", table="indrelid")},
    indimmediate AND indisvalid AND indpred IS NULL, indisprimary,
    ARRAY(SELECT pg_get_indexdef(indexrelid, part, TRUE) FROM generate_series(1, indnkeyatts) part)
FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = {{oid}} AND indisunique
"""
_FULL_NAME = """(
    SELECT ARRAY[nspname::text, relname::text] FROM pg_class r, pg_namespace n WHERE n.oid = relnamespace AND r.oid = {}
)"""
# A table, its partitions and the tables that inherit from it; or a view and all that it reads.
BENEATH = """
WITH RECURSIVE beneath (oid) AS (
    SELECT {oid}::oid UNION SELECT below FROM beneath, LATERAL (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = beneath.oid
        UNION ALL SELECT refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid
        WHERE ev_class = beneath.oid AND classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass
    ) link (below)
)"""
# The server copies a key to each partition on either side.
_FOREIGN_KEYS = f"""
SELECT {_FULL_NAME.format("conrelid")}, {_FULL_NAME.format("{parent}")},
    {_NAMES.format(numbers="conkey", table="conrelid")}, {_NAMES.format(numbers="confkey", table="confrelid")},
    confdeltype NOT IN ('a', 'r')
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
WHERE contype = 'f' AND {{condition}} AND (conparentid = 0 OR NOT c.relispartition) ORDER BY 1, conname
"""


@dataclass(frozen=True, kw_only=True)
class PostgresTableSchema(TableSchema):
    oid: int
    settable: tuple[str, ...]  # the columns that the server does not generate
    takes_copy: bool  # whether COPY does to it what INSERT would
    index_terms: Mapping[str, Sequence[str]]  # the SQL of each unique index's parts


class PostgresCatalog(Catalog):
    def __init__(self, session: PostgresSession) -> None:
        super().__init__()
        self._session = session
        self._spellings: dict[TableName, TableName] = {}  # under which each table was found

    def describe(self, table: TableName) -> PostgresTableSchema | None:
        """A table made as `CREATE TABLE Orders` is called `orders`, and answers to either."""
        for name in dict.fromkeys([table, table.lower()]):
            if described := _describe(self._session, name):
                self._spellings[table] = name
                return described
        return None

    def referring(self, table: TableSchema) -> list[ForeignKey]:
        """A key that points at one of the table's partitions counts too."""
        assert isinstance(table, PostgresTableSchema)
        family = f"SELECT {table.oid}::oid UNION SELECT relid FROM pg_partition_tree({table.oid})"
        return list(dict.fromkeys(_foreign_keys(self._session, f"confrelid IN ({family})", str(table.oid))))

    def has_schema(self, schema: str) -> bool:
        return bool(self._session.rows(f"SELECT 1 FROM pg_namespace WHERE nspname = {literal(schema)}"))

    def may_read(self, table: TableName) -> bool:
        name = literal(self.quote_table(table))
        return bool(self._session.rows(f"SELECT has_table_privilege(to_regclass({name}), 'SELECT')")[0][0])

    def quote_table(self, table: TableName) -> str:
        return super().quote_table(self._spellings.get(table, table))

    def _tables(self, schema: str) -> Iterable[tuple[str, object]]:
        return self._session.rows(_TABLES.format(schema=literal(schema)))

    def _ask_naming(self) -> tuple[str, bool]:
        return self._session.rows("SELECT current_schema()")[0][0] or "", False


def _describe(session: PostgresSession, name: TableName) -> PostgresTableSchema | None:
    schemas = "current_schemas(false)" if name.schema is None else f"ARRAY[{literal(name.schema)}::name]"
    if not (found := session.rows(_TABLE.format(name=literal(name.name), schemas=schemas))):
        return None
    oid, takes_copy, watches_other_rows = found[0]
    columns, indexes = (session.rows(sql.format(oid=oid)) for sql in (_COLUMNS, _INDEXES))
    return PostgresTableSchema(
        name=name,
        columns=tuple(StoredColumn(*column) for *column, _ in columns),
        primary_key=next((tuple(names) for _, names, _, is_primary, _ in indexes if is_primary), ()),
        indexes={index: tuple(names) for index, names, *_ in indexes},
        unique_keys=tuple(frozenset(names) for _, names, can_arbitrate, *_ in indexes if can_arbitrate),
        foreign_keys=tuple(_foreign_keys(session, f"conrelid = {oid}", "confrelid")),
        oid=oid,
        settable=tuple(column for column, *_, is_settable in columns if is_settable),
        takes_copy=takes_copy,
        watches_other_rows=watches_other_rows,
        index_terms={index: terms for index, *_, terms in indexes},
    )


def _foreign_keys(session: PostgresSession, condition: str, parent: str) -> list[ForeignKey]:
    found = session.rows(_FOREIGN_KEYS.format(condition=condition, parent=parent))
    return [
        ForeignKey(TableName(*child), TableName(*parent), tuple(own), tuple(its), cascades)
        for child, parent, own, its, cascades in found
    ]
