"""What fails a run, what is retried, and who is told."""

import json
import re
import socket
from urllib.parse import quote

import pytest

from dev.processes import wait_for


@pytest.fixture
def dead_port():
    """A port that is ours and refuses every connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def test_a_permanent_error_fails_the_run_without_a_retry_and_the_report_goes_out(airflow, airflow_mail):
    airflow.write("too_dirty/in.csv", "id,email\n1,a@example.com\n2,nonsense\n")
    dag = airflow.add_pipeline(
        "too_dirty",
        """
        airflow: {retries: 3, retry_delay: 1s}
        source: {file: in.csv}
        validate: {rules: {id: integer, email: email}, max_rejected: 0}
        load: {database: out.db, table: t, key: [id]}
        report: {to: [too-dirty@example.com]}
        """,
    )
    run = dag.trigger()

    assert run.wait() == "failed"
    assert [run.states[task] for task in ("load", "report", "cleanup")] == ["failed", "success", "upstream_failed"]
    assert run.tries["load"] == 1
    assert "max_rejected" in run.log("load")
    [mail] = airflow_mail.to("too-dirty@example.com")
    assert "max_rejected" in mail.get_body().get_content()
    assert dag.sql("SELECT name FROM sqlite_schema") == []


def test_an_unreachable_server_is_retried_until_it_is_back(airflow, airflow_mail, mysql, dead_port):
    mysql.execute("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1), (2)")
    airflow.connect("flaky", re.sub("[^@]+$", f"127.0.0.1:{dead_port}/{mysql.name}", mysql.uri))
    dag = airflow.add_pipeline(
        "flaky",
        """
        airflow: {retries: 20, retry_delay: 3s}
        source: {connection: flaky, query: SELECT id FROM t}
        load: {database: out.db, table: t, mode: append}
        report: {to: [flaky@example.com]}
        """,
    )
    run = dag.trigger()
    run.wait_for_task("query", "up_for_retry")
    airflow.connect("flaky", mysql.uri)

    assert run.counts == (2, 2, 0)
    assert run.tries["query"] > 1
    assert 'connection "flaky"' in run.log("query", 1)
    assert dag.sql("SELECT id FROM t") == [(1,), (2,)]
    assert airflow_mail.to("flaky@example.com") == []


def test_a_mail_failure_fails_the_report_alone_and_clearing_it_loads_nothing_again(airflow, smtp, dead_port):
    airflow.connect("post_office", json.dumps(json.loads(smtp.connection) | {"port": dead_port}))
    airflow.write("lost_mail/in.csv", "id\n1\nx\n")
    dag = airflow.add_pipeline(
        "lost_mail",
        """
        airflow: {retries: 0}
        source: {file: in.csv}
        validate: {rules: {id: integer}}
        load: {database: out.db, table: t, mode: append}
        report: {to: [someone@example.com], connection: post_office}
        """,
    )
    run = dag.trigger()

    assert run.wait() == "failed"
    assert [task for task, state in run.states.items() if state == "failed"] == ["report"]
    assert dag.sql("SELECT id FROM t") == [(1,)]

    airflow.connect("post_office", smtp.connection)
    run.clear(["report"])

    assert run.counts == (2, 1, 1)
    assert run.tries["load"] == 1
    assert [mail["Subject"] for mail in smtp.messages] == ["lost_mail: 1 of 2 rows rejected"]
    assert dag.sql("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize("how", ["timeout", "marked_failed"])
def test_a_task_that_is_stopped_cancels_its_statement_and_says_so(airflow, postgres, how):
    airflow.connect(f"slow_{how}", postgres.uri)
    dag = airflow.add_pipeline(
        f"slow_{how}",
        f"""
        airflow: {{retries: 0, timeout: {"20s" if how == "timeout" else "1h"}}}
        source: {{connection: slow_{how}, query: "SELECT 1 AS id FROM pg_sleep(900)"}}
        load: {{database: out.db, table: t, key: [id]}}
        """,
    )
    sleeping = f"SELECT 1 FROM pg_stat_activity WHERE datname = '{postgres.name}' AND wait_event = 'PgSleep'"
    run = dag.trigger()
    if how == "marked_failed":
        wait_for(lambda: postgres.rows(sleeping), "the query to start")
        airflow.call("PATCH", f"dags/{dag.id}/dagRuns/{quote(run.id)}/taskInstances/query", {"new_state": "failed"})

    assert run.wait() == "failed"
    wait_for(lambda: not postgres.rows(sleeping), "the statement to be cancelled")
    assert "stopped" in run.report
