"""Writing a run's tables in one transaction: parents before their children, and deletes the other way round."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain

from rowgate.data import Rows
from rowgate.databases import TableSchema, Target, Transaction
from rowgate.databases.references import set_checks
from rowgate.engine.load.circular_retry import WaitingRows
from rowgate.engine.load.delivery_loop import Log
from rowgate.engine.load.reread import load_forgotten
from rowgate.engine.load.table_load import TableLoad
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.dropped_tables import has_grown
from rowgate.engine.relations.graph import ForeignKeyGraph
from rowgate.engine.relations.ordered_deletes import OrderedDeletes
from rowgate.engine.relations.orphans import OrphanCheck
from rowgate.engine.stored.table import among, hashes_of
from rowgate.lazy import pl

Group = tuple[OrphanCheck, list[TableLoad]]


class Writing:
    def __init__(self, target: Target, transaction: Transaction, loads: Sequence[TableLoad]) -> None:
        self._target, self._transaction, self._loads = target, transaction, {one.table: one for one in loads}
        self._links = ForeignKeyGraph(target, {})

    def prepare(self) -> list[str]:
        """Every change of schema, before any row is written. Gives notes."""
        for table, one in self._loads.items():
            with table.naming():
                one.prepare(self._transaction)
        untied = self._untied()
        self._refit(untied)
        lacking = [table for table in self._shapes() if self._loads[table].is_new or table in untied]
        if not any(table.found and table.found.references for table in lacking):
            return []
        notes = self._links.declare(self._transaction, lacking)
        self._refit(lacking)
        return notes

    def write(self, memories: ExitStack, log_of: Callable[[TableLoad], Log]) -> None:
        """A table concludes at once, so that its children find the rows that it recovers, unless deletes wait."""
        links, shapes, waiting = self._links, self._shapes(), list[Group]()
        unsettled: set[str] = set()
        for tables in links.in_order(list(self._loads)):
            loads, own = [self._loads[table] for table in tables], [shapes[one] for one in tables if one in shapes]
            parents = OrphanCheck(self._target, self._transaction, links, own)
            with parents.writing():
                self._write(parents, loads, shapes, memories, log_of)
            above = {links.name(link.parent) for shape in own for link in links.from_child(shape)}
            if above & unsettled or any(one.mode.leaving for one in loads):
                unsettled |= set(map(links.name, own))
                waiting.append((parents, loads))
            else:
                self._conclude(parents, loads)
        if waiting and not any(one.intake.objection for one in self._loads.values()):
            self._delete(waiting, log_of)
            for group in waiting:
                self._conclude(*group)

    def _untied(self) -> list[Table]:
        """The tables that may have lost a foreign key to a widening: in this run, or on MySQL in one that failed."""
        own = {
            table: has_grown(last.details.types, one.intake.columns)
            for table, one in self._loads.items()
            if one.quarantine and (last := one.quarantine.last_load) and last.details.is_own_table
        }
        grown = {table.found.name for table in own if table.found and own[table] and self._target.dialect != "sqlite"}
        return [
            table
            for table in own
            if table.found and grown & {table.found.name, *(one.parent for one in table.found.references)}
        ]

    def _refit(self, tables: Sequence[Table]) -> None:
        for table in tables:
            self._loads[table].fit(self._transaction)
        self._links = ForeignKeyGraph(self._target, self._shapes())

    def _shapes(self) -> dict[Table, TableSchema]:
        """A pipeline of one table leaves its foreign keys to the database."""
        many = (one for one in self._loads.values() if one.table.config.pipeline.has_many_tables)
        return {one.table: shape for one in many if (shape := one.mode.shape)}

    def _write(
        self,
        parents: OrphanCheck,
        loads: Sequence[TableLoad],
        shapes: dict[Table, TableSchema],
        memories: ExitStack,
        log_of: Callable[[TableLoad], Log],
    ) -> None:
        waiting = {one: WaitingRows(one) for one in loads if parents.is_circle}
        if parents.is_circle:
            parents.foresee(
                (shapes[one.table], batch) for one in loads for batch in chain(one.screened(), waiting[one].screened())
            )
        for one in loads:
            shape = shapes.get(one.table)
            one.mode.has_children = bool(shape and self._links.to_parent(shape))
            guard = partial(parents.guarding, shape, one.mode.screen) if shape else lambda write: write
            with one.table.naming():
                one.start(self._transaction, memories, guard)
                one.write(log_of(one))
                if one in waiting:
                    waiting[one].write(guard(partial(one.mode.write_tried, values={})), log_of(one))
                load_forgotten(self._target, self._transaction, one, log_of(one))

    def _conclude(self, parents: OrphanCheck, loads: Sequence[TableLoad]) -> None:
        with parents.writing():
            for one in (one for one in loads if not one.intake.objection):
                with one.table.naming():
                    one.conclude()

    def _delete(self, groups: Sequence[Group], log_of: Callable[[TableLoad], Log]) -> None:
        leaving = [one.mode.leaving for _, loads in reversed(groups) for one in loads if one.mode.leaving]
        departures = OrderedDeletes(self._transaction, self._links, leaving)
        for parents, loads in groups:
            with parents.writing():
                for one in (one for one in loads if one.plan.cursor_from and one.table.load.key):
                    with one.table.naming():
                        self._refresh(one, departures, log_of(one))
        set_checks(self._target, is_checking=False)  # rows that refer to each other go one table after the other
        departures.delete()
        set_checks(self._target, is_checking=True)

    def _refresh(self, one: TableLoad, departures: OrderedDeletes, log: Log) -> None:
        """A row may have let go of its parent without moving its cursor, as under ON DELETE SET NULL."""
        if not (shape := one.mode.shape):
            return
        key = [slot for slot in map(shape.slot, one.table.load.key) if slot]
        stale = departures.stale_rows(shape, key)

        def is_stale(keys: Rows) -> pl.Series:
            return among(hashes_of(self._target, dict(zip(key, keys.columns.values(), strict=True))), stale)

        if len(stale):
            one.read_again(is_stale, log)
