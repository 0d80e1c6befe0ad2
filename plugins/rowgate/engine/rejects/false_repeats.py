"""Taking back a row that `unique` rejected only because an earlier row was corrected to its key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from rowgate.data import Batch, Chunk, Column, Rows
from rowgate.engine.pipeline.table import Table
from rowgate.engine.stored.keys import among
from rowgate.lazy import pl
from rowgate.quarantine.storage.entries import records_at
from rowgate.report.masking import origins

# Takes one record and its edits through the steps again. It gives None if the run cannot.
ReplayRecord = Callable[[Chunk, "pl.DataFrame"], Batch | None]


class FalseRepeats:
    """The rules run before the load can refuse the corrected row, so they take the key's real row for the repeat."""

    def __init__(self, table: Table, key: Iterable[str], replay: ReplayRecord) -> None:
        self._exposure, self._replay = table.lineage.exposure(), replay
        self._columns = set(table.lineage.source_columns(key) or ())
        self._found: dict[str, tuple[int, int, Rows]] = {}  # by key: its batch's number, its position, and its row
        self._met: set[str] = set()

    def note(self, number: int, batch: Batch, keys: pl.Series, claimed: list[str], edits: pl.DataFrame) -> None:
        """`keys` has the key of each record whose key was not corrected. `claimed` are the corrected keys so far."""
        for at in keys.is_in(claimed).fill_null(False).arg_true():
            if keys[at] not in self._met and self._only_repeats_key(batch, at):
                record = records_at(batch.chunk(), pl.Series([at], dtype=pl.UInt32))
                replayed = self._replay(record, edits.filter(index=at).with_columns(index=pl.lit(0, pl.UInt32)))
                if replayed and len(replayed.rows):
                    self._found[keys[at]] = number, at, replayed.rows
            self._met.add(keys[at])

    def forget(self, hashes: pl.Series) -> None:
        """Take the hashes of the keys that have passed the rules without a correction. Their repeats are real."""
        keys = pl.Series(list(self._found), dtype=pl.String)
        for key in keys.filter(among(keys.hash(), hashes)):
            del self._found[key]

    def restored(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for number, batch in enumerate(batches):
            for _, at, row in (one for one in self._found.values() if one[0] == number):
                batch = _with_row(batch, at, row)
            yield batch

    def _only_repeats_key(self, batch: Batch, at: int) -> bool:
        found = [] if batch.failures is None else batch.failures.filter(index=at).select("rule", "field").rows()
        return bool(found) and all(
            rule == "unique" and set(origins("validate", field, self._exposure)) == self._columns
            for rule, field in found
        )


def _with_row(batch: Batch, at: int, row: Rows) -> Batch:
    assert batch.failures is not None
    index, failures = pl.concat([batch.index, pl.Series([at], dtype=pl.UInt32)]), batch.failures.remove(index=at)
    names = batch.rows.columns | row.columns
    rows = Rows({name: Column.concat([batch.rows.field(name), row.field(name)]) for name in names}, len(index))
    return replace(
        batch, rows=rows.take(index.arg_sort()), index=index.sort(), failures=failures if failures.height else None
    )
