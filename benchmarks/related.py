"""A first copy of a database of 11 tables, each of which refers to the one before it."""

import hashlib
import shlex
import shutil
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

from benchmarks import PEERS, PEERS_PYTHON
from benchmarks.contenders import job_folder, run_rowgate
from benchmarks.inputs import input_table
from benchmarks.race import Contender, Timing, race, timed
from benchmarks.session import Session
from benchmarks.tables import Goal, print_race
from benchmarks.targets import FileTarget

_TABLES = [f"level_{n:02}" for n in range(11)]


class _Copy(FileTarget):
    def fingerprint(self) -> tuple[int, str]:
        totals = "count(*), sum(id), sum(parent_id), sum(length(email_address))"
        with closing(sqlite3.connect(self.path)) as connection:
            found = [connection.execute(f"SELECT {totals} FROM {table}").fetchone() for table in _TABLES]
        return sum(count for count, *_ in found), hashlib.sha256(repr(found).encode()).hexdigest()


def related(session: Session) -> None:
    each = 2 * session.rows // len(_TABLES)
    uri, rows = _database(session, each), each * len(_TABLES)
    config = {"source": {"connection": "shop", "tables": "*"}, "load": {"database": "out.db"}}
    ours, theirs = job_folder(f"related-{rows}", config), job_folder(f"related-{rows}-dlt")

    def with_dlt() -> Timing:
        shutil.rmtree(theirs / "state", ignore_errors=True)
        return timed(shlex.join(map(str, [PEERS_PYTHON, PEERS / "database_with_dlt.py", uri, "out.db"])), theirs)

    contenders = {
        "rowgate": Contender(lambda: run_rowgate(ours, {"AIRFLOW_CONN_SHOP": uri}), _Copy(ours / "out.db"), rows),
        "dlt": Contender(with_dlt, _Copy(theirs / "out.db"), rows, runs_once=True),
    }
    title = f"{len(_TABLES)} related tables, MySQL to SQLite, {rows:,} rows"
    print_race(title, race(contenders, session.repeat), {"dlt": Goal("rowgate")})


def _database(session: Session, each: int) -> str:
    shop, name = session.shop, f"rowgate_bench_related_{each}"
    customers = input_table(shop, session.rows)
    if len(shop.rows(f"SELECT 1 FROM information_schema.tables WHERE table_schema = '{name}'")) < len(_TABLES):
        shop.execute(f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        for parent, table in zip([None, *_TABLES], _TABLES, strict=False):
            refers = f", FOREIGN KEY (parent_id) REFERENCES {name}.{parent} (id)" if parent else ""
            shop.execute(
                f"CREATE TABLE {name}.{table} (id INT PRIMARY KEY, parent_id INT{refers})"
                " SELECT id, (id + 1) DIV 2 AS parent_id, first_name, last_name, email_address, signup_date"
                f" FROM {customers} WHERE id <= {each}"
            )
    return urlsplit(shop.uri)._replace(path=f"/{name}").geturl()
