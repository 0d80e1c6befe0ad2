"""The rows of a child table, and those that the source's lists would give it, in a form that `verify` can compare."""

from __future__ import annotations

from collections.abc import Iterator

from rowgate.config.load import POSITION
from rowgate.data import Batch, Column, Failures, Rows
from rowgate.data.series import choose, repeat
from rowgate.databases import Target
from rowgate.engine.modes.child_table import ChildTable
from rowgate.engine.pipeline.table import Table
from rowgate.engine.stored.table import hashes_of, plain_slots
from rowgate.lazy import pl


class ChildRows(ChildTable):
    """Each child as its `position` and a hash of its values, which is null if the table lacks a column for one."""

    def __init__(self, target: Target, table: Table, name: str) -> None:
        super().__init__(target, table.load, table.steps, name)
        shape = self._shape = self._fitting.shape
        if shape is None or self.field in table.steps.volatile:
            slots = []
        else:
            slots = (
                plain_slots(shape) if self._declared is None else list(filter(None, map(shape.slot, self._declared)))
            )
        self._compared = [slot for slot in slots if not self._is_key(slot.name)]

    def screen(self, batch: Batch) -> Batch:
        lists = self.lists(batch.rows, batch.reading, failures := Failures())
        return batch.after("load", batch.rows.with_columns({self.field: lists}), failures)

    def of_source(self, parents: Rows) -> tuple[pl.Series, pl.DataFrame]:
        """With the place of each child's parent among these screened rows."""
        members, owners = self._members(parents.field(self.field))
        hashes = self._hashes(members)
        for name, column in self._without_key(members).items():
            if not (self._shape and self._shape.slot(name)):
                hashes = choose(column.absent, hashes).cast(pl.UInt64)
        return owners, _children(self._keys(parents, owners).field(POSITION), hashes)

    def stored(self) -> Iterator[tuple[Rows, pl.DataFrame]]:
        """With the key of each child's parent."""
        key = list(filter(None, map(self._shape.slot, self._key))) if self._shape else []
        if self._shape and len(key) == len(self._key):
            for rows in self._target.select(self._shape, [*key, *self._compared]):
                *link, position = list(rows.columns.values())[: len(key)]
                parents = Rows(dict(zip(self._link, link, strict=True)), len(rows))
                yield parents, _children(position, self._hashes(rows))

    def key_of(self, parent: dict[str, object], position: int) -> dict[str, object]:
        return {name: parent[field] for field, name in self._link.items()} | {POSITION: position}

    def _hashes(self, rows: Rows) -> pl.Series:
        spelt = {name.lower(): column for name, column in rows.columns.items()}
        columns = {slot: spelt.get(slot.name.lower(), rows.field(slot.name)) for slot in self._compared}
        return hashes_of(self._target, columns) if columns and len(rows) else repeat(0, len(rows), pl.UInt64)


def _children(position: Column, hashes: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"position": position.text.cast(pl.Int64, strict=False).fill_null(0), "row": hashes})
