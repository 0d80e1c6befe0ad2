"""Times loads into MySQL, MariaDB and PostgreSQL, and reads out of them: `python -m benchmarks.servers [KIND…]`."""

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

from dev.databases import Database, local_server

ROWS = 1_000_000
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
    """Of the commands that have ended, and of the server, which is the only child still running."""
    time.sleep(0.3)  # PostgreSQL counts a session's time once its process has ended
    commands = resource.getrusage(resource.RUSAGE_CHILDREN)
    return commands.ru_utime + commands.ru_stime, sum(sum(one.cpu_times()[:4]) for one in psutil.Process().children())


def measure(server: Database, folder: Path, job: str, source: dict[str, Any], load: dict[str, Any]) -> None:
    (folder / "config.yaml").write_text(json.dumps({"source": source, "load": load}))
    environment = os.environ | {"AIRFLOW_CONN_DB": server.uri, "ROWGATE_STAGING": str(folder / "staging")}
    command = [Path(sys.executable).with_name("rowgate"), "run", folder, "--json", "--full", "--again"]
    before, started = processor_seconds(), time.monotonic()
    summary = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    elapsed = time.monotonic() - started
    own, servers = (now - then for now, then in zip(processor_seconds(), before, strict=True))
    counts = f"{summary['loaded']:,} loaded, {summary['rejected']:,} rejected"
    print(f"{server.kind:9}{job:24}rowgate {own:4.1f} s, server {servers:4.1f} s, elapsed {elapsed:4.1f} s; {counts}")


def run_jobs(server: Database, folder: Path) -> None:
    def into_empty_table(job: str, count: int, refused: float, load: dict[str, Any]) -> None:
        columns = "given VARCHAR(40), family VARCHAR(40), email VARCHAR(80), age INT CHECK (age > 0)"
        at = "timestamp" if server.kind == "postgres" else "DATETIME"
        server.execute("DROP TABLE IF EXISTS t", f"CREATE TABLE t (id BIGINT PRIMARY KEY, {columns}, at {at})")
        write_rows(folder / "in.csv", count, refused)
        measure(server, folder, job, {"file": "in.csv"}, load)

    into_empty_table("new rows", ROWS, 0, UPSERT)
    measure(server, folder, "the same rows again", {"file": "in.csv"}, UPSERT)
    into_sqlite = {"database": "out.db", "table": "t", "key": "id"}
    measure(server, folder, "read into SQLite", {"connection": "db", "query": "SELECT * FROM t"}, into_sqlite)
    into_empty_table("own INSERT", ROWS, 0, {"connection": "db", "query": OWN_SQL})
    into_empty_table("1% refused", ROWS, 0.01, UPSERT)
    into_empty_table("50% of a tenth refused", ROWS // 10, 0.5, UPSERT)


if __name__ == "__main__":
    for kind in sys.argv[1:] or ["mysql", "mariadb", "postgres"]:
        with local_server(kind) as root, root.new_database() as server, tempfile.TemporaryDirectory() as folder:
            run_jobs(server, Path(folder))
