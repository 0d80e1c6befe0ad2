"""The wheel outside the checkout, on the oldest and the newest versions that it allows. `make test-wheel` runs this."""

import json
import os
import sys

import pytest

from dev import ROOT
from dev.airflow_api import fetch
from dev.airflow_server import BIN
from dev.examples import copy_project, example_airflow
from dev.processes import run, wait_for

# Airflow 3.1.1 sets no upper bound on these, and does not run on their later releases.
HELD_BACK = ["cadwyn<6", "fastapi<0.118", "pyjwt<2.11", "structlog<25.5"]
TEST_TOOLS = ["aiosmtpd", "hypothesis", "pytest"]
SUITES = [
    "tests/databases",
    "tests/files",
    *(f"tests/report/test_{name}.py" for name in ("mail", "smtp_encryption", "notify")),
]

PARTITIONED = """
    schedule: "@daily"
    source: {connection: shop, query: "SELECT id FROM customers", cursor: id, partitions: {column: id, count: 2}}
    load: {database: out.db, table: ids, key: [id]}
"""
ALL_BAD = """
    after: customers
    schedule: "@daily"
    source: {connection: shop, query: "SELECT id FROM customers"}
    validate: {rules: {id: email}}
    load: {database: out.db, table: ids, key: [id]}
"""


@pytest.fixture(
    scope="module", params=[pytest.param(age, marks=pytest.mark.xdist_group(age)) for age in ("oldest", "newest")]
)
def programs(request, tmp_path_factory):
    """The bin/ of an environment that has the wheel with its light extras, and none of the project's pins."""
    folder = tmp_path_factory.mktemp(request.param)
    uv, python = [BIN / "uv", "--quiet", "--directory", folder], ["--python", folder / "venv/bin/python"]
    (folder / "held.txt").write_text("\n".join(HELD_BACK))
    oldest = ["--resolution=lowest-direct", "--constraint=held.txt"] if request.param == "oldest" else []
    run([*uv, "venv", "--python", sys.executable, "venv"])
    run([*uv, "build", "--wheel", "--out-dir", folder, ROOT])
    extras = ["--extra=postgres", "--extra=notify", "--only-binary=:all:", "--output-file=versions.txt"]
    run([*uv, "pip", "compile", *python, *oldest, *extras, ROOT / "pyproject.toml"])
    run(
        [
            *uv,
            "pip",
            "install",
            *python,
            "--compile-bytecode",
            "--requirement=versions.txt",
            *folder.glob("*.whl"),
            *TEST_TOOLS,
        ]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        assert run([python[1], "-c", "import rowgate; print(rowgate.__file__)"], cwd=ROOT).startswith(str(folder))
        yield folder / "venv/bin"


def test_it_runs_dags_with_only_the_dag_file_and_the_configs(tmp_path, programs):
    home = copy_project(tmp_path)
    settings = {"AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600"}
    with example_airflow(home, home, settings, programs=programs) as (airflow, mailbox):
        all_bad = airflow.add_pipeline("all_bad", ALL_BAD + "    start_date: 2100-01-01")
        all_bad.unpause()
        partitioned = airflow.add_pipeline("partitioned", PARTITIONED).scheduled_run()
        customers = airflow.dag("customers").scheduled_run()

        assert partitioned.counts == (8, 8, 0)
        assert customers.counts == (8, 5, 3)
        assert "3 of 8 rows were rejected" in customers.report
        assert [mail["Subject"] for mail in mailbox.messages] == ["customers: 3 of 8 rows rejected"]
        [failed] = wait_for(lambda: all_bad.runs("asset_triggered"), "the pipeline that comes after")
        assert (failed.wait(), failed.states["report"], failed.tries["load"]) == ("failed", "success", 1)

        by_hand = partitioned.dag.trigger({}, "2026-06-03T10:00:00Z")
        assert by_hand.wait() == "success"
        assert "It follows the cursor" in by_hand.log("plan")
        assert '"package_name": "rowgate"' in json.dumps(airflow.get("providers"))
        assert b'"hook_name":"MySQL"' in fetch(f"{airflow.url}/ui/connections/hook_meta", token=airflow.token)


def test_the_database_file_and_mail_tests_pass(programs, server_of):
    servers = {f"ROWGATE_TEST_{kind.upper()}": server_of(kind).uri for kind in ("mysql", "mariadb", "postgres")}
    # A library may warn of another's age, which is no fault of rowgate's.
    options = ["-q", "--tb=short", "-m", "not slow", "-k", "not in_airflow", "-p", "no:cacheprovider", "-W", "ignore"]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}

    assert " passed" in run([programs / "pytest", *options, *SUITES], cwd=ROOT, env=inherited | servers)
