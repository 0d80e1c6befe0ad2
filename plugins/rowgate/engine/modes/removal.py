"""The modes that remove or mark the rows whose keys the source no longer has."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime

from rowgate.data import Batch, Column, Counts, Failures, Rows, Type, types
from rowgate.databases import Target, Transaction, Writer
from rowgate.engine.modes.base import Delivery, Mode, Upsert
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.table import Columns, KeySet
from rowgate.engine.stored.vanished_keys import DELETED_AT, PendingDeletes, PresentKeys, check_allowed


class FollowDeletes(Upsert):
    """Upserts, and deletes the rows whose keys did not come.

    The deletes come last, which takes one pass over the delivery, unless a row that goes may be in another's way.
    """

    removes_rows = True
    _census: PresentKeys | None = None  # while a delivery that may tell which rows are gone is being counted

    def prepare(self, transaction: Transaction, columns: Mapping[str, Type]) -> list[str]:
        """A source with no record names no columns, and yet says that every key is gone."""
        shape, named = self._fitting.shape, [name for names in self._load.named_fields.values() for name in names]
        if not columns and shape and all(map(shape.slot, named)):
            columns = dict.fromkeys(named, types.UNKNOWN)
        return super().prepare(transaction, self._with_own(columns))

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        return super().rehearse(self._with_own(columns))

    def start(self, transaction: Transaction) -> None:
        super().start(transaction)
        writer, load = self._writer, self._load
        has_rivals = writer and writer.merge and writer.shape.has_rivals(writer.merge.key)
        self.looks_ahead |= bool(load.by or load.children or has_rivals)

    def begin(self, delivery: Delivery) -> int:
        super().begin(delivery)
        if not (self._writer and self._changed and delivery.is_complete):
            return 0
        self._changed.put_back()
        load, self._counted = self._load, delivery
        self._current_before = self._writer.count(self.current_rows(self._target))
        if not (load.by or self._current_before or self._target.has_rows(self._writer.shape.name)):
            return 0
        key = [self._fitting.slots[name] for name in load.key]
        self._census = PresentKeys(self._changed.stored, key, in_groups=bool(load.by))
        self.groups = () if load.by else None
        for rows in delivery.keys or ():
            self._count_in(self._census, rows)
        if not self.looks_ahead:
            return 0
        for batch in delivery.batches:
            # Only a group, or a row that makes room, must be known to be good. Any other is present either way.
            batch = self.see(self.screen(batch) if load.by or load.mode == "replace" else batch)
            if len(batch.rows):
                self._make_room(self._fitting.placed(batch.rows))
        return self._close_census()

    def see(self, batch: Batch) -> Batch:
        """A rejected row is present."""
        if census := self._census:
            census.is_sure &= batch.failures is None or not (batch.failures["step"] == "query").any()
            self._count_in(census, batch.rows)
            if len(batch.rows) < batch.size:
                census.add(self._fitting.fitting(self._table.fields_of_rejected(batch, self._load.key)))
        return batch

    def end(self) -> None:
        self._close_census()

    def _count_in(self, census: PresentKeys, rows: Rows) -> None:
        census.add(self._fitting.fitting(rows.select(self._load.key)))
        if census.groups is not None and len(rows):
            census.groups.add(self._groups_of(rows))

    def _close_census(self) -> int:
        """Removes and counts the rows that the delivery lacks."""
        census, self._census = self._census, None
        if census and not census.is_sure:
            self._counted.note("A record could not be read, and it may be any row, so none was deleted.")
        return self._remove(self._changed, census, self._counted) if self._changed and census and census.is_sure else 0

    def _check_allowed(self, gone: KeySet, census: PresentKeys) -> None:
        if gone:
            check_allowed(self._load, len(gone), self._current_before, has_rows=bool(census.present))

    def _with_own(self, columns: Mapping[str, Type]) -> Mapping[str, Type]:
        return columns

    def _make_room(self, rows: Columns) -> None:
        pass

    def _remove(self, table: ChangedRows, census: PresentKeys, delivery: Delivery) -> int:
        gone = census.vanished(also=self.leaving.keys if self.leaving else ())
        self.leaving = None
        self._check_allowed(gone, census)
        if gone:
            if self.has_children or (self._load.deletes and self._target.referring(table.stored.writer.shape)):
                self.leaving = PendingDeletes(table, gone)
            for keys in () if self.leaving else gone:
                table.delete(keys)
        return len(gone)


class MarkDeletes(FollowDeletes):
    """A row that is marked counts as deleted."""

    own_columns = (DELETED_AT,)
    _marked = 0

    @classmethod
    def current_rows(cls, target: Target) -> str:
        return f"{target.quote(DELETED_AT)} IS NULL"

    def finish(self) -> Counts:
        counts = super().finish()
        return counts + Counts(updated=-min(self._marked, counts.updated or 0), deleted=self._marked)

    def _write(self, writer: Writer, rows: Rows) -> Failures:
        return super()._write(writer, rows.with_columns({DELETED_AT: Column.constant(None, len(rows))}))

    def _with_own(self, columns: Mapping[str, Type]) -> Mapping[str, Type]:
        return {**columns, DELETED_AT: types.TIMESTAMP} if columns else {}

    def _remove(self, table: ChangedRows, census: PresentKeys, delivery: Delivery) -> int:
        slot = self._fitting.slots[DELETED_AT]
        is_live = self.current_rows(self._target)
        for keys in () if delivery.keys is None else census.returned(f"NOT ({is_live})"):
            table.amend(keys, {slot: None})
        self._check_allowed(gone := census.vanished(is_live), census)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for keys in gone:
            table.amend(keys, {slot: now})
        self._marked += len(gone)
        return len(gone)


class ReplaceByKey(FollowDeletes):
    replaces_table, may_fill_gaps, looks_ahead = True, False, True

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        return Upsert

    def _make_room(self, rows: Columns) -> None:
        if self._changed:
            self._changed.displace(rows)


class ReplaceGroupsByKey(ReplaceByKey):
    replaces_table = False
