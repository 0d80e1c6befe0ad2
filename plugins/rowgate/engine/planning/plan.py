"""What a run will read, settled once so that every step and every retry agrees."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from rowgate.config import Config
from rowgate.data.values import decoder
from rowgate.databases import Query
from rowgate.databases.ledger import FileMark
from rowgate.engine.pipeline.discovery import SourceTable
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.ranges.window import ALL_TIME, WINDOW_NAMES, Window
from rowgate.staging.summary import RunKind, Trigger


class Piece(msgspec.Struct, frozen=True, omit_defaults=True):
    """One file, or the query over one window. Consecutive pieces with the same `delivery` make one delivery."""

    file: FileMark | None = None
    window: tuple[str | None, str | None] = (None, None)
    delivery: int = 0
    is_read_again: bool = False  # an earlier run has loaded this very delivery
    is_overtaken: bool = False  # a later delivery was loaded, and is not read again: this one only adds missing keys
    may_be_a_part: bool = False  # a new file, and the config does not say whether it stands by itself


class TablePlan(msgspec.Struct, frozen=True, kw_only=True):
    """It is saved with the run, so its fields keep their names. Ask an Extent what they mean for the load."""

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
    is_partial: bool = False  # the run was asked for a window, a backfill or one file
    tries_all: bool = False  # --rejects: retry every open row, and not only those that are due
    allow_deletes: int = 0
    is_one_file: bool = False  # the request names the file to read
    references: tuple[str, ...] = ()  # the rows to read from a workbook of format 1

    @property
    def files(self) -> list[FileMark]:
        return [piece.file for piece in self.pieces if piece.file]

    @property
    def resets_cursor(self) -> bool:
        """Whether the run reads from the beginning, so that the saved cursor no longer counts."""
        return self.kind == "full" or (self.kind == "cursor" and self.cursor_seen is None)

    def values(self, piece: Piece | None = None) -> dict[str, Any]:
        """What the placeholders of the config's SQL stand for."""
        bounds = Window.parse(*(piece.window if piece and any(piece.window) else self.window))
        bounds = Window(*ALL_TIME) if self.kind == "full" and not any(bounds) else bounds
        return dict(decoder.decode(self.params)) | dict(zip(WINDOW_NAMES, bounds, strict=True))

    def query(self, table: Table, piece: Piece | None = None) -> Query:
        return table.query_with(self.values(piece))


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
    tied_masks: dict[str, tuple[str, ...]] = {}  # by table, the columns that foreign keys tie to masked ones
    notes: tuple[str, ...] = ()  # that are about no table of the run
    held: dict[str, str] = {}  # the tables that could not be planned, each with the reason

    @property
    def reads_source(self) -> bool:
        """False for a run that only tries the quarantine."""
        return any(table.kind != "resend" for table in self.tables.values())

    def config(self) -> Config:
        return Config.parse(Path(self.config_path), self.config_text, self.overrides)

    def pipeline(self) -> Pipeline:
        pipeline = Pipeline(self.config(), self.started, decoder.decode(self.params))
        pipeline.discover(self.found)
        pipeline.mask_also(self.tied_masks)
        return pipeline
