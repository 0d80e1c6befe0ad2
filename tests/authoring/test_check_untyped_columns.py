"""A SQLite column such as DATETIME has no plain type, which a server needs."""

import pytest


@pytest.mark.parametrize("command", [["check", "--connect"], ["run", ".", "--dry-run"]])
@pytest.mark.parametrize(
    ("source", "load", "exit"), [("tables: '*'", "", 0), ("query: SELECT * FROM s", ", table: s, key: [id]", 1)]
)
def test_a_trial_ends_as_the_run_does(project, postgres, command, source, load, exit):
    project.sql(
        "CREATE TABLE s (id INTEGER PRIMARY KEY, at DATETIME); INSERT INTO s VALUES (1, '2026-07-01 08:00:00')", "in.db"
    )
    project.connect("pg", postgres.uri)
    project.config(f"source: {{database: in.db, {source}}}\nload: {{connection: pg{load}}}")
    trial, run = project.cli(*command), project.run()
    assert (bool(trial.exit), bool(run.exit)) == (exit, exit), trial.stderr
