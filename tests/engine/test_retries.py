"""Tasks that are retried, cleared or overtaken."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import apsw
import pytest

from rowgate.engine.commands import airflow_tasks
from rowgate.engine.ranges.request import Request
from rowgate.errors import StaleReadError, TransientError
from rowgate.staging import RunFolder, prune
from tests.engine import by_task
from tests.engine.by_task import load, stage

MARCH = [datetime(2025, 3, day, tzinfo=UTC) for day in (1, 2, 3)]


def configure(project, load="key: id", source="", query="SELECT * FROM s"):
    rows = "(1, '2025-03-01 10:00', 'old'), (2, '2025-03-02 10:00', 'old'), (NULL, '2025-03-02 10:00', 'old')"
    project.sql(f"CREATE TABLE s (id INTEGER, at TEXT, v TEXT); INSERT INTO s VALUES {rows}", "in.db")
    project.config(f"""
        source: {{database: in.db, query: "{query}", {source}}}
        validate: {{rules: {{id: required, at: , v: }}}}
        load: {{database: out.db, table: t, {load}}}
    """)


def change_first_row(project):
    project.sql(
        "UPDATE s SET v = 'new', at = '2025-03-05' WHERE id = 1; INSERT INTO s VALUES (3, '2025-04-01', '')", "in.db"
    )


def test_each_step_of_a_committed_run_changes_nothing_and_announces_nothing(project):
    configure(project, "mode: append")
    read = by_task.query("daily")
    mapped = airflow_tasks.transform(airflow_tasks.validate(read), "map")
    assert load(mapped) == (3, 2, 1)
    airflow_tasks.cleanup("pipeline", "daily")
    change_first_row(project)
    assert (
        load(mapped)
        == load(airflow_tasks.transform(airflow_tasks.validate(read), "map"))
        == load(stage("daily"))
        == (0, 0, 0)
    )
    assert not airflow_tasks.load([mapped])["is_new"]
    assert project.rows("SELECT v FROM t") == [("old",), ("old",)]
    assert len(RunFolder.find("pipeline", "daily")[-1].rejects.read_text().splitlines()) == 1


def test_clearing_a_whole_upsert_reads_again_and_keeps_the_first_rejects(project):
    configure(project)
    load(stage("daily"))
    project.sql("DELETE FROM s WHERE id IS NULL", "in.db")
    assert load(stage("daily")) == (2, 2, 0)
    assert [len(one.rejects.read_text().splitlines()) for one in RunFolder.find("pipeline", "daily")] == [0, 1]


def test_a_config_edited_in_mid_run_does_not_reach_the_run(project):
    configure(project)
    read = by_task.query()
    project.config("broken: [")
    assert load(airflow_tasks.transform(airflow_tasks.validate(read), "map")) == (3, 2, 1)


@pytest.mark.parametrize("mode", ["key: id", "mode: replace"])
def test_a_late_load_fails_and_says_to_clear_from_query(project, mode):
    configure(project, mode)
    project.sql("DELETE FROM s WHERE id IS NULL", "in.db")
    late = stage()
    change_first_row(project)
    load(stage("later"))
    with pytest.raises(StaleReadError, match=r"the run later .* Clear the run from `query`"):
        load(late)
    assert project.rows("SELECT v FROM t WHERE id = 1") == [("new",)]


def test_a_late_backfill_sets_the_cursor_back_so_that_the_next_run_repairs_it(project):
    configure(project, source="cursor: at")
    load(stage())
    late = stage(trigger="backfill", interval=MARCH[:2])
    change_first_row(project)
    load(stage())
    under_way = stage()
    load(late)
    load(under_way)
    assert project.rows("SELECT v FROM t WHERE id = 1") == [("old",)]
    load(stage())
    assert project.rows("SELECT v FROM t WHERE id = 1") == [("new",)]


def test_a_version_lets_a_late_load_through_without_harm(project):
    configure(project, "key: id, version: at")
    late = stage()
    change_first_row(project)
    load(stage())
    assert load(late) == (3, 2, 1)
    assert project.rows("SELECT v FROM t WHERE id = 1") == [("new",)]


@pytest.mark.parametrize("mode", ["key: id", "mode: append"])
def test_backfill_windows_load_in_any_order(project, mode):
    configure(project, mode, query="SELECT * FROM s WHERE at >= :window_start AND at < :window_end")
    first, second = (stage(trigger="backfill", interval=MARCH[n : n + 2]) for n in (0, 1))
    assert [load(second), load(first)] == [(2, 1, 1), (1, 1, 0)]


def test_two_runs_that_staged_one_file_append_it_once(project):
    project.write("inbox/a.csv", "n\n1\n")
    project.config("{source: {file: inbox/*.csv}, load: {database: out.db, table: t, mode: append}}")
    first, twin = stage(), stage()
    project.write("inbox/b.csv", "n\n2\n")
    wider = stage()
    assert [load(first), load(twin), load(wider)] == [(1, 1, 0), (1, 0, 0), (2, 1, 0)]


def test_a_table_dropped_after_the_read_is_not_refilled_with_only_the_changes(project):
    configure(project, source="cursor: at")
    load(stage())
    changes = stage()
    project.sql("DROP TABLE t")
    with pytest.raises(StaleReadError, match="dropped"):
        load(changes)


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-9] + b"x" + data[-8:]])
def test_a_damaged_batch_loads_nothing_and_reading_again_completes_the_run(project, monkeypatch, damage):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    configure(project, "mode: append")
    validated = airflow_tasks.validate(by_task.query("daily"))
    before = set(project.folder.rglob("*.arrow"))
    mapped = airflow_tasks.transform(validated, "map")
    second = sorted(set(project.folder.rglob("*.arrow")) - before)[1]
    second.write_bytes(damage(second.read_bytes()))
    with pytest.raises(StaleReadError, match="missing or damaged"):
        load(mapped)
    assert project.rows("SELECT name FROM sqlite_master") == []
    assert load(stage("daily")) == (3, 2, 1)


def test_a_lock_timeout_is_transient_and_the_source_is_read_without_the_lock(project, monkeypatch):
    monkeypatch.setenv("ROWGATE_LOCK_SECONDS", "0.05")
    configure(project)
    other = apsw.Connection(str(project.folder / "out.db"))
    other.execute("BEGIN IMMEDIATE")
    staged = stage()
    with pytest.raises(TransientError, match="locked"):
        load(staged)
    other.close()
    assert load(staged) == (3, 2, 1)


@pytest.mark.parametrize(("mode", "rows"), [("key: n", 2), ("mode: append", 2), ("mode: replace", 2)])
@pytest.mark.slow
def test_runs_that_start_together_wait_their_turn(project, mode, rows):
    project.write("in.csv", "n\n1\n2\n")
    project.config(f"{{source: {{file: in.csv}}, load: {{database: out.db, table: t, {mode}}}}}")
    runs = [subprocess.Popen([Path(sys.executable).with_name("rowgate"), "run", "."]) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert project.rows("SELECT count(*) FROM t") == [(rows,)]


def test_unique_and_max_rejected_hold_across_partitions(project):
    project.sql("CREATE TABLE s (id, v); INSERT INTO s VALUES (1, 'a'), (50, 'b'), (99, 'a'), (NULL, 'c')", "in.db")
    project.config("""
        source: {database: in.db, query: SELECT * FROM s, partitions: {column: id, count: 3}}
        validate: {rules: {id: , v: unique}, max_rejected: 25%}
        load: {database: out.db, table: t, mode: append}
    """)
    parts = by_task.stage_parts()
    assert [part["counts"]["read"] for part in parts] == [2, 1, 1]
    with pytest.raises(StaleReadError, match="one whole reading"):
        load(*parts[:2])
    assert load(*parts) == (4, 3, 1)
    assert project.rows("SELECT id FROM t WHERE v = 'a'") == [(1,)]


def test_the_report_of_a_killed_task_names_the_step(project):
    configure(project)
    by_task.query("daily")
    summary = airflow_tasks.report(by_task.CONFIG.absolute(), Request("daily"), "validate", None)
    assert (summary.status, summary.failed_step) == ("failed", "validate")


def test_old_batches_and_runs_are_pruned(project):
    ages = {days: RunFolder.new("p", "run", datetime.now(UTC) - timedelta(days)) for days in (6, 8, 91)}
    for folder in ages.values():
        folder.create()
        folder.batches.mkdir(parents=True)
    prune("p", keep_days=90)
    assert {days: (one.path.exists(), one.batches.exists()) for days, one in ages.items()} == {
        6: (True, True),
        8: (True, False),
        91: (False, False),
    }
