"""Making a run, by itself or in a process that is killed at a named moment.

A process that has computed with polars cannot fork, so the runs to kill are forked from this module, run as a program.
"""

import json
import os
import pkgutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import polars as pl

import rowgate
from rowgate.staging import RunFolder
from tests.engine import by_task

JUST_BEFORE_THE_COMMIT = "rowgate.databases.ledger:Ledger.add 1"
BEFORE_THE_COMMIT = [
    "rowgate.databases.ledger:Ledger.ensure 1",
    "rowgate.databases.target:Transaction.writer 1",
    JUST_BEFORE_THE_COMMIT,
]
AFTER_THE_COMMIT = "rowgate.databases.target:Transaction.__exit__ 1"


def stamp(frame):
    """The Python step."""
    return frame.with_columns(stamp=pl.col("value") + 1000)


def stage(*, python_step=False, from_=None, to=None, **request):
    """Everything up to the load, as a DAG's tasks do it."""
    manifest = by_task.stage(start=from_, end=to, **request)
    return by_task.through_python(manifest, stamp) if python_step else manifest


def run(*, by_tasks=False, python_step=False, held=None, **options):
    """Gives the counts. The run must hold the table `held`, and no other."""
    if by_tasks or python_step:
        counts = by_task.counts_of_load(manifest := stage(python_step=python_step, **options))
        summary = RunFolder(manifest["pipeline"], manifest["folder"]).own_summary()
    else:
        try:
            counts = summary = rowgate.run(".", **options)
        except rowgate.HeldError as error:
            counts = summary = error.outcome
    assert (summary.status, list(summary.held)) == (("partial", [held]) if held else ("success", []))
    return counts


@contextmanager
def killing():
    """Gives a function that makes a run in the working directory, and kills it as soon as a method has returned."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", __name__], cwd=Path(__file__).parents[2], **pipes) as forker:

        def kill(moment, **options):
            """`moment` is `module:Class.method`, and after how many calls."""
            print(json.dumps([moment, options, str(Path.cwd()), dict(os.environ)]), file=forker.stdin, flush=True)
            assert int(forker.stdout.readline()) == -signal.SIGKILL, f"the run ended before {moment}"

        yield kill


def _die_after(method, nth):
    owner, _, name = method.rpartition(".")
    original, calls = pkgutil.resolve_name(method), count(1)

    def fatal(*args, **kwargs):
        result = original(*args, **kwargs)
        if next(calls) == int(nth):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(pkgutil.resolve_name(owner), name, fatal)


def _serve():
    for module in ("adbc_driver_sqlite", "psycopg", "pymysql", "pyarrow", "rowgate.api"):  # or each child would
        pkgutil.resolve_name(module)
    for moment, options, folder, environment in map(json.loads, sys.stdin):
        if not (child := os.fork()):
            try:
                os.chdir(folder)
                os.environ.clear()
                os.environ.update(environment)
                _die_after(*moment.split())
                run(**options)
            except BaseException:
                sys.excepthook(*sys.exc_info())
            os._exit(1)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
