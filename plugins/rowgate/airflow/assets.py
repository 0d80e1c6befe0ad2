"""The assets that a load updates, and what their events say."""

from itertools import islice
from typing import Any
from urllib.parse import quote

from airflow.sdk import Asset

from rowgate.engine.pipeline import Pipeline
from rowgate.engine.table import Table
from rowgate.engine.tasks import Json
from rowgate.staging import RunFolder

_RECEIPT = "announced.json"
_NAMED_FILES = 100  # an event is a row of Airflow's database


def pipeline_asset(name: str) -> Asset:
    """What `after` waits for."""
    return Asset(f"rowgate-pipeline://{quote(name, safe='')}")


def assets_of(pipeline: Pipeline) -> list[Asset]:
    tables = {_table_uri(table) for table in pipeline.tables if table.name}
    return [*map(Asset, sorted(tables)), pipeline_asset(pipeline.name)]


def _table_uri(table: Table) -> str:
    """Named by the config alone: looking a connection up would slow every parse."""
    load = table.load
    database = load.connection or str(table.target_connection().path.resolve()).lstrip("/")
    return f"rowgate://{'' if load.connection else 'sqlite/'}{quote(database)}/{quote(table.name, safe='')}"


class Announcement:
    """A committed load is announced once, though its task may be killed after the commit, or cleared much later."""

    def __init__(self, result: Json) -> None:
        self._result, self._folder = result, RunFolder(result["pipeline"], result["folder"])

    @property
    def is_due(self) -> bool:
        return bool(self._result["is_new"]) or not self._folder.load(_RECEIPT, bool)

    @property
    def extra(self) -> Json:
        summary = self._folder.own_summary()
        counts = {name: value for name, value in self._result.items() if name not in ("pipeline", "folder", "is_new")}
        return counts | {"window": list(summary.window), "files": list(islice(summary.files, _NAMED_FILES))}

    def note_as_made(self, _: Any) -> None:
        """For when Airflow has taken the task's success, and the events with it."""
        self._folder.save(_RECEIPT, True)
