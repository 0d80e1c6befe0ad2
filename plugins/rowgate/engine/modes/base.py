"""What the load asks of a table, whatever its mode. Each of these objects gives the next:

Destination.prepare → PreparedTable.open → TableWriter.begin → DeliveryWriter
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from rowgate.data import Batch, Column, Counts, Rows, Type
from rowgate.data.series import repeat
from rowgate.databases import TableSchema, Transaction
from rowgate.engine.steps.stream import Step
from rowgate.engine.stored.diff import NO_CHANGES
from rowgate.engine.stored.vanished_keys import PendingDeletes
from rowgate.lazy import pl

GroupChecksums = tuple[int, ...] | None  # of a delivery's values of `by`. None if they are many, or unknown.


class Delivery(NamedTuple):
    """One file, the parts of one file set, or what a query gave."""

    batches: Iterable[Batch]  # a look ahead at its rows. Empty unless the writer looks ahead.
    note: Callable[[str], None]
    shows_deletes: bool  # a stored row that it lacks is gone from the source
    source_keys: Iterable[Rows] | None  # the keys of all the source's rows, where it has only the changed rows
    is_outdated: bool  # it is older than a delivery that an earlier run loaded
    is_protected: Callable[[Rows], pl.Series] | None  # tells the rows that must not overwrite a stored one


class DeliveryWriter(NamedTuple):
    write: Step
    note_keys: Callable[[Batch], None] = lambda _: None  # takes each batch before any row is kept from `write`
    end: Callable[[], object] = lambda: None
    removed: int = 0  # how many stored rows were removed before any was written
    groups: GroupChecksums = None


class Changes(NamedTuple):
    counts: Counts
    children: Mapping[str, Counts] = {}  # of the tables in `load.children`


class TableWriter:
    """Writes one table, inside the run's transaction. This base class serves a table that has nothing to take."""

    looks_ahead = False  # whether `begin` goes through the delivery's batches

    def begin(self, delivery: Delivery) -> DeliveryWriter:
        return DeliveryWriter(self.write)

    def write(self, batch: Batch) -> Batch:
        """Write rows that are no part of a delivery, and reject those that the table will not take."""
        return batch

    def write_retried(self, batch: Batch, values: Mapping[str, Any]) -> Batch:
        """Write rows out of quarantine. `values` are the params and the window that they were read with."""
        return self.write(batch)

    def look_up(self, rows: Rows) -> tuple[pl.Series, Column | None]:
        """Return the mask of the rows whose key the table is known to have, and the stored version of each."""
        return repeat(False, len(rows)), None

    def key_count(self) -> int:
        """How many keys the table has. In a history, only those with a current version count."""
        return 0

    @property
    def pending_deletes(self) -> PendingDeletes | None:
        return None

    def finish(self) -> Changes:
        return Changes(NO_CHANGES)


class PreparedTable(NamedTuple):
    added_columns: list[str]
    # Takes whether another table of the run refers to this one. On MySQL, prepare every table before opening any.
    open: Callable[[bool], TableWriter]


class Destination(ABC):
    """Where a table's good rows go: a table that rowgate writes, or the user's own statement."""

    @property
    def schema(self) -> TableSchema | None:
        """None for the user's own statement, and while the table is missing."""
        return None

    @abstractmethod
    def screen(self, batch: Batch) -> Batch:
        """Reject the rows that the table is known not to take. Nothing is written."""

    @abstractmethod
    def dry_run(self, fields: Mapping[str, Type]) -> list[str]:
        """Say what `prepare` would do, and raise what it would raise. Nothing is written."""

    @abstractmethod
    def prepare(self, transaction: Transaction, fields: Mapping[str, Type]) -> PreparedTable:
        """Create or alter the table, so that it can take these fields."""
