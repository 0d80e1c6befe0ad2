"""What a run will read, settled once so that every step and every retry agrees."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from rowgate.config import Config
from rowgate.data.values import decoder
from rowgate.databases import Query, Range
from rowgate.databases.ledger import FileMark
from rowgate.engine.pipeline import Pipeline
from rowgate.engine.table import Table
from rowgate.engine.window import ALL_TIME, WINDOW_NAMES, Window, point_of
from rowgate.staging.summary import RunKind, Trigger


class TablePlan(msgspec.Struct, frozen=True, kw_only=True):
    params: str  # JSON, which keeps a decimal's digits
    scope: str
    logic: str
    kind: RunKind
    window: tuple[str | None, str | None] = (None, None)
    cursor_from: str | None = None  # where a cursor run starts, lookback included
    files: tuple[FileMark, ...] = ()
    cuts: tuple[int, ...] = ()  # between the partitions of a query
    # The ledger when the plan was made: how many loads it held, and where the cursor stood.
    loads_seen: int = 0
    cursor_seen: str | None = None
    is_repeat: bool = False  # an earlier run has loaded these very rows, so this one reads nothing
    notes: tuple[str, ...] = ()

    def values(self) -> dict[str, Any]:
        """What the placeholders of the config's SQL stand for."""
        bounds = ALL_TIME if self.kind == "full" else Window.parse(*self.window)
        return dict(decoder.decode(self.params)) | dict(zip(WINDOW_NAMES, bounds, strict=True))

    def query(self, table: Table) -> Query:
        return Query(str(table.source.query), self.values(), table.config.pipeline.zone)

    def ranges(self, table: Table, part: int = 0) -> list[Range]:
        source, ranges = table.source, []
        if source.cursor and self.kind == "window":
            ranges.append(Range(source.cursor, *Window.parse(*self.window), with_unknown=False))
        if source.cursor and self.cursor_from:
            ranges.append(Range(source.cursor, point_of(self.cursor_from), None, with_unknown=True))
        if self.cuts and source.partitions:
            low, high = [None, *self.cuts, None][part : part + 2]
            ranges.append(Range(str(source.partitions.column), low, high, with_unknown=part == 0))
        return ranges


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 2
    config_path: str
    config_text: str
    overrides: tuple[str, ...]
    run_id: str
    trigger: Trigger
    started: datetime
    again: bool
    params: str
    tables: dict[str, TablePlan] = {}  # none in format 1, whose run can still be reported on but not continued

    def config(self) -> Config:
        return Config.parse(Path(self.config_path), self.config_text, self.overrides)

    def pipeline(self) -> Pipeline:
        return Pipeline(self.config(), self.started, decoder.decode(self.params))
