"""One table's share of a load: the batches that are to go in, and the counts that have come out so far."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from rowgate.data import Batch, Counts, Type
from rowgate.engine.pipeline.table import Table
from rowgate.engine.run.run import Run
from rowgate.engine.steps.stream import ByPiece, Stream
from rowgate.errors import RowgateError

Log = Callable[[Batch], None]  # takes each finished batch, to report its rejected rows


class TableJob:
    """Every phase of the table's load works on this. A failed run takes its counts from here."""

    def __init__(self, run: Run, table: Table, stream: Stream) -> None:
        self.run, self.table, self.plan, self.extent = run, table, run.plan.tables[table.name], run.extent(table)
        self.batches = TableBatches(run, table, stream)
        # During a delivery, only the thread that accounts for its batches changes the counts.
        self.counts = Counts()
        self.objection: RowgateError | None = None  # why the run must not commit

    def note(self, text: str) -> None:
        self.run.note(self.table, text)


class TableBatches:
    """The load takes them once, in order. It may look ahead at them any number of times."""

    def __init__(self, run: Run, table: Table, stream: Stream) -> None:
        self._run, self._table, self.stream = run, table, stream
        # Many tables are staged, so their fields are known. None then holds a batch in memory before its turn.
        first = None if table.config.pipeline.has_many_tables else self._remaining.peek()
        of_first = {name: column.type for name, column in first.rows.columns.items()} if first else {}
        self.fields: Mapping[str, Type] = stream.columns or of_first

    def of_piece(self, number: int) -> Iterator[Batch]:
        return map(self.with_all_fields, self._remaining.of([number]))

    def look_ahead(self) -> Iterator[Batch]:
        """Call this before any batch is taken. A stream that can be gone through only once is first staged."""
        if self.stream.counts is None:
            self.stream = self._run.staged(self._table, Stream(self._remaining.rest, self.stream.reached))
            del self._remaining
        return map(self.with_all_fields, self.stream.batches())

    def amend(self, change: Callable[[Iterable[Batch]], Iterable[Batch]]) -> None:
        """Call this before any batch is taken. Every later pass gets the batches as `change` gives them."""
        batches, remaining = self.stream.batches, self._remaining
        self.stream = replace(self.stream, batches=lambda: change(batches()))
        self._remaining = ByPiece(change(remaining.rest()))

    def default_to(self, fields: Mapping[str, Type]) -> None:
        """Use these fields if the source has brought none."""
        self.fields = self.fields or fields

    def with_all_fields(self, batch: Batch) -> Batch:
        """A field that these records lack is null. But a column that a file's header lacks is left alone."""
        if self._table.has_header(batch.reading.file):
            return batch
        return replace(batch, rows=batch.rows.select(self.fields))

    @cached_property
    def _remaining(self) -> ByPiece:
        return ByPiece(self.stream.batches())
