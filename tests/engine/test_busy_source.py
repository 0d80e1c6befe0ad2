"""A copy of related tables while someone is writing to the source."""

import random
import threading

import rowgate
from tests.databases.pipelines import on_servers

PARENT = {"a": "a", "b": "a", "c": "b"}  # the table that each one's `up` refers to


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
