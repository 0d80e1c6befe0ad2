"""What Airflow asks of a pipeline, beyond what it takes to run it by hand."""

import re

from rowgate.engine.pipeline import Program
from rowgate.errors import Problems

_LONGEST_TAG = 100


def dag_id_of(name: str) -> str:
    """The name, with whatever Airflow refuses in it spelt out."""
    return re.sub(r"[^\w.-]|\.(?=\.)", lambda match: f"_{ord(match[0]):x}_", name)[:250]


def check_schedulable(program: Program) -> None:
    pipeline, place, problems = program.pipeline, program.config.place, Problems()
    if program.config.name != dag_id_of(program.config.name):
        problems.add(place.error("a DAG's name takes only letters, digits, `_`, `-` and `.`. Rename the folder."))
    if program.is_windowed and pipeline.schedule and pipeline.start_date is None:
        problem = "a pipeline that reads windows catches up from its `start_date`. Add one."
        problems.add((place / "schedule").error(problem))
    if any(len(tag) > _LONGEST_TAG for tag in pipeline.airflow.tags):
        problems.add((place / "airflow" / "tags").error(f"a tag takes at most {_LONGEST_TAG} characters. Shorten it."))
    problems.raise_any()
