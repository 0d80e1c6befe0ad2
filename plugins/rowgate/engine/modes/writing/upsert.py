"""Inserting the rows whose key is new, and updating those that have changed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from rowgate.config.load import LoadSection
from rowgate.data import Batch, Column, Counts, Failures, Rows
from rowgate.databases import Transaction
from rowgate.databases.conditions import IsNotNull
from rowgate.engine.modes.base import Delivery
from rowgate.engine.modes.policy import DELETED_AT, LoadPolicy
from rowgate.engine.modes.writing.base import DeliveryRows, RowWriter, WriteRows
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.keys import Columns, among, filtered
from rowgate.engine.stored.schema import MatchedTable
from rowgate.lazy import pl


class Upsert(RowWriter):
    def __init__(
        self, transaction: Transaction, table: MatchedTable, changed: ChangedRows, load: LoadSection, policy: LoadPolicy
    ) -> None:
        self._table, self._changed, self._load, self._policy = table, changed, load, policy
        # A key that is made anew may start at a lower version, so the version of a marked row must not decide.
        merge = table.merge._replace(version=None) if table.merge and policy.revives_by_version else None
        self._reviver = replace(table, merge=merge).writer(transaction) if merge else None
        self._may_be_old = False  # whether the rows may have been read before the marks were set

    def write(self, rows: Rows) -> Failures:
        if self._policy.clears_marks:
            rows = rows.with_columns({DELETED_AT: Column.constant(None, len(rows))})
        columns = self._table.placed(rows)
        if self._reviver is None or self._may_be_old:
            return self._changed.write(columns)
        keys = self._changed.key_of(columns)
        if not (revives := self._are_marked(keys) & self._table.stored.hashes(keys).is_first_distinct()).any():
            return self._changed.write(columns)
        failures = self._changed.write(filtered(columns, revives), self._reviver).among(revives)
        if not revives.all():
            failures.extend(self._changed.write(filtered(columns, ~revives)).among(~revives))
        return failures

    def begin(self, delivery: Delivery, write: WriteRows) -> DeliveryRows:
        self._may_be_old = delivery.is_outdated or (self._policy.follows_deletes and not delivery.shows_deletes)
        if delivery.is_protected is None:
            return DeliveryRows(write)
        return _FillingGaps(write, self._table, self._load.key, delivery.is_protected)

    def look_up(self, rows: Rows) -> tuple[pl.Series, Column | None]:
        self._changed.restore_displaced()
        stored, keys = self._table.stored, self._table.placed(rows.select(self._load.key))
        if not self._load.version:
            return stored.has(keys), None
        is_stored, versions = stored.values_of(keys, self._table.columns[self._load.version])
        if versions is not None and self._reviver:
            versions = versions.replace(self._are_marked(keys), Column.constant(None, len(rows)))
        return is_stored, versions

    def bookmark(self) -> Callable[[], None]:
        return self._changed.bookmark()

    def finish(self) -> Counts:
        return self._changed.finish()

    def _are_marked(self, keys: Columns) -> pl.Series:
        return self._table.stored.has(keys, IsNotNull(self._table.columns[DELETED_AT].name))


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
