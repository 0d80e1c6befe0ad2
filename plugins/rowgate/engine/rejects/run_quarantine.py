"""The quarantine as one run sees it: the edits that apply to its rows, and the list that it leaves."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from rowgate import storage
from rowgate.data import Batch, Chunk, Counts
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.plan import Plan
from rowgate.engine.planning.row_origin import place_of
from rowgate.engine.ranges.window import Window
from rowgate.engine.rejects.corrected_keys import CorrectedKeys
from rowgate.engine.rejects.editing import former_name, store_of
from rowgate.engine.rejects.gaps import Gaps
from rowgate.engine.rejects.replay import Replay
from rowgate.engine.rejects.row_identity import identity_of
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import EditMatcher, TableEdits, with_edits
from rowgate.quarantine.storage.journal import carry_over, lapses, no_edits
from rowgate.quarantine.storage.store import RunList, TableList
from rowgate.quarantine.tracking.tracker import Tracker
from rowgate.staging import RunFolder

_TREND_RUNS = 100
_PYTHON_STEP, _EDITS = "own-step", "edits.arrow"  # files of the run


class TableOutcome(NamedTuple):
    """What a load has done to one table's part of the quarantine."""

    listed: TableList
    follows: str  # the read id of the table's load before this one
    counts: Counts  # what the retries add to the run's counts
    opened: int  # the open rows that were not open before
    lapsed: list[pl.DataFrame]  # the edits that the source has outdated
    notes: list[str]


class RunQuarantine:
    def __init__(self, pipeline: Pipeline, plan: Plan, folder: RunFolder | None) -> None:
        """With no folder, as in a dry run, nothing is written."""
        self.pipeline, self.plan, self.folder = pipeline, plan, folder
        self.store = store_of(pipeline, read_only=folder is None)
        self.read_id = folder.read_id if folder else ""
        self._trackers: dict[str, Tracker] = {}

    # While the source is read.

    @cached_property
    def journal(self) -> pl.DataFrame:
        """The edits as they were when the run began, so that all its tasks agree. A later edit waits for the next."""
        content = self.folder and storage.read(self.folder.batches / _EDITS)
        return pl.read_ipc(content) if content else no_edits()

    def fix_journal(self, journal: pl.DataFrame) -> None:
        """Call this once, as the run begins."""
        if journal.height and (former := former_name(self.pipeline)):
            journal = carry_over(self.store, journal, former, self.pipeline.tables[0].name)
        self.journal = journal
        if self.folder and journal.height:
            journal.write_ipc(buffer := io.BytesIO(), compression="lz4")
            storage.make_private_folder(self.folder.batches)
            storage.publish(self.folder.batches / _EDITS, buffer.getvalue())

    def edits_of(self, table: Table) -> TableEdits:
        return TableEdits(self.journal, table.name)

    def admission(self, table: Table) -> Callable[[Chunk], Batch]:
        """Return the table's `admit`, which now also makes the corrections and skips the dismissed rows."""
        if not (table_edits := self.edits_of(table)):
            return table.admit
        plan = self.plan.tables[table.name]
        match = EditMatcher(table_edits, identity_of(table, plan.row_key))

        def admit(chunk: Chunk) -> Batch:
            _, edits = match(chunk, place_of(table, plan, plan.pieces[chunk.reading.piece]))
            return with_edits(chunk, edits, table.admit)

        return admit

    def corrected_keys(self, table: Table) -> CorrectedKeys:
        """The corrected keys as the last load left them, for a command that loads nothing."""
        listed = self.store.current(self.store.unconfirmed()).tables.get(table.name, TableList())
        edits = TableEdits(no_edits(), table.name) if listed.owners is None else self.edits_of(table)
        return CorrectedKeys(table, self.plan.tables[table.name], edits, listed.owners)

    def note_python_step(self) -> None:
        assert self.folder
        self.folder.save(_PYTHON_STEP, b"")

    # While the target is locked.

    @cached_property
    def replay(self) -> Replay:
        """The load closes it."""
        return Replay(self.pipeline, has_python_step=bool(self.folder and (self.folder.path / _PYTHON_STEP).exists()))

    @cached_property
    def lists(self) -> list[RunList]:
        """Those of earlier runs, newest first, whether or not they committed."""
        return list(self.store.newest_first())

    @cached_property
    def number(self) -> int:
        return self.store.next_number()

    @cached_property
    def failed(self) -> RunList:
        return self.store.failed(self._current)

    @cached_property
    def _current(self) -> RunList:
        return self.store.current()

    def add_tracker(self, table: Table, tracker: Tracker) -> None:
        self._trackers[table.name] = tracker

    def draft(self, outcomes: Mapping[str, TableOutcome]) -> None:
        """Write the new list just before the commit. It counts only once the ledger has this run."""
        earlier = self.store.current({outcome.follows for outcome in outcomes.values()})
        lists, now = earlier.tables | {name: outcome.listed for name, outcome in outcomes.items()}, datetime.now(UTC)
        still_open = sum(lists[table.name].open for table in self.pipeline.tables if table.name in lists)
        ended = pl.concat([no_edits(), *(lapses(edits) for outcome in outcomes.values() for edits in outcome.lapsed)])
        trend = earlier.trend[: -1 if earlier.run_id == self.plan.run_id else None]
        listed = RunList(
            number=self.number,
            read_id=self.read_id,
            last_reading=self.read_id if self.plan.reads_source else earlier.last_reading,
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

    def open_rows(self, table: Table) -> int | None:
        """How many the table had before this run. None if that is not known."""
        listed = self._current.tables.get(table.name, TableList())
        return listed.open if listed.is_complete else None

    def save_failed(self) -> None:
        """Keep the rows that a failed run rejected, so that someone can correct them for the next."""
        gap = (gaps := Gaps(self.store)).of_run(self.read_id)
        prefix = f"{'gaps' if gap else 'failed'}/{self.read_id}"
        lists = {name: tracker.failed(prefix) for name, tracker in self._trackers.items()}
        listed = RunList(read_id=self.read_id, run_id=self.plan.run_id, tables=lists)
        if gap is None:
            self.store.save_failed(listed)
            return
        rerun = {} if gap.is_masked else gap.request(Window.parse(*gap.windows[0]))
        self.store.save_gap_rows(replace(listed, rerun=rerun))
        gaps.supersede(gap)
