"""Servers that go silent, runs that are stopped, locks that stay, and readers that must not run ahead."""

import json
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from zoneinfo import ZoneInfo

import apsw
import pytest

import rowgate
from dev.processes import wait_for
from rowgate import limits
from rowgate.connections import find_connection
from rowgate.databases import Query, open_source
from rowgate.errors import TransientError
from tests.databases.pipelines import Site, on, on_servers
from tests.databases.proxy import stalling
from tests.databases.test_sources import many_rows

INTO_FILE = {"database": "other.db", "table": "t", "mode": "append"}


def running(site: Site, sign: str) -> int:
    """How many other sessions of this test's database are executing SQL that holds the sign."""
    if site.kind == "postgres":
        own = "datname = current_database() AND pid <> pg_backend_pid() AND state = 'active'"
        return len(site.rows(f"SELECT 1 FROM pg_stat_activity WHERE {own} AND query LIKE '%{sign}%'"))
    own = "db = DATABASE() AND id <> CONNECTION_ID()"
    return len(site.rows(f"SELECT 1 FROM information_schema.processlist WHERE {own} AND info LIKE '%{sign}%'"))


@on_servers
@pytest.mark.parametrize("phase", ["handshake", "read", "write"])
def test_a_silent_server_is_a_transient_failure(site: Site, phase):
    site.execute("CREATE TABLE t (v VARCHAR(20))", "CREATE TABLE s (v VARCHAR(20))", "INSERT INTO s VALUES ('hush!')")
    site.project.write("in.csv", "v\nhush!\n")
    reading = {"source": {"connection": "db", "query": "SELECT v FROM s"}, "load": INTO_FILE}
    writing = {"source": {"file": "in.csv"}, "load": {"connection": "db", "table": "t", "mode": "append"}}
    site.project.config(json.dumps(writing if phase == "write" else reading))
    with stalling(site.server, b"" if phase == "handshake" else b"hush!") as uri, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROWGATE_STALL_SECONDS", "1.5")
        patch.setenv("AIRFLOW_CONN_DB", uri)
        with pytest.raises(TransientError, match="Check the host" if phase == "handshake" else "silent for 1.5 s"):
            rowgate.run(".")
    assert site.rows("SELECT * FROM t") == []
    assert site.project.run().counts == (1, 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "stop"), [("query", signal.SIGINT), ("query", signal.SIGTERM), ("load", signal.SIGTERM)]
)
def test_a_signal_ends_the_statement_and_is_recorded(site: Site, step, stop):
    """Each statement would take an hour or more."""
    endless = {
        "sqlite": "(WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT count(*) FROM c)",
        "postgres": "(SELECT 1 FROM pg_sleep(3607))",
    }.get(site.kind, "SLEEP(3607)")
    site.execute("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
    site.project.write("in.csv", "n\n1\n")
    config = {"source": {"connection": "db", "query": f"SELECT {endless} AS n FROM t"}, "load": INTO_FILE}
    if step == "load":
        load = {"connection": "db", "query": f"INSERT INTO t VALUES (:n + {endless})", "before": "DELETE FROM t"}
        config = {"source": {"file": "in.csv"}, "load": load}
    site.project.config(json.dumps(config))

    def is_at_it() -> bool:
        if site.server:
            return bool(running(site, "3607"))
        with closing(apsw.Connection("out.db")) as other:
            try:
                return not other.execute(f"BEGIN {'EXCLUSIVE' if step == 'query' else 'IMMEDIATE'}; ROLLBACK")
            except apsw.BusyError:
                return True

    with subprocess.Popen([Path(sys.executable).with_name("rowgate"), "run", "."]) as process:
        try:
            wait_for(is_at_it, "the statement to start")
            process.send_signal(stop)
            assert process.wait(60) == 128 + stop
        finally:
            process.kill()
    wait_for(lambda: not is_at_it(), "the statement to end")
    (summary,) = (json.loads(path.read_text()) for path in Path(".staging").rglob("summary.json"))
    assert summary["status"] == "failed" and "the run was stopped" in summary["error"]
    assert site.rows("SELECT n FROM t") == [(1,)]


@on_servers
def test_a_reader_holds_the_server_back_and_ends_its_statement(site: Site):
    sql = f"SELECT REPEAT('x', 3607) AS padding FROM ({many_rows(3)}) a, ({many_rows(3)}) b"
    with open_source(find_connection("db")) as source:
        tables = source.read(Query(sql, {}, ZoneInfo("UTC")))
        assert len(next(tables)) * 3607 < 2 * limits.BATCH_BYTES
        assert running(site, "3607") == 1
    wait_for(lambda: not running(site, "3607"), "the statement to end")


def test_batches_are_sized_by_bytes_when_long_values_come_late(site: Site):
    long = "printf('%.*c', 200000, 'x')" if site.kind == "sqlite" else "REPEAT('x', 200000)"
    site.execute(f"CREATE TABLE t AS {many_rows(3)}")
    sql = f"SELECT CASE WHEN id < 900 THEN '' ELSE {long} END AS v FROM t ORDER BY id"
    with open_source(find_connection("db")) as source:
        sizes = [rows.field("v").text.str.len_bytes().sum() for rows in source.read(Query(sql, {}, ZoneInfo("UTC")))]
    assert sum(sizes) == 100 * 200_000 and max(sizes) < 2 * limits.BATCH_BYTES


def test_one_source_reads_one_snapshot(site: Site):
    site.execute(
        *["PRAGMA journal_mode = WAL"] * (site.kind == "sqlite"), "CREATE TABLE a (n INT)", "CREATE TABLE b (n INT)"
    )
    with open_source(find_connection("db")) as source:

        def count(table: str) -> int:
            return sum(map(len, source.read(Query(f"SELECT n FROM {table}", {}, ZoneInfo("UTC")))))

        assert count("a") == 0
        site.execute("INSERT INTO a VALUES (1)", "INSERT INTO b VALUES (1)")
        with pytest.raises(rowgate.RowgateError):
            count("missing")
        assert (count("b"), count("a")) == (0, 0)


@on("sqlite")
@pytest.mark.slow
@pytest.mark.parametrize("columns", ["v TEXT", "v TEXT NOT NULL"], ids=["bulk", "row by row"])
def test_a_large_load_behind_a_reader_gives_up_once(site: Site, columns):
    """It has thousands of pages to spill, and must not wait for the lock at each."""
    site.execute(f"CREATE TABLE t ({columns})", "INSERT INTO t VALUES ('old')")
    site.project.write("in.csv", "v\n" + f"{'x' * 100_000}\n" * 400)
    site.project.config("{source: {file: in.csv}, load: {connection: db, table: t, mode: append}}")
    site.project.monkeypatch.setenv("ROWGATE_LOCK_SECONDS", "0.5")
    with closing(apsw.Connection("out.db")) as reader:
        reader.execute("BEGIN; SELECT * FROM t").fetchall()
        with pytest.raises(TransientError, match="locked"):
            rowgate.run(".")
    assert site.rows("SELECT * FROM t") == [("old",)]
