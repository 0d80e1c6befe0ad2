"""`mode: history`: a row of the table for each version of each key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any

from rowgate.config.load import VALID_FROM, VALID_TO
from rowgate.data import Batch, Column, Counts, Failures, Rows, Type, types
from rowgate.data.series import repeat
from rowgate.data.spool import KeyedHashes
from rowgate.databases import Target, Transaction, Writer
from rowgate.engine.modes.base import Delivery
from rowgate.engine.modes.history_versions import Versions
from rowgate.engine.modes.removal import FollowDeletes
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.schema import add_misfits
from rowgate.engine.stored.table import among
from rowgate.engine.stored.vanished_keys import PresentKeys
from rowgate.errors import RowgateError
from rowgate.lazy import pl


class History(FollowDeletes):
    """A version that is closed because its key is gone counts as deleted, and one that a newer closes as updated."""

    own_columns, looks_ahead = (VALID_FROM, VALID_TO), True
    _versions: Versions | None = None
    _delivery: Delivery | None = None  # None for rows out of quarantine

    @classmethod
    def current_rows(cls, target: Target) -> str:
        return f"{target.quote(VALID_TO)} IS NULL"

    def screen(self, batch: Batch) -> Batch:
        batch, version, failures = super().screen(batch), self._load.version, Failures()
        if version:
            column, shape = batch.rows.field(version), self._fitting.shape
            failures.add(column.absent, version, "version", f"The {version} is the version, so it cannot be null.")
            if shape and (slot := shape.slot(VALID_FROM)):
                add_misfits(failures, self._target, version, column, slot)
        return batch.after("load", batch.rows, failures)

    def start(self, transaction: Transaction) -> None:
        super().start(transaction)
        if self._changed:
            load, slots, table = self._load, self._fitting.slots, self._table
            ignored = {*load.row_key, *load.keep, *load.touch, *table.steps.volatile, VALID_FROM, VALID_TO}
            compared = [slot for name, slot in slots.items() if name not in ignored]
            self._versions = Versions(self._changed, load, slots, compared, table.started)

    def begin(self, delivery: Delivery) -> int:
        self._delivery, self._position = delivery, 0
        if self._versions:
            self._versions.now += timedelta(microseconds=1)
        follows_deletes = bool(self._load.deletes and delivery.is_complete and not delivery.is_outdated)
        with KeyedHashes() as keys:
            batches = self._noting_keys(delivery.batches, keys)
            closed = super().begin(delivery._replace(batches=batches, is_complete=follows_deletes))
            for _ in batches:
                pass
            repeated = (part.filter(~part["key"].is_last_distinct())["position"] for part in keys.parts())
            self._overwritten = pl.concat([pl.Series(dtype=pl.Int64), *repeated]).sort()
        return closed

    def write(self, batch: Batch) -> Batch:
        """Of the rows of a delivery that share a key, only the last is a version. Else each rerun would add them."""
        if self._delivery is None:
            return super().write(batch)
        batch, first = self.screen(batch), self._position
        self._position += batch.size
        start, end = self._overwritten.search_sorted(pl.Series([first, self._position]))
        is_last = ~among(batch.index.cast(pl.Int64) + first, self._overwritten[start:end])
        if not (self._writer and is_last.any()):
            return batch
        return batch.after("load", batch.rows, self._write(self._writer, batch.rows.filter(is_last)).among(is_last))

    def write_tried(self, batch: Batch, values: Mapping[str, Any]) -> Batch:
        self._delivery = None
        return self.write(batch)

    def stored(self, rows: Rows) -> tuple[pl.Series, Column | None]:
        keys = rows.select(self._load.row_key)
        if self._versions is None or not (fits := self._fitting.are_fitting(keys)).any():
            return repeat(False, len(rows)), None
        is_stored = self._versions.has(self._fitting.placed(keys.filter(fits)))
        return fits.clone().scatter(fits.arg_true(), is_stored), None

    def stored_rows(self) -> int:
        return self._writer.count(self._versions.is_current) if self._writer and self._versions else 0

    def finish(self) -> Counts:
        closed = self._versions.count_closed() if self._versions else 0
        return super().finish() + Counts(updated=-closed, deleted=closed)

    def _write(self, writer: Writer, rows: Rows) -> Failures:
        assert self._versions
        delivery, is_old = self._delivery, repeat(False, len(rows))
        if delivery and delivery.is_outdated and (self._load.deletes or self._load.version):
            is_old = ~is_old  # also a key that the later delivery lacks: that is why it was closed
        elif delivery and delivery.is_protected:
            is_old = delivery.is_protected(rows)
        return self._versions.write(self._fitting.placed(rows), is_old)

    def _with_own(self, columns: Mapping[str, Type]) -> Mapping[str, Type]:
        load, shape = self._load, self._fitting.shape
        for name in columns:
            if name.lower() in (VALID_FROM, VALID_TO) and not name == load.version == VALID_FROM:
                raise RowgateError(f'load: `mode: history` fills "{name}" itself. Rename that field in the mapping.')
        key = {name.lower() for name in load.key}
        if shape and any({name.lower() for name in unique} <= key for unique in shape.unique_keys):
            raise RowgateError(
                f"{self._target.label}: the table {shape.name} takes one row for each key, and `mode: history` needs "
                f"many. Load another table, or make this one's key ({', '.join((*load.key, VALID_FROM))})."
            )
        type = columns.get(load.version or "", types.TIMESTAMP)
        type = types.TIMESTAMP if type == types.TEXT else type
        return {**columns, VALID_FROM: type, VALID_TO: type} if columns else {}

    def _remove(self, table: ChangedRows, census: PresentKeys, delivery: Delivery) -> int:
        assert self._versions
        self._check_allowed(gone := census.vanished(self._versions.is_current), census)
        for keys in gone:
            self._versions.close(keys)
        return len(gone)

    def _noting_keys(self, batches: Iterable[Batch], keys: KeyedHashes) -> Iterator[Batch]:
        """Notes where in the delivery each good row is."""
        first = 0
        for batch in map(self.screen, batches):
            keys.add(key=batch.rows.select(self._load.row_key).hashes(), position=batch.index.cast(pl.Int64) + first)
            first += batch.size
            yield batch
