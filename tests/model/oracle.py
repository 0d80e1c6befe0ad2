"""What the docs say that the target and the quarantine hold after each run. It uses none of rowgate's code."""

from dataclasses import dataclass, field
from typing import NamedTuple

LOOKBACK, START = 25, 30  # in minutes, or in units of an integer cursor


class Row(NamedTuple):
    """A source row. Its key is a number here, and World spells it for the database."""

    key: int
    value: int
    seen: int  # the cursor column
    version: int
    up: int | None = None  # the key of its parent

    @property
    def lines(self):
        return [self.version, 7][: self.version // 10 % 3]


class Loaded(NamedTuple):
    row: Row  # with its correction
    made: int  # what the mapping made of the value


@dataclass
class Copy:
    """One table of the target, with its part of the quarantine."""

    versions: dict = field(default_factory=dict)  # by key, oldest first. Only a history keeps more than one.
    ended: set = field(default_factory=set)  # the keys that are marked as deleted, or whose last version is closed
    waiting: dict = field(default_factory=dict)  # by id: the newest reading of each row that did not load
    extra: set = field(default_factory=set)  # the keys that the source has deleted, and other rows keep in the table
    corrections: dict = field(default_factory=dict)  # by id: the source's value and the corrected one
    dismissed: dict = field(default_factory=dict)  # by id: the row as it was dismissed
    cursor: int | None = None

    def current(self, key):
        return self.versions[key][-1].row if key in self.versions else None

    @property
    def open(self):
        return {id: row for id, row in self.waiting.items() if self.dismissed.get(id) != row}


class Oracle:
    def __init__(self, features):
        self.features = features
        self.least, self.factor = 0, 2  # of the rule `min`, and of the mapping
        self.copies = {table: Copy() for table in features.tables}
        self._loading = self.copies  # the tables that this run does not hold
        self._removes = features.deletes or features.mode == "replace"
        self._checks_parents = features.related and features.mode != "history"

    def id_of(self, row):
        """What the quarantine knows a row by."""
        return (row.key, row.version) if self.features.has(mode="history", version=True) else (row.key,)

    def run(self, source, *, full=False, window=None, rejects=False, held=None):
        """`source` has each table's rows by key. The table `held` stays as it is."""
        self._loading = {table: copy for table, copy in self.copies.items() if table != held}
        is_ordinary = not (window or rejects)
        for table, copy in self._loading.items():
            rows = list(source[table].values())
            if window:
                self._load(table, [row for row in rows if window[0] <= row.seen < window[1]])
            elif is_ordinary:
                first = None if full else self._first_to_read(copy)
                if first is not None and (behind := self._gone_back(rows, first)):
                    self._load(table, behind)
                    copy.cursor = max(row.seen for row in behind)
                self._follow(table, rows, first)
                if self.features.cursor:
                    self._move_cursor(copy, rows, full=full)
        if is_ordinary and self._removes:
            self._remove_vanished(source)
        if not self.features.python_step:
            for table, copy in self._loading.items():
                self._write(table, list(copy.waiting.values()))

    def load_late(self, table, rows, cursor):
        """Rows that were read before the last run's, when the cursor stood here. The next run puts them right."""
        if self.features.has(mode="history", version=True):
            self._load(table, rows)
        self.copies[table].cursor = cursor

    def start_over(self):
        for copy in self.copies.values():
            copy.cursor = None

    def empty(self):
        for table, copy in self.copies.items():
            if copy.versions:
                self.copies[table] = Copy(corrections=copy.corrections, dismissed=copy.dismissed)

    def _first_to_read(self, copy):
        """The least cursor value that an ordinary run reads. None is everything."""
        bounds = [START] * self.features.start + ([] if copy.cursor is None else [copy.cursor - LOOKBACK])
        return max(bounds, default=None)

    def _gone_back(self, rows, first):
        """The rows that a run reads again because none lies past the cursor."""
        is_behind = all(row.seen < first for row in rows)
        return [row for row in rows if is_behind and (row.seen >= START or not self.features.start)]

    def _move_cursor(self, copy, rows, *, full):
        first = None if full else self._first_to_read(copy)
        read = [row.seen for row in rows if first is None or row.seen >= first]
        copy.cursor = max(read if full or copy.cursor is None else [*read, copy.cursor], default=None)

    def _follow(self, table, rows, first):
        copy, features = self.copies[table], self.features
        lists_keys = first is not None and features.deletes
        known = set(copy.waiting)
        self._load(table, [row for row in rows if first is None or row.seen >= first])
        if first is None or lists_keys:
            present = set(map(self.id_of, rows))
            copy.waiting = {id: row for id, row in copy.waiting.items() if id in present}
        if lists_keys and features.deletes == "mark":
            copy.ended -= {row.key for row in rows}
        if lists_keys and not features.python_step:
            due = (row for row in rows if row.seen >= START or not features.start)
            unknown = (row for row in due if self.id_of(row) not in known | set(copy.waiting))
            self._load(table, [row for row in unknown if not self._holds(copy, row)])

    def _holds(self, copy, row):
        stored = {self.id_of(one.row) for one in copy.versions.get(row.key, ())}
        return self.id_of(row) in stored and row.key not in copy.ended

    def _load(self, table, rows):
        """Takes a new reading of these rows."""
        copy = self.copies[table]
        for row in rows:
            id = self.id_of(row)
            if copy.corrections.get(id, (row.value,))[0] != row.value:
                del copy.corrections[id]
            if copy.dismissed.get(id, row) != row:
                del copy.dismissed[id]
            copy.extra.discard(row.key)
            copy.waiting[id] = row
        self._write(table, rows)

    def _write(self, table, rows):
        copy, good = self.copies[table], {}
        for row in rows:
            id, stored = self.id_of(row), copy.current(row.key)
            value = copy.corrections.get(id, (None, row.value))[1]
            if self.features.has(mode="upsert", version=True) and stored and stored.version > row.version:
                del copy.waiting[id]
            elif value >= self.least and copy.dismissed.get(id) != row:
                good[id] = row._replace(value=value)
        while orphans := [id for id, row in good.items() if self._lacks_parent(table, row, good.values())]:
            del good[orphans[0]]
        for id, row in good.items():
            del copy.waiting[id]
            self._store(copy, Loaded(row, row.value * self.factor))

    def _lacks_parent(self, table, row, beside):
        parent = self.features.parent
        if not self._checks_parents or row.up is None:
            return False
        return row.up not in {*self.copies[parent].versions, *(other.key for other in beside if parent == table)}

    def _store(self, copy, loaded):
        key, before = loaded.row.key, copy.versions.get(loaded.row.key, [])
        if self.features.mode != "history":
            copy.versions[key] = [loaded]
        elif self.features.version:
            by_version = {one.row.version: one for one in (*before, loaded)}
            copy.versions[key] = [by_version[version] for version in sorted(by_version)]
        elif key in copy.ended or before[-1:] != [loaded]:
            copy.versions[key] = [*before, loaded]
        copy.ended.discard(key)

    def _remove_vanished(self, source):
        features = self.features
        gone = {table: copy.versions.keys() - source[table].keys() for table, copy in self.copies.items()}
        gone |= {table: set() for table in gone.keys() - self._loading.keys()}
        if features.mode == "history" or features.deletes == "mark":
            for table, copy in self.copies.items():
                copy.ended |= gone[table]
            return
        if features.related and features.cursor and not features.python_step and "item" in self._loading:
            self._load("item", [source["item"][row.key] for row in self._holding_back(gone)])
        for copy in self._loading.values():
            copy.extra = set()
        while features.related and (held := {row.up for row in self._holding_back(gone)}):
            gone[features.parent] -= held
            self.copies[features.parent].extra |= held
        for table, copy in self.copies.items():
            for key in gone[table]:
                del copy.versions[key]

    def _holding_back(self, gone):
        """The stored rows that stay, and refer to a row that is gone."""
        items = self.copies["item"]
        staying = map(items.current, items.versions.keys() - gone["item"])
        return [row for row in staying if row.up in gone[self.features.parent]]
