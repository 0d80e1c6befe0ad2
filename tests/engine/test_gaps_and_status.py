"""A window whose run failed is shown until it loads, and `rowgate status` says what needs attention."""

import json
import random
import shlex
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from rowgate.engine.commands import airflow_tasks
from rowgate.engine.ranges.request import Request
from rowgate.staging import RunFolder
from tests.engine import by_task

CONFIG = """
    params: {least: 0}
    source:
      database: in.db
      query: SELECT * FROM s WHERE at >= :window_start AND at < :window_end AND id >= :least
    validate: {rules: {n: "integer|min:0"}, others: pass, max_rejected: 0}
    load: {database: out.db, table: t, key: [id]}
"""


def days(first, last=None):
    return "--from", f"2026-07-{first:02}", "--to", f"2026-07-{(last or first) + 1:02}"


def gap(first, last=None):
    return [f"{bound}T00:00:00Z" for bound in days(first, last)[1::2]]


def status(project, *args):
    result = project.cli("status", ".", "--json", *args)
    (found,) = json.loads(result.stdout)
    assert args or result.exit == bool(found["problems"]) == (not found["ok"])
    return found


def failed_rows(project):
    listed = json.loads(project.cli("rejects", "list", ".", "--all", "--json").stdout)
    return sorted(row["id"] for row in listed if row["state"] == "failed")


def follow(project, problem):
    return project.run(*shlex.split(problem.partition("rowgate run pipeline")[2]))


@pytest.fixture
def week(project):
    """One row a day. Those of the days 1 and 3 are bad."""
    rows = ", ".join(f"({day}, {-1 if day in (1, 3) else 1}, '2026-07-0{day}T09:00:00')" for day in range(1, 8))
    project.sql(f"CREATE TABLE s (id INTEGER, n INTEGER, at TEXT); INSERT INTO s VALUES {rows}", "in.db")
    project.config(CONFIG)
    return project


def test_later_runs_hide_neither_a_failed_day_nor_its_rows(week):
    assert [week.run(*days(day)).exit for day in (1, 2, 3, 1)] == [40, 0, 40, 40]
    run = week.run(*days(4))
    assert (run.exit, run.summary["gaps"], failed_rows(week)) == (0, [gap(1), gap(3)], ["1", "3"])
    assert "has not been loaded. Nor has 1 later window." in Path(run.summary["report"]).read_text()
    assert "run its window again" in week.cli("rejects", "fix", ".", "1", "n=5").stdout
    assert week.cli("rejects", "dismiss", ".", "3").exit == week.run("--rejects").exit == 0
    first, second = status(week)["problems"]
    assert "more than max_rejected" in first
    assert (follow(week, first).summary["gaps"], follow(week, second).summary["gaps"]) == ([gap(3)], [])
    assert (week.rows("SELECT id, n FROM t ORDER BY id"), status(week)["ok"]) == ([(1, 5), (2, 1), (4, 1)], True)


def test_a_gap_outlasts_its_runs_folder(week):
    week.run(*days(1))
    shutil.rmtree(RunFolder.find("pipeline")[0].path)
    assert (status(week)["gaps"], failed_rows(week)) == ([gap(1)], ["1"])


def test_a_failure_before_anything_is_read_leaves_a_gap_and_a_mistyped_command_does_not(week):
    assert week.run(*days(2), "--set", "source.database=missing.db").summary["gaps"] == [gap(2)]
    assert week.run(*days(4), "--rejects").exit == week.run(*days(5), "--set", "report.mask=[x]").exit == 2
    assert week.run(*days(1), "--set", "load.database=trial.db").exit == 40
    assert status(week)["gaps"] == [gap(2)]


def test_a_scheduled_run_whose_first_task_never_began_leaves_a_gap(week):
    interval = datetime(2026, 7, 2, tzinfo=UTC), datetime(2026, 7, 3, tzinfo=UTC)
    airflow_tasks.report(by_task.CONFIG.absolute(), Request("night", "scheduled", interval=interval), "query", None)
    assert status(week)["gaps"] == [gap(2)]


def test_a_killed_run_becomes_a_gap_after_a_day(week):
    by_task.query(start="2026-07-02", end="2026-07-03")
    assert status(week)["ok"]
    RunFolder.find("pipeline")[0].update(started=datetime.now(UTC) - timedelta(hours=25))
    assert follow(week, status(week)["problems"][0]).summary["gaps"] == []


def test_only_the_same_param_values_close_a_gap(week):
    week.run(*days(3), "--param", "least=2")
    assert week.run(*days(3), "--param", "least=4").summary["gaps"] == [gap(3)]
    week.sql("UPDATE s SET n = 1", "in.db")
    assert follow(week, status(week)["problems"][0]).summary["gaps"] == []


def test_a_full_run_closes_the_gaps_of_a_query(week):
    week.run(*days(1, 3))
    week.sql("UPDATE s SET n = 1", "in.db")
    assert (week.run("--full").summary["gaps"], failed_rows(week)) == ([], [])


def test_a_day_whose_file_never_comes_is_dismissed(project):
    project.config("""
        timezone: Asia/Tokyo
        source: {file: "{window_start:%d}.csv", min_rows: 1}
        load: {database: out.db, table: t, key: [id]}
    """)
    project.write("02.csv", "id\n2\n")
    assert [project.run(*args).exit for args in (days(1), days(2), ["--full"])] == [1, 0, 0]
    assert status(project)["gaps"] == [["2026-06-30T15:00:00Z", "2026-07-01T15:00:00Z"]]
    assert "no gap that begins at" in project.cli("status", ".", "--dismiss", "2026-07-02").stderr
    assert status(project, "--dismiss", "2026-07-01")["ok"] and status(project)["ok"]


@pytest.mark.parametrize("seed", range(3))
def test_the_gaps_are_the_days_whose_last_run_failed(week, seed):
    chance, missing = random.Random(seed), set()
    for _ in range(12):
        first = chance.randint(1, 7)
        last, fails = chance.randint(first, 7), chance.random() < 0.5
        week.sql(f"UPDATE s SET n = {-1 if fails else 1}", "in.db")
        run = week.run(*days(first, last))
        missing = (set.union if fails else set.difference)(missing, range(first, last + 1))
        listed = [day for start, end in run.summary["gaps"] for day in range(int(start[8:10]), int(end[8:10]))]
        assert listed == sorted(missing)
        assert set(map(int, failed_rows(week))) >= missing
    week.sql("UPDATE s SET n = 1", "in.db")
    for day in missing:
        week.run(*days(day))
    assert (status(week)["ok"], failed_rows(week)) == (True, [])


def test_only_a_usual_reading_ends_a_failure(week):
    week.config("""
        source: {database: in.db, query: SELECT * FROM s, cursor: at}
        validate: {rules: {n: "integer|min:0"}, others: pass}
        load: {database: out.db, table: t, key: [id]}
    """)
    assert status(week) == {"pipeline": "pipeline", "ok": True, "problems": [], "held": {}, "gaps": []} | dict.fromkeys(
        ("last_loaded", "open")
    )
    week.run()
    week.run("--run-id", "night", "--set", "source.min_rows=99")
    assert week.run("--rejects").exit == week.run(*days(2)).exit == 0
    assert "by the run night, failed: the source gave" in status(week)["problems"][0]
    week.run()
    assert (status(week)["ok"], status(week)["open"]) == (True, 2)


def test_a_held_table_and_a_broken_config_need_attention(week):
    week.sql("CREATE VIEW v AS SELECT * FROM nowhere", "in.db")
    week.config("source: {database: in.db, tables: [s, v]}\nload: {database: out.db}")
    week.run()
    assert list(status(week)["held"]) == ["v"]
    week.config("source: {database: in.db, tables: [s, v]}\nlode: {database: out.db}")
    said = week.cli("status", ".").stdout
    assert ("needs attention" in said, "The config is broken" in said, "v is held" in said) == (True, True, True)
