"""The part of a mode that puts good rows into the table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from rowgate.data import Batch, Column, Counts, Failures, Rows
from rowgate.data.series import repeat
from rowgate.engine.modes.base import Delivery
from rowgate.lazy import pl

WriteRows = Callable[[Rows], Failures]


class DeliveryRows:
    """Decides which of one delivery's rows are written. This base class writes them all."""

    needs_preview = False

    def __init__(self, write: WriteRows) -> None:
        self._write = write

    def preview(self, batch: Batch) -> None:
        """Take each screened batch, before any is written."""

    def write(self, batch: Batch) -> Failures:
        """Take each screened batch in order, even one that has no rows left."""
        return self._write(batch.rows) if len(batch.rows) else Failures()


class RowWriter(ABC):
    @abstractmethod
    def write(self, rows: Rows) -> Failures:
        """Return the rows that the database refused."""

    @abstractmethod
    def bookmark(self) -> Callable[[], None]:
        """Return a callback. Call it after rolling back to the savepoint, so that undone rows are not counted."""

    @abstractmethod
    def finish(self) -> Counts: ...

    def begin(self, delivery: Delivery, write: WriteRows) -> DeliveryRows:
        """`write` is this object's own, with the writing of any child tables around it."""
        return DeliveryRows(write)

    def look_up(self, rows: Rows) -> tuple[pl.Series, Column | None]:
        """See `TableWriter.look_up`."""
        return repeat(False, len(rows)), None
