"""rowgate's DAG under a real scheduler, from trigger to finish, and the time that its DAG file takes to parse."""

import json
import re
import shutil
import time
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import psutil
import yaml

from benchmarks import HOME, PEERS, reference
from benchmarks.contenders import Source, job_folder, source_of, write_config
from benchmarks.peers.job import CLOCK, EMAIL
from benchmarks.race import BenchmarkError, Contender, Timing, race, timed
from benchmarks.related import small_tables
from benchmarks.session import Session
from benchmarks.tables import Goal, print_race, verdict
from benchmarks.targets import FileTarget
from dev import ROOT
from dev.airflow_api import Dag
from dev.airflow_server import airflow_environment, airflow_server
from dev.processes import UnavailableError

_PROGRAMS = HOME / "airflow/bin"  # rowgate beside the MySQL provider, which GenericTransfer needs
_FEW, _CONFIGS, _IMPORT_TIMEOUT = 100, 500, 30
_PARSE = """
import runpy, sys, time
from pathlib import Path
import airflow.sdk  # the DAG processor has it before the timeout starts

start = time.perf_counter()
dags = [dag for dag in runpy.run_path("dags/rowgate_pipelines.py").values() if isinstance(dag, airflow.sdk.DAG)]
Path("seconds").write_text(str(time.perf_counter() - start))
if [dag.tags for dag in dags] != [{"rowgate"}] * int(sys.argv[1]):
    sys.exit(f"built {len(dags)} DAGs, tagged {set().union(*(dag.tags for dag in dags))}")
"""


def airflow(session: Session) -> None:
    if session.wants("parsing"):
        _parsing(session.repeat)
    if any(map(session.wants, ("transfer", "empty", "tables"))):
        _runs(session)


def _project(job: str, sources: dict[str, Source]) -> Path:
    project = job_folder(job)
    shutil.copytree(ROOT / "dags", project / "dags")
    for name, source in sources.items():
        folder = project / "include/config" / name
        folder.mkdir(parents=True)
        config = reference.config(source.section) | {"airflow": {"retries": 0}}
        (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return project


def _parsing(repeat: int) -> None:
    project = _project("parsing", {f"copy_{n}": Source(0, "", f"customers_{n}") for n in range(_CONFIGS)})
    (project / "parse.py").write_text(_PARSE)
    environment = airflow_environment(project / "home", project, port=0)

    def parse(dags: int, **context: str) -> Timing:
        whole = timed(f"python parse.py {dags}", project, environment | context)
        return whole._replace(seconds=float((project / "seconds").read_text()))

    one = partial(parse, 1, _AIRFLOW_PARSING_CONTEXT_DAG_ID="copy_0")
    timings = race({"every DAG": Contender(partial(parse, _CONFIGS)), "a task's own DAG": Contender(one)}, repeat)
    print_race(f"Parsing {_CONFIGS} configs", timings, {})
    outcome = verdict(timings["every DAG"].seconds, "<", _IMPORT_TIMEOUT / 10)
    print(f"\nSeconds {outcome}. They leave out the import of Airflow, which CPU seconds include.")


def _runs(session: Session) -> None:
    if not (_PROGRAMS / "airflow").exists():
        raise UnavailableError("the airflow suite has an environment of its own: run `make bench BENCH=airflow`")
    few = source_of(session, "MySQL", _FEW)
    many = source_of(session, "MySQL", 10 * session.rows) if session.wants("transfer") else few
    project = _project("airflow", {"many": many, "few": few})
    tables, connection = small_tables(session)
    (project / "include/config/tables").mkdir()
    write_config(project / "include/config/tables", tables)
    shutil.copy(PEERS / "dags.py", project / "dags/peers.py")
    job = {"table": many.table, "rows": many.rows, "email": EMAIL, "create": reference.SQLITE_TABLE}
    (project / "dags/job.json").write_text(json.dumps(job | {"now": time.strftime(CLOCK, time.gmtime())}))
    target = json.dumps({"conn_type": "sqlite", "host": str(project / "out.db")})
    settings = many.environment | connection | {"AIRFLOW_CONN_TRANSFER_TARGET": target}
    with airflow_server(project / "home", project, settings, programs=_PROGRAMS) as server:

        def loading(dag_id: str, source: Source, folder: Path) -> Contender:
            run = partial(_run, server.dag(dag_id))
            return Contender(run, FileTarget(folder / "out.db"), reference.good(source.rows))

        empty = Contender(partial(_run, server.dag("empty")))
        empty.run()  # the first run starts the executor's workers
        if session.wants("empty"):
            timings = race(
                {"rowgate": loading("few", few, server.configs / "few"), "empty tasks": empty}, session.repeat
            )
            print_race(f"The DAG, {_FEW} rows", timings, {"rowgate": Goal("empty tasks", "≤", 1.5)})
        if session.wants("tables"):
            run, copy = partial(_run, server.dag("tables")), FileTarget(server.configs / "tables/out.db")
            nights = {"first night": Contender(lambda: copy.reset() or run()), "second night": Contender(run)}
            print_race("The DAG, 200 tables from MySQL", timings := race(nights, session.repeat), {})
            print(f"\nSeconds {verdict(max(timing.seconds for timing in timings.values()), '<', 15)}.")
        if session.wants("transfer"):
            ours, theirs = loading("many", many, server.configs / "many"), loading("transfer", many, project)
            timings = race({"rowgate": ours, "GenericTransfer": theirs}, session.repeat)
            print_race(f"The DAG, {many.rows:,} rows", timings, {"GenericTransfer": Goal("rowgate", "≥", 2.3)})
            print(f"\nrowgate's peak MB {verdict(timings['rowgate'].megabytes, '<', 400)}.")
    print("\nA DAG's CPU seconds are the scheduler's and its tasks'; its peak is read once a second.")


def _run(dag: Dag) -> Timing:
    scheduler = next(child for child in psutil.Process().children() if "scheduler" in " ".join(child.cmdline()))
    cpu_before, peak = _cpu(scheduler), 0
    run = dag.trigger()
    while (details := run.get())["state"] not in ("success", "failed"):
        time.sleep(1)  # looking more often would take a core from the tasks
        peak = max(peak, *map(_peak_bytes, scheduler.children(recursive=True)), 0)
    if details["state"] == "failed":
        logs = (run.log(task) for task, state in run.states.items() if state == "failed")
        raise BenchmarkError("\n".join([f"the DAG {dag.id} failed:", *logs]))
    start, end = (datetime.fromisoformat(details[moment]) for moment in ("queued_at", "end_date"))
    return Timing((end - start).total_seconds(), _cpu(scheduler) - cpu_before, peak / 1e6)


def _peak_bytes(process: psutil.Process) -> int:
    with suppress(OSError):
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
        return int(found[1]) * 1024 if found else 0
    return 0


def _cpu(root: psutil.Process) -> float:
    """Of a process and all that it started, whether they have ended or not."""
    seconds = 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds
