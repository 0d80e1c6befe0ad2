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
from rowgate.engine.pipeline.discovery import SourceTable
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.ranges.window import ALL_TIME, WINDOW_NAMES, Window, point_of
from rowgate.staging.summary import RunKind, Trigger


class Piece(msgspec.Struct, frozen=True, omit_defaults=True):
    """One file, or the query over one window. Pieces in a row that share a `delivery` are that delivery's parts."""

    file: FileMark | None = None
    window: tuple[str | None, str | None] = (None, None)
    delivery: int = 0
    is_read_again: bool = False  # an earlier run has loaded this very delivery
    is_overtaken: bool = False  # a later delivery was loaded, and is not read again: this one only adds missing keys
    may_be_a_part: bool = False  # a new file, and the config does not say whether it stands by itself


class TablePlan(msgspec.Struct, frozen=True, kw_only=True):
    params: str  # JSON, which keeps a decimal's digits
    scope: str
    kind: RunKind
    window: tuple[str | None, str | None] = (None, None)
    cursor_from: str | None = None  # where a cursor run starts, lookback included
    pieces: tuple[Piece, ...] = (Piece(),)
    unread: tuple[FileMark, ...] = ()  # files that are not read, and whose new name or time the ledger should learn
    cuts: tuple[int, ...] = ()  # between the partitions of a query
    mapping: str = ""  # digests of how the loaded values are made, and of how the key's are
    key: str = ""
    has_files: bool = False  # whether any matched, new or not
    columns: str = ""  # a digest of the query's columns, where they pass on unnamed
    # The ledger when the plan was made: its next position, whether any load still counted, and the cursor.
    position: int = 0
    rests_on_loads: bool = False
    cursor_seen: str | None = None
    least_rows: int = 0  # for each delivery
    notes: tuple[str, ...] = ()
    row_key: tuple[str, ...] = ()  # the fields by which the quarantine knows a row
    is_partial: bool = False  # a window, a backfill or one file, which cannot say what is gone from the source
    tries_all: bool = False  # also the open rows that a run would not try unasked
    is_one_file: bool = False  # the request names it
    references: tuple[str, ...] = ()  # the rows to read from a workbook of format 1

    @property
    def files(self) -> list[FileMark]:
        return [piece.file for piece in self.pieces if piece.file]

    def values(self, piece: Piece | None = None) -> dict[str, Any]:
        """What the placeholders of the config's SQL stand for."""
        bounds = Window.parse(*(piece.window if piece and any(piece.window) else self.window))
        bounds = Window(*ALL_TIME) if self.kind == "full" and not any(bounds) else bounds
        return dict(decoder.decode(self.params)) | dict(zip(WINDOW_NAMES, bounds, strict=True))

    def query(self, table: Table, piece: Piece | None = None) -> Query:
        return Query(str(table.source.query), self.values(piece), table.config.pipeline.zone)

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
    found: tuple[SourceTable, ...] = ()  # of `source.tables`
    notes: tuple[str, ...] = ()  # that are about no table of the run

    def config(self) -> Config:
        return Config.parse(Path(self.config_path), self.config_text, self.overrides)

    def pipeline(self) -> Pipeline:
        pipeline = Pipeline(self.config(), self.started, decoder.decode(self.params))
        pipeline.discover(self.found)
        return pipeline
