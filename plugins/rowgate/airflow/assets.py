"""The assets that a load updates, and what their events say."""

from collections.abc import Collection
from itertools import islice
from typing import Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias

from rowgate.data import Counts
from rowgate.engine.commands.airflow_tasks import Json
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.plan import Plan
from rowgate.staging import RunFolder

_RECEIPT = "announced.json"
_NAMED_FILES = 100  # an event is a row of Airflow's database


def pipeline_asset(name: str) -> Asset:
    """What `after` waits for."""
    return Asset(f"rowgate-pipeline://{quote(name, safe='')}")


def assets_of(pipeline: Pipeline) -> list[Asset | AssetAlias]:
    """Only a run knows the tables of `source.tables`, so an alias stands for them."""
    named = {_table_uri(table) for table in pipeline.tables if table.target_name and not table.found}
    found = [_alias(pipeline.name)] if pipeline.settings.source.tables else []
    return [*map(Asset, sorted(named)), *found, pipeline_asset(pipeline.name)]


def _alias(name: str) -> AssetAlias:
    return AssetAlias(f"rowgate-tables-of-{quote(name, safe='')}")


def _table_uri(table: Table) -> str:
    """Named by the config alone: looking a connection up would slow every parse."""
    load = table.load
    database = load.connection or str(table.target_connection().path.resolve()).lstrip("/")
    return f"rowgate://{'' if load.connection else 'sqlite/'}{quote(database)}/{quote(table.target_name, safe='')}"


def _has_changed(counts: Counts) -> bool:
    """What a user's own statement did is not known, so there any loaded row counts."""
    return bool(counts.loaded if counts.inserted is None else counts.inserted or counts.updated or counts.deleted)


class Announcement:
    """A committed load is announced once, though its task may be killed after the commit, or cleared much later."""

    def __init__(self, result: Json) -> None:
        self._result, self._folder = result, RunFolder(result["pipeline"], result["folder"])

    @property
    def is_due(self) -> bool:
        return bool(self._result["is_new"]) or not self._folder.load(_RECEIPT, bool)

    def make(self, outlets: Collection[Any], events: Any) -> None:
        summary = self._folder.own_summary()
        counts = {name: value for name, value in self._result.items() if name not in ("pipeline", "folder", "is_new")}
        read = {"window": list(summary.window), "files": list(islice(summary.files, _NAMED_FILES))}
        for outlet in outlets:
            events[outlet].extra = counts | read
        if (alias := _alias(summary.pipeline)) in outlets and (plan := self._folder.load("plan.json", Plan)):
            for table in plan.pipeline().tables:
                if table.found and table.target_name and _has_changed(summary.tables[table.name]):
                    events[alias].add(Asset(_table_uri(table)), counts["tables"].get(table.name))

    def note_as_made(self, _: Any) -> None:
        """For when Airflow has taken the task's success, and the events with it."""
        self._folder.save(_RECEIPT, True)
