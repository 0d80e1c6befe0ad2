"""One Airflow DAG for each include/config/<name>/config.yaml."""

from pathlib import Path

from rowgate.airflow.factory import build_dags

globals().update({f"dag_{name}": dag for name, dag in build_dags(Path(__file__).parents[1] / "include/config").items()})
