"""`load.children`: a parent and the rows of its lists load together, or are rejected together."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from rowgate.config.load import LoadSection
from rowgate.data import Column, Counts, Failures, Rows
from rowgate.data.series import mask_of, repeat
from rowgate.databases import Transaction
from rowgate.engine.modes.children.writer import ChildWriter
from rowgate.engine.modes.writing.base import RowWriter
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.keys import Columns, height
from rowgate.engine.stored.schema import MatchedTable
from rowgate.lazy import pl

# The rows of a batch that share a key are written in turns, so that the database checks the children of each.
# After so many turns, it checks only the children of the row that stays.
_MOST_TURNS = 16


class ParentsAndChildren:
    def __init__(
        self,
        transaction: Transaction,
        table: MatchedTable,
        parents: RowWriter,
        changed: ChangedRows | None,
        children: Sequence[ChildWriter],
        load: LoadSection,
    ) -> None:
        """`changed` is what deletes parents. An append has none."""
        self._transaction, self._table, self._parents = transaction, table, parents
        self._children, self._load = children, load
        is_emptied = not table.stored.has_rows()
        for writer in children:
            if is_emptied:
                writer.delete_all()
            if changed:
                name = table.stored.target.catalog.canonical(writer.child.table_name)
                changed.delete_with_parents(name, partial(self._delete_children, writer))

    def write(self, rows: Rows) -> Failures:
        for writer in self._children:
            writer.add_new_members(rows.field(writer.child.field))
        turns, failures = _turns(rows.select(self._load.key).hashes()), Failures()
        for turn in turns.unique().sort():
            remaining = turns == turn
            while remaining.any():
                refused, is_written = self._attempt(rows.filter(remaining))
                failures.extend(refused.among(remaining))
                remaining &= refused.passed(len(rows)) & (not is_written)
        return failures

    def finish(self) -> dict[str, Counts]:
        return {writer.child.name: writer.finish() for writer in self._children}

    def _attempt(self, rows: Rows) -> tuple[Failures, bool]:
        """Return the refused parents, and whether the others were written. If a child is refused, none is."""
        bookmarks = [self._parents.bookmark(), *(writer.bookmark() for writer in self._children)]
        with self._transaction.savepoint(*bookmarks) as undo:
            failures = self._parents.write(rows)
            parents, stays = self._as_stored(rows, failures.passed(len(rows)))
            refused = Failures()
            for writer in self._children if stays.any() else ():
                refused.extend(writer.replace(parents).among(stays))
            if refused:
                undo()
        for writer in self._children:
            writer.restore_displaced()
        return refused or failures, not refused

    def _as_stored(self, rows: Rows, is_written: pl.Series) -> tuple[Rows, pl.Series]:
        """Return the rows that the table now holds, with their keys as it spells them, and the mask of those rows."""
        load, table, stored = self._load, self._table, self._table.stored
        compared = [*load.key, *filter(None, [load.version])]
        parts = list(stored.covering([table.columns[name] for name in compared], table.placed(rows.select(load.key))))
        given = stored.hashes(table.placed(rows.select(compared)))
        held = stored.all_hashes(parts).to_frame("hash").with_row_index().unique("hash")
        at = given.to_frame("hash").join(held, on="hash", how="left", maintain_order="left")["index"]
        stays = is_written & at.is_not_null() if load.version else is_written  # else the stored version is newer
        stays = mask_of(stays.arg_true().filter(given.filter(stays).is_last_distinct()), len(rows))
        rows, at = rows.filter(stays), at.filter(stays)
        for name in load.key if parts else ():
            spelled = Column.concat([part[table.columns[name]] for part in parts]).take(at)
            rows = rows.with_columns({name: rows.field(name).replace(at.is_not_null(), spelled)})
        return rows, stays

    def _delete_children(self, writer: ChildWriter, keys: Columns) -> None:
        writer.delete_children_of(
            Rows({name: keys[self._table.columns[name]] for name in self._load.key}, height(keys))
        )


def _turns(keys: pl.Series) -> pl.Series:
    """Number the rows of each key from 1."""
    if keys.n_unique() == len(keys):
        return repeat(1, len(keys))
    return keys.to_frame("key").select(pl.col("key").cum_count().over("key").clip(upper_bound=_MOST_TURNS)).to_series()
