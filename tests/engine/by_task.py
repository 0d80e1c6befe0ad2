"""Runs the steps one at a time, as Airflow's tasks do."""

import os
from functools import partial
from pathlib import Path

import msgspec

from rowgate.config import Config
from rowgate.data import Counts
from rowgate.engine import tasks
from rowgate.engine.custom import apply
from rowgate.engine.request import Request

CONFIG = Path("config.yaml")


def query(run_id=None, **request):
    (manifest,) = tasks.plan(Config.read(CONFIG), Request(run_id or os.urandom(4).hex(), **request), is_split=False)
    return tasks.query(manifest)


def stage(run_id=None, **request):
    """Everything up to the load."""
    return tasks.transform(tasks.validate(query(run_id, **request)), "map")


def through_python(manifest, function):
    """As a PythonStepOperator does it."""
    return tasks.transform(manifest, "own", partial(apply, "own", function))


def counts_of_load(*manifests):
    return msgspec.convert(tasks.load(manifests), Counts)


def load(*manifests):
    counts = counts_of_load(*manifests)
    return counts.read, counts.loaded, counts.rejected


def stage_parts(run_id="parts"):
    read = [tasks.query(one) for one in tasks.plan(Config.read(CONFIG), Request(run_id), is_split=True)]
    return [tasks.transform(tasks.validate(one, read), "map") for one in read]
