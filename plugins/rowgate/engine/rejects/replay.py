"""Taking rows through a table's steps outside the run's own stream: to retry them, read them again or check an edit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

from rowgate.data import Batch, Chunk, Rows, Type
from rowgate.data.values import decoder
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.engine.pipeline.table import Table
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import with_edits
from rowgate.quarantine.storage.entries import no_failures


class Replay(ExitStack):
    """A row from the quarantine is replayed with the param values of the run that read it.

    A hand-written DAG may have a Python step, which only its own task can call. A replayed row would bypass that
    step, so for such a run nothing is replayed.
    """

    def __init__(self, pipeline: Pipeline, *, has_python_step: bool = False) -> None:
        super().__init__()
        self.is_allowed = not has_python_step
        self._own = pipeline
        self._others: dict[str, Pipeline] = {}  # the same config with other param values, by those values as JSON
        self._lacks_a_lookup = False

    def from_quarantine(self, name: str, params: str, chunk: Chunk, edits: pl.DataFrame) -> tuple[Table, Batch] | None:
        """Return the batch, and the table as it is with these params. None if this run cannot replay these rows."""
        if not self.is_allowed or not (pipeline := self._with_params(params, may_read_lookups=False)):
            return None
        table = _table_of(pipeline, name)
        return (table, _through_steps(table, _admitted(table, chunk, edits))) if table else None

    def from_source(self, table: Table, chunks: Iterable[Chunk], admit: Callable[[Chunk], Batch]) -> Iterator[Batch]:
        """The chunks make one delivery. None is taken if this run cannot replay rows."""
        table.steps.new_delivery()
        return (_through_steps(table, admit(chunk)) for chunk in (chunks if self.is_allowed else ()))

    def fields(self, table: Table, samples: Iterable[Chunk]) -> dict[str, Type]:
        """The fields that rows like these would bring to the load."""
        fields: dict[str, Type] = {}
        for chunk in samples if self.is_allowed else ():
            batch = _through_steps(table, table.admit(Chunk(chunk.table.slice(0, 0), chunk.reading)))
            fields |= {name: column.type for name, column in batch.rows.columns.items()}
        return fields

    def check(self, name: str, params: str, chunk: Chunk, edits: pl.DataFrame) -> pl.DataFrame | None:
        """What the steps find wrong with these rows, given these edits. None if that cannot be told here.

        The API server may lack something that a step needs, such as the secret of a hash. The next run then checks.
        """
        batch = None
        with suppress(RowgateError):
            if (pipeline := self._with_params(params)) and (table := _table_of(pipeline, name)):
                self._read_lookups(pipeline)
                batch = _through_steps(table, _admitted(table, chunk, edits), maps=not self._lacks_a_lookup)
        if batch is None:
            return None
        failures = no_failures() if batch.failures is None else batch.failures
        if not self._lacks_a_lookup:
            return failures
        failures = failures.remove(rule="exists")
        return failures if failures.height else None

    def _with_params(self, params: str, *, may_read_lookups: bool = True) -> Pipeline | None:
        """Return None if a lookup would have to be read with other values, and that is not allowed."""
        own, given = self._own, decoder.decode(params)
        values: dict[str, Any] = {param: given.get(param, value) for param, value in own.params.items()}
        if values == own.params or params in self._others:
            return self._others.get(params, own)
        other = self.enter_context(closing(Pipeline(own.config, own.started, values)))
        other.discover(own.found)
        differing = [f":{param}" for param, value in values.items() if value != own.params[param]]
        for lookup in other.lookups.values():
            if not any(param in (lookup.section.query or "") for param in differing):
                lookup.read = lambda same: own.lookups[same.name].chunk
            elif not may_read_lookups:
                return None
        self._others[params] = other
        return other

    def _read_lookups(self, pipeline: Pipeline) -> None:
        """A lookup that cannot be reached counts as empty, so that the other rules are still checked."""
        for lookup in pipeline.lookups.values():
            try:
                _ = lookup.chunk
            except RowgateError:
                lookup.chunk, self._lacks_a_lookup = Chunk(Rows({}, 0)), True


def _table_of(pipeline: Pipeline, name: str) -> Table | None:
    return next((table for table in pipeline.tables if table.name == name), None)


def _admitted(table: Table, chunk: Chunk, edits: pl.DataFrame) -> Batch:
    table.steps.new_delivery()
    return with_edits(chunk, edits, table.admit)


def _through_steps(table: Table, batch: Batch, *, maps: bool = True) -> Batch:
    batch = table.steps.validate(batch)
    return table.steps.map(batch) if maps else batch
