"""A config compiled for one run: a list of tables."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import reduce
from typing import Any

from rowgate.config import Config
from rowgate.databases import Target, open_target
from rowgate.engine.pipeline.dependencies import check_after
from rowgate.engine.pipeline.discovery import SourceTable, find_tables, is_wanted
from rowgate.engine.pipeline.lookups import Lookups
from rowgate.engine.pipeline.table import Shared, Table, connection_of
from rowgate.engine.pipeline.table_list import found_table, list_tables
from rowgate.engine.ranges.window import check_schedule
from rowgate.engine.steps.unmatched_masks import UnmatchedMasks
from rowgate.errors import Problems, RowgateError
from rowgate.mapping import Clock
from rowgate.staging import Exposure

_LONGEST_TAG = 100


class Pipeline:
    """Compiling imports no dataframe library, so Airflow may do it while it parses DAGs."""

    def __init__(
        self, config: Config, started: datetime | None = None, params: Mapping[str, Any] | None = None
    ) -> None:
        self.config, self.settings, self.name = config, config.pipeline, config.name
        self.started = started or datetime.now(UTC)
        self.params = self.settings.params if params is None else params
        self.lookups = Lookups(config, self.params, lambda: self.tables[0].target_connection())
        self._shared = Shared(config, Clock(self.started, self.settings.zone), self.params, self.lookups)
        self.found: tuple[SourceTable, ...] = ()
        problems = Problems()
        with problems.caught():
            # Until the source is asked, a stand-in has the settings of the tables that will be found there.
            self._take(list_tables(self._shared, None))
        with problems.caught():
            check_schedule(self.settings.schedule, config.place / "schedule")
        problems.raise_any()

    def discover(self, found: Sequence[SourceTable] | None = None) -> None:
        """Settles `source.tables`: to those that an earlier step found, or else by asking the source."""
        if source := self.settings.source if self.settings.source.tables and not self.found else None:
            self.found = tuple(find_tables(connection_of(self.config, source), source) if found is None else found)
            if not self.found:
                patterns = ", ".join(source.tables)
                raise RowgateError(f"{self.config.place / 'source' / 'tables'}: the source has no table {patterns}.")
            self._take(list_tables(self._shared, self.found))

    def table(self, name: str) -> Table | None:
        """By its name in the config, or in the target. It asks no database."""
        for table in self.tables:
            if name.lower() in (table.name.lower(), table.target_name.lower()):
                return table
        is_to_be_found = not self.found and is_wanted(self.settings.source, name)
        return found_table(self._shared, SourceTable(name)) if is_to_be_found else None

    @property
    def is_windowed(self) -> bool:
        return any(table.is_windowed for table in self.tables)

    def exposure(self) -> Exposure:
        """For a text that may be about any of the tables."""
        return reduce(Exposure.stricter, (table.lineage.exposure() for table in self.tables))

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

    def _take(self, tables: list[Table]) -> None:
        self.tables = tables
        names = [name for table in tables for name in sorted(table.lineage.names)]
        names += [name for found in self.found for name in found.columns or ()]
        self.masks = UnmatchedMasks(self.settings.report.mask, self.config.place / "report" / "mask", names)

    def close(self) -> None:
        for table in self.tables:
            table.steps.close()
        if workers := sys.modules.get("rowgate.mapping.workers"):  # imported only for expressions
            workers.pool.stop()


def dag_id_of(name: str) -> str:
    """The name, with whatever Airflow refuses in it spelt out."""
    return re.sub(r"[^\w.-]|\.(?=\.)", lambda match: f"_{ord(match[0]):x}_", name)[:250]
