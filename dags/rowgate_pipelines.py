"""One Airflow DAG for each include/config/<name>/config.yaml. `include/` may be inside the DAGs folder or beside it."""

from pathlib import Path

from rowgate.airflow.factory import build_dags

INSIDE, BESIDE = (folder / "include/config" for folder in Path(__file__).parents[:2])

globals().update({f"dag_{name}": dag for name, dag in build_dags(INSIDE if INSIDE.is_dir() else BESIDE).items()})
