"""A table that cannot be loaded is held, and the others commit. Each refusal's advice is followed to a green run."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import rowgate
from rowgate.databases.target import Transaction
from rowgate.engine.commands import airflow_tasks
from rowgate.staging import RunFolder
from tests.databases.pipelines import on
from tests.engine import by_task
from tests.engine.related import CHECKS_MAIL, foreign_keys

UNREADABLE = {"source": {"query": "SELECT * FROM nowhere"}}


def rows_of(table, count):
    return f"INSERT INTO {table} VALUES {', '.join(f'({n})' for n in range(count))}"


def advised(run):
    return re.search(r"--allow-deletes \d+", run.error)[0].split()


def held(run):
    assert (run.exit, run.summary["status"]) == (3, "partial"), run.stderr
    return list(run.summary["held"])


def count(copy, table):
    return copy.site.rows(f"SELECT count(*) FROM {table}")[0][0]


@pytest.fixture
def logs(copy):
    copy.change("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE keyed (id INT PRIMARY KEY)")
    copy.change("CREATE TABLE log (id INT)", rows_of("a", 2), rows_of("keyed", 200), rows_of("log", 300))
    copy.configure()
    assert copy.run().exit == 0
    return copy


def test_tables_that_trip_the_guard_are_held_until_the_deletes_are_allowed(logs):
    logs.change("INSERT INTO a VALUES (7)", "DELETE FROM keyed WHERE id >= 50", "DELETE FROM log")
    for _ in range(2):
        run = logs.run()
        assert held(run) == ["keyed", "log"]
        assert [count(logs, table) for table in ("a", "keyed", "log")] == [3, 200, 300]
        assert (run.counts, run.summary["deleted"], run.summary["notes"]) == ((3, 3, 0), 0, [])
    run = logs.run(*advised(run))
    assert held(run) == ["log"]
    run = logs.run(*advised(run))
    assert (run.exit, run.summary["held"], count(logs, "keyed"), count(logs, "log")) == (0, {}, 50, 0)


@on("sqlite")
@pytest.mark.parametrize(
    ("config", "exit"),
    [
        ({"load": {"max_deleted": 10}}, 1),
        ({"source": {"min_rows": 60}}, 1),
        ({"validate": {"rules": {"id": "integer|min:5"}, "max_rejected": 0}}, 40),
    ],
)
def test_a_limit_that_the_config_states_fails_the_whole_run(logs, config, exit):
    logs.configure(tables={"keyed": config})
    logs.change("INSERT INTO a VALUES (7)", "DELETE FROM keyed WHERE id >= 50 AND id < 199", "DELETE FROM log")
    run = logs.run("--allow-deletes", "149") if exit == 40 or "source" in config else logs.run()
    assert (run.exit, run.summary["status"], run.summary["held"], count(logs, "a")) == (exit, "failed", {}, 2)


@on("sqlite")
def test_a_run_in_which_every_table_would_be_held_fails(logs):
    logs.configure(tables=dict.fromkeys(["a", "keyed"], UNREADABLE))
    logs.change("DELETE FROM log WHERE id > 0")
    run = logs.run()
    assert (run.exit, run.summary["status"], run.summary["held"]) == (1, "failed", {})
    assert [line.partition(":")[0] for line in run.error.splitlines()] == ["a", "keyed", "log"]


@on("sqlite")
@pytest.mark.parametrize("cursor", [{}, {"cursor": "id", "lookback": 1}])
def test_a_run_that_would_empty_every_table_fails(logs, cursor):
    logs.configure(cursor)
    logs.change("DELETE FROM a", "DELETE FROM keyed", "DELETE FROM log")
    for run in (logs.run("--allow-deletes", "299"), logs.run()):
        assert (run.exit, "every table would be emptied" in run.error, count(logs, "a")) == (1, True, 2)
    assert held(logs.run("--set", "load.allow_empty=true")) == ["keyed", "log"]
    assert (logs.run(*advised(run)).summary["deleted"], logs.run().exit) == (500, 0)


@on("sqlite")
def test_emptying_a_small_table_gets_a_note(logs):
    logs.change("DELETE FROM a")
    assert logs.run().summary["notes"] == ["a: The source has no rows now, so all 2 were deleted."]
    assert logs.run().summary["notes"] == []


@on("sqlite")
@pytest.mark.parametrize("rows", [3, 300])
def test_a_table_with_only_bad_rows_is_not_emptied(logs, rows):
    logs.change(f"DELETE FROM log WHERE id >= {rows}")
    logs.run("--allow-deletes", "300")
    logs.configure(tables={"log": {"validate": {"rules": {"id": "email"}}}})
    assert (held(run := logs.run()), count(logs, "log")) == (["log"], rows)
    assert "rowgate run pipeline --dry-run" in run.error
    assert "id format is invalid" in logs.site.project.cli("run", ".", "--dry-run").stdout
    assert logs.run(*advised(run)).summary["open"] == rows


def test_rows_wait_for_a_parent_table_that_has_never_loaded(shop):
    shop.change("INSERT INTO bill VALUES (40, NULL, 5)")
    shop.configure(tables={"buyer": UNREADABLE})
    assert (held(shop.run()), shop.ids("bill"), len(shop.quarantine())) == (["buyer"], [40], 4)
    shop.configure()
    assert (shop.run().exit, shop.ids("bill"), shop.quarantine()) == (0, [10, 11, 20, 30, 40], {})
    assert len(foreign_keys("bill")) == (shop.site.kind != "sqlite")


@on("sqlite")
def test_a_held_table_keeps_its_cursor_and_its_quarantine(shop):
    source = {"cursor": "seen", "lookback": 0}
    shop.configure(source, tables={"buyer": CHECKS_MAIL})
    shop.run()
    shop.change("INSERT INTO buyer VALUES (4, 'd@example.com', 4), (5, 'e@example.com', 9)")
    shop.change("INSERT INTO bill VALUES (40, 4, 5)")
    shop.site.execute(
        "ALTER TABLE buyer ADD COLUMN x", "CREATE TRIGGER no BEFORE INSERT ON buyer BEGIN SELECT f(); END"
    )
    assert held(run := shop.run()) == ["buyer"]
    assert (run.summary["open"], sorted(shop.quarantine())) == (3, ["bill:20", "bill:40", "buyer:2"])
    shop.site.execute("DROP TRIGGER no", "ALTER TABLE buyer DROP COLUMN x")
    assert shop.run().summary["tables"]["buyer"]["read"] == 3
    assert (shop.ids("bill"), sorted(shop.quarantine())) == ([10, 11, 30, 40], ["bill:20", "buyer:2"])


@on("mysql", "postgres")
def test_a_table_that_the_user_may_not_read_is_held_until_it_is_granted(shop):
    user, address = f"{shop.server.name}_u", urlsplit(shop.server.uri)
    grants = (f"GRANT {grant} TO {user}" for grant in ("SELECT ON buyer", "SELECT ON staff", "INSERT ON bill"))
    shop.change(f"CREATE USER {user}", *grants)
    shop.site.project.connect("src", address._replace(netloc=f"{user}@{address.netloc.rpartition('@')[2]}").geturl())
    shop.configure()
    assert (held(shop.run()), shop.ids("staff")) == (["bill"], [1, 5, 9])
    shop.change(f"GRANT SELECT ON bill TO {user}")
    assert (shop.run().exit, shop.verify()) == (0, {})


@on("sqlite")
def test_each_interface_says_which_table_is_held(shop):
    project = shop.site.project
    shop.configure(tables={"staff": UNREADABLE})
    preview = project.run("--dry-run")
    assert (held(preview), preview.summary["read"]) == (["staff"], 7)
    with pytest.raises(rowgate.HeldError, match=r"staff is held: .*no such table") as raised:
        rowgate.run(".")
    outcome = raised.value.outcome
    assert (outcome.status, list(outcome.held), outcome.inserted) == ("partial", ["staff"], 7)
    assert all(words in Path(outcome.report).read_text() for words in ("1 table was held", "staff (held)"))
    assert "staff is held" in project.cli("history", ".").stdout
    assert "no such table" in project.cli("verify", ".").stderr


@on("sqlite")
def test_a_table_that_fails_in_one_partition_is_held_whole(shop):
    overflows = "SELECT id, abs(-9223372036854775807 - (id = 9)) AS boss FROM staff"
    shop.configure({"partitions": {"column": "id", "count": 2}}, tables={"staff": {"source": {"query": overflows}}})
    assert by_task.load(*by_task.stage_parts()) == (7, 7, 0)
    assert not shop.site.has_table("staff")
    with pytest.raises(rowgate.HeldError, match="staff is held"):
        airflow_tasks.cleanup("pipeline", "parts")


@on("sqlite")
def test_a_load_that_is_stopped_just_after_its_commit_still_knows_what_it_held(logs, monkeypatch):
    def stop_after_commit(self, kind, *rest):
        end(self, kind, *rest)
        if kind is None:
            raise KeyboardInterrupt

    logs.change("DELETE FROM log")
    staged, end = by_task.stage(), Transaction.__exit__
    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "__exit__", stop_after_commit)
        with pytest.raises(KeyboardInterrupt):
            by_task.load(staged)
    by_task.load(staged)
    summary = RunFolder.find("pipeline")[0].summary()
    assert (summary.status, list(summary.held)) == ("partial", ["log"])


@on("sqlite")
def test_a_misspelt_mask_is_refused_though_the_last_table_is_held(shop):
    shop.configure(tables={"staff": UNREADABLE}, report={"mask": ["email"]})
    assert 'there is no field "email"' in shop.run().error


@pytest.mark.parametrize("load", ["mode: replace", "mode: replace, key: [id]", "key: [id], deletes: follow"])
def test_one_table_is_emptied_only_if_all_its_rows_may_go(project, load):
    project.sql(f"CREATE TABLE s (id INT); {rows_of('s', 5)}", "in.db")
    project.config(f"source: {{database: in.db, query: SELECT * FROM s}}\nload: {{database: out.db, table: t, {load}}}")
    project.run()
    project.sql("DELETE FROM s", "in.db")
    assert "--allow-deletes" in project.run().error
    assert (run := project.run("--allow-deletes", "4")).exit == 1
    assert project.run(*advised(run)).summary["deleted"] == 5


@pytest.mark.parametrize("way_out", [["--full", "--allow-deletes", "1"], ["--set", "load.mode=replace"]])
def test_deletes_are_no_longer_refused_once_the_other_pipelines_rows_are_gone(project, way_out):
    for name, id in (("other", 1), (".", 2)):
        project.write(f"{name}/in.csv", f"id\n{id}\n")
        load = f"{{database: {project.folder / 'out.db'}, table: t, key: [id]}}"
        project.write(f"{name}/config.yaml", f"source: {{file: in.csv}}\nload: {load}")
        assert project.cli("run", name).exit == 0
    follow = "--set", "load.deletes=follow"
    assert "run once with --full and --allow-deletes" in project.run(*follow).error
    assert project.run(*way_out, *follow * ("--full" in way_out)).summary["deleted"] == 1
    assert project.run().exit == project.run(*follow).exit == 0
    project.cli("run", "other")
    assert project.run(*follow).exit == 1
