"""Catching a DELETE that cascades, wherever it does.

A query of the child would miss rows under row-level security, those that the user may not read, and those that
another session adds meanwhile. The transaction's own counts of changed rows miss none.
"""

from collections.abc import Iterable

from rowgate.databases.postgres.catalog import BENEATH, PostgresTableSchema
from rowgate.databases.postgres.session import PostgresSession
from rowgate.errors import RowgateError

_CHILDREN = f"""{BENEATH}
SELECT DISTINCT COALESCE(part.relid, conrelid)::oid, relname
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid LEFT JOIN pg_partition_tree(conrelid) part ON TRUE
WHERE contype = 'f' AND confdeltype NOT IN ('a', 'r') AND confrelid IN (TABLE beneath) AND conparentid NOT IN (
    SELECT oid FROM pg_constraint above WHERE above.confrelid = pg_constraint.confrelid
)
"""
_CHANGED = "pg_stat_get_xact_tuples_deleted(one) + pg_stat_get_xact_tuples_updated(one)"


class Cascades:
    def __init__(self, session: PostgresSession, table: PostgresTableSchema) -> None:
        self._session = session
        self._children: dict[int, str] = dict(session.rows(_CHILDREN.format(oid=table.oid)))
        self._own = {oid for (oid,) in session.rows(f"{BENEATH} TABLE beneath".format(oid=table.oid))}
        if self._children and session.rows("SHOW track_counts") != [("on",)]:
            raise RowgateError(
                f"{session.label}: with track_counts off, rowgate cannot tell whether removing rows of {table.name} "
                "cascades. Turn that setting on, or use `mode: upsert`."
            )

    def counts(self) -> dict[int, int]:
        """Take them just before the DELETE: a statement that was undone counts too."""
        oids = ", ".join(map(str, self._own | self._children.keys()))
        sql = f"SELECT one, {_CHANGED} FROM unnest(ARRAY[{oids}]::oid[]) one"
        return dict(self._session.rows(sql)) if self._children else {}

    def child_changed(self, before: dict[int, int], deleted: int) -> str | None:
        after = self.counts()

        def changed(tables: Iterable[int]) -> int:
            return sum(after[oid] - before[oid] for oid in tables)

        for oid, name in self._children.items():
            if changed(self._own) > deleted if oid in self._own else changed([oid]):
                return name
        return None
