"""An append's load: it skips the source rows that it has added before, and keeps a hash of each that it adds."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

import xxhash

from rowgate import storage
from rowgate.data import Batch, Chunk, Rows
from rowgate.data.digits import canonical
from rowgate.data.series import choose, join, mask_of, repeat
from rowgate.data.times import utc_text
from rowgate.databases import Target, Transaction
from rowgate.databases.ledger import Appended
from rowgate.databases.statement import may_remove_rows
from rowgate.engine.load.job import TableJob
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.append_history import HASH_BYTES, AppendedRows, appended_before, hashes_path, is_snapshot
from rowgate.engine.planning.file_choice.base import marks_of
from rowgate.engine.planning.fingerprints import has_same_params, params_of
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Piece
from rowgate.engine.ranges.window import Window
from rowgate.engine.steps.stream import Step
from rowgate.engine.stored.table import StoredTable
from rowgate.errors import RowgateError, StaleReadError
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import TableEdits, as_before_corrections, skipping
from rowgate.report.masking import mask_record

_NAMED_ROWS = 3


class AppendFilter(ExitStack):
    """For one table's load. Closing it makes the new hashes durable, unless anything was raised."""

    def __init__(self, job: TableJob, history: LoadHistory, has_lost_rows: bool | None) -> None:
        """`has_lost_rows` is whether `before` has taken rows out of the table. It is None if that has not run."""
        super().__init__()
        self._has_lost_rows = has_lost_rows
        table, plan, run = job.table, job.plan, job.run
        self._table, self._run, self._plan = table, run.plan, plan
        self._path = None if run.is_dry else hashes_path(table.ledger_name, run.folder.read_id, history.ledger.name)
        self._file: BinaryIO | None = None
        self._edits = run.quarantine.edits_of(table)
        self._before = appended_before(table, history, plan, plan.pieces)
        self.entries: list[Appended] = []  # for the ledger
        self.skipped = 0  # the rows that had been added before
        for load in history.ledger.find(since=plan.position):
            for theirs in marks_of(load):
                if any(mine.unit != theirs.unit and mine.name == theirs.name for mine in plan.files):
                    raise StaleReadError(f"the run {load.run_id} has appended {theirs.name} since this one began.")

    def write_piece(
        self, number: int, batches: Iterator[Batch], write: Step, surely_out: Callable[[Batch], pl.Series | None]
    ) -> Iterator[Batch]:
        """Write those rows of one piece of the plan that have not been added before."""
        piece, table = self._plan.pieces[number], self._table
        is_anew = self._run.again or (not (piece.file or any(piece.window)) and self._is_snapshot(number))
        known = _KnownRows(table, piece, [] if is_anew else self._before[number], utc_text(self._run.started))
        columns, rows, checksum = set[str](), 0, 0
        for batch in batches:
            source = batch.chunk().table
            if known:
                is_known = known.take(batch, surely_out(batch), self._edits)
                self.skipped += int(is_known.sum())
                batch = skipping(batch, is_known)  # even a row that the rules would now reject
            batch = write(batch)
            known.check_new_rows(len(batch.rows))
            names, hashes = self._hashes(batch, source)
            columns, rows, checksum = columns | set(names), rows + len(batch.rows), zlib.crc32(hashes, checksum)
            self._keep(hashes)
            yield batch
        starts_over = known.finish() or is_anew
        if rows or starts_over:
            unit, hashed = piece.file.unit if piece.file else "", tuple(sorted(columns))
            self.entries.append(Appended(unit, piece.window, rows, self._rows_kept, checksum, hashed, starts_over))

    def add_recovered(self, batch: Batch, table: Table, unit: str, window: tuple[str | None, str | None]) -> None:
        """Keep the hashes of recovered rows, under the file or window and the params that they were read with."""
        if rows := len(batch.rows):
            names, hashes = self._hashes(batch, batch.chunk().table)
            columns, params = tuple(sorted(names)), params_of(table)
            self.entries.append(
                Appended(unit, window, rows, self._rows_kept, zlib.crc32(hashes), columns, params=params)
            )
            self._keep(hashes)

    def _is_snapshot(self, number: int) -> bool:
        """For a query with no window: whether this run appends all its rows, whatever earlier runs have added."""
        if self._has_lost_rows or self._table.steps.volatile:
            return True
        can_compare = self._has_lost_rows is False and all(one.hashes() is not None for one in self._before[number])
        return is_snapshot(self._table) and not can_compare

    @property
    def _rows_kept(self) -> int:
        return sum(entry.rows or 0 for entry in self.entries)

    def _hashes(self, batch: Batch, source: Rows) -> tuple[list[str], bytes]:
        """Hash the rows that were added, by the source columns that the config reads. Also return those columns."""
        lineage = self._table.lineage
        named = lineage.columns(optional=False) + lineage.columns(optional=True)
        added = source.select(name for name in source.columns if lineage.passes_source_columns or name in named)
        return list(added.columns), _row_hashes(added if len(batch.rows) == len(source) else added.take(batch.index))

    def _keep(self, hashes: bytes) -> None:
        if self._path and hashes:
            if self._file is None:
                storage.make_private_folder(self._path.parent)
                self._file = self.enter_context(storage.publishing(self._path))
            self._file.write(hashes)


def run_before(table: Table, target: Target, transaction: Transaction) -> bool:
    """Run `load.before`. Return whether an append's table has lost rows, since a delete may cascade or match none."""
    script = str(table.load.before)
    is_watched = not table.policy.is_idempotent and may_remove_rows(script)
    rows = _count(table, target) if is_watched else 0
    transaction.run_script(script)
    return is_watched and (table.target is None or _count(table, target) < rows)


def _count(table: Table, target: Target) -> int:
    schema = table.target and target.catalog.describe(table.target)
    return StoredTable(target, schema).count() if schema else 0


class _Relation(IntEnum):
    """How an earlier load's window and params relate to the piece that is read. The closest is matched first."""

    OTHER_PARAMS = 0
    OVERLAPPING = 1
    INSIDE = 2


@dataclass
class _AddedHashes:
    """The hashes of rows that were added before, each with how many such rows have not been read again yet."""

    origin: AppendedRows  # one of the loads that these come from
    relation: _Relation
    hashes: pl.Series  # distinct, in order
    left: pl.Series
    taken: int = 0

    def take(self, hashes: pl.Series) -> pl.Series:
        """Return the mask of the known rows. Equal rows are counted, so that one added row does not excuse two."""
        at = self.hashes.search_sorted(hashes.fill_null(0)).clip(upper_bound=len(self.hashes) - 1)
        at = choose(self.hashes.gather(at) == hashes, at)
        turn = at.to_frame("at").select(pl.int_range(pl.len()).over("at")).to_series()
        found = (turn < self.left.gather(at)).fill_null(False)
        places, counts = at.filter(found).alias("at").value_counts()
        self.left = self.left.scatter(places, self.left.gather(places) - counts)
        self.taken += int(found.sum())
        return found


class _KnownRows:
    """The rows of one piece that earlier loads have added."""

    def __init__(self, table: Table, piece: Piece, before: Sequence[AppendedRows], started: str) -> None:
        self._piece, self._window, self._started = piece, Window.parse(*piece.window), started
        self._table, self._read = table, 0
        self._unknown: list[str] = []  # where the first rows stand that no earlier load has added
        self._is_whole_query = not (piece.file or any(piece.window))
        of_query = "the query" if self._is_whole_query else f"the window {self._window}"
        self._name = piece.file.name if piece.file else of_query
        self._before = before
        sets: dict[tuple[_Relation, tuple[str, ...]], list[tuple[AppendedRows, bytes]]] = {}
        for origin in self._before:
            if (hashes := origin.hashes()) is None:
                raise StaleReadError(
                    f"what the run {origin.load.run_id} appended from {self._name} is no longer known."
                )
            if hashes:
                sets.setdefault((self._relation(table, origin), origin.appended.columns), []).append((origin, hashes))
        self._sets = []
        for (relation, _), parts in sorted(sets.items(), reverse=True):
            counted = _series(b"".join(hashes for _, hashes in parts)).sort().rle().struct.unnest()
            self._sets.append(_AddedHashes(parts[-1][0], relation, counted["value"], counted["len"]))

    def _relation(self, table: Table, origin: AppendedRows) -> _Relation:
        if self._piece.file:
            return _Relation.INSIDE
        if not has_same_params(table, origin.load):
            return _Relation.OTHER_PARAMS
        return _Relation.INSIDE if self._window.holds(origin.window) else _Relation.OVERLAPPING

    def __bool__(self) -> bool:
        return bool(self._sets)

    def take(self, batch: Batch, is_out: pl.Series | None, edits: TableEdits) -> pl.Series:
        """Return the mask of the records that were added before."""
        chunk = batch.chunk()
        is_known = self._take(chunk.table, is_out)
        # The source may since have been given the very values with which someone corrected a row.
        for index, rows in as_before_corrections(chunk.table, ~is_known, edits) if edits else ():
            found = self._take(rows, is_known.gather(index))
            is_known |= mask_of(index.filter(found), batch.size)
        for at in (~is_known).arg_true().head(_NAMED_ROWS + 1 - len(self._unknown)):
            self._unknown.append(self._place(batch, at))
        self._read += batch.size
        return is_known

    def _place(self, batch: Batch, at: int) -> str:
        """Name a record by its key, unless that is masked, and otherwise by its position."""
        chunk, table = batch.chunk(), self._table
        if table.load.key:
            record = Batch.start(Chunk(chunk.table.slice(at, 1), chunk.reading))
            (key,) = table.steps.fields_of(record, table.load.key).to_python()
            if None not in key.values() and key == mask_record(key, table.lineage.exposure(), "load"):
                return " and ".join(f"{name} {value}" for name, value in key.items())
        return f"row {self._read + at + 1:,}" if chunk.lines is None else f"line {chunk.lines[at]:,}"

    def _take(self, rows: Rows, is_out: pl.Series | None) -> pl.Series:
        is_known = repeat(False, len(rows))
        for added_set in self._sets:
            hashes = _series(_row_hashes(rows.select(added_set.origin.appended.columns)))
            is_known |= (found := added_set.take(choose(~is_known if is_out is None else ~(is_known | is_out), hashes)))
            if added_set.relation is _Relation.OTHER_PARAMS and found.any():
                raise RowgateError(
                    f"these param values bring rows that the run {added_set.origin.load.run_id} has appended for "
                    f"{self._name} with others. Use its values, or values that bring other rows."
                )
        return is_known

    def check_new_rows(self, count: int) -> None:
        """Raise if a row that looks new could be a changed one. Only reading the whole earlier window could tell."""
        for added_set in self._sets if count else ():
            if added_set.relation is _Relation.OVERLAPPING:
                origin = added_set.origin
                raise RowgateError(
                    f"{self._name} overlaps {origin.window}, which the run {origin.load.run_id} appended, "
                    "and has rows that may be new or changed. Run a window that holds all of that one."
                )

    def finish(self) -> bool:
        """Raise if rows that were added have changed or gone. Return True if a query brought none of them at all."""
        sets = [added_set for added_set in self._sets if added_set.relation is _Relation.INSIDE]
        if not (gone := sum(int(added_set.left.sum()) for added_set in sets)):
            return False
        if self._is_whole_query and not any(added_set.taken for added_set in sets):
            return True
        if later := next((one.load for one in self._before if one.load.read_at > self._started), None):
            raise StaleReadError(f"the run {later.run_id} has appended {self._name}, which it read later.")
        run = next(added_set for added_set in sets if added_set.left.sum()).origin.load.run_id
        raise RowgateError(
            f"{self._name}: {gone:,} of the rows that were appended before "
            f"{'has' if gone == 1 else 'have'} since changed or been deleted, and an append can only add rows. "
            f"The run {run} appended {'it' if gone == 1 else 'some of them'}. "
            f"{self._suspects()} {_way_out(self._table)}"
        )

    def _suspects(self) -> str:
        if not self._unknown:
            return "The source has no new or changed row."
        more = " and more" if len(self._unknown) > _NAMED_ROWS else ""
        return f"New or changed: {', '.join(self._unknown[:_NAMED_ROWS])}{more}."


def _way_out(table: Table) -> str:
    if table.statement:
        return "To update rows instead, make load.query an upsert that sets its columns."
    return f"To update rows instead, remove `mode: append`{'' if table.load.key else ' and give load a `key`'}."


def _row_hashes(rows: Rows) -> bytes:
    """These are stored, so they must never change. Column order does not matter, and null equals no column."""
    parts = [join(f"\x1e{name}\x1f", canonical(rows.columns[name])) for name in sorted(rows.columns)]
    texts = join(repeat("", len(rows)), *parts, skip_nulls=True)
    return b"".join(map(xxhash.xxh3_64_digest, texts.cast(pl.Binary).to_list()))


def _series(hashes: bytes) -> pl.Series:
    import pyarrow as pa

    return pl.Series(pa.Array.from_buffers(pa.uint64(), len(hashes) // HASH_BYTES, [None, pa.py_buffer(hashes)]))
