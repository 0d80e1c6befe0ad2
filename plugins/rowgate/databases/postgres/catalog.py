"""What PostgreSQL says about a table."""

from dataclasses import dataclass

from rowgate.databases.postgres.session import PostgresSession, literal
from rowgate.databases.server.target import ForeignKey
from rowgate.databases.target import Shape, Slot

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
    SELECT attnum, attname, attgenerated = '' AND attidentity <> 'a' AS is_settable, atttypid, atttypmod
    FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, attname, is_settable, typbasetype, typtypmod FROM typed JOIN pg_type t ON t.oid = atttypid
    WHERE typtype = 'd'
)
SELECT attname, format_type(atttypid, atttypmod), is_settable FROM typed JOIN pg_type t ON t.oid = atttypid
WHERE typtype <> 'd' ORDER BY attnum
"""
_REQUIRED = """
SELECT attname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = {oid} AND attnum > 0 AND attnotnull AND NOT atthasdef AND attidentity = '' AND typdefault IS NULL
"""
_NAMES = """ARRAY(
    SELECT COALESCE(attname::text, '') FROM unnest({numbers}) WITH ORDINALITY AS part (number, position)
    LEFT JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY position
)"""
_INDEXES = f"""
SELECT relname, {_NAMES.format(numbers="(indkey::int2[])[0:indnkeyatts - 1]", table="indrelid")},
    indimmediate AND indisvalid AND indpred IS NULL
FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = {{oid}} AND indisunique
"""
_REFERENCES = f"""
SELECT nspname || '.' || relname, {_NAMES.format(numbers="conkey", table="conrelid")},
    {_NAMES.format(numbers="confkey", table="confrelid")}, confdeltype NOT IN ('a', 'r'), conrelid = confrelid
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE contype = 'f' AND confrelid = {{oid}} AND (conparentid = 0 OR NOT c.relispartition) ORDER BY 1, conname
"""


@dataclass(frozen=True)
class PostgresShape(Shape):
    indexes: dict[str, list[str]]  # the unique ones. A part that is an expression is "".
    settable: tuple[str, ...]  # the columns that the server does not generate
    references: tuple[ForeignKey, ...]
    takes_copy: bool  # whether COPY does to it what INSERT would
    rows_are_independent: bool  # whether no second unique index, exclusion or trigger ties one row to another

    @property
    def refers_to_itself(self) -> bool:
        return any(reference.is_own for reference in self.references)


def layout(session: PostgresSession, name: str) -> PostgresShape | None:
    *schema, table = map(literal, name.split(".", 1))
    found = session.rows(
        _TABLE.format(name=table, schemas=f"ARRAY[{schema[0]}::name]" if schema else "current_schemas(false)")
    )
    if not found:
        return None
    oid, takes_copy, watches_other_rows = found[0]
    columns, indexes, references = (session.rows(sql.format(oid=oid)) for sql in (_COLUMNS, _INDEXES, _REFERENCES))
    return PostgresShape(
        name,
        tuple(Slot(column, declared) for column, declared, _ in columns),
        tuple(frozenset(names) for _, names, can_arbitrate in indexes if can_arbitrate),
        {index: names for index, names, _ in indexes},
        tuple(column for column, _, is_settable in columns if is_settable),
        tuple(ForeignKey(child, tuple(own), tuple(theirs), *flags) for child, own, theirs, *flags in references),
        takes_copy,
        len(indexes) == 1 and not watches_other_rows,
        required=tuple(column for (column,) in session.rows(_REQUIRED.format(oid=oid))),
    )
