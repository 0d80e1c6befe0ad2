"""The steps one at a time, each taking the batches that the one before it left in staging."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from rowgate import limits
from rowgate.data import Batch, Type, types
from rowgate.engine.cursor import furthest
from rowgate.engine.gate import Tally
from rowgate.engine.load import Cargo
from rowgate.engine.overlap import ahead
from rowgate.engine.read import Reader
from rowgate.engine.run import Run
from rowgate.engine.window import point_of, text_of
from rowgate.errors import RowgateError
from rowgate.staging.batches import BatchFiles, StagedBatch, StagedChunk

Progress = Callable[[Tally], None]


class Checkpoint(msgspec.Struct, frozen=True):
    """What one step made of one part of the source: chunks from the query step, batches from the others."""

    greatest: str | None = None
    tally: Tally = Tally()
    chunks: tuple[StagedChunk, ...] = ()
    batches: tuple[StagedBatch, ...] = ()


def query(run: Run, progress: Progress, part: int = 0, parts: int = 1) -> Checkpoint:
    reader, files, chunks, tally = (
        Reader(run.program, run.plan, part, parts, run.note),
        BatchFiles(run.folder),
        [],
        Tally(),
    )
    for chunk in reader:
        chunks.append(files.put_chunk(chunk))
        progress(tally := tally + Tally(read=len(chunk.table)))
    return Checkpoint(text_of(reader.greatest), tally, chunks=tuple(chunks))


def transform(
    run: Run, given: Checkpoint, step: str, change: Callable[[Batch], Batch], progress: Progress
) -> Checkpoint:
    files, staged, tally = BatchFiles(run.folder), [], Tally()
    for batch, chunk in ahead(((change(batch), chunk) for batch, chunk in batches_of(run, given)), step):
        staged.append(files.put_batch(batch, chunk))
        progress(tally := tally + Tally.of(batch))
    return Checkpoint(given.greatest, tally, batches=tuple(staged))


def cargo(run: Run, outputs: Sequence[Checkpoint], progress: Progress) -> Cargo:
    return Cargo(
        lambda: ahead((batch for output in outputs for batch, _ in batches_of(run, output)), "load"),
        lambda: furthest(*(point_of(output.greatest) for output in outputs)),
        _all_columns(batch for output in outputs for batch in output.batches),
        sum((output.tally for output in outputs), Tally()),
        progress,
    )


def batches_of(run: Run, output: Checkpoint) -> Iterator[tuple[Batch, StagedChunk]]:
    files = BatchFiles(run.folder)
    for chunk in output.chunks:
        yield run.program.admit(files.get_chunk(chunk)), chunk
    for batch in output.batches:
        yield files.get_batch(batch), batch.chunk


def _all_columns(batches: Iterable[StagedBatch]) -> dict[str, Type]:
    columns: dict[str, Type] = {}
    for batch in batches:
        for name, type in batch.rows.types.items():
            columns[name] = type if columns.get(name, type) == type else types.UNKNOWN
    if len(columns) > limits.COLUMNS:
        raise RowgateError(f"the rows have {len(columns):,} columns in all, over the limit of {limits.COLUMNS:,}.")
    return columns
