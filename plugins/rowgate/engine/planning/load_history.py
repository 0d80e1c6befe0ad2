"""What a table's earlier loads mean for a run: where its cursor stands, and whether its rows are out of date."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path

from rowgate.config.loader import config_in
from rowgate.data.times import utc_text
from rowgate.databases import Target
from rowgate.databases.ledger import Ledger, LoadRecord
from rowgate.engine.modes.child_table import child_tables
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import digest, has_same_params, logic_of, scope_of
from rowgate.engine.planning.plan import Plan, TablePlan
from rowgate.engine.ranges import cursor
from rowgate.engine.ranges.window import Point, Window, point_of
from rowgate.errors import StaleReadError


class LoadHistory:
    def __init__(self, target: Target, table: Table, run: Plan) -> None:
        self._target, self._table, self._run = target, table, run
        self.ledger, self.scope = Ledger(target, table.target_name), scope_of(table)

    @cached_property
    def is_lost(self) -> bool:
        """Whether the table has been dropped or emptied since its last load, so that none of them counts."""
        name, last = self._table.target_name, self.ledger.find(limit=1)
        if not (name and last):
            return False
        return self.ledger.shape is None or (last[0].details.left_rows is not False and not self._target.has_rows(name))

    def find(self, condition: str = "1 = 1", *values: str, limit: int | None = None) -> list[LoadRecord]:
        return [] if self.is_lost else self.ledger.find(condition, *values, limit=limit)

    def own(self, condition: str = "1 = 1", *values: str, limit: int | None = None) -> list[LoadRecord]:
        """This pipeline's, under its present name."""
        return self.find(f"pipeline = ? AND {condition}", self._table.loader, *values, limit=limit)

    @cached_property
    def last(self) -> LoadRecord | None:
        return next(iter(self.own("kind <> 'resend'", limit=1)), None)

    @cached_property
    def last_in_scope(self) -> LoadRecord | None:
        return next(iter(self.own("scope = ? AND kind <> 'resend'", self.scope, limit=1)), None)

    def of_reading(self, read_id: str, plan: TablePlan | None) -> LoadRecord | None:
        """The record of this very reading, if it was committed."""
        loads = self.ledger.since(plan.position) if plan else self.ledger.find()
        return next((load for load in loads if (load.read_id, load.pipeline) == (read_id, self._table.loader)), None)

    def is_own(self, record: LoadRecord) -> bool:
        """Whether this pipeline made it, perhaps before its folder was renamed."""
        if record.pipeline == self._table.loader:
            return True
        folder = Path(record.details.folder or self._table.config.folder.parent / record.pipeline)
        return record.scope.partition(":")[0] == self.scope.partition(":")[0] and not config_in(folder)

    def other_loader(self, own: Collection[str]) -> str | None:
        """Another pipeline, entry or set of param values that has loaded the table, in words."""
        since = self.last.position if self.last and self.last.details.is_alone else 0
        recent = self.ledger.from_position(since) if since else "1 = 1"
        for load in self.find(f"{recent} AND (pipeline <> ? OR scope <> ?)", self._table.loader, self.scope):
            if load.pipeline not in own and not self.is_own(load):
                return f"The pipeline {load.pipeline}"
            if load.rows_loaded and not has_same_params(self._table, load):
                return f"The run {load.run_id}, with other param values,"
        return None

    @property
    def cursor(self) -> Point | None:
        return point_of(self.last_in_scope.saved_cursor) if self.last_in_scope else None

    def cursor_to_read_from(self) -> Point | None:
        """A run that is cleared reads again from where it first did."""
        if not (tries := self.own("scope = ? AND run_id = ?", self.scope, self._run.run_id)):
            return self.cursor
        earlier = self.own(f"scope = ? AND kind <> 'resend' AND position < {tries[0].position}", self.scope, limit=1)
        before = point_of(earlier[0].saved_cursor) if earlier else None
        return before if cursor.is_behind(before, self.cursor) else self.cursor

    def reason_to_start_over(self, plan: TablePlan) -> str | None:
        """Why what was read before must be read again."""
        table, last = self._table, self.last_in_scope
        if self.is_lost:
            return f"The table {table.target_name} was {'empty' if self.ledger.shape else 'missing'}"
        if last is None:
            if self.last and self.last.scope.partition(":")[0] == self.scope.partition(":")[0]:
                return "These param values are new"
            new = "The pattern is new" if table.source.file else "The query is new, or its cursor or time zone is"
            return new if self.last else None
        for child in set(last.details.filled_children) & set(child_tables(table.load, self._target).values()):
            if not (self._target.shape(child) and self._target.has_rows(child)):
                return f"The table {child} was empty or missing"
        if last.format == 1:
            return "The rules or the mapping changed" if last.logic != logic_of(table) else None
        if last.details.mapping != plan.mapping:
            return "The mapping, or the key of a hash, changed"
        return (
            "The columns changed"
            if table.source.cursor and last.details.columns != self.columns(plan.columns)
            else None
        )

    def columns(self, of_query: str) -> str:
        """A digest that changes when the query gives other columns, or the table loses one."""
        shape = self._target.shape(self._table.target_name) if self._table.target_name else None
        return digest(of_query, [slot.name for slot in shape.slots] if shape else None)

    def settle(self, plan: TablePlan) -> LoadRecord | None:
        """Under the lock: the load that has made this one needless since its plan. Raises if its rows are stale."""
        table, ledger = self._table, self.ledger
        if plan.rests_on_loads and not self.find(f"position < {plan.position}", limit=1):
            raise StaleReadError("the table was dropped or emptied after this run read its source.")
        if self.is_lost or (plan.position and not plan.rests_on_loads):
            ledger.void(before=ledger.next_position() if self.is_lost else plan.position)
            self.is_lost = False
        if plan.references and not table.load.key and not self.resent().isdisjoint(plan.references):
            raise StaleReadError("another run has loaded this workbook since this one began.")
        # An append compares the rows themselves. A cursor or a version keeps older rows from winning for good.
        heals = table.source.cursor and table.load.mode != "history"  # which would keep the step back as a version
        if plan.kind == "resend" or not table.mode.may_repeat or heals or table.load.version:
            return None
        for load in self._later_reads(plan):
            is_in_date_order = table.source.file and table.mode.may_fill_gaps
            if plan.kind == "window" and not is_in_date_order and not self._may_share_rows(plan, load):
                continue
            if self._run.trigger == "backfill" and plan.kind == load.kind == "plain" and load.scope == plan.scope:
                return load
            raise StaleReadError(f"the run {load.run_id} has loaded rows that it read later than these.")
        return None

    def is_overtaken(self, plan: TablePlan) -> bool:
        """Whether a run that read the source later has loaded first."""
        return bool(self._later_reads(plan))

    def next_cursor(self, plan: TablePlan, reached: Sequence[Point]) -> Point | None:
        seen, saved = point_of(plan.cursor_seen), self.cursor
        source, started = self._table.source, self._run.started
        if not source.cursor:
            return None
        if self._later_reads(plan):
            # These rows may overwrite newer ones, all of which lie past the cursor as it stood when they were read.
            return seen if cursor.is_behind(seen, saved) else saved
        if plan.kind == "full" or (plan.kind == "cursor" and seen is None):
            return cursor.settled(reached, source, started)
        if plan.kind != "cursor":
            return None if seen is None else saved  # a start from the beginning stays due
        if cursor.is_behind(saved, seen):  # a late load has set it back, for the next run
            return saved
        return cursor.furthest(saved, cursor.settled(reached if saved is None else [*reached, saved], source, started))

    def resent(self) -> set[str]:
        """The rows taken from workbooks of format 1, less those that a later run has swept out of the table."""
        swept = self.last.position if self.last and self._table.mode.replaces_table else -1
        return {one for load in self.own(f"kind = 'resend' AND position > {swept}") for one in load.details.resent}

    def _later_reads(self, plan: TablePlan) -> list[LoadRecord]:
        started, loader = utc_text(self._run.started), self._table.loader
        loads = (load for load in self.ledger.since(plan.position) if load.pipeline == loader and load.rows_loaded)
        return [load for load in loads if load.read_at > started and load.kind != "resend"]

    def _may_share_rows(self, plan: TablePlan, later: LoadRecord) -> bool:
        """A row that changed after this read can only have moved to a window that reaches past the read."""
        covered = covered_by(later)
        return covered.overlaps(Window.parse(*plan.window)) or covered.overlaps(Window(self._run.started))


def covered_by(load: LoadRecord) -> Window:
    if load.kind == "window":
        return Window.parse(load.window_start, load.window_end)
    return Window(end=datetime.fromisoformat(load.read_at))
