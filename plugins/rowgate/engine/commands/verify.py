"""Comparing each table with what a reading of the whole source would make of it. Nothing is changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import reduce
from operator import or_

from msgspec.structs import replace

from rowgate.config import Config
from rowgate.data import Batch, Chunk, Rows
from rowgate.data.series import repeat
from rowgate.databases import StoredColumn, Target
from rowgate.databases.conditions import Condition, IsNotNull
from rowgate.engine.commands.comparison import Comparison, HashedRows, Side
from rowgate.engine.commands.verify_children import ChildComparison
from rowgate.engine.modes.children.table import screen_lists
from rowgate.engine.modes.writing.versions import version_digits
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.held_tables import held_in_words
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.ranges.request import Request
from rowgate.engine.rejects.row_identity import identity_of
from rowgate.engine.run.run import Run
from rowgate.engine.stored.keys import height
from rowgate.engine.stored.schema import SchemaMatcher
from rowgate.engine.stored.table import StoredTable
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.quarantine.storage.entries import CORRECTED, EXTRA, chunks_of
from rowgate.report.masking import scrubbing
from rowgate.staging import RunFolder


def verify(config: Config, request: Request, limit: int) -> list[Comparison]:
    """The request must ask for everything. `limit` is how many rows of each kind are listed for a table."""
    pipeline = Pipeline(config, params=request.values(config.pipeline.params))
    with closing(pipeline), scrubbing(pipeline.exposure()):
        run = Run.planned(pipeline, request, RunFolder.new(config.name, "", pipeline.started), is_dry=True)
        if run.plan.held:
            raise RowgateError(held_in_words(run.plan.held, is_run_lost=True))
        by_target: dict[str, list[Table]] = {}
        for table in pipeline.tables:
            by_target.setdefault(table.target_name or table.name, []).append(table)
            # The rows before `start` were never meant to be copied.
            run.plan.tables[table.name] = replace(run.plan.tables[table.name], cursor_from=table.source.start)
        with run.snapshots, run.threads, pipeline.open_target() as target:
            return [result for tables in by_target.values() for result in _compare(run, target, tables, limit)]


def _compare(run: Run, target: Target, tables: Sequence[Table], limit: int) -> list[Comparison]:
    """Compare the one table that these load, and its child tables."""
    result = Comparison(table=tables[0].target_name or tables[0].name)
    if any(table.statement for table in tables):
        result.notes.append("load.query decides what the table holds, so it was not compared.")
        return [result]
    with ExitStack() as files:
        comparison = _TableComparison(target, tables, files)
        for table in tables:
            pieces = run.plan.tables[table.name].pieces
            with table.naming():
                for batch in run.quarantine.corrected_keys(table).screened(run.rows_to_load(table).batches()):
                    result.rows += batch.size - batch.skipped
                    comparison.add_source(table, batch, pieces[batch.reading.piece].delivery)
            comparison.add_quarantine(table, run)
        if others := LoadHistory(target, tables[0], run.plan).other_loader({table.ledger_name for table in tables}):
            result.notes.append(f"{others} loads this table too, so rows that this source lacks were not looked for.")
        comparison.add_stored()
        return comparison.judge(result, limit, with_extra=not others)


class _TableComparison:
    """It keeps a hash of each row's key and of its values, from the source, the table and the quarantine."""

    def __init__(self, target: Target, tables: Sequence[Table], files: ExitStack) -> None:
        self._table = table = tables[0]
        assert table.target
        self._entries = files.enter_context(HashedRows(table))
        self._matcher = SchemaMatcher(target, table.target, table.load, table.policy.merge)
        self._stored = StoredTable(target, self._matcher.schema) if self._matcher.schema else None
        self._key = table.load.key if table.policy.is_idempotent else ()
        self._version, self._zone = table.load.version if self._key else None, target.zone
        self._compared: list[str] | None = None  # known once a good row has been seen
        self._blocked: list[str] = []  # the keys whose delete is blocked, as the quarantine spells them
        self._last_delivery: dict[int, int] = {}  # of each group that a later delivery replaces
        self._children = {
            name: ChildComparison(target, one, name, self._hashed, files)
            for one in tables
            for name in one.load.children
        }

    def add_source(self, table: Table, batch: Batch, delivery: int) -> None:
        batch, children = self._matcher.screen(batch), [self._children[name] for name in table.load.children]
        for comparison in children:
            batch = screen_lists([comparison.child], batch)
        if self._compared is None and len(batch.rows):
            self._compared = self._fields_to_compare(table, batch)
        self._add(batch.rows, Side.GOOD, delivery, children)
        if self._key and len(batch.rows) < batch.size:
            rejected = table.fields_of_rejected(batch, [*self._key, *table.load.by])
            has_key = ~reduce(or_, (rejected.field(name).absent for name in self._key))
            self._add(rejected.filter(has_key), Side.REJECTED, delivery)

    def add_quarantine(self, table: Table, run: Run) -> None:
        store = run.quarantine.store
        listed = store.current(store.unconfirmed()).tables.get(table.name)
        for entries in map(store.get, listed.segments if listed else ()):
            self._blocked += entries.filter(state=EXTRA)["key"].to_list()
            for _, chunk in chunks_of(entries.remove(pl.col("state").is_in([EXTRA, CORRECTED])), by_place=False):
                batch = table.admit(Chunk(chunk.table, chunk.reading))
                self._add(table.steps.fields_of(batch, self._key or self._compared or ()), Side.QUARANTINED)

    def add_stored(self) -> None:
        policy = self._table.policy
        if self._stored:
            schema = self._stored.schema
            names = self._compared or self._key or [stored.name for stored in schema.columns]
            names = [name for name in dict.fromkeys([*self._key, *names]) if schema.column(name)]
            for rows in self._select(names or [schema.columns[0].name], *policy.current_rows):
                self._add(rows, Side.STORED)
                if self._blocked:
                    is_blocked = identity_of(self._table, self._key).keys(rows).is_in(self._blocked)
                    self._add(rows.filter(is_blocked), Side.QUARANTINED)
        for comparison in self._children.values():
            marked = (self._select(self._table.load.key, IsNotNull(mark.column)) for mark in policy.current_rows)
            comparison.add_stored(rows for parts in marked for rows in parts)

    def judge(self, result: Comparison, limit: int, *, with_extra: bool) -> list[Comparison]:
        """Fill in the result. Return it, and then those of the child tables."""

        def verdicts() -> Iterator[pl.DataFrame]:
            for part in map(self._standing, self._entries.parts()):
                result.newer += _count_newer(part) if self._version else 0
                yield self._verdicts(part)

        for kind, key, _ in self._entries.count(result, verdicts(), limit, with_extra=with_extra):
            result.keys[kind].append(key)
        if result.newer:
            result.notes.append(self._advice_on_newer(result.newer))
        return [result, *(one.judge(self._standing, limit, with_extra=with_extra) for one in self._children.values())]

    def _advice_on_newer(self, count: int) -> str:
        table = self._table
        entry = table.config.pipeline.entries.get(table.name)
        setting = f"tables.{table.name}.load.version" if entry and entry.load.version else "load.version"
        fix = f"run once with --full --set {setting}="
        if table.policy.keeps_history:  # which is ordered by its versions, and cannot do without them
            fix = "delete the rows of those keys from the table, and run with --full"
        return (
            f"In {count:,} of the different rows, the table has a greater {self._version} than the source, as after a "
            f"restore. A run keeps the greater version. To follow the source back, {fix}"
        )

    def _fields_to_compare(self, table: Table, batch: Batch) -> list[str]:
        """A JSON record may leave fields out, so there the table's other columns must be null."""
        load = table.load
        left_out = {*load.keep, *load.touch, *table.steps.volatile, *load.child_fields}
        names = [name for name in batch.rows.columns if name not in left_out]
        if self._stored and not table.has_header(batch.reading.file) and table.lineage.passes_source_columns:
            own = {name.lower() for name in (*batch.rows.columns, *left_out, *table.policy.own_columns)}
            names += [
                one.name for one in self._stored.schema.columns if one.name.lower() not in own and not one.default
            ]
        return names

    def _standing(self, part: pl.DataFrame) -> pl.DataFrame:
        """Leave out the entries that a later delivery has replaced."""
        if not self._last_delivery:
            return part
        newest = pl.col("group").replace_strict(self._last_delivery, default=0, return_dtype=pl.Int32)
        return part.filter((pl.col("delivery") < 0) | (pl.col("delivery") >= newest))

    def _verdicts(self, part: pl.DataFrame) -> pl.DataFrame:
        """For each key, how many rows are missing, extra and different."""
        side, row = pl.col("side"), pl.col("row")
        counts = {one.name: (side == one).sum().cast(pl.Int64) for one in Side}
        stored, good, rejected, quarantined = map(pl.col, counts)
        if not self._key:
            kinds = {"missing": good - stored - quarantined, "extra": stored - good, "different": pl.lit(0)}
            return part.group_by("key").agg(**counts).select("key", **{k: n.clip(0) for k, n in kinds.items()})
        # Of a key that comes twice, the last row wins. With `version`, any of them may.
        read = row.filter(side.is_in([Side.GOOD, Side.REJECTED]))
        held = row.filter(side == Side.STORED).first()
        is_same = (read == held).any() if self._table.policy.has_version else read.last() == held
        is_in_source, is_unlisted = good + rejected > 0, quarantined == 0
        return (
            part.group_by("key")
            .agg(**counts, is_same=is_same.fill_null(False))
            .select(
                "key",
                missing=is_in_source & (stored == 0) & is_unlisted,
                extra=~is_in_source & (stored > 0) & is_unlisted,
                different=is_in_source & (stored > 0) & ~pl.col("is_same") & is_unlisted,
            )
        )

    def _add(self, rows: Rows, side: Side, delivery: int = -1, lists: Sequence[ChildComparison] = ()) -> None:
        """`lists` are the child tables whose lists these rows have."""
        if not len(rows):
            return
        keys = rows.select(self._key or self._compared or rows.columns)
        key, by, count = self._hashed(keys), self._table.load.by, len(rows)
        if self._key and self._compared and side in (Side.GOOD, Side.STORED):
            values = self._hashed(rows.select(self._compared))
        else:  # a rejected row must equal no stored row, even where neither has values to compare
            values = repeat(int(side == Side.REJECTED), count, pl.UInt64)
        group = rows.select(by).hashes() if by and delivery >= 0 else repeat(0, count, pl.UInt64)
        if delivery > 0 and self._table.policy.removal:
            self._last_delivery |= dict.fromkeys(group.unique(), delivery)
        sides, deliveries = repeat(int(side), count, pl.UInt8), repeat(delivery, count, pl.Int32)
        ranks = {"rank": self._ranks(rows, side)} if self._version else {}
        self._entries.add(key=key, row=values, side=sides, delivery=deliveries, group=group, **ranks)
        self._entries.keep_keys(key, keys)
        for comparison in self._children.values():
            origins = pl.DataFrame({"group": group}).with_columns(delivery=delivery)
            comparison.add_parents(rows, side, origins, has_lists=comparison in lists)

    def _ranks(self, rows: Rows, side: Side) -> pl.Series:
        """Numbers in the order of the rows' versions."""
        if side not in (Side.GOOD, Side.STORED):
            return repeat(None, len(rows), pl.Float64)
        return version_digits(rows.field(str(self._version)), self._zone).cast(pl.Float64)

    def _select(self, names: Sequence[str], *conditions: Condition) -> Iterator[Rows]:
        for part in self._stored.select(list(map(self._column, names)), *conditions) if self._stored else ():
            yield Rows(dict(zip(names, part.values(), strict=True)), height(part))

    def _hashed(self, rows: Rows) -> pl.Series:
        if self._stored is None:
            return rows.hashes()
        return self._stored.hashes({self._column(name): column for name, column in rows.columns.items()})

    def _column(self, name: str) -> StoredColumn:
        """A column that the table lacks is taken for one of text, which is null there."""
        return (self._stored and self._stored.schema.column(name)) or StoredColumn(name, "text")


def _count_newer(part: pl.DataFrame) -> int:
    """Count the keys whose stored version wins over each of the source's. A row with no version loses to any."""
    side, rank = pl.col("side"), pl.col("rank")
    read, held = rank.filter(side == Side.GOOD).fill_null(float("-inf")).max(), rank.filter(side == Side.STORED).max()
    is_judged = side.is_in([Side.GOOD, Side.STORED]).all()
    return int(part.group_by("key").agg(is_newer=is_judged & (held > read))["is_newer"].sum())
