import json
import subprocess
import sys
from pathlib import Path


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
