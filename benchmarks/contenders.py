"""The reference job as rowgate does it, and as each peer does."""

import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks import HOME, PEERS, PEERS_PYTHON, reference
from benchmarks.inputs import input_file, input_table
from benchmarks.race import Contender, Timing, timed
from benchmarks.reference import Row
from benchmarks.session import Session
from benchmarks.targets import FileTarget, ServerTarget
from dev.databases import Database


@dataclass(frozen=True)
class Source:
    rows: int
    place: str  # a CSV file's path, or a MySQL database's URI
    table: str = ""

    @property
    def section(self) -> Row:
        return {"connection": "shop", "query": f"SELECT * FROM {self.table}"} if self.table else {"file": self.place}

    @property
    def environment(self) -> dict[str, str]:
        return {"AIRFLOW_CONN_SHOP": self.place} if self.table else {}


def source_of(session: Session, kind: str, rows: int) -> Source:
    if kind == "MySQL":
        return Source(rows, session.shop.uri, input_table(session.shop, rows))
    return Source(rows, str(input_file(reference.customers, rows, "csv")))


def job_folder(name: str, config: Row | None = None) -> Path:
    """An emptied folder, which stays after the benchmark so that its job can be profiled."""
    folder = HOME / "jobs" / name.lower()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if config:
        write_config(folder, config)
    return folder


def write_config(folder: Path, config: Row) -> None:
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")


def run_rowgate(
    folder: Path, environment: Mapping[str, str] = {}, exit_code: int = 0, *, is_first: bool = True
) -> Timing:
    if is_first:
        shutil.rmtree(folder / "staging", ignore_errors=True)
    return timed(
        "rowgate run config.yaml", folder, {"ROWGATE_STAGING": str(folder / "staging"), **environment}, exit_code
    )


def rowgate(job: str, source: Source, server: Database | None = None, load: Row | None = None) -> Contender:
    load = load or (
        {"connection": "target", "table": "customers", "key": ["customer_id"]} if server else reference.LOAD
    )
    folder = job_folder(f"{job}-{source.rows}", reference.config(source.section, load=load))
    environment = source.environment | ({"AIRFLOW_CONN_TARGET": server.uri} if server else {})
    return Contender(lambda: run_rowgate(folder, environment), _target(folder, server), reference.good(source.rows))


def peer(name: str, job: str, source: Source, server: Database | None = None, *, is_first: bool = True) -> Contender:
    folder = job_folder(f"{job}-{source.rows}-{name}")
    script = PEERS / f"with_{name.lower()}.py"
    arguments = [source.place, source.table, server.uri if server else "out.db", *["later"] * (not is_first)]
    command = shlex.join(map(str, [PEERS_PYTHON, script, *arguments]))

    def run() -> Timing:
        if is_first:
            shutil.rmtree(folder / "state", ignore_errors=True)
        return timed(command, folder)

    return Contender(run, _target(folder, server), reference.good(source.rows))


def _target(folder: Path, server: Database | None) -> FileTarget | ServerTarget:
    return ServerTarget(server) if server else FileTarget(folder / "out.db")
