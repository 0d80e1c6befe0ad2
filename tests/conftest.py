"""Real servers and a temporary pipeline folder, for every test."""

import json
import os
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import apsw
import pytest
from typer.testing import CliRunner

from dev.airflow_api import Airflow
from dev.databases import Database, Kind, database_server
from dev.examples import copy_project, example_airflow
from dev.mail import Mailbox, mail_server
from dev.processes import UnavailableError, stop_on_signals
from dev.sharing import shared
from tests.model.seeds import SEEDS

Launch = Callable[[], AbstractContextManager[Any]]


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Marks the tests that `make test-quick` leaves out, and those that `make test-airflow` runs."""
    for item in items:
        params = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = {*getattr(item, "fixturenames", ()), *(value for value in params if isinstance(value, str))}
        if names & {"share", "smtp", "mysql", "mariadb", "postgres"}:
            item.add_marker("server")
        if names & {"airflow_and_mail", "browser"} or item.path.parent.name == "airflow_runs":
            item.add_marker("airflow")


def pytest_report_header() -> str:
    return f"random histories: ROWGATE_TEST_SEEDS={SEEDS.start}-{SEEDS.stop}"


@pytest.fixture(scope="session")
def share(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str, Launch], Any]]:
    """Launches a server once for the whole run, however many workers it has."""
    stop_on_signals()
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with ExitStack() as servers:

        def server(name: str, launch: Launch) -> Any:
            try:
                return servers.enter_context(shared(folder / f"{name}.server", launch))
            except UnavailableError as error:
                (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))

        yield server


@pytest.fixture(scope="session")
def server_of(share: Callable[[str, Launch], Any]) -> Callable[[Kind], Database]:
    return cache(lambda kind: share(kind, partial(database_server, kind)))


@pytest.fixture
def mysql(server_of: Callable[[Kind], Database]) -> Iterator[Database]:
    with server_of("mysql").new_database() as database:
        yield database


@pytest.fixture
def mariadb(server_of: Callable[[Kind], Database]) -> Iterator[Database]:
    with server_of("mariadb").new_database() as database:
        yield database


@pytest.fixture
def postgres(server_of: Callable[[Kind], Database]) -> Iterator[Database]:
    with server_of("postgres").new_database() as database:
        yield database


@pytest.fixture
def smtp(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Mailbox]:
    with mail_server(tmp_path_factory.mktemp("mail")) as mailbox:
        yield mailbox


@pytest.fixture(scope="session")
def airflow_and_mail(
    share: Callable[[str, Launch], Any], tmp_path_factory: pytest.TempPathFactory
) -> tuple[Airflow, Mailbox]:
    def launch() -> AbstractContextManager[tuple[Airflow, Mailbox]]:
        home = copy_project(tmp_path_factory.mktemp("airflow"))
        # Tests ask for a parse when they need one.
        return example_airflow(home, home, {"AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600"})

    return share("airflow", launch)


@pytest.fixture(scope="session")
def airflow(airflow_and_mail: tuple[Airflow, Mailbox]) -> Airflow:
    """A running Airflow that all tests share: give your pipelines and connections names of their own."""
    return airflow_and_mail[0]


@pytest.fixture(scope="session")
def airflow_mail(airflow_and_mail: tuple[Airflow, Mailbox]) -> Mailbox:
    """What that Airflow has sent through smtp_default."""
    return airflow_and_mail[1]


@dataclass(frozen=True)
class Result:
    exit: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Run(Result):
    """What `rowgate run --json` said."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        return json.loads(self.stdout)

    @property
    def counts(self) -> tuple[int, int, int]:
        return self.summary["read"], self.summary["loaded"], self.summary["rejected"]

    @property
    def error(self) -> str | None:
        return self.summary["error"]

    @property
    def rejects(self) -> list[dict[str, Any]]:
        path = self.summary["rejects"]
        return [json.loads(line) for line in Path(path).read_bytes().splitlines()] if path else []

    @property
    def errors(self) -> dict[int, dict[str, list[str]]]:
        return {record["row"]: record["errors"] for record in self.rejects}


@dataclass(frozen=True)
class Project:
    """A pipeline's folder, which is also the working directory."""

    folder: Path
    monkeypatch: pytest.MonkeyPatch

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def config(self, text: str) -> Path:
        return self.write("config.yaml", textwrap.dedent(text).lstrip("\n"))

    def connect(self, connection_id: str, uri: str) -> None:
        self.monkeypatch.setenv(f"AIRFLOW_CONN_{connection_id.upper()}", uri)

    def sql(self, script: str, db: str = "out.db") -> None:
        self.rows(script, db)

    def rows(self, select: str, db: str = "out.db") -> list[tuple[Any, ...]]:
        with closing(apsw.Connection(str(self.folder / db))) as connection:
            return connection.execute(select).fetchall()

    def cli(self, *args: str | Path, stdin: str | bytes | None = None) -> Result:
        """Run a command in this process. An unexpected exception fails the test with its traceback."""
        from rowgate.cli.app import app

        result = CliRunner().invoke(app, list(map(str, args)), input=stdin, catch_exceptions=False)
        return Result(result.exit_code, result.stdout, result.stderr)

    def spawn(self, *args: str | Path, stdin: str = "") -> Result:
        """Run a command in a process of its own, as one that imports Airflow must."""
        command = [Path(sys.executable).with_name("rowgate"), *args]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=self.folder)
        return Result(done.returncode, done.stdout, done.stderr)

    def run(self, *args: str | Path, spawn: bool = False) -> Run:
        result = (self.spawn if spawn else self.cli)("run", ".", "--json", *args)
        return Run(result.exit, result.stdout, result.stderr)


@pytest.fixture
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Project:
    folder = tmp_path / "pipeline"
    folder.mkdir()
    for name in list(os.environ):  # a developer's own connections must not be reached
        if name.startswith(("AIRFLOW_CONN_", "AIRFLOW__", "ROWGATE_CONFIGS")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ROWGATE_STAGING", str(folder / ".staging"))
    monkeypatch.setenv("AIRFLOW_HOME", str(folder / ".airflow"))
    monkeypatch.chdir(folder)
    return Project(folder, monkeypatch)
