"""Copies of whole databases: 11 large tables, each of which refers to the one before it, and 200 small ones."""

import hashlib
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import PEERS, PEERS_PYTHON
from benchmarks.contenders import job_folder, run_rowgate
from benchmarks.inputs import input_table
from benchmarks.race import Contender, Timing, race, timed
from benchmarks.reference import Row
from benchmarks.session import Session
from benchmarks.tables import Goal, print_race, verdict
from benchmarks.targets import FileTarget

_TABLES = [f"level_{n:02}" for n in range(11)]
_SMALL_TABLES, _SMALL_ROWS = 200, 100
_FOLLOW = {"database": "out.db", "deletes": "follow"}


class _Copy(FileTarget):
    def fingerprint(self) -> tuple[int, str]:
        totals = "count(*), sum(id), sum(parent_id), sum(length(email_address))"
        with closing(sqlite3.connect(self.path)) as connection:
            found = [connection.execute(f"SELECT {totals} FROM {table}").fetchone() for table in _TABLES]
        return sum(count for count, *_ in found), hashlib.sha256(repr(found).encode()).hexdigest()


def related(session: Session) -> None:
    if session.wants("large"):
        _large(session)
    if session.wants("small"):
        _small(session)


def small_tables(session: Session) -> tuple[Row, dict[str, str]]:
    """The config that copies 200 tables from MySQL, and its connection."""
    shop, name = session.shop, "rowgate_bench_small"
    if len(shop.rows(f"SELECT 1 FROM information_schema.tables WHERE table_schema = '{name}'")) < _SMALL_TABLES:
        shop.execute(f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}", f"USE {name}", *_small_sql())
    config = {"source": {"connection": "small", "tables": "*"}, "load": _FOLLOW}
    return config, {"AIRFLOW_CONN_SMALL": urlsplit(shop.uri)._replace(path=f"/{name}").geturl()}


def _small_sql() -> Iterator[str]:
    """Three tables in four refer to the one before."""
    rows = ", ".join(f"({n}, {n}, 'Name {n}', {n}.25, '2026-07-01 08:00:00')" for n in range(_SMALL_ROWS))
    for n in range(_SMALL_TABLES):
        refers = f", FOREIGN KEY (parent_id) REFERENCES t{n - 1:03} (id)" if n % 4 else ""
        columns = "id INTEGER PRIMARY KEY, parent_id INTEGER, name VARCHAR(40), amount DECIMAL(10,2), at DATETIME"
        yield from (f"CREATE TABLE t{n:03} ({columns}{refers})", f"INSERT INTO t{n:03} VALUES {rows}")


def _small(session: Session) -> None:
    config, environment = small_tables(session)
    folders = {
        "MySQL": job_folder("small-mysql", config),
        "SQLite": job_folder("small-sqlite", config | {"source": {"database": "in.db", "tables": "*"}}),
    }
    FileTarget(folders["SQLite"] / "in.db").execute("BEGIN", *_small_sql(), "COMMIT")

    def run(folder: Path, *, is_first: bool) -> Timing:
        if is_first:
            FileTarget(folder / "out.db").reset()
        return run_rowgate(folder, environment, is_first=is_first)

    contenders = {
        f"from {kind}, {night} night": Contender(partial(run, folder, is_first=night == "first"))
        for kind, folder in folders.items()
        for night in ("first", "second")
    }
    timings = race(contenders, session.repeat)
    print_race(f"{_SMALL_TABLES} tables of {_SMALL_ROWS} rows, to SQLite", timings, {})
    print(f"\nSeconds {verdict(max(timing.seconds for timing in timings.values()), '<', 5)}.")


def _large(session: Session) -> None:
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
    print_race(title, timings := race(contenders, session.repeat), {"dlt": Goal("rowgate", "≥", 4)})
    print(f"\nrowgate's peak MB {verdict(timings['rowgate'].megabytes, '<', 400)}.")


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
