"""Adding rows, whatever the table holds: an append, and a `replace` that has no key."""

from __future__ import annotations

from collections.abc import Callable

from rowgate.data import Counts, Failures, Rows
from rowgate.databases import Writer
from rowgate.engine.modes.writing.base import RowWriter
from rowgate.engine.stored.diff import NO_CHANGES
from rowgate.engine.stored.schema import MatchedTable


class Insert(RowWriter):
    def __init__(self, table: MatchedTable, writer: Writer) -> None:
        self._table, self._writer = table, writer
        self.inserted = 0

    def write(self, rows: Rows) -> Failures:
        failures = self._writer.write(self._table.placed(rows))
        self.inserted += int(failures.passed(len(rows)).sum())
        return failures

    def bookmark(self) -> Callable[[], None]:
        inserted = self.inserted

        def go_back() -> None:
            self.inserted = inserted

        return go_back

    def finish(self) -> Counts:
        return NO_CHANGES + Counts(inserted=self.inserted)
