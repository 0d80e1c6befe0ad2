"""The quarantine's part in a run: corrections on the way in, and on the way out the list and the tries."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from rowgate import storage
from rowgate.data import Batch, Chunk, Column, Counts, Failures, Rows, Type
from rowgate.data.values import to_json
from rowgate.databases.ledger import LoadRecord
from rowgate.engine.modes.base import Mode
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.planning.plan import Plan
from rowgate.engine.rejects.editing import TablesByParams, store_of
from rowgate.engine.rejects.row_origin import Holders, identity_of, place_of, reads_everything
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import EditMatcher, TableEdits, amended
from rowgate.quarantine.storage.identity import by_key
from rowgate.quarantine.storage.journal import lapses, no_edits
from rowgate.quarantine.storage.store import DamagedError, ReadOnlyStore, RunList, Store, TableList
from rowgate.quarantine.tracking.seen_rows import Origin
from rowgate.quarantine.tracking.tracker import Tracker
from rowgate.staging import RunFolder

_TREND_RUNS = 100
_OWN_STEP, _EDITS = "own-step", "edits.arrow"
_REBUILD = "`open` is unknown until a run has read everything. --full does that."

# Writes rows that were read with this table's params, from this place.
WriteTried = Callable[[Batch, Table, str], Batch]


class RunQuarantine:
    """With no folder, as in a dry run, nothing is written."""

    def __init__(self, pipeline: Pipeline, plan: Plan, folder: RunFolder | None) -> None:
        self.pipeline, self.plan, self.folder = pipeline, plan, folder
        store = store_of(pipeline)
        self.store: Store = store if folder else ReadOnlyStore(store.pipeline, store.target)
        self.read_id = folder.read_id if folder else ""

    @cached_property
    def journal(self) -> pl.DataFrame:
        """The edits as they were when the run began, so that all its tasks agree. A later one waits for the next."""
        content = self.folder and storage.read(self.folder.batches / _EDITS)
        return pl.read_ipc(content) if content else no_edits()

    def begin(self, journal: pl.DataFrame) -> None:
        self.journal = journal
        if self.folder and journal.height:
            journal.write_ipc(buffer := io.BytesIO(), compression="lz4")
            storage.make_private_folder(self.folder.batches)
            storage.publish(self.folder.batches / _EDITS, buffer.getvalue())

    def note_own_step(self) -> None:
        """The load cannot take a row through a step of a hand-written DAG, so it must try none."""
        assert self.folder
        self.folder.save(_OWN_STEP, b"")

    @cached_property
    def has_own_step(self) -> bool:
        return bool(self.folder and (self.folder.path / _OWN_STEP).exists())

    def admission(self, table: Table) -> Callable[[Chunk], Batch]:
        """`admit`, with the corrections made and the dismissed rows skipped."""
        if not (table_edits := TableEdits(self.journal, table.name)):
            return table.admit
        plan = self.plan.tables[table.name]
        recognise = EditMatcher(table_edits, identity_of(table, plan.row_key))

        def admit(chunk: Chunk) -> Batch:
            _, edits = recognise(chunk, place_of(table, plan, plan.pieces[chunk.reading.piece]))
            return amended(chunk, edits, table.admit)

        return admit

    @cached_property
    def lists(self) -> list[RunList]:
        """Newest first, committed or not. Like `number`, it is first asked for under the target's lock."""
        return list(self.store.newest_first())

    @cached_property
    def number(self) -> int:
        return self.store.next_number()

    @cached_property
    def failed(self) -> RunList:
        return self.store.failed(self.store.current())

    def draft(self, tables: Sequence[TableQuarantine]) -> None:
        """Just before the commit, which is what makes it count."""
        earlier = self.store.current({one.last_load.read_id if one.last_load else "" for one in tables})
        own = {one.table.name: one.result for one in tables}
        lists, now = earlier.tables | own, datetime.now(UTC)
        still_open = sum(lists[table.name].open for table in self.pipeline.tables if table.name in lists)
        ended = pl.concat([no_edits(), *(lapses(edits) for one in tables for edits in one.tracker.lapsed)])
        trend = earlier.trend[: -1 if earlier.run_id == self.plan.run_id else None]
        is_only_trying = all(plan.kind == "resend" for plan in self.plan.tables.values())
        listed = RunList(
            number=self.number,
            read_id=self.read_id,
            last_reading=earlier.last_reading if is_only_trying else self.read_id,
            run_id=self.plan.run_id,
            at=now,
            tables=lists,
            trend=(*trend[1 - _TREND_RUNS :], (now, still_open)),
            edits=self.journal.height + ended.height,
            lapses=self.store.put(f"rows/{self.number:010}", ended) if ended.height else None,
        )
        self.store.draft(listed)
        if earlier.read_id:
            self.store.confirm(earlier.read_id)  # its run may have been stopped just after its commit

    def save_failed(self, tables: Sequence[TableQuarantine]) -> None:
        lists = {one.table.name: one.tracker.failed(f"failed/{self.read_id}") for one in tables}
        self.store.save_failed(RunList(read_id=self.read_id, run_id=self.plan.run_id, tables=lists))


class TableQuarantine:
    """`earlier` is None for a run that is bound to fail, and has not opened the target."""

    def __init__(self, run: RunQuarantine, table: Table, earlier: LoadHistory | None) -> None:
        self.run, self.table, self._plan = run, table, run.plan.tables[table.name]
        self.last_load: LoadRecord | None = None
        self._gap = ""
        before = self._listed(earlier) if earlier else run.store.current().tables.get(table.name)
        identity, load = identity_of(table, self._plan.row_key), table.load
        self.result = TableList(
            read_id=run.read_id,
            keying=to_json([self._plan.key, identity.key, identity.appends, load.version, load.by]),
            key=identity.key,
            can_rewrite=table.mode.may_repeat,
            exposure=table.lineage.exposure(),
        )
        self._before = before or TableList()
        failed = run.failed.tables.get(table.name, TableList())
        table_edits, now = TableEdits(run.journal, table.name), run.plan.started
        self.tracker = Tracker(
            run.store, self._before, failed, self.result, identity, table_edits, now, has_gap=bool(self._gap)
        )

    def columns(self) -> dict[str, Type]:
        """Those that a try may bring, which the table must have before anything is written."""
        columns: dict[str, Type] = {}
        for chunk in () if self.run.has_own_step else self.tracker.samples():
            none = Chunk(chunk.table.slice(0, 0), chunk.reading)
            rows = self.table.steps.map(self.table.steps.validate(self.table.admit(none))).rows
            columns |= {name: column.type for name, column in rows.columns.items()}
        return columns

    def earlier_entries(self) -> Iterator[pl.DataFrame]:
        """Those that were listed before this run, unless their keys or their age are in doubt."""
        for segment in self._before.segments if self._before.keying == self.result.keying and not self._gap else ():
            with suppress(DamagedError):  # which the tracker has noticed
                yield self.run.store.get(segment)

    def listed(self) -> pl.Series:
        """Hashes of the idents of the rows that have an entry so far, under their keys as read and as corrected."""
        hashes = [outline[name] for outline in self.tracker.seen_rows.outlines() for name in ("ident", "key")]
        for entries in self.earlier_entries():
            hashes += [entries["ident"].hash(), by_key(entries["key"]).hash()]
        return pl.concat([pl.Series(dtype=pl.UInt64), *hashes]).drop_nulls()

    def note(self, batch: Batch, *, replaces_groups: bool) -> None:
        piece = self._plan.pieces[batch.reading.piece]
        place = place_of(self.table, self._plan, piece)
        origin = Origin(self._plan.params, place, piece.delivery, piece.is_overtaken, replaces_groups)
        self.tracker.seen_rows.note(batch, origin)

    def surely_out(self, batch: Batch) -> pl.Series | None:
        piece = self._plan.pieces[batch.reading.piece]
        return self.tracker.surely_out(batch.chunk(), place_of(self.table, self._plan, piece))

    def hold(self, keys: Rows, message: str) -> None:
        """See `Tracker.hold`. Call it after the last `note`."""
        last = max((piece.delivery for piece in self._plan.pieces), default=0)
        self.tracker.hold(keys, message, Origin(self._plan.params, "", last))

    def finish(self, mode: Mode, write: WriteTried) -> Counts:
        """Once the source's rows are written. Gives what the tries add to the run's counts."""
        run, table, plan = self.run, self.table, self._plan
        is_whole = table.mode.replaces_table or (
            table.reads_one_path and table.mode.may_repeat and not plan.is_one_file
        )
        self.tracker.is_complete |= (
            reads_everything(table, plan) or plan.kind == "full" or (is_whole and plan.kind != "resend")
        )
        with TablesByParams(run.pipeline) as tables:
            by_place = table.lineage.reads_file_name or not table.mode.may_repeat
            loader = _Loader(table.name, tables, mode, write, not run.has_own_step, by_place)
            prefix, tries_all = f"rows/{run.number:010}", plan.tries_all
            self.result = self.tracker.finish(loader, Holders(table, plan), prefix, tries_all=tries_all)
        still_open = self.result.open if self.result.is_complete else None
        return loader.counts + Counts(recovered=self.tracker.recovered, open=still_open)

    @property
    def notes(self) -> list[str]:
        notes = []
        if not self.result.is_complete:
            notes.append(f"{self._gap or 'The quarantine may lack rows that earlier runs rejected'}, so {_REBUILD}")
        elif self._gap.startswith("Staging"):
            notes.append(f"{self._gap}. This run has rebuilt the list, but any corrections that were lost stay lost.")
        if self.run.has_own_step and self._plan.kind == "resend":
            notes.append("This DAG has a step of its own, so corrections apply only when the source is read again.")
        return notes

    def _listed(self, earlier: LoadHistory) -> TableList | None:
        """The list that goes with the table's last load, or else with an earlier one."""
        last = next(iter(earlier.own(limit=1) or filter(earlier.is_own, earlier.find(limit=1))), None)
        if last is None:
            return None
        self.last_load = last
        lists = [listed.tables[self.table.name] for listed in self.run.lists if self.table.name in listed.tables]
        if found := next((listed for listed in lists if listed.read_id == last.read_id), None):
            return found
        self._gap = (
            "The earlier runs were made by a release that kept no quarantine"
            if last.format == 1
            else f"Staging lacks the quarantine of the run {last.run_id} (lost, or in another ROWGATE_STAGING)"
        )
        known = {load.read_id for load in earlier.own()} if lists else ()
        return next((listed for listed in lists if listed.read_id in known), None)


@dataclass
class _Loader:
    name: str
    tables: TablesByParams
    mode: Mode
    write: WriteTried
    can_try: bool
    tries_by_place: bool
    counts: Counts = Counts()  # noqa: RUF009 - immutable

    def stored(self, keys: Rows) -> tuple[pl.Series, Column | None]:
        return self.mode.stored(keys)

    def attempt(self, entries: pl.DataFrame, chunk: Chunk, edits: pl.DataFrame, must_be_new: pl.Series) -> Batch | None:
        if not (table := self.tables.table(self.name, entries["params"][0], may_read=False)):
            return None
        table.steps.new_delivery()
        batch = table.steps.map(table.steps.validate(amended(chunk, edits, table.admit)))
        if len(batch.rows) and table.load.key and (is_new := must_be_new.gather(batch.index)).any():
            failures, key = Failures(), table.load.key
            message = f"The table has another row with this {' and '.join(key)}, which may be newer."
            failures.add(is_new & self.stored(batch.rows)[0], key[0], "key", message)
            batch = batch.after("load", batch.rows, failures)
        if len(batch.rows):
            batch = self.write(batch, table, entries["place"][0])
        self.counts += Counts(read=len(batch.rows), loaded=len(batch.rows), warned=batch.warned)
        return batch
