"""A whole database in one DAG."""

SHOP = """
    CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers (id));
    CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE audit_log (line TEXT);
    INSERT INTO customers VALUES (1, 'Ada'), (2, 'Bo');
    INSERT INTO orders VALUES (10, 1), (11, 2), (12, 2);
"""
CONFIG = """
    source: {database: in.db, tables: "*", except: [audit_*]}
    load: {database: out.db, deletes: follow}
    tables:
      customers: {validate: {rules: {name: required}}, load: {table: people}}
"""


def test_it_has_the_usual_tasks_follows_deletes_and_announces_the_tables_that_changed(airflow):
    dag = airflow.add_pipeline("replica", CONFIG)
    dag.sql(SHOP, "in.db")

    def announced(run):
        events = (event for event in dag.asset_events if event["source_run_id"] == run.id)
        return {event["uri"].rstrip("/").rpartition("/")[2]: event["extra"] for event in events}

    first = dag.trigger()
    assert first.counts == (5, 5, 0)
    assert set(first.states) == {"query", "validate", "map", "load", "report", "cleanup"}
    assert {name: extra["inserted"] for name, extra in announced(first).items()} == {
        "people": 2,
        "orders": 3,
        "replica": 5,
    }
    assert "Copies the tables ` * `, but for ` audit_* `, from" in dag.details["doc_md"]

    dag.sql("DELETE FROM orders WHERE id = 12", "in.db")
    second = dag.trigger()
    assert second.counts == (4, 4, 0)
    assert {name: extra["deleted"] for name, extra in announced(second).items()} == {"orders": 1, "replica": 1}
    assert dag.sql("SELECT orders.id, name FROM orders JOIN people ON people.id = customer") == [
        (10, "Ada"),
        (11, "Bo"),
    ]
    assert dag.sql("SELECT \"table\" FROM pragma_foreign_key_list('orders')") == [("people",)]


def test_a_held_table_fails_the_run_after_its_report_and_the_form_lets_the_deletes_through(airflow, airflow_mail):
    dag = airflow.add_pipeline("held_copy", CONFIG + "    report: {to: [held@example.com]}\n")
    numbers = "WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 500) SELECT id FROM n"
    dag.sql(f"{SHOP} CREATE TABLE log AS {numbers}", "in.db")
    assert dag.trigger().wait() == "success"

    def announced(run):
        events = (event for event in dag.asset_events if event["source_run_id"] == run.id)
        return {event["uri"].rstrip("/").rpartition("/")[2] for event in events}

    dag.sql("DELETE FROM log; DELETE FROM orders WHERE id = 12", "in.db")
    run = dag.trigger()
    assert (run.wait(), run.states["report"], announced(run)) == ("failed", "success", {"orders"})
    assert "&#34;Allow deletes&#34; 500" in run.report
    [mail] = airflow_mail.to("held@example.com")
    assert mail["Subject"] == "held_copy: 1 table held"
    assert '"Allow deletes" 500' in mail.get_body(("plain",)).get_content()
    run.clear(["load", "report", "cleanup"])
    assert (run.wait(), announced(run)) == ("failed", {"orders"})

    run = dag.trigger({"allow_deletes": 500})
    assert (run.wait(), announced(run)) == ("success", {"log", "held_copy"})
