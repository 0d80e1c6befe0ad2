"""Backfills through the REST API, and the runs around them."""

from datetime import UTC, datetime, timedelta

# With no key, a row that was read twice would be in the table twice.
DAILY_APPEND = """
    schedule: "@daily"
    start_date: {start}
    source:
      connection: till
      query: SELECT id, sold_at FROM sales WHERE sold_at >= :window_start AND sold_at < :window_end
    load: {{database: out.db, table: sales, mode: append}}
"""


def test_a_backfill_then_a_scheduled_and_a_manual_run_load_each_row_once(airflow, mysql):
    yesterday = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
    days = [yesterday - timedelta(days=back) for back in range(7, -1, -1)]
    times = [f"{day:%F} {time}" for day in days for time in ("00:00:00", "12:00:00", "23:59:59.999999")]
    values = ", ".join(f"({number}, '{time}')" for number, time in enumerate(times))
    mysql.execute("CREATE TABLE sales (id INT, sold_at DATETIME(6))", f"INSERT INTO sales VALUES {values}")
    airflow.connect("till", mysql.uri)
    dag = airflow.add_pipeline("sales", DAILY_APPEND.format(start="2100-01-01"))

    backfill = dag.backfill(days[0].isoformat(), days[6].isoformat(), max_active_runs=7)
    assert [run.counts for run in backfill] == [(3, 3, 0)] * 7
    assert backfill[1].get()["start_date"] < backfill[0].get()["end_date"]

    airflow.add_pipeline("sales", DAILY_APPEND.format(start=f"{yesterday:%F}"))
    assert dag.scheduled_run().counts == (3, 3, 0)

    assert dag.trigger().counts == (3, 0, 0)  # it is given the last whole day, which is loaded
    assert dag.sql("SELECT id FROM sales ORDER BY id") == [(number,) for number in range(24)]


def test_the_day_that_the_clocks_go_back_has_25_hours(airflow):
    dag = airflow.add_pipeline(
        "readings",
        """
        schedule: "@daily"
        timezone: Europe/Berlin
        start_date: 2100-01-01
        source: {database: in.db, query: "SELECT hour, taken FROM readings", cursor: taken}
        load: {database: out.db, table: readings, key: [hour]}
        """,
    )
    midnight = datetime(2025, 10, 25, 22, tzinfo=UTC)  # of 26 October, in Berlin
    values = ", ".join(f"({hour}, '{midnight + timedelta(hours=hour):%FT%TZ}')" for hour in range(-5, 60))
    dag.sql(f"CREATE TABLE readings (hour INTEGER, taken TEXT); INSERT INTO readings VALUES {values}", "in.db")

    runs = dag.backfill("2025-10-26T00:00:00+02:00", "2025-10-27T00:00:00+01:00")

    assert [run.counts for run in runs] == [(25, 25, 0), (24, 24, 0)]
    assert dag.sql("SELECT min(hour), max(hour), count(*) FROM readings") == [(0, 48, 49)]
    assert dag.sql("SELECT saved_cursor FROM _rowgate_runs") == [(None,), (None,)]
