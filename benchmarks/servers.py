"""Loads that a server partly refuses, and the user's own INSERT, with the server's share of the work."""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.session import Session
from benchmarks.tables import print_table
from dev.databases import Database, local_server

UPSERT = {"connection": "db", "table": "t", "key": "id"}
OWN_SQL = "INSERT INTO t (id, given, family, email, age, at) VALUES (:id, :given, :family, :email, :age, :at)"


def write_rows(path: Path, count: int, refused: float) -> None:
    chance = random.Random(1).random
    with path.open("w") as file:
        file.write("id,given,family,email,age,at\n")
        for n in range(count):
            age = -1 if chance() < refused else 20 + n % 50
            file.write(f"{n},Ada{n % 977},King{n % 4099},u{n}@example.com,{age},2026-07-{1 + n % 28:02}T08:00:00\n")


def processor_seconds() -> tuple[float, float]:
    """Of the commands that have ended, and of the server, which is the only child still at work."""
    time.sleep(0.3)  # PostgreSQL counts a session's time once its process has ended
    commands = resource.getrusage(resource.RUSAGE_CHILDREN)
    return commands.ru_utime + commands.ru_stime, sum(sum(one.cpu_times()[:4]) for one in psutil.Process().children())


def measure(server: Database, folder: Path, load: dict[str, Any]) -> list[str]:
    (folder / "config.yaml").write_text(json.dumps({"source": {"file": "in.csv"}, "load": load}))
    environment = os.environ | {"AIRFLOW_CONN_DB": server.uri, "ROWGATE_STAGING": str(folder / "staging")}
    command = [Path(sys.executable).with_name("rowgate"), "run", folder, "--json"]
    before, started = processor_seconds(), time.monotonic()
    summary = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    elapsed = time.monotonic() - started
    own, servers = (now - then for now, then in zip(processor_seconds(), before, strict=True))
    return [f"{summary['loaded']:,}", f"{summary['rejected']:,}", *(f"{one:.1f}" for one in (elapsed, own, servers))]


def servers(session: Session) -> None:
    jobs = {
        "own INSERT": (session.rows, 0, {"connection": "db", "query": OWN_SQL}),
        "1% refused by a CHECK": (session.rows, 0.01, UPSERT),
        "50% refused by a CHECK": (session.rows // 10, 0.5, UPSERT),
    }
    columns, rows = "given VARCHAR(40), family VARCHAR(40), email VARCHAR(80), age INT CHECK (age > 0)", []
    for kind in filter(session.wants, ["mysql", "mariadb", "postgres"]):
        with local_server(kind) as root:
            for job, (count, refused, load) in jobs.items():
                with root.new_database() as server, tempfile.TemporaryDirectory() as folder:
                    at = "timestamp" if kind == "postgres" else "DATETIME"
                    server.execute(f"CREATE TABLE t (id BIGINT PRIMARY KEY, {columns}, at {at})")
                    write_rows(Path(folder, "in.csv"), count, refused)
                    rows.append([kind, job, *measure(server, Path(folder), load)])
    header = ["server", "job", "loaded", "rejected", "seconds", "rowgate's CPU seconds", "the server's"]
    print_table("CSV to a server, one run each", header, rows)
