"""rowgate inside Airflow: `rowgate.airflow.factory.build_dags`, and `rowgate.airflow.operators`.

Airflow loads `provider_info` while its own configuration is still loading, so this file imports nothing.
"""

from typing import Any


def provider_info() -> dict[str, Any]:
    return {
        "package-name": "rowgate",
        "name": "rowgate",
        "description": "One config.yaml becomes a DAG that loads the good rows and explains the bad ones.",
    }
