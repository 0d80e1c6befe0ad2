"""One pipeline after another, under the scheduler."""

from dev.processes import wait_for

FIRST = """
    source: {file: in.csv}
    validate: {rules: {id: integer}, max_rejected: 0}
    load: {database: out.db, table: t, key: [id]}
"""
SECOND = """
    after: [orders_in]
    source: {database: ../orders_in/out.db, query: SELECT count(*) AS orders FROM t}
    load: {database: out.db, table: totals, mode: append}
"""


def test_it_runs_once_for_each_load_and_not_after_a_failed_or_a_cleared_one(airflow):
    first, second = airflow.add_pipeline("orders_in", FIRST), airflow.add_pipeline("orders_total", SECOND)
    second.unpause()

    def load(content):
        airflow.write("orders_in/in.csv", content)
        run = first.trigger()
        return run, run.wait()

    def follower(number):
        return wait_for(lambda: second.runs("asset_triggered")[number:], "the pipeline that comes after")[0]

    good, _ = load("id\n1\n")
    assert follower(0).counts == (1, 1, 0)

    assert load("id\n2\nx\n")[1] == "failed"
    good.clear(["load"])
    assert good.wait() == "success"
    last, _ = load("id\n2\n3\n")

    assert follower(1).counts == (1, 1, 0)
    causes = [run.get("/upstreamAssetEvents")["asset_events"] for run in second.runs("asset_triggered")]
    assert [[event["source_run_id"] for event in events] for events in causes] == [[good.id], [last.id]]
    assert second.sql("SELECT orders FROM totals") == [(1,), (3,)]


def test_with_a_schedule_too_either_starts_a_run(airflow):
    airflow.write("either_in/in.csv", "id\n1\n")
    airflow.write("either/in.csv", "id\n1\n")
    first = airflow.add_pipeline("either_in", FIRST)
    second = airflow.add_pipeline("either", f"{FIRST}    after: either_in\n    schedule: '@daily'\n")

    assert second.scheduled_run().wait() == "success"
    first.trigger()

    assert wait_for(lambda: second.runs("asset_triggered"), "the load to start a run")[0].wait() == "success"
