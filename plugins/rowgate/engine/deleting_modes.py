"""The modes that remove or mark the rows whose keys the source no longer has."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime

from rowgate.data import Column, Counts, Failures, Rows, Type, types
from rowgate.databases import Target, Transaction, Writer
from rowgate.engine.changes import ChangedRows
from rowgate.engine.deletes import DELETED_AT, Census, Leaving, check_allowed
from rowgate.engine.modes import Delivery, Mode, Upsert
from rowgate.engine.stored import Columns


class FollowDeletes(Upsert):
    """Deletes the rows whose keys did not come, and then upserts."""

    looks_ahead = True

    def prepare(self, transaction: Transaction, columns: Mapping[str, Type]) -> list[str]:
        """A source with no record names no columns, and yet says that every key is gone."""
        shape, named = self._fitting.shape, [name for names in self._load.named_fields.values() for name in names]
        if not columns and shape and all(map(shape.slot, named)):
            columns = dict.fromkeys(named, types.UNKNOWN)
        return super().prepare(transaction, self._with_own(columns))

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        return super().rehearse(self._with_own(columns))

    def begin(self, delivery: Delivery) -> int:
        super().begin(delivery)
        if not (self._writer and self._changed and delivery.is_complete):
            return 0
        self._changed.put_back()
        if not (self._load.by or self._target.has_rows(self._writer.shape.name)):
            return 0
        census = self._census(delivery, self._changed.stored, self._make_room)
        return self._remove(self._changed, census, delivery) if census else 0

    def _with_own(self, columns: Mapping[str, Type]) -> Mapping[str, Type]:
        return columns

    def _make_room(self, rows: Columns) -> None:
        pass

    def _remove(self, table: ChangedRows, census: Census, delivery: Delivery) -> int:
        gone = census.vanished(also=self.leaving.keys if self.leaving else ())
        self.leaving = None
        if gone:
            check_allowed(self._load, len(gone), self.stored_rows(), has_rows=bool(census.present))
            if self.has_children or (self._load.deletes and self._target.referring(table.stored.writer.shape)):
                self.leaving = Leaving(table, gone)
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

    def _remove(self, table: ChangedRows, census: Census, delivery: Delivery) -> int:
        slot = self._fitting.slots[DELETED_AT]
        is_live = self.current_rows(self._target)
        for keys in () if delivery.keys is None else census.returned(f"NOT ({is_live})"):
            table.amend(keys, {slot: None})
        if gone := census.vanished(is_live):
            check_allowed(self._load, len(gone), table.stored.writer.count(is_live), has_rows=bool(census.present))
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for keys in gone:
            table.amend(keys, {slot: now})
        self._marked += len(gone)
        return len(gone)


class ReplaceByKey(FollowDeletes):
    replaces_table, may_fill_gaps = True, False

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        return Upsert

    def _make_room(self, rows: Columns) -> None:
        if self._changed:
            self._changed.displace(rows)


class ReplaceGroupsByKey(ReplaceByKey):
    replaces_table = False
