"""Taking one table's batches into the load, delivery by delivery, and counting what became of their rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from msgspec.structs import replace

from rowgate.data import Batch, Counts
from rowgate.databases.ledger import FileMark
from rowgate.engine.load.append_filter import AppendFilter
from rowgate.engine.load.job import Log, TableJob
from rowgate.engine.load.repeated_keys import LaterKeys, RepeatedKeys
from rowgate.engine.load.thresholds import Thresholds
from rowgate.engine.modes.base import Delivery, DeliveryWriter, TableWriter
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Piece
from rowgate.engine.planning.row_origin import file_in, window_in
from rowgate.engine.ranges.window import Window
from rowgate.engine.rejects.run_quarantine import TableOutcome
from rowgate.engine.rejects.table_quarantine import LookUp, TableQuarantine
from rowgate.engine.run.key_scan import KeyScan
from rowgate.engine.run.step_keys import check_step_keys
from rowgate.engine.run.threads import behind
from rowgate.engine.steps.stream import ByPiece, Step
from rowgate.errors import RowgateError
from rowgate.quarantine.storage.identity import OLD_WORKBOOK

Guard = Callable[[Step], Step]  # wraps a write, so that it rejects the rows whose parents are missing


class Delivered(NamedTuple):
    files: tuple[FileMark, ...]  # that were read, each with its groups
    whole_rows: int | None  # how many rows the last delivery had, unless a cursor left some out
    has_looked_for_deletes: bool
    has_plain_keys: bool | None


class DeliveryLoop:
    def __init__(self, job: TableJob, quarantine: TableQuarantine, log: Log, appends: AppendFilter | None) -> None:
        self._job, self._table, self._plan = job, job.table, job.plan
        self._quarantine, self._log, self._appends = quarantine, log, appends
        self.distinct_keys = 0  # among the rows that were loaded
        pieces = job.plan.pieces
        # The numbers of each delivery's pieces. A pattern that matches no file makes one delivery, which has none.
        self._deliveries = [list(some) for _, some in groupby(range(len(pieces)), lambda n: pieces[n].delivery)]
        if not pieces and job.table.source.file and not job.plan.has_files:
            self._deliveries = [[]]

    def pass_through(self, step: Step) -> None:
        """Account for every batch as a load would, but write nothing."""
        for numbers in self._deliveries:
            self._take(numbers, DeliveryWriter(step))

    def write(self, writer: TableWriter, guard: Guard, history: LoadHistory) -> Delivered:
        job, policy = self._job, self._job.extent.policy
        step_keys = check_step_keys(job.run, job.table, job.batches.look_ahead, self._quarantine.last_load)
        ahead = ByPiece(job.batches.look_ahead()) if writer.looks_ahead else None
        later = LaterKeys(job.table, job.plan, job.batches.stream) if policy.can_fill_gaps else None
        # Once a run that read the source later has loaded, these rows cannot say what is gone.
        shows_deletes = policy.replaces or (job.extent.shows_deletes and not history.is_overtaken(job.plan))
        scan = self._key_scan() if shows_deletes else None
        if shows_deletes and step_keys.obstacle:
            job.note(step_keys.obstacle)
            shows_deletes = False
        last_read_again = max((piece.delivery for piece in job.plan.pieces if piece.is_read_again), default=0)
        files, whole_rows = list[FileMark](), None
        for numbers in self._deliveries:
            pieces = self._pieces(numbers)
            delivery = Delivery(
                batches=ahead.of(numbers) if ahead else (),
                note=job.note,
                shows_deletes=shows_deletes,
                source_keys=None if scan is None else scan.all_keys(),
                is_outdated=any(piece.is_overtaken or piece.delivery < last_read_again for piece in pieces),
                is_protected=later.protected(numbers) if later else None,
            )
            begun = writer.begin(delivery)
            if begun.removed:
                self._check_stands_alone(pieces)
            files += (replace(piece.file, groups=begun.groups) for piece in pieces if piece.file)
            read = self._take(numbers, begun._replace(write=guard(begun.write))).read
            whole_rows = read if numbers and job.extent.cursor_range is None else whole_rows
        looks_for_deletes = policy.follows_deletes or (policy.replaces_table and bool(job.table.load.key))
        has_looked = bool(self._deliveries) and shows_deletes and looks_for_deletes
        return Delivered(tuple(files), whole_rows, has_looked, step_keys.are_plain)

    def retry_open_rows(self, look_up: LookUp, write: Callable[[Batch, Mapping[str, Any]], Batch]) -> TableOutcome:
        """After the last delivery. `write` takes the rows, and the params and the window that they were read with."""
        job = self._job

        def write_retried(batch: Batch, table: Table, place: str) -> Batch:
            values = job.plan.values(Piece(window=window_in(place))) | dict(table.params)
            batch = write(job.batches.with_all_fields(batch), values)
            if self._appends and place != OLD_WORKBOOK:
                self._appends.add_recovered(batch, table, file_in(place), window_in(place))
            return batch

        outcome = self._quarantine.finish(look_up, write_retried)
        job.counts += outcome.counts
        self.distinct_keys += outcome.counts.loaded
        for note in outcome.notes:
            job.note(note)
        return outcome

    def account(self, batch: Batch, *also: Log) -> None:
        """Call this once the load is done with a batch."""
        for take in (self._log, *also, self._quarantine.note):
            take(batch)
        self._job.counts += Counts.of(batch)
        self._job.run.show_progress(self._table, self._job.counts)

    def _take(self, numbers: Sequence[int], writer: DeliveryWriter) -> Counts:
        """Write one delivery, and judge it. Another thread accounts for each batch while the next is written."""
        job, name, skipped_before = self._job, self._name_of(self._pieces(numbers)), self._already_appended
        thresholds = Thresholds(job, name)
        judge = partial(thresholds.add, already_open=self._quarantine.already_open)
        with RepeatedKeys(job.table.load, name) as keys:
            with behind(lambda batch: self.account(batch, keys.note, judge)) as account:
                for batch in (batch for number in numbers for batch in self._written(number, writer)):
                    account(batch)
                writer.end()
            self.distinct_keys += thresholds.counts.loaded - keys.report(job.note)
        job.objection = job.objection or thresholds.objection(self._already_appended - skipped_before)
        return thresholds.counts

    def _written(self, number: int, writer: DeliveryWriter) -> Iterator[Batch]:
        def write(batch: Batch) -> Batch:
            writer.note_keys(batch)
            return writer.write(batch)

        batches = self._job.batches.of_piece(number)
        if self._appends and not self._plan.references:
            return self._appends.write_piece(number, batches, write, self._quarantine.surely_out)
        return map(write, batches)

    def _key_scan(self) -> KeyScan | None:
        """If the run has one, it also tells the quarantine which of its rows the source still has."""
        if not self._job.extent.needs_key_scan:
            return None
        scan = KeyScan(self._table, self._job.run.folder)
        for keys in scan.all_keys() if self._table.policy.follows_all_deletes else ():
            self._quarantine.note_source_keys(keys)
        return scan

    def _check_stands_alone(self, pieces: Sequence[Piece]) -> None:
        """For a delivery that has replaced stored rows. Raise if it may have been meant to add to them."""
        if new := next((piece.file for piece in pieces if piece.may_be_a_part), None):
            raise RowgateError(
                f"{new.name} is a new file, and has groups ({', '.join(self._table.load.by)}) that an earlier file "
                "filled. If it replaces them, state `files: deliveries` in source. If it adds to them, `files: parts`."
            )

    @property
    def _already_appended(self) -> int:
        return self._appends.skipped if self._appends else 0

    def _pieces(self, numbers: Sequence[int]) -> list[Piece]:
        return [self._plan.pieces[number] for number in numbers]

    def _name_of(self, pieces: Sequence[Piece]) -> str:
        """How a note or an error names a delivery. Empty where there can be no other."""
        if len(pieces) == 1 and pieces[0].file and not self._table.reads_one_path:
            return pieces[0].file.name
        if len(self._deliveries) > 1:
            return pieces[0].file.name if pieces[0].file else f"the window {Window.parse(*pieces[0].window)}"
        return ""
