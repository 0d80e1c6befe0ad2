"""A keyed load writes only the rows that differ, and counts what it changed."""

import random

import pytest

from tests.databases.pipelines import Site, on

TRIGGERS = {
    "sqlite": ["CREATE TRIGGER logged AFTER UPDATE ON t BEGIN INSERT INTO log VALUES (new.id); END"],
    "mysql": ["CREATE TRIGGER logged AFTER UPDATE ON t FOR EACH ROW INSERT INTO log VALUES (new.id)"],
    "postgres": [
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN INSERT INTO log VALUES (new.id); RETURN new; END'",
        "CREATE TRIGGER logged AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note()",
    ],
}


def changes(run):
    assert run.error is None
    return run.summary["inserted"], run.summary["updated"], run.summary["deleted"]


def watch(site: Site, columns: str) -> None:
    site.execute(f"CREATE TABLE t (id INT PRIMARY KEY, {columns})", "CREATE TABLE log (id INT)")
    site.execute(*TRIGGERS[site.kind.replace("mariadb", "mysql")])


@pytest.mark.parametrize("mode", ["upsert", "replace"])
def test_only_rows_that_differ_are_written_and_touched(site: Site, mode):
    watch(site, "v VARCHAR(9), seen VARCHAR(9)")
    rows = [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}, {"id": 3, "v": None}, {"id": 4, "v": "d"}]
    settings = {"key": "id", "touch": "seen", "mode": mode}
    assert changes(site.load([row | {"seen": "mon"} for row in rows], **settings)) == (4, 0, 0)
    rows[1]["v"], rows[3]["id"] = "B", 5
    assert changes(site.load([row | {"seen": "tue"} for row in rows], **settings)) == (1, 1, mode == "replace")
    assert site.rows("SELECT id FROM log") == [(2,)]
    assert site.rows("SELECT id FROM t WHERE seen = 'tue' ORDER BY id") == [(2,), (5,)]


def test_a_rerun_repairs_a_row_that_was_edited_by_hand(site: Site):
    rows = [{"id": n, "v": "a"} for n in range(3)]
    site.load(rows, key="id")
    site.execute("UPDATE t SET v = 'a ' WHERE id = 1", "DELETE FROM t WHERE id = 2")
    assert changes(site.load(rows, key="id")) == (1, 1, 0)
    assert changes(site.load(rows, key="id")) == (0, 0, 0)
    assert site.rows("SELECT v FROM t") == [("a",)] * 3


def test_another_spelling_of_a_stored_value_is_no_change(site: Site):
    time, document = {"postgres": ("timestamp", "jsonb"), "sqlite": ("TEXT", "TEXT")}.get(
        site.kind, ("DATETIME", "JSON")
    )
    watch(site, f"price DECIMAL(9,2), ratio DOUBLE PRECISION, at {time}, doc {document}")
    row = {"id": 1, "price": "1.5", "ratio": 0.1, "at": "2026-07-01 08:00", "doc": {"long": 1, "b": [2.5]}}
    site.load([row], key="id", config={})
    assert changes(site.load([row | {"price": "1.50", "ratio": "0.10"}], key="id", config={})) == (0, 0, 0)
    assert site.rows("SELECT id FROM log") == []


def test_a_repeated_key_gets_one_note_and_counts_by_its_last_row(site: Site):
    site.load([{"id": 1, "v": "a"}], key="id")
    run = site.load([{"id": 1, "v": "b"}, {"id": 2, "v": "x"}, {"id": 1, "v": "a"}, {"id": 2, "v": "y"}], key="id")
    assert changes(run) == (1, 0, 0)
    assert [note[:26] for note in run.summary["notes"]] == ["2 rows repeat the key (id)"]
    assert site.rows("SELECT v FROM t ORDER BY id") == [("a",), ("y",)]


def test_replace_lets_rows_swap_a_unique_value_and_keeps_one_that_is_refused(site: Site):
    site.execute("CREATE TABLE t (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, n INT CHECK (n > 0), own INT)")
    site.execute("INSERT INTO t VALUES (1, 'a', 1, 7), (2, 'b', 1, 7), (3, 'c', 1, 7), (4, 'd', 1, 7)")
    given = [(1, "b", 1), (2, "a", 1), (3, "x", 0), (5, "d", 1)]
    run = site.load(
        [dict(zip(("id", "code", "n"), row, strict=True)) for row in given],
        "--set=validate.max_rejected=1",
        key="id",
        mode="replace",
    )
    assert changes(run) == (1, 2, 1)
    assert site.rows("SELECT id, code FROM t ORDER BY id") == [(1, "b"), (2, "a"), (3, "c"), (5, "d")]
    assert site.rows("SELECT own FROM t WHERE id = 3") == [(7,)]


@on("sqlite")
def test_other_modes_count_too_but_for_your_own_statement(site: Site):
    assert changes(site.load([{"n": 1}, {"n": 1}], mode="append")) == (2, 0, 0)
    assert changes(site.load([{"n": 2}], mode="replace")) == (1, 0, 2)
    assert changes(site.load([{"n": 3}], "--again", query="INSERT INTO t VALUES (:n)")) == (None, None, None)


@pytest.mark.parametrize("seed", range(4))
def test_the_counts_are_the_difference_between_the_table_before_and_after(site: Site, seed):
    chance, table = random.Random(seed), {}
    site.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", chance.choice(["5", "100"]))
    keys = chance.choice([range(12), range(0, 12000, 1000), "abcdeABC"]) if seed else ["a", "a ", "A", "é"]
    for _ in range(4):
        mode, rows = (
            chance.choice(["upsert", "replace"]),
            [(chance.choice(keys), chance.choice("xy")) for _ in range(9)],
        )
        before, table = table, (table if mode == "upsert" else {}) | dict(rows)
        run = site.load([{"id": key, "v": value} for key, value in rows], key="id", mode=mode)
        updated = sum(before.get(key, value) != value for key, value in table.items())
        assert changes(run) == (len(table.keys() - before), updated, len(before.keys() - table))
        assert dict(site.rows("SELECT id, v FROM t")) == table
