import json
from pathlib import Path

import pytest


@pytest.fixture
def runs(project):
    project.config(
        "source: {file: in.csv}\nvalidate: {rules: {id: integer}}\nload: {database: o.db, table: t, key: id}"
    )
    project.write("in.csv", "id\n1\n2\nx\n")
    return [project.run("--run-id", "one"), project.run("--run-id", "two", "--set", "validate.max_rejected=0")]


def test_runs_come_newest_first_as_they_were_reported(project, runs):
    listed = json.loads(project.cli("history", ".", "--json").stdout)
    for entry, run in zip(listed, reversed(runs), strict=True):
        assert entry.items() >= run.summary.items()
        assert entry["started"] <= entry["finished"]
    assert len(json.loads(project.cli("history", ".", "--json", "--limit", "1").stdout)) == 1


def test_the_table_gives_counts_reports_and_errors(project, runs):
    lines = project.cli("history", ".").stdout.splitlines()
    assert lines[1].split()[2:] == ["failed", "3", "0", "1", "0", "0", "0", "0", "two"]
    assert lines[2:4] == [f"  {runs[1].error}", f"  {runs[1].summary['report']}"]
    assert lines[4].split()[2:] == ["success", "3", "2", "1", "0", "2", "0", "0", "one"]
    assert lines[5:] == [f"  {runs[0].summary['report']}"]


def test_it_needs_neither_the_config_nor_every_summary(project, runs):
    (project.folder / "config.yaml").unlink()
    Path(runs[1].summary["report"]).with_name("summary.json").write_text("{")
    result = project.cli("history", "pipeline", "--json")
    assert [run["run_id"] for run in json.loads(result.stdout)] == ["one"]
    assert "is damaged" in result.stderr


def test_no_runs_is_no_failure_but_an_unknown_name_is(project):
    project.config("")
    assert project.cli("history", ".", "--json").stdout == "[]\n"
    assert project.cli("history", "other").exit == 2
