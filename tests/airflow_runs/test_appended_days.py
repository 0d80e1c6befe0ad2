"""An append with no key, where a row that came twice would show."""

from datetime import UTC, datetime, timedelta

CONFIG = """
    schedule: "@daily"
    start_date: {start}
    source: {{database: in.db, query: "SELECT * FROM sales WHERE sold_at >= :window_start AND sold_at < :window_end"}}
    validate: {{rules: {{amount: integer}}, others: pass}}
    load: {{database: out.db, table: sales, mode: append}}
"""


def test_the_scheduled_run_completes_half_a_day_and_clearing_it_brings_a_mended_row_once(airflow):
    day = f"{datetime.now(UTC) - timedelta(days=1):%F}"
    dag = airflow.add_pipeline("half_days", CONFIG.format(start=day).replace('schedule: "@daily"', ""))
    rows = f"(1, '{day} 09:00:00', '5'), (2, '{day} 15:00:00', '6'), (3, '{day} 16:00:00', 'seven')"
    dag.sql(f"CREATE TABLE sales (id INTEGER, sold_at TEXT, amount TEXT); INSERT INTO sales VALUES {rows}", "in.db")
    assert dag.trigger({"from": day, "to": f"{day}T12:00"}).counts == (1, 1, 0)

    airflow.add_pipeline("half_days", CONFIG.format(start=day))
    scheduled = dag.scheduled_run()
    assert scheduled.counts == (3, 1, 1)
    assert dag.sql("SELECT id FROM sales ORDER BY id") == [(1,), (2,)]

    dag.sql("UPDATE sales SET amount = '7' WHERE id = 3", "in.db")
    scheduled.clear(["query"])
    assert scheduled.counts == (3, 1, 0)
    assert dag.sql("SELECT id FROM sales ORDER BY id") == [(1,), (2,), (3,)]
