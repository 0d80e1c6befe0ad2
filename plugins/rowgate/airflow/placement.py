"""Refusing a SQLite target that each worker of a distributed executor would have its own copy of."""

import os

from airflow.configuration import conf
from airflow.sdk import BaseOperator

from rowgate.config import Config
from rowgate.connections import find_connection

_WITH_QUEUES = ("CeleryExecutor", "EdgeExecutor")  # the others start a new machine for each task


def check_placement(config: Config, task: BaseOperator) -> None:
    load, executor = config.pipeline.load, _executor(task)
    if executor == "LocalExecutor" or load.shared:
        return
    has_queues = executor in _WITH_QUEUES
    if has_queues and task.queue != conf.get("operators", "default_queue"):
        return
    if load.database or find_connection(str(load.connection)).type == "sqlite":
        pin = "set airflow.queue (`queue=` in your own DAG) to a queue that one machine serves, " if has_queues else ""
        raise (config.place / "load").error(
            f"under {executor}, each worker would load a SQLite file of its own. Load a database server, "
            f"{pin}or set load.shared: true if every worker sees this same file."
        )


def _executor(task: BaseOperator) -> str:
    """The class name of the executor that runs the task."""
    if os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD"):  # a pod's own settings say LocalExecutor
        return "KubernetesExecutor"
    # Each is `Name`, `module.Name` or `alias:module.Name`, and the first is the default.
    listed = [entry.strip().rpartition(":") for entry in conf.get("core", "executor").split(";")[0].split(",")]
    name = task.executor or listed[0][2]
    return next((path for alias, _, path in listed if alias == name), name).rpartition(".")[2].lstrip("=")
