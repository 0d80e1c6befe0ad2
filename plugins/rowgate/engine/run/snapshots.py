"""One connection for all the tables that a run reads from one database, so that they share one snapshot."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rowgate.databases import Query, Source, open_source
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.plan import Plan


class Snapshots:
    """A connection is closed after its last table, or else at the end of the `with` block."""

    def __init__(self, tables: list[Table], plan: Plan, note: Callable[[list[str]], None]) -> None:
        self._tables, self._plan, self._note = tables, plan, note
        self._last = {_database(table): table for table in tables if table.query}
        self._open: dict[object, Source] = {}

    @contextmanager
    def of(self, table: Table) -> Iterator[Source]:
        is_new = _database(table) not in self._open
        source = open_source(table.source_connection()) if is_new else self._open.pop(_database(table))
        try:
            if is_new:
                self._note(source.pin(self._queries(_database(table))))
            yield source
        except BaseException:
            source.close()
            raise
        if table is self._last[_database(table)]:
            source.close()
        else:
            self._open[_database(table)] = source

    def _queries(self, database: object) -> list[Query]:
        """All that the run will read there."""
        plans = ((one, self._plan.tables[one.name]) for one in self._tables if one.query and _database(one) == database)
        return [plan.query(table) for table, plan in plans if plan.pieces]

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._open.popitem()[1].close()


def _database(table: Table) -> object:
    return table.source.connection, table.source.database
