"""The topology of docker-compose.yaml as plain processes: Celery workers that share no folder, and an S3 store."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dev import LOCAL
from dev.airflow_api import Airflow
from dev.airflow_server import airflow_server
from dev.databases import Database
from dev.processes import (
    HOST,
    Command,
    Process,
    UnavailableError,
    free_port,
    from_conda_forge,
    installed,
    listens,
    run,
    started,
)

PROGRAMS = LOCAL / "cluster/bin"  # `make test-cluster` installs it
BUCKET = "rowgate"
_QUEUES = {"worker-1": "default", "worker-2": "default,sqlite"}


@dataclass(frozen=True)
class Cluster:
    airflow: Airflow
    workers: dict[str, Process]  # by the host name that Airflow records for their tasks


def program(name: str, package: str) -> Path:
    if not (path := installed(name) or from_conda_forge(package, name)):
        raise UnavailableError(f"no {name}: install it, or micromamba")
    return path


@contextmanager
def redis_server(folder: Path) -> Iterator[str]:
    port = free_port()
    command: Command = [program("redis-server", "redis-server"), "--bind", HOST, "--port", str(port), "--save", ""]
    with started(command, folder / "redis.log", cwd=folder) as process:
        process.wait_until(lambda: listens(port))
        yield f"redis://{HOST}:{port}/0"


@contextmanager
def s3_server(folder: Path) -> Iterator[str]:
    """SeaweedFS with one empty bucket. Gives the Airflow connection that reaches it."""
    weed, key, secret = program("weed", "seaweedfs"), "rowgate", secrets.token_hex(16)
    identity = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "s3").mkdir()
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command: Command = [
        weed,
        "server",
        "-dir=s3",
        f"-ip={HOST}",
        f"-ip.bind={HOST}",
        "-s3",
        "-s3.config=s3.json",
    ]
    command += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=32"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    with started(command, folder / "seaweedfs.log", cwd=folder) as process:
        process.wait_until(lambda: listens(ports["s3.port"]))
        master = f"-master={HOST}:{ports['master.port']}.{ports['master.port.grpc']}"
        run([weed, "shell", master], input=f"s3.bucket.create -name {BUCKET}", timeout=60)
        extra = {"endpoint_url": f"http://{HOST}:{ports['s3.port']}", "region_name": "us-east-1"}
        yield json.dumps({"conn_type": "aws", "login": key, "password": secret, "extra": extra})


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
            "AWS_EC2_METADATA_DISABLED": "true",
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
