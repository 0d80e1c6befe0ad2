"""A config compiled for one run: a list of tables."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from rowgate.config import Config
from rowgate.databases import Target, open_target
from rowgate.engine.after import check_after
from rowgate.engine.lookups import Lookups
from rowgate.engine.masks import MaskWatch
from rowgate.engine.table import Table
from rowgate.engine.window import check_schedule
from rowgate.errors import Problems
from rowgate.mapping import Clock

_LONGEST_TAG = 100


class Pipeline:
    """Compiling imports no dataframe library, so Airflow may do it while it parses DAGs."""

    def __init__(
        self, config: Config, started: datetime | None = None, params: Mapping[str, Any] | None = None
    ) -> None:
        self.config, self.settings, self.name = config, config.pipeline, config.name
        self.started = started or datetime.now(UTC)
        self.params = self.settings.params if params is None else params
        self.tables: list[Table] = []
        self.lookups = Lookups(config, self.params, lambda: self.tables[0].target_connection())
        problems = Problems()
        for section in config.pipeline.tables:
            with problems.caught():
                self.tables.append(
                    Table(config, section, Clock(self.started, self.settings.zone), self.params, self.lookups)
                )
        with problems.caught():
            check_schedule(self.settings.schedule, config.place / "schedule")
        problems.raise_any()
        names = [name for table in self.tables for name in sorted(table.lineage.names)]
        self.masks = MaskWatch(self.settings.report.mask, config.place / "report" / "mask", names)

    @property
    def is_windowed(self) -> bool:
        return any(table.is_windowed for table in self.tables)

    def open_target(self) -> Target:
        """All tables are loaded into one database."""
        target = open_target(self.tables[0].target_connection())
        target.zone = self.settings.zone
        return target

    def check_schedulable(self) -> None:
        """Raises for what Airflow asks of a pipeline, beyond what it takes to run it by hand."""
        settings, place, problems = self.settings, self.config.place, Problems()
        if self.name != dag_id_of(self.name):
            problems.add(place.error("a DAG's name takes only letters, digits, `_`, `-` and `.`. Rename the folder."))
        if self.is_windowed and settings.schedule and settings.start_date is None:
            problem = "a pipeline that reads windows catches up from its `start_date`. Add one."
            problems.add((place / "schedule").error(problem))
        if any(len(tag) > _LONGEST_TAG for tag in settings.airflow.tags):
            problem = f"a tag takes at most {_LONGEST_TAG} characters. Shorten it."
            problems.add((place / "airflow" / "tags").error(problem))
        with problems.caught():
            check_after(self.config, settings.after, is_windowed=self.is_windowed)
        problems.raise_any()

    def close(self) -> None:
        for table in self.tables:
            table.steps.close()
        if workers := sys.modules.get("rowgate.mapping.workers"):  # imported only for expressions
            workers.pool.stop()


def dag_id_of(name: str) -> str:
    """The name, with whatever Airflow refuses in it spelt out."""
    return re.sub(r"[^\w.-]|\.(?=\.)", lambda match: f"_{ord(match[0]):x}_", name)[:250]
