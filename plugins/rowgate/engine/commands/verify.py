"""Comparing a table with what a reading of the whole source would make of it. It changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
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
from rowgate.databases import StoredColumn, TableSchema, Target
from rowgate.databases.target import EVERY_ROW
from rowgate.engine.commands.verify_children import ChildRows
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.ranges.request import Request
from rowgate.engine.rejects.row_origin import identity_of
from rowgate.engine.run.run import Run
from rowgate.engine.stored.schema import SchemaMatcher
from rowgate.engine.stored.table import among, hashes_of
from rowgate.lazy import pl
from rowgate.quarantine.storage.entries import CORRECTED, EXTRA, chunks_of
from rowgate.report.masking import mask_record, scrubbing
from rowgate.staging import RunFolder

KINDS = ("missing", "extra", "different")

_Keys = Spool[tuple["pl.Series", Rows]]  # with their hashes, so that those which differ can be shown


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
            return [result for tables in sharing.values() for result in _compare(run, target, tables, limit)]


def _compare(run: Run, target: Target, tables: Sequence[Table], limit: int) -> list[Comparison]:
    """Of the table that these load, and of its child tables."""
    result = Comparison(table=tables[0].target_name or tables[0].name)
    if any(table.statement for table in tables):
        result.notes.append("load.query decides what the table holds, so it was not compared.")
        return [result]
    with ExitStack() as files:
        tally = _Tally(target, tables, files)
        for table in tables:
            with table.naming():
                for batch in run.rows_to_load(table).batches():
                    result.rows += batch.size - batch.skipped
                    tally.add_source(table, batch, run.plan.tables[table.name].pieces[batch.reading.piece].delivery)
            tally.add_quarantine(table, run)
        if others := LoadHistory(target, tables[0], run.plan).other_loader({table.loader for table in tables}):
            result.notes.append(f"{others} loads this table too, so rows that this source lacks were not looked for.")
        tally.add_stored()
        tally.judge(result, limit, with_extra=not others)
        return [result, *(child.judge(limit, with_extra=not others) for child in tally.children.values())]


class _Tally:
    """A hash of each row's key and of its values, from the source, the table and the quarantine."""

    def __init__(self, target: Target, tables: Sequence[Table], files: ExitStack) -> None:
        self._target, self._table = target, (table := tables[0])
        self._hashes, self._keys = files.enter_context(KeyedHashes()), files.enter_context(_Keys())
        self._fitting = SchemaMatcher(target, table.load)
        self._shape: TableSchema | None = self._fitting.shape
        self._key = table.load.key if table.mode.may_repeat else ()
        self._compared: list[str] | None = None
        self._held: list[str] = []  # the keys whose delete waits, as the quarantine spells them
        self._last_delivery: dict[int, int] = {}  # of each group that a later delivery replaces
        self.children = {
            name: _ChildTally(ChildRows(target, one, name), one, self._hashed, self._standing, files)
            for one in tables
            for name in one.load.children
        }

    def add_source(self, table: Table, batch: Batch, delivery: int) -> None:
        batch, load = self._fitting.screen(batch), table.load
        children = [self.children[name] for name in load.children]
        for child in children:
            batch = child.rows.screen(batch)
        if self._compared is None and len(batch.rows):
            unsteady = {*load.keep, *load.touch, *table.steps.volatile, *load.child_fields}
            self._compared = [name for name in batch.rows.columns if name not in unsteady]
            if not table.has_header(batch.reading.file) and self._shape and table.lineage.passes_source_columns:
                own = {name.lower() for name in (*batch.rows.columns, *unsteady, *table.mode.own_columns)}
                self._compared += [
                    one.name for one in self._shape.slots if one.name.lower() not in own and not one.default
                ]
        self._add(batch.rows, _Side.GOOD, delivery, children)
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
            names = [name for name in dict.fromkeys([*self._key, *names]) if shape.slot(name)] or [shape.slots[0].name]
            slots = list(map(self._slot, names))
            condition = self._table.mode.current_rows(self._target)
            for stored in self._target.select(shape, slots, condition):
                self._add(
                    rows := Rows(dict(zip(names, stored.columns.values(), strict=True)), len(stored)), _Side.STORED
                )
                if self._held:
                    is_held = identity_of(self._table, self._key).keys(rows).is_in(self._held)
                    self._add(rows.filter(is_held), _Side.QUARANTINED)
        for child in self.children.values():
            child.add_stored(self._marked())

    def judge(self, result: Comparison, limit: int, *, with_extra: bool) -> None:
        shown = _count(result, map(self._verdicts, self._hashes.parts()), limit, with_extra=with_extra)
        for kind, key, _ in _listed(shown, self._keys, self._table):
            result.keys[kind].append(key)

    def _marked(self) -> Iterator[Rows]:
        """The keys of the rows that are marked as deleted."""
        key, is_current = self._table.load.key, self._table.mode.current_rows(self._target)
        if self._shape and self.children and is_current != EVERY_ROW:
            for stored in self._target.select(self._shape, list(map(self._slot, key)), f"NOT ({is_current})"):
                yield Rows(dict(zip(key, stored.columns.values(), strict=True)), len(stored))

    def _standing(self, part: pl.DataFrame) -> pl.DataFrame:
        """Without the rows that a later delivery has replaced."""
        if not self._last_delivery:
            return part
        newest = pl.col("group").replace_strict(self._last_delivery, default=0, return_dtype=pl.Int32)
        return part.filter((pl.col("delivery") < 0) | (pl.col("delivery") >= newest))

    def _verdicts(self, part: pl.DataFrame) -> pl.DataFrame:
        """For each key, how many rows are of each kind."""
        part, side, row = self._standing(part), pl.col("side"), pl.col("row")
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

    def _add(self, rows: Rows, side: _Side, delivery: int = -1, lists: Sequence[_ChildTally] = ()) -> None:
        """`lists` are the child tables whose lists these rows have."""
        if not len(rows):
            return
        keys = rows.select(self._key or self._compared or rows.columns)
        key, load, height = self._hashed(keys), self._table.load, len(rows)
        has_values = self._key and self._compared and side in (_Side.GOOD, _Side.STORED)
        unlike = int(side == _Side.REJECTED)  # a rejected row equals no stored one, though neither has values
        group = rows.select(load.by).hashes() if load.by and delivery >= 0 else repeat(0, height, pl.UInt64)
        if delivery > 0 and (load.deletes or load.mode == "replace"):
            self._last_delivery |= dict.fromkeys(group.unique(), delivery)
        self._hashes.add(
            key=key,
            row=self._hashed(rows.select(self._compared or ())) if has_values else repeat(unlike, height, pl.UInt64),
            side=repeat(int(side), height, pl.UInt8),
            delivery=repeat(delivery, height, pl.Int32),
            group=group,
        )
        self._keys.park((key, keys))
        for child in self.children.values():
            child.add_parents(
                rows, side, pl.DataFrame({"group": group}).with_columns(delivery=delivery), child in lists
            )

    def _hashed(self, rows: Rows) -> pl.Series:
        if self._shape is None:
            return rows.hashes()
        return hashes_of(self._target, dict(self._placed(rows)))

    def _placed(self, rows: Rows) -> Iterator[tuple[StoredColumn, Column]]:
        """A column that the table lacks is null there."""
        return ((self._slot(name), column) for name, column in rows.columns.items())

    def _slot(self, name: str) -> StoredColumn:
        return (self._shape and self._shape.slot(name)) or StoredColumn(name, "text")


class _ChildTally:
    """Children and their parents, under the hash of the parent's key. A parent's own entry has no `position`."""

    def __init__(
        self,
        rows: ChildRows,
        table: Table,
        hashed: Callable[[Rows], pl.Series],
        standing: Callable[[pl.DataFrame], pl.DataFrame],
        files: ExitStack,
    ) -> None:
        self.rows, self._table, self._hashed, self._standing = rows, table, hashed, standing
        self._hashes, self._keys = files.enter_context(KeyedHashes()), files.enter_context(_Keys())
        self._result, self._readings = Comparison(table=rows.target_name), 0

    def add_parents(self, parents: Rows, side: _Side, origins: pl.DataFrame, has_lists: bool) -> None:
        """`origins` has the delivery and the group of each. A parent's `row` is a hash of its version."""
        version, first = self._table.load.version, self._readings
        self._readings += len(parents)
        own = origins.with_columns(
            key=self._key_hashes(parents),
            reading=pl.int_range(first, self._readings),
            row=self._hashed(parents.select([version])) if version else pl.lit(0),
        )
        self._add(own, side)
        if has_lists:
            owners, children = self.rows.of_source(parents)
            self._add(own[owners].with_columns(children), side)
            self._result.rows += len(owners)

    def add_stored(self, marked: Iterator[Rows]) -> None:
        """The children of a marked parent stay as they were, like those of one in quarantine."""
        for parents in filter(len, marked):
            self._add(self._key_hashes(parents).to_frame("key"), _Side.QUARANTINED)
        for parents, children in self.rows.stored():
            if len(parents):
                self._add(children.with_columns(key=self._key_hashes(parents)), _Side.STORED)

    def judge(self, limit: int, *, with_extra: bool) -> Comparison:
        verdicts = (self._verdicts(self._standing(part), with_extra=with_extra) for part in self._hashes.parts())
        shown = _count(self._result, verdicts, limit, with_extra=True)
        for kind, parent, verdict in _listed(shown, self._keys, self._table):
            self._result.keys[kind].append(self.rows.key_of(parent, verdict["position"]))
        return self._result

    def _verdicts(self, part: pl.DataFrame, *, with_extra: bool) -> pl.DataFrame:
        """Of a parent that comes twice, the children are those of the last with the stored version."""
        side, row, is_parent = pl.col("side"), pl.col("row"), pl.col("position").is_null()
        part = part.remove(side.is_in([_Side.REJECTED, _Side.QUARANTINED]).any().over("key"))
        parents, children = part.filter(is_parent), part.remove(is_parent)
        has_stored_version = (row == row.filter(side == _Side.STORED).first()).over("key").fill_null(False)
        read = parents.with_columns(wins=has_stored_version).filter(side=_Side.GOOD)
        winners = read.sort("wins", "reading").unique("key", keep="last")
        wanted, held = children.join(winners, on="reading", how="semi"), children.filter(side=_Side.STORED)
        held = held if with_extra else held.join(winners, on="key", how="semi")
        both = wanted.join(held, on=["key", "position"], how="full", coalesce=True, suffix="_held")
        is_wanted, is_held = side.is_not_null(), pl.col("side_held").is_not_null()
        return both.select(
            "key",
            "position",
            missing=~is_held,
            extra=~is_wanted,
            different=is_wanted & is_held & row.ne_missing(pl.col("row_held")),
        )

    def _key_hashes(self, parents: Rows) -> pl.Series:
        hashes = self._hashed(keys := parents.select(self._table.load.key))
        self._keys.park((hashes, keys))
        return hashes

    def _add(self, entries: pl.DataFrame, side: _Side) -> None:
        hashes = dict.fromkeys(("key", "row", "group"), pl.UInt64)
        schema = hashes | {"position": pl.Int64, "reading": pl.Int64, "delivery": pl.Int32, "side": pl.UInt8}
        given = {"delivery": -1, "side": int(side)} | entries.to_dict()
        columns = entries.with_columns(pl.lit(given.get(name)).cast(type).alias(name) for name, type in schema.items())
        self._hashes.add(**columns.select(list(schema)).to_dict())


def _count(
    result: Comparison, verdicts: Iterator[pl.DataFrame], limit: int, *, with_extra: bool
) -> dict[str, pl.DataFrame]:
    """Adds the verdicts to the result. Gives those of each kind that are to be listed."""
    shown: dict[str, pl.DataFrame] = {}
    for part in verdicts:
        for kind in KINDS if with_extra else ("missing", "different"):
            setattr(result, kind, getattr(result, kind) + int(part[kind].sum()))
            if (found := part.filter(pl.col(kind) > 0)).height:
                shown[kind] = pl.concat([shown.get(kind, found.clear()), found.head(limit)]).head(limit)
    return shown


def _listed(
    shown: dict[str, pl.DataFrame], keys: _Keys, table: Table
) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """The kind of each of these verdicts, its key with the masks applied, and the verdict."""
    exposure = table.lineage.exposure()
    for hashes, rows in keys if shown else ():
        firsts = hashes.to_frame("key").with_row_index().filter(hashes.is_first_distinct())
        for kind, verdicts in shown.items():
            found = firsts.join(verdicts, on="key").sort(pl.all())
            for key, verdict in zip(rows.take(found["index"]).to_python(), found.to_dicts(), strict=True):
                yield kind, mask_record(key, exposure, "load"), verdict
            shown[kind] = verdicts.filter(~among(verdicts["key"], hashes))
