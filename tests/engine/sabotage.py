"""Runs a pipeline, or its tasks, in forked children and breaks them, again and again. Prints what it saw as JSON.

It is a program of its own because a process that has computed with polars cannot fork.
"""

import json
import os
import resource
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import adbc_driver_sqlite  # noqa: F401 - each child would spend most of its short life importing these
import polars  # noqa: F401

from rowgate.engine.commands import airflow_tasks
from rowgate.errors import TransientError
from tests.engine import by_task

MANIFEST = Path("manifest.json")
STEPS = {
    "query": lambda _: by_task.query("nightly"),
    "validate": airflow_tasks.validate,
    "map": lambda manifest: airflow_tasks.transform(manifest, "map"),
    "load": lambda manifest: airflow_tasks.load([manifest]) and manifest,
}


def attempt(steps, kill_after=None, file_limit=None):
    if child := os.fork():
        if kill_after is not None:
            time.sleep(kill_after)
            os.kill(child, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        if file_limit:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
        manifest = json.loads(MANIFEST.read_text())
        for step in steps:
            manifest = STEPS[step](manifest)
        MANIFEST.write_text(json.dumps(manifest))
    except TransientError:
        os._exit(os.EX_TEMPFAIL)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def target():
    with closing(sqlite3.connect("out.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = db.execute("SELECT count(*), count(DISTINCT id) FROM t").fetchone()
        return [
            *rows,
            *(cursor for (cursor,) in db.execute("SELECT saved_cursor FROM _rowgate_runs ORDER BY position")),
        ]


def trial(step, **fault):
    """From the state before this step: the broken try's exit code, the target after it, and after a retry."""
    shutil.copy("before.db", "out.db")
    shutil.rmtree(os.environ["ROWGATE_STAGING"])
    shutil.copytree("staged", os.environ["ROWGATE_STAGING"])
    shutil.copy("before.json", MANIFEST)
    started = time.monotonic()
    code = attempt([step], **fault)
    seconds, broken = time.monotonic() - started, target()
    shutil.copy("before.json", MANIFEST)
    assert attempt(list(STEPS)[list(STEPS).index(step) :]) == 0
    return {"step": step, "code": code, "seconds": seconds, "broken": broken, "retried": target()}


def main(fault):
    shutil.copy("out.db", "before.db")
    MANIFEST.write_text("null")
    trials = []
    for step in STEPS:
        shutil.copytree(os.environ["ROWGATE_STAGING"], "staged")
        shutil.copy(MANIFEST, "before.json")
        if fault == "kill":
            seconds, kills = trial(step)["seconds"], 12 if step == "load" else 3
            faults = [partial(trial, kill_after=seconds * (n + 1) / (kills + 1)) for n in range(kills)]
        else:
            faults = [partial(trial, file_limit=100_000 if step == "load" else 1500)]
        trials += [broken(step) for broken in faults]
        shutil.rmtree(os.environ["ROWGATE_STAGING"])
        shutil.move("staged", os.environ["ROWGATE_STAGING"])
        shutil.copy("before.db", "out.db")
        shutil.copy("before.json", MANIFEST)
        attempt([step])
    print(json.dumps(trials))


if __name__ == "__main__":
    main(sys.argv[1])
