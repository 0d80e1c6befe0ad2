"""Runs the steps one at a time, as Airflow's tasks do."""

import os
from functools import partial
from pathlib import Path

import msgspec

from rowgate.config import Config
from rowgate.data import Counts
from rowgate.engine.commands import airflow_tasks
from rowgate.engine.ranges.request import Request
from rowgate.engine.steps.python_step import apply

CONFIG = Path("config.yaml")


def query(run_id=None, **request):
    (manifest,) = airflow_tasks.plan(
        Config.read(CONFIG), Request(run_id or os.urandom(4).hex(), **request), is_split=False
    )
    return airflow_tasks.query(manifest)


def stage(run_id=None, **request):
    """Everything up to the load."""
    return airflow_tasks.transform(airflow_tasks.validate(query(run_id, **request)), "map")


def through_python(manifest, function):
    """As a PythonStepOperator does it."""
    return airflow_tasks.transform(manifest, "own", partial(apply, "own", function))


def counts_of_load(*manifests):
    return msgspec.convert(airflow_tasks.load(manifests), Counts)


def load(*manifests):
    counts = counts_of_load(*manifests)
    return counts.read, counts.loaded, counts.rejected


def stage_parts(run_id="parts"):
    read = [airflow_tasks.query(one) for one in airflow_tasks.plan(Config.read(CONFIG), Request(run_id), is_split=True)]
    return [airflow_tasks.transform(airflow_tasks.validate(one, read), "map") for one in read]
