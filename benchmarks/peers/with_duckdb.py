"""The reference job as one DuckDB statement. On a later night DuckDB finds the difference, and only that is written."""

import sys
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

import duckdb
from job import CLOCK, EMAIL, TABLE

source, table, target, *later = sys.argv[1:]
connection = duckdb.connect(config={"autoinstall_known_extensions": False})


def load_extension(name):
    package = Path(find_spec(f"duckdb_extension_{name}").submodule_search_locations[0])
    connection.execute(f"LOAD '{next(package.rglob('*.duckdb_extension'))}'")


def attach(uri, name, options=""):
    """Gives the kind of database."""
    parts = urlsplit(uri)
    kind = parts.scheme or "sqlite"
    load_extension(f"{kind}_scanner")
    if kind == "mysql":
        uri = (
            f"host={parts.hostname} port={parts.port or 3306} user={unquote(parts.username)} database={parts.path[1:]}"
        )
        uri += f" password={unquote(parts.password)}" if parts.password else ""
    connection.execute(f"ATTACH '{uri}' AS {name} (TYPE {kind}{options})")
    return kind


def connect_directly(kind):
    """For a few rows, a driver is quicker than DuckDB's own UPDATE and DELETE, which scan the table again."""
    if kind == "sqlite":
        return import_module("sqlite3").connect(target)
    if kind == "postgres":
        return import_module("psycopg2").connect(target)
    uri = urlsplit(target)
    login = {"user": unquote(uri.username), "password": unquote(uri.password or ""), "database": uri.path[1:]}
    return import_module("pymysql").connect(host=uri.hostname, port=uri.port or 3306, **login)


if table:
    attach(source, "shop", ", READ_ONLY")
rows = f"shop.{table}" if table else f"read_csv('{source}', header = true, all_varchar = true)"
kind, now = attach(target, "target"), time.strftime(CLOCK, time.gmtime())
good = f"""
    SELECT id::BIGINT id, first_name || ' ' || last_name AS name, email_address, country_code, '{now}', '{now}'
    FROM {rows} WHERE try_cast(id AS BIGINT) IS NOT NULL AND first_name <> '' AND last_name <> '' AND country_code <> ''
      AND signup_date IS NOT NULL AND regexp_matches(email_address, '{EMAIL}')
"""
if not later:
    connection.execute(f"USE target; {TABLE}; INSERT INTO customers {good}")
    sys.exit()

difference = connection.execute(f"""
    SELECT customer_id, fresh.* FROM ({good}) fresh FULL JOIN target.customers ON id = customer_id
    WHERE (name, email_address, country_code) IS DISTINCT FROM (full_name, email, region)
""").fetchall()
connection.close()
direct, mark = connect_directly(kind), "?" if kind == "sqlite" else "%s"
cursor, changed = direct.cursor(), [row[1:] for row in difference if row[1] is not None]
if gone := [str(stored) for stored, id, *_ in difference if id is None]:
    cursor.execute(f"DELETE FROM customers WHERE customer_id IN ({', '.join(gone)})")
clause, new = (
    ("DUPLICATE KEY UPDATE", "VALUES({})")
    if kind == "mysql"
    else ("CONFLICT (customer_id) DO UPDATE SET", "excluded.{}")
)
updates = ", ".join(f"{name} = {new.format(name)}" for name in ("full_name", "email", "region", "updated_at"))
cursor.executemany(f"INSERT INTO customers VALUES ({', '.join([mark] * 6)}) ON {clause} {updates}", changed)
direct.commit()
