"""Writing one table of a SQLite file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from rowgate.data import Column, Counts, Failures
from rowgate.databases.shape import Merge, StoredColumn, TableSchema
from rowgate.databases.sqlite.session import Driver
from rowgate.databases.sqlite.values import Bound, affinity, store, twin
from rowgate.databases.target import Target, Writer
from rowgate.errors import RowgateError
from rowgate.lazy import pl


class SqliteWriter(Writer):
    def __init__(self, target: Target, shape: TableSchema, merge: Merge | None, driver: Driver) -> None:
        super().__init__(target, shape, merge)
        self._driver = driver
        key = [slot for slot in shape.slots if merge and slot.name in merge.key]
        # For each part of the key that has no type: whether it holds texts, and whether it holds numbers.
        self._holds = {slot: self._classes_in(slot) for slot in key if slot.is_untyped_key}
        if any(len(classes) > 1 for classes in self._holds.values()):
            self._refuse_twins(key)

    def write(self, columns: Mapping[StoredColumn, Column]) -> Failures:
        bound, names, quote = Bound(is_writers=True), [slot.name for slot in columns], self.target.quote
        key = {slot: column for slot, column in columns.items() if self.merge and slot.name in self.merge.key}
        given = {slot: bound.add(column, slot.declared) for slot, column in columns.items()}
        for slot, classes in self._holds.items():
            classes |= {_class_of(part) for part in store(columns[slot], slot.declared).parts} - {""}
        if any(len(classes) > 1 for classes in self._holds.values()):
            held = self._either_spelling({slot: given[slot] for slot in key})
            for slot in self._holds:  # the stored row keeps its own spelling of the key
                given[slot] = f"coalesce((SELECT {quote(slot.name)} {held}), {given[slot]})"
        lacking = self.shape.lacking(names) if key else []
        values = [*given.values(), *(self._stored_value(name, {s.name: given[s] for s in key}) for name in lacking)]
        # Only a table that may refuse rows can have a collation.
        unchanging = {
            slot.name: "rowgate_refuse_key('{}')".format(slot.name.replace("'", "''"))
            for slot in key
            if self._driver.finds_refused_rows
        }
        # OR ABORT overrides a table's own ON CONFLICT, which could drop a row unseen. Where no row can be refused,
        # OR FAIL spares SQLite the journal of each statement.
        sql = (
            f"INSERT OR {'ABORT' if self._driver.finds_refused_rows else 'FAIL'} INTO {self._table} AS stored "
            f"({self.target.listed(names + lacking)}) VALUES ({', '.join(values)})"
            f"{self._on_conflict(names, '{} IS NOT {} COLLATE BINARY', unchanging, 'rowgate_comparable({})')}"
        )
        return self._driver.write(sql, bound)

    def watch(self, slots: Sequence[StoredColumn]) -> Callable[[], Counts]:
        """Temporary triggers log each row as it was before each change. An index on the log would cost far more."""
        assert self.merge
        target, log, table = self.target, f"_rowgate_log_{id(self)}", self._table
        key, names = list(map(target.quote, self.merge.key)), [target.quote(slot.name) for slot in slots]
        target.rows(f"CREATE TEMP TABLE {log} (_event, {', '.join(names)})")
        for event, row in (("INSERT", "new"), ("UPDATE", "old"), ("DELETE", "old")):
            entry = f"INSERT INTO {log} VALUES ('{event[0]}', {', '.join(f'{row}.{name}' for name in names)})"
            target.rows(f"CREATE TEMP TRIGGER {log}_{event} AFTER {event} ON {table} BEGIN {entry}; END")

        def counted(events: str) -> Counts:
            totals = f"SELECT total(_event = 'I'), total(_event = 'U'), total(_event = 'D') FROM {events}"
            inserted, updated, deleted = map(int, target.rows(totals)[0])
            return Counts(inserted=inserted, updated=updated, deleted=deleted)

        def net_changes() -> Counts:
            if not target.rows(f"SELECT 1 FROM {log} GROUP BY {', '.join(key)} HAVING count(*) > 1 LIMIT 1"):
                return counted(log)
            differs = " OR ".join(f"now.{name} IS NOT was.{name} COLLATE BINARY" for name in names)
            net = f"""(
                SELECT CASE WHEN now.{key[0]} IS NULL THEN iif(_event = 'I', '', 'D') WHEN _event = 'I' THEN 'I'
                    WHEN {differs} THEN 'U' END AS _event
                FROM (SELECT *, min(rowid) FROM {log} GROUP BY {", ".join(key)}) was
                LEFT JOIN {table} now ON {" AND ".join(f"now.{name} = was.{name}" for name in key)}
            )"""
            return counted(net)

        return net_changes

    def conditions(self, matching: Mapping[StoredColumn, Column]) -> Iterator[str]:
        """Through a table of the values, so that a target with no index on them is scanned only once."""
        bound, names, run = Bound(), [self.target.quote(slot.name) for slot in matching], self.target.rows
        values = ", ".join(bound.add(column, slot.declared) for slot, column in matching.items())
        listed = ", ".join(names)
        run("DROP TABLE IF EXISTS temp._rowgate_values")
        run(f"CREATE TEMP TABLE _rowgate_values AS SELECT {listed} FROM {self._table} LIMIT 0")
        self._driver.write(f"INSERT INTO _rowgate_values VALUES ({values})", bound)
        for slot in matching:
            if affinity(slot.declared) == "NONE":  # where 1 and "1" are the same only if both are asked for
                other = twin(own := self.target.quote(slot.name))
                twins = ", ".join(other if name == own else name for name in names)
                run(f"INSERT INTO _rowgate_values SELECT {twins} FROM _rowgate_values WHERE {other} NOT NULL")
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

    def _classes_in(self, slot: StoredColumn) -> set[str]:
        """Numbers sort before texts, and texts before blobs."""
        name = self.target.quote(slot.name)
        ranges = {"number": f"{name} < ''", "text": f"{name} >= '' AND {name} < x''"}
        return {
            kind for kind, sql in ranges.items() if self.target.rows(f"SELECT 1 FROM {self._table} WHERE {sql} LIMIT 1")
        }

    def _either_spelling(self, key: Mapping[StoredColumn, str]) -> str:
        """The FROM and WHERE of the stored rows with this key, where a number and its text are the same."""
        same = (
            f"held.{self.target.quote(slot.name)} IN ({value}{f', {twin(value)}' if slot in self._holds else ''})"
            for slot, value in key.items()
        )
        return f"FROM {self._table} held WHERE {' AND '.join(same)}"

    def _refuse_twins(self, key: Sequence[StoredColumn]) -> None:
        own = {slot: f"own.{self.target.quote(slot.name)}" for slot in key}
        if self.target.rows(
            f"SELECT 1 FROM {self._table} own WHERE (SELECT count(*) {self._either_spelling(own)}) > 1 LIMIT 1"
        ):
            names = ", ".join(slot.name for slot in key)
            raise RowgateError(
                f"{self.target.label}: {self.shape.name} holds a key ({names}) twice, as a number and as text, like 1 "
                'and "1". Delete the outdated row of each pair, or empty the table and run with --full.'
            )


def _class_of(part: pl.Series) -> str:
    if part.null_count() == len(part) or part.dtype == pl.Binary:
        return ""
    return "text" if part.dtype == pl.String else "number"
