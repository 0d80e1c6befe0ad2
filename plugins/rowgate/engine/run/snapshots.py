"""One connection for all the tables that a run reads from one database, so that they share one snapshot."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rowgate.databases import Source, open_source
from rowgate.engine.pipeline.table import Table


class Snapshots:
    """A connection is closed after its last table, or else at the end of the `with` block."""

    def __init__(self, tables: list[Table]) -> None:
        self._last = {_database(table): table for table in tables if table.query}
        self._open: dict[object, Source] = {}

    @contextmanager
    def of(self, table: Table) -> Iterator[Source]:
        source = self._open.pop(_database(table), None) or open_source(table.source_connection())
        try:
            yield source
        except BaseException:
            source.close()
            raise
        if table is self._last[_database(table)]:
            source.close()
        else:
            self._open[_database(table)] = source

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._open.popitem()[1].close()


def _database(table: Table) -> object:
    return table.source.connection, table.source.database
