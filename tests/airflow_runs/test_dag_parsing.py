"""What the DAG file and the plugin do as Airflow loads them. Each case gets a process of its own."""

import json
import sys

import pytest

from dev import ROOT
from dev.airflow_server import airflow_environment
from dev.processes import run

HEAVY = {"adbc_driver_manager", "apsw", "connectorx", "openpyxl", "polars", "psycopg", "pyarrow", "pymysql"}

PARSE = """
import json, runpy, sys
import rowgate, rowgate.airflow.plugin

dags = runpy.run_path(sys.argv[1])
tags = {name: sorted(dags[f"dag_{name}"].tags) for name in ("customers", "products", "signups")}
print(json.dumps([tags, sorted(sys.modules)]))
"""

PLACE = """
import json, os, sys
from pathlib import Path
from airflow.sdk import BaseOperator
from rowgate.airflow.placement import check_placement
from rowgate.config import Config
from rowgate.errors import ConfigError

def is_refused(executor, load, task, environment):
    os.environ.update(environment, AIRFLOW__CORE__EXECUTOR=executor)
    config = Config.parse(Path("p/config.yaml"), "source: {file: in.csv}\\nload: {table: t, key: [id], %s}" % load)
    try:
        check_placement(config, BaseOperator(task_id="load", **task))
    except ConfigError as error:
        return "load.shared" in str(error)
    return False

print(json.dumps([is_refused(*case) for case in json.loads(sys.argv[1])]))
"""


@pytest.fixture
def python(tmp_path):
    def last_line(script, argument):
        output = run([sys.executable, "-c", script, argument], env=airflow_environment(tmp_path, tmp_path, port=0))
        return json.loads(output.splitlines()[-1])

    return last_line


def test_building_dags_and_loading_the_plugin_import_no_dataframe_library_or_driver(python):
    tags, modules = python(PARSE, ROOT / "dags/rowgate_pipelines.py")

    assert tags == {"customers": ["rowgate"], "products": ["rowgate"], "signups": ["rowgate"]}
    assert HEAVY.intersection(modules) == set()


def test_a_sqlite_target_is_refused_wherever_workers_could_each_have_their_own(python):
    file, celery = "database: out.db", "airflow.providers.celery.executors.celery_executor.CeleryExecutor"
    # The executor, the target, the task's arguments and the environment; then whether that is refused.
    cases = [
        ("LocalExecutor", file, {}, {}, False),
        ("CeleryExecutor", file, {}, {}, True),
        ("CeleryExecutor", file, {"queue": "default"}, {}, True),
        ("CeleryExecutor", file, {"queue": "sqlite"}, {}, False),
        ("CeleryExecutor", f"{file}, shared: true", {}, {}, False),
        ("CeleryExecutor", "connection: a", {}, {"AIRFLOW_CONN_A": "sqlite:///out.db"}, True),
        ("CeleryExecutor", "connection: b", {}, {"AIRFLOW_CONN_B": "postgres://127.0.0.1/b"}, False),
        ("CeleryExecutor, LocalExecutor", file, {"executor": "LocalExecutor"}, {}, False),
        (f"LocalExecutor,far:{celery}", file, {"executor": "far"}, {}, True),
        (f"LocalExecutor,far:{celery}", file, {"executor": "far", "queue": "sqlite"}, {}, False),
        ("KubernetesExecutor", file, {"queue": "sqlite"}, {}, True),
        ("LocalExecutor", file, {}, {"AIRFLOW_IS_K8S_EXECUTOR_POD": "True"}, True),
    ]

    assert python(PLACE, json.dumps([case[:-1] for case in cases])) == [case[-1] for case in cases]
