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
from rowgate.data import Batch, Rows
from rowgate.data.digits import canonical
from rowgate.data.series import choose, join, repeat
from rowgate.data.times import utc_text
from rowgate.databases.ledger import Appended
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.append_history import HASH_BYTES, AppendedRows, hashes_path, is_snapshot, memories
from rowgate.engine.planning.file_choice.base import marks_of
from rowgate.engine.planning.fingerprints import has_same_params, params_of
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Piece, Plan, TablePlan
from rowgate.engine.ranges.window import Window
from rowgate.engine.steps.stream import Step
from rowgate.errors import RowgateError, StaleReadError
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import skipping
from rowgate.staging import RunFolder

_WAY_OUT = "Give load a `key`, or use `mode: replace` with `by`, which handle rows that change."


class Appending(ExitStack):
    """One table's load. Closing it makes the new hashes durable, unless anything was raised."""

    def __init__(
        self, table: Table, run: Plan, plan: TablePlan, earlier: LoadHistory, folder: RunFolder | None
    ) -> None:
        """With no folder, as in a dry run, nothing is kept."""
        super().__init__()
        self._table, self._run, self._plan = table, run, plan
        self._path = folder and hashes_path(table.loader, folder.read_id, earlier.ledger.name)
        self._file: BinaryIO | None = None
        self._memories = memories(table, earlier, plan, plan.pieces)
        self.entries: list[Appended] = []
        self.repeats = 0  # the rows that were skipped for having been added before
        for load in earlier.ledger.since(plan.position):
            for theirs in marks_of(load):
                if any(mine.unit != theirs.unit and mine.name == theirs.name for mine in plan.files):
                    raise StaleReadError(f"the run {load.run_id} has appended {theirs.name} since this one began.")

    def piece(
        self, number: int, batches: Iterator[Batch], write: Step, surely_out: Callable[[Batch], pl.Series | None]
    ) -> Iterator[Batch]:
        """Writes the rows of one piece that have not been added before."""
        piece, table = self._plan.pieces[number], self._table
        known = _Known(table, piece, [] if self._run.again else self._memories[number], utc_text(self._run.started))
        columns, rows, checksum = set[str](), 0, 0
        for batch in batches:
            source = batch.chunk().table
            if known:
                is_known = known.take(source, surely_out(batch))
                self.repeats += int(is_known.sum())
                batch = skipping(batch, is_known)  # even a row that the rules would now reject
            batch = write(batch)
            known.check_new_rows(len(batch.rows))
            names, hashes = self._hashes(batch, source)
            columns, rows, checksum = columns | set(names), rows + len(batch.rows), zlib.crc32(hashes, checksum)
            self._keep(hashes)
            yield batch
        starts_over = known.finish() or self._run.again
        if rows or starts_over:
            unit, hashed = piece.file.unit if piece.file else "", tuple(sorted(columns))
            self.entries.append(Appended(unit, piece.window, rows, self._rows_kept, checksum, hashed, starts_over))

    def add_recovered(self, batch: Batch, table: Table, unit: str, window: tuple[str | None, str | None]) -> None:
        """Rows out of quarantine count as added from where they were read, with `table`'s params."""
        if rows := len(batch.rows):
            names, hashes = self._hashes(batch, batch.chunk().table)
            columns, params = tuple(sorted(names)), params_of(table)
            self.entries.append(
                Appended(unit, window, rows, self._rows_kept, zlib.crc32(hashes), columns, params=params)
            )
            self._keep(hashes)

    @property
    def _rows_kept(self) -> int:
        return sum(entry.rows or 0 for entry in self.entries)

    def _hashes(self, batch: Batch, source: Rows) -> tuple[list[str], bytes]:
        """Of the source's columns that the config reads, in the rows that were added."""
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


class _Fit(IntEnum):
    """How rows that were added stand to the piece in hand. The closest fit has the first claim on a row."""

    OTHER_PARAMS = 0
    OVERLAPPING = 1
    INSIDE = 2


@dataclass
class _Pile:
    """Rows that were added, less those that have come again."""

    memory: AppendedRows  # one of those that it was made from
    fit: _Fit
    hashes: pl.Series  # distinct, in order
    left: pl.Series
    taken: int = 0

    def take(self, hashes: pl.Series) -> pl.Series:
        """The mask of those that are here. Equal rows are counted, so that one row does not stand for two."""
        at = self.hashes.search_sorted(hashes.fill_null(0)).clip(upper_bound=len(self.hashes) - 1)
        at = choose(self.hashes.gather(at) == hashes, at)
        turn = at.to_frame("at").select(pl.int_range(pl.len()).over("at")).to_series()
        found = (turn < self.left.gather(at)).fill_null(False)
        places, counts = at.filter(found).alias("at").value_counts()
        self.left = self.left.scatter(places, self.left.gather(places) - counts)
        self.taken += int(found.sum())
        return found


class _Known:
    """The rows of one piece that earlier loads have added."""

    def __init__(self, table: Table, piece: Piece, memories: Sequence[AppendedRows], started: str) -> None:
        self._piece, self._window, self._started = piece, Window.parse(*piece.window), started
        self._is_whole_query = not (piece.file or any(piece.window))
        of_query = "the query" if self._is_whole_query else f"the window {self._window}"
        self._name = piece.file.name if piece.file else of_query
        self._memories = [] if self._is_whole_query and is_snapshot(table) else memories
        piles: dict[tuple[_Fit, tuple[str, ...]], list[tuple[AppendedRows, bytes]]] = {}
        for memory in self._memories:
            if (hashes := memory.hashes()) is None:
                raise StaleReadError(
                    f"what the run {memory.load.run_id} appended from {self._name} is no longer known."
                )
            if hashes:
                piles.setdefault((self._fit(table, memory), memory.appended.columns), []).append((memory, hashes))
        self._piles = []
        for (fit, _), parts in sorted(piles.items(), reverse=True):
            counted = _series(b"".join(hashes for _, hashes in parts)).sort().rle().struct.unnest()
            self._piles.append(_Pile(parts[-1][0], fit, counted["value"], counted["len"]))

    def _fit(self, table: Table, memory: AppendedRows) -> _Fit:
        if self._piece.file:
            return _Fit.INSIDE
        if not has_same_params(table, memory.load):
            return _Fit.OTHER_PARAMS
        return _Fit.INSIDE if self._window.holds(memory.window) else _Fit.OVERLAPPING

    def __bool__(self) -> bool:
        return bool(self._piles)

    def take(self, rows: Rows, is_out: pl.Series | None) -> pl.Series:
        is_known = repeat(False, len(rows))
        for pile in self._piles:
            hashes = _series(_row_hashes(rows.select(pile.memory.appended.columns)))
            is_known |= (found := pile.take(choose(~is_known if is_out is None else ~(is_known | is_out), hashes)))
            if pile.fit is _Fit.OTHER_PARAMS and found.any():
                raise RowgateError(
                    f"these param values bring rows that the run {pile.memory.load.run_id} has appended for "
                    f"{self._name} with others. Use its values, or values that bring other rows."
                )
        return is_known

    def check_new_rows(self, count: int) -> None:
        """A row that looks new may be a changed one, which only the whole of the earlier window could show."""
        for pile in self._piles if count else ():
            if pile.fit is _Fit.OVERLAPPING:
                raise RowgateError(
                    f"{self._name} overlaps {pile.memory.window}, which the run {pile.memory.load.run_id} appended, "
                    "and has rows that may be new or changed. Run a window that holds all of that one."
                )

    def finish(self) -> bool:
        """Raises if rows that were added have not come again. A query may also bring none of them, and start over."""
        piles = [pile for pile in self._piles if pile.fit is _Fit.INSIDE]
        if not (gone := sum(int(pile.left.sum()) for pile in piles)):
            return False
        if self._is_whole_query and not any(pile.taken for pile in piles):
            return True
        if later := next((one.load for one in self._memories if one.load.read_at > self._started), None):
            raise StaleReadError(f"the run {later.run_id} has appended {self._name}, which it read later.")
        run = next(pile for pile in piles if pile.left.sum()).memory.load.run_id
        raise RowgateError(
            f"{self._name}: {gone:,} of the rows that were appended, as by the run {run}, "
            f"{'has' if gone == 1 else 'have'} changed or gone since. An append cannot follow that. {_WAY_OUT}"
        )


def _row_hashes(rows: Rows) -> bytes:
    """The same in every release, whatever the order of the columns. A null counts as a column that is not there."""
    parts = [join(f"\x1e{name}\x1f", canonical(rows.columns[name])) for name in sorted(rows.columns)]
    texts = join(repeat("", len(rows)), *parts, skip_nulls=True)
    return b"".join(map(xxhash.xxh3_64_digest, texts.cast(pl.Binary).to_list()))


def _series(hashes: bytes) -> pl.Series:
    import pyarrow as pa

    return pl.Series(pa.Array.from_buffers(pa.uint64(), len(hashes) // HASH_BYTES, [None, pa.py_buffer(hashes)]))
