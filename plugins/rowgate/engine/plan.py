"""What a run will read, settled once so that every step and every retry agrees."""

from __future__ import annotations

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from rowgate.config import Config
from rowgate.data.values import decoder, to_json
from rowgate.databases import Query, Range
from rowgate.databases.ledger import FileMark
from rowgate.engine.window import ALL_TIME, WINDOW_NAMES, Window, point_of


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    config_path: str
    config_text: str
    overrides: tuple[str, ...]
    run_id: str
    trigger: Literal["manual", "scheduled", "backfill"]
    started: datetime
    again: bool
    params: str  # JSON, which keeps a decimal's digits
    scope: str
    logic: str
    kind: Literal["plain", "cursor", "window", "full", "resend"]
    window: tuple[str | None, str | None] = (None, None)
    cursor_from: str | None = None  # where a cursor run starts, lookback included
    files: tuple[FileMark, ...] = ()
    cuts: tuple[int, ...] = ()  # between the partitions of a query
    # The ledger when the plan was made: how many loads it held, and where the cursor stood.
    loads_seen: int = 0
    cursor_seen: str | None = None
    is_repeat: bool = False  # an earlier run has loaded these very rows, so this one reads nothing
    notes: tuple[str, ...] = ()

    def config(self) -> Config:
        return Config.parse(Path(self.config_path), self.config_text, self.overrides)

    def values(self) -> dict[str, Any]:
        """What the placeholders of the config's SQL stand for."""
        bounds = ALL_TIME if self.kind == "full" else Window.parse(*self.window)
        return dict(decoder.decode(self.params)) | dict(zip(WINDOW_NAMES, bounds, strict=True))

    def query(self, config: Config) -> Query:
        return Query(str(config.pipeline.source.query), self.values(), config.pipeline.zone)

    def ranges(self, config: Config, part: int = 0) -> list[Range]:
        source, ranges = config.pipeline.source, []
        if source.cursor and self.kind == "window":
            ranges.append(Range(source.cursor, *Window.parse(*self.window), with_unknown=False))
        if source.cursor and self.cursor_from:
            ranges.append(Range(source.cursor, point_of(self.cursor_from), None, with_unknown=True))
        if self.cuts and source.partitions:
            low, high = [None, *self.cuts, None][part : part + 2]
            ranges.append(Range(str(source.partitions.column), low, high, with_unknown=part == 0))
        return ranges


def digest(*parts: object) -> str:
    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:12]


def scope_of(config: Config, params: dict[str, Any]) -> str:
    """`<the source>:<the params>`. A cursor and a list of loaded files belong to one scope."""
    source = config.pipeline.source
    query = " ".join((source.query or "").split())
    cursor = source.cursor and (source.cursor, config.pipeline.timezone)  # in another zone, it would stand elsewhere
    read = digest(source.connection, source.database, query, cursor, source.file)
    return f"{read}:{digest(sorted(params.items()))}"


def logic_of(config: Config) -> str:
    stated = config.pipeline.model_dump(
        include={"validation": {"rules", "others"}, "map": True, "source": {"skip_if"}}, exclude_defaults=True
    )
    return digest(stated)
