"""Only a script that creates something makes a new SQLite file."""

import pytest


@pytest.mark.parametrize(
    "args",
    [
        ["--query", "DELETE FROM t"],
        ["--query", "BEGIN; UPDATE t SET n = 1; COMMIT"],
        ["--query", "PRAGMA integrity_check"],
        ["--query", "DROP TABLE IF EXISTS t"],
        ["--query", "INSERT INTO t VALUES (:n)", "--inputStream"],
    ],
)
def test_a_mistyped_path_is_refused_and_makes_no_file(project, args):
    refused = project.cli("db", "sqlite", "execute", "--database", "dpot.db", *args, stdin='{"n": 1}')
    assert refused.exit == 1
    assert "Check the path. To make a new database, start with a CREATE TABLE." in refused.stderr
    assert not (project.folder / "dpot.db").exists()

    assert project.cli("db", "sqlite", "execute", "--database", "dpot.db", "--query", "CREATE TABLE t (n)").exit == 0
    assert project.cli("db", "sqlite", "execute", "--database", "dpot.db", *args, stdin='{"n": 1}').exit == 0
