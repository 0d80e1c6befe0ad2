"""The reference job in dlt, from MySQL: connectorx reads, Arrow checks and reshapes, and files are staged.

They are Parquet, but for PostgreSQL, which copies CSV sooner. dlt 1.31 never loads SQLite through ADBC, and its ADBC
driver for MySQL is not a Python package.
"""

import os
import sys
import time

import dlt
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy
from dlt.sources.sql_database import sql_table
from job import CLOCK, EMAIL, REQUIRED, TABLE

os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": "state"}
source, table, target, *later = sys.argv[1:]
now = time.strftime(CLOCK, time.gmtime())


def reshape(rows):
    rows = rows.select(REQUIRED).drop_null()
    is_good = pc.match_substring_regex(pc.field("email_address"), EMAIL)
    for name in ("first_name", "last_name", "country_code"):
        is_good &= pc.field(name) != ""
    rows = rows.filter(is_good)
    clock = pa.repeat(now, len(rows))
    first, last = (rows[name].cast(pa.string()) for name in ("first_name", "last_name"))
    columns = {"customer_id": rows["id"], "full_name": pc.binary_join_element_wise(first, last, " ")}
    columns |= {"email": rows["email_address"], "region": rows["country_code"]}
    return pa.table(columns | {"created_at": clock, "updated_at": clock})


def with_driver(uri):
    return uri.replace("mysql://", "mysql+pymysql://").replace("postgres://", "postgresql+psycopg2://")


url = sqlalchemy.make_url(with_driver(target) if "://" in target else f"sqlite:///{target}")
# dlt's own BIGINT key would cost SQLite a second index.
if not later:
    with sqlalchemy.create_engine(url).begin() as connection:
        connection.exec_driver_sql(TABLE)

if target.startswith("postgres"):
    login = url.set(drivername="postgresql", password=url.password or "unused")  # dlt insists on a password
    destination, dataset = dlt.destinations.postgres(login.render_as_string(hide_password=False)), "public"
else:
    destination = dlt.destinations.sqlalchemy(url.render_as_string(hide_password=False), create_primary_keys=True)
    dataset = url.database if "://" in target else "main"

rows = sql_table(with_driver(source), table, backend="connectorx", backend_kwargs={"conn": source})


@dlt.resource(**{"primary_key": "customer_id", "write_disposition": "merge"} if later else {})
def customers():
    yield from map(reshape, rows)


pipeline = dlt.pipeline("customers", pipelines_dir="state", destination=destination, dataset_name=dataset)
pipeline.run(customers, loader_file_format="csv" if target.startswith("postgres") else "parquet")
