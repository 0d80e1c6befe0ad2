"""`make demo`: run the examples as real DAG runs, and show what they loaded and refused."""

import json
import shutil
import sqlite3
import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from rich.console import Console
from rich.table import Table

from dev import LOCAL, ROOT
from dev.airflow_api import DagRun
from dev.examples import EXAMPLES, example_airflow, own_connections
from dev.processes import stop_on_signals
from dev.watchdog import Watchdog
from rowgate.config import Config

SHOWN = 10  # rows of each table
console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 140)


def main() -> int:
    home = LOCAL / "demo"
    shutil.rmtree(home, ignore_errors=True)
    settings = {name: value for name, value in own_connections().items() if name == "AIRFLOW_CONN_SHOP"}
    settings["AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE"] = "false"  # or unpausing would add today's scheduled run
    console.print("Starting Airflow…")
    with example_airflow(home, ROOT, settings, watchdog=Watchdog(console.print)) as (airflow, mailbox):
        console.print(f"Running the DAGs {', '.join(EXAMPLES)}…")
        runs = [airflow.dag(name).trigger() for name in EXAMPLES]
        states = [show(run) for run in runs]
        console.rule()
        for path, message in zip(mailbox.files, mailbox.messages, strict=True):
            console.print(f"Mail to {message['To']}: {message['Subject']}\n  {path}", soft_wrap=True)
    console.print("Next: `make airflow` opens these pipelines in Airflow's UI.")
    return int("failed" in states)


def show(run: DagRun) -> str:
    state, home = run.wait(), run.dag.airflow.home
    console.rule(f"{run.dag.id}: {state}")
    folder = max((home / "rowgate" / run.dag.id / "runs").glob("*"), default=None)
    if folder is None or not (folder / "report.html").exists():
        console.print(f"Logs: {home / 'logs' / f'dag_id={run.dag.id}'}", soft_wrap=True)
        return state
    summary = json.loads((folder / "summary.json").read_bytes())
    console.print(summary["error"] or "{read:,} read, {loaded:,} loaded, {rejected:,} rejected".format_map(summary))
    if summary["loaded"]:
        show_loaded(Config.read(run.dag.folder / "config.yaml"), summary["tables"])
    if summary["rejected"]:
        show_rejected(folder / "rejects.ndjson")
    console.print(f"Report: {(folder / 'report.html').as_uri()}\n", soft_wrap=True)
    return state


def show_loaded(config: Config, tables: Iterable[str]) -> None:
    path = config.folder / str(config.pipeline.load.database)
    with closing(sqlite3.connect(path)) as database:
        for table in tables:
            rows = database.execute(f'SELECT * FROM "{table}" LIMIT {SHOWN}')
            show_table(f"Table {table} in {path.relative_to(ROOT)}", [name for name, *_ in rows.description], rows)


def show_rejected(path: Path) -> None:
    with path.open("rb") as lines:
        records = [json.loads(line) for line in islice(lines, SHOWN)]
    rows = [
        (
            f"{record.get('table', '')} {record['row']}".strip(),
            ", ".join(map(str, record["item"].values())),
            "\n".join(map(" ".join, record["errors"].values())),
        )
        for record in records
    ]
    show_table("Rejected", ["row", "as read", "why"], rows)


def show_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*columns)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(str, row))
    console.print(f"\n{title}", table)


if __name__ == "__main__":
    stop_on_signals()
    sys.exit(main())
