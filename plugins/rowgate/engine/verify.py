"""Comparing a table with what a reading of the whole source would make of it. It changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from enum import IntEnum
from functools import reduce
from operator import or_
from typing import Any

import msgspec
from msgspec.structs import replace

from rowgate.config import Config
from rowgate.data import Batch, Chunk, Column, Rows
from rowgate.data.series import repeat
from rowgate.data.spool import KeyedHashes, Spool
from rowgate.databases import Shape, Slot, Target
from rowgate.engine.earlier import EarlierLoads
from rowgate.engine.fitting import Fitting
from rowgate.engine.pipeline import Pipeline
from rowgate.engine.places import identity_of
from rowgate.engine.request import Request
from rowgate.engine.run import Run
from rowgate.engine.stored import among, hashes_of
from rowgate.engine.table import Table
from rowgate.lazy import pl
from rowgate.quarantine.entries import CORRECTED, EXTRA, chunks_of
from rowgate.report.masking import mask_record, scrubbing
from rowgate.staging import RunFolder

KINDS = ("missing", "extra", "different")


class _Side(IntEnum):
    STORED = 0
    GOOD = 1
    REJECTED = 2
    QUARANTINED = 3


class Comparison(msgspec.Struct, kw_only=True):
    """Of one table. A row is listed by its key, or whole if the table has none. Masks apply."""

    table: str
    rows: int = 0  # that the source has
    missing: int = 0
    extra: int = 0
    different: int = 0
    keys: dict[str, list[dict[str, Any]]] = msgspec.field(default_factory=lambda: {kind: [] for kind in KINDS})
    notes: list[str] = msgspec.field(default_factory=list)

    @property
    def differences(self) -> int:
        return self.missing + self.extra + self.different


def verify(config: Config, request: Request, limit: int) -> list[Comparison]:
    """`limit` is how many rows of each kind are listed for a table. The request asks for everything."""
    pipeline = Pipeline(config, params=request.values(config.pipeline.params))
    with closing(pipeline), scrubbing(pipeline.exposure()):
        run = Run.planned(pipeline, request, RunFolder.new(config.name, "", pipeline.started), is_dry=True)
        sharing: dict[str, list[Table]] = {}
        for table in pipeline.tables:
            sharing.setdefault(table.target_name or table.name, []).append(table)
            # What came before `start` was never meant to be copied.
            run.plan.tables[table.name] = replace(run.plan.tables[table.name], cursor_from=table.source.start)
        with run.snapshots, run.threads, pipeline.open_target() as target:
            return [_compare(run, target, tables, limit) for tables in sharing.values()]


def _compare(run: Run, target: Target, tables: Sequence[Table], limit: int) -> Comparison:
    result = Comparison(table=tables[0].target_name or tables[0].name)
    if any(table.statement for table in tables):
        result.notes.append("load.query decides what the table holds, so it was not compared.")
        return result
    with KeyedHashes() as hashes, Spool[tuple[pl.Series, Rows]]() as keys:
        tally = _Tally(target, tables[0], hashes, keys)
        for table in tables:
            for batch in run.rows_to_load(table).batches():
                result.rows += batch.size - batch.skipped
                tally.add_source(table, batch, run.plan.tables[table.name].pieces[batch.reading.piece].delivery)
            tally.add_quarantine(table, run)
        if others := EarlierLoads(target, tables[0], run.plan).other_loader({table.loader for table in tables}):
            result.notes.append(f"{others} loads this table too, so rows that this source lacks were not looked for.")
        if children := [name for table in tables for name in table.load.children]:
            result.notes.append(f"Its child tables were not compared: {', '.join(children)}.")
        tally.add_stored()
        tally.judge(result, limit, with_extra=not others)
    return result


class _Tally:
    """A hash of each row's key and of its values, from the source, the table and the quarantine."""

    def __init__(self, target: Target, table: Table, hashes: KeyedHashes, keys: Spool[tuple[pl.Series, Rows]]) -> None:
        self._target, self._table, self._hashes, self._keys = target, table, hashes, keys
        self._fitting = Fitting(target, table.load)
        self._shape: Shape | None = self._fitting.shape
        self._key = table.load.key if table.mode.may_repeat else ()
        self._compared: list[str] | None = None
        self._held: list[str] = []  # the keys whose delete waits, as the quarantine spells them
        self._last_delivery: dict[int, int] = {}  # of each group that a later delivery replaces

    def add_source(self, table: Table, batch: Batch, delivery: int) -> None:
        batch, load = self._fitting.screen(batch), table.load
        if self._compared is None and len(batch.rows):
            unsteady = {*load.keep, *load.touch, *table.steps.volatile, *load.child_fields}
            self._compared = [name for name in batch.rows.columns if name not in unsteady]
            if not table.has_header(batch.reading.file) and self._shape and table.lineage.passes_source_columns:
                own = {name.lower() for name in (*batch.rows.columns, *unsteady, *table.mode.own_columns)}
                self._compared += [
                    one.name for one in self._shape.slots if one.name.lower() not in own and not one.default
                ]
        self._add(batch.rows, _Side.GOOD, delivery)
        if self._key and len(batch.rows) < batch.size:
            rejected = table.fields_of_rejected(batch, [*self._key, *load.by])
            has_key = ~reduce(or_, (rejected.field(name).absent for name in self._key))
            self._add(rejected.filter(has_key), _Side.REJECTED, delivery)

    def add_quarantine(self, table: Table, run: Run) -> None:
        store = run.quarantine.store
        listed = store.current(store.unconfirmed()).tables.get(table.name)
        for entries in map(store.get, listed.segments if listed else ()):
            self._held += entries.filter(state=EXTRA)["key"].to_list()
            for _, chunk in chunks_of(entries.remove(pl.col("state").is_in([EXTRA, CORRECTED])), by_place=False):
                batch = table.admit(Chunk(chunk.table, chunk.reading))
                self._add(table.steps.fields_of(batch, self._key or self._compared or ()), _Side.QUARANTINED)

    def add_stored(self) -> None:
        if shape := self._shape:
            names = self._compared or self._key or [slot.name for slot in shape.slots]
            names = [name for name in dict.fromkeys([*self._key, *names]) if shape.slot(name)]
            slots = list(map(self._slot, names))
            condition = self._table.mode.current_rows(self._target)
            for stored in self._target.select(shape, slots, condition):
                self._add(
                    rows := Rows(dict(zip(names, stored.columns.values(), strict=True)), len(stored)), _Side.STORED
                )
                if self._held:
                    is_held = identity_of(self._table, self._key).keys(rows).is_in(self._held)
                    self._add(rows.filter(is_held), _Side.QUARANTINED)

    def judge(self, result: Comparison, limit: int, *, with_extra: bool) -> None:
        shown = {kind: pl.Series(dtype=pl.UInt64) for kind in KINDS}
        for part in self._hashes.parts():
            verdicts = self._verdicts(part)
            for kind in KINDS if with_extra else ("missing", "different"):
                setattr(result, kind, getattr(result, kind) + int(verdicts[kind].sum()))
                shown[kind] = shown[kind].append(verdicts.filter(pl.col(kind) > 0)["key"]).head(limit)
        exposure = self._table.lineage.exposure()
        for hashes, keys in self._keys if result.differences else ():
            for kind in KINDS:
                is_shown = among(hashes, shown[kind]) & hashes.is_first_distinct()
                result.keys[kind] += [mask_record(row, exposure, "load") for row in keys.filter(is_shown).to_python()]
                shown[kind] = shown[kind].filter(~among(shown[kind], hashes))

    def _verdicts(self, part: pl.DataFrame) -> pl.DataFrame:
        """For each key, how many rows are of each kind."""
        side, row = pl.col("side"), pl.col("row")
        if last := self._last_delivery:
            newest = pl.col("group").replace_strict(last, default=0, return_dtype=pl.Int32)
            part = part.filter((pl.col("delivery") < 0) | (pl.col("delivery") >= newest))
        counts = {one.name: (side == one).sum().cast(pl.Int64) for one in _Side}
        stored, good, rejected, quarantined = map(pl.col, counts)
        if not self._key:
            kinds = {"missing": good - stored - quarantined, "extra": stored - good, "different": pl.lit(0)}
            return part.group_by("key").agg(**counts).select("key", **{k: n.clip(0) for k, n in kinds.items()})
        # Of a key that comes twice the last row wins, or with `version` any may.
        read = row.filter(side.is_in([_Side.GOOD, _Side.REJECTED]))
        held = row.filter(side == _Side.STORED).first()
        is_same = (read == held).any() if self._table.load.version else read.last() == held
        has_come, is_loose = good + rejected > 0, quarantined == 0
        return (
            part.group_by("key")
            .agg(**counts, is_same=is_same.fill_null(False))
            .select(
                "key",
                missing=has_come & (stored == 0) & is_loose,
                extra=~has_come & (stored > 0) & is_loose,
                different=has_come & (stored > 0) & ~pl.col("is_same") & is_loose,
            )
        )

    def _add(self, rows: Rows, side: _Side, delivery: int = -1) -> None:
        if not len(rows):
            return
        keys = rows.select(self._key or self._compared or rows.columns)
        key, load, height = self._hashed(keys), self._table.load, len(rows)
        has_values = self._key and self._compared and side in (_Side.GOOD, _Side.STORED)
        group = rows.select(load.by).hashes() if load.by and delivery >= 0 else repeat(0, height, pl.UInt64)
        if delivery > 0 and (load.deletes or load.mode == "replace"):
            self._last_delivery |= dict.fromkeys(group.unique(), delivery)
        self._hashes.add(
            key=key,
            row=self._hashed(rows.select(self._compared or ())) if has_values else repeat(0, height, pl.UInt64),
            side=repeat(int(side), height, pl.UInt8),
            delivery=repeat(delivery, height, pl.Int32),
            group=group,
        )
        self._keys.park((key, keys))

    def _hashed(self, rows: Rows) -> pl.Series:
        if self._shape is None:
            return rows.hashes()
        return hashes_of(self._target, dict(self._placed(rows)))

    def _placed(self, rows: Rows) -> Iterator[tuple[Slot, Column]]:
        """A column that the table lacks is null there."""
        return ((self._slot(name), column) for name, column in rows.columns.items())

    def _slot(self, name: str) -> Slot:
        return (self._shape and self._shape.slot(name)) or Slot(name, "text")
