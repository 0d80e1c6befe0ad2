import json
import subprocess
import sys
from pathlib import Path

from dev.airflow_api import fetch
from dev.processes import run


def test_the_command_line_finds_connections_that_were_saved_in_the_ui(airflow, project, smtp):
    airflow.connect("saved_target", json.dumps({"conn_type": "sqlite", "host": str(project.folder / "saved.db")}))
    airflow.connect("saved_smtp", smtp.connection)
    project.write("in.csv", "id,name\n1,a\n,b\n")
    project.config("""
        source: {file: in.csv}
        load: {connection: saved_target, table: t, key: [id]}
        report: {to: [team@example.com], connection: saved_smtp}
    """)
    subprocess.run([Path(sys.executable).with_name("rowgate"), "run", "."], env=airflow.environment, check=True)
    assert project.rows("SELECT id FROM t", "saved.db") == [("1",)]
    assert [message["Subject"] for message in smtp.messages] == ["pipeline: 1 of 2 rows rejected"]


def test_the_connection_form_has_the_types_that_rowgate_takes(airflow):
    listed = json.loads(fetch(f"{airflow.url}/ui/connections/hook_meta", token=airflow.token))
    types = {kind["connection_type"]: kind for kind in listed}

    assert [types[name]["hook_name"] for name in ("mysql", "postgres", "apprise")] == ["MySQL", "Postgres", "Apprise"]
    assert types["mysql"]["standard_fields"]["url_schema"]["title"] == "Database"


def test_the_test_button_connects_as_a_run_would(project, postgres):
    project.connect("good", postgres.uri)
    project.connect("bad", f"{postgres.uri}_typo")
    script = "from airflow.models import Connection\nfor name in ('good', 'bad'):\n"
    script += "    print(Connection.get_connection_from_secrets(name).test_connection())"

    good, bad = run([sys.executable, "-c", script]).splitlines()[-2:]

    assert good == "(True, 'rowgate can connect.')"
    assert bad.startswith("(False") and "_typo" in bad
