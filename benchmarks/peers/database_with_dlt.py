"""Every table of a MySQL database into a SQLite file, by dlt's `sql_database`."""

import os
import sys

import dlt
from dlt.sources.sql_database import sql_database

os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": "state"}
source, target = sys.argv[1:]
tables = sql_database(
    source.replace("mysql://", "mysql+pymysql://"), backend="connectorx", backend_kwargs={"conn": source}
)
destination = dlt.destinations.sqlalchemy(f"sqlite:///{target}")
dlt.pipeline("copy", pipelines_dir="state", destination=destination, dataset_name="main").run(
    tables, loader_file_format="parquet"
)
