"""Keys that come more than once: within one delivery, and again in a later delivery."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

from rowgate.config.load import LoadSection
from rowgate.data import Batch, Rows
from rowgate.data.series import repeat
from rowgate.data.spool import KeyedHashes, Spool
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.plan import TablePlan
from rowgate.engine.steps.stream import Stream
from rowgate.lazy import pl


class RepeatedKeys(KeyedHashes):
    """The rows of one delivery whose key an earlier row had too."""

    def __init__(self, load: LoadSection, delivery: str) -> None:
        super().__init__()
        self._load, self._delivery = load, delivery
        # Integers that only ever rise have no repeat. Their hashes wait here, in case a later one falls.
        self._rising, self._greatest = Spool["pl.Series"](), -math.inf

    def note(self, batch: Batch) -> None:
        if not (self._load.key and len(keys := batch.rows.select(self._load.row_key))):
            return
        first = next(iter(keys.columns.values()))
        numbers = first.values if first.kinds is None and first.values.dtype == pl.Int64 else None
        if numbers is not None and not numbers.has_nulls() and numbers[0] > self._greatest and _rise(numbers):
            self._greatest = numbers[-1]
            self._rising.park(keys.hashes())
            return
        self._greatest = math.inf
        for hashes in chain(self._rising, [keys.hashes()]):
            self.add(key=hashes)

    def report(self, note: Callable[[str], None]) -> int:
        """Return how many rows repeat a key, and leave a note if any do."""
        if repeats := sum(part.height - part["key"].n_unique() for part in self.parts()):
            is_by_version = self._load.version and self._load.version not in self._load.row_key
            winner = f"the greatest {self._load.version}" if is_by_version else "the last one"
            where, verb = self._delivery and f"{self._delivery}: ", "row repeats" if repeats == 1 else "rows repeat"
            note(
                f"{where}{repeats:,} {verb} the key ({', '.join(self._load.row_key)}) of an earlier row, and {winner} "
                "wins. The rule `unique` would reject repeats."
            )
        return repeats


def _rise(numbers: pl.Series) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())


class LaterKeys:
    """The keys of the deliveries that a run reads again. An older delivery must leave their rows alone.

    That holds even if the later row is rejected this time, since its last good copy must stay.
    """

    def __init__(self, table: Table, plan: TablePlan, stream: Stream) -> None:
        self._pieces, self._key = plan.pieces, table.load.key
        self._last = pl.DataFrame(schema={"key": pl.UInt64, "delivery": pl.Int32})
        again = {
            n for n, piece in enumerate(plan.pieces) if piece.is_read_again and piece.delivery > plan.pieces[0].delivery
        }
        for batch in stream.batches() if again and not table.load.version else ():
            if batch.reading.piece in again:
                keys = pl.concat(
                    [batch.rows.select(self._key).hashes(), table.fields_of_rejected(batch, self._key).hashes()]
                )
                delivery = pl.lit(plan.pieces[batch.reading.piece].delivery, pl.Int32)
                self._last.vstack(keys.to_frame("key").with_columns(delivery=delivery), in_place=True)
        if self._last.height:
            self._last = self._last.group_by("key").max().sort("key")

    def protected(self, numbers: Sequence[int]) -> Callable[[Rows], pl.Series] | None:
        """Return a test for the rows of these pieces that may be added, but must not overwrite a stored row."""
        if not numbers:
            return None
        if (piece := self._pieces[numbers[0]]).is_overtaken:
            return lambda rows: repeat(True, len(rows))
        return partial(self._come_later, piece.delivery) if self._last.height else None

    def _come_later(self, delivery: int, rows: Rows) -> pl.Series:
        keys = rows.select(self._key).hashes()
        found = self._last[self._last["key"].search_sorted(keys).clip(upper_bound=self._last.height - 1)]
        return (found["key"] == keys) & (found["delivery"] > delivery)
