"""Random histories of related tables, held against a plain model. ROWGATE_TEST_SEEDS=100-400 runs more of them."""

import random
import threading

import pytest

import rowgate
from tests.databases.pipelines import on, on_servers
from tests.engine import by_task
from tests.engine.test_laws import FIRST, LAST

PARENT = {"a": "a", "b": "a", "c": "b"}  # the table that each one's `up` refers to
MOVES = 8


def create(copy):
    columns = "id INT PRIMARY KEY, up INT, v INT, seen INT, FOREIGN KEY (up) REFERENCES {} (id)"
    copy.change(*(f"CREATE TABLE {name} ({columns.format(parent)})" for name, parent in PARENT.items()))


class Source:
    def __init__(self, copy, chance):
        self.copy, self.chance, self.clock = copy, chance, 0
        self.rows = {}  # (table, id): (up, v)

    def write(self):
        table, id, self.clock = self.chance.choice("aabc"), self.chance.randint(1, 6), self.clock + 1
        up = self.chance.choice([None, *(other for name, other in self.rows if name == PARENT[table])])
        values = {"up": "NULL" if up is None else up, "v": (v := self.chance.randint(-2, 9)), "seen": self.clock}
        if (table, id) in self.rows:
            self.copy.change(f"UPDATE {table} SET {', '.join(f'{k} = {n}' for k, n in values.items())} WHERE id = {id}")
        else:
            self.copy.change(f"INSERT INTO {table} VALUES ({id}, {', '.join(map(str, values.values()))})")
        self.rows[table, id] = up, v

    def delete(self):
        """As ON DELETE SET NULL does it, which moves no cursor."""
        if self.rows:
            table, id = self.chance.choice(list(self.rows))
            children = [name for name, parent in PARENT.items() if parent == table]
            self.copy.change(
                *(f"UPDATE {name} SET up = NULL WHERE up = {id}" for name in children),
                f"DELETE FROM {table} WHERE id = {id}",
            )
            del self.rows[table, id]
            self.rows = {
                key: (None if key[0] in children and up == id else up, v) for key, (up, v) in self.rows.items()
            }


def stored(copy):
    return {(name, id): (up, v) for name in PARENT for id, up, v in copy.site.rows(f"SELECT id, up, v FROM {name}")}


def parent_of(key, row):
    return None if row[0] is None else (PARENT[key[0]], row[0])


def after_a_whole_reading(before, source):
    loading = {key: row for key, row in source.items() if row[1] >= 0}
    while orphans := [key for key, row in loading.items() if parent_of(key, row) not in {None, *loading, *before}]:
        del loading[orphans[0]]
    rows, staying = before | loading, source.keys() & (before | loading).keys()
    while held := {parent_of(key, rows[key]) for key in staying} - {None, *staying}:
        staying |= held
    return {key: rows[key] for key in staying}


@pytest.mark.slow
@on("sqlite", "mysql", "postgres")
@pytest.mark.parametrize("cursor", [None, "seen"])
@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST)))
def test_the_copy_is_what_the_model_says(copy, cursor, seed, monkeypatch):
    chance = random.Random(f"{copy.site.kind} {cursor} {seed}")
    source, before = Source(copy, chance), {}
    create(copy)
    copy.configure({"cursor": cursor, "lookback": cursor and 0}, validate={"rules": {"v": "integer|min:0"}})
    for _ in range(MOVES):
        for move in chance.choices([source.write, source.delete], [4, 1], k=6):
            move()
        monkeypatch.setenv("ROWGATE_BATCH_ROWS", chance.choice(["2", "1000"]))
        is_full = not cursor or chance.random() < 0.2
        if chance.random() < 0.25:
            by_task.load(by_task.stage(full=is_full))
        else:
            counts = rowgate.run(".", full=is_full)
            assert counts.inserted - counts.deleted == len(stored(copy)) - len(before)
        now = stored(copy)
        assert all(parent_of(key, row) in {None, *now} for key, row in now.items())
        if is_full:
            assert now == after_a_whole_reading(before, source.rows)
        assert copy.verify() == {}
        before = now


@on_servers
def test_under_a_busy_writer_no_copy_has_an_orphan_and_one_more_run_catches_up(copy):
    create(copy)
    copy.configure()
    source, has_stopped = Source(copy, random.Random(1)), threading.Event()

    def keep_writing():
        while not has_stopped.is_set():
            source.chance.choice([source.write, source.write, source.delete])()

    (writer := threading.Thread(target=keep_writing)).start()
    try:
        assert [rowgate.run(".").rejected for _ in range(4)] == [0] * 4
    finally:
        has_stopped.set()
        writer.join()
    rowgate.run(".")
    assert (stored(copy), copy.verify()) == (source.rows, {})
