"""The topology of docker-compose.yaml as plain processes: Celery workers that share no folder, and an S3 store."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dev.airflow_api import Airflow
from dev.airflow_server import airflow_server
from dev.databases import Database
from dev.processes import HOST, Command, Process, free_port, listens, program, started
from dev.stores import BUCKET, NO_CLOUD, PROGRAMS, s3_server

_QUEUES = {"worker-1": "default", "worker-2": "default,sqlite"}


@dataclass(frozen=True)
class Cluster:
    airflow: Airflow
    workers: dict[str, Process]  # by the host name that Airflow records for their tasks


@contextmanager
def redis_server(folder: Path) -> Iterator[str]:
    port = free_port()
    command: Command = [program("redis-server", "redis-server"), "--bind", HOST, "--port", str(port), "--save", ""]
    with started(command, folder / "redis.log", cwd=folder) as process:
        process.wait_until(lambda: listens(port))
        yield f"redis://{HOST}:{port}/0"


@contextmanager
def cluster(folder: Path, project: Path, metadata: Database, settings: dict[str, str]) -> Iterator[Cluster]:
    """Each worker gets its own home and its own copy of `project`, as it is now."""
    with ExitStack() as stack:
        database = metadata.uri.split("://")[1]
        settings = {
            "AIRFLOW__CELERY__BROKER_URL": stack.enter_context(redis_server(folder)),
            "AIRFLOW__CELERY__RESULT_BACKEND": f"db+postgresql+psycopg2://{database}",
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{database}",
            # By default Airflow takes five minutes to notice that a worker is gone.
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
            "AIRFLOW_CONN_STORE": stack.enter_context(s3_server(folder)),
            **NO_CLOUD,
            "ROWGATE_STAGING": f"s3://store@{BUCKET}/staging",
            **settings,
        }
        airflow = stack.enter_context(airflow_server(folder / "main", project, settings, programs=PROGRAMS))
        workers = {name: stack.enter_context(_worker(folder / name, project, airflow)) for name in _QUEUES}
        yield Cluster(airflow, workers)


@contextmanager
def _worker(home: Path, project: Path, airflow: Airflow) -> Iterator[Process]:
    shutil.copytree(project, home)
    (home / "tmp").mkdir()
    # Airflow tells hosts apart by name, and it puts config/ on the import path.
    (home / "config").mkdir()
    (home / "config/worker_name.py").write_text(f"def name():\n    return {home.name!r}\n")
    environment = airflow.environment | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(home / "dags"),
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "worker_name.name",
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(home / "plugins"),
        "TMPDIR": str(home / "tmp"),
    }
    options = [
        "--skip-serve-logs",
        "--concurrency",
        "2",
        "--celery-hostname",
        home.name,
        "--queues",
        _QUEUES[home.name],
    ]
    command: Command = [PROGRAMS / "airflow", "celery", "worker", *options, "--without-mingle", "--without-gossip"]
    with started(command, home / "worker.log", env=environment, cwd=home) as process:
        process.wait_until(lambda: "ready." in process.log.read_text())
        yield process
