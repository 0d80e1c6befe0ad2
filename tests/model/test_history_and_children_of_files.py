"""The file deliveries of test_files_and_windows.py, loaded with `mode: history` and with `children`."""

import random
from collections import Counter, defaultdict
from itertools import pairwise

from tests.model import test_files_and_windows as laws
from tests.model.seeds import on_rotating_targets


class Snapshots(laws.Deliveries):
    """Each file has all the rows."""

    files_are = "deliveries"

    def after(self, table, rows):
        return self.upserted([row for row in table if row[0] in {id for id, _, _ in rows}], rows)

    def expected(self, options):
        table = self.table
        for name in self.waiting:
            table = self.after(table, self.files[name])
        return table


class KeepsVersions:
    """The current versions are what an upsert would hold, and the others are what it held after each delivery."""

    def __init__(self, site, chance):
        self.versions, self.current = defaultdict(list), set()
        super().__init__(site, chance)

    def stored(self):
        rows = self.site.rows("SELECT id, day, v FROM t WHERE valid_to IS NULL") if self.site.has_table("t") else []
        return Counter((id, day, int(value)) for id, day, value in rows)

    def emptied(self):
        self.versions, self.current = defaultdict(list), set()
        super().emptied()

    def committed(self, options):
        table, after = self.current, getattr(self, "after", self.upserted)
        tables = [table := after(table, self.files[name]) for name in self.waiting]
        for table in map(set, [*tables, self.table]):
            for id, day, value in table - self.current:
                self.versions[id].append((day, value))
            self.current = table
        super().committed(options)

    def run(self, **options):
        self.before = self.all_versions()
        super().run(**options)
        versions, rows = defaultdict(list), self.all_versions()
        for id, day, value, _, _ in rows:
            versions[id].append((day, int(value)))
        assert versions == self.versions, self.log
        for (id, _, _, start, end), (next_id, _, _, next_start, _) in pairwise(rows):
            if id == next_id:
                assert start < end <= next_start if "deletes" in self.load else start < end == next_start, self.log

    def check_changes(self, counts, before):
        rows = self.all_versions()
        starts, ends = {(id, start) for id, _, _, start, _ in rows}, {(id, start): end for id, _, _, start, end in rows}
        closed = [(id, ends[id, start]) for id, _, _, start, end in self.before if end != ends[id, start]]
        followed = sum(one in starts for one in closed)
        expected = len(rows) - len(self.before), followed, len(closed) - followed
        assert (counts.inserted, counts.updated, counts.deleted) == expected, self.log

    def all_versions(self):
        select = "SELECT id, day, v, valid_from, valid_to FROM t ORDER BY id, valid_from"
        return self.site.rows(select) if self.site.has_table("t") else []


class HistoryOfDeliveries(KeepsVersions, laws.Deliveries):
    load = {"key": "id", "mode": "history"}


class HistoryOfSnapshots(KeepsVersions, Snapshots):
    load = {"key": "id", "mode": "history", "deletes": "follow"}


class HasChildren:
    """A row with the value v has v % 3 children: v, then 7."""

    def configure(self):
        made = f"v * {self.factor}"
        lines = f'$abs({made}) % 3 = 0 ? [] : $abs({made}) % 3 = 1 ? [{{"n": {made}}}] : [{{"n": {made}}}, {{"n": 7}}]'
        mapping = {"id": "$.id", "day": "$.day", "v": {"expr": made, "type": "decimal(9,0)"}}
        mapping["lines"] = {"expr": lines, "mapping": {"n": {"path": "$.n", "type": "decimal(9,0)"}}}
        self.load, self.extra = self.load | {"children": {"c": "lines"}}, {"map": {"mapping": mapping}}
        super().configure()

    def children_of(self, table):
        return {(id, at + 1): n for id, _, v in table for at, n in enumerate([v, 7][: abs(v) % 3])}

    def stored(self):
        table, rows = super().stored(), self.site.rows("SELECT * FROM c") if self.site.has_table("c") else []
        assert {(id, at): int(n) for id, at, n in rows} == self.children_of(table), self.log
        return table

    def check_changes(self, counts, before):
        super().check_changes(counts.tables["t"], before)
        old, new, own = self.children_of(before), self.children_of(self.table), counts.tables["c"]
        updated = sum(old[key] != new[key] for key in old.keys() & new.keys())
        assert (own.inserted, own.updated, own.deleted) == (len(new.keys() - old), updated, len(old.keys() - new))

    def move_empty_the_table(self):
        if self.table:
            # A server drops no table that another refers to.
            self.site.execute(self.chance.choice(["DROP TABLE c", *["DELETE FROM c"] * (not self.site.server)]))
        super().move_empty_the_table()


class ChildrenOfDeliveries(HasChildren, laws.Deliveries):
    pass


@on_rotating_targets([HistoryOfDeliveries, HistoryOfSnapshots, ChildrenOfDeliveries])
def test_the_tables_are_what_the_model_says(site, history, seed, kill):
    history(site, random.Random(f"{history.__name__} {seed}")).play(kill)
