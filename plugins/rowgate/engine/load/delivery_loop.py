"""One table's batches on their way into the load, delivery by delivery. Each is accounted for, and each is judged."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple

from rowgate.data import Batch, Counts
from rowgate.engine.load.append_filter import Appending
from rowgate.engine.load.ledger_record import RecordDraft
from rowgate.engine.load.repeated_keys import LaterKeys, RepeatedKeys
from rowgate.engine.load.thresholds import Thresholds
from rowgate.engine.modes.base import Delivery, Mode
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Piece, TablePlan
from rowgate.engine.ranges.window import Window
from rowgate.engine.rejects.run_quarantine import TableQuarantine
from rowgate.engine.run import key_scan
from rowgate.engine.run.run import Run
from rowgate.engine.run.threads import behind
from rowgate.engine.steps.stream import ByPiece, Step, Stream
from rowgate.errors import RowgateError

Log = Callable[[Batch], None]


class Destination(NamedTuple):
    """What a load that writes has, and a dry run or a run that is bound to fail has not."""

    mode: Mode
    earlier: LoadHistory


def is_cut_by_cursor(table: Table, plan: TablePlan) -> bool:
    """Whether the run reads only the rows in some range of the cursor."""
    return bool(table.source.cursor and (plan.cursor_from or plan.kind == "window"))


class Intake:
    quarantine: TableQuarantine

    def __init__(self, run: Run, table: Table, stream: Stream, draft: RecordDraft) -> None:
        self._run, self._table, self._plan, self._draft = run, table, run.plan.tables[table.name], draft
        self.stream = stream
        # Many tables are staged, and each holds its batches in memory only once its turn has come.
        first = None if table.config.pipeline.has_many_tables else self._batches.peek()
        self.columns = stream.columns or {name: one.type for name, one in (first.rows.columns if first else {}).items()}
        self.appending: Appending | None = None
        self.counts, self.distinct_keys = Counts(), 0
        self.objection: RowgateError | None = None  # why the run must not commit
        self.has_followed_deletes = self._replaces_groups = False
        self._last_read_again = max((one.delivery for one in self._plan.pieces if one.is_read_again), default=0)

    def take(self, write: Step, log: Log, into: Destination | None = None) -> None:
        if into is None:
            for numbers in self._deliveries:
                self._take_delivery(numbers, write, log)
            return
        mode, ahead = into.mode, ByPiece(self.again()) if into.mode.looks_ahead else None
        later = LaterKeys(self._table, self._plan, self.stream) if mode.may_fill_gaps else None
        self._replaces_groups = bool(self._table.load.by and mode.removes_rows)
        for numbers in self._deliveries:
            is_protected = later.protected(numbers) if later else None
            delivery = Delivery(ahead.of(numbers) if ahead else (), is_protected, self._note)
            self._begin(into, self._pieces(numbers), delivery)
            self._take_delivery(numbers, lambda batch: write(mode.see(batch)), log, mode.end)

    def again(self) -> Iterator[Batch]:
        """A look ahead at the batches. A stream that can be taken only once is staged for it."""
        if self.stream.counts is None:
            self.stream = self._run.staged(self._table, Stream(self._batches.rest, self.stream.reached))
            del self._batches
        return map(self.with_all_columns, self.stream.batches())

    def account(self, batch: Batch, takers: Sequence[Log]) -> None:
        """Once the load is done with the batch."""
        for take in takers:
            take(batch)
        self.quarantine.note(batch, replaces_groups=self._replaces_groups)
        self.counts += Counts.of(batch)
        self._run.show(self._table, self.counts)

    def with_all_columns(self, batch: Batch) -> Batch:
        """A field that these records lack is null. A column that their file's header lacks is left alone."""
        if self._table.has_header(batch.reading.file):
            return batch
        return replace(batch, rows=batch.rows.select(self.columns))

    @cached_property
    def _batches(self) -> ByPiece:
        return ByPiece(self.stream.batches())

    @cached_property
    def _deliveries(self) -> list[list[int]]:
        """The numbers of each one's pieces. A file source that has no file at all makes one empty delivery."""
        pieces = self._plan.pieces
        deliveries = [list(some) for _, some in groupby(range(len(pieces)), lambda n: pieces[n].delivery)]
        return deliveries or [[]] * bool(self._table.source.file and not self._plan.has_files)

    def _pieces(self, numbers: Sequence[int]) -> list[Piece]:
        return [self._plan.pieces[number] for number in numbers]

    def _begin(self, into: Destination, pieces: Sequence[Piece], delivery: Delivery) -> None:
        is_outdated = any(piece.is_overtaken or piece.delivery < self._last_read_again for piece in pieces)
        replaced = into.mode.begin(self._as_complete(into, pieces, delivery)._replace(is_outdated=is_outdated))
        if replaced and (new := next((piece.file for piece in pieces if piece.may_be_a_part), None)):
            raise RowgateError(
                f"{new.name} is a new file, and has groups ({', '.join(self._table.load.by)}) that an earlier file "
                "filled. If it replaces them, state `files: deliveries` in source. If it adds to them, `files: parts`."
            )
        self._draft.add_files(pieces, into.mode)

    def _as_complete(self, into: Destination, pieces: Sequence[Piece], delivery: Delivery) -> Delivery:
        """With what `deletes` must know: whether it says which rows are gone, and under a cursor the source's keys."""
        table, plan = self._table, self._plan
        if table.load.deletes and (plan.is_partial or not pieces or into.earlier.is_overtaken(plan)):
            return delivery._replace(is_complete=False)
        self.has_followed_deletes = bool(table.load.deletes or (table.load.key and into.mode.replaces_table))
        if not key_scan.are_needed(table, plan):
            return delivery
        for keys in () if table.load.by else key_scan.staged_keys(table, self._run.folder):
            self.quarantine.tracker.note_source_keys(keys)
        return delivery._replace(keys=key_scan.staged_keys(table, self._run.folder))

    def _take_delivery(
        self, numbers: Sequence[int], write: Step, log: Log, end: Callable[[], None] = lambda: None
    ) -> None:
        name, repeats_before = self._name_of(self._pieces(numbers)), self._repeats
        gate = Thresholds(self._table, self._plan, name)
        with RepeatedKeys(self._table.load, name) as keys:
            with behind(partial(self.account, takers=(log, keys.note, gate.add))) as account:
                for batch in (batch for number in numbers for batch in self._written(number, write)):
                    account(batch)
                end()
            self.distinct_keys += gate.counts.loaded - keys.report(self._note)
        gate.present = self._repeats - repeats_before
        self.objection = self.objection or gate.objection()
        if numbers and (self._plan.kind == "full" or not is_cut_by_cursor(self._table, self._plan)):
            self._draft.add(whole_rows=gate.counts.read)

    def _written(self, number: int, write: Step) -> Iterator[Batch]:
        batches = map(self.with_all_columns, self._batches.of([number]))
        if self.appending and not self._plan.references:
            return self.appending.piece(number, batches, write, self.quarantine.surely_out)
        return map(write, batches)

    @property
    def _repeats(self) -> int:
        """The rows so far that an append has passed over, since the table has them."""
        return self.appending.repeats if self.appending else 0

    def _name_of(self, pieces: Sequence[Piece]) -> str:
        if len(pieces) == 1 and pieces[0].file and not self._table.reads_one_path:
            return pieces[0].file.name
        if len(self._deliveries) > 1:
            return pieces[0].file.name if pieces[0].file else f"the window {Window.parse(*pieces[0].window)}"
        return ""

    def _note(self, text: str) -> None:
        self._run.notes.append(self._table.named(text))
