"""`load.deletes` and `rowgate verify`, on one table."""

import json
import os

import pytest

from tests.databases.pipelines import on
from tests.engine import by_task

on_sqlite = on("sqlite")
RULES = {"validate": {"rules": {"id": "integer", "n": "integer|min:0"}, "others": "pass"}}


@pytest.fixture
def table(copy):
    copy.change(
        "CREATE TABLE s (id INT, n INT, seen INT)", "INSERT INTO s VALUES (1, 1, 1), (2, 1, 2), (3, 1, 3), (4, 1, 4)"
    )
    return copy


def configure(copy, source=None, load=None, **config):
    source = {"connection": "src", "query": "SELECT * FROM s;", "cursor": "seen", "lookback": 0} | (source or {})
    load = {"connection": "db", "table": "t", "key": "id", "deletes": "follow"} | (load or {})
    copy.site.project.config(json.dumps({"source": source, "load": load} | RULES | config))


def test_a_cursor_run_deletes_what_is_gone_or_skipped_and_keeps_what_is_rejected(table):
    configure(table, {"skip_if": "n = 7"})
    table.run()
    table.change(
        "DELETE FROM s WHERE id = 1", "UPDATE s SET n = 7 WHERE id = 2", "UPDATE s SET n = -1, seen = 5 WHERE id = 3"
    )
    assert table.run("--from", "0").summary["deleted"] == 0
    assert (table.run().summary["deleted"], table.ids("t"), table.verify()) == (2, [3, 4], {})
    table.change("INSERT INTO s VALUES (9, 1, 9)")
    table.run()
    table.change("DELETE FROM s WHERE id = 3")
    assert (table.run().summary["open"], table.ids("t")) == (0, [4, 9])


@pytest.mark.parametrize("version", [None, "seen"])
def test_a_mark_is_set_once_and_cleared_when_the_row_returns(table, version):
    configure(table, load={"deletes": "mark", "version": version})
    table.run()
    table.change("DELETE FROM s WHERE id < 3")
    changes = table.run().summary
    marks = table.site.rows("SELECT id, _deleted_at FROM t WHERE _deleted_at IS NOT NULL ORDER BY id")
    assert (changes["deleted"], changes["updated"], [id for id, _ in marks], table.verify()) == (2, 0, [1, 2], {})
    table.change("INSERT INTO s VALUES (1, 1, 1)")
    assert table.run().summary["deleted"] == 0
    assert table.site.rows("SELECT id, _deleted_at FROM t WHERE _deleted_at IS NOT NULL") == marks[1:]


@pytest.mark.parametrize("load", [{}, {"by": "n"}, {"mode": "history"}], ids=str)
def test_a_row_that_returns_behind_the_cursor_is_loaded_or_rejected(table, load):
    configure(table, load=load)
    table.run()
    table.change("DELETE FROM s WHERE id < 3")
    table.run()
    table.change("INSERT INTO s VALUES (1, 1, 1), (2, -1, 2)", "DELETE FROM s WHERE id = 3")
    run = table.run()
    assert (run.counts, run.summary["inserted"], table.quarantine()) == ((3, 2, 1), 1, {"2": "missing"})
    assert table.verify() == {}


def test_a_history_reopens_a_version_that_returns_behind_the_cursor(table):
    configure(table, load={"mode": "history", "version": "seen"})
    table.run()
    table.change("DELETE FROM s WHERE id < 3")
    table.run()
    table.change("INSERT INTO s VALUES (1, 1, 1)")
    table.run()
    assert table.site.rows("SELECT id FROM t WHERE valid_to IS NULL ORDER BY id") == [(1,), (3,), (4,)]
    assert (table.run().counts, table.verify()) == ((1, 1, 0), {})


@on_sqlite
def test_rows_that_are_meant_to_be_out_do_not_make_a_run_read_behind_the_cursor(table):
    table.change("INSERT INTO s VALUES (5, -1, 2), (6, -1, 2), (7, 7, 2), (NULL, 1, 2), (8, -1, 2), (10, -1, 4)")
    configure(table, {"start": 2, "skip_if": "n = 7"})
    table.run()
    cli = table.site.project.cli
    assert cli("rejects", "dismiss", ".", "6").exit == cli("rejects", "fix", ".", "8", "id=9", "n=1").exit == 0
    table.run()
    table.change("INSERT INTO s VALUES (11, -1, 4)")
    staged = by_task.stage()
    table.change("ALTER TABLE s RENAME TO away")  # so that another reading would fail
    assert (by_task.load(staged), table.ids("t")) == ((3, 1, 2), [2, 3, 4, 9])


@on_sqlite
def test_a_table_in_its_sources_own_file_gets_a_note_for_a_row_that_returns(table):
    configure(table, load={"connection": "src"})
    table.run()
    table.change("INSERT INTO s VALUES (5, 1, 1)")
    assert "lacks 1 of the source's rows" in " ".join(table.run().summary["notes"])


@on_sqlite
def test_limits_on_deleting(table):
    configure(table, load={"max_deleted": 1})
    table.run()
    table.change("DELETE FROM s WHERE id < 3")
    assert "2 of the 4 rows of t would be deleted, more than max_deleted (1)" in table.run().error
    configure(
        table,
        {"cursor": None, "lookback": None},
        {"mode": "replace", "deletes": None, "key": None, "max_deleted": "25%"},
    )
    assert "max_deleted (25%)" in table.run().error
    table.change("DELETE FROM s")
    configure(table)
    assert ("allow_empty" in table.run().error, table.ids("t")) == (True, [1, 2, 3, 4])
    configure(table, load={"allow_empty": True})
    assert (table.run().exit, table.ids("t")) == (0, [])


@on_sqlite
def test_other_param_values_may_not_delete_each_others_rows(table):
    source, params = {"query": "SELECT * FROM s WHERE n = :n"}, {"n": 1}
    table.change("UPDATE s SET n = 2 WHERE id > 2")
    configure(table, source, params=params)
    table.run()
    assert "Give load a `by`" in table.run("--param", "n=2").error
    configure(table, source, {"by": "n"}, params=params)
    table.run("--param", "n=2")
    table.change("DELETE FROM s WHERE id IN (1, 3)")
    assert (table.run().summary["deleted"], table.ids("t")) == (1, [2, 3, 4])


@on_sqlite
def test_a_late_load_deletes_nothing_that_a_later_reading_brought(table):
    configure(table)
    table.run()
    staged = by_task.stage()
    table.change("INSERT INTO s VALUES (5, 1, 5)")
    table.run()
    by_task.load(staged)
    assert table.ids("t") == [1, 2, 3, 4, 5]


@on_sqlite
def test_a_dismissed_row_and_one_whose_key_was_corrected_are_present(table):
    configure(table)
    table.run()
    table.change("UPDATE s SET n = -1, seen = 5 WHERE id = 2", "INSERT INTO s VALUES ('x7', 1, 6), (8, 1, 7)")
    table.run()
    cli = table.site.project.cli
    stale, missing = sorted(json.loads(cli("rejects", "list", ".", "--json").stdout), key=lambda row: row["state"])[
        ::-1
    ]
    assert cli("rejects", "dismiss", ".", str(stale["id"])).exit == 0
    assert cli("rejects", "fix", ".", str(missing["id"]), "id=7").exit == 0
    for args in ([], [], ["--full"]):
        assert (table.run(*args).summary["deleted"], table.ids("t")) == (0, [1, 2, 3, 4, 7, 8])
    assert table.verify() == {}


def deliver(project, name, text, when):
    os.utime(project.write(f"inbox/{name}", text), (when, when))


@pytest.mark.parametrize(("files", "kept"), [("deliveries", ["2", "3"]), ("parts", ["1", "2", "3"])])
def test_files_are_complete_one_by_one_or_together(project, files, kept):
    project.config(f"""
        source: {{file: inbox/*.csv, files: {files}}}
        load: {{database: out.db, table: t, key: id, deletes: follow}}
    """)
    deliver(project, "a.csv", "id,n\n1,1\n2,1\n", 1e9)
    project.run()
    deliver(project, "b.csv", "id,n\n2,2\n3,1\n", 2e9)
    for args in ([], [], ["--full"], ["--file", "inbox/b.csv"]):
        assert project.run(*args).exit == 0
        assert [id for (id,) in project.rows("SELECT id FROM t ORDER BY id")] == kept
    assert project.cli("verify", ".").exit == 0
    deliver(project, "b.csv", "id,n\n2,2\n3,1,too many\n", 2.1e9)
    run = project.run()
    assert (run.summary["deleted"], "none was deleted" in " ".join(run.summary["notes"])) == (0, True)
    assert "state `files" in project.run("--set", "source.files=").error


def test_verify_finds_what_a_cursor_missed(table):
    configure(table, load={"deletes": None}, map={"mapping": {"loaded": {"expr": "uuid()"}}, "others": "pass"})
    table.run()
    table.change(
        "DELETE FROM s WHERE id = 1",
        "UPDATE s SET n = 5 WHERE id = 2",
        "UPDATE s SET n = -5 WHERE id = 3",
        "INSERT INTO s VALUES (5, 1, 0), (6, -1, 6)",
    )
    table.run()
    found = {kind: sorted(key["id"] for key in keys) for (_, kind), keys in table.verify().items()}
    assert found == {"extra": [1], "different": [2, 3], "missing": [5]}
    table.run("--full")
    assert table.verify() == {("t", "extra"): [{"id": 1}]}


@on_sqlite
def test_verify_finds_rows_that_have_turned_bad_also_if_all_have(table):
    configure(table)
    table.run()
    table.change("UPDATE s SET n = -1")
    assert table.verify() == {("t", "different"): [{"id": id} for id in (1, 2, 3, 4)]}


def test_verify_takes_values_of_every_type_for_what_they_are(copy):
    time, blob = ("TIMESTAMP", "BYTEA") if copy.site.kind == "postgres" else ("DATETIME", "BLOB")
    copy.change(
        f"CREATE TABLE s (a DECIMAL(9,3), b DOUBLE PRECISION, c DATE, d {time}, e JSON, f {blob}, g BOOLEAN, h TEXT)",
        *["""INSERT INTO s VALUES (1.5, 0.1, '2026-01-02', '2026-01-02 03:04:05', '{"b": [1.0]}', 'x', TRUE, '')"""]
        * 2,
        "INSERT INTO s (h) VALUES ('secret')",
    )
    copy.configure(report={"mask": "h"})
    copy.run()
    assert copy.verify() == {}
    copy.change("UPDATE s SET b = 2 WHERE h = 'secret'")
    found = copy.verify()
    assert (sorted(found), "secret" in str(found)) == ([("s", "extra"), ("s", "missing")], False)
