"""`load.children`: a parent and the rows of its lists load, or are rejected, together."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, cached_property, partial

from rowgate.data import Batch, Column, Counts, Failures, Rows, Type
from rowgate.data.series import repeat
from rowgate.databases import Transaction, Writer
from rowgate.databases.catalogue import Catalogue
from rowgate.engine.modes.base import IntoTable, Mode, Upsert
from rowgate.engine.modes.child_table import ChildTable
from rowgate.engine.stored.savepoint import savepoint
from rowgate.engine.stored.table import Columns, StoredRows, height
from rowgate.lazy import pl

# The rows of a batch that share a key are written in turns, so that the database sees the children of each. Past so
# many, it sees only those of the row that stays.
_MOST_TURNS = 16


@cache
def with_children(mode: type[Mode]) -> type[Mode]:
    return type(mode.__name__, (_WithChildren, mode), {"_parents": mode})


def _turns(keys: pl.Series) -> pl.Series:
    if keys.n_unique() == len(keys):
        return repeat(1, len(keys))
    return keys.to_frame("key").select(pl.col("key").cum_count().over("key").clip(upper_bound=_MOST_TURNS)).to_series()


class _WithChildren(IntoTable):
    """Stands before the mode that loads the parents."""

    _parents: type[Mode]

    @classmethod
    def without_deleting(cls) -> type[Mode]:
        return with_children(cls._parents.without_deleting())

    @cached_property
    def _children(self) -> list[ChildTable]:
        return [ChildTable(self._target, self._load, self._table.steps, name) for name in self._load.children]

    def screen(self, batch: Batch) -> Batch:
        batch, failures = super().screen(batch), Failures()
        lists = {child.field: child.lists(batch.rows, batch.reading, failures) for child in self._children}
        return batch.after("load", batch.rows.with_columns(lists), failures)

    def rehearse(self, columns: Mapping[str, Type]) -> list[str]:
        said = super().rehearse(columns)
        return said + [line for child in self._children if columns for line in child.rehearse(columns)]

    def prepare(self, transaction: Transaction, columns: Mapping[str, Type]) -> list[str]:
        added, fitting = super().prepare(transaction, columns), self._fitting
        if fitting.shape and fitting.slots:
            fitting.check_key(fitting.shape)  # which an append would not ask for
            for child in self._children:
                added += child.prepare(transaction, columns, fitting.shape)
        return added

    def start(self, transaction: Transaction) -> None:
        super().start(transaction)
        is_emptied = self._writer and not self._target.has_rows(self._writer.shape.name)
        for child in self._children:
            child.start(transaction)
            if is_emptied:
                child.delete(None)
            if isinstance(self, Upsert) and self._changed:
                name = Catalogue(self._target).name(child.target_name)
                self._changed.followers[name] = partial(self._delete_from, child)

    def children_changes(self) -> dict[str, Counts]:
        return {child.name: child.finish() for child in self._children}

    def _write(self, writer: Writer, rows: Rows) -> Failures:
        for child in self._children:
            child.widen(rows.field(child.field))
        turns, failures = _turns(rows.select(self._load.key).hashes()), Failures()
        for turn in turns.unique().sort():
            remaining = turns == turn
            while remaining.any():
                refused, is_written = self._attempt(writer, rows.filter(remaining))
                failures.extend(refused.among(remaining))
                remaining &= refused.passed(len(rows)) & (not is_written)
        return failures

    def _attempt(self, writer: Writer, rows: Rows) -> tuple[Failures, bool]:
        """Writes nothing if the database refuses a child, and gives the parents of those."""
        with savepoint(self._target, self._bookmark(), *(child.bookmark() for child in self._children)) as undo:
            wanted = self._wanted(rows)
            failures = super()._write(writer, rows)  # type: ignore[safe-super]
            parents, stays = self._as_stored(StoredRows(writer), rows, wanted & failures.passed(len(rows)))
            refused = Failures()
            for child in self._children if stays.any() else ():
                refused.extend(child.replace(parents).among(stays))
            if refused:
                undo()
        for child in self._children:
            child.settle()
        return refused or failures, not refused

    def _as_stored(self, stored: StoredRows, rows: Rows, is_written: pl.Series) -> tuple[Rows, pl.Series]:
        """The rows that the table now holds, with their keys as it spells them, and their mask."""
        load, slots = self._load, self._fitting.slots
        key, compared = self._fitting.placed(rows.select(load.key)), [*load.key, *filter(None, [load.version])]
        parts = list(stored.covering([slots[name] for name in compared], key))
        given = stored.hashes(self._fitting.placed(rows.select(compared)))
        held = stored.all_hashes(parts).to_frame("hash").with_row_index().unique("hash")
        at = given.to_frame("hash").join(held, on="hash", how="left", maintain_order="left")["index"]
        stays = is_written & at.is_not_null() if load.version else is_written  # else the stored version is newer
        stays = repeat(False, len(rows)).scatter(stays.arg_true().filter(given.filter(stays).is_last_distinct()), True)
        rows, at = rows.filter(stays), at.filter(stays)
        for name in load.key if parts else ():
            spelt = Column.concat([part[slots[name]] for part in parts]).take(at)
            rows = rows.with_columns({name: rows.field(name).replace(at.is_not_null(), spelt)})
        return rows, stays

    def _delete_from(self, child: ChildTable, keys: Columns) -> None:
        child.delete(Rows({name: keys[self._fitting.slots[name]] for name in self._load.key}, height(keys)))
