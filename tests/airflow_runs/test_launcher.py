"""The Airflow of `make airflow`: backfills on a busy machine, and parts that die or hang."""

import re
import signal
import sys
from contextlib import ExitStack

import psutil
import pytest

from dev.examples import copy_project, example_airflow
from dev.processes import started, wait_for
from dev.watchdog import Watchdog

pytestmark = pytest.mark.server

DAILY = """
    schedule: "@daily"
    start_date: 2100-01-01
    source: {database: in.db, query: "SELECT day FROM days WHERE day >= :window_start AND day < :window_end"}
    load: {database: out.db, table: days, mode: append}
"""
# A busy machine only makes it likely that another process writes in mid-backfill. This makes it certain.
WRITER = """
import sqlite3, sys, time
database = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
database.execute("CREATE TABLE IF NOT EXISTS noise (n)")
while True:
    database.execute("INSERT INTO noise VALUES (1)")
    time.sleep(0.005)
"""


def component(airflow, name):
    """Among the processes that this test started."""
    [process] = [
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE
        and any(file.path == str(airflow.home / f"{name}.log") for file in child.open_files())
    ]
    return process


def test_backfills_of_an_unpaused_dag_pass_under_load_and_a_dead_or_hung_part_is_restarted(tmp_path):
    said, home = [], copy_project(tmp_path)
    watchdog = Watchdog(said.append)
    with example_airflow(home, home, watchdog=watchdog) as (airflow, _):
        dag = airflow.add_pipeline("days", DAILY)
        days = ", ".join(f"('2026-03-0{day} 12:00:00')" for day in range(1, 8))
        dag.sql(f"CREATE TABLE days (day TEXT); INSERT INTO days VALUES {days}", "in.db")
        scheduler = component(airflow, "scheduler")

        for first in (1, 3, 5):
            with ExitStack() as load:
                for script in (WRITER, "while True: pass", "while True: pass"):
                    load.enter_context(started([sys.executable, "-c", script, home / "airflow.db"], home / "load.log"))
                dag.unpause()
                runs = dag.backfill(f"2026-03-0{first}T00:00:00Z", f"2026-03-0{first + 1}T00:00:00Z")[-2:]
                runs[0].wait_for_task("query", "success")
            assert [run.counts for run in runs] == [(1, 1, 0)] * 2
            wait_for(
                lambda: all(one["completed_at"] for one in airflow.get("backfills", dag_id="days")["backfills"]),
                "its end",
            )
        assert (said, component(airflow, "scheduler")) == ([], scheduler)

        scheduler.kill()
        wait_for(lambda: said, "the death to be noticed")
        watchdog.patience = 1
        component(airflow, "dag-processor").send_signal(signal.SIGSTOP)
        wait_for(lambda: any("dag-processor has stopped responding" in line for line in said), "the hang to be noticed")
        watchdog.patience = 90

        assert re.match("Airflow's scheduler exited with -9. Restarting it; see .*scheduler.log", said[0])
        airflow.write("late/in.csv", "id\n1\n")
        late = airflow.add_pipeline("late", "source: {file: in.csv}\nload: {database: out.db, table: t, key: [id]}")
        assert late.trigger().counts == (1, 1, 0)
