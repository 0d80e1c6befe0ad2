"""What earlier loads mean for a run: where its cursor stands, and whether its rows are a repeat or out of date."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from rowgate.data.times import utc_text
from rowgate.databases.ledger import FileMark, Record
from rowgate.engine.cursor import furthest, is_behind
from rowgate.engine.plan import Plan, TablePlan
from rowgate.engine.table import Table
from rowgate.engine.window import Point, Window, point_of
from rowgate.errors import RowgateError, StaleReadError


def repeat_note(earlier: Record, *, appended: bool = True) -> str:
    if not appended:
        return f"The run {earlier.run_id} read the source later and has loaded it, so this one had nothing to add."
    return f"The run {earlier.run_id} has loaded these rows already, so nothing was added. --again adds them once more."


class EarlierLoads:
    def __init__(self, records: Sequence[Record], run: Plan, plan: TablePlan) -> None:
        self._run, self._plan = run, plan
        self.loads = [record for record in records if not record.voided]
        self.in_scope = [load for load in self.loads if load.scope == plan.scope]
        # An edit to the query or the pattern must not let the same rows be appended again.
        params = plan.scope.partition(":")[2]
        self._same_params = [load for load in self.loads if load.scope.endswith(params) and load.kind != "resend"]

    @property
    def cursor(self) -> Point | None:
        return point_of(self.in_scope[-1].saved_cursor) if self.in_scope else None

    def cursor_to_read_from(self) -> Point | None:
        """A run that is cleared reads again from where it first did."""
        runs = [load.run_id for load in self.in_scope]
        if self._run.run_id not in runs:
            return self.cursor
        position = runs.index(self._run.run_id)
        before = point_of(self.in_scope[position - 1].saved_cursor) if position else None
        return before if is_behind(before, self.cursor) else self.cursor

    def next_cursor(self, greatest: Point | None) -> Point | None:
        plan, seen = self._plan, point_of(self._plan.cursor_seen)
        if self._later_reads():
            # These rows may overwrite newer ones, all of which lie past the cursor as it stood when they were read.
            return seen if is_behind(seen, self.cursor) else self.cursor
        if plan.kind == "full":
            return greatest
        if plan.kind != "cursor" or is_behind(self.cursor, seen):  # a late load has set it back, for the next run
            return self.cursor
        return furthest(self.cursor, greatest)

    def files(self, *, appended: bool) -> dict[str, tuple[Record, FileMark]]:
        """The last load of each file. Unless they were appended, a run that is cleared reads its own again."""
        loads = self._same_params if appended else [load for load in self.in_scope if load.run_id != self._run.run_id]
        return {mark.name: (load, mark) for load in loads for mark in load.details.files}

    def resent(self, *, runs_replace_all: bool) -> set[str]:
        """The corrected rows that were loaded, less those that a later run has swept out of the table."""
        runs = [at for at, load in enumerate(self.loads) if runs_replace_all and load.kind != "resend"]
        return {reference for load in self.loads[max(runs, default=0) :] for reference in load.details.resent}

    def refuse_full(self) -> None:
        for load in reversed(self._same_params):
            if load.rows_loaded and load.run_id != self._run.run_id:
                raise RowgateError(
                    f"a full run would append again the rows of the run {load.run_id}. Give --again if that is meant."
                )

    def same_rows(self) -> Record | None:
        """The load that has appended this run's window or, with none, this run. Raises for an overlap."""
        plan, window = self._plan, Window.parse(*self._plan.window)
        alike = [load for load in self._same_params if (load.window_start, load.window_end) == plan.window]
        if own := [load for load in alike if load.run_id == self._run.run_id]:
            return own[-1]
        if plan.kind != "window":
            return None
        if alike:
            return alike[-1]
        for load in reversed(self._same_params):
            if load.rows_loaded and load.kind != "plain" and window.overlaps(_covered(load)):
                raise RowgateError(
                    f"this window overlaps the one that the run {load.run_id} appended, so rows would double. "
                    "Choose another window, or give --again."
                )
        return None

    def superseded(self, table: Table) -> Record | None:
        """Under the lock: the load that has made this one needless since its plan. Raises if its rows are stale."""
        plan = self._plan
        if plan.kind == "resend" or plan.is_repeat:
            return None
        if len(self.loads) < plan.loads_seen:
            raise StaleReadError("the table was dropped after this run read its source.")
        if not table.mode.may_repeat:
            return None if self._run.again else self._appended_meanwhile()
        if table.source.cursor or table.load.version:  # which keep older rows from overwriting newer ones for good
            return None
        for load in self._later_reads():
            if plan.kind == "window" and not self._may_share_rows(load):
                continue
            if self._run.trigger == "backfill" and plan.kind == load.kind == "plain" and load.scope == plan.scope:
                return load
            raise StaleReadError(f"the run {load.run_id} has loaded rows that it read later than these.")
        return None

    def _appended_meanwhile(self) -> Record | None:
        if not self._plan.files:
            return self.same_rows() if len(self.loads) > self._plan.loads_seen else None
        newer = self.loads[self._plan.loads_seen :]
        loaded = {(m.name, m.digest): load for load in self._same_params if load in newer for m in load.details.files}
        mine = [(mark.name, mark.digest) for mark in self._plan.files]
        if all(file in loaded for file in mine):
            return loaded[mine[0]]
        for (name, _), load in loaded.items():
            if name in dict(mine):
                raise StaleReadError(f"the run {load.run_id} has appended {name} since this one began.")
        return None

    def _later_reads(self) -> list[Record]:
        started = utc_text(self._run.started)
        return [load for load in self.loads if load.read_at > started and load.rows_loaded and load.kind != "resend"]

    def _may_share_rows(self, later: Record) -> bool:
        """A row that changed after this read can only have moved to a window that reaches past the read."""
        covered = _covered(later)
        return covered.overlaps(Window.parse(*self._plan.window)) or covered.overlaps(Window(self._run.started))


def _covered(load: Record) -> Window:
    if load.kind == "window":
        return Window.parse(load.window_start, load.window_end)
    return Window(end=datetime.fromisoformat(load.read_at))
