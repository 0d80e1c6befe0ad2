"""The reference job as one DuckDB statement."""

import sys
import time
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

import duckdb
from job import CLOCK, EMAIL, TABLE

source, table, target = sys.argv[1:]
connection = duckdb.connect(config={"autoinstall_known_extensions": False})


def load_extension(name):
    package = Path(find_spec(f"duckdb_extension_{name}").submodule_search_locations[0])
    connection.execute(f"LOAD '{next(package.rglob('*.duckdb_extension'))}'")


load_extension("sqlite_scanner")
if table:
    load_extension("mysql_scanner")
    uri = urlsplit(source)
    login = f"host={uri.hostname} port={uri.port or 3306} user={unquote(uri.username)} database={uri.path[1:]}"
    password = f" password={unquote(uri.password)}" if uri.password else ""
    connection.execute(f"ATTACH '{login}{password}' AS shop (TYPE mysql, READ_ONLY)")
    rows = f"shop.{table}"
else:
    rows = f"read_csv('{source}', header = true, all_varchar = true)"

now = time.strftime(CLOCK, time.gmtime())
connection.execute(f"ATTACH '{target}' AS target (TYPE sqlite); USE target; BEGIN; {TABLE}")
connection.execute(f"""
    INSERT INTO customers
    SELECT id::BIGINT, first_name || ' ' || last_name, email_address, country_code, '{now}', '{now}' FROM {rows}
    WHERE try_cast(id AS BIGINT) IS NOT NULL AND first_name <> '' AND last_name <> '' AND country_code <> ''
      AND signup_date IS NOT NULL AND regexp_matches(email_address, '{EMAIL}')
""")
connection.execute("COMMIT")
