"""Loads that take their rows while the source is still being read."""

import os
from random import Random

import pytest

from tests.databases.pipelines import Site, on, on_servers

FOLLOW = {"key": ["id"], "deletes": "follow"}


@pytest.mark.parametrize("load", ["deletes: follow", "mode: replace", "mode: history, deletes: follow"])
def test_the_second_of_two_first_deliveries_deletes_what_it_lacks(project, load):
    project.config(f"""
        source: {{file: inbox/*.csv, files: deliveries}}
        load: {{database: out.db, table: t, key: id, {load}}}
    """)
    for age, text in enumerate(["id,n\n1,1\n2,1\n", "id,n\n2,2\n3,1\n"]):
        os.utime(project.write(f"inbox/{age}.csv", text), (1e9 + age, 1e9 + age))
    assert project.run().exit == 0
    current = " WHERE valid_to IS NULL" * ("history" in load)
    assert project.rows(f"SELECT id, n FROM t{current} ORDER BY id") == [("2", "2"), ("3", "1")]


def test_a_new_row_takes_the_unique_value_of_one_that_is_gone(site: Site, monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    site.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, email VARCHAR(20) UNIQUE)")
    site.load([{"id": 1, "email": "a"}, {"id": 2, "email": "b"}], **FOLLOW)
    run = site.load([{"id": 3, "email": "b"}, {"id": 1, "email": "a"}], **FOLLOW)
    assert (run.counts, run.summary["deleted"]) == ((2, 2, 0), 1)
    assert site.rows("SELECT * FROM t ORDER BY id") == [(1, "a"), (3, "b")]


def test_new_rows_do_not_raise_the_share_that_may_be_deleted(site: Site):
    site.load([{"id": n} for n in range(10)], **FOLLOW)
    run = site.load([{"id": n} for n in range(5, 100)], **FOLLOW, max_deleted="20%")
    assert "5 of the 10 rows of t would be deleted" in run.error
    assert site.rows("SELECT count(*) FROM t") == [(10,)]


@on_servers
def test_a_source_that_breaks_off_leaves_no_new_table(site: Site):
    site.project.write("in.csv", b"id,text\n" + b"".join(b"%d,%s\n" % (n, b"x" * 999) for n in range(8000)) + b"\xff\n")
    run = site.run(source={"file": "in.csv"}, load={"connection": "db", "table": "t", "key": ["id"]})
    assert ("in.csv:8002: the text is not utf-8" in run.error, site.has_table("t")) == (True, False)


@on("sqlite")
@pytest.mark.parametrize("text", ["2026-07-01T08:00:00Z", "it's", "?1", "007", "é\n", ""])
def test_a_text_that_every_row_has_stays_that_text(site: Site, text):
    site.load([{"id": n, "same": text} for n in range(5)], key=["id"])
    assert site.rows("SELECT DISTINCT same FROM t") == [(text,)]


@pytest.mark.parametrize("seed", range(6))
def test_deletes_are_the_same_whether_the_keys_are_dense_or_sparse(site: Site, seed):
    random = Random(seed)
    first, kept = random.choice([1, -40, 2**63 - 100]), random.choice([0.97, 0.5])
    site.load([{"id": first + n} for n in range(100)], **FOLLOW)
    ids = [first + n for n in range(2, 97) if random.random() < kept]
    run = site.load([{"id": n} for n in random.sample(ids, len(ids))], **FOLLOW)
    assert run.summary["deleted"] == 100 - len(ids)
    assert site.rows("SELECT id FROM t ORDER BY id") == [(n,) for n in ids]


@pytest.mark.parametrize(("ids", "repeats"), [("1 2 3 4 5", 0), ("1 2 2 3 4", 1), ("1 2 3 4 1 5 2", 2), ("4 4", 1)])
def test_a_repeated_key_is_noticed_also_after_many_that_rise(project, monkeypatch, ids, repeats):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "2")
    project.write("in.csv", "\n".join(["id", *ids.split()]))
    project.config("""
        source: {file: in.csv}
        validate: {rules: {id: integer}}
        load: {database: out.db, table: t, key: id}
    """)
    assert [note.split()[0] for note in project.run().summary["notes"]] == [str(repeats)] * bool(repeats)


@on("postgres")
def test_a_time_that_many_new_rows_share_is_loaded_and_leaves_no_default(site: Site):
    site.project.write("in.csv", "id\n" + "\n".join(map(str, range(9000))))
    mapping = {"id": "$.id", "at": {"expr": "utc()"}}
    run = site.run(
        source={"file": "in.csv"}, map={"mapping": mapping}, load={"connection": "db", "table": "t", **FOLLOW}
    )
    assert run.counts == (9000, 9000, 0)
    assert site.rows("SELECT count(at), count(DISTINCT at), pg_typeof(max(at))::text FROM t") == [
        (9000, 1, "timestamp with time zone")
    ]
    site.execute("INSERT INTO t (id) VALUES ('other')")
    assert site.rows("SELECT at FROM t WHERE id = 'other'") == [(None,)]
