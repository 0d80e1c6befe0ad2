"""A small client for the REST API that Airflow's UI uses."""

from __future__ import annotations

import json
import os
import textwrap
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, Request, build_opener

import apsw

from dev.processes import wait_for

_REPARSES = 4
_PAUSE = 0.5  # between polls: the API server shares the machine with the tasks


class ApiError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status}: {text}")
        self.status = status


def fetch(url: str, method: str = "GET", body: Any = None, token: str | None = None, seconds: float = 120) -> bytes:
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    request = Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=seconds) as response:
            return bytes(response.read())
    except HTTPError as error:
        with error:
            raise ApiError(error.code, error.read().decode()) from None


@dataclass(frozen=True)
class Airflow:
    url: str
    user: str
    password: str
    environment: dict[str, str] = field(repr=False)  # what its processes were started with

    @property
    def home(self) -> Path:
        return Path(self.environment["AIRFLOW_HOME"])

    @property
    def dags_folder(self) -> Path:
        return Path(self.environment["AIRFLOW__CORE__DAGS_FOLDER"])

    @property
    def configs(self) -> Path:
        return self.dags_folder.parent / "include/config"

    @cached_property
    def token(self) -> str:
        login = {"username": self.user, "password": self.password}
        return str(json.loads(fetch(f"{self.url}/auth/token", "POST", login))["access_token"])

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        return json.loads(fetch(f"{self.url}/api/v2/{path}?{urlencode(query)}", method, body, self.token) or b"null")

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, **query)

    def connect(self, connection_id: str, value: str) -> None:
        """Save a connection, given as a URI or JSON, as the UI's form would."""
        from rowgate.connections import _parse

        given = _parse(connection_id, value)
        fields = {name: getattr(given, name) for name in ("host", "port", "login", "password", "schema")}
        fields |= {"connection_id": connection_id, "conn_type": given.type, "extra": json.dumps(given.extra)}
        body = {"actions": [{"action": "create", "entities": [fields], "action_on_existence": "overwrite"}]}
        if errors := self.call("PATCH", "connections", body)["create"]["errors"]:
            raise RuntimeError(errors)

    def write(self, name: str, text: str) -> Path:
        """Write a file under include/config, all at once, so that the DAG processor never sees half of it."""
        path = self.configs / name
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        partial.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return partial.rename(path)

    def add_pipeline(self, name: str, config: str) -> Dag:
        """Write a config and wait for its DAG, which starts paused."""
        self.write(f"{name}/config.yaml", config)
        for _ in range(_REPARSES):  # a request that arrives while the file is being parsed can get lost
            self.reparse()
            with suppress(TimeoutError):
                return self.dag(name, seconds=30)
        return self.dag(name)

    def add_dag(self, dag_id: str, code: str) -> Dag:
        self.write(f"../../dags/{dag_id}.py", code)
        return self.dag(dag_id)

    def reparse(self) -> None:
        dags = wait_for(lambda: self.get("dags")["dags"], "the first DAG", pause=_PAUSE)
        for token in {dag["file_token"] for dag in dags}:
            try:
                self.call("PUT", f"parseDagFile/{token}")
            except ApiError as error:
                if error.status != 409:  # someone else has just asked
                    raise

    def dag(self, dag_id: str, seconds: float = 300) -> Dag:
        def is_listed() -> bool:
            return any(dag["dag_id"] == dag_id for dag in self.get("dags", dag_id_pattern=dag_id)["dags"])

        try:
            wait_for(is_listed, f"the DAG {dag_id}", seconds, pause=_PAUSE)
        except TimeoutError as error:
            error.add_note(str(self.get("importErrors")))
            raise
        return Dag(self, dag_id)


@dataclass(frozen=True)
class Dag:
    airflow: Airflow
    id: str

    @property
    def folder(self) -> Path:
        return self.airflow.configs / self.id

    @property
    def details(self) -> dict[str, Any]:
        return dict(self.airflow.get(f"dags/{self.id}/details"))

    def sql(self, script: str, db: str | Path = "out.db") -> list[tuple[Any, ...]]:
        """Run statements on a SQLite file beside the config, and give their rows."""
        with closing(apsw.Connection(str(self.folder / db))) as connection:
            connection.set_busy_timeout(60_000)
            return connection.execute(script).fetchall()

    def pause(self, is_paused: bool = True) -> None:
        self.airflow.call("PATCH", f"dags/{self.id}", {"is_paused": is_paused})

    def unpause(self) -> None:
        self.pause(False)

    def trigger(self, form: dict[str, Any] | None = None, logical_date: str | None = None, **options: Any) -> DagRun:
        """Unpause the DAG and start a manual run."""
        self.unpause()
        body = {"logical_date": logical_date, "conf": form or {}, **options}
        return DagRun(self, self.airflow.call("POST", f"dags/{self.id}/dagRuns", body)["dag_run_id"])

    def scheduled_run(self) -> DagRun:
        """Unpause the DAG and wait for the scheduler to start it."""
        self.unpause()
        return wait_for(lambda: self.runs("scheduled"), f"a scheduled run of {self.id}", pause=_PAUSE)[0]

    def backfill(self, start: str, end: str, **options: Any) -> list[DagRun]:
        """Backfill the DAG, both ends included. Like the UI's form, this unpauses it first."""
        self.unpause()
        body = {"dag_id": self.id, "from_date": start, "to_date": end, **options}
        self.airflow.call("POST", "backfills", body)
        return self.runs("backfill")

    @property
    def asset_events(self) -> list[dict[str, Any]]:
        """Those that its tasks have sent, oldest first."""
        return list(self.airflow.get("assets/events", source_dag_id=self.id, order_by="timestamp")["asset_events"])

    def runs(self, run_type: str) -> list[DagRun]:
        listed = self.airflow.get(f"dags/{self.id}/dagRuns", run_type=run_type, order_by="run_after")
        return [DagRun(self, run["dag_run_id"]) for run in listed["dag_runs"]]


@dataclass(frozen=True)
class DagRun:
    dag: Dag
    id: str

    def get(self, path: str = "", **query: Any) -> Any:
        return self.dag.airflow.get(f"dags/{self.dag.id}/dagRuns/{quote(self.id, safe='')}{path}", **query)

    def wait(self) -> str:
        """The state in which the run ends: success or failed."""

        def final_state() -> str | None:
            return state if (state := self.get()["state"]) in ("success", "failed") else None

        return wait_for(final_state, f"the run {self.id} of {self.dag.id}", seconds=600, pause=2 * _PAUSE)

    @property
    def tasks(self) -> list[dict[str, Any]]:
        return list(self.get("/taskInstances", limit=100)["task_instances"])

    @property
    def states(self) -> dict[str, str | None]:
        return {task["task_id"]: task["state"] for task in self.tasks}

    @property
    def tries(self) -> dict[str, int]:
        return {task["task_id"]: task["try_number"] for task in self.tasks}

    def wait_for_task(self, task_id: str, state: str) -> None:
        def has_settled() -> str | None:
            return now if (now := self.states.get(task_id)) in (state, "success", "failed", "upstream_failed") else None

        if wait_for(has_settled, f"{task_id} to be {state}", pause=_PAUSE) != state:
            raise self._failure()

    def xcom(self, task_id: str, key: str = "return_value") -> Any:
        return self.get(f"/taskInstances/{task_id}/xcomEntries/{key}")["value"]

    @property
    def counts(self) -> tuple[int, int, int]:
        """Read, loaded and rejected, once the run has succeeded."""
        if self.wait() != "success":
            raise self._failure()
        result = self.xcom("load")
        return result["read"], result["loaded"], result["rejected"]

    @property
    def report(self) -> str:
        """The HTML of the Report tab."""
        airflow = self.dag.airflow
        return fetch(f"{airflow.url}/rowgate/report/{self.dag.id}/{quote(self.id)}", token=airflow.token).decode()

    def log(self, task_id: str, try_number: int = 1, map_index: int = -1) -> str:
        lines = self.get(f"/taskInstances/{task_id}/logs/{try_number}", map_index=map_index)["content"]
        said = ([line["event"], *(error["exc_value"] for error in line.get("error_detail", ()))] for line in lines)
        return "\n".join(map(" ".join, said))

    def clear(self, task_ids: Sequence[str]) -> None:
        """Run these tasks again, and those after them."""
        body = {"dag_run_id": self.id, "task_ids": task_ids, "include_downstream": True}
        body |= {"dry_run": False, "only_failed": False}
        self.dag.airflow.call("POST", f"dags/{self.dag.id}/clearTaskInstances", body)

    def _failure(self) -> RuntimeError:
        failed = [task for task in self.tasks if task["state"] == "failed"]
        logs = (self.log(task["task_id"], task["try_number"], task["map_index"]) for task in failed)
        return RuntimeError("\n".join([f"the run went wrong: {self.states}", *logs]))
