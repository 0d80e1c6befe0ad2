"""`mode: history`, on every database."""

import json
import os
import random
from datetime import UTC, datetime

import pytest

from tests.databases.pipelines import fields, on, on_postgres, on_servers

RULES = {"sku": "required|string", "price": "integer|min:0"}


@pytest.fixture
def load(site):
    """Loads one delivery of CSV lines."""

    def run(*lines, header="sku,price", rules=RULES, args=(), steps=None, **load):
        site.project.write("in.csv", "\n".join([header, *lines, ""]))
        load = {"connection": "db", "table": "t", "key": "sku", "mode": "history"} | load
        validate = {"rules": rules, "max_rejected": "100%"}
        return site.run(*args, source={"file": "in.csv"}, validate=validate, load=load, **steps or {})

    return run


def changes(run):
    assert run.exit == 0, run.stdout + run.stderr
    return tuple(run.summary[name] for name in ("inserted", "updated", "deleted"))


def versions(site, columns="sku, price"):
    """With whether each is current."""
    rows = site.rows(f"SELECT {columns}, valid_to IS NULL FROM t ORDER BY sku, valid_from")
    return [(*row, bool(is_current)) for *row, is_current in rows]


def spans(site):
    return site.rows("SELECT valid_from, valid_to FROM t ORDER BY sku, valid_from")


def test_a_change_is_a_new_version_and_a_rerun_is_none(site, load):
    started = datetime.now(UTC)
    assert changes(load("A,1", "B,5")) == (2, 0, 0)
    assert changes(load("A,2", "B,5", "C,")) == (2, 1, 0)
    assert changes(load("A,2", "B,5", "C,", args=["--full"])) == (0, 0, 0)
    assert changes(load("A,1", "B,-1")) == (1, 1, 0)
    assert versions(site) == [("A", 1, False), ("A", 2, False), ("A", 1, True), ("B", 5, True), ("C", None, True)]
    (first, end), (second, _), *_ = spans(site)
    assert first < end == second
    first = datetime.fromisoformat(str(first))
    assert started <= first.replace(tzinfo=first.tzinfo or UTC) <= datetime.now(UTC)


@pytest.mark.parametrize("size", ["1", "1000"])
def test_the_last_row_of_a_key_is_the_deliverys_version(site, load, monkeypatch, size):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", size)
    lines = ("A,1", "B,7", "A,2", "A,3", "A,-1")
    assert changes(run := load(*lines)) == (2, 0, 0)
    assert "2 rows repeat the key (sku)" in run.summary["notes"][0]
    assert changes(load(*lines)) == (0, 0, 0)
    assert versions(site) == [("A", 3, True), ("B", 7, True)]


def test_kept_touched_and_volatile_fields_are_not_compared(site, load):
    mapping = {"id": {"expr": "uuid()"}, "at": {"expr": "$millis()", "type": "string"}}
    options = {
        "header": "sku,price,first,by_whom",
        "rules": RULES | {"first": "string", "by_whom": "string"},
        "steps": {"map": {"mapping": mapping, "others": "pass"}},
        "keep": "first",
        "touch": "by_whom",
    }
    load("A,1,a,x", **options)
    assert changes(load("A,1,b,y", **options)) == (0, 0, 0)
    load("A,2,c,z", **options)
    assert versions(site, "price, first, by_whom") == [(1, "a", "x", False), (2, "a", "z", True)]
    assert len(set(site.rows("SELECT id FROM t"))) == 2


def test_a_column_that_no_longer_comes_is_handed_on(site, load):
    load("A,1,red", header="sku,price,colour", rules=RULES | {"colour": "string"})
    assert changes(load("A,1")) == (0, 0, 0)
    load("A,2", "B,3")
    assert versions(site, "price, colour") == [(1, "red", False), (2, "red", True), (3, None, True)]


def test_a_vanished_key_is_closed_and_may_return(site, load):
    load("A,1", "B,5", "C,6", deletes="follow")
    assert changes(load("A,1", "C,-1", deletes="follow")) == (0, 0, 1)
    assert changes(load("A,1", "C,6", deletes="follow")) == (0, 0, 0)
    assert changes(load("A,1", "B,5", "C,6", deletes="follow")) == (1, 0, 0)
    assert versions(site) == [("A", 1, True), ("B", 5, False), ("B", 5, True), ("C", 6, True)]
    _, (start, gone), (back, _), _ = spans(site)
    assert start < gone < back

    assert "max_deleted" in load("A,1", deletes="follow", max_deleted=1).error
    assert "allow_empty" in load(deletes="follow").error
    assert changes(load(deletes="follow", allow_empty=True)) == (0, 0, 3)


@pytest.mark.parametrize("deletes", [None, "follow"])
def test_deliveries_in_one_run_are_versions_and_reading_them_again_adds_none(site, deletes):
    for number, lines in enumerate(["A,1\nB,1", "A,2", "A,1\nC,1"]):
        os.utime(site.project.write(f"inbox/{number}.csv", f"sku,price\n{lines}\n"), (1e9 + number,) * 2)
    load = {"connection": "db", "table": "t", "key": "sku", "mode": "history", "deletes": deletes}
    config = {"source": {"file": "inbox/*.csv", "files": "deliveries"}, "validate": {"rules": RULES}, "load": load}
    assert changes(site.run(**config))[0] == 5
    assert changes(site.run("--full", **config)) == (0, 0, 0)
    assert changes(site.run("--file", "inbox/0.csv", **config)) == (0, 0, 0)
    site.project.folder.joinpath("inbox/2.csv").unlink()
    assert changes(site.run("--full", **config)) == (0, 0, 0)
    assert versions(site) == [("A", 1, False), ("A", 2, False), ("A", 1, True), ("B", 1, not deletes), ("C", 1, True)]


VERSIONED = {"header": "sku,price,v", "rules": RULES | {"v": "integer"}, "version": "v"}


def test_versions_may_come_in_any_order(site, load, monkeypatch):
    chance, big = random.Random(site.kind), 2**60
    rows = [(sku, chance.randint(0, 1), big + v) for sku in "AB" for v in range(0, 20, 2)]
    for part in (shuffled := chance.sample(rows, len(rows)))[:7], shuffled[5:9], shuffled[9:]:
        monkeypatch.setenv("ROWGATE_BATCH_ROWS", chance.choice(["3", "1000"]))
        changes(load(*(",".join(map(str, row)) for row in part), **VERSIONED))
    expected = [(*row, row[2], row[2] + 2 if row[2] < big + 18 else None) for row in rows]
    assert site.rows("SELECT sku, price, v, valid_from, valid_to FROM t ORDER BY sku, v") == expected
    assert changes(run := load(*(",".join(map(str, row)) for row in rows), **VERSIONED)) == (0, 0, 0)
    assert not run.summary["notes"]


def test_a_version_that_comes_again_is_mended_and_needs_a_value(site, load):
    load("A,1,1", "A,2,2", **VERSIONED)
    assert changes(run := load("A,9,1", "A,3,", **VERSIONED)) == (0, 1, 0)
    assert fields(run) == {2: ["v"]}
    assert site.rows("SELECT price, valid_from, valid_to FROM t ORDER BY v") == [(9, 1, 2), (2, 2, None)]


def test_times_are_versions_in_any_spelling(site, load):
    options = VERSIONED | {"rules": RULES | {"v": "string"}, "deletes": "follow"}
    load("A,1,2026-01-01T12:00:00Z", "A,2,2026-01-01T13:00:00+02:00", "B,1,2026-01-01", **options)
    assert changes(load("A,1,2026-01-01T14:00:00+02:00", **options)) == (0, 0, 1)
    assert {(sku, price): is_current for sku, price, is_current in versions(site)} == {
        ("A", 2): False,
        ("A", 1): True,
        ("B", 1): False,
    }


def test_a_closed_version_reopens_or_leaves_a_gap(site, load):
    options = VERSIONED | {"deletes": "follow"}
    load("A,1,10", "B,1,10", "C,1,10", **options)
    assert changes(load("C,1,10", **options)) == (0, 0, 2)
    assert changes(load("A,1,10", "B,2,20", "C,1,10", **options)) == (1, 1, 0)
    assert spans(site) == [(10, None), (10, 11), (20, None), (10, None)]


@on("sqlite")
def test_a_rejected_version_behind_the_cursor_stays_open(site):
    rows = "('A', 1, '2026-01-01'), ('A', -1, '2026-02-01'), ('A', 3, '2026-06-01'), ('B', 1, '2026-01-01')"
    site.project.sql(f"CREATE TABLE s (sku TEXT, price INTEGER, at TEXT); INSERT INTO s VALUES {rows}", "in.db")
    config = {
        "source": {"database": "in.db", "query": "SELECT * FROM s", "cursor": "at"},
        "validate": {"rules": RULES, "others": "pass"},
        "load": {
            "connection": "db",
            "table": "t",
            "key": "sku",
            "mode": "history",
            "version": "at",
            "deletes": "follow",
        },
    }
    assert site.run(**config).summary["open"] == 1
    site.project.sql("DELETE FROM s WHERE sku = 'B'", "in.db")
    assert (changes(run := site.run(**config)), run.summary["open"]) == ((0, 0, 1), 1)
    assert versions(site) == [("A", 1, False), ("A", 3, True), ("B", 1, False)]


def own_table(site, columns, *statements):
    time = {"sqlite": "TEXT", "postgres": "timestamp(0)"}.get(site.kind, "DATETIME")
    site.execute(
        f"CREATE TABLE t ({columns}, valid_from {time} NOT NULL, valid_to {time}, UNIQUE (sku, valid_from))",
        *statements,
    )


def test_a_refused_version_leaves_the_last_one_current(site, load):
    one_current = ["CREATE UNIQUE INDEX one ON t (sku) WHERE valid_to IS NULL"] * (site.kind in ("sqlite", "postgres"))
    own_table(site, "sku VARCHAR(9), price INT NOT NULL CHECK (price < 100)", *one_current)
    load("A,1", "B,1")
    assert changes(run := load("A,100", "B,2")) == (1, 1, 0)
    assert run.counts == (2, 1, 1)
    assert changes(load("A,1", "B,3")) == (1, 1, 0)  # within the second, which is all that the column can tell
    assert versions(site) == [("A", 1, True), ("B", 1, False), ("B", 2, False), ("B", 3, True)]


@on("sqlite", "mysql", "mariadb")
def test_a_key_that_the_table_takes_for_another_is_rejected(site, load):
    own_table(site, f"sku VARCHAR(9) {'COLLATE NOCASE' * (site.kind == 'sqlite')}, price INT")
    load("Ab,1")
    assert fields(load("x,1", "aB,2", "y,1")) == {2: ["sku"]}
    assert versions(site) == [("Ab", 1, True), ("x", 1, True), ("y", 1, True)]


@on_postgres
def test_a_value_that_the_database_respells_is_no_change(site, load):
    own_table(site, "sku uuid, price interval")
    line, rules = "ABCDEF00-0000-0000-0000-000000000000,60 minutes", {"sku": "string", "price": "string"}
    assert changes(load(line, rules=rules)) == (1, 0, 0)
    assert changes(load(line, rules=rules)) == (0, 0, 0)
    assert changes(load(line.replace("60", "61"), rules=rules)) == (1, 1, 0)


@on_servers
def test_every_type_reads_back_as_no_change(site):
    record = {"sku": 1, "d": "1.50", "f": 0.1, "b": True, "day": "2026-01-31", "o": {"z": 1, "a": [1.0]}, "s": "é "}
    kinds = {"d": "decimal(9,2)", "f": "number", "b": "boolean", "day": "string", "o": "object", "s": "string"}
    mapping = {name: {"path": f"$.{name}", "type": type} for name, type in (kinds | {"sku": "number"}).items()}
    for expected in (1, 0, 0), (0, 0, 0):
        assert changes(site.load([record], config={"map": {"mapping": mapping}}, key="sku", mode="history")) == expected


@on("sqlite", "postgres")
def test_tables_and_fields_that_cannot_have_a_history(site, load):
    assert (
        '"Valid_To" itself' in load("A,x", header="sku,Valid_To", rules={"sku": "string", "Valid_To": "string"}).error
    )
    load("A,1", mode="upsert")
    assert "one row for each key" in load("A,2").error


@pytest.mark.parametrize(
    ("load", "problem"),
    [
        ({"key": None}, "Give a `key`"),
        ({"deletes": "mark"}, "`deletes: follow`"),
        ({"version": "id"}, "Take it out of `key`"),
        ({"children": {"lines": "lines"}}, "`children` have no history"),
    ],
)
def test_mistakes_in_the_config(project, load, problem):
    load = {"database": "out.db", "table": "t", "key": "id", "mode": "history"} | load
    project.config(json.dumps({"source": {"file": "in.csv"}, "load": load}))
    result = project.cli("check", ".")
    assert result.exit
    assert problem in " ".join((result.stdout + result.stderr).split())
