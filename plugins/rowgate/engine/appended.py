"""What an append remembers: a hash of each source row that it added, so that reading again adds only the others.

The hashes are in `<staging>/<pipeline>/appended/`, eight bytes for each row. The ledger says what each stretch is.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

import xxhash
from msgspec import structs

from rowgate import storage
from rowgate.data import Batch, Rows
from rowgate.data.digits import canonical
from rowgate.data.series import choose, join, repeat
from rowgate.data.times import utc_text
from rowgate.databases import Statement
from rowgate.databases.ledger import Appended, Record
from rowgate.engine.chain import Step
from rowgate.engine.deliveries import marks_of
from rowgate.engine.digests import digest, has_same_params, origin_of, params_of
from rowgate.engine.earlier import EarlierLoads, covered_by
from rowgate.engine.plan import Piece, Plan, TablePlan
from rowgate.engine.table import Table
from rowgate.engine.window import Window
from rowgate.errors import RowgateError, StaleReadError
from rowgate.lazy import pl
from rowgate.staging import RunFolder

_HASH_BYTES = 8
_RECOVERS = "details LIKE '%\"recovered\"%'"  # such a load may have added rows of any file or window
_WAY_OUT = "Give load a `key`, or use `mode: replace` with `by`, which handle rows that change."


class Memory(NamedTuple):
    """What one earlier load added from one file or window."""

    load: Record
    appended: Appended

    @property
    def window(self) -> Window:
        return Window.parse(*self.appended.window)

    def hashes(self) -> bytes | None:
        """None if they are lost, or were never kept."""
        path, (start, rows) = (
            _path(self.load.pipeline, self.load.read_id, self.load.target),
            (self.appended.start, self.appended.rows),
        )
        if not rows:
            return None if rows is None else b""
        with storage.explained(path), suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(start * _HASH_BYTES)
            content = file.read(rows * _HASH_BYTES)
            return content if zlib.crc32(content) == self.appended.checksum else None
        return None


def memories(table: Table, earlier: EarlierLoads, plan: TablePlan, pieces: Sequence[Piece]) -> list[list[Memory]]:
    """For each piece, what has been added from its file, or from any window that overlaps it."""
    if table.source.file:
        of_files = [
            one for load in earlier.find(f"(details LIKE '%\"files\"%' OR {_RECOVERS})") for one in _of_load(load)
        ]
        by_unit = {unit: list(some) for unit, some in groupby(sorted(of_files, key=_unit), _unit)}
        return [_since_last_start(by_unit.get(piece.file.unit if piece.file else "", []), None) for piece in pieces]
    start, end = plan.window
    condition = f"(window_end IS NULL OR window_start < ? AND window_end > ? OR {_RECOVERS})"
    overlaps = (condition, end, start) if start and end else ()
    origin, loads = origin_of(table), earlier.find(*overlaps)
    loads = [
        load
        for load in loads
        if (load.kind != "resend" or load.details.appended) and (load.details.origin == origin or earlier.is_own(load))
    ]
    found = [one for load in loads for one in _of_load(load) if not one.appended.unit]
    windows = (Window.parse(*piece.window) for piece in pieces)
    return [_since_last_start([one for one in found if one.window.overlaps(own)], own) for own in windows]


def is_usable(table: Table, memory: Memory) -> bool:
    return not empties_first(table) and memory.hashes() is not None


def empties_first(table: Table) -> bool:
    """Whether `before` may take out rows that an earlier run added, so that no memory of them can be trusted."""
    words = {token.keyword for token in Statement(table.load.before or "", "sqlite").tokens}
    return bool(words & {"DELETE", "TRUNCATE", "DROP"})


def unchecked_note(what: str, memory: Memory) -> str:
    return (
        f"The run {memory.load.run_id} has appended {what}, and rowgate has no record of which rows those were. "
        "So that none doubles, it was not read again: late or mended rows of it were not checked."
    )


class Appending(ExitStack):
    """One table's load. Closing it makes the new hashes durable, unless anything was raised."""

    def __init__(
        self, table: Table, run: Plan, plan: TablePlan, earlier: EarlierLoads, folder: RunFolder | None
    ) -> None:
        """With no folder, as in a dry run, nothing is kept."""
        super().__init__()
        self._table, self._run, self._plan = table, run, plan
        self._path = folder and _path(table.loader, folder.read_id, earlier.ledger.name)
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
                batch = _skipping(batch, is_known)
            batch = write(batch)
            known.check_new_rows(len(batch.rows))
            names, hashes = self._hashes(batch, source)
            columns, rows, checksum = columns | set(names), rows + len(batch.rows), zlib.crc32(hashes, checksum)
            self._keep(hashes)
            yield batch
        starts_over = known.finish() or self._run.again
        if rows or starts_over:
            start, unit = sum(entry.rows or 0 for entry in self.entries), piece.file.unit if piece.file else ""
            self.entries.append(
                Appended(unit, piece.window, rows, start, checksum, tuple(sorted(columns)), starts_over)
            )

    def add_recovered(self, batch: Batch, table: Table, unit: str, window: tuple[str | None, str | None]) -> None:
        """Rows out of quarantine count as added from where they were read, with `table`'s params."""
        if rows := len(batch.rows):
            names, hashes = self._hashes(batch, batch.chunk().table)
            start = sum(entry.rows or 0 for entry in self.entries)
            entry = Appended(
                unit, window, rows, start, zlib.crc32(hashes), tuple(sorted(names)), False, params_of(table)
            )
            self.entries.append(entry)
            self._keep(hashes)

    def _hashes(self, batch: Batch, source: Rows) -> tuple[list[str], bytes]:
        """Of the source's columns that the config reads, in the rows that were added."""
        lineage = self._table.lineage
        named = lineage.columns(optional=False) + lineage.columns(optional=True)
        added = source.select(name for name in source.columns if lineage.passes_source_columns or name in named)
        return list(added.columns), row_hashes(added if len(batch.rows) == len(source) else added.take(batch.index))

    def _keep(self, hashes: bytes) -> None:
        if self._path and hashes:
            if self._file is None:
                storage.make_private_folder(self._path.parent)
                self._file = self.enter_context(storage.publishing(self._path))
            self._file.write(hashes)


@dataclass
class _Pile:
    """Rows that were added, less those that have come again."""

    memory: Memory  # one of those that it was made from
    role: str  # "whole" lies inside the piece, "overlapping" only in part, and "other" has other param values
    hashes: pl.Series  # distinct, in order
    left: pl.Series
    taken: int = field(default=0)

    def take(self, hashes: pl.Series) -> pl.Series:
        """The mask of those that are here. Equal rows are counted, so that one row does not stand for two."""
        at = self.hashes.search_sorted(hashes.fill_null(0)).clip(upper_bound=len(self.hashes) - 1)
        at = choose(self.hashes.gather(at) == hashes, at)
        turn = at.to_frame("at").select(pl.int_range(pl.len()).over("at")).to_series()
        found = (turn < self.left.gather(at)).fill_null(False)
        places, counts = at.filter(found).alias("at").value_counts()
        self.left, self.taken = (
            self.left.scatter(places, self.left.gather(places) - counts),
            self.taken + int(found.sum()),
        )
        return found


class _Known:
    """The rows of one piece that earlier loads have added."""

    def __init__(self, table: Table, piece: Piece, memories: Sequence[Memory], started: str) -> None:
        self._piece, self._window, self._started = piece, Window.parse(*piece.window), started
        self._is_whole_query = not (piece.file or any(piece.window))
        self._name = (
            piece.file.name if piece.file else "the query" if self._is_whole_query else f"the window {self._window}"
        )
        self._memories = [] if self._is_whole_query and (empties_first(table) or table.steps.volatile) else memories
        piles: dict[tuple[str, tuple[str, ...]], list[tuple[Memory, bytes]]] = {}
        for memory in self._memories:
            if (hashes := memory.hashes()) is None:
                raise StaleReadError(
                    f"what the run {memory.load.run_id} appended from {self._name} is no longer known."
                )
            is_inside = piece.file is not None or self._window.holds(memory.window)
            role = (
                "other"
                if not (piece.file or has_same_params(table, memory.load))
                else "whole"
                if is_inside
                else "overlapping"
            )
            if hashes:
                piles.setdefault((role, memory.appended.columns), []).append((memory, hashes))
        self._piles = []
        for (role, _), parts in sorted(piles.items(), reverse=True):
            hashes_, counts = (
                _series(b"".join(hashes for _, hashes in parts)).sort().rle().struct.unnest()[["value", "len"]]
            )
            self._piles.append(_Pile(parts[-1][0], role, hashes_, counts))

    def __bool__(self) -> bool:
        return bool(self._piles)

    def take(self, rows: Rows, is_out: pl.Series | None) -> pl.Series:
        is_known = repeat(False, len(rows))
        for pile in self._piles:
            hashes = _series(row_hashes(rows.select(pile.memory.appended.columns)))
            is_known |= (found := pile.take(choose(~is_known if is_out is None else ~(is_known | is_out), hashes)))
            if pile.role == "other" and found.any():
                raise RowgateError(
                    f"these param values bring rows that the run {pile.memory.load.run_id} has appended for "
                    f"{self._name} with others. Use its values, or values that bring other rows."
                )
        return is_known

    def check_new_rows(self, count: int) -> None:
        """A row that looks new may be a changed one, which only the whole of the earlier window could show."""
        for pile in self._piles if count else ():
            if pile.role == "overlapping":
                raise RowgateError(
                    f"{self._name} overlaps {pile.memory.window}, which the run {pile.memory.load.run_id} appended, "
                    "and has rows that may be new or changed. Run a window that holds all of that one."
                )

    def finish(self) -> bool:
        """Raises if rows that were added have not come again. A query may also bring none of them, and start over."""
        piles = [pile for pile in self._piles if pile.role == "whole"]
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


def row_hashes(rows: Rows) -> bytes:
    """The same in every release, whatever the order of the columns. A null counts as a column that is not there."""
    parts = [join(f"\x1e{name}\x1f", canonical(rows.columns[name])) for name in sorted(rows.columns)]
    texts = join(repeat("", len(rows)), *parts, skip_nulls=True)
    return b"".join(map(xxhash.xxh3_64_digest, texts.cast(pl.Binary).to_list()))


def _series(hashes: bytes) -> pl.Series:
    import pyarrow as pa

    return pl.Series(pa.Array.from_buffers(pa.uint64(), len(hashes) // _HASH_BYTES, [None, pa.py_buffer(hashes)]))


def _skipping(batch: Batch, is_known: pl.Series) -> Batch:
    """A row that is in the table is skipped, even if the rules would now reject it."""
    batch = batch.skip(is_known.gather(batch.index))
    if batch.failures is None:
        return batch
    stands = ~is_known.gather(batch.failures["index"])
    forgiven = batch.failures["index"].filter(~stands).n_unique()
    return replace(
        batch, failures=batch.failures.filter(stands) if stands.any() else None, skipped=batch.skipped + forgiven
    )


def _of_load(load: Record) -> list[Memory]:
    if load.details.appended or not load.rows_loaded:
        return [Memory(_as_read(load, appended), appended) for appended in load.details.appended]
    # Format 1, or a load in another mode, which kept no hashes.
    if load.details.files:
        return [Memory(load, Appended(mark.unit)) for mark in marks_of(load)]
    return [Memory(load, Appended(window=(None, None) if load.kind == "plain" else covered_by(load).texts))]


def _as_read(load: Record, appended: Appended) -> Record:
    if appended.params is None:
        return load
    return structs.replace(load, details=structs.replace(load.details, params=appended.params))


def _since_last_start(found: Sequence[Memory], window: Window | None) -> list[Memory]:
    kept: list[Memory] = []
    for memory in found:
        if memory.appended.starts_over:
            kept = [
                one
                for one in kept
                if window and not (memory.window.holds(one.window) and one.load.scope == memory.load.scope)
            ]
        kept.append(memory)
    return kept


def _unit(memory: Memory) -> str:
    return memory.appended.unit


def _path(loader: str, read_id: str, table: str) -> Path:
    return (
        RunFolder(loader.partition("/")[0], read_id).path.parent.parent
        / "appended"
        / f"{read_id}-{digest(loader, table)}"
    )
