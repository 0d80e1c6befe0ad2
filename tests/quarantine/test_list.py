"""When a row opens and closes."""

import shutil
from pathlib import Path

import pytest

from rowgate.engine.commands import airflow_tasks
from rowgate.engine.rejects import run_quarantine
from rowgate.quarantine.storage.store import Store
from rowgate.quarantine.tracking import tracker
from tests.databases.pipelines import on
from tests.engine import by_task
from tests.report.reading import Workbook

CURSOR = "database: in.db, query: SELECT * FROM s, cursor: at"


def cursor_source(shop, rows, **config):
    shop.project.sql(f"CREATE TABLE s (id INTEGER, age INTEGER, at TEXT); INSERT INTO s VALUES {rows}", "in.db")
    shop.configure(source=CURSOR, **config)


def test_a_row_stays_open_when_the_cursor_has_passed_it_and_after_keep_days(shop):
    cursor_source(shop, "(1, 3, '2026-01-01'), (2, 40, '2026-06-01')")
    assert shop.counts() == (1, 1, 0, 1)
    [before] = shop.listed()
    shutil.rmtree(".staging/pipeline/runs")
    assert shop.counts() == (1, 0, 0, 1)
    assert shop.listed() == [before]
    assert before | {"since": ""} == {
        "id": "1",
        "table": "t",
        "state": "missing",
        "since": "",
        "item": {"id": 1, "age": 3},
        "errors": {"age": ["The age must be at least 18."]},
    }
    assert "1 row is still in quarantine" in Path(shop.run()["report"]).read_text()


def test_a_row_is_stale_while_the_table_has_an_older_copy_and_keeps_its_age(shop):
    shop.write("1,20", "2,x")
    shop.run()
    since = shop.listed()[0]["since"]
    shop.write("1,5", "2,y")
    assert (shop.counts(), shop.states(), shop.table()) == ((0, 2, 0, 2), {"1": "stale", "2": "missing"}, [(1, 20)])
    assert (shop.listed()[1]["since"], shop.listed()[1]["item"]["age"]) == (since, "y")
    shop.write("1,21")
    assert shop.counts() == (1, 0, 1, 0)


def test_a_changed_rule_brings_rows_in_or_changes_their_reasons(shop):
    cursor_source(shop, "(1, 16, '2026-01-01'), (2, 3, '2026-01-02'), (3, 40, '2026-06-01')")
    shop.run()
    shop.configure("{id: integer, age: 'integer|min:16'}", source=CURSOR)
    assert shop.project.cli("run", ".", "--rejects", "--dry-run").stdout.count("16") >= 1
    assert shop.table("id") == [(3,)]
    assert shop.counts() == (2, 0, 1, 1)
    assert shop.listed()[0]["errors"] == {"age": ["The age must be at least 16."]}
    shop.configure(source=f"{CURSOR}, skip_if: age < 10")
    assert shop.counts("--rejects") == (0, 0, 0, 0)


@pytest.mark.parametrize("size", ["1", "100"])
@pytest.mark.parametrize("is_one_run", [True, False])
def test_only_the_newest_reading_of_a_key_counts(shop, monkeypatch, size, is_one_run):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", size)
    shop.configure(source="file: 'inbox/*.csv'")
    for number, lines in enumerate([("1,5", "2,20", "3,5", "4,5", "4,30"), ("1,21", "2,6"), ("3,7", "5,20", "5,1")]):
        shop.write(*lines, name=f"inbox/{number}.csv")
        if not is_one_run:
            shop.run()
    shop.run()
    assert {row["id"]: (row["state"], row["item"]["age"]) for row in shop.listed()} == {
        "2": ("stale", "6"),
        "3": ("missing", "7"),
        "5": ("stale", "1"),
    }


def test_the_version_decides_before_the_delivery(shop):
    shop.configure("{id: integer, age: 'integer|min:18', v: integer}", "key: [id], version: v", "file: 'inbox/*.csv'")
    shop.write("1,5,2", "2,20,2", name="inbox/a.csv", header="id,age,v")
    shop.run()
    shop.write("1,30,1", "2,5,1", name="inbox/b.csv", header="id,age,v")
    shop.run()
    assert list(shop.states()) == ["1"]
    shop.command("fix", "1", "age=50")
    assert (shop.counts("--rejects"), shop.table()) == ((1, 0, 1, 0), [(1, 50, 2), (2, 20, 2)])


def test_an_old_file_that_is_read_again_reopens_nothing(shop):
    shop.configure(source="file: 'inbox/*.csv'")
    shop.write("1,5", "2,20", name="inbox/a.csv")
    shop.run()
    shop.write("1,30", "2,6", name="inbox/b.csv")
    shop.run()
    Path("inbox/b.csv").unlink()
    shop.run("--full")
    assert (shop.states(), shop.table()) == ({"2": "stale"}, [(1, 30), (2, 20)])


def test_a_later_delivery_of_a_group_closes_its_rows(shop):
    rules = "{day: string, age: 'integer|min:18'}"
    shop.configure(rules, "mode: replace, by: [day]", "file: 'inbox/*.csv', files: deliveries")
    shop.write("mon,5", "mon,20", "tue,6", "tue,21", name="inbox/a.csv", header="day,age")
    shop.run()
    shop.write("mon,30", name="inbox/b.csv", header="day,age")
    shop.run()
    assert [row["item"] for row in shop.listed()] == [{"day": "tue", "age": "6"}]


def test_a_repeat_stays_refused_until_its_value_is_corrected(shop):
    shop.configure("{id: integer|unique, age: integer}")
    shop.write("1,20", "1,30", "2,40")
    shop.run()
    assert (shop.counts("--rejects"), shop.table()) == ((0, 0, 0, 1), [(1, 20), (2, 40)])
    assert "Still wrong" in shop.command("fix", "1", "age=31")
    assert shop.counts("--rejects") == (0, 0, 0, 1)
    shop.command("fix", "1", "id=2")
    assert shop.counts("--rejects") == (0, 0, 0, 1)
    assert "another row with this id" in str(shop.listed())
    shop.command("fix", "1", "id=3")
    assert shop.counts("--rejects") == (1, 0, 1, 0)
    assert (shop.counts(), shop.table()) == ((3, 0, 0, 0), [(1, 20), (2, 40), (3, 31)])


@on("sqlite", "mysql", "postgres")
def test_a_mended_table_takes_the_rows_that_it_refused(site, monkeypatch):
    monkeypatch.setattr(tracker, "REFUSALS_PER_RUN", 2)
    project = site.project
    site.execute("CREATE TABLE parents (id INT PRIMARY KEY)")
    site.execute("CREATE TABLE t (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parents (id))")
    site.execute("INSERT INTO parents VALUES (0)")
    project.write("inbox/a.csv", "id,p\n" + "".join(f"{n},{n}\n" for n in range(6)))
    project.config("""
        source: {file: inbox/*.csv}
        validate: {rules: {id: integer, p: integer}}
        load: {connection: db, table: t, key: [id]}
    """)
    assert project.run().summary["open"] == 5
    site.execute("INSERT INTO parents VALUES (5)")
    assert sum(project.run().summary["recovered"] for _ in range(4)) == 1
    site.execute("INSERT INTO parents VALUES (1), (2), (3), (4)")
    summary = project.run("--rejects").summary
    assert (summary["recovered"], summary["inserted"], summary["open"]) == (4, 4, 0)


def test_a_row_belongs_to_its_target_and_is_tried_with_its_own_params_and_file(shop):
    mapping = "map: {mapping: {id: $.id, age: $.age, land: {expr: $land}, file: $.file}}\nparams: {land: GB}"
    shop.configure("{id: integer, age: 'integer|min:18', file: {path: $._file}}", "key: [id, land]", more=mapping)
    shop.write("1,5", "2,20")
    shop.run("--param", "land=SE")
    shop.write("3,20")
    assert shop.counts() == (1, 0, 0, 1)
    assert shop.counts("--set", "load.database=test.db") == (1, 0, 0, 0)
    assert (shop.states(), shop.states("--set", "load.database=test.db")) == ({"1,SE": "missing"}, {})
    shop.command("fix", "1,SE", "age=50")
    shop.run()
    assert shop.table()[0] == (1, 50, "SE", "in.csv")


def test_an_upsert_by_statement_knows_its_key(shop):
    cursor_source(shop, "(1, 3, '2026-01-01'), (2, 40, '2026-06-01')")
    shop.project.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, age INTEGER)")
    shop.project.config(f"""
        source: {{{CURSOR}}}
        validate: {{rules: {{id: integer, age: 'integer|min:18'}}}}
        load: {{database: out.db, query: "INSERT OR REPLACE INTO t (id, age) VALUES (:id, :age)"}}
    """)
    shop.run()
    assert shop.states() == {"1": "missing"}
    shop.project.sql("UPDATE s SET age = 30, at = '2026-07-01' WHERE id = 1", "in.db")
    assert shop.counts()[2:] == (1, 0)


def test_a_window_that_recovers_another_windows_row_does_not_let_it_double(shop):
    query = "query: 'SELECT * FROM s WHERE at >= :window_start AND at < :window_end'"
    cursor_source(shop, "(1, 3, '2026-01-01 08:00'), (2, 40, '2026-01-01 09:00'), (3, 40, '2026-01-02 08:00')")
    shop.configure(load="mode: append", source=f"database: in.db, {query}")
    first, second = ("--from", "2026-01-01", "--to", "2026-01-02"), ("--from", "2026-01-02", "--to", "2026-01-03")
    shop.run(*first)
    shop.command("fix", "row-1", "age=30")
    assert shop.counts(*second) == (2, 0, 1, 0)
    assert (shop.counts(*first), shop.table()) == ((0, 0, 0, 0), [(1, 30), (2, 40), (3, 40)])
    assert "never changes a row" in shop.command("fix", "row-1", "age=31", exit=40)


def test_the_rows_of_a_failed_run_are_not_open_but_can_be_mended(shop):
    shop.write("1,20", "2,5", "3,6")
    assert shop.project.run("--set", "validate.max_rejected=0").exit == 40
    assert (shop.states(), shop.states("--all")) == ({}, {"2": "failed", "3": "failed"})
    shop.command("fix", "2", "age=50")
    assert shop.counts("--rejects") == (0, 0, 0, 0)
    shop.command("dismiss", "3")
    assert shop.counts("--set", "validate.max_rejected=0") == (2, 0, 0, 0)
    assert shop.states("--all") == {"2": "corrected", "3": "dismissed"}


@pytest.mark.parametrize("has_committed", [True, False])
def test_the_list_agrees_with_the_target_after_a_crash_at_the_commit(shop, monkeypatch, has_committed):
    shop.write("1,20", "2,5")
    shop.run()
    shop.write("1,6", "2,20")
    draft = Store.draft

    def die(*arguments):
        if not has_committed:
            draft(*arguments)
        raise SystemExit(9)

    with monkeypatch.context() as crash:
        crash.setattr(Store, "confirm" if has_committed else "draft", die)
        crash.setattr(run_quarantine.RunQuarantine, "failed", run_quarantine.RunList())
        crash.setattr(Store, "current", lambda *_: run_quarantine.RunList())
        shop.project.run()
    assert shop.states() == ({"1": "stale"} if has_committed else {"2": "missing"})
    assert shop.table() == ([(1, 20), (2, 20)] if has_committed else [(1, 20)])


@pytest.mark.parametrize("lost", ["quarantine", "quarantine/*/rows", "quarantine/*/lists"])
def test_lost_staging_is_told_of_until_a_full_run(shop, lost):
    cursor_source(shop, "(1, 3, '2026-01-01'), (2, 40, '2026-06-01')")
    shop.run()
    shutil.rmtree(next(Path(".staging/pipeline").glob(lost)))
    for _ in range(2):
        summary = shop.run()
        assert summary["open"] is None
        assert "--full" in " ".join(summary["notes"])
    assert "may lack rows" in shop.command("list")
    assert shop.counts("--full") == (1, 1, 0, 1)


def test_a_run_with_another_staging_keeps_an_old_row_from_overwriting_a_newer(shop, monkeypatch):
    cursor_source(shop, "(1, 17, '2026-01-01'), (2, 40, '2026-06-01')")
    shop.run()
    shop.project.sql(
        "UPDATE s SET age = 50, at = '2026-07-01' WHERE id = 1; UPDATE s SET at = '2026-09-01' WHERE id = 2", "in.db"
    )
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("ROWGATE_STAGING", "laptop")
        shop.run()
    shop.configure("{id: integer, age: integer}", source=CURSOR)
    shop.run("--rejects")
    assert shop.table() == [(1, 50), (2, 40)]


def test_trying_the_quarantine_does_not_hide_a_changed_mapping_from_the_cursor(shop):
    cursor_source(shop, "(1, 20, '2026-01-01'), (2, 40, '2026-06-01')")
    shop.run()
    shop.configure(source=CURSOR, more="map: {mapping: {id: $.id, age: {expr: age + 1}}}")
    shop.run("--rejects")
    shop.run()
    assert shop.table() == [(1, 21), (2, 41)]


def test_a_try_never_passes_by_a_step_of_a_hand_written_dag(shop):
    cursor_source(shop, "(1, 17, '2026-01-01'), (2, 40, '2026-06-01')")
    shop.run()
    shop.command("fix", "1", "age=50")
    by_task.load(airflow_tasks.transform(by_task.stage("own"), "own", lambda batch: batch))
    assert shop.states() == {"1": "missing"}


def test_a_blocked_delete_is_extra_and_a_vanished_key_closes(shop):
    cursor_source(shop, "(1, 3, '2026-01-01'), (2, 4, '2026-01-01'), (3, 40, '2026-06-01'), (7, 40, '2026-01-01')")
    config = shop.project.folder / "config.yaml"
    config.write_text(config.read_text().replace("key: [id]", "key: [id], deletes: follow"))
    shop.run()
    shop.project.sql("CREATE TABLE own (t_id INTEGER REFERENCES t (id)); INSERT INTO own VALUES (7)")
    shop.project.sql("DELETE FROM s WHERE id IN (1, 7)", "in.db")
    assert (shop.counts()[3], shop.states()) == (2, {"7": "extra", "2": "missing"})
    shop.project.sql("DELETE FROM own")
    assert (shop.counts()[2:], shop.states()) == ((0, 1), {"2": "missing"})


def test_many_runs_leave_few_files_and_a_later_format_is_refused(shop):
    shop.configure(source="file: 'inbox/*.csv'")
    for number in range(6):
        shop.write(f"{number},5", "99,20", name=f"inbox/{number}.csv")
        shop.run()
    assert len(list(Path(".staging/pipeline/quarantine").glob("*/*/*"))) <= 9
    newest = max(Path(".staging").glob("*/quarantine/*/lists/*.json"))
    newest.write_text(newest.read_text().replace('"format":1', '"format":2'))
    assert "newer rowgate" in shop.command("list", exit=1)


def test_several_tables_share_one_list_and_one_workbook_and_a_child_follows_its_parent(shop):
    shop.project.sql(
        "CREATE TABLE a (id INTEGER PRIMARY KEY, age INTEGER); INSERT INTO a VALUES (1, 20), (2, 5);"
        "CREATE TABLE b (id INTEGER PRIMARY KEY, a INTEGER REFERENCES a (id), n INTEGER);"
        "INSERT INTO b VALUES (1, 1, 0), (2, 2, 0)",
        "in.db",
    )
    shop.project.config("""
        source: {database: in.db, tables: "*"}
        load: {database: out.db}
        tables: {a: {validate: {rules: {age: "min:18"}}}}
    """)
    run = shop.project.run()
    assert (shop.states(), [one["table"] for one in run.rejects]) == ({"a:2": "missing", "b:2": "missing"}, ["a", "b"])
    assert "Still wrong" in shop.command("fix", "b:2", "n=7")
    summary = Workbook(run).edit(0, age=50).send_back(shop.project).summary
    assert (summary["recovered"], summary["open"], summary["tables"]["b"]["recovered"]) == (2, 0, 1)
    assert shop.project.rows("SELECT * FROM b") == [(1, 1, 0), (2, 2, 7)]
