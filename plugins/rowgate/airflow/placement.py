"""Refusing files in places where Airflow would lose them: on one worker of many, or in its copy of a DAG bundle."""

import os
import re
from pathlib import Path

from airflow.configuration import conf
from airflow.dag_processing.bundles.base import get_bundle_storage_root_path
from airflow.sdk import BaseOperator

from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.errors import Problems
from rowgate.files.listing import fixed_folder

_WITH_QUEUES = ("CeleryExecutor", "EdgeExecutor")  # the others start a new machine for each task
_GIT_SYNC = re.compile(r"/\.worktrees/[0-9a-f]{40}")  # git-sync keeps such a folder for each commit
_IN_BUNDLE = "is inside a DAG bundle, of which Airflow makes a new copy for each version"


def check_placement(pipeline: Pipeline, task: BaseOperator) -> None:
    check_bundle(pipeline)
    table, executor = pipeline.tables[0], _executor(task)  # all tables are loaded into one database
    if executor == "LocalExecutor" or table.load.shared:
        return
    has_queues = executor in _WITH_QUEUES
    if has_queues and task.queue != conf.get("operators", "default_queue"):
        return
    if table.target_connection().type == "sqlite":
        pin = "set airflow.queue (`queue=` in your own DAG) to a queue that one machine serves, " if has_queues else ""
        raise (pipeline.config.place / "load").error(
            f"under {executor}, each worker would load a SQLite file of its own. Load a database server, "
            f"{pin}or set load.shared: true if every worker sees this same file."
        )


def check_bundle(pipeline: Pipeline) -> None:
    """One file that is committed beside the config may be read. Nothing can be written or delivered there."""
    problems = Problems()
    for table in pipeline.tables:
        database, file, place = table.load.database, table.source.file, table.place
        if database and _is_in_bundle(table.target_connection().path):
            problem = f"{database} {_IN_BUNDLE}, so the next one would start with an empty database."
            advice = "Give an absolute path outside the bundle, or load a `connection`."
            problems.add((place / "load" / "database").error(f"{problem} {advice}"))
        is_inbox = file and "://" not in file and (table.is_windowed or table.inbox.is_pattern(file))
        if is_inbox and _is_in_bundle(table.inbox.path(fixed_folder(str(file)))):
            problem = f"{file} {_IN_BUNDLE}, so files that are put there would not be found."
            advice = "Give an absolute path outside the bundle, or a URL in an object store."
            problems.add((place / "source" / "file").error(f"{problem} {advice}"))
    problems.raise_any()


def _is_in_bundle(path: Path) -> bool:
    path = path.resolve()
    return bool(_GIT_SYNC.search(str(path))) or path.is_relative_to(get_bundle_storage_root_path().resolve())  # type: ignore[no-untyped-call]


def _executor(task: BaseOperator) -> str:
    """The class name of the executor that runs the task."""
    if os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD"):  # a pod's own settings say LocalExecutor
        return "KubernetesExecutor"
    # Each is `Name`, `module.Name` or `alias:module.Name`, and the first is the default.
    listed = [entry.strip().rpartition(":") for entry in conf.get("core", "executor").split(";")[0].split(",")]
    name = task.executor or listed[0][2]
    return next((path for alias, _, path in listed if alias == name), name).rpartition(".")[2].lstrip("=")
