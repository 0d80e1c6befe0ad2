"""A config, compiled into a list of tables for one run."""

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
from rowgate.engine.pipeline.tied_masks import tied_columns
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
        """Replace the stand-ins for `source.tables` with the tables that an earlier task found, or ask the source."""
        source = self.settings.source
        if source.tables and not self.found:
            self.found = tuple(find_tables(connection_of(self.config, source), source) if found is None else found)
            if not self.found:
                patterns = ", ".join(source.tables)
                raise RowgateError(
                    f"{self.config.place / 'source' / 'tables'}: no table of the source matches {patterns}. "
                    "Check the pattern, and that the connection names a database."
                )
            self._take(list_tables(self._shared, self.found))

    def table(self, name: str) -> Table | None:
        """Find a table by its name in the config or in the target, without asking any database."""
        for table in self.tables:
            if name.lower() in (table.name.lower(), table.target_name.lower()):
                return table
        is_to_be_found = not self.found and is_wanted(self.settings.source, name)
        return found_table(self._shared, SourceTable(name)) if is_to_be_found else None

    @property
    def is_windowed(self) -> bool:
        return any(table.is_windowed for table in self.tables)

    def exposure(self) -> Exposure:
        """The masks of all tables together, for a text that may be about any of them."""
        return reduce(Exposure.stricter, (table.lineage.exposure() for table in self.tables))

    def mask_also(self, columns: Mapping[str, Sequence[str]]) -> None:
        """Take, by table, the source columns that foreign keys tie to masked ones."""
        for table in self.tables:
            table.lineage.mask_also(columns.get(table.name, ()))

    def open_target(self) -> Target:
        """All tables are loaded into one database."""
        target = open_target(self.tables[0].target_connection())
        target.zone = self.settings.zone
        return target

    def check_schedulable(self) -> None:
        """Raise if the pipeline could be run by hand, but could not become a DAG."""
        settings, place, problems = self.settings, self.config.place, Problems()
        if self.name != dag_id_of(self.name):
            problems.add(place.error("a DAG's name takes only letters, digits, `_`, `-` and `.`. Rename the folder."))
        if self.is_windowed and settings.schedule and settings.start_date is None:
            problem = "a scheduled pipeline that reads windows needs a `start_date`: the first day to load. Add one."
            problems.add((place / "schedule").error(problem))
        if any(len(tag) > _LONGEST_TAG for tag in settings.airflow.tags):
            problem = f"a tag takes at most {_LONGEST_TAG} characters. Shorten it."
            problems.add((place / "airflow" / "tags").error(problem))
        with problems.caught():
            check_after(self.config, settings.after, is_windowed=self.is_windowed)
        problems.raise_any()

    def _take(self, tables: list[Table]) -> None:
        self.tables = tables
        self.mask_also(tied_columns(tables))
        names = [name for table in tables for name in sorted(table.lineage.names)]
        names += [name for found in self.found for name in found.columns or ()]
        self.masks = UnmatchedMasks(self.settings.report.mask, self.config.place / "report" / "mask", names)

    def close(self) -> None:
        for table in self.tables:
            table.steps.close()
        if workers := sys.modules.get("rowgate.mapping.workers"):  # imported only for expressions
            workers.pool.stop()


def dag_id_of(name: str) -> str:
    """Replace each character that Airflow refuses in a DAG's id with its code."""
    return re.sub(r"[^\w.-]|\.(?=\.)", lambda match: f"_{ord(match[0]):x}_", name)[:250]
