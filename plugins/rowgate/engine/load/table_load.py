"""One table's share of a load, in the order that it happens: open, prepare, start, write, conclude and record."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any

from rowgate.data import Batch, Chunk, Rows, Type
from rowgate.databases import Target, Transaction
from rowgate.databases.catalogue import Catalogue
from rowgate.databases.ledger import LoadRecord
from rowgate.engine.load.append_filter import Appending
from rowgate.engine.load.delivery_loop import Destination, Intake, Log, is_cut_by_cursor
from rowgate.engine.load.ledger_record import RecordDraft
from rowgate.engine.load.schema_drift import types_from_values
from rowgate.engine.load.thresholds import Thresholds
from rowgate.engine.modes.base import Mode
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.dropped_tables import follow_columns
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Piece
from rowgate.engine.rejects.row_origin import unit_in, window_in
from rowgate.engine.rejects.run_quarantine import TableQuarantine
from rowgate.engine.run.reader import behind_the_cursor
from rowgate.engine.run.run import Run
from rowgate.engine.steps.stream import Step, Stream
from rowgate.engine.stored.table import height
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.quarantine.storage.identity import OLD_WORKBOOK

Guard = Callable[[Step], Step]  # keeps from a write the rows whose parents are missing


class TableLoad:
    _target: Target
    _earlier: LoadHistory
    mode: Mode

    def __init__(self, run: Run, table: Table, stream: Stream) -> None:
        self._run, self.table, self.plan = run, table, run.plan.tables[table.name]
        self._draft = RecordDraft(run, table)
        self.intake = Intake(run, table, stream, self._draft)
        self.quarantine: TableQuarantine | None = None
        self._changes, self._rows_before = table.mode.no_changes, 0
        self._all_columns: dict[str, Type] = {}
        self._guard: Guard = lambda write: write

    @property
    def is_new(self) -> bool:
        """Whether the table was missing when the load began, or only made by one that was killed."""
        shape = self._earlier.ledger.shape
        return shape is None or (not self._earlier.last and Catalogue(self._target).is_left_empty(shape.name))

    @property
    def is_hopeless(self) -> bool:
        """Whether the earlier steps have already rejected too much, so that no lock need be taken."""
        counts = self.intake.stream.counts
        if counts is None or len(self.plan.pieces) != 1 or not self.table.mode.may_repeat:
            return False
        gate = Thresholds(self.table, self.plan)
        gate.counts = counts
        return gate.objection() is not None

    @property
    def goes_by_writer(self) -> bool:
        """Whether nothing but a writer touches the target: no SQL of the user's, and no reader that is still at it."""
        is_still_read = self.intake.stream.counts is None and self.table.reads_its_own_file
        return not (self.table.load.query or self.table.load.before or is_still_read)

    def open(self, target: Target) -> LoadHistory:
        self._target, self._earlier = target, LoadHistory(target, self.table, self._run.plan)
        return self._earlier

    def committed_record(self) -> LoadRecord | None:
        return self._earlier.of_reading(self._run.folder.read_id, self.plan)

    def is_needed(self) -> bool:
        """Under the lock: false if another run has loaded these rows. Raises if they are out of date."""
        if later := self._earlier.settle(self.plan):
            note = f"The run {later.run_id} read the source later and has loaded it, so this one had nothing to add."
            self._run.notes.append(self.table.named(note))
        return not later

    def prepare(self, transaction: Transaction) -> None:
        before, is_new = self.table.load.before, self.table.target_name and not self._earlier.ledger.shape
        # `before` may empty the table, which neither a few corrected rows nor a night with no new file should do.
        if before and (is_new or (self.intake.columns and self.plan.kind != "resend")):
            transaction.run_script(before)
        tried = self._open_quarantine(self._earlier).columns()
        columns = self.intake.columns = self.intake.columns or tried
        self._all_columns = {**columns, **tried, **columns}
        if self.table.found:
            self._follow_columns(transaction)
            self._all_columns |= types_from_values(self._untyped(), self.intake.stream.batches())
        self._draft.add(added_columns=tuple(self.fit(transaction)))

    def fit(self, transaction: Transaction) -> list[str]:
        """Gives the columns that it added. It is called again once a new table has its foreign keys."""
        self.mode = self._new_mode()
        return self.mode.prepare(transaction, self._all_columns)

    def start(self, transaction: Transaction, memories: ExitStack, guard: Guard) -> None:
        """An append's hashes are kept at the end of `memories`, unless anything was raised."""
        self.mode.start(transaction)
        self._guard, self._rows_before = guard, self.mode.stored_rows() if self._key_has_changed else 0
        memories.enter_context(self._remembering(is_kept=True))

    def screened(self) -> Iterator[Batch]:
        """A look ahead at the rows that the table will take."""
        return map(self.mode.screen, self.intake.again())

    def write(self, log: Log) -> None:
        self.intake.take(self._guard(self.mode.write), log, Destination(self.mode, self._earlier))

    def read_again(self, is_stale: Callable[[Rows], pl.Series], log: Log) -> None:
        """Those of the rows behind the cursor whose keys are stale."""
        table, admit = self.table, self._run.quarantine.admission(self.table)
        table.steps.new_delivery()
        for rows in behind_the_cursor(table, self.plan):
            if len(rows := rows.filter(is_stale(table.steps.fields_of(Batch.start(Chunk(rows)), table.load.key)))):
                batch = table.steps.map(table.steps.validate(admit(Chunk(rows))))
                self.intake.account(self._guard(self.mode.write)(batch), [log])

    def conclude(self) -> None:
        """Tries the rows in quarantine, and counts what has changed."""
        mode, key = self.mode, self.table.load.key
        assert self.quarantine
        if self.intake.has_followed_deletes:
            self.quarantine.hold(Rows({}, 0), "")
        for keys, child in mode.leaving.held if mode.leaving else ():
            rows = Rows(
                {name: keys[slot] for name in key for slot in keys if slot.name.lower() == name.lower()}, height(keys)
            )
            self.quarantine.hold(rows, f"The source no longer has this row, but rows of {child} still refer to it.")
        self._try_open_rows(mode, lambda batch, values: self._guard(lambda some: mode.write_tried(some, values))(batch))
        self._changes = mode.finish()
        self._draft.add_children(self._target, mode)
        # A version that follows another has found its key.
        inserted = (self._changes.inserted or 0) - (self._changes.updated or 0) * (self.table.load.mode == "history")
        if inserted > 0 and self._rows_before > self.intake.distinct_keys - inserted:
            self.intake.objection = RowgateError(
                f"the key ({', '.join(key)}) is now made in another way, and no longer finds the "
                f"rows of {self.table.target_name}, so they would double. Undo that change, or empty the table, "
                "or load it once with `mode: replace`."
            )

    def rehearse(self, log: Log) -> Mode:
        """As `write`, up to the point where the table would be touched."""
        mode = self._new_mode()
        self._open_quarantine(self._earlier)

        def screen_tried(batch: Batch, _: object) -> Batch:
            log(replace(batch := mode.screen(batch), failures=None))
            return batch

        with self._remembering(is_kept=False):
            self.intake.take(mode.screen, log)
            if not self.intake.objection:
                self._try_open_rows(mode, screen_tried)
        return mode

    def give_up(self, log: Log) -> None:
        """Goes through the rows of a run that is bound to fail, so that it can report the rejected ones."""
        self._open_quarantine(None)
        self.intake.take(lambda batch: batch, log)

    def record(self, *, is_kept: bool) -> LoadRecord:
        intake = self.intake
        self._draft.add(appended=tuple(intake.appending.entries) if intake.appending else ())
        counts = intake.counts + self._changes
        record = self._draft.finished(self._target, self._earlier, counts, intake.stream.reached())
        if is_kept:
            self._earlier.ledger.add(record)
        return record

    def _open_quarantine(self, earlier: LoadHistory | None) -> TableQuarantine:
        self.quarantine = self.intake.quarantine = TableQuarantine(self._run.quarantine, self.table, earlier)
        return self.quarantine

    def _untyped(self) -> list[str]:
        """The new columns that the target cannot declare."""
        shape, columns = self._earlier.ledger.shape, self._all_columns.items()
        return [
            name
            for name, type in columns
            if self._target.column_type(type) is None and not (shape and shape.slot(name))
        ]

    def _follow_columns(self, transaction: Transaction) -> None:
        before = self._earlier.ledger.find("pipeline = ?", self.table.loader, limit=1) if not self.is_new else []
        held, is_own = (before[0].details.types, before[0].details.is_own_table) if before else ({}, self.is_new)
        if (now := self.intake.columns) and self.plan.kind != "resend":
            held, notes = follow_columns(self._target, transaction, self.table.target_name, held, now, is_own=is_own)
            self._run.notes += map(self.table.named, notes)
        self._draft.add(types=held, is_own_table=is_own)

    def _new_mode(self) -> Mode:
        """A few corrected rows, or some of the rows of a group, must not delete the others."""
        table, plan = self.table, self.plan
        groups_by_cursor = any(table.lineage.is_copy(name, str(table.source.cursor)) for name in table.load.by)
        cuts_groups = is_cut_by_cursor(table, plan) and not groups_by_cursor
        mode = table.mode.without_deleting() if plan.kind == "resend" or cuts_groups else table.mode
        return mode(self._target, table, plan.values())

    def _remembering(self, *, is_kept: bool) -> Appending | nullcontext[None]:
        if self.table.mode.may_repeat:
            return nullcontext()
        folder = self._run.folder if is_kept else None
        self.intake.appending = Appending(self.table, self._run.plan, self.plan, self._earlier, folder)
        return self.intake.appending

    @property
    def _key_has_changed(self) -> bool:
        last, mode = self._earlier.last, self.table.mode
        return bool(
            last
            and self.plan.key
            and last.details.key not in ("", self.plan.key)
            and mode.may_repeat
            and not mode.replaces_table
        )

    def _try_open_rows(self, mode: Mode, write: Callable[[Batch, Mapping[str, Any]], Batch]) -> None:
        def write_tried(batch: Batch, table: Table, place: str) -> Batch:
            values = self.plan.values(Piece(window=window_in(place))) | dict(table.params)
            batch = write(self.intake.with_all_columns(batch), values)
            if self.intake.appending and place != OLD_WORKBOOK:
                self.intake.appending.add_recovered(batch, table, unit_in(place), window_in(place))
            return batch

        assert self.quarantine
        tried = self.quarantine.finish(mode, write_tried)
        self.intake.counts += tried
        self.intake.distinct_keys += tried.loaded
        self._draft.add(recovered=tried.recovered, open=tried.open, opened=self.quarantine.tracker.opened)
        self._run.notes += map(self.table.named, self.quarantine.notes)
