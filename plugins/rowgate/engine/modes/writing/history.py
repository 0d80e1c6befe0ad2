"""`mode: history`: the table has a row for each version of each key."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property

from rowgate.config.load import VALID_FROM, VALID_TO, LoadSection
from rowgate.data import Batch, Column, Counts, Failures, Rows, Type, types
from rowgate.data.series import repeat
from rowgate.data.spool import KeyedHashes
from rowgate.databases import TableSchema, Target
from rowgate.engine.modes.base import Delivery
from rowgate.engine.modes.policy import LoadPolicy
from rowgate.engine.modes.writing.base import DeliveryRows, RowWriter, WriteRows
from rowgate.engine.modes.writing.versions import Versions
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.keys import among, filtered
from rowgate.engine.stored.schema import MatchedTable, add_misfits
from rowgate.errors import RowgateError
from rowgate.lazy import pl


class History(RowWriter):
    """A new version counts as inserted, and the version that it closes as updated."""

    def __init__(
        self, table: MatchedTable, changed: ChangedRows, versions: Versions, load: LoadSection, policy: LoadPolicy
    ) -> None:
        self._table, self._changed, self._versions = table, changed, versions
        self._row_key, self._policy = load.row_key, policy

    def write(self, rows: Rows) -> Failures:
        return self._versions.write(self._table.placed(rows), is_old=repeat(False, len(rows)))

    def begin(self, delivery: Delivery, write: WriteRows) -> DeliveryRows:
        def write_versions(rows: Rows) -> Failures:
            return self._versions.write(self._table.placed(rows), is_old=self._are_old(rows, delivery))

        self._versions.begin_delivery()
        return _LastOfEachKey(write_versions, self._row_key)

    def look_up(self, rows: Rows) -> tuple[pl.Series, Column | None]:
        keys = self._table.placed(rows.select(self._row_key))
        if not (fits := self._table.stored.could_hold(keys)).any():
            return super().look_up(rows)
        return fits.clone().scatter(fits.arg_true(), self._versions.has(filtered(keys, fits))), None

    def bookmark(self) -> Callable[[], None]:
        return self._changed.bookmark()

    def finish(self) -> Counts:
        return self._changed.finish()

    def _are_old(self, rows: Rows, delivery: Delivery) -> pl.Series:
        """The mask of the rows that may fill a gap, but must not overwrite or reopen a version."""
        if delivery.is_outdated and (self._policy.follows_deletes or self._policy.has_version):
            return repeat(True, len(rows))  # also a key that the later delivery lacks: that is why it was closed
        return delivery.is_protected(rows) if delivery.is_protected else repeat(False, len(rows))


class _LastOfEachKey(DeliveryRows):
    """Of the rows of a delivery that share a key, only the last is a version. Else each rerun would add the others."""

    needs_preview = True

    def __init__(self, write: WriteRows, key: tuple[str, ...]) -> None:
        super().__init__(write)
        self._key, self._positions = key, KeyedHashes()
        self._previewed = self._written = 0  # how many of the delivery's records each pass has seen

    def preview(self, batch: Batch) -> None:
        positions = batch.index.cast(pl.Int64) + self._previewed
        self._positions.add(key=batch.rows.select(self._key).hashes(), position=positions)
        self._previewed += batch.size

    def write(self, batch: Batch) -> Failures:
        first, self._written = self._written, self._written + batch.size
        start, end = self._superseded.search_sorted(pl.Series([first, self._written]))
        is_last = ~among(batch.index.cast(pl.Int64) + first, self._superseded[start:end])
        return self._write(batch.rows.filter(is_last)).among(is_last) if is_last.any() else Failures()

    @cached_property
    def _superseded(self) -> pl.Series:
        """The positions of the rows whose key comes again later, in order."""
        with self._positions as positions:
            repeated = (part.filter(~part["key"].is_last_distinct())["position"] for part in positions.parts())
            return pl.concat([pl.Series(dtype=pl.Int64), *repeated]).sort()


def screen_versions(batch: Batch, target: Target, schema: TableSchema | None, version: str) -> Batch:
    """Reject the rows whose version cannot become their `valid_from`."""
    column, failures = batch.rows.field(version), Failures()
    failures.add(column.absent, version, "version", f"The {version} is the version, so it cannot be null.")
    if schema and (stored := schema.column(VALID_FROM)):
        add_misfits(failures, target, version, column, stored)
    return batch.after("load", batch.rows, failures)


def validity_type(fields: Mapping[str, Type], target: Target, schema: TableSchema | None, load: LoadSection) -> Type:
    """The type of `valid_from` and `valid_to`. Raise if these fields or this table cannot make a history."""
    for name in fields:
        if name.lower() in (VALID_FROM, VALID_TO) and not name == load.version == VALID_FROM:
            raise RowgateError(f'load: `mode: history` fills "{name}" itself. Rename that field in the mapping.')
    key = {name.lower() for name in load.key}
    if schema and any({name.lower() for name in unique} <= key for unique in schema.unique_keys):
        raise RowgateError(
            f"{target.label}: the table {schema.name} takes one row for each key, and `mode: history` needs "
            f"many. Load another table, or make this one's key ({', '.join((*load.key, VALID_FROM))})."
        )
    type = fields.get(load.version or "", types.TIMESTAMP)
    return types.TIMESTAMP if type == types.TEXT else type
