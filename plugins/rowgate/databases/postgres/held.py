"""Replacing rows that other tables refer to.

PostgreSQL cannot put off an ordinary foreign key. So such a row is held back from the DELETE, and the new row with
its key overwrites it. If none comes, the load fails.
"""

from collections.abc import Mapping

from rowgate.databases.postgres.catalog import PostgresShape
from rowgate.databases.server.target import ForeignKey
from rowgate.databases.target import Target


class HeldRows:
    def __init__(self, target: Target, layout: PostgresShape) -> None:
        self._target, self.layout = target, layout
        self._table = target.quote_table(layout.name)
        self._keys = sorted({reference.parent_columns for reference in layout.references})
        self._columns = target.listed(sorted({name for key in self._keys for name in key}))
        target.rows(
            f"CREATE TEMP TABLE _rowgate_held ON COMMIT DROP AS SELECT {self._columns} FROM {self._table} LIMIT 0"
        )
        for key in self._keys:
            target.rows(f"CREATE INDEX ON _rowgate_held ({target.listed(key)})")

    def delete(self, condition: str) -> None:
        referred = " OR ".join(self._is_referred(reference, "stored") for reference in self.layout.references)
        self._target.rows(
            f"INSERT INTO _rowgate_held SELECT {self._columns} FROM {self._table} stored"
            f" WHERE {condition} AND ({referred or 'FALSE'}); ANALYZE _rowgate_held;"
            f" DELETE FROM {self._table} stored WHERE {condition} AND NOT ({referred or 'FALSE'})"
        )

    def or_else(self, values: Mapping[str, str], insert: str) -> str:
        """PL/pgSQL that overwrites the held row with these values' key, or else runs `insert`."""
        quote = self._target.quote
        key = next((key for key in self._keys if set(key) <= set(values)), None)
        if key is None:
            return insert
        same = " AND ".join(f"{quote(name)} = {values[name]}" for name in key)
        referred = {name for key in self._keys for name in key}
        changed = [name for name in self.layout.settable if name in values or name not in referred]
        assignments = ", ".join(f"{quote(name)} = {values.get(name, 'DEFAULT')}" for name in changed)
        update = f"UPDATE {self._table} SET {assignments} WHERE {same}" if changed else "NULL"
        return f"DELETE FROM _rowgate_held WHERE {same}; IF FOUND THEN {update}; ELSE {insert}; END IF"

    def broken(self) -> ForeignKey | None:
        """Deletes the held rows that did not come back, or gives a foreign key that still needs one of them."""
        is_held = " OR ".join(
            f"({listed}) IN (SELECT {listed} FROM _rowgate_held)" for listed in map(self._target.listed, self._keys)
        )
        for reference in sorted(self.layout.references, key=lambda reference: reference.is_own):
            stays = f" AND NOT COALESCE({is_held}, FALSE)" if reference.is_own else ""
            if self._target.rows(
                f"SELECT 1 FROM _rowgate_held WHERE {self._is_referred(reference, '_rowgate_held', stays)} LIMIT 1"
            ):
                return reference
        self._target.rows(f"DELETE FROM {self._table} WHERE {is_held}")
        return None

    def _is_referred(self, reference: ForeignKey, row: str, also: str = "") -> str:
        quote, pairs = self._target.quote, zip(reference.columns, reference.parent_columns, strict=True)
        same = " AND ".join(f"child.{quote(name)} = {row}.{quote(parent)}" for name, parent in pairs)
        return f"EXISTS (SELECT FROM {self._target.quote_table(reference.child)} child WHERE {same}{also})"
