"""The five laws for files, windows and appends, held against a plain model over random histories."""

import json
import os
import random
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import rowgate
from tests.engine import by_task
from tests.model import runs
from tests.model.seeds import every_move, on_rotating_targets

START, DAYS = datetime(2025, 3, 1), 3


class History:
    """A source, a config and a model of the table. Each method whose name begins with `move_` is one move."""

    load: dict

    def __init__(self, site, chance):
        self.site, self.project, self.chance = site, site.project, chance
        self.least, self.factor, self.params, self.extra = 0, 1, {}, {}
        self.table = Counter()  # of (id, day, made value)
        self.run_ids, self.log, self.clock = [], [], 0

    def play(self, kill):
        self.kill = kill
        for move in every_move(self, [self.move_run, self.move_write] * 4):
            self.log.append(move.__name__)
            move()
        self.move_run()

    def source(self):
        raise NotImplementedError

    def expected(self, options):
        """The table after this run, or the words of the error that it must end with."""
        raise NotImplementedError

    def options(self):
        return {}

    def good(self, rows):
        return [(id, day, value * self.factor) for id, day, value in rows if value >= self.least]

    def upserted(self, table, rows):
        return Counter(({row[0]: row for row in table} | {row[0]: row for row in self.good(rows)}).values())

    def run(self, **options):
        self.configure()
        expected, before = self.expected(options), self.table
        self.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", self.chance.choice(["2", "1000"]))
        self.run_ids.append(options.setdefault("run_id", f"run{len(self.run_ids)}"))
        self.log.append(options)
        counts = None
        try:
            if self.chance.random() < 0.25:
                start, end = (options[name].isoformat() if name in options else None for name in ("from_", "to"))
                by_task.load(by_task.stage(options["run_id"], start=start, end=end, full=options.get("full", False)))
            else:
                counts = rowgate.run(".", **options)
        except rowgate.RowgateError as error:
            assert isinstance(expected, str), (error, self.log)
            assert expected in str(error), self.log
        else:
            assert not isinstance(expected, str), (expected, self.log)
            self.table = expected
            self.committed(options)
        assert self.stored() == self.table, self.log
        if counts:
            assert counts.read == counts.loaded + counts.rejected + counts.skipped
            self.check_changes(counts, before)

    def check_changes(self, counts, before):
        assert counts.inserted - counts.deleted == self.table.total() - before.total(), self.log

    def committed(self, options):
        pass

    def open_rows(self):
        rows = json.loads(self.project.cli("rejects", "list", ".", "--json").stdout)
        return Counter((int(row["item"]["id"]), int(row["item"]["v"])) for row in rows)

    def configure(self):
        rules = {"id": "required|integer", "day": "required|string", "v": f"required|integer|min:{self.least}"}
        mapping = {"id": "$.id", "day": "$.day", "v": {"expr": f"v * {self.factor}", "type": "decimal(9,0)"}}
        config = {"schedule": "@daily", "params": self.params, "source": self.source(), "map": {"mapping": mapping}}
        config |= {"validate": {"rules": rules, "max_rejected": "100%"}}
        self.project.config(json.dumps(config | {"load": {"connection": "db", "table": "t"} | self.load} | self.extra))

    def stored(self):
        rows = self.site.rows("SELECT id, day, v FROM t") if self.site.has_table("t") else []
        return Counter((id, day, int(value)) for id, day, value in rows)

    def value(self):
        return self.chance.randint(-3, 9)

    def move_run(self):
        self.run(**self.options())

    def move_full(self):
        self.run(full=True)

    def move_clear_a_run(self):
        if self.run_ids:
            self.run(**self.options(), run_id=self.chance.choice(self.run_ids))

    def move_add_a_param(self):
        self.params = self.params | {f"p{len(self.params)}": 1}

    def move_edit_the_rules(self):
        self.least = self.chance.choice([-2, 0, 3])
        self.run(full=True)

    def move_edit_the_mapping(self):
        self.factor += 1
        self.move_run()

    def move_empty_the_table(self):
        if self.table:
            self.site.execute(self.chance.choice(["DELETE FROM t", "DROP TABLE t"]))
            self.table = Counter()
            self.emptied()

    def emptied(self):
        pass

    def move_kill(self):
        """The run that follows must give what it would have given alone, whether or not this one committed."""
        options = self.options()
        self.configure()
        if not isinstance(expected := self.expected(options), str):
            moment = self.chance.choice([runs.JUST_BEFORE_THE_COMMIT, runs.AFTER_THE_COMMIT])
            self.kill(moment, **{name: value.isoformat() for name, value in options.items()})
            if moment == runs.AFTER_THE_COMMIT:
                self.table = expected
                self.committed(options)
            assert self.stored() == self.table, self.log
        self.run(**options)


class OfQuery(History):
    query = "SELECT * FROM s"

    def __init__(self, site, chance):
        super().__init__(site, chance)
        self.rows = {}  # by id: its time and its value
        self.project.sql("CREATE TABLE s (id INTEGER PRIMARY KEY, at TEXT, day TEXT, v INTEGER)", "in.db")
        self.move_write()

    def source(self):
        return {"database": "in.db", "query": self.query}

    def time_of(self, id):
        return START + timedelta(hours=id * 7 % (24 * DAYS))

    def move_write(self):
        for id in self.chance.sample(range(14), 3):
            at, value = self.rows[id] = self.time_of(id), self.value()
            self.project.sql(f"REPLACE INTO s VALUES ({id}, '{at}', '{at.date()}', {value})", "in.db")

    def move_delete(self):
        if len(self.rows) > 1:
            del self.rows[id := self.chance.choice(list(self.rows))]
            self.project.sql(f"DELETE FROM s WHERE id = {id}", "in.db")

    def read(self, options):
        start, end = options.get("from_", datetime.min), options.get("to", datetime.max)
        return [(id, str(at.date()), value) for id, (at, value) in self.rows.items() if start <= at < end]

    def run(self, **options):
        """test_quarantine_edits.py holds this law to corrections as well."""
        is_committed = not isinstance(self.expected(options), str)
        super().run(**options)
        bad = Counter((id, value) for id, _, value in self.read(options) if value < self.least)
        if is_committed and self.load.get("mode") != "append":
            assert bad == self.open_rows() if options.get("full") else bad <= self.open_rows(), self.log

    def window(self):
        """Whole days, a day that has not ended, or days in which there is nothing."""
        start = START + timedelta(days=self.chance.randint(-1, DAYS - 1))
        return {"from_": start, "to": start + timedelta(days=self.chance.choice([0.5, 1, 1, 2]))}


class Replace(OfQuery):
    load = {"mode": "replace", "allow_empty": True}

    def expected(self, options):
        return Counter(self.good(self.read(options)))


class Windows(OfQuery):
    query = "SELECT * FROM s WHERE at >= :window_start AND at < :window_end"

    def options(self):
        return self.window()


class ReplaceDays(Windows):
    load = {"mode": "replace", "by": "day"}

    def expected(self, options):
        if "to" in options and options["to"].hour:
            options = options | {"to": options["to"] + timedelta(hours=12)}
        good = self.good(self.read(options))
        return Counter([*(row for row in self.table if row[1] not in {day for _, day, _ in good}), *good])


class AppendWindows(Windows):
    load = {"mode": "append"}

    def __init__(self, site, chance):
        self.added, self.windows = set(), []  # source rows; the windows that added any
        super().__init__(site, chance)

    def move_write(self):
        """Mostly late rows, and mended ones."""
        id = self.chance.choice(range(14))
        if id not in {row[0] for row in self.added} or self.chance.random() < 0.1:
            at, value = self.rows[id] = self.time_of(id), self.value()
            self.project.sql(f"REPLACE INTO s VALUES ({id}, '{at}', '{at.date()}', {value})", "in.db")

    def emptied(self):
        self.added, self.windows = set(), []

    def pieces(self, options):
        if "to" not in options:
            return [(datetime.min, datetime.max)]
        cuts = [options["from_"] + timedelta(days=n) for n in range(2)]
        return [(cut, min(cut + timedelta(days=1), options["to"])) for cut in cuts if cut < options["to"]]

    def expected(self, options):
        for start, end in self.pieces(options):
            rows = set(self.read({"from_": start, "to": end}))
            overlapping = [(a, b, added) for a, b, added in self.windows if a < end and start < b]
            if self.good(rows - self.added) and any(a < start or end < b for a, b, _ in overlapping):
                return "overlaps"
            if any(added - rows for a, b, added in overlapping if start <= a and b <= end):
                return "changed or been deleted"
        return self.table + Counter(self.good(set(self.read(options)) - self.added))

    def committed(self, options):
        for start, end in self.pieces(options):
            rows = self.read({"from_": start, "to": end})
            if new := {row for row in rows if row not in self.added and row[2] >= self.least}:
                self.added |= new
                self.windows.append((start, end, new))


class OfFiles(History):
    files_are = None

    def __init__(self, site, chance):
        super().__init__(site, chance)
        self.files, self.waiting = {}, []  # each file's rows; the files that hold a delivery that was not loaded
        self.move_write()

    def source(self):
        return {"file": "inbox/*.csv", "files": self.files_are}

    def save(self, name, rows):
        self.files[name], self.waiting = rows, [*(one for one in self.waiting if one != name), name]
        self.project.write(f"inbox/{name}", "id,day,v\n" + "".join(f"{id},{day},{v}\n" for id, day, v in rows))
        self.touch(name)

    def touch(self, name):
        self.clock += 1
        os.utime(f"inbox/{name}", (1e9 + self.clock,) * 2)

    def some_rows(self):
        return [(id, f"day{id % DAYS}", self.value()) for id in self.chance.sample(range(8), 3)]

    def move_write(self):
        self.save(f"{self.chance.random():.6f}.csv", self.some_rows())

    def loaded_file(self):
        return self.chance.choice([name for name in self.files if name not in self.waiting] or [None])

    def move_touch(self):
        if name := self.loaded_file():
            self.touch(name)

    def move_archive(self):
        if len(self.files) > 1 and (name := self.loaded_file()):
            Path(f"inbox/{name}").unlink()
            del self.files[name]

    def committed(self, options):
        self.waiting = []


class Deliveries(OfFiles):
    load = {"key": "id"}

    def __init__(self, site, chance):
        self.order, self.is_emptied = [], False  # each delivery that was loaded: its file and its rows
        super().__init__(site, chance)

    def move_send_again(self):
        name = self.chance.choice(list(self.files))
        if (rows := self.some_rows()) not in [rows for _, rows in self.order]:
            self.save(name, rows)

    def move_edit_the_rules(self):
        """A stricter rule must not let an older file's row back in."""
        self.move_run()
        self.least += 1
        self.run(full=True)

    move_edit_the_mapping = None  # the rows of a file that is gone would keep the old mapping

    def move_start_again_with_another_mapping(self):
        self.move_empty_the_table()
        self.factor += not self.table

    def emptied(self):
        present = [name for name, rows in self.order if self.files.get(name) is rows and name not in self.waiting]
        self.waiting, self.order = [*present, *self.waiting], []

    def expected(self, options):
        table = self.table
        for name in self.waiting:
            table = self.upserted(table, self.files[name])
        return table

    def committed(self, options):
        self.order += [(name, self.files[name]) for name in self.waiting]
        super().committed(options)


class DeliveriesOfGroups(Deliveries):
    load, files_are = {"mode": "replace", "by": "day"}, "deliveries"

    move_edit_the_rules = None  # the model does not know which groups a stricter rule empties

    def expected(self, options):
        table = self.table
        for good in (self.good(self.files[name]) for name in self.waiting):
            table = Counter([*(row for row in table.elements() if row[1] not in {day for _, day, _ in good}), *good])
        return table


class AppendFiles(OfFiles):
    load = {"mode": "append"}

    def __init__(self, site, chance):
        self.added = {}  # by file
        super().__init__(site, chance)

    def move_add_lines(self):
        name = self.chance.choice(list(self.files))
        self.save(name, [*self.files[name], *self.some_rows(), self.files[name][0]])

    def move_rename(self):
        if name := self.loaded_file():
            Path(f"inbox/{name}").rename(f"inbox/x{name}")
            self.files[f"x{name}"], self.added[f"x{name}"] = self.files.pop(name), self.added.pop(name)
            self.move_run()

    def move_edit_the_mapping(self):
        self.run(full=True)
        self.factor += 1

    def emptied(self):
        self.added, self.waiting = {}, list(self.files)

    def new_rows(self, name):
        rows = Counter(self.files[name]) - self.added.get(name, Counter())
        return [row for row in rows.elements() if row[2] >= self.least]

    def expected(self, options):
        return self.table + Counter(self.good(row for name in self.files for row in self.new_rows(name)))

    def committed(self, options):
        self.added = {name: self.added.get(name, Counter()) + Counter(self.new_rows(name)) for name in self.files}
        super().committed(options)


@on_rotating_targets([Replace, ReplaceDays, AppendWindows, Deliveries, DeliveriesOfGroups, AppendFiles])
def test_the_table_is_what_the_model_says(site, history, seed, kill):
    history(site, random.Random(f"{history.__name__} {seed}")).play(kill)
