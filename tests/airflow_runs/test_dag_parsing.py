"""What the DAG file and the plugin do as Airflow loads them. Each case gets a process of its own."""

import json
import sys

import pytest

from dev import ROOT
from dev.airflow_server import airflow_environment
from dev.processes import run

HEAVY = {"adbc_driver_manager", "apsw", "openpyxl", "polars", "psycopg", "pyarrow", "pymysql"}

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
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.errors import ConfigError

def is_refused(executor, load, task, environment):
    os.environ.update(environment, AIRFLOW__CORE__EXECUTOR=executor)
    config = Config.parse(Path("p/config.yaml"), "source: {file: in.csv}\\nload: {table: t, key: [id], %s}" % load)
    try:
        check_placement(Pipeline(config), BaseOperator(task_id="load", **task))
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


FORMS = """
import json, sys
from pathlib import Path
from rowgate.airflow.form import form, in_form_words
from rowgate.config import Config
from rowgate.engine.pipeline.pipeline import Pipeline

configs, messages = json.loads(sys.argv[1])
forms = [form(Pipeline(Config.parse(Path("p/config.yaml"), text))) for text in configs]
helps = [{name: field.description for name, field in fields.items()} for fields in forms]
print(json.dumps([helps, list(map(in_form_words, messages))]))
"""


def test_the_form_has_the_fields_and_the_words_that_fit_its_pipeline(python):
    upsert, append = (f"\nload: {{database: out.db, table: t, {how}}}" for how in ("key: [id]", "mode: append"))
    configs = [
        "source: {file: in.csv}" + upsert,
        "source: {file: inbox/*.csv}" + append,
        "source: {database: in.db, query: SELECT 1, cursor: changed_at}" + upsert,
        "source: {file: 'inbox/{window_start}.csv'}" + upsert,
    ]
    messages = {
        "Choose another window, or give --again.": 'Choose another window, or give "Again".',
        "`from` must be before `to`": '"From" must be before "To"',
        "a--full.csv and --full.csv are missing": "a--full.csv and --full.csv are missing",
        "Type rowgate run shop --full": "Type rowgate run shop --full",
    }

    (one_file, pattern, cursor, window), reworded = python(FORMS, json.dumps([configs, list(messages)]))

    own = {"from", "to", "full", "again"}
    assert [own & set(fields) for fields in (one_file, pattern)] == [set(), {"full", "again"}]
    assert "changed_at" in cursor["from"]
    assert "cursor" not in str([one_file, pattern, window])
    assert reworded == list(messages.values())
