"""Writing a stream to staging, so that another task or a second pass can read it."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from rowgate import limits
from rowgate.data import Counts, Type, types
from rowgate.engine.ranges.window import point_of, text_of
from rowgate.engine.steps.stream import Progress, Stream
from rowgate.errors import RowgateError
from rowgate.staging.batches import BatchFiles, StagedBatch


class Checkpoint(msgspec.Struct, frozen=True):
    batches: tuple[StagedBatch, ...]
    counts: Counts
    reached: tuple[str, ...]
    held: str | None = None  # why the table could not be staged


def stage(stream: Stream, files: BatchFiles, progress: Progress) -> Checkpoint:
    staged, counts = [], Counts()
    for batch in stream.batches():
        staged.append(files.put_batch(batch))
        progress(counts := counts + Counts.of(batch))
    return Checkpoint(tuple(staged), counts, tuple(str(text_of(point)) for point in stream.reached()))


def resume(checkpoints: Sequence[Checkpoint], files: BatchFiles) -> Stream:
    """Join the checkpoints of a source's parts into one stream."""
    staged = [batch for checkpoint in checkpoints for batch in checkpoint.batches]
    return Stream(
        lambda: map(files.get_batch, staged),
        lambda: [point for one in checkpoints for point in map(point_of, one.reached) if point is not None],
        _columns_of(staged),
        sum((checkpoint.counts for checkpoint in checkpoints), Counts()),
    )


def _columns_of(batches: Sequence[StagedBatch]) -> dict[str, Type]:
    columns: dict[str, Type] = {}
    for batch in batches:
        for name, type in batch.types.items():
            columns[name] = types.common(columns.get(name, type), type)
    if len(columns) > limits.COLUMNS:
        raise RowgateError(f"the rows have {len(columns):,} columns in all, over the limit of {limits.COLUMNS:,}.")
    return columns
