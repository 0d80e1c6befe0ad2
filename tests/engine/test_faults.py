"""After any fault the target and its cursor are as before or complete, and a retry completes the run once."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.databases.pipelines import Site, on, on_servers
from tests.engine.related import CHECKS_MAIL, foreign_keys
from tests.model.runs import AFTER_THE_COMMIT, killing

ROWS = 10_000
NUMBERS = f"WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS}) SELECT i, hex(i) FROM n"
GOOD = ROWS - ROWS // 100
LOADS = {
    "cursor": ("cursor: id", "key: id", [1, 1, "1"], [GOOD, GOOD, "1", str(ROWS)]),
    "append": ("", "mode: append", [1, 1, None], [GOOD, GOOD, None, None]),
}
SABOTAGE = [sys.executable, "-m", "tests.engine.sabotage"]
ROOT = {"PYTHONPATH": str(Path(__file__).parents[2])}
BEFORE_THE_COMMIT = [
    "rowgate.engine.load.table_load:PreparedLoad.write 2",
    "rowgate.engine.stored.diff:ChangedRows.delete 1",
    "rowgate.engine.relations.ordered_deletes:OrderedDeletes.apply 1",
    "rowgate.engine.rejects.run_quarantine:RunQuarantine.draft 1",
    "rowgate.databases.ledger:Ledger.add 2",
]


def sabotage(project, fault, source, load):
    project.sql("CREATE TABLE s (id INTEGER, v TEXT); INSERT INTO s VALUES (1, 'first')", "in.db")
    project.config(f"""
        source: {{database: in.db, query: SELECT * FROM s, {source}}}
        validate: {{rules: {{id: {{rule: integer, check: "id % 100 != 0"}}, v: required}}}}
        map: {{mapping: {{id: $.id, v: {{expr: v & v}}}}}}
        load: {{database: out.db, table: t, {load}}}
    """)
    project.run()
    project.sql(f"INSERT INTO s {NUMBERS}", "in.db")
    environment = os.environ | ROOT | {"ROWGATE_BATCH_ROWS": "2500"}
    done = subprocess.run([*SABOTAGE, fault], env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


@pytest.mark.parametrize("mode", LOADS)
@pytest.mark.slow
def test_kill_9_in_each_step_at_many_moments(project, mode):
    source, load, before, complete = LOADS[mode]
    trials = sabotage(project, "kill", source, load)
    assert {trial["step"] for trial in trials if trial["code"] == -9} == {"query", "validate", "map", "load"}
    for trial in trials:
        assert trial["broken"] in (before, complete)
        assert trial["retried"] == complete


def state_of(shop):
    tables = {name: shop.ids(name) for name in ("staff", "buyer", "bill")}
    return tables, shop.site.rows("SELECT count(*) FROM _rowgate_runs")[0][0], shop.quarantine()


@pytest.mark.slow
@on("sqlite", "mysql", "postgres")
def test_kill_9_leaves_related_tables_and_their_quarantine_as_before_or_complete(shop):
    shop.configure({"cursor": "seen", "lookback": 0}, tables={"buyer": CHECKS_MAIL})
    with killing() as kill:
        shop.run()
        shop.change(
            "UPDATE buyer SET mail = 'b@example.com', seen = 5 WHERE id = 2",
            "INSERT INTO buyer VALUES (4, 'd@', 6)",
            "INSERT INTO bill VALUES (40, 4, 7), (31, 3, 8)",
            "DELETE FROM bill WHERE buyer = 1",
            "DELETE FROM buyer WHERE id = 1",
            "DELETE FROM staff WHERE id = 1",
        )
        before = {"staff": [1, 5, 9], "buyer": [1, 3], "bill": [10, 11, 30]}
        for moment in BEFORE_THE_COMMIT:
            kill(moment)
            assert state_of(shop) == (before, 3, {"buyer:2": "missing", "bill:20": "missing"}), moment
        kill(AFTER_THE_COMMIT)
    complete = {"staff": [5, 9], "buyer": [2, 3], "bill": [20, 30, 31]}
    waiting = {"buyer:4": "missing", "bill:40": "missing"}
    assert state_of(shop) == (complete, 6, waiting)
    assert (shop.run().summary["open"], state_of(shop), shop.verify()) == (2, (complete, 9, waiting), {})


@pytest.mark.slow
@on("mysql")
def test_tables_that_a_killed_first_run_left_get_their_foreign_keys_and_are_widened(shop):
    shop.change("ALTER TABLE bill ADD lines_ JSON")
    rules = {"lines_": {"type": "array", "mapping": {"n": "integer"}}}
    shop.configure(tables={"bill": {"validate": {"rules": rules}, "load": {"children": {"line": "lines_"}}}})
    with killing() as kill:
        kill("rowgate.databases.target:Transaction.create 3")  # the ledger, bill and line
        kill("rowgate.engine.load.table_load:OpenLoad.prepare 3")
    assert (shop.ids("bill"), shop.run().counts) == ([], (10, 10, 0))
    assert [len(foreign_keys(table)) for table in ("bill", "line", "staff")] == [1, 1, 1]
    shop.change("ALTER TABLE buyer MODIFY seen TEXT", "UPDATE buyer SET seen = 'never'")
    assert (shop.run().counts, shop.verify()) == ((10, 10, 0), {})


@on_servers
def test_a_table_that_cannot_be_read_is_held_by_name(shop):
    shop.configure()
    shop.run()
    shop.change("DELETE FROM bill")
    source, uri = Site(shop.site.project, shop.server), shop.site.server.uri
    with source.as_user("SELECT ON bill", "SELECT ON staff", "INSERT ON buyer"):
        shop.site.project.connect("src", os.environ["AIRFLOW_CONN_DB"])
        shop.site.project.connect("db", uri)
        run = shop.run()
    assert (run.exit, list(run.summary["held"]), shop.ids("bill")) == (3, ["buyer"], []), run.error


@pytest.mark.slow
def test_a_full_disk_under_staging_or_the_target_is_transient(project):
    source, load, before, complete = LOADS["cursor"]
    trials = sabotage(project, "full", source, load)
    assert [(one["code"], one["broken"], one["retried"]) for one in trials] == [(os.EX_TEMPFAIL, before, complete)] * 4


@contextmanager
def cutting_proxy(uri, after_bytes):
    """The same server, through connections that each end once it has sent this much."""
    server = urlsplit(uri)

    def relay(source, sink, allowance):
        with suppress(OSError):
            while allowance > 0 and (data := source.recv(min(allowance, 65536))):
                sink.sendall(data)
                allowance -= len(data)
        with source, suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while True:
                client, upstream = listener.accept()[0], socket.create_connection((server.hostname, server.port))
                for ends in ((client, upstream, 2**40), (upstream, client, after_bytes)):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield uri.replace(f"{server.hostname}:{server.port}", f"127.0.0.1:{listener.getsockname()[1]}")
        listener.shutdown(socket.SHUT_RDWR)


def test_mysql_cut_in_mid_stream(project, mysql, monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "500")
    mysql.execute("CREATE TABLE s (id INT PRIMARY KEY, v CHAR(64))", "INSERT INTO s VALUES (1, 'first')")
    project.config(
        "{source: {connection: src, query: SELECT * FROM s, cursor: id}, load: {database: out.db, table: t, key: id}}"
    )
    project.connect("src", mysql.uri)
    project.run()
    mysql.execute(f"INSERT INTO s VALUES {', '.join(f'({n}, SHA2({n}, 256))' for n in range(2, ROWS + 1))}")
    state = "SELECT (SELECT count(*) FROM t), group_concat(saved_cursor) FROM _rowgate_runs"
    with cutting_proxy(mysql.uri, after_bytes=300_000) as uri:
        project.connect("src", uri)
        run = project.run(spawn=True)
    assert (run.exit, run.stderr.count("\n"), "connection was lost" in run.stderr) == (1, 1, True), run.stderr
    assert project.rows(state) == [(1, "1")]
    project.connect("src", mysql.uri)
    project.run()
    assert project.rows(state) == [(ROWS, f"1,{ROWS}")]
