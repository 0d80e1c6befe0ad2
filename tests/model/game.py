"""One history: things happen to the source, the config and the target, and each run is compared with the oracle."""

from contextlib import suppress

from rowgate.errors import StaleReadError
from tests.engine import by_task
from tests.model import runs
from tests.model.oracle import LOOKBACK, START, Oracle, Row

ROWS = 12  # of each source table, at the start of each move
BAD, GOOD = range(-3, 0), range(4, 9)  # under every rule that is played. The values between depend on the rule.
CORRECTED = 9


class Game:
    """Each method whose name begins with `move_` is one move, and ends with the target in step with the source."""

    def __init__(self, world, chance, kill):
        self.world, self.features, self.chance, self._kill = world, world.features, chance, kill
        self.oracle = Oracle(world.features)
        self.source = {table: {} for table in self.features.tables}
        self.clock, self.log = 0, []

    def moves(self):
        """Those that these features allow, in a random order."""
        features = self.features
        needs = {
            "move_commit_late": features.cursor,
            "move_backfill": features.cursor,
            "move_fail_a_backfill": features.cursor,
            "move_restore_a_backup": features.cursor,
            "move_change_a_row_unnoticed": features.cursor,
            "move_run_another_query": features.cursor and not features.related,
            "move_send_an_older_version": features.version,
            "move_delete_a_parent": features.related,
            "move_hold_a_table": features.related == "parent",
        }
        names = [name for name in dir(self) if name.startswith("move_") and needs.get(name, True)]
        return self.chance.sample(names, len(names))

    def begin(self):
        self.world.configure(self.oracle.least, self.oracle.factor)
        self.fill()
        self.run()

    def play(self, move):
        self.log.append(move)
        if self.fill():
            self.run()
        getattr(self, move)()

    # The moves.

    def move_write(self):
        for _ in range(5):
            self.write(table := self.any_table(), self.any_key(table), self.chance.randint(-2, 8))
        self.run()

    def move_break_and_mend_a_row(self):
        table = self.any_table()
        (key,) = self.loaded_keys(table, 1)
        self.write(table, key, self.chance.choice(BAD))
        self.run()
        self.run(full=self.chance.random() < 0.5)
        self.write(table, key)
        self.run()

    def move_delete(self):
        """One from the middle of the keys, and one that is in quarantine."""
        table = self.any_table()
        self.delete(table, self.loaded_keys(table, 1)[0])
        self.run()
        self.write(table, key := self.any_key(table), self.chance.choice(BAD))
        self.run()
        self.delete(table, key)
        self.run()

    def move_delete_a_parent(self):
        """Its child lets go of it far behind the cursor. Another child is rejected, so its last good copy holds on."""
        parent = self.features.parent
        first, second, child, rejected = self.loaded_keys(parent, 2, 2)
        self.write("item", child, up=first)
        self.write("item", rejected, up=second)
        self.pass_time(avoiding={first, second, child, rejected})
        self.run()
        self.delete(parent, first)
        self.run()
        self.write("item", rejected, self.chance.choice(BAD), up=None)
        self.delete(parent, second)
        self.run()

    def move_hold_a_table(self):
        """One table cannot be read for two runs. Meanwhile a new parent gains a child, and an old one is deleted."""
        parent, child, other = self.loaded_keys("owner", 1, 2)
        self.write("item", child, up=parent)
        self.run()
        held = self.any_table()
        self.world.configure(self.oracle.least, self.oracle.factor, unreadable=held)
        self.write("owner", ROWS)
        self.write("item", other, up=ROWS)
        self.run(held=held)
        self.delete("owner", parent)
        self.run(held=held, full=self.chance.random() < 0.5)
        self.world.configure(self.oracle.least, self.oracle.factor)
        self.run()
        self.delete("owner", ROWS)
        self.run()

    def move_restore_a_row(self):
        self.restore(1)

    def move_restore_many_rows(self):
        self.restore(6)

    def move_restore_a_backup(self):
        """Later changes are undone, cursor values and all. Then the source goes on from there."""
        self.loaded_keys("item", 1)
        backup, clock = dict(self.source["item"]), self.clock
        self.clock += 2 * LOOKBACK
        keys = self.chance.sample(list(backup), 3)
        for key in keys:
            self.write("item", key, self.chance.randint(-2, 8), up=backup[key].up, version=backup[key].version)
        self.run()
        for key in keys:
            self.save("item", backup[key])
        self.run()
        self.write("item", keys[0], seen=clock + 1)
        self.run()

    def move_change_a_row_unnoticed(self):
        """The change moves no cursor, so it waits for `full_every`."""
        (key,) = self.loaded_keys(table := self.any_table(), 1)
        self.pass_time(avoiding={key})
        self.run()
        self.change_unnoticed(table, key)
        self.run()
        self.world.configure(self.oracle.least, self.oracle.factor, full_every="0s")
        self.oracle.start_over()
        self.run()
        self.world.configure(self.oracle.least, self.oracle.factor)

    def move_run_another_query(self):
        """The other query reads the same rows. The cursor of the usual one must not be trusted afterwards."""
        (key,) = self.loaded_keys("item", 1)
        self.pass_time(avoiding={key})
        for stated in ({"query": f"SELECT * FROM item WHERE {self.clock} > 0"}, {}):
            self.change_unnoticed("item", key)
            self.world.configure(self.oracle.least, self.oracle.factor, **stated)
            self.oracle.start_over()
            self.run()

    def move_commit_late(self):
        """A row shows up behind the cursor, but within the lookback."""
        table = self.any_table()
        (key,) = self.loaded_keys(table, 1)
        self.pass_time(avoiding={key})
        self.run()
        self.write(table, key, seen=self.oracle.copies[table].cursor - self.chance.randrange(1, LOOKBACK))
        self.run()

    def move_load_late(self):
        """Rows are staged, and are loaded only after a run that read newer ones."""
        table = self.any_table()
        (key,) = self.loaded_keys(table, 1)
        older = self.write(table, key, up=None)
        cursors = {name: copy.cursor for name, copy in self.oracle.copies.items()}
        staged = runs.stage(python_step=self.features.python_step)
        self.write(table, key, up=None)
        self.pass_time(avoiding={key})
        self.run()
        with suppress(StaleReadError):
            by_task.load(staged)
            assert self.features.version or (self.features.cursor and self.features.mode == "upsert")
            for name, cursor in cursors.items():
                self.oracle.load_late(name, [older] if name == table else [], cursor)
        self.run()

    def move_send_an_older_version(self):
        table = self.any_table()
        (key,) = self.loaded_keys(table, 1)
        self.write(table, key, version=self.source[table][key].version - 5)
        self.run()
        self.write(table, key)
        self.run()

    def move_backfill(self):
        for _ in range(3):
            self.write(table := self.any_table(), self.any_key(table), self.chance.randint(-2, 8))
        self.run(window=(self.clock - self.chance.randint(20, 200), self.clock))
        self.run()

    def move_fail_a_backfill(self):
        """Its window stays a gap through a later run, until it is run again."""
        (key,) = self.loaded_keys(table := self.any_table(), 1)
        row = self.write(table, key, self.chance.choice(BAD), up=None)
        self.pass_time(avoiding={key})
        self.run()
        start, end = map(self.world.point, window := (row.seen, row.seen + 1))
        failed = self.world.project.run("--from", start, "--to", end, "--set", "source.min_rows=99")
        assert (failed.exit, len(failed.summary["gaps"])) == (1, 1)
        self.run()
        assert self.world.gaps() == failed.summary["gaps"]
        self.run(window=window)
        assert self.world.gaps() == []

    def move_correct(self):
        """The correction holds for every later reading, until the source changes that value."""
        table, id, row = self.rejected_row()
        self.world.command("fix", self.world.quarantine_id(table, id), f"value={CORRECTED}")
        self.oracle.copies[table].corrections[id] = row.value, CORRECTED
        self.run(rejects=not self.features.python_step and self.chance.random() < 0.5)
        self.write(table, row.key, row.value)
        self.run(full=self.chance.random() < 0.5)

    def move_dismiss(self):
        table, id, row = self.rejected_row()
        self.world.command("dismiss", self.world.quarantine_id(table, id))
        self.oracle.copies[table].dismissed[id] = row
        self.run(full=self.chance.random() < 0.5)

    def move_edit_the_rules(self):
        for least, full in ((3, True), (0, False)):
            self.write(table := self.any_table(), self.any_key(table), 1)
            self.oracle.least = least
            self.world.configure(least, self.oracle.factor)
            self.run(full=full)

    def move_edit_the_mapping(self):
        self.oracle.factor += 1
        self.oracle.start_over()
        self.world.configure(self.oracle.least, self.oracle.factor)
        self.run()

    def move_empty_the_target(self):
        self.world.empty_target()
        self.oracle.empty()
        self.run()

    def move_kill(self):
        """A killed run changes nothing, or everything."""
        table = self.any_table()
        changed, broken, deleted = self.loaded_keys(table, 3)
        self.write(table, changed)
        self.write(table, broken, self.chance.choice(BAD))
        self.delete(table, deleted)
        self._kill(self.chance.choice(runs.BEFORE_THE_COMMIT), python_step=self.features.python_step)
        self.check()
        self._kill(runs.AFTER_THE_COMMIT, python_step=self.features.python_step)
        self.oracle.run(self.source)
        self.run()

    # What the moves are made of.

    def write(self, table, key, value=None, **stated):
        """Inserts or updates a source row, which is good unless a value is given."""
        self.clock += 10
        parents = list(self.source[self.features.parent]) if table == "item" and self.features.related else []
        up = self.chance.choice([None, self.chance.choice(parents or [None])])
        row = Row(key, self.chance.choice(GOOD) if value is None else value, self.clock, self.clock, up)
        return self.save(table, row._replace(**stated))

    def change_unnoticed(self, table, key):
        row = self.source[table][key]
        self.save(table, row._replace(value=self.chance.choice([one for one in GOOD if one != row.value])))

    def save(self, table, row):
        self.log.append(f"  {table}: {row}")
        self.world.save(table, row, is_new=row.key not in self.source[table])
        self.source[table][row.key] = row
        return row

    def delete(self, table, key):
        """Its children let go of it as under ON DELETE SET NULL, which moves no cursor."""
        for child in list(self.source["item"].values()) if table == self.features.parent else ():
            if child.up == key:
                self.save("item", child._replace(up=None))
        self.log.append(f"  {table}: delete {key}")
        self.world.delete(table, key)
        return self.source[table].pop(key)

    def fill(self):
        """Gives the rows that it inserted."""
        missing = [(table, key) for table, rows in self.source.items() for key in range(ROWS) if key not in rows]
        return [self.write(table, key, self.chance.randint(-1, 8)) for table, key in missing]

    def pass_time(self, avoiding):
        """Moves each table's cursor on by more than the lookback."""
        self.clock += LOOKBACK + 5
        for table, rows in self.source.items():
            self.write(table, self.chance.choice([key for key in rows if key not in avoiding]), up=None)

    def restore(self, count):
        """Rows are deleted, and then come back from a backup with their old cursor values."""
        keys = self.loaded_keys("item", count)
        self.pass_time(avoiding=keys)
        self.run()
        rows = [self.source["item"][key] for key in keys]
        for key in keys:
            self.delete("item", key)
        self.run()
        for row in rows:
            self.save("item", row)
        self.run()

    def loaded_keys(self, table, count, of_item=0):
        """Keys from the middle whose rows it makes good, with no parent, and has loaded."""
        keys = self.chance.sample(range(1, ROWS - 1), count + of_item)
        self.clock = max(self.clock, START)
        for position, key in enumerate(keys):
            self.write(table if position < count else "item", key, up=None)
        self.run()
        return keys

    def rejected_row(self):
        table = self.any_table()
        row = self.write(table, self.any_key(table), -self.clock)  # a value that no earlier edit is about
        self.run()
        return table, self.oracle.id_of(row), row

    def any_table(self):
        return self.chance.choice(self.features.tables)

    def any_key(self, table):
        return self.chance.choice(list(self.source[table]))

    def run(self, *, window=None, held=None, **options):
        self.log.append(f"  run {window or ''} {options}")
        self.world.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", self.chance.choice(["5", "1000"]))
        bounds = dict(zip(("from_", "to"), map(self.world.point, window), strict=True)) if window else {}
        by_tasks = self.chance.random() < 0.25
        counts = runs.run(by_tasks=by_tasks, python_step=self.features.python_step, held=held, **bounds, **options)
        self.oracle.run(self.source, window=window, held=held, **options)
        assert counts.read == counts.loaded + counts.rejected + counts.skipped
        # A row loads once its parent has. Where the parent came out of quarantine, that may be one run later.
        if self.features.related and counts.recovered and self.actual() != self.expected():
            self.run(held=held)
            return
        self.check()
        assert counts.open == len(self.expected()["quarantine"])

    def check(self):
        assert self.actual() == self.expected()

    def actual(self):
        tables = {table: self._comparable(table, self.world.stored(table)) for table in self.features.tables}
        lines = self.world.stored_lines() if self.features.children else {}
        return tables | {"line": lines, "quarantine": self.world.open_rows()}

    def expected(self):
        spelled, tables, quarantine = self.world.spelled, {}, {}
        for table, copy in self.oracle.copies.items():
            rows = {spelled(key): self._as_stored(copy, key) for key in copy.versions}
            tables[table] = self._comparable(table, rows)
            for id, row in copy.open.items():
                quarantine[self.world.quarantine_id(table, id)] = self._shown_value(copy, id, row)
            quarantine |= {self.world.quarantine_id(table, [key]): "extra" for key in copy.extra}
        parents = map(self.oracle.copies["item"].current, self.oracle.copies["item"].versions)
        lines = {(spelled(row.key), at): n for row in parents for at, n in enumerate(row.lines, 1)}
        return tables | {"line": lines if self.features.children else {}, "quarantine": quarantine}

    def _as_stored(self, copy, key):
        """As World.stored gives them."""
        stored = []
        for position, (row, made) in enumerate(copy.versions[key], 1):
            stamp = row.value + 1000 if self.features.python_step else None
            is_ended = position < len(copy.versions[key]) or key in copy.ended
            stored.append((row.value, made, stamp, row.version, self.world.spelled(row.up), is_ended))
        return stored

    @staticmethod
    def _shown_value(copy, id, row):
        return copy.corrections.get(id, (None, row.value))[1]

    def _comparable(self, table, rows):
        """The docs leave open whether a marked row is unmarked when it comes back with a bad value."""
        waiting = {self.world.spelled(row.key) for row in self.oracle.copies[table].waiting.values()}
        is_open = waiting.__contains__ if self.features.deletes == "mark" else lambda _: False
        return {key: [one[:-1] for one in stored] if is_open(key) else stored for key, stored in rows.items()}
