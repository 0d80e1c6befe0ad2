"""Writing one table of MySQL or MariaDB, by INSERTs of many rows whose literals polars renders.

LOAD DATA LOCAL is off on most servers, and turns the errors of a strict server into warnings.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rowgate.data import Column, Failures
from rowgate.data.series import join
from rowgate.databases.server.refusals import Refusal, as_failures, send_in_parts
from rowgate.databases.server.writer import ServerWriter
from rowgate.databases.shape import Merge, Slot

_LOOKUP_BYTES = 8192  # the server opens the table once more for each subquery of a statement
# The upsert fires on any unique key. Assigned first, this makes it fail unless the stored row has the same key.
_KEY_GUARD = "{first} = IF({same_key}, {first}, (SELECT NULL UNION ALL SELECT NULL))"
_GUARD_FIRED = 1242


class MysqlWriter(ServerWriter):
    def write(self, columns: Mapping[Slot, Column]) -> Failures:
        target, merge = self.target, self.merge
        values = {slot.name: target.literals(column, slot) for slot, column in columns.items()}
        tail, room = self._on_duplicate(list(values), merge) if merge else "", target.room
        if merge and (lacking := self.shape.lacking(values)):
            key, room = {name: values[name] for name in merge.key}, min(room, _LOOKUP_BYTES)
            values |= {name: self._stored_value(name, key) for name in lacking}
        head = f"INSERT INTO {self._table} ({target.listed(values)}) VALUES "

        def send(rows: list[str]) -> Refusal | None:
            refusal = target.attempt(head + ",".join(rows) + tail, self.shape, [])
            return self._clash(merge) if merge and refusal and refusal.code == _GUARD_FIRED else refusal

        return as_failures(send_in_parts(join("(", join(*values.values(), separator=","), ")"), send, {}, room))

    def _on_duplicate(self, names: Sequence[str], merge: Merge) -> str:
        """The server itself leaves a row alone if no assignment changes it."""
        quote = self.target.quote
        key, version = list(map(quote, merge.key)), quote(merge.version or "")
        same_key = " AND ".join(f"{name} <=> VALUES({name})" for name in key)
        assignments = [_KEY_GUARD.format(first=key[0], same_key=same_key)] if len(self.shape.indexes) > 1 else []
        is_newer = f"({version} IS NULL OR VALUES({version}) >= {version})" if merge.version else "TRUE"
        is_same = " AND ".join(
            f"{name} <=> VALUES({name}) AND CAST({name} AS BINARY) <=> CAST(VALUES({name}) AS BINARY)"
            for name in map(quote, merge.compared(names))
        )
        # An assignment sees those before it, so the touched columns change first, and the version last.
        for name in sorted(merge.updated(names), key=lambda name: (name not in merge.touch, name == merge.version)):
            condition = f"{is_newer} AND NOT ({is_same or 'TRUE'})" if name in merge.touch else is_newer
            old, new = quote(name), f"VALUES({quote(name)})"
            assignments.append(f"{old} = {new}" if condition == "TRUE" else f"{old} = IF({condition}, {new}, {old})")
        return " ON DUPLICATE KEY UPDATE " + ", ".join(assignments or [f"{key[0]} = {key[0]}"])

    def _clash(self, merge: Merge) -> Refusal:
        indexes = self.shape.indexes
        others = {index: names for index, names in indexes.items() if set(names) != set(merge.key)}
        column = next(iter(others.values()))[0] if len(others) == 1 else None
        return Refusal(f"Duplicate entry for key {' or '.join(map(repr, others or indexes))}", "unique", column)

    def _delete(self, condition: str) -> None:
        self.target.rows(f"SET foreign_key_checks = {int(not self._children)}")
        self.target.rows(f"DELETE FROM {self._table} WHERE {condition}")
        self.target.rows("SET foreign_key_checks = 1")
