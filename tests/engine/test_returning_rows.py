"""Deletes beside a Python step, and marked rows whose key comes again."""

import json

import polars as pl
import pytest

from tests.databases.pipelines import on
from tests.engine import by_task

on_sqlite = on("sqlite")


@pytest.fixture
def table(copy):
    copy.change(
        "CREATE TABLE s (id INT, v INT, n INT, seen INT)",
        "INSERT INTO s VALUES (1, 5, 1, 1), (2, 5, 1, 2), (3, 5, 1, 9)",
    )
    return copy


def configure(copy, cursor="seen", **load):
    source = {"connection": "src", "query": "SELECT * FROM s"} | ({"cursor": cursor, "lookback": 0} if cursor else {})
    load = {"connection": "db", "table": "t", "key": "id"} | load
    rules = {"rules": {"n": "integer|min:0"}, "others": "pass", "max_rejected": "100%"}
    copy.site.project.config(json.dumps({"source": source, "validate": rules, "load": load}))


def run_with_step(new_id, **request):
    by_task.load(by_task.through_python(by_task.stage(**request), lambda rows: rows.with_columns(id=new_id)))


@on_sqlite
def test_a_cursor_run_deletes_nothing_if_a_step_has_changed_any_key(table):
    """Only the first run sees the step change a key."""
    changed = pl.when(pl.col("id") < 3).then(pl.col("id") + 100).otherwise("id")
    configure(table, deletes="follow")
    run_with_step(changed)
    table.change("DELETE FROM s WHERE id = 1")
    for _ in range(2):
        run_with_step(changed)
        assert table.ids("t") == [3, 101, 102]
    assert any("A full run deletes" in path.read_text() for path in table.site.project.folder.rglob("summary.json"))
    run_with_step(changed, full=True)
    assert table.ids("t") == [3, 102]


@on_sqlite
def test_a_cursor_run_deletes_beside_a_step_that_leaves_the_keys_alone(table):
    configure(table, deletes="follow")
    run_with_step(pl.col("id"))
    table.change("DELETE FROM s WHERE id = 1")
    run_with_step(pl.col("id"))
    assert table.ids("t") == [2, 3]


@on_sqlite
@pytest.mark.parametrize("load", [{"deletes": "follow"}, {"mode": "replace"}], ids=str)
def test_a_rejected_row_keeps_its_copy_under_the_key_that_a_step_gave_it(table, load):
    configure(table, None, **load)
    run_with_step(pl.col("id") + 100)
    table.change("UPDATE s SET n = -1 WHERE id = 1", "DELETE FROM s WHERE id = 2")
    run_with_step(pl.col("id") + 100)
    assert table.ids("t") == [101, 102, 103]
    table.change("UPDATE s SET n = 1")
    run_with_step(pl.col("id") + 100)
    assert table.ids("t") == [101, 103]


def first_row(table):
    return table.site.rows("SELECT v, n FROM t WHERE id = 1 AND _deleted_at IS NULL")


def mark_the_first_row(table, **load):
    configure(table, deletes="mark", **load)
    table.run()
    table.change("DELETE FROM s WHERE id = 1")
    assert table.run().summary["deleted"] == 1


@pytest.mark.parametrize(("seen", "flags"), [(10, ()), (0, ()), (0, ("--full",))], ids=str)
def test_a_key_that_is_made_anew_at_a_lower_version_replaces_the_marked_row(table, seen, flags):
    mark_the_first_row(table, version="v")
    table.change(f"INSERT INTO s VALUES (1, 1, 7, {seen})", "UPDATE s SET v = 4, n = 8, seen = 10 WHERE id = 2")
    assert (table.run(*flags).summary["updated"], first_row(table)) == (1, [(1, 7)])
    assert table.site.rows("SELECT v, n FROM t WHERE id = 2") == [(5, 1)]


@on_sqlite
def test_a_key_that_is_made_anew_with_a_bad_value_waits_in_quarantine(table):
    mark_the_first_row(table, version="v")
    table.change("INSERT INTO s VALUES (1, 1, -7, 10)")
    assert (table.run().summary["open"], first_row(table)) == (1, [])
    table.site.project.cli("rejects", "fix", ".", "1", "n=7")
    assert (table.run("--rejects").summary["open"], first_row(table)) == (0, [(1, 7)])


@on_sqlite
def test_a_key_that_is_made_anew_has_only_its_own_children(site):
    load = {"connection": "db", "table": "t", "key": "id", "version": "v", "deletes": "mark", "children": {"c": "tags"}}
    other = {"id": 2, "v": 1, "tags": []}
    for records in (
        [{"id": 1, "v": 5, "tags": ["old", "older"]}, other],
        [other],
        [{"id": 1, "v": 1, "tags": ["new"]}],
    ):
        site.project.write("in.json", json.dumps(records))
        assert site.run(source={"file": "in.json"}, load=load).exit == 0
    assert site.rows("SELECT value FROM c") == [("new",)]


@on_sqlite
@pytest.mark.parametrize(("load", "seen"), [({"deletes": "follow"}, 10), ({"deletes": "follow"}, 1), ({}, 10)], ids=str)
@pytest.mark.parametrize("version", [None, "v"])
def test_a_row_that_returns_loses_a_mark_from_an_earlier_config(table, load, seen, version):
    mark_the_first_row(table, version=version)
    configure(table, version=version, **load)
    table.change(f"INSERT INTO s VALUES (1, 5, 1, {seen})")
    assert (table.run().exit, first_row(table)) == (0, [(5, 1)])
