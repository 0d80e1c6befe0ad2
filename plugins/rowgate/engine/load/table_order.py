"""Writing a run's tables in one transaction: parents before their children, and deletes the other way round."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import NamedTuple

from rowgate.databases import TableName, TableSchema, Target, Transaction
from rowgate.engine.load.circular_retry import CircularRetry
from rowgate.engine.load.job import Log, TableJob
from rowgate.engine.load.reread import source_lacks
from rowgate.engine.load.schema_drift import has_grown
from rowgate.engine.load.table_load import ConcludedLoad, OpenLoad, PreparedLoad, WrittenLoad
from rowgate.engine.pipeline.table import Table
from rowgate.engine.relations.graph import ForeignKeyGraph
from rowgate.engine.relations.held_parents import without_absent_parents
from rowgate.engine.relations.ordered_deletes import OrderedDeletes
from rowgate.engine.relations.orphans import OrphanCheck
from rowgate.engine.steps.stream import Step

Prepared = Mapping[Table, PreparedLoad]


def prepare_tables(
    target: Target, transaction: Transaction, loads: Sequence[OpenLoad], held: Sequence[Table]
) -> PreparedTables:
    """Make every change of schema before any row is written, since MySQL commits at each.

    The `held` tables are not written, but their foreign keys still count.
    """
    of_held = {table: one for table in held if table.target and (one := target.catalog.describe(table.target))}
    absent = {table.found.name for table in held if table.found and table not in of_held}
    prepared: dict[Table, PreparedLoad] = {}
    for load in loads:
        with load.job.table.naming():
            prepared[load.job.table] = load.prepare(transaction)

    def describe_anew(tables: Collection[Table]) -> ForeignKeyGraph:
        prepared.update({table: prepared[table].described_anew(transaction) for table in tables})
        # A pipeline of one table leaves its foreign keys to the database.
        many = {table: load for table, load in prepared.items() if table.config.pipeline.has_many_tables}
        schemas = {table: one for table, load in many.items() if (one := load.destination.schema)}
        return ForeignKeyGraph(target, schemas | of_held)

    widened = _beside_widened_columns(prepared) if transaction.widening_drops_foreign_keys else []
    graph = describe_anew(widened)
    new = [table for table, load in prepared.items() if load.opened.is_new]
    referring = _referring_to(new, prepared) if transaction.adds_foreign_keys_to_filled_tables else []
    lacking = [table for table in dict.fromkeys(new + widened + referring) if table in graph.schemas]
    if lacking and any(table.found and table.found.references for table in graph.schemas):
        loads[0].job.run.notes += graph.add_source_keys(transaction, lacking)
        graph = describe_anew(lacking)
    for table in filter(graph.schemas.__contains__, prepared):
        with table.naming():
            graph.check_keys(table)
    return PreparedTables(target, transaction, prepared, graph, absent)


def _referring_to(parents: Sequence[Table], prepared: Prepared) -> list[Table]:
    """Those of rowgate's own tables that refer to a new one, as to a parent that was held at first."""
    names = {table.found.name for table in parents if table.found}
    return [
        table
        for table, load in prepared.items()
        if table.found and load.source_types.is_own_table and names & {one.parent for one in table.found.references}
    ]


def _beside_widened_columns(prepared: Prepared) -> list[Table]:
    """The tables that may have lost a foreign key to a widening: in this run, or on MySQL in a run that failed."""
    is_grown = {
        table: has_grown(last.details.types, load.job.batches.fields)
        for table, load in prepared.items()
        if (last := load.quarantine.last_load) and last.details.is_own_table
    }
    grown = {table.found.name for table in is_grown if table.found and is_grown[table]}
    return [
        table
        for table in is_grown
        if table.found and grown & {table.found.name, *(one.parent for one in table.found.references)}
    ]


class _Group(NamedTuple):
    """One written table, or several that refer to each other in a circle."""

    orphans: OrphanCheck
    loads: list[WrittenLoad]


class PreparedTables:
    def __init__(
        self, target: Target, transaction: Transaction, loads: Prepared, graph: ForeignKeyGraph, absent: Collection[str]
    ) -> None:
        """`absent` names the held tables that the target does not have."""
        self._target, self._transaction, self._loads, self._graph = target, transaction, loads, graph
        self._absent = absent

    def write(self, log_of: Callable[[TableJob], Log], hash_files: ExitStack) -> list[ConcludedLoad]:
        """Return every table's concluded load, unless one of them objects to the commit.

        A table concludes as soon as it is written, so that its children find the rows that it recovers. But it waits
        if it, or a table above it, has pending deletes.
        """
        graph, concluded, waiting = self._graph, list[ConcludedLoad](), list[_Group]()
        unconcluded: set[TableName] = set()
        for tables in graph.in_order(list(self._loads)):
            schemas = [graph.schemas[table] for table in tables if table in graph.schemas]
            orphans = OrphanCheck(self._target, self._transaction, graph, schemas, self._source_lacks)
            with orphans.writing():
                group = _Group(orphans, list(self._write_group(tables, orphans, log_of, hash_files)))
            parents = {graph.name(link.parent) for schema in schemas for link in graph.from_child(schema)}
            if parents & unconcluded or any(load.pending_deletes for load in group.loads):
                unconcluded |= set(map(graph.name, schemas))
                waiting.append(group)
            else:
                concluded += _conclude(group)
        if waiting and not any(load.job.objection for load in self._loads.values()):
            self._delete(waiting)
            concluded += (load for group in waiting for load in _conclude(group))
        return concluded

    def _write_group(
        self, tables: Sequence[Table], orphans: OrphanCheck, log_of: Callable[[TableJob], Log], hash_files: ExitStack
    ) -> Iterator[WrittenLoad]:
        schemas = self._graph.schemas
        retries = {table: CircularRetry(self._loads[table]) for table in tables if orphans.is_circle}
        if retries:
            coming = {table: chain(self._loads[table].screened(), retry.screened()) for table, retry in retries.items()}
            orphans.foresee((schemas[table], batch) for table, batches in coming.items() for batch in batches)
        for table in tables:
            load, schema = self._loads[table], schemas.get(table)
            guard = partial(self._guard, load, orphans)
            is_parent, log = bool(schema and self._graph.to_parent(schema)), log_of(load.job)
            with table.naming():
                written = load.write(guard, log, hash_files, is_parent=is_parent)
                if table in retries:
                    retries[table].write(written, log)
                written.load_missing_rows()
                written.reread_waiting_rows()
            yield written

    def _guard(self, load: PreparedLoad, orphans: OrphanCheck, write: Step) -> Step:
        """Return a `write` that first rejects the rows whose parents are missing."""
        if schema := self._graph.schemas.get(table := load.job.table):
            write = orphans.guard(schema, load.destination.screen, write)
        return without_absent_parents(table, self._absent, write)

    def _source_lacks(self, parent: TableSchema, column: str, value: str) -> bool:
        graph = self._graph
        tables = [table for table, schema in graph.schemas.items() if graph.name(schema) == graph.name(parent)]
        return bool(tables) and all(
            table in self._loads and source_lacks(self._loads[table].job, column, value) for table in tables
        )

    def _delete(self, groups: Sequence[_Group]) -> None:
        pending = [load.pending_deletes for group in reversed(groups) for load in group.loads if load.pending_deletes]
        deletes = OrderedDeletes(self._target, self._graph, pending)
        # A row may have let go of its parent without moving its cursor, as under ON DELETE SET NULL.
        for orphans, loads in groups:
            with orphans.writing():
                for load in loads:
                    table, schema = load.job.table, load.schema
                    if schema and table.load.key and load.job.extent.unread_range:
                        with table.naming():
                            load.reread(deletes.blocking_keys(schema, schema.all_columns(table.load.key)))
        deletes.apply(self._transaction)


def _conclude(group: _Group) -> list[ConcludedLoad]:
    concluded = []
    with group.orphans.writing():
        for load in group.loads:
            if not load.job.objection:
                with load.job.table.naming():
                    concluded.append(load.conclude())
    return concluded
