"""The tabs and the overview. Every Airflow process loads this file, so the pages wait for their first request."""

from typing import Any, ClassVar
from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

from rowgate.airflow import BROKEN_TAG, TAG

_PREFIX = "/rowgate"
_ROOT = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


async def pages(scope: Any, receive: Any, send: Any) -> None:
    from rowgate.airflow.pages import app

    await app(scope, receive, send)


def _tab(name: str, destination: str, address: str, tag: str) -> dict[str, Any]:
    return {
        "name": name,
        "destination": destination,
        "url_route": f"rowgate-{name.lower()}",
        "href": _ROOT + _PREFIX + address,
        "applies_to": {"dag.tags.name": [tag]},
    }


class RowgatePlugin(AirflowPlugin):
    name = "rowgate"
    fastapi_apps: ClassVar[list[Any]] = [{"name": "rowgate reports", "app": pages, "url_prefix": _PREFIX}]  # type: ignore[misc]
    external_views: ClassVar[list[Any]] = [  # type: ignore[misc]
        _tab("Report", "dag_run", "/report/{DAG_ID}/{RUN_ID}", TAG),
        _tab("Quarantine", "dag", "/quarantine/{DAG_ID}", TAG),
        _tab("Mistakes", "dag", "/mistakes/{DAG_ID}", BROKEN_TAG),
        {"name": "Pipelines", "destination": "nav", "url_route": "rowgate", "href": _ROOT + _PREFIX + "/overview"},
    ]
