"""What a table's earlier loads mean for a run: where its cursor stands, and whether its rows are out of date."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Unpack

from rowgate.config.loader import config_in
from rowgate.data.times import utc_text
from rowgate.databases import Target
from rowgate.databases.ledger import Ledger, LoadFilter, LoadRecord
from rowgate.engine.modes.children.table import child_name
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import digest, has_same_params, logic_of, scope_of
from rowgate.engine.planning.plan import Plan, TablePlan
from rowgate.engine.ranges import cursor
from rowgate.engine.ranges.window import Point, Window, point_of
from rowgate.errors import StaleReadError


class LoadHistory:
    def __init__(self, target: Target, table: Table, run: Plan) -> None:
        self._target, self._table, self._run = target, table, run
        self.ledger, self.scope = Ledger(target, table.target), scope_of(table)

    # Finding loads.

    @cached_property
    def is_lost(self) -> bool:
        """Whether the table has been dropped or emptied since its last load. Then no earlier load counts."""
        name, last = self._table.target, self.ledger.last()
        if not (name and last):
            return False
        had_rows = last.details.left_rows is not False
        return self.ledger.table_schema is None or (had_rows and not self._target.has_rows(name))

    def find(self, **wanted: Unpack[LoadFilter]) -> list[LoadRecord]:
        """The loads that still count, by any pipeline, oldest first."""
        return [] if self.is_lost else self.ledger.find(**wanted)

    def own(self, **wanted: Unpack[LoadFilter]) -> list[LoadRecord]:
        """Those of this pipeline, under its present name."""
        wanted["pipeline"] = self._table.ledger_name
        return self.find(**wanted)

    @cached_property
    def last(self) -> LoadRecord | None:
        """This pipeline's last load that read the source."""
        return next(iter(self.own(read_source=True, limit=1)), None)

    @cached_property
    def last_in_scope(self) -> LoadRecord | None:
        """The same, with today's query or pattern and today's params."""
        return next(iter(self.own(scope=self.scope, read_source=True, limit=1)), None)

    def committed(self, read_id: str, plan: TablePlan | None) -> LoadRecord | None:
        """The record of the load of these very rows, if it was committed."""
        loads = self.ledger.find(since=plan.position) if plan else self.ledger.find()
        return next((one for one in loads if (one.read_id, one.pipeline) == (read_id, self._table.ledger_name)), None)

    def is_own(self, load: LoadRecord) -> bool:
        """Whether this pipeline made the load, perhaps before its folder was renamed."""
        if load.pipeline == self._table.ledger_name:
            return True
        folder = Path(load.details.folder or self._table.config.folder.parent / load.pipeline)
        return self._has_same_source(load) and not config_in(folder)

    def other_loader(self, own: Collection[str]) -> str | None:
        """Name another pipeline, entry or set of param values that has loaded the table, if there is one."""
        wanted = LoadFilter(other_than=(self._table.ledger_name, self.scope))
        if (last := self.last_in_scope) and last.details.is_alone and last.position:
            wanted["since"] = last.position
        for load in reversed(self.find(**wanted)):
            if load.pipeline not in own and not self.is_own(load):
                other = f"The pipeline {load.pipeline}"
            elif load.rows_loaded and not has_same_params(self._table, load):
                other = f"The run {load.run_id}, with other param values,"
            else:
                continue
            later = self.own(scope=self.scope, since=load.position + 1)
            return None if any(one.details.is_alone for one in later) else other
        return None

    def resent_references(self) -> set[str]:
        """The rows that were taken from workbooks of 0.1, less those that a later `replace` has removed."""
        replaced_at = self.last.position if self.last and self._table.policy.replaces_table else -1
        loads = (load for load in self.own(read_source=False) if load.position > replaced_at)
        return {reference for load in loads for reference in load.details.resent}

    # Where a run begins.

    @property
    def cursor(self) -> Point | None:
        return point_of(self.last_in_scope.saved_cursor) if self.last_in_scope else None

    def cursor_to_read_from(self) -> Point | None:
        """The saved cursor. A run that was cleared reads again from where it first began."""
        if not (tries := self.own(scope=self.scope, run_id=self._run.run_id)):
            return self.cursor
        earlier = self.own(scope=self.scope, read_source=True, before=tries[0].position, limit=1)
        first = point_of(earlier[0].saved_cursor) if earlier else None
        return first if cursor.is_behind(first, self.cursor) else self.cursor

    def reason_to_start_over(self, plan: TablePlan) -> str | None:
        """Say why the rows that earlier runs read must be read again, if they must."""
        table, last = self._table, self.last_in_scope
        if self.is_lost:
            return f"The table {table.target_name} was {'empty' if self.ledger.table_schema else 'missing'}"
        if last is None:
            if self.last and self._has_same_source(self.last):
                return "These param values are new"
            new = "The pattern is new" if table.source.file else "The query, its cursor or the time zone changed"
            return new if self.last else None
        if emptied := set(last.details.filled_children) & self._empty_children():
            return f"The table {min(emptied)} was empty or missing"
        if last.format == 1:
            return "The rules or the mapping changed" if last.logic != logic_of(table) else None
        if last.details.mapping != plan.mapping:
            return "The mapping, or the secret of a hash, changed"
        if table.source.cursor and last.details.columns != self.columns_digest(plan):
            return "The columns changed"
        return self._reason_to_distrust_cursor(last, plan) if table.source.cursor else None

    def _reason_to_distrust_cursor(self, last: LoadRecord, plan: TablePlan) -> str | None:
        """`last` is the load that saved the cursor."""
        source, details = self._table.source, last.details
        between = self.own(read_source=True, since=last.position + 1) if self.last != last else ()
        if other := next((load for load in between if not self._has_same_source(load)), None):
            return f"The run {other.run_id} loaded this table with another query"
        if details.cursor_start and not Window(point_of(details.cursor_start)).holds(Window(self._table.cursor_start)):
            return "source.start has moved back"
        if plan.kind == "cursor" and source.full_every is not None and details.read_all_at:
            read_all_at = datetime.fromisoformat(details.read_all_at)
            if self._run.started - read_all_at >= source.full_every:
                return f"The last full reading, on {read_all_at:%Y-%m-%d}, is older than source.full_every"
        return None

    def read_all_at(self, plan: TablePlan) -> str:
        """When the source was last read from the beginning, counting this load. For 0.2's cursor, that is now."""
        known = self.last_in_scope and self.last_in_scope.details.read_all_at
        return known if known and not plan.resets_cursor else utc_text(self._run.started)

    def columns_digest(self, plan: TablePlan) -> str:
        """It changes when the query gives other columns, or the table loses one."""
        schema = self._table.target and self._target.catalog.describe(self._table.target)
        return digest(plan.columns, [stored.name for stored in schema.columns] if schema else None)

    def filled_children(self) -> tuple[str, ...]:
        """The child tables that have rows now."""
        return tuple(name for name, has_rows in self._children().items() if has_rows)

    # Whether rows that were read may still be loaded.

    def check_not_stale(self, plan: TablePlan) -> LoadRecord | None:
        """Call this under the lock. Raise if the planned rows are out of date.

        Return the later load that makes this one needless, if there is one.
        """
        table, policy = self._table, self._table.policy
        if plan.rests_on_loads and not self.find(before=plan.position, limit=1):
            raise StaleReadError("the table was dropped or emptied after this run read its source.")
        if self.is_lost or (plan.position and not plan.rests_on_loads):
            self.ledger.void(before=self.ledger.next_position() if self.is_lost else plan.position)
            self.is_lost = False
        if plan.references and not table.load.key and not self.resent_references().isdisjoint(plan.references):
            raise StaleReadError("another run has loaded this workbook since this one began.")
        # The next cursor run repairs what older rows overwrote. A history would keep that step back as a version.
        is_repaired = table.source.cursor and not policy.keeps_history
        # An append compares the rows themselves, and with a version the older rows cannot win.
        if plan.kind == "resend" or not policy.is_idempotent or is_repaired or policy.has_version:
            return None
        for load in self._later_reads(plan):
            is_in_date_order = table.source.file and policy.can_fill_gaps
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
        """Where the cursor stands after this load. `reached` has the greatest values that were read."""
        seen, saved = point_of(plan.cursor_seen), self.cursor
        source, started = self._table.source, self._run.started
        if not source.cursor:
            return None
        if self.is_overtaken(plan):
            # These rows may overwrite newer ones, all of which lie past the cursor as it stood when they were read.
            return seen if cursor.is_behind(seen, saved) else saved
        if plan.resets_cursor:
            return cursor.settled(reached, source, started)
        if plan.kind != "cursor":
            return None if seen is None else saved  # a start from the beginning stays due
        if reached and cursor.is_behind(last := cursor.settled(reached, source, started), point_of(plan.cursor_from)):
            return last if cursor.is_behind(last, saved) else saved  # the source has gone back
        if cursor.is_behind(saved, seen):  # a late load has set it back, for the next run
            return saved
        return cursor.furthest(saved, cursor.settled(reached if saved is None else [*reached, saved], source, started))

    def _later_reads(self, plan: TablePlan) -> list[LoadRecord]:
        loads = self.ledger.find(
            since=plan.position, pipeline=self._table.ledger_name, read_source=True, loaded_rows=True
        )
        return [load for load in loads if load.read_at > utc_text(self._run.started)]

    def _may_share_rows(self, plan: TablePlan, later: LoadRecord) -> bool:
        """A row that changed after this run read it can only have moved to a window that ends after that moment."""
        covered = covered_by(later)
        return covered.overlaps(Window.parse(*plan.window)) or covered.overlaps(Window(self._run.started))

    def _has_same_source(self, load: LoadRecord) -> bool:
        """Whether it read the same query or pattern, with any params."""
        return load.scope.partition(":")[0] == self.scope.partition(":")[0]

    def _empty_children(self) -> set[str]:
        return {name for name, has_rows in self._children().items() if not has_rows}

    def _children(self) -> dict[str, bool]:
        """Each child table, by the name that the ledger stores, with whether it has rows."""
        target, parent = self._target, self._table.target
        names = (child_name(target, parent, child) for child in self._table.load.children) if parent else ()
        return {str(name): bool(target.catalog.describe(name)) and target.has_rows(name) for name in names}


def covered_by(load: LoadRecord) -> Window:
    """The stretch of time whose rows a load may have read."""
    if load.kind == "window":
        return Window.parse(load.window_start, load.window_end)
    return Window(end=datetime.fromisoformat(load.read_at))
