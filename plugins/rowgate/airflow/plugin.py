"""The tabs and the overview. Every Airflow process loads this file, so the pages wait for their first request."""

from typing import Any, ClassVar
from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

_PREFIX = "/rowgate"
_ROOT = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


async def pages(scope: Any, receive: Any, send: Any) -> None:
    from rowgate.airflow.pages import app

    await app(scope, receive, send)


class RowgatePlugin(AirflowPlugin):
    name = "rowgate"
    fastapi_apps: ClassVar[list[Any]] = [{"name": "rowgate reports", "app": pages, "url_prefix": _PREFIX}]  # type: ignore[misc]
    external_views: ClassVar[list[Any]] = [  # type: ignore[misc]
        {
            "name": "Report",
            "destination": "dag_run",
            "url_route": "rowgate-report",
            "href": _ROOT + _PREFIX + "/report/{DAG_ID}/{RUN_ID}",
            "applies_to": {"dag.tags.name": ["rowgate"]},
        },
        {
            "name": "Quarantine",
            "destination": "dag",
            "url_route": "rowgate-quarantine",
            "href": _ROOT + _PREFIX + "/quarantine/{DAG_ID}",
            "applies_to": {"dag.tags.name": ["rowgate"]},
        },
        {
            "name": "Mistakes",
            "destination": "dag",
            "url_route": "rowgate-mistakes",
            "href": _ROOT + _PREFIX + "/mistakes/{DAG_ID}",
            "applies_to": {"dag.tags.name": ["broken config"]},
        },
        {"name": "Pipelines", "destination": "nav", "url_route": "rowgate", "href": _ROOT + _PREFIX + "/overview"},
    ]
