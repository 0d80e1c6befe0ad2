from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from rowgate.staging import RunFolder
from tests.engine import by_task

CURSOR = """
    timezone: {zone}
    source: {{database: in.db, query: SELECT * FROM s, cursor: at}}
    validate: {{rules: {{id: integer, at: , v: "not_in:bad"}}}}
    load: {{database: out.db, table: t, key: [id]}}
"""
WINDOWED = """
    timezone: {zone}
    schedule: "@daily"
    source:
      database: in.db
      query: SELECT * FROM s WHERE at >= :window_start AND at < :window_end
    load: {{database: out.db, table: t, mode: append}}
"""


def add(project, *rows):
    values = ", ".join(f"({id}, {'NULL' if at is None else repr(at)}, '{''.join(v)}')" for id, at, *v in rows)
    project.sql(
        f"CREATE TABLE IF NOT EXISTS s (id INTEGER PRIMARY KEY, at, v); REPLACE INTO s VALUES {values}", "in.db"
    )


def ids(project):
    return [id for (id,) in project.rows("SELECT id FROM t ORDER BY id")]


def notes():
    return " ".join(RunFolder.find("pipeline")[0].summary().notes)


@pytest.fixture
def synced(project):
    project.config(CURSOR.format(zone="UTC"))
    add(project, (1, "2025-03-01 08:00:00"), (2, "2025-03-02T12:00:00"))
    assert project.run().counts == (2, 2, 0)
    return project


def test_a_cursor_reads_ties_late_commits_nulls_and_other_spellings_but_not_old_rows(synced):
    add(synced, (3, "2025-03-02 12:00"), (4, "2025-03-02T11:45:00Z"), (5, None), (6, "2025-03-02T07:30:00-05:00"))
    add(synced, (7, "2025-03-02T11:44:59"), (8, "2025-03-02T13:00:00+02:00"))
    synced.run()
    assert ids(synced) == [1, 2, 3, 4, 5, 6]


def test_a_new_time_zone_loses_no_row(synced):
    add(synced, (3, "2025-03-02 14:00"))
    synced.run("--set", "timezone=Asia/Tokyo")
    assert ids(synced) == [1, 2, 3]
    assert "time zone" in notes()


def test_a_window_and_a_lookback_may_reach_the_ends_of_the_calendar(synced):
    assert synced.run("--from", "0001-01-01", "--to", "9999-12-31").counts == (2, 2, 0)
    assert synced.run("--set", "source.lookback=999999w").counts == (2, 2, 0)


def test_a_window_of_numbers_over_times_is_refused(synced):
    assert '"at" holds times' in synced.run("--from", "20250301").error


def test_a_future_date_does_not_carry_the_cursor_away(synced):
    add(synced, (3, "2999-01-01"))
    synced.run()
    add(synced, (4, "2025-04-01"))
    synced.run()
    assert ids(synced) == [1, 2, 3, 4]


def test_an_integer_cursor_looks_back_by_ids_and_keeps_every_digit(project):
    project.config(CURSOR.format(zone="UTC").replace("cursor: at", "cursor: id, lookback: 2"))
    big = 2**60
    add(project, (big, None))
    project.run()
    add(project, (big - 3, None), (big - 2, None), (big + 1, None))
    project.run()
    assert ids(project) == [big - 2, big, big + 1]
    assert "holds numbers" in project.run("--from", "2025-01-01").error


def test_the_lookback_widens_when_the_clocks_go_back(project):
    project.config(CURSOR.format(zone="Europe/London"))
    add(project, (1, "2025-10-26 01:55:00"))
    project.run()
    add(project, (2, "2025-10-26 01:05:00"), (3, "2025-10-26 00:50:00"))
    project.run()
    assert ids(project) == [1, 2]


def test_one_bad_row_cannot_stall_a_cursor(synced):
    add(synced, (3, "2025-05-01", "bad"))
    synced.run()
    assert (run := synced.run("--set", "validate.max_rejected=1%")).counts == (1, 0, 1)
    assert run.exit == 0


def test_a_failed_run_and_a_window_leave_the_cursor(synced):
    add(synced, (3, "2025-04-01"), (4, "2025-05-01", "bad"), (5, "2025-06-01"))
    assert synced.run("--set", "validate.max_rejected=0").exit == 40
    assert synced.run("--from", "2025-06-01", "--to", "2025-07-01").counts == (1, 1, 0)
    synced.run()
    assert ids(synced) == [1, 2, 3, 5]


def test_a_new_query_or_a_missing_table_starts_from_the_beginning_and_says_why(synced):
    assert synced.run("--set", "source.query=SELECT * FROM s WHERE id > 0").counts[0] == 2
    assert "The query, its cursor or the time zone changed" in notes()
    synced.sql("DROP TABLE t")
    assert synced.run().counts[0] == 2
    assert "was missing" in notes()
    assert synced.run("--set", "source.query=SELECT * FROM s WHERE id > 0").counts[0] == 2


def test_new_rules_say_that_full_brings_in_the_old_rows(synced):
    assert synced.run("--set", "validate.rules.v=max:9").counts[0] == 1
    assert "--full" in notes()
    assert synced.run("--full").counts[0] == 2


def test_a_cleared_run_reads_from_where_it_first_did(synced):
    add(synced, (3, "2025-04-01"), (4, "2025-05-01"))
    assert [synced.run("--run-id", "daily").counts[0] for _ in range(2)] == [3, 3]


@pytest.mark.parametrize("day", ["2025-03-30", "2025-10-26"])
def test_short_windows_across_a_clock_change_append_each_row_once(project, day):
    project.config(WINDOWED.format(zone="Europe/London"))
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(hours=1)
    moments = [start + timedelta(minutes=20 * n) for n in range(13)]
    local = [moment.astimezone(ZoneInfo("Europe/London")).replace(tzinfo=None) for moment in moments[:-1]]
    add(project, *enumerate(moment.isoformat() for moment in local))
    for interval in zip(moments[::2], moments[2::2], strict=False):
        by_task.load(by_task.stage(trigger="scheduled", interval=interval))
    assert ids(project) == list(range(12))


def test_an_appended_window_adds_nothing_twice_and_an_unclear_overlap_names_the_earlier_run(project):
    project.config(WINDOWED.format(zone="UTC"))
    add(project, (1, "2025-03-01T23:59:59"), (2, "2025-03-02"))
    day = ["--from", "2025-03-01", "--to", "2025-03-02"]
    assert project.run(*day, "--run-id", "first").counts == (1, 1, 0)
    assert project.run(*day).counts == project.run(*day, "--run-id", "first").counts == (1, 0, 0)
    assert project.run("--from", "2025-03-01T12:00", "--to", "2025-03-03").counts == (2, 1, 0)
    assert project.run("--full").counts == (2, 0, 0)
    add(project, (3, "2025-03-01T13:00"))
    assert "the run first" in project.run("--from", "2025-03-01T12:00", "--to", "2025-03-02").error
    assert ids(project) == [1, 2]
    project.run("--full", "--again")
    assert ids(project) == [1, 1, 2, 2, 3]


def test_a_windowed_run_with_no_interval_takes_the_last_whole_one(project):
    project.config(WINDOWED.format(zone="Asia/Tokyo"))
    today = datetime.now(ZoneInfo("Asia/Tokyo")).date()
    add(project, *((n, str(today - timedelta(n))) for n in range(3)))
    project.run()
    assert ids(project) == [1]


def test_a_dated_path_reads_the_file_of_each_day_in_the_window(project):
    project.config("""
        source: {file: "drop/{window_start:%Y%m%d}.csv"}
        load: {database: out.db, table: t, mode: append}
    """)
    for day in (1, 2, 3):
        project.write(f"drop/2025030{day}.csv", f"id\n{day}\n")
    project.run("--from", "2025-03-01", "--to", "2025-03-03")
    assert ids(project) == ["1", "2"]
    assert "20250304.csv" in project.run("--from", "2025-03-03", "--to", "2025-03-05").error
    assert "Give `from` and `to`" in project.run().error


@pytest.mark.parametrize(
    ("load", "says"),
    [("table: t, mode: replace, key: id", "Add `by`"), ("table: t, mode: append", "must be an upsert")],
)
def test_a_cursor_needs_a_load_that_can_repeat(project, load, says):
    project.config(f"source: {{database: in.db, query: SELECT 1, cursor: at}}\nload: {{database: out.db, {load}}}")
    assert says in project.run().error


def test_a_masked_cursor_column_does_not_show_in_the_window(synced):
    page = Path(synced.run("--set", "report.mask=[at]").summary["report"]).read_text()
    assert ("From ••• on" in page, "2025-03-02" in page) == (True, False)


@pytest.mark.parametrize(("by", "left"), [("v", [1, 2, 3]), ("day", [1, 3])])
def test_a_cursor_run_replaces_a_group_only_if_it_reads_all_of_it(project, by, left):
    project.config(f"""
        source: {{database: in.db, query: SELECT * FROM s, cursor: at}}
        map: {{mapping: {{id: $.id, day: $.at, v: $.v}}}}
        load: {{database: out.db, table: t, key: id, mode: replace, by: {by}}}
    """)
    add(project, (1, "2025-03-01", "group"), (2, "2025-03-02", "group"), (3, "2025-03-02", "group"))
    project.run()
    project.sql("DELETE FROM s WHERE id = 2", "in.db")
    project.run()
    assert ids(project) == left
    project.run("--full")
    assert ids(project) == [1, 3]


def test_a_default_that_comes_back_from_the_form_keeps_its_cursor(synced):
    synced.config(CURSOR.format(zone="UTC") + "    params: {rate: 1.10}")
    assert [by_task.load(by_task.stage(params=params))[0] for params in ({}, {"rate": 1.1})] == [2, 1]
