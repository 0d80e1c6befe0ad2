"""MySQL, MariaDB and PostgreSQL: the server that the environment names, else a container, else a local program."""

from __future__ import annotations

import getpass
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from dev.processes import HOST, LOCAL, UnavailableError, free_port, from_conda_forge, installed, run, started, wait_for

Kind = Literal["mysql", "mariadb", "postgres"]

_IMAGES = {"mysql": "mysql:8.4", "mariadb": "mariadb:11.4", "postgres": "postgres:17"}
# The oldest that rowgate accepts, as conda-forge names them, each with its program. It has no MariaDB server.
OLDEST: dict[Kind, tuple[str, str]] = {"mysql": ("mysql=5.7", "mysqld"), "postgres": ("postgresql=12", "postgres")}


@dataclass(frozen=True)
class Database:
    kind: Kind
    uri: str  # an Airflow connection URI

    @property
    def name(self) -> str:
        return urlsplit(self.uri).path[1:]

    def connect(self) -> Any:
        """A DB-API connection that commits each statement."""
        uri = urlsplit(self.uri)
        login: dict[str, Any] = {"user": unquote(uri.username or ""), "password": unquote(uri.password or "")}
        login |= {"host": uri.hostname, "port": uri.port, "autocommit": True}
        if self.kind == "postgres":
            import psycopg

            return psycopg.connect(dbname=self.name or "postgres", **login)
        import pymysql

        return pymysql.connect(database=self.name or None, **login)

    def execute(self, *statements: str) -> None:
        """Run the statements in one session."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(select)
            return list(cursor.fetchall())

    def answers(self) -> bool:
        with suppress(Exception):  # each driver has its own ways to say "not yet"
            return bool(self.rows("SELECT 1"))
        return False

    @contextmanager
    def new_database(self) -> Iterator[Database]:
        """An empty database on the same server, dropped afterwards."""
        name = f"rowgate_{uuid.uuid4().hex[:12]}"
        is_postgres = self.kind == "postgres"
        self.execute(f"CREATE DATABASE {name}" + ("" if is_postgres else " CHARACTER SET utf8mb4"))
        try:
            yield Database(self.kind, urlsplit(self.uri)._replace(path=f"/{name}").geturl())
        finally:
            if is_postgres:
                others = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
                self.execute(others, f"DROP DATABASE {name}")
            else:  # a transaction that was left open must fail the drop, not hold it up for a year
                self.execute("SET lock_wait_timeout = 30", f"DROP DATABASE {name}")


@contextmanager
def database_server(kind: Kind) -> Iterator[Database]:
    if uri := os.environ.get(f"ROWGATE_TEST_{kind.upper()}"):
        yield Database(kind, uri)
        return
    with _container(kind) if _docker_answers() else local_server(kind) as server:
        yield server


@contextmanager
def local_server(kind: Kind, port: int = 0, extra: Sequence[str] = (), *, oldest: bool = False) -> Iterator[Database]:
    # Not under pytest's folder: a socket's path must be short, and PostgreSQL may run as another user.
    with tempfile.TemporaryDirectory(prefix=f"rowgate-{kind}-", ignore_cleanup_errors=True) as folder:
        program = from_conda_forge(*OLDEST[kind], _programs_folder(kind, Path(folder))) if oldest else None
        if oldest and not program:
            raise UnavailableError(f"no old {kind} server: install micromamba")
        port = free_port(port)
        launch = {"mysql": _mysql, "mariadb": _mariadb, "postgres": _postgres}[kind]
        server = Database(kind, _uri(kind, HOST, port))
        with launch(Path(folder), port, extra, program) as process:
            process.wait_until(server.answers)
            yield server


def _programs_folder(kind: Kind, server_folder: Path) -> Path:
    """For root, PostgreSQL runs as `nobody`, who may not be able to enter the checkout."""
    return server_folder if kind == "postgres" and os.geteuid() == 0 else LOCAL


def _uri(kind: Kind, host: str, port: int) -> str:
    return f"postgres://postgres@{host}:{port}" if kind == "postgres" else f"mysql://root@{host}:{port}"


def _docker_answers() -> bool:
    try:
        return bool(run(["docker", "version"], timeout=20))  # it fails if there is a client and no engine
    except (OSError, RuntimeError, subprocess.TimeoutExpired):
        return False


@contextmanager
def _container(kind: Kind) -> Iterator[Database]:
    from testcontainers.core.container import DockerContainer

    port = 5432 if kind == "postgres" else 3306
    container = DockerContainer(_IMAGES[kind])
    container.with_envs(MYSQL_ALLOW_EMPTY_PASSWORD="yes", POSTGRES_HOST_AUTH_METHOD="trust")
    published: Any = (HOST, free_port())  # the Docker client's way to publish a port on loopback only
    with container.with_bind_ports(port, published):
        server = Database(kind, _uri(kind, *published))
        wait_for(server.answers, f"the {kind} container to start")
        yield server


def _unavailable(kind: Kind, remedy: str) -> UnavailableError:
    return UnavailableError(f"no {kind} server: set ROWGATE_TEST_{kind.upper()} to one, start Docker, or {remedy}")


def _mysql(folder: Path, port: int, extra: Sequence[str], program: Path | None) -> AbstractContextManager[Any]:
    program = program or installed("mysqld")
    if not program or "MariaDB" in run([program, "--version"]):  # Debian's mysqld is MariaDB
        program = from_conda_forge("mysql-server", "mysqld")
    if not program:
        raise _unavailable("mysql", "install MySQL or micromamba")
    options = [*_storage_options(folder), "--innodb-doublewrite=OFF", "--loose-innodb-redo-log-capacity=32M"]
    run([program, *options, "--initialize-insecure"])
    return started(
        [program, *options, *_serving_options(folder, port), "--loose-mysqlx=OFF", *extra], folder / "mysqld.log"
    )


def _mariadb(folder: Path, port: int, extra: Sequence[str], program: Path | None) -> AbstractContextManager[Any]:
    program, install = program or installed("mariadbd"), installed("mariadb-install-db")
    if not program or not install or not installed("my_print_defaults"):
        raise _unavailable("mariadb", "install MariaDB (Debian: mariadb-server-core and mariadb-client-core)")
    options = [*_storage_options(folder), "--innodb-log-file-size=32M"]
    run([install, *options, "--auth-root-authentication-method=normal", "--skip-test-db"])
    return started([program, *options, *_serving_options(folder, port), *extra], folder / "mariadbd.log")


def _storage_options(folder: Path) -> list[str]:
    data = f"--datadir={folder / 'data'}"
    return ["--no-defaults", f"--user={getpass.getuser()}", data, "--innodb-flush-log-at-trx-commit=0"]


def _serving_options(folder: Path, port: int) -> list[str]:
    address = [f"--bind-address={HOST}", f"--port={port}", f"--socket={folder / 'socket'}"]
    return [*address, "--skip-log-bin", "--performance-schema=OFF", "--innodb-buffer-pool-size=512M"]


def _postgres(folder: Path, port: int, extra: Sequence[str], program: Path | None) -> AbstractContextManager[Any]:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    programs = _programs_folder("postgres", folder)
    program = program or installed("postgres", *debian) or from_conda_forge("postgresql", "postgres", programs)
    if not program:
        raise _unavailable("postgres", "install PostgreSQL or micromamba")
    if program.is_relative_to(programs) and not (zones := program.parents[1] / "share/zoneinfo").exists():
        zones.symlink_to("/usr/share/zoneinfo")  # conda-forge's PostgreSQL 12 comes without them
    process: dict[str, Any] = {"cwd": folder}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        process["user"] = "nobody"
        shutil.chown(folder, "nobody")
    cluster = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
    run([program.with_name("initdb"), "--pgdata=data", *cluster], **process)
    serve = ["-D", "data", "-h", HOST, "-p", str(port), "-k", str(folder), "-F"]
    # Unlike SIGKILL, SIGQUIT lets the server give back its shared memory.
    return started([program, *serve, *extra], folder / "postgres.log", signal.SIGQUIT, **process)
