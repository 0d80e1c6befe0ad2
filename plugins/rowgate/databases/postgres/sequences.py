"""Moving a column's sequence past the values that a load gave the column, so that its next one is free."""

from collections.abc import Collection, Iterator

from rowgate.databases.postgres.catalog import PostgresTableSchema
from rowgate.databases.postgres.session import literal
from rowgate.databases.target import Target

# A default depends on its sequence, and an identity's sequence on its column, which a partition has from above.
_SEQUENCES = """
WITH used (table_oid, number, sequence) AS (
    SELECT adrelid, adnum::int, refobjid FROM pg_attrdef d
    JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass
    WHERE adrelid = {oid}
    UNION SELECT refobjid, refobjsubid, objid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
    AND refobjid IN (SELECT {oid}::oid UNION SELECT relid FROM pg_partition_ancestors({oid}))
)
SELECT attname, sequence::regclass::text, seqincrement > 0, seqmin, seqmax,
    has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE')
FROM used JOIN pg_sequence ON seqrelid = sequence JOIN pg_attribute ON attrelid = table_oid AND attnum = number
"""


def advance_sequences(target: Target, table: PostgresTableSchema, filled: Collection[str]) -> Iterator[str]:
    """Gives a note for each that this user may not move. None is ever moved back."""
    for name, sequence, rises, least, most, may_move in target.rows(_SEQUENCES.format(oid=table.oid)):
        stored = table.column(name)
        if (
            name not in filled
            or not stored
            or not stored.declared.startswith(("smallint", "integer", "bigint", "numeric"))
        ):
            continue
        if not may_move:
            yield (
                f"The sequence {sequence} may now give a {name} that {table.name} already has. "
                "Grant this user SELECT and UPDATE on it, and the next run moves it."
            )
            continue
        column, (furthest, past) = target.quote(name), ("max", ">") if rises else ("min", "<")
        target.rows(
            f"SELECT setval({literal(sequence)}, loaded::bigint) FROM {sequence},"
            f" (SELECT {furthest}({column}) loaded FROM {target.quote_table(table.name)}"
            f" WHERE {column} BETWEEN {least} AND {most}) furthest"
            f" WHERE loaded {past} last_value OR (loaded = last_value AND NOT is_called)"
        )
