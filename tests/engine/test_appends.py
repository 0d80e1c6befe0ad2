"""An append beside `load.before`, and when the rows that it has added change."""

import json

import pytest

from tests.databases.pipelines import on


def append_query(project, before):
    load = {"database": "out.db", "table": "t", "mode": "append", "before": before}
    project.config(json.dumps({"source": {"database": "in.db", "query": "SELECT * FROM s"}, "load": load}))
    run = project.run()
    assert run.exit == 0, run.stderr
    return [n for (n,) in project.rows("SELECT n FROM t ORDER BY n")]


@pytest.mark.parametrize(
    "before",
    [
        "CREATE TABLE IF NOT EXISTS notes (id INT PRIMARY KEY, up INT REFERENCES notes ON DELETE CASCADE)",
        "CREATE TRIGGER IF NOT EXISTS tidy AFTER DELETE ON t BEGIN SELECT 1; DELETE FROM t WHERE n = 0; END",
        "DROP INDEX IF EXISTS by_n; CREATE INDEX by_n ON t (n)",
        "DROP TABLE IF EXISTS scratch",
        "DELETE FROM p",
        "DELETE FROM t WHERE n < 0",
    ],
)
def test_a_script_that_removes_none_of_the_rows_doubles_none(project, before):
    project.sql("CREATE TABLE s (n INT); INSERT INTO s VALUES (1), (2)", "in.db")
    project.sql("CREATE TABLE t (n INT); CREATE TABLE p (n)")
    append_query(project, before)
    project.sql("INSERT INTO s VALUES (3)", "in.db")
    assert append_query(project, before) == [1, 2, 3]
    assert project.run().summary["skipped"] == 3


@pytest.mark.parametrize("before", ["DELETE FROM t", "DELETE FROM p; INSERT INTO p VALUES (1)"])
def test_rows_that_the_script_removes_are_added_again(project, before):
    project.sql("CREATE TABLE s (n INT); INSERT INTO s VALUES (1), (2)", "in.db")
    project.sql("CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1)")
    project.sql("CREATE TABLE t (n INT, p INT DEFAULT 1 REFERENCES p ON DELETE CASCADE)")
    assert [append_query(project, before) for _ in range(3)] == [[1, 2]] * 3


def test_a_file_may_grow_beside_a_script_that_deletes_from_another_table(project):
    load = "{database: out.db, table: t, mode: append, before: DROP TABLE IF EXISTS scratch}"
    project.config(f"source: {{file: in.csv}}\nload: {load}")
    for text in ("n\n1\n", "n\n1\n2\n"):
        project.write("in.csv", text)
        project.run()
    assert project.rows("SELECT n FROM t") == [("1",), ("2",)]


def append_file(site, *lines, mask=(), **load):
    site.project.write("in.csv", "\n".join(["id,n", *lines, ""]))
    rules = {"rules": {"id": "string", "n": "integer|min:0"}}
    load = {"connection": "db", "table": "t", "mode": "append"} | load
    load = {name: value for name, value in load.items() if value}
    return site.run(source={"file": "in.csv"}, validate=rules, load=load, report={"mask": mask})


def test_the_advice_for_a_changed_row_leads_to_an_upsert(site):
    append_file(site, "a,1", "b,2")
    error = append_file(site, "a,1", "b,3").error
    assert "New or changed: line 3. To update rows instead, remove `mode: append` and give load a `key`." in error
    site.project.config(
        site.project.folder.joinpath("config.yaml").read_text().replace('"mode": "append"', '"key": "id"')
    )
    assert site.project.cli("run", ".", "--dry-run").exit == 0
    assert (site.project.run().summary["updated"], site.project.run().summary["updated"]) == (1, 0)
    assert site.rows("SELECT id, n FROM t ORDER BY id") == [("a", 1), ("b", 3)]


@on("sqlite")
def test_an_append_with_a_key_names_the_changed_row_by_it(site):
    append_file(site, "a,1", "b,2", key="id")
    assert append_file(site, "a,1", "b,3", key="id").error.endswith(
        "id b. To update rows instead, remove `mode: append`."
    )
    assert "changed: line 3." in append_file(site, "a,1", "b,3", key="id", mask=["id"]).error
    assert append_file(site, "a,1", "b,3", key="id", mode=None).summary["updated"] == 1


@on("sqlite")
def test_a_key_that_the_stored_rows_repeat_is_refused_until_the_repeats_are_gone(site):
    append_file(site, "a,1", "a,2")
    assert "delete the repeats" in append_file(site, "a,3", key="id", mode=None).error
    site.execute("DELETE FROM t WHERE n = 1")
    assert append_file(site, "a,3", key="id", mode=None).summary["updated"] == 1


@on("sqlite")
@pytest.mark.parametrize("by_script", [False, True])
def test_a_table_of_the_users_gets_no_index(site, by_script):
    create = "CREATE TABLE t (id TEXT, n INT)"
    site.execute(*[create] * (not by_script))
    append_file(site, "a,1", before=by_script and create)
    assert "Run CREATE UNIQUE INDEX" in append_file(site, "a,2", key="id", mode=None).error


@on("sqlite")
def test_a_source_that_is_given_the_value_of_a_correction_has_not_changed(site):
    append_file(site, "a,1", "b,-2")
    site.project.cli("rejects", "fix", ".", "row-1", "n=2")
    assert site.project.run("--rejects").summary["inserted"] == 1
    assert append_file(site, "a,1", "b,2").summary["inserted"] == 0
    assert append_file(site, "a,1", "b,2", "b,2").summary["inserted"] == 1
    assert append_file(site, "a,1", "b,2", "b,2", "c,2").summary["inserted"] == 1
    assert "New or changed" in append_file(site, "a,1", "b,2", "b,4", "c,2").error
