import os

import pytest


def drop(project, name, text, age=0):
    path = project.write(f"inbox/{name}", text)
    os.utime(path, (1e9 - age, 1e9 - age))


def configure(project, load, file="inbox/*.csv"):
    project.config(f"source: {{file: '{file}'}}\nload: {{database: out.db, table: t, {load}}}")


def test_a_pattern_takes_new_and_changed_files_oldest_first(project):
    configure(project, "key: id")
    drop(project, "a.csv", "id,v\n1,newer\n")
    drop(project, "b.csv", "id,v\n1,older\n2,b\n", age=60)
    drop(project, "~$a.csv", "lock")
    drop(project, ".c.csv", "half written")
    assert project.run().counts == (3, 3, 0)
    assert project.rows("SELECT v FROM t ORDER BY id") == [("newer",), ("b",)]
    drop(project, "a.csv", "id,v\n1,newer\n", age=-60)
    assert project.run().counts == (0, 0, 0)
    drop(project, "b.csv", "id,v\n2,fixed\n")
    assert project.run().counts == (1, 1, 0)
    assert project.run("--full").counts == (2, 2, 0)


def test_rows_are_numbered_within_their_file(project):
    configure(project, "key: id")
    drop(project, "a.csv", "id,v\n1,a\n,b\n", age=1)
    drop(project, "b.csv", "id,v\n,c\n")
    assert [(row["file"], row["row"]) for row in project.run().rejects] == [("inbox/a.csv", 2), ("inbox/b.csv", 1)]


@pytest.mark.parametrize("file", ["inbox/*.csv", "inbox/a.csv"])
def test_a_file_adds_only_its_new_lines_and_fails_if_it_has_lost_some(project, file):
    configure(project, "mode: append", file)
    drop(project, "a.csv", "n\n1\n")
    project.run("--run-id", "first")
    assert project.run().counts == (0, 0, 0)
    assert project.run("--file", project.folder / "inbox/a.csv").counts == (1, 0, 0)
    drop(project, "a.csv", "n\n1\n2\n1\n")
    assert project.run().counts == (3, 2, 0)
    drop(project, "a.csv", "n\n1\n2\n3\n", age=-1)
    assert "1 of the rows that were appended" in project.run().error
    assert project.run("--again").counts == (3, 3, 0)
    assert project.run("--full").counts == (3, 0, 0)
    assert project.rows("SELECT count(*) FROM t") == [(6,)]


def test_widening_a_pattern_appends_no_file_twice(project):
    configure(project, "mode: append", "inbox/a*.csv")
    drop(project, "a.csv", "n\n1\n")
    drop(project, "b.csv", "n\n2\n")
    project.run()
    project.run("--set", "source.file=inbox/*.csv")
    assert project.rows("SELECT n FROM t") == [("1",), ("2",)]


def test_replace_reads_every_file_every_time(project):
    configure(project, "mode: replace")
    drop(project, "a.csv", "n\n1\n")
    project.run()
    drop(project, "b.csv", "n\n2\n")
    assert project.run().counts == (2, 2, 0)


def test_replace_by_keeps_rows_of_this_run_that_the_table_takes_for_the_same_group(project, monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    project.sql("CREATE TABLE t (day TEXT COLLATE NOCASE, n); INSERT INTO t VALUES ('mon', 0), (NULL, 0), ('tue', 0)")
    configure(project, "mode: replace, by: day")
    drop(project, "a.csv", "day,n\nmon,1\nMON,2\n,3\n")
    project.run()
    assert project.rows("SELECT * FROM t") == [("tue", 0), ("mon", "1"), ("MON", "2"), (None, "3")]


def test_files_with_different_columns_fill_one_table(project):
    configure(project, "mode: append")
    drop(project, "a.csv", "a\n1\n", age=1)
    drop(project, "b.csv", "b,a\n2,3\n")
    project.run()
    assert project.rows("SELECT a, b FROM t") == [("1", None), ("3", "2")]


def test_a_missing_drop_fails_only_with_min_rows(project):
    configure(project, "key: id")
    assert project.run().exit == 0
    assert "min_rows" in project.run("--set", "source.min_rows=1").error


def test_a_night_with_no_new_file_does_not_run_before(project):
    project.sql("CREATE TABLE t (n)")
    project.config("""
        source: {file: inbox/*.csv}
        load: {database: out.db, before: DELETE FROM t, query: "INSERT INTO t VALUES (:n)"}
    """)
    drop(project, "a.csv", "n\n1\n")
    assert [project.run().counts for _ in range(2)] == [(1, 1, 0), (0, 0, 0)]
    assert project.rows("SELECT n FROM t") == [("1",)]


def test_a_file_leaves_alone_the_columns_that_only_another_file_has(project):
    configure(project, "key: id")
    drop(project, "a.csv", "id,a\n1,x\n", age=1)
    drop(project, "b.csv", "id,b\n1,y\n")
    project.run()
    assert project.rows("SELECT a, b FROM t") == [("x", "y")]


def test_renaming_a_file_or_respelling_the_table_appends_nothing_and_nor_does_a_twin(project):
    configure(project, "mode: append")
    drop(project, "a.csv", "n\n1\n")
    project.run()
    (project.folder / "inbox/a.csv").rename(project.folder / "inbox/monday.csv")
    assert project.run("--set", "load.table=T").counts == (0, 0, 0)
    drop(project, "tuesday.csv", "n\n1\n", age=-86400)
    assert project.run().counts == (0, 0, 0)
