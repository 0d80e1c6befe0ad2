"""Inserting the rows whose key is new, and updating those that have changed."""

from __future__ import annotations

from collections.abc import Callable

from rowgate.config.load import LoadSection
from rowgate.data import Batch, Column, Counts, Failures, Rows
from rowgate.engine.modes.base import Delivery
from rowgate.engine.modes.policy import DELETED_AT, LoadPolicy
from rowgate.engine.modes.writing.base import DeliveryRows, RowWriter, WriteRows
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.keys import among
from rowgate.engine.stored.schema import MatchedTable
from rowgate.lazy import pl


class Upsert(RowWriter):
    def __init__(self, table: MatchedTable, changed: ChangedRows, load: LoadSection, policy: LoadPolicy) -> None:
        self._table, self._changed, self._load = table, changed, load
        self._unmarks = DELETED_AT in policy.own_columns

    def write(self, rows: Rows) -> Failures:
        if self._unmarks:
            rows = rows.with_columns({DELETED_AT: Column.constant(None, len(rows))})
        return self._changed.write(self._table.placed(rows))

    def begin(self, delivery: Delivery, write: WriteRows) -> DeliveryRows:
        if delivery.is_protected is None:
            return DeliveryRows(write)
        return _FillingGaps(write, self._table, self._load.key, delivery.is_protected)

    def look_up(self, rows: Rows) -> tuple[pl.Series, Column | None]:
        self._changed.restore_displaced()
        stored, keys = self._table.stored, self._table.placed(rows.select(self._load.key))
        if self._load.version:
            return stored.values_of(keys, self._table.columns[self._load.version])
        return stored.has(keys), None

    def bookmark(self) -> Callable[[], None]:
        return self._changed.bookmark()

    def finish(self) -> Counts:
        return self._changed.finish()


class _FillingGaps(DeliveryRows):
    """An old delivery. A row that a later delivery may have changed is written only if the table lacks its key."""

    def __init__(
        self, write: WriteRows, table: MatchedTable, key: tuple[str, ...], is_protected: Callable[[Rows], pl.Series]
    ) -> None:
        super().__init__(write)
        self._table, self._key, self._is_protected = table, key, is_protected
        self._filled = pl.Series(dtype=pl.UInt64)  # a key that this delivery has added is still its own to overwrite

    def write(self, batch: Batch) -> Failures:
        if not len(batch.rows) or not (is_protected := self._is_protected(batch.rows)).any():
            return super().write(batch)
        keys = batch.rows.select(self._key)
        is_gap = ~self._table.stored.has(self._table.placed(keys)) | among(keys.hashes(), self._filled)
        self._filled.append(keys.hashes().filter(is_gap & is_protected))
        wanted = is_gap | ~is_protected
        return self._write(batch.rows.filter(wanted)).among(wanted) if wanted.any() else Failures()
