"""The wheel in an environment of its own, outside the checkout. `make test-wheel` runs this."""

import json
import sys

import pytest

from dev import ROOT
from dev.examples import copy_project, example_airflow
from dev.processes import run

AIRFLOWS = {
    # 3.1.0 sets no upper bound on these four, and does not run on their later releases.
    "oldest": ["apache-airflow==3.1.0", "cadwyn<6", "fastapi<0.118", "pyjwt<2.11", "structlog<25.5"],
    "newest": ["--constraint", ROOT / "constraints.txt"],
}

PARTITIONED = """
    schedule: "@daily"
    source: {connection: shop, query: "SELECT id FROM customers", partitions: {column: id, count: 2}}
    load: {database: out.db, table: ids, key: [id]}
"""
ALL_BAD = """
    source: {connection: shop, query: "SELECT id FROM customers"}
    validate: {rules: {id: email}}
    load: {database: out.db, table: ids, key: [id]}
"""


@pytest.mark.parametrize("requirements", AIRFLOWS.values(), ids=AIRFLOWS)
def test_the_wheel_runs_dags_with_only_the_dag_file_and_the_configs(tmp_path, requirements):
    programs, home = tmp_path / "venv/bin", copy_project(tmp_path / "home")
    run([sys.executable, "-m", "venv", programs.parent])
    run([programs / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT])
    run([programs / "pip", "install", "--only-binary", ":all:", *tmp_path.glob("rowgate-*.whl"), *requirements])
    origin = run([programs / "python", "-c", "import rowgate; print(rowgate.__file__)"], cwd=home)
    assert origin.startswith(str(tmp_path))

    with example_airflow(home, home, programs=programs) as (airflow, mailbox):
        customers = airflow.dag("customers").scheduled_run()
        partitioned = airflow.add_pipeline("partitioned", PARTITIONED).scheduled_run()
        all_bad = airflow.add_pipeline("all_bad", ALL_BAD).trigger()

        assert airflow.dag("products").trigger().counts == (7, 5, 2)
        assert partitioned.counts == (8, 8, 0)
        assert customers.counts == (8, 5, 3)
        assert "The email format is invalid." in customers.report
        assert [mail["Subject"] for mail in mailbox.messages] == ["customers: 3 of 8 rows rejected"]
        assert (all_bad.wait(), all_bad.states["report"], all_bad.tries["load"]) == ("failed", "success", 1)
        assert '"package_name": "rowgate"' in json.dumps(airflow.get("providers"))
