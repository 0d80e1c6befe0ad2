"""rowgate inside Airflow: `rowgate.airflow.factory.build_dags`, and `rowgate.airflow.operators`.

Airflow loads `provider_info` while its own configuration is still loading, so this file imports nothing of it.
"""

from importlib.metadata import distributions
from typing import Any

# How the pages and the tabs know the factory's DAGs, and those of them whose config is broken.
TAG, BROKEN_TAG = "rowgate", "broken config"
BROKEN_HEADING = "Broken config:"  # the first line of the description, above the mistakes

_DATABASE = {"hidden-fields": [], "relabeling": {"schema": "Database"}}
# Each type's name in the connection form, and its fields there. Its provider has the type's name too.
CONNECTION_TYPES: dict[str, tuple[str, dict[str, Any]]] = {
    "mysql": ("MySQL", _DATABASE),
    "postgres": ("Postgres", _DATABASE),
    "apprise": (
        "Apprise",
        {"hidden-fields": ["host", "port", "login", "schema"], "relabeling": {"password": "Apprise URL"}},
    ),
}


def provider_info() -> dict[str, Any]:
    return {
        "package-name": "rowgate",
        "name": "rowgate",
        "description": "One config.yaml becomes a DAG that loads the good rows and explains the bad ones.",
        "connection-types": [
            {
                "connection-type": kind,
                "hook-class-name": f"rowgate.airflow.hooks.{kind.title()}Type",
                "hook-name": name,
                "ui-field-behaviour": fields,
            }
            for kind, (name, fields) in CONNECTION_TYPES.items()
            if not any(True for _ in distributions(name=f"apache-airflow-providers-{kind}"))  # it owns the type
        ],
    }
