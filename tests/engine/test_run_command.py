import json
import stat
import subprocess
import sys
from pathlib import Path

import pytest

PEOPLE = """
    source: {file: in.csv}
    validate: {rules: {id: required|integer, mail: email}}
    load: {database: out.db, table: people, key: [id]}
"""


@pytest.fixture
def people(project):
    project.config(PEOPLE)
    project.write("in.csv", "id,mail,unread\n1,a@example.com,x\n2,nope,y\n3,,z\n")
    return project


def test_json_has_the_fixed_fields_and_the_rejects_keep_the_row_as_read(people):
    run = people.run("--run-id", "first")
    assert set(run.summary) == {
        *(
            "pipeline",
            "run_id",
            "status",
            "held",
            "gaps",
            "error",
            "notes",
            "open",
            "recovered",
            "tables",
            "target",
            "mailed",
            "report",
            "rejects",
        ),
        *("read", "loaded", "rejected", "skipped", "inserted", "updated", "deleted", "warned"),
    }
    assert (run.exit, run.summary["run_id"], run.summary["status"], run.counts) == (0, "first", "success", (3, 2, 1))
    assert run.rejects == [
        {
            "row": 2,
            "file": "in.csv",
            "line": 3,
            "step": "validate",
            "item": {"id": "2", "mail": "nope", "unread": "y"},
            "errors": {"mail": ["The mail format is invalid."]},
        }
    ]


def test_the_closing_summary_gives_counts_and_paths(people):
    lines = people.cli("run", ".").stdout.splitlines()
    assert lines[0].startswith("pipeline: 3 read, 2 loaded, 1 rejected in ")
    assert [Path(line.split()[1]).name for line in lines[4:]] == ["report.html", "rejects.ndjson"]
    assert lines[1].split() == ["changed", "2", "inserted"]


def test_only_the_owner_can_read_a_run_and_no_batch_is_left(people):
    people.write("in.json", '[{"id": 1}]')
    folder = Path(people.run("--set", "source.file=in.json", "--set", "validate.others=pass").summary["report"]).parent
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert list((people.folder / ".staging").rglob("*.arrow")) == []


def test_set_overrides_a_key_and_takes_lists(people):
    people.run("--set", "load.database=other.db", "--set", "load.key=[id, mail]")
    assert people.rows("SELECT id FROM people", "other.db") == [(1,)]
    assert not (people.folder / "out.db").exists()


def test_a_pipeline_is_found_by_name_with_paths_from_its_own_folder(project):
    project.write("include/config/staff/config.yaml", PEOPLE.replace("\n    ", "\n"))
    project.write("include/config/staff/in.csv", "id,mail\n1,\n")
    assert project.cli("run", "staff").exit == 0
    assert project.rows("SELECT id FROM people", "include/config/staff/out.db") == [(1,)]
    assert 'Did you mean "staff"?' in project.cli("run", "staf").stderr


@pytest.mark.parametrize(
    ("arguments", "exit", "says"),
    [
        (["--param", "nope=1"], 2, 'unknown param "nope"'),
        (["--param", "nope"], 2, "name=value"),
        (["--set", "load.tabel=x"], 2, 'Did you mean "table"?'),
        (["--from", "2026-01-01"], 2, "need a source.cursor"),
        (["--set", "source.file=im.csv"], 1, "im.csv: there is no such file"),
        (["--set", "source.min_rows=4"], 1, "fewer than source.min_rows (4)"),
        (["--set", "validate.max_rejected=33%"], 40, "1 of 3 rows were rejected"),
        (["--set", "load.database=in.csv"], 1, "not a database"),
    ],
)
def test_a_failure_is_one_line_and_still_prints_json(people, arguments, exit, says):
    run = people.run(*arguments)
    assert (run.exit, run.summary["status"], run.summary["loaded"]) == (exit, "failed", 0)
    assert says in run.error
    assert run.stderr == f"{run.error}\n"
    assert people.rows("SELECT name FROM sqlite_master") == []


def test_terminal_escapes_in_a_header_are_not_passed_on(people):
    people.write("in.csv", "id,ma\x1b[2Jil\n1,x\n")
    assert "\x1b" not in people.cli("run", ".").stderr


def test_params_are_typed_like_their_defaults(project):
    project.sql("CREATE TABLE s (v); INSERT INTO s VALUES (7), ('7'), ('007')", "in.db")
    project.config("""
        params: {number: 1, code: x}
        source: {database: in.db, query: "SELECT v FROM s WHERE v IN (:number, :code); -- :nothing"}
        load: {database: out.db, query: "INSERT INTO t VALUES (:v, :code)", before: "CREATE TABLE t (v, code)"}
    """)
    project.run("--param", "number=7", "--param", "code=007")
    assert project.rows("SELECT * FROM t") == [(7, "007"), ("007", "007")]


def test_a_source_and_a_target_may_share_one_file(project):
    rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000) SELECT i FROM n"
    project.sql(f"CREATE TABLE s (id INTEGER); INSERT INTO s {rows}")
    project.config("{source: {database: out.db, query: SELECT * FROM s}, load: {database: out.db, table: t, key: id}}")
    assert project.run().counts == (3000, 3000, 0)


def test_a_run_with_connections_in_the_environment_does_not_import_airflow(people):
    people.connect("local", json.dumps({"conn_type": "sqlite", "host": str(people.folder / "out.db")}))
    script = (
        "import sys; from rowgate.cli.app import app;"
        "app(['run', '.', '--set', 'load.connection=local'], standalone_mode=False);"
        "assert 'airflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert people.rows("SELECT count(*) FROM people") == [(2,)]


def test_help_imports_no_data_library():
    script = (
        "import sys; from rowgate.cli.app import app; app(['run', '--help'], standalone_mode=False);"
        "assert not {'polars', 'pyarrow', 'airflow', 'apsw'} & set(sys.modules)"
    )
    assert (
        "--dry-run" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )
