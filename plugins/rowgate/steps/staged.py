"""The steps one at a time, each taking the batches that the one before it left in staging."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from rowgate import limits
from rowgate.data import Batch, Type, types
from rowgate.errors import RowgateError
from rowgate.staging.batches import Shelf, StagedBatch, StagedChunk
from rowgate.steps.cursor import furthest
from rowgate.steps.gate import Tally
from rowgate.steps.load import Cargo
from rowgate.steps.overlap import ahead
from rowgate.steps.query import Reader
from rowgate.steps.run import Run
from rowgate.steps.window import point_of, text_of

Progress = Callable[[Tally], None]


class Output(msgspec.Struct, frozen=True):
    """What one step made of one part of the source: chunks from the query step, batches from the others."""

    greatest: str | None = None
    tally: Tally = Tally()
    chunks: tuple[StagedChunk, ...] = ()
    batches: tuple[StagedBatch, ...] = ()


def query(run: Run, progress: Progress, part: int = 0, parts: int = 1) -> Output:
    reader, shelf, chunks, tally = Reader(run.program, run.plan, part, parts, run.note), Shelf(run.folder), [], Tally()
    for chunk in reader:
        chunks.append(shelf.put_chunk(chunk))
        progress(tally := tally + Tally(read=len(chunk.table)))
    return Output(text_of(reader.greatest), tally, chunks=tuple(chunks))


def transform(run: Run, given: Output, step: str, change: Callable[[Batch], Batch], progress: Progress) -> Output:
    shelf, staged, tally = Shelf(run.folder), [], Tally()
    for batch, chunk in ahead(((change(batch), chunk) for batch, chunk in batches_of(run, given)), step):
        staged.append(shelf.put_batch(batch, chunk))
        progress(tally := tally + Tally.of(batch))
    return Output(given.greatest, tally, batches=tuple(staged))


def cargo(run: Run, outputs: Sequence[Output], progress: Progress) -> Cargo:
    return Cargo(
        lambda: ahead((batch for output in outputs for batch, _ in batches_of(run, output)), "load"),
        lambda: furthest(*(point_of(output.greatest) for output in outputs)),
        _all_columns(batch for output in outputs for batch in output.batches),
        sum((output.tally for output in outputs), Tally()),
        progress,
    )


def batches_of(run: Run, output: Output) -> Iterator[tuple[Batch, StagedChunk]]:
    shelf = Shelf(run.folder)
    for chunk in output.chunks:
        yield run.program.admit(shelf.get_chunk(chunk)), chunk
    for batch in output.batches:
        yield shelf.get_batch(batch), batch.chunk


def _all_columns(batches: Iterable[StagedBatch]) -> dict[str, Type]:
    columns: dict[str, Type] = {}
    for batch in batches:
        for name, type in batch.rows.types.items():
            columns[name] = type if columns.get(name, type) == type else types.UNKNOWN
    if len(columns) > limits.COLUMNS:
        raise RowgateError(f"the rows have {len(columns):,} columns in all, over the limit of {limits.COLUMNS:,}.")
    return columns
