"""report.notify, on a webhook of our own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dev.processes import HOST

CONFIG = """
    source: {{file: in.csv}}
    validate: {{rules: {{email: email}}, others: pass, {limit}}}
    map: {{mapping: {{id: $.id, name: $.name, size: {{expr: $number(size)}}}}}}
    load: {{database: out.db, table: t, key: [id]}}
    report: {{notify: chat, {to}}}
"""
ROWS = """id,name,email,size
1,Ada,ada@example.com,1
2,Bo,SECRET-1,2
3,Cy,SECRET-2,3
4,Di,di@example.com,SECRET-3
5,SECRET-4,ed@example.com,5
6,SECRET-5,too,many,cells
"""


@pytest.fixture
def webhook(project):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.got += [body | {"path": self.path}] * (server.status == 200)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer((HOST, 0), Handler) as server:
        server.got, server.status, server.url = [], 200, f"json://{HOST}:{server.server_port}/Hook/T0KEN"
        project.connect("chat", server.url)
        project.write("in.csv", ROWS)
        project.sql("CREATE TABLE t (id TEXT PRIMARY KEY, name TEXT CHECK (length(name) < 5), size)")
        project.config(CONFIG.format(limit="", to=""))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_it_tells_counts_and_reasons_and_no_value(project, webhook):
    assert project.run().counts == (6, 1, 5)

    [message] = webhook.got
    assert (message["path"], message["type"]) == ("/Hook/T0KEN", "warning")
    assert "5 of 6 rows" in message["title"]
    assert "2 rows: The email" in message["message"]
    assert "1 row: The field size could not be reshaped." in message["message"]
    assert message["message"].endswith("report.html")
    assert "SECRET" not in str(message)


def test_a_failed_run_is_told_and_a_clean_one_is_not(project, webhook):
    project.config(CONFIG.format(limit="max_rejected: 0", to=""))
    assert project.run().exit == 40
    project.write("in.csv", ROWS[: ROWS.index("2,Bo")])
    assert project.run().exit == 0

    assert [message["type"] for message in webhook.got] == ["failure"]
    assert "SECRET" not in str(webhook.got)


@pytest.mark.parametrize("form", ["password", "config", "config as text"])
def test_the_url_may_be_in_a_connection_of_the_type_apprise(project, webhook, form):
    config = {"path": webhook.url, "tag": "alert"}
    fields = {"extra": {"config": json.dumps([config]) if "text" in form else config}}
    project.connect(
        "chat", json.dumps({"conn_type": "apprise"} | ({form: webhook.url} if form == "password" else fields))
    )

    assert project.run().exit == 0
    assert len(webhook.got) == 1


def test_a_bad_url_is_found_by_check_and_not_shown(project, webhook):
    project.connect("chat", json.dumps({"conn_type": "apprise", "password": "no-such-service://T0KEN"}))

    result = project.cli("check", ".", "--connect")

    assert "has no URL that Apprise knows" in " ".join(result.stderr.split())
    assert "T0KEN" not in result.stdout + result.stderr


def test_a_failure_keeps_the_load_and_the_mail(project, webhook, smtp):
    webhook.status = 500
    project.connect("smtp_default", smtp.connection)
    project.config(CONFIG.format(limit="", to="to: a@example.com"))

    result = project.spawn("run", ".")

    assert result.exit == 1
    assert 'The notification was not sent through connection "chat"' in " ".join(result.stderr.split())
    assert "T0KEN" not in result.stdout + result.stderr
    assert (len(smtp.messages), project.rows("SELECT id FROM t")) == (1, [("1",)])


def test_in_airflow_a_failure_fails_the_report_alone_and_clearing_it_tells_only_who_is_left(
    airflow, airflow_mail, webhook
):
    webhook.status = 503
    airflow.connect("team_chat", json.dumps({"conn_type": "apprise", "password": webhook.url}))
    airflow.write("chatty/in.csv", ROWS)
    config = CONFIG.format(limit="", to="to: chatty@example.com").replace("notify: chat", "notify: team_chat")
    run = airflow.add_pipeline("chatty", f"{config}    airflow: {{retries: 1, retry_delay: 1s}}").trigger()

    assert run.wait() == "failed"
    assert (run.states["load"], run.states["report"], run.tries["report"]) == ("success", "failed", 2)

    webhook.status = 200
    run.clear(["report"])

    assert run.wait() == "success"
    [message] = webhook.got
    assert f"The report: {airflow.url}/rowgate/report/chatty/" in message["message"]
    assert len(airflow_mail.to("chatty@example.com")) == 1
