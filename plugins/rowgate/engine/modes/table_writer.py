"""The writer of a table, which has its row writer, its remover and its child tables take their turns."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from rowgate.data import Batch, Column, Failures, Rows
from rowgate.engine.modes.base import Changes, Delivery, DeliveryWriter, TableWriter
from rowgate.engine.modes.children.with_parents import ParentsAndChildren
from rowgate.engine.modes.policy import LoadPolicy
from rowgate.engine.modes.removing.base import Remover
from rowgate.engine.modes.writing.base import DeliveryRows, RowWriter
from rowgate.engine.steps.stream import Step
from rowgate.engine.stored.schema import MatchedTable
from rowgate.engine.stored.vanished_keys import PendingDeletes
from rowgate.lazy import pl


class ComposedWriter(TableWriter):
    def __init__(
        self,
        table: MatchedTable,
        policy: LoadPolicy,
        screen: Step,
        rows: RowWriter,
        remover: Remover,
        family: ParentsAndChildren | None,
    ) -> None:
        self._table, self._policy, self._screen = table, policy, screen
        self._rows, self._remover, self._family = rows, remover, family
        self._write_rows = family.write if family else rows.write
        self.looks_ahead = policy.looks_ahead or remover.must_go_first

    def begin(self, delivery: Delivery) -> DeliveryWriter:
        rows, removal = self._rows.begin(delivery, self._write_rows), self._remover.begin(delivery)
        write = partial(self._write, rows.write)
        if not self.looks_ahead:
            return DeliveryWriter(write, removal.note_keys, removal.apply)
        # To be present, a row need not be good. To name a group, displace a row or be a version, it must be.
        screens = self._policy.has_groups or self._policy.looks_ahead
        for batch in delivery.batches if rows.needs_preview or removal.needs_rows else ():
            batch = self._screen(batch) if screens else batch
            rows.preview(batch)
            removal.note_keys(batch)
        return DeliveryWriter(write, removed=removal.apply(), groups=removal.groups)

    def write(self, batch: Batch) -> Batch:
        return self._write(DeliveryRows(self._write_rows).write, batch)

    def look_up(self, rows: Rows) -> tuple[pl.Series, Column | None]:
        return self._rows.look_up(rows)

    def key_count(self) -> int:
        return self._table.stored.count(*self._policy.current_rows if self._policy.keeps_history else ())

    @property
    def pending_deletes(self) -> PendingDeletes | None:
        return self._remover.pending

    def finish(self) -> Changes:
        return Changes(self._remover.finish(self._rows.finish()), self._family.finish() if self._family else {})

    def _write(self, write: Callable[[Batch], Failures], batch: Batch) -> Batch:
        batch = self._screen(batch) if len(batch.rows) else batch
        return batch.after("load", batch.rows, write(batch))
