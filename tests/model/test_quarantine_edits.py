"""source = table + quarantine, over random histories in which edits are made, withdrawn and outdated."""

import json
import random
from collections import Counter

import rowgate
from tests.engine import by_task
from tests.model import runs
from tests.model.seeds import every_move, on_rotating_targets


class History:
    """Each method whose name begins with `move_` is one move."""

    load = {"key": "id"}

    def __init__(self, site, chance):
        self.site, self.project, self.chance = site, site.project, chance
        self.rows, self.seen = {}, {}  # by id: the source's value, and the one that a run last read
        self.corrections, self.dismissed = {}, {}  # by id: (old, new), and old
        self.rewritten = set()  # the ids of rows in which a column that is not loaded has changed
        self.least, self.clock, self.log = 0, 0, []
        self.project.sql("CREATE TABLE s (id INTEGER PRIMARY KEY, at TEXT, v INTEGER)", "in.db")
        self.configure()
        self.move_write()
        self.move_run()

    def play(self, kill):
        self.kill = kill
        for move in every_move(self, [self.move_run, self.move_write, self.move_correct] * 3):
            self.log.append(move.__name__)
            move()
        self.move_run()

    def source(self):
        return {"database": "in.db", "query": "SELECT id, v FROM s"}

    def configure(self):
        rules = {"rules": {"id": "required|integer", "v": f"integer|min:{self.least}"}, "max_rejected": "100%"}
        load = {"connection": "db", "table": "t"} | self.load
        self.project.config(json.dumps({"source": self.source(), "validate": rules, "load": load}))

    def listed(self):
        rows = json.loads(self.project.cli("rejects", "list", ".", "--all", "--json").stdout)
        assert len({row["item"]["id"] for row in rows}) == len(rows), self.log
        return {int(row["item"]["id"]): row for row in rows}

    def stored(self):
        rows = self.site.rows("SELECT id, v FROM t")
        assert max(Counter(id for id, _ in rows).values(), default=1) == 1, self.log
        return dict(rows)

    def read(self):
        """What a run that commits makes of the edits."""
        self.seen = dict(self.rows)
        for id, value in self.rows.items():
            if self.corrections.get(id, (value,))[0] != value:
                del self.corrections[id]
            if self.dismissed.get(id, value) != value or id in self.rewritten:
                self.dismissed.pop(id, None)
        self.rewritten = set()

    def check(self, outcome=None):
        listed, stored = self.listed(), self.stored()
        out = {id: row for id, row in listed.items() if row["state"] != "corrected"}
        for id, value in self.seen.items():
            value = self.corrections.get(id, (value, value))[1]
            if id in self.dismissed:
                assert out.pop(id)["state"] == "dismissed", (id, self.log)
            elif id in out:
                row = out.pop(id)
                assert (int(row["item"]["v"]), row["state"]) == (value, "stale" if id in stored else "missing"), (
                    self.log
                )
                assert value < self.least, (id, self.log)
            else:
                assert stored.get(id) == value, (id, self.log)
        assert not out, self.log
        if outcome:
            assert outcome.open == sum(row["state"] in ("missing", "stale") for row in listed.values()), self.log
            assert outcome.read == outcome.loaded + outcome.rejected + outcome.skipped

    def move_write(self):
        for id in self.chance.sample(range(10), 3):
            self.write(id, self.chance.randint(-6, 6))

    def write(self, id, value):
        self.rows[id], self.clock = value, self.clock + 1
        self.project.sql(f"REPLACE INTO s VALUES ({id}, date('2020-01-01', '{self.clock} days'), {value})", "in.db")

    def move_run(self):
        self.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", self.chance.choice(["2", "1000"]))
        self.read()
        if self.chance.random() < 0.25:
            by_task.load(by_task.stage(f"run{len(self.log)}"))
            self.check()
        else:
            self.check(rowgate.run("."))

    def move_try_the_quarantine(self):
        self.check(rowgate.run(".", rejects=True))

    def move_loosen_the_rules(self):
        self.least -= 1
        self.configure()
        self.move_try_the_quarantine()

    def choose(self, *states):
        rows = [(id, row["id"]) for id, row in self.listed().items() if row["state"] in states]
        return self.chance.choice(rows or [(None, None)])

    def command(self, *arguments):
        self.log.append(arguments)
        assert self.project.cli("rejects", arguments[0], ".", *arguments[1:]).exit == 0, self.log

    def move_correct(self, states=("missing", "stale", "corrected")):
        id, name = self.choose(*states)
        if name:
            self.corrections[id] = self.seen[id], self.chance.randint(10, 99)
            self.command("fix", name, f"v={self.corrections[id][1]}")

    def move_withdraw(self):
        id, name = self.choose("corrected")
        if name and self.corrections.pop(id, None):
            self.command("fix", name, "--undo")

    def move_dismiss(self):
        id, name = self.choose("missing", "stale")
        if name:
            self.dismissed[id] = self.seen[id]
            self.command("dismiss", name)

    def move_reopen(self):
        id, name = self.choose("dismissed")
        if name:
            del self.dismissed[id]
            self.command("dismiss", name, "--undo")

    def move_kill(self):
        """Just before or just after the commit. Either way the list is true of the table."""
        moment = self.chance.choice([runs.JUST_BEFORE_THE_COMMIT, runs.AFTER_THE_COMMIT])
        before = self.listed(), self.stored()
        self.kill(moment)
        if moment == runs.JUST_BEFORE_THE_COMMIT:
            assert (self.listed(), self.stored()) == before, self.log
        else:
            self.read()
            self.check()


class Cursor(History):
    def source(self):
        return {"database": "in.db", "query": "SELECT * FROM s", "cursor": "at"}

    def write(self, id, value):
        super().write(id, value)
        self.rewritten.add(id)


class Deliveries(History):
    def source(self):
        return {"file": "inbox/*.csv"}

    def write(self, id, value):
        self.rows[id], self.clock = value, self.clock + 1
        self.project.write(f"inbox/{self.clock:04}.csv", f"id,v,delivery\n{id},{value},{self.clock}\n")
        self.rewritten.add(id)


class ReplaceByKey(History):
    load = {"mode": "replace", "key": "id", "allow_empty": True}

    def move_delete(self):
        if len(self.rows) > 1:
            del self.rows[id := self.chance.choice(list(self.rows))]
            self.project.sql(f"DELETE FROM s WHERE id = {id}", "in.db")


class Append(History):
    """The source only grows."""

    load = {"mode": "append"}

    def write(self, id, value):
        if id not in self.rows:
            super().write(id, value)

    def move_correct(self, states=("missing",)):
        super().move_correct(states)

    move_withdraw = None  # an append never changes a row that it has added


@on_rotating_targets([History, Cursor, Deliveries, ReplaceByKey, Append])
def test_every_source_row_is_in_the_table_or_in_quarantine(site, history, seed, kill):
    history(site, random.Random(f"{history.__name__} {seed}")).play(kill)
