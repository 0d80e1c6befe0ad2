"""Finding the tables that a snapshot no longer shows truly.

After TRUNCATE or an ALTER that rewrites it, a table looks empty to an older snapshot. So may one that has taken
another's name. The snapshot shows `pg_class` as it was, while the server's functions answer for the present.
"""

from rowgate.databases.postgres.session import PostgresSession

# The relations that this transaction has locked, but for the server's own, whose oids are lower.
_LOCKED = """
pg_locks, pg_identify_object_as_address('pg_class'::regclass, relation, 0) present
WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384
"""
_REPLACED = f"""
SELECT array_to_string(object_names, '.') FROM (SELECT relation, type, object_names FROM {_LOCKED}) locked
LEFT JOIN pg_class c ON c.oid = relation LEFT JOIN pg_namespace n ON n.oid = relnamespace
WHERE type IN ('table', 'view', 'materialized view') AND CASE
    WHEN c.oid IS NULL THEN {{new_counts}}
    ELSE relfilenode <> COALESCE(pg_relation_filenode(relation), 0) OR object_names <> ARRAY[nspname, relname]::text[]
        OR (NOT relispartition AND pg_partition_root(relation) <> relation AND {{new_counts}})
END ORDER BY 1
"""


def replaced_tables(session: PostgresSession, *, parents_were_locked: bool) -> list[str]:
    """Those of the locked tables that were replaced after the snapshot was taken.

    A partition that joins a locked table replaces nothing, since no other can leave that table meanwhile.
    """
    new_counts = "COALESCE(pg_partition_root(relation), relation) = relation" if parents_were_locked else "TRUE"
    return [name for (name,) in session.rows(_REPLACED.format(new_counts=new_counts))]


def has_locked_a_view(session: PostgresSession) -> bool:
    return bool(session.rows(f"SELECT 1 FROM {_LOCKED} AND type = 'view' LIMIT 1"))
