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
