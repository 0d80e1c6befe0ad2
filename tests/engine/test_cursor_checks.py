"""A cursor checks itself: a run reads from the beginning when the saved value can no longer be trusted."""

import pytest

from tests.engine import by_task

ROWS = """
    CREATE TABLE a (id INTEGER PRIMARY KEY, v TEXT, u TEXT);
    INSERT INTO a VALUES (1, 'x', '2026-01-01'), (2, 'x', '2026-02-01'), (3, 'x', '2026-03-01')
"""


def configure(project, source="", validate=""):
    project.config(f"""
        source: {{database: in.db, query: SELECT * FROM a, cursor: u, {source}}}
        validate: {{rules: {{v: alpha}}, others: pass, {validate}}}
        load: {{database: out.db, table: t, key: [id]}}
    """)


@pytest.fixture
def loaded(project):
    project.sql(ROWS, "in.db")
    configure(project)
    assert project.run().counts == (3, 3, 0)
    return project


def notes(run):
    return " ".join(run.summary["notes"])


def values(project):
    return "".join(v for (v,) in project.rows("SELECT v FROM t ORDER BY id"))


def age(project, days):
    """Moves the last full reading into the past."""
    then = f"strftime('%Y-%m-%dT%H:%M:%SZ', 'now', '-{days} days')"
    project.sql(f"UPDATE _rowgate_runs SET details = json_set(details, '$.read_all_at', {then})")


def test_a_week_after_the_last_full_reading_a_run_repairs_what_moved_no_cursor(loaded):
    loaded.sql("UPDATE a SET v = 'y' WHERE id = 1", "in.db")
    age(loaded, 6)
    assert (loaded.run().counts, values(loaded)) == ((1, 1, 0), "xxx")
    age(loaded, 7)
    assert loaded.run("--from", "2026-03-01", "--to", "2026-04-01").counts == (1, 1, 0)
    assert ("source.full_every" in notes(loaded.run()), values(loaded)) == (True, "yxx")
    assert loaded.run().counts == (1, 1, 0)


def test_ordinary_runs_do_not_put_off_the_full_reading_and_a_full_run_does(loaded):
    def last_full_reading():
        return loaded.rows("SELECT details ->> 'read_all_at' FROM _rowgate_runs ORDER BY position")[-1]

    first = last_full_reading()
    loaded.run()
    assert last_full_reading() == first
    loaded.run("--full")
    assert last_full_reading() > first


def test_the_week_of_a_cursor_from_0_2_starts_with_the_next_run(loaded):
    loaded.sql("UPDATE _rowgate_runs SET details = json_remove(details, '$.read_all_at', '$.cursor_start')")
    configure(loaded, "full_every: 0s")
    assert [loaded.run().counts[0] for _ in range(2)] == [1, 3]


def test_full_every_can_be_turned_off_and_needs_a_cursor(loaded):
    age(loaded, 400)
    assert loaded.run("--set", "source.full_every=never").counts == (1, 1, 0)
    assert "or `never`" in loaded.run("--set", "source.full_every=weekly").error
    assert "needs a `cursor`" in loaded.run("--set", "source.full_every=1d", "--set", "source.cursor=").error


@pytest.mark.parametrize("run", [lambda project: project.run().counts, lambda _: by_task.load(by_task.stage())])
def test_rows_that_were_already_open_count_toward_no_limit(loaded, run):
    configure(loaded, validate="max_rejected: 1")
    for id in (4, 5, 6):
        loaded.sql(f"INSERT INTO a VALUES ({id}, '!', '2026-0{id}-01')", "in.db")
        assert loaded.run().summary["open"] == id - 3
    age(loaded, 7)
    assert run(loaded) == (6, 3, 3)
    loaded.sql("UPDATE a SET v = '!' WHERE id < 3", "in.db")
    age(loaded, 7)
    assert loaded.run().exit == 40


@pytest.mark.parametrize("earlier", ["start: 2026-01-01", ""])
def test_an_earlier_start_loads_the_rows_that_it_adds(project, earlier):
    project.sql(ROWS, "in.db")
    configure(project, "start: 2026-02-01")
    project.run()
    configure(project, earlier)
    assert project.run("--from", "2026-03-01", "--to", "2026-04-01").exit == project.run("--rejects").exit == 0
    assert (project.run().counts, values(project)) == ((3, 3, 0), "xxx")
    configure(project, "start: 2026-02-01")
    assert project.run().counts == (1, 1, 0)


def test_a_run_with_another_query_is_undone_by_the_next(loaded):
    loaded.run("--run-id", "trial", "--set", "source.query=SELECT id, upper(v) AS v, u FROM a")
    assert values(loaded) == "XXX"
    assert ("The run trial loaded this table with another query" in notes(loaded.run()), values(loaded)) == (
        True,
        "xxx",
    )
    assert loaded.run().counts == (1, 1, 0)


def test_runs_with_other_param_values_keep_their_own_cursors(project):
    project.sql(ROWS, "in.db")
    project.config("""
        params: {least: 1}
        source: {database: in.db, query: "SELECT * FROM a WHERE id >= :least", cursor: u}
        load: {database: out.db, table: t, key: [id]}
    """)
    assert [project.run("--param", f"least={least}").counts[0] for least in (1, 2, 1, 2)] == [3, 2, 1, 1]


@pytest.mark.parametrize("stray", ["NULL", "'9999-01-01'", "'2026-01-01'"])
@pytest.mark.parametrize("partitions", ["", "partitions: {column: id, count: 2}"])
def test_the_copy_follows_a_source_that_was_restored_from_a_backup(loaded, stray, partitions):
    configure(loaded, partitions)
    loaded.sql(f"UPDATE a SET v = 'o', u = '2026-01-01'; UPDATE a SET u = {stray} WHERE id = 3", "in.db")
    by_task.load(*by_task.stage_parts())
    assert values(loaded) == "ooo"
    loaded.sql("UPDATE a SET v = 'n', u = '2026-01-02' WHERE id = 1", "in.db")
    assert (notes(loaded.run()), values(loaded)) == ("", "noo")


def test_a_fall_within_the_lookback_is_no_restore(loaded):
    loaded.sql("UPDATE a SET u = '2026-02-28 23:50' WHERE id = 3", "in.db")
    assert loaded.run().counts == (1, 1, 0)
    loaded.sql("UPDATE a SET u = '2026-02-28 23:40' WHERE id = 3", "in.db")
    assert "greatest u has fallen" in notes(loaded.run())
