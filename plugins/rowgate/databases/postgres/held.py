"""Replacing rows that other tables refer to.

PostgreSQL cannot put off an ordinary foreign key. So such a row is held back from the DELETE, and the new row with
its key overwrites it. If none comes, the load fails.
"""

from collections.abc import Mapping, Sequence

from rowgate.databases.postgres.catalog import PostgresTableSchema
from rowgate.databases.schema import ForeignKey
from rowgate.databases.target import Target


class HeldRows:
    def __init__(self, target: Target, table: PostgresTableSchema, children: Sequence[ForeignKey]) -> None:
        self._target, self._described, self._children = target, table, children
        self._held = f"_rowgate_held_{table.oid}"
        self._table = target.quote_table(table.name)
        self._keys = sorted({reference.parent_columns for reference in children})
        self._columns = target.listed(sorted({name for key in self._keys for name in key}))
        target.rows(
            f"CREATE TEMP TABLE {self._held} ON COMMIT DROP AS SELECT {self._columns} FROM {self._table} LIMIT 0"
        )
        for key in self._keys:
            target.rows(f"CREATE INDEX ON {self._held} ({target.listed(key)})")

    def hold(self, condition: str) -> str:
        """Notes the rows that others refer to, and gives the DELETE of the rest."""
        referred = " OR ".join(self._is_referred(reference, "stored") for reference in self._children)
        self._target.rows(
            f"INSERT INTO {self._held} SELECT {self._columns} FROM {self._table} stored"
            f" WHERE {condition} AND ({referred}); ANALYZE {self._held}"
        )
        return f"DELETE FROM {self._table} stored WHERE {condition} AND NOT ({referred})"

    def or_else(self, values: Mapping[str, str], insert: str) -> str:
        """PL/pgSQL that overwrites the held row with these values' key, or else runs `insert`."""
        quote = self._target.quote
        key = next((key for key in self._keys if set(key) <= set(values)), None)
        if key is None:
            return insert
        same = " AND ".join(f"{quote(name)} = {values[name]}" for name in key)
        referred = {name for key in self._keys for name in key}
        changed = [name for name in self._described.settable if name in values or name not in referred]
        assignments = ", ".join(f"{quote(name)} = {values.get(name, 'DEFAULT')}" for name in changed)
        update = f"UPDATE {self._table} SET {assignments} WHERE {same}" if changed else "NULL"
        return f"DELETE FROM {self._held} WHERE {same}; IF FOUND THEN {update}; ELSE {insert}; END IF"

    def is_needed(self, key: ForeignKey) -> bool:
        """Whether a row that stays refers to a held row that has not come back."""
        stays = f" AND NOT COALESCE({self._is_held}, FALSE)" if key.is_self_reference else ""
        referred = self._is_referred(key, self._held, stays)
        return bool(self._target.rows(f"SELECT 1 FROM {self._held} WHERE {referred} LIMIT 1"))

    def release(self) -> str:
        """The DELETE of the held rows that did not come back."""
        return f"DELETE FROM {self._table} WHERE {self._is_held}"

    @property
    def _is_held(self) -> str:
        keys = map(self._target.listed, self._keys)
        return " OR ".join(f"({listed}) IN (SELECT {listed} FROM {self._held})" for listed in keys)

    def _is_referred(self, reference: ForeignKey, row: str, also: str = "") -> str:
        quote, pairs = self._target.quote, zip(reference.columns, reference.parent_columns, strict=True)
        same = " AND ".join(f"child.{quote(name)} = {row}.{quote(parent)}" for name, parent in pairs)
        return f"EXISTS (SELECT FROM {self._target.quote_table(reference.child)} child WHERE {same}{also})"
