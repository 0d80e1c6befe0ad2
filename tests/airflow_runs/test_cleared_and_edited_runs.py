"""Clearing tasks, and editing a config while its run is under way."""

from contextlib import closing

import apsw

from dev.processes import wait_for

CONFIG = """
    source: {{database: in.db, query: "SELECT id, name FROM people"}}
    map:
      mapping: {{id: $.id, name: {{path: $.name, transformer: {transformer}}}}}
    load: {{database: out.db, table: {table}, key: [id]}}
"""
PEOPLE = "CREATE TABLE people (id INTEGER, name TEXT); INSERT INTO people VALUES (1, 'Ada')"


def test_clearing_a_step_changes_nothing_and_clearing_the_run_reads_again(airflow):
    dag = airflow.add_pipeline("cleared", CONFIG.format(transformer="uppercase", table="people"))
    dag.sql(PEOPLE, "in.db")
    run = dag.trigger()
    assert run.counts == (1, 1, 0)
    dag.sql("INSERT INTO people VALUES (2, 'Bo')", "in.db")
    dag.sql("UPDATE people SET name = 'changed by hand'")

    announced = dag.asset_events
    assert {event["extra"]["loaded"] for event in announced} == {1}

    run.clear(["map"])
    assert run.counts == (0, 0, 0)
    assert dag.asset_events == announced
    assert "1 loaded" not in run.log("load", 2)
    assert run.tries["load"] == 2
    assert dag.sql("SELECT * FROM people") == [(1, "changed by hand")]

    run.clear(["query"])
    assert run.counts == (2, 2, 0)
    assert dag.sql("SELECT * FROM people") == [(1, "ADA"), (2, "BO")]
    assert dag.asset_events[-1]["extra"]["loaded"] == 2


def test_a_run_ends_on_the_config_that_it_began_with(airflow):
    dag = airflow.add_pipeline("edited", CONFIG.format(transformer="uppercase", table="people"))
    with closing(apsw.Connection(str(dag.folder / "in.db"))) as source:
        source.execute(f"{PEOPLE}; BEGIN EXCLUSIVE")  # holds the query task up
        run = dag.trigger()
        wait_for(lambda: list(airflow.home.glob("rowgate/edited/runs/*/plan.json")), "the run to begin")
        airflow.write("edited/config.yaml", CONFIG.format(transformer="lowercase", table="others"))
    run.wait_for_task("map", "success")
    airflow.write("edited/config.yaml", "half an edit: [")

    assert run.counts == (1, 1, 0)
    assert dag.sql("SELECT * FROM people") == [(1, "ADA")]
    assert dag.sql("SELECT name FROM sqlite_schema WHERE name = 'others'") == []
