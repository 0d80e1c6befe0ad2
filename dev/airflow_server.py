"""A real Airflow on loopback. `airflow standalone` would not do: its log servers listen on every interface."""

import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from dev import ROOT
from dev.airflow_api import Airflow
from dev.processes import HOST, claimed_port, run, started
from dev.watchdog import Component, Watchdog

BIN = Path(sys.executable).parent
_USER = "admin"
_COMPONENTS = (["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"])


def airflow_environment(home: Path, project: Path, port: int, programs: Path = BIN) -> dict[str, str]:
    """The settings of an Airflow that runs `project`'s dags/ folder, free of those of any other Airflow."""
    url = f"http://{HOST}:{port}"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "ROWGATE"))}
    return inherited | {
        "PATH": os.pathsep.join([str(programs), *os.get_exec_path()]),
        "NO_PROXY": "*",
        "no_proxy": "*",
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__SECRET_KEY": secrets.token_hex(32),
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
        "AIRFLOW__CORE__DAGS_FOLDER": str(project / "dags"),
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
        "AIRFLOW__CORE__PARALLELISM": "4",
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(project / "plugins"),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{_USER}:admin",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db?timeout=60",
        "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "5",
        "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "30",  # takes over from a scheduler that died
        "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.25",
    }


@contextmanager
def airflow_server(
    home: Path,
    project: Path,
    settings: Mapping[str, str] = {},
    port: int = 0,
    programs: Path = BIN,
    watchdog: Watchdog | None = None,
) -> Iterator[Airflow]:
    """The API server, DAG processor and scheduler. `project` holds dags/ and include/config/."""
    (home / "config").mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "dev/airflow_local_settings.py", home / "config")
    with ExitStack() as stack:
        port = stack.enter_context(claimed_port(port))
        environment = airflow_environment(home, project, port, programs) | dict(settings)
        password = _password(home)
        run([programs / "airflow", "db", "migrate"], env=environment, cwd=home)
        components, url = [], f"http://{HOST}:{port}"
        for name, *options in _COMPONENTS:
            (log := home / f"{name}.log").unlink(missing_ok=True)
            launch = partial(started, [programs / "airflow", name, *options], log, env=environment, cwd=home)
            components.append(stack.enter_context(closing(Component(name, launch))))
        components[0].process.wait_until(lambda: components[0].process.listens(port))
        if watchdog:
            stack.enter_context(watchdog.watching(components, url))
        yield Airflow(url, _USER, password, environment)


def _password(home: Path) -> str:
    path = home / "simple_auth_manager_passwords.json.generated"
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(json.dumps({_USER: secrets.token_urlsafe(12)}))
    return str(json.loads(path.read_text())[_USER])
