"""One table's share of a load: its deliveries in turn, and its record."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import msgspec

from rowgate.data import Batch, Chunk, Counts, Rows, Type
from rowgate.data.times import utc_text
from rowgate.databases import Target, Transaction
from rowgate.databases.catalogue import Catalogue
from rowgate.databases.ledger import Details, FileMark, Record
from rowgate.engine import source_keys
from rowgate.engine.appended import Appending
from rowgate.engine.chain import ByPiece, Step, Stream
from rowgate.engine.child_table import child_tables
from rowgate.engine.digests import logic_of, origin_of, params_of
from rowgate.engine.earlier import EarlierLoads
from rowgate.engine.following import follow_columns
from rowgate.engine.gate import Gate
from rowgate.engine.keys import LaterKeys, RepeatedKeys
from rowgate.engine.modes import Delivery, Mode
from rowgate.engine.places import unit_in, window_in
from rowgate.engine.plan import Piece
from rowgate.engine.read import behind_the_cursor
from rowgate.engine.recovery import TableQuarantine
from rowgate.engine.run import Run
from rowgate.engine.stored import height
from rowgate.engine.table import Table
from rowgate.engine.threads import behind
from rowgate.engine.untyped import types_from_values
from rowgate.engine.window import Window, text_of
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.quarantine.identity import OLD_WORKBOOK

Log = Callable[[Batch], None]
Guard = Callable[[Step], Step]  # keeps from a write the rows whose parents are missing


class TableLoad:
    _target: Target
    _earlier: EarlierLoads

    def __init__(self, run: Run, table: Table, stream: Stream) -> None:
        self._run, self.table, self.plan, self._stream = run, table, run.plan.tables[table.name], stream
        # Many tables are staged, and each holds its batches in memory only once its turn has come.
        first = None if table.config.pipeline.has_many_tables else self._batches.peek()
        self.columns = stream.columns or {name: one.type for name, one in (first.rows.columns if first else {}).items()}
        self.counts, self._changes = Counts(), table.mode.no_changes
        self.objection: RowgateError | None = None  # why the run must not commit
        self._mode: Mode | None = None
        self._appending: Appending | None = None
        self.quarantine: TableQuarantine | None = None
        self._details = Details(resent=self.plan.references)
        self._distinct_keys = self._rows_before = 0
        self._all_columns: dict[str, Type] = {}
        self._guard: Guard = lambda write: write
        self._has_followed_deletes = False
        self._last_read_again = max((piece.delivery for piece in self.plan.pieces if piece.is_read_again), default=0)

    @cached_property
    def _batches(self) -> ByPiece:
        return ByPiece(self._stream.batches())

    @property
    def mode(self) -> Mode:
        assert self._mode
        return self._mode

    @property
    def is_new(self) -> bool:
        """Whether the table was missing when the load began, or only made by one that was killed."""
        shape = self._earlier.ledger.shape
        return shape is None or (not self._earlier.last and Catalogue(self._target).is_left_empty(shape.name))

    @property
    def is_hopeless(self) -> bool:
        """Whether the earlier steps have already rejected too much, so that no lock need be taken."""
        if self._stream.counts is None or len(self.plan.pieces) != 1 or not self.table.mode.may_repeat:
            return False
        gate = Gate(self.table, self.plan)
        gate.counts = self._stream.counts
        return gate.objection() is not None

    @property
    def goes_by_writer(self) -> bool:
        """Whether nothing but a writer touches the target: no SQL of the user's, and no reader that is still at it."""
        table = self.table
        if table.query and self._stream.counts is None:
            source, target = table.source_connection(), table.target_connection()
            if source.type == "sqlite" and source.path.resolve() == target.path.resolve():
                return False
        return not (table.load.query or table.load.before)

    def open(self, target: Target) -> EarlierLoads:
        self._target, self._earlier = target, EarlierLoads(target, self.table, self._run.plan)
        return self._earlier

    def committed_record(self) -> Record | None:
        return self._earlier.of_reading(self._run.folder.read_id, self.plan)

    def is_needed(self) -> bool:
        """Under the lock: false if another run has loaded these rows. Raises if they are out of date."""
        if later := self._earlier.settle(self.plan):
            self._note(
                f"The run {later.run_id} read the source later and has loaded it, so this one had nothing to add."
            )
        return not later

    def prepare(self, transaction: Transaction) -> None:
        before, is_new = self.table.load.before, self.table.target_name and not self._earlier.ledger.shape
        # `before` may empty the table, which neither a few corrected rows nor a night with no new file should do.
        if before and (is_new or (self.columns and self.plan.kind != "resend")):
            transaction.run_script(before)
        self.quarantine = TableQuarantine(self._run.quarantine, self.table, self._earlier)
        tried = self.quarantine.columns()
        self.columns = self.columns or tried
        self._all_columns = {**self.columns, **tried, **self.columns}
        if self.table.found:
            self._follow_columns(transaction)
            self._all_columns |= types_from_values(self._untyped(), self._stream.batches())
        self._detail(added_columns=tuple(self.fit(transaction)))

    def fit(self, transaction: Transaction) -> list[str]:
        """Gives the columns that it added. It is called again once a new table has its foreign keys."""
        self._mode = self._new_mode()
        return self._mode.prepare(transaction, self._all_columns)

    def start(self, transaction: Transaction, memories: ExitStack, guard: Guard) -> None:
        """An append's hashes are kept at the end of `memories`, unless anything was raised."""
        self.mode.start(transaction)
        if self.mode.looks_ahead and self._stream.counts is None:  # as only the table itself could tell
            self._stream = self._run.staged(self.table, Stream(self._batches.rest, self._stream.reached))
            del self._batches
        self._guard, self._rows_before = guard, self.mode.stored_rows() if self._key_has_changed else 0
        memories.enter_context(self._remembering(is_kept=True))

    def screened(self) -> Iterator[Batch]:
        """A look ahead at the rows that the table will take."""
        return map(self.mode.screen, map(self._with_all_columns, self._stream.batches()))

    def write(self, log: Log) -> None:
        write = self._guard(self.mode.write)
        self.drain(lambda batch: write(self.mode.see(batch)), log)

    def read_again(self, is_stale: Callable[[Rows], pl.Series], log: Log) -> None:
        """Those of the rows behind the cursor whose keys are stale."""
        table, admit = self.table, self._run.quarantine.admission(self.table)
        table.steps.new_delivery()
        for rows in behind_the_cursor(table, self.plan):
            if len(rows := rows.filter(is_stale(table.steps.fields_of(Batch.start(Chunk(rows)), table.load.key)))):
                batch = table.steps.map(table.steps.validate(admit(Chunk(rows))))
                self._account(self._guard(self.mode.write)(batch), [log])

    def conclude(self) -> None:
        """Tries the rows in quarantine, and counts what has changed."""
        mode, key = self.mode, self.table.load.key
        assert self.quarantine
        if self._has_followed_deletes:
            self.quarantine.hold(Rows({}, 0), "")
        for keys, child in mode.leaving.held if mode.leaving else ():
            rows = Rows(
                {name: keys[slot] for name in key for slot in keys if slot.name.lower() == name.lower()}, height(keys)
            )
            self.quarantine.hold(rows, f"The source no longer has this row, but rows of {child} still refer to it.")
        self._try_open_rows(mode, lambda batch, values: self._guard(lambda some: mode.write_tried(some, values))(batch))
        self._changes = mode.finish()
        self._note_children(mode)
        # A version that follows another has found its key.
        inserted = (self._changes.inserted or 0) - (self._changes.updated or 0) * (self.table.load.mode == "history")
        if inserted > 0 and self._rows_before > self._distinct_keys - inserted:
            self.objection = RowgateError(
                f"the key ({', '.join(key)}) is now made in another way, and no longer finds the "
                f"rows of {self.table.target_name}, so they would double. Undo that change, or empty the table, "
                "or load it once with `mode: replace`."
            )

    def rehearse(self, log: Log) -> Mode:
        """As `write`, up to the point where the table would be touched."""
        mode = self._new_mode()
        self.quarantine = TableQuarantine(self._run.quarantine, self.table, self._earlier)

        def screen_tried(batch: Batch, _: object) -> Batch:
            log(replace(batch := mode.screen(batch), failures=None))
            return batch

        with self._remembering(is_kept=False):
            self.drain(mode.screen, log)
            if not self.objection:
                self._try_open_rows(mode, screen_tried)
        return mode

    def drain(self, write: Step, log: Log) -> None:
        table, plan = self.table, self.plan
        self.quarantine = self.quarantine or TableQuarantine(self._run.quarantine, table, None)
        deliveries = [list(some) for _, some in groupby(range(len(plan.pieces)), lambda n: plan.pieces[n].delivery)]
        ahead = ByPiece(self._stream.batches()) if self._mode and self._mode.looks_ahead else None
        later = LaterKeys(table, plan, self._stream) if self._mode and self._mode.may_fill_gaps else None
        for numbers in deliveries or [[]] * bool(table.source.file and not plan.has_files):
            pieces = [plan.pieces[number] for number in numbers]
            if self._mode:
                batches = map(self._with_all_columns, ahead.of(numbers) if ahead else ())
                delivery = Delivery(batches, later.protected(numbers) if later else None, self._note)
                self._begin(self._mode, pieces, self._as_complete(delivery, pieces))
            gate, repeats = Gate(table, plan, self._name_of(pieces)), self._appending and self._appending.repeats
            with RepeatedKeys(table.load, self._name_of(pieces)) as keys:
                with behind(partial(self._account, takers=(log, keys.note, gate.add))) as account:
                    for batch in (batch for number in numbers for batch in self._piece(number, write)):
                        account(batch)
                    if self._mode:
                        self._mode.end()
                self._distinct_keys += gate.counts.loaded - keys.report(self._note)
            gate.present = self._appending.repeats - (repeats or 0) if self._appending else 0
            self.objection = self.objection or gate.objection()
            if numbers and (
                plan.kind == "full" or not (table.source.cursor and (plan.cursor_from or plan.kind == "window"))
            ):
                self._detail(whole_rows=gate.counts.read)

    def record(self, *, is_kept: bool) -> Record:
        run, table, plan, earlier, changes = self._run, self.table, self.plan, self._earlier, self._changes
        last, is_read = earlier.last_in_scope, bool(self._details.files or not table.source.file)
        self._detail(
            files=(*self._details.files, *plan.unread),
            appended=tuple(self._appending.entries) if self._appending else (),
            changes=(changes.inserted, changes.updated, changes.deleted),
            warned=self.counts.warned,
            folder=str(table.config.folder),
            origin=origin_of(table),
            params=params_of(table),
            columns=earlier.columns(plan.columns) if table.source.cursor else "",
            mapping=plan.mapping,
            key=self.plan.key if (self.counts.loaded and is_read) or not earlier.last else earlier.last.details.key,
            whole_rows=self._details.whole_rows
            if self._details.whole_rows is not None
            else last and last.details.whole_rows,
            is_alone=bool(table.load.deletes and not table.load.by and plan.kind != "resend"),
            left_rows=self._has_rows(),
        )
        record = Record(
            read_id=run.folder.read_id,
            pipeline=table.loader,
            run_id=run.plan.run_id,
            scope=plan.scope,
            logic=logic_of(table),
            kind=plan.kind,
            read_at=utc_text(run.plan.started),
            loaded_at=utc_text(datetime.now(UTC)),
            window_start=plan.window[0],
            window_end=plan.window[1],
            saved_cursor=text_of(earlier.next_cursor(plan, self._stream.reached())),
            rows_read=self.counts.read,
            rows_loaded=self.counts.loaded,
            rows_rejected=self.counts.rejected,
            rows_skipped=self.counts.skipped,
            details=self._details,
            position=earlier.ledger.next_position(),
        )
        if is_kept:
            earlier.ledger.add(record)
        return record

    def _account(self, batch: Batch, takers: Sequence[Log]) -> None:
        assert self.quarantine
        for take in takers:
            take(batch)
        self.quarantine.note(batch, replaces_groups=bool(self.table.load.by and self._mode and self._mode.removes_rows))
        self.counts += Counts.of(batch)
        self._run.show(self.table, self.counts)

    def _as_complete(self, delivery: Delivery, pieces: Sequence[Piece]) -> Delivery:
        """With what `deletes` must know: whether it says which rows are gone, and under a cursor the source's keys."""
        table, plan, quarantine = self.table, self.plan, self.quarantine
        if table.load.deletes and (plan.is_partial or not pieces or self._earlier.is_overtaken(plan)):
            return delivery._replace(is_complete=False)
        self._has_followed_deletes = bool(table.load.deletes or (table.load.key and self.mode.replaces_table))
        if not (quarantine and source_keys.are_needed(table, plan)):
            return delivery
        for keys in () if table.load.by else source_keys.staged_keys(table, self._run.folder):
            quarantine.tracker.note_source_keys(keys)
        return delivery._replace(keys=source_keys.staged_keys(table, self._run.folder))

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
        if self.columns and self.plan.kind != "resend":
            held, notes = follow_columns(
                self._target, transaction, self.table.target_name, held, self.columns, is_own=is_own
            )
            self._run.notes += map(self.table.named, notes)
        self._detail(types=held, is_own_table=is_own)

    def _new_mode(self) -> Mode:
        """A few corrected rows, or some of the rows of a group, must not delete the others."""
        table, plan = self.table, self.plan
        groups_by_cursor = any(table.lineage.is_copy(name, str(table.source.cursor)) for name in table.load.by)
        cuts_groups = table.source.cursor and (plan.kind == "window" or plan.cursor_from) and not groups_by_cursor
        mode = table.mode.without_deleting() if plan.kind == "resend" or cuts_groups else table.mode
        return mode(self._target, table, plan.values())

    def _remembering(self, *, is_kept: bool) -> Appending | nullcontext[None]:
        if self.table.mode.may_repeat:
            return nullcontext()
        folder = self._run.folder if is_kept else None
        self._appending = Appending(self.table, self._run.plan, self.plan, self._earlier, folder)
        return self._appending

    def _begin(self, mode: Mode, pieces: Sequence[Piece], delivery: Delivery) -> None:
        is_outdated = any(piece.is_overtaken or piece.delivery < self._last_read_again for piece in pieces)
        replaced = mode.begin(delivery._replace(is_outdated=is_outdated))
        if replaced and (new := next((piece.file for piece in pieces if piece.may_be_a_part), None)):
            raise RowgateError(
                f"{new.name} is a new file, and has groups ({', '.join(self.table.load.by)}) that an earlier file "
                "filled. If it replaces them, state `files: deliveries` in source. If it adds to them, `files: parts`."
            )
        marks = [piece.file for piece in pieces if piece.file and self.plan.kind != "resend"]
        if not (mode.replaces_table and self.table.source.files != "deliveries"):
            marks = [msgspec.structs.replace(mark, groups=mode.groups) for mark in marks]
            self._detail(files=(*self._details.files, *filter(self._is_news, marks)))

    def _is_news(self, mark: FileMark) -> bool:
        """Whether the ledger lacks it. One path is read by every run, and need not be noted each time."""
        return not (mark.order and self.plan.pieces[0].is_read_again and self.table.reads_one_path)

    def _piece(self, number: int, write: Step) -> Iterator[Batch]:
        batches = map(self._with_all_columns, self._batches.of([number]))
        if self._appending and self.quarantine and not self.plan.references:
            return self._appending.piece(number, batches, write, self.quarantine.surely_out)
        return map(write, batches)

    def _name_of(self, pieces: Sequence[Piece]) -> str:
        if len(pieces) == 1 and pieces[0].file and not self.table.reads_one_path:
            return pieces[0].file.name
        if len({piece.delivery for piece in self.plan.pieces}) > 1:
            return pieces[0].file.name if pieces[0].file else f"the window {Window.parse(*pieces[0].window)}"
        return ""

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

    def _has_rows(self) -> bool:
        name, exists = self.table.target_name, self._earlier.ledger.shape is not None
        return bool(name and (exists or self._target.shape(name)) and self._target.has_rows(name))

    def _note_children(self, mode: Mode) -> None:
        names, target = child_tables(self.table.load, self._target), self._target
        changes = mode.children_changes()
        self._detail(
            children={name: (one.inserted, one.updated, one.deleted) for name, one in changes.items()},
            filled_children=tuple(name for name in names.values() if target.shape(name) and target.has_rows(name)),
        )

    def _note(self, text: str) -> None:
        self._run.notes.append(self.table.named(text))

    def _detail(self, **changes: object) -> None:
        self._details = msgspec.structs.replace(self._details, **changes)

    def _with_all_columns(self, batch: Batch) -> Batch:
        """A field that these records lack is null. A column that their file's header lacks is left alone."""
        if self.table.has_header(batch.reading.file):
            return batch
        return replace(batch, rows=batch.rows.select(self.columns))

    def _try_open_rows(self, mode: Mode, write: Callable[[Batch, Mapping[str, Any]], Batch]) -> None:
        def write_tried(batch: Batch, table: Table, place: str) -> Batch:
            values = self.plan.values(Piece(window=window_in(place))) | dict(table.params)
            batch = write(self._with_all_columns(batch), values)
            if self._appending and place != OLD_WORKBOOK:
                self._appending.add_recovered(batch, table, unit_in(place), window_in(place))
            return batch

        assert self.quarantine
        tried = self.quarantine.finish(mode, write_tried)
        self.counts, self._distinct_keys = self.counts + tried, self._distinct_keys + tried.loaded
        self._detail(recovered=tried.recovered, open=tried.open, opened=self.quarantine.tracker.opened)
        self._run.notes += map(self.table.named, self.quarantine.notes)
