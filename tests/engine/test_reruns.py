"""Running again loads what is missing, doubles nothing, and never puts older data over newer."""

import shutil
import time

import pytest

from rowgate.databases import Statement
from tests.databases.pipelines import on, on_servers
from tests.engine.test_file_drops import configure, drop
from tests.engine.test_windows import CURSOR, WINDOWED, add, ids

DAY = ("--from", "2025-03-01", "--to", "2025-03-02")


def notes(run):
    assert run.error is None
    return " ".join(run.summary["notes"])


@pytest.fixture
def days(project):
    project.config(WINDOWED.format(zone="UTC"))
    add(project, (1, "2025-03-01 09:00"), (2, "2025-03-02 09:00"))
    return project


def test_a_range_is_split_so_that_each_day_can_be_run_again(days):
    days.run("--from", "2025-03-01", "--to", "2025-03-03")
    add(days, (3, "2025-03-01 23:00"))
    assert (days.run(*DAY).summary["inserted"], ids(days)) == (1, [1, 2, 3])


def test_lost_hashes_double_nothing_and_the_run_says_so(days):
    days.run(*DAY)
    shutil.rmtree(days.folder / ".staging")
    assert "were not checked" in notes(days.run("--from", "2025-03-01", "--to", "2025-03-03"))
    assert ids(days) == [1, 2]


def test_hashes_take_eight_bytes_a_row_and_a_failed_run_keeps_none(days):
    days.run(*DAY, "--set", "source.min_rows=5")
    days.run(*DAY)
    assert [path.stat().st_size for path in days.folder.glob(".staging/*/appended/*")] == [8]


def test_a_column_that_is_new_or_unread_changes_no_appended_row(days):
    days.run(*DAY)
    days.sql("ALTER TABLE s ADD COLUMN vip DEFAULT 1", "in.db")
    assert days.run(*DAY).summary["skipped"] == 1


def test_another_source_may_append_equal_rows_to_the_same_table(days):
    days.run(*DAY)
    shutil.copy("in.db", "other.db")
    days.write(
        "other/config.yaml", WINDOWED.format(zone="UTC").replace("in.db", "../other.db").replace("out", "../out")
    )
    assert (days.cli("run", "other", *DAY).exit, ids(days)) == (0, [1, 1])


def test_a_query_with_no_window_adds_only_new_rows_unless_it_is_a_snapshot(project):
    project.config(
        "{source: {database: in.db, query: SELECT * FROM s}, load: {database: out.db, table: t, mode: append}}"
    )
    add(project, (1, None), (2, None))
    project.run()
    add(project, (3, None))
    assert (project.run().summary["inserted"], ids(project)) == (1, [1, 2, 3])
    add(project, (3, "changed"))
    assert "`key`" in project.run().error
    project.sql("DELETE FROM s", "in.db")
    add(project, (4, None))
    assert project.run().summary["inserted"] == 1
    stamped = "map={mapping: {id: $.id, at: {expr: utc()}}}"
    assert [project.run("--set", stamped).summary["inserted"] for _ in range(2)] == [1, 1]


def test_a_rotated_log_is_a_new_file(project):
    configure(project, "mode: append")
    drop(project, "log.csv", "n\n1\n")
    project.run()
    (project.folder / "inbox/log.csv").rename(project.folder / "inbox/log.1.csv")
    drop(project, "log.csv", "n\n2\n", age=-9)
    assert (project.run().error, project.rows("SELECT n FROM t")) == (None, [("1",), ("2",)])


def test_a_twin_is_appended_where_its_name_matters(project):
    configure(project, "mode: append")
    drop(project, "a.csv", "n\n1\n", age=1)
    drop(project, "b.csv", "n\n1\n")
    assert "b.csv has the same bytes as inbox/a.csv" in notes(project.run())
    assert project.run("--set", "load.table=u", "--set", "map.mapping={f: $._file}").counts == (2, 2, 0)


def test_an_old_file_whose_successor_is_gone_only_fills_gaps(project):
    configure(project, "key: id")
    drop(project, "jan.csv", "id,price\n1,8\n2,8\n", age=1)
    drop(project, "feb.csv", "id,price\n1,9\n")
    project.run()
    (project.folder / "inbox/feb.csv").unlink()
    project.sql("DELETE FROM t WHERE id = '2'")
    assert "only added the keys that were missing" in notes(project.run("--full"))
    assert project.rows("SELECT price FROM t ORDER BY id") == [("9",), ("8",)]


def test_one_path_that_is_touched_does_not_win_over_a_file_given_by_hand(project):
    configure(project, "key: id", "inbox/a.csv")
    drop(project, "a.csv", "id,price\n1,8\n")
    project.run()
    project.run("--file", project.write("fix.csv", "id,price\n1,9\n"))
    drop(project, "a.csv", "id,price\n1,8\n", age=-9)
    project.run()
    assert project.rows("SELECT price FROM t") == [("9",)]


@pytest.mark.parametrize("order", [(1, 2, 3, 1), (3, 2, 1), (3, 1, 2), (1, 3, 2)])
def test_dated_files_upsert_in_the_order_of_their_dates(project, order):
    configure(project, "key: id", "inbox/{window_start:%d-%m-%Y}.csv")
    for day, rows in enumerate(["1,a\n2,a\n3,a", "2,b\n3,b", "3,c"], 1):
        drop(project, f"0{day}-03-2025.csv", f"id,v\n{rows}\n")
    for day in order:
        assert project.run("--from", f"2025-03-0{day}", "--to", f"2025-03-0{day + 1}").error is None
    assert project.rows("SELECT v FROM t ORDER BY id") == [("a",), ("b",), ("c",)]


def test_an_old_day_is_replaced_again_without_the_later_days(project):
    configure(project, "mode: replace, by: day", "inbox/{window_start:%Y%m%d}.csv")
    for day in (1, 2):
        drop(project, f"2025030{day}.csv", f"day\n{day}\n")
    project.run("--from", "2025-03-01", "--to", "2025-03-03")
    assert project.run(*DAY).counts == (1, 1, 0)


def test_parts_are_all_read_again_when_one_changes(project):
    configure(project, "mode: replace, by: day")
    drop(project, "a.csv", "day,n\nmon,1\n")
    drop(project, "b.csv", "day,n\nmon,2\n")
    parts = ("--set", "source.files=parts")
    assert [project.run(*parts).counts[0] for _ in range(2)] == [2, 0]
    drop(project, "b.csv", "day,n\nmon,3\n", age=-9)
    project.run(*parts)
    assert project.rows("SELECT n FROM t ORDER BY n") == [("1",), ("3",)]


def test_replace_deletes_nothing_when_a_record_cannot_be_read(project):
    configure(project, "mode: replace, key: id", "inbox/a.ndjson")
    drop(project, "a.ndjson", '{"id": 1}\n{"id": 2}\n')
    project.run()
    drop(project, "a.ndjson", '{"id": 1}\n{"id": 2,\n')
    assert "none was deleted" in notes(project.run("--set", "validate.max_rejected=1"))
    assert ids(project) == [1, 2]


def test_a_new_hash_key_would_double_the_table_but_a_harmless_edit_would_not(project, monkeypatch):
    project.write("in.csv", "id\n1\n")
    project.config("""
        source: {file: in.csv}
        map: {transformers: {h: {type: hash, key_env: KEY}}, mapping: {id: {path: $.id, transformer: h}}}
        load: {database: out.db, table: t, key: id}
    """)
    monkeypatch.setenv("KEY", "old")
    project.run()
    assert project.run("--set", "map.mapping.id.transformer=trim|h").error is None
    monkeypatch.setenv("KEY", "new")
    assert "empty the table" in project.run().error
    assert project.rows("SELECT count(*) FROM t") == [(1,)]


@pytest.mark.parametrize("stray", [999_999_999, 10**15])
def test_a_stray_id_stops_no_later_row(project, stray):
    project.config(CURSOR.format(zone="UTC").replace("cursor: at", "cursor: id"))
    add(project, *((n, None) for n in (*range(1, 40), stray)))
    for later in (40, 41):
        project.run()
        add(project, (later, None))
    assert (project.run().error, ids(project)[-3:]) == (None, [40, 41, stray])


@pytest.mark.parametrize("unit", [1, 1000])
def test_unix_time_looks_back_a_quarter_of_an_hour_and_not_from_the_future(project, unit):
    project.config(CURSOR.format(zone="UTC"))
    now = int(time.time())
    add(project, (1, (now - 60) * unit), (2, (now + 86400) * unit))
    project.run()
    add(project, (3, (now - 900) * unit), (4, (now - 4000) * unit))
    project.run()
    assert ids(project) == [1, 2, 3]
    project.run("--set", "source.lookback=2h")
    assert ids(project) == [1, 2, 3, 4]


def test_a_cursor_run_of_a_hundred_new_rows_that_are_all_bad_fails(project):
    project.config(CURSOR.format(zone="UTC"))
    add(project, (1, "2025-03-01 09:00"))
    project.run()
    add(project, *((n, "2025-03-01 09:01", "bad") for n in range(2, 102)))
    assert project.run().exit == 40


def test_a_cursor_begins_at_its_start_and_min_rows_may_be_a_share(project):
    project.config(CURSOR.format(zone="UTC").replace("cursor: at", "cursor: at, start: 2025-03-01, min_rows: 80%"))
    add(project, (1, "2025-02-28"), *((n, "2025-03-01") for n in range(2, 7)))
    assert [project.run(*flags).counts[0] for flags in ((), (), ("--full",))] == [5, 5, 6]
    project.sql("DELETE FROM s WHERE id > 4", "in.db")
    assert "80% of the last, so 5" in project.run("--full").error


@pytest.mark.parametrize(
    ("sql", "may_repeat"),
    [
        ("INSERT INTO t VALUES (:k, :n) ON CONFLICT (k) DO UPDATE SET n = excluded.n + 1, m = :n", True),
        ("INSERT INTO t VALUES (:k, :n) ON CONFLICT (k) DO UPDATE SET n = coalesce(excluded.n, t.n)", True),
        ("INSERT INTO t VALUES (:k, :n) ON CONFLICT (k) DO UPDATE SET m = 1, n = t.n + excluded.n", False),
        ("INSERT INTO t VALUES (:k, :n) ON DUPLICATE KEY UPDATE n = VALUES(n) * 2", True),
        ("INSERT INTO t VALUES (:k, :n) AS new ON DUPLICATE KEY UPDATE n = new.n * 2", True),
        ("INSERT INTO t VALUES (:k, :n) ON DUPLICATE KEY UPDATE tags = CONCAT(tags, :n)", False),
        ("UPDATE t SET total = price * :n WHERE k = :k", True),
        ("UPDATE t SET `stock` = stock - :n WHERE k = :k", False),
    ],
)
def test_a_statement_may_repeat_unless_it_builds_on_what_it_stored(sql, may_repeat):
    assert Statement(sql, "mysql").may_repeat == may_repeat


@on("sqlite", "mysql")
def test_an_upsert_that_no_index_stops_is_refused(site):
    site.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)")
    assert "no unique index" in site.load([{"v": "a"}], query="REPLACE INTO t (v) VALUES (:v)").error


@on_servers
def test_the_ledger_lives_in_the_schema_of_its_table_under_any_spelling(site):
    own = "public" if site.kind == "postgres" else site.server.name
    assert [site.load([{"n": 1}], mode="append", table=name).summary["inserted"] for name in ("t", f"{own}.t")] == [
        1,
        0,
    ]
    if site.kind == "postgres":
        site.execute("CREATE SCHEMA sales")
        assert site.load([{"n": 1}], mode="append", table="sales.t").summary["inserted"] == 1
        assert site.rows("SELECT target FROM sales._rowgate_runs") == [("sales.t",)]
