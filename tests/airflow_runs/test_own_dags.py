"""DAGs that people write themselves, beside the generated ones."""

import re

from dev import ROOT
from dev.processes import wait_for

FOLLOWER = """
from airflow.sdk import DAG, Asset, task

with DAG("follower", schedule=[Asset("rowgate://stock_db/stock")], is_paused_upon_creation=False):
    task(lambda: None, task_id="react")()
"""


def test_a_load_announces_its_table_as_an_asset(airflow):
    airflow.write("stock/in.csv", "id\n1\n2\n")
    airflow.connect("stock_db", f"sqlite://{airflow.configs}/stock/out.db")
    dag = airflow.add_pipeline("stock", "source: {file: in.csv}\nload: {connection: stock_db, table: stock, key: [id]}")
    follower = airflow.add_dag("follower", FOLLOWER)

    assert dag.trigger().counts == (2, 2, 0)
    [run] = wait_for(lambda: follower.runs("asset_triggered"), "the asset to trigger a run")
    [event] = run.get("/upstreamAssetEvents")["asset_events"]
    assert {"read": 2, "loaded": 2, "rejected": 0, "inserted": 2, "notes": []}.items() <= event["extra"].items()
    assert event["extra"]["files"] == ["in.csv"]


def test_the_documented_dag_with_a_python_step(airflow):
    section = (ROOT / "docs/deployment.md").read_text().partition("## Your own DAG")[2]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    airflow.write("../own/parcels/config.yaml", blocks["yaml"])
    airflow.write("../own/parcels/parcels.csv", "id,grams\n1,950\n2,heavy\n3,31000\n4,2001\n")
    dag = airflow.add_dag("parcels", blocks["python"])
    run = dag.trigger()

    assert run.counts == (4, 2, 2)
    assert dag.sql("SELECT * FROM parcels", airflow.configs / "../own/parcels/parcels.db") == [
        (1, 950, 1),
        (4, 2001, 3),
    ]
    assert "Too heavy to post." in run.report
