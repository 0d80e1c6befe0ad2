"""Writing one table of a SQLite file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from rowgate.data import Column, Counts, Failures
from rowgate.databases.schema import Merge, StoredColumn, TableSchema
from rowgate.databases.sqlite.alter import CHECK_KEYS, DEFER_KEYS
from rowgate.databases.sqlite.session import Driver
from rowgate.databases.sqlite.values import Bound, store, twin
from rowgate.databases.target import Target
from rowgate.databases.writer import Writer
from rowgate.errors import RowgateError
from rowgate.lazy import pl


class SqliteWriter(Writer):
    def __init__(self, target: Target, table: TableSchema, merge: Merge | None, driver: Driver) -> None:
        super().__init__(target, table, merge)
        self._driver = driver
        key = [stored for stored in table.columns if merge and stored.name in merge.key]
        # For each part of the key that has no type: whether it holds texts, and whether it holds numbers.
        self._holds = {stored: self._classes_in(stored) for stored in key if stored.is_untyped_key}
        if any(len(classes) > 1 for classes in self._holds.values()):
            self._refuse_twins(key)

    def write(self, columns: Mapping[StoredColumn, Column]) -> Failures:
        bound, names, quote = Bound(is_writers=True), [stored.name for stored in columns], self.target.quote
        key = {stored: column for stored, column in columns.items() if self.merge and stored.name in self.merge.key}
        given = {stored: bound.add(column, stored.declared) for stored, column in columns.items()}
        for stored, classes in self._holds.items():
            classes |= {_class_of(part) for part in store(columns[stored], stored.declared).parts} - {""}
        if any(len(classes) > 1 for classes in self._holds.values()):
            held = self._either_spelling({stored: given[stored] for stored in key})
            for stored in self._holds:  # the stored row keeps its own spelling of the key
                given[stored] = f"coalesce((SELECT {quote(stored.name)} {held}), {given[stored]})"
        lacking = self.table.lacking(names) if key else []
        values = [*given.values(), *(self._stored_value(name, {s.name: given[s] for s in key}) for name in lacking)]
        # Only a table that may refuse rows can have a collation.
        unchanging = {
            stored.name: "rowgate_refuse_key('{}')".format(stored.name.replace("'", "''"))
            for stored in key
            if self._driver.finds_refused_rows
        }
        # OR ABORT overrides a table's own ON CONFLICT, which could drop a row unseen. Where no row can be refused,
        # OR FAIL spares SQLite the journal of each statement.
        sql = (
            f"INSERT OR {'ABORT' if self._driver.finds_refused_rows else 'FAIL'} INTO {self._quoted} AS stored "
            f"({self.target.listed(names + lacking)}) VALUES ({', '.join(values)})"
            f"{self._on_conflict(names, '{} IS NOT {} COLLATE BINARY', unchanging, 'rowgate_comparable({})')}"
        )
        return self._driver.write(sql, bound)

    def watch(self, stored_columns: Sequence[StoredColumn]) -> Callable[[], Counts]:
        """Temporary triggers log each row as it was before each change. An index on the log would cost far more."""
        assert self.merge
        target, log, table = self.target, f"_rowgate_log_{id(self)}", self._quoted
        key, names = list(map(target.quote, self.merge.key)), [target.quote(stored.name) for stored in stored_columns]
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

    def _delete(self, condition: str) -> None:
        self.target.rows(DEFER_KEYS)
        self.target.rows(f"DELETE FROM {self._quoted} WHERE {condition}")
        self.target.rows(CHECK_KEYS)

    def _classes_in(self, stored: StoredColumn) -> set[str]:
        """Numbers sort before texts, and texts before blobs."""
        name = self.target.quote(stored.name)
        ranges = {"number": f"{name} < ''", "text": f"{name} >= '' AND {name} < x''"}
        return {
            kind
            for kind, sql in ranges.items()
            if self.target.rows(f"SELECT 1 FROM {self._quoted} WHERE {sql} LIMIT 1")
        }

    def _either_spelling(self, key: Mapping[StoredColumn, str]) -> str:
        """The FROM and WHERE of the stored rows with this key, where a number and its text are the same."""
        same = (
            f"held.{self.target.quote(stored.name)} IN ({value}{f', {twin(value)}' if stored in self._holds else ''})"
            for stored, value in key.items()
        )
        return f"FROM {self._quoted} held WHERE {' AND '.join(same)}"

    def _refuse_twins(self, key: Sequence[StoredColumn]) -> None:
        own = {stored: f"own.{self.target.quote(stored.name)}" for stored in key}
        if self.target.rows(
            f"SELECT 1 FROM {self._quoted} own WHERE (SELECT count(*) {self._either_spelling(own)}) > 1 LIMIT 1"
        ):
            names = ", ".join(stored.name for stored in key)
            raise RowgateError(
                f"{self.target.label}: {self.table.name} holds a key ({names}) twice, as a number and as text, like 1 "
                'and "1". Delete the outdated row of each pair, or empty the table and run with --full.'
            )


def _class_of(part: pl.Series) -> str:
    if part.null_count() == len(part) or part.dtype == pl.Binary:
        return ""
    return "text" if part.dtype == pl.String else "number"
