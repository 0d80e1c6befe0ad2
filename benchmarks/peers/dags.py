"""The DAGs that rowgate's is timed against: Airflow's own transfer operator, and tasks that do nothing."""

import json
from pathlib import Path

from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, chain

job = json.loads(Path(__file__).with_name("job.json").read_text())
SLICE = 1_000_000  # the operator holds a whole result in memory, and its own paging is by OFFSET
SELECT = """
SELECT id, concat(first_name, ' ', last_name), email_address, country_code, '{now}', '{now}' FROM {table}
WHERE id > {start} AND id <= {end} AND first_name <> '' AND last_name <> '' AND country_code <> ''
  AND signup_date IS NOT NULL AND email_address REGEXP '{email}'
"""

with DAG("transfer"):
    GenericTransfer(
        task_id="transfer",
        source_conn_id="shop",
        sql=[SELECT.format(start=start, end=start + SLICE, **job) for start in range(0, job["rows"], SLICE)],
        destination_conn_id="transfer_target",
        preoperator=job["create"],
        destination_table="customers",
        insert_args={"executemany": True, "commit_every": SLICE},
    )


def nothing():
    pass


with DAG("empty"):
    names = ["query", "validate", "map", "load", "report", "cleanup"]
    *steps, report, cleanup = (PythonOperator(task_id=name, python_callable=nothing) for name in names)
    chain(*steps)
    steps >> report
    [steps[-1], report] >> cleanup
