"""Runs the steps one at a time, as Airflow's tasks do."""

import os
from pathlib import Path

from rowgate.config import Config
from rowgate.engine import tasks
from rowgate.engine.request import Request

CONFIG = Path("config.yaml")


def query(run_id=None, **request):
    (manifest,) = tasks.plan(Config.read(CONFIG), Request(run_id or os.urandom(4).hex(), **request), is_split=False)
    return tasks.query(manifest)


def stage(run_id=None, **request):
    """Everything up to the load."""
    return tasks.transform(tasks.validate(query(run_id, **request)), "map")


def load(*manifests):
    result = tasks.load(manifests)
    return result["read"], result["loaded"], result["rejected"]


def stage_parts(run_id="parts"):
    read = [tasks.query(one) for one in tasks.plan(Config.read(CONFIG), Request(run_id), is_split=True)]
    return [tasks.transform(tasks.validate(one, read), "map") for one in read]
