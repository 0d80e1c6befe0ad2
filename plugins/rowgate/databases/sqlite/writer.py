"""Writing one table of a SQLite file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from rowgate.data import Column, Counts, Failures
from rowgate.databases.shape import Merge, Shape, Slot
from rowgate.databases.sqlite.session import Driver
from rowgate.databases.sqlite.values import Bound
from rowgate.databases.target import Target, Writer


class SqliteWriter(Writer):
    def __init__(self, target: Target, shape: Shape, merge: Merge | None, driver: Driver) -> None:
        super().__init__(target, shape, merge)
        self._driver = driver

    def write(self, columns: Mapping[Slot, Column]) -> Failures:
        bound, names = Bound(), [slot.name for slot in columns]
        values = [bound.add(column, slot.declared) for slot, column in columns.items()]
        key = {slot: column for slot, column in columns.items() if self.merge and slot.name in self.merge.key}
        lacking = self.shape.lacking(names) if key else []
        for name in lacking:
            values.append(self._stored_value(name, {s.name: bound.add(one, s.declared) for s, one in key.items()}))
        # OR ABORT overrides a table's own ON CONFLICT, which could drop a row unseen. Where no row can be refused,
        # OR FAIL spares SQLite the journal of each statement.
        sql = (
            f"INSERT OR {'ABORT' if self._driver.finds_refused_rows else 'FAIL'} INTO {self._table} AS stored "
            f"({self.target.listed(names + lacking)}) VALUES ({', '.join(values)})"
            f"{self._on_conflict(names, '{} IS NOT {} COLLATE BINARY', 'rowgate_comparable({})')}"
        )
        return self._driver.write(sql, bound)

    def watch(self, slots: Sequence[Slot]) -> Callable[[], Counts]:
        """Temporary triggers log each row as it was before each change. An index on the log would cost far more."""
        assert self.merge
        target, log, table = self.target, f"_rowgate_log_{id(self)}", self._table
        key, names = list(map(target.quote, self.merge.key)), [target.quote(slot.name) for slot in slots]
        target.rows(f"CREATE TEMP TABLE {log} (_event, {', '.join(names)})")
        for event, row in (("INSERT", "new"), ("UPDATE", "old"), ("DELETE", "old")):
            entry = f"INSERT INTO {log} VALUES ('{event[0]}', {', '.join(f'{row}.{name}' for name in names)})"
            target.rows(f"CREATE TEMP TRIGGER {log}_{event} AFTER {event} ON {table} BEGIN {entry}; END")

        def net_changes() -> Counts:
            counted = "SELECT total(_event = 'I'), total(_event = 'U'), total(_event = 'D') FROM "
            if not target.rows(f"SELECT 1 FROM {log} GROUP BY {', '.join(key)} HAVING count(*) > 1 LIMIT 1"):
                return Counts(0, 0, 0, 0, *map(int, target.rows(counted + log)[0]))
            differs = " OR ".join(f"now.{name} IS NOT was.{name} COLLATE BINARY" for name in names)
            net = f"""(
                SELECT CASE WHEN now.{key[0]} IS NULL THEN iif(_event = 'I', '', 'D') WHEN _event = 'I' THEN 'I'
                    WHEN {differs} THEN 'U' END AS _event
                FROM (SELECT *, min(rowid) FROM {log} GROUP BY {", ".join(key)}) was
                LEFT JOIN {table} now ON {" AND ".join(f"now.{name} = was.{name}" for name in key)}
            )"""
            return Counts(0, 0, 0, 0, *map(int, target.rows(counted + net)[0]))

        return net_changes

    def conditions(self, matching: Mapping[Slot, Column]) -> Iterator[str]:
        """Through a table of the values, so that a target with no index on them is scanned only once."""
        bound, names, run = Bound(), [self.target.quote(slot.name) for slot in matching], self.target.rows
        values = ", ".join(bound.add(column, slot.declared) for slot, column in matching.items())
        listed = ", ".join(names)
        run("DROP TABLE IF EXISTS temp._rowgate_values")
        run(f"CREATE TEMP TABLE _rowgate_values AS SELECT {listed} FROM {self._table} LIMIT 0")
        self._driver.write(f"INSERT INTO _rowgate_values VALUES ({values})", bound)
        if not any(column.absent.any() for column in matching.values()):
            yield f"({listed}) IN _rowgate_values"
            return
        run(f"CREATE INDEX temp._rowgate_values_in_order ON _rowgate_values ({listed})")
        same = " AND ".join(f"own.{name} IS {self._table}.{name}" for name in names)
        yield f"EXISTS (SELECT 1 FROM _rowgate_values own WHERE {same})"

    def _delete(self, condition: str) -> None:
        self.target.rows("PRAGMA defer_foreign_keys = ON")
        self.target.rows(f"DELETE FROM {self._table} WHERE {condition}")
        self.target.rows("PRAGMA defer_foreign_keys = OFF")
