"""The reference job in pandas, from CSV. Arrow reads and ADBC writes, which is quicker than the defaults."""

import sys
import time

import adbc_driver_sqlite.dbapi
import pandas as pd
from job import CLOCK, EMAIL, REQUIRED, TABLE

source, _, target = sys.argv[1:]
rows = pd.read_csv(source, engine="pyarrow", dtype_backend="pyarrow").dropna(subset=REQUIRED)
rows = rows[rows.email_address.str.match(EMAIL)]
now = time.strftime(CLOCK, time.gmtime())
columns = {
    "customer_id": rows.id,
    "full_name": rows.first_name + " " + rows.last_name,
    "email": rows.email_address,
    "region": rows.country_code,
    "created_at": now,
    "updated_at": now,
}
with adbc_driver_sqlite.dbapi.connect(target) as connection:
    with connection.cursor() as cursor:
        cursor.execute(TABLE)
    pd.DataFrame(columns).to_sql("customers", connection, if_exists="append", index=False)
