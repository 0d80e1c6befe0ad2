"""Batches as Arrow files, each with a size and a checksum that its reader verifies.

A column is written once. A later step's batch refers to the files that hold the columns which that step left alone.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

import msgspec

from rowgate import storage
from rowgate.data import Batch, Chunk, Column, Reading, Rows, Type
from rowgate.data.lists import numbering
from rowgate.data.series import choose
from rowgate.errors import StaleReadError
from rowgate.lazy import pl
from rowgate.staging.folder import RunFolder

_VIEW_BYTES = 16  # what a text takes beside its letters


class StagedFile(msgspec.Struct, frozen=True, array_like=True):
    name: str
    size: int
    checksum: int


# Which of a batch's files, and which series in it. Each is as long as the chunk, with nulls for the rows left behind.
Address = tuple[int, int]


class StagedColumn(msgspec.Struct, frozen=True, array_like=True):
    type: Type
    values: Address
    kinds: Address | None


class StagedChunk(msgspec.Struct, frozen=True):
    columns: dict[str, StagedColumn]
    height: int
    reading: Reading
    lines: Address | None
    unparsed: StagedFile | None


class StagedBatch(msgspec.Struct, frozen=True):
    files: tuple[StagedFile, ...]
    chunk: StagedChunk
    columns: dict[str, StagedColumn]
    remains: Address | None  # the mask of the remaining rows, unless they all do
    failures: StagedFile | None
    skipped: int
    warnings: StagedFile | None

    @property
    def types(self) -> dict[str, Type]:
        return {name: column.type for name, column in self.columns.items()}


class BatchFiles:
    """The batch files of one run. Each BatchFiles writes under names of its own, so two tries of a task never mix."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.batches
        self._names = (f"{token}-{number:06}" for token in [os.urandom(4).hex()] for number in count())

    def put_batch(self, batch: Batch) -> StagedBatch:
        if isinstance(earlier := batch.chunk, _StagedSeries):
            layer, chunk = _Layer(earlier.staged.files, earlier.in_memory()), earlier.staged.chunk
        else:
            layer, read = _Layer((), ()), batch.chunk()
            lines = None if read.lines is None else layer.add(read.lines)
            unparsed = self.put_frame(read.unparsed)
            chunk = StagedChunk(layer.place(read.table), batch.size, read.reading, lines, unparsed)
        remains = None if len(batch.rows) == batch.size else batch.remains
        columns, mask = layer.place(batch.rows, remains), None if remains is None else layer.add(remains)
        files = (*layer.earlier, *filter(None, [self.put_frame(layer.frame())]))
        failures, warnings = self.put_frame(batch.failures), self.put_frame(batch.warnings)
        return StagedBatch(files, chunk, columns, mask, failures, batch.skipped, warnings)

    def get_batch(self, staged: StagedBatch) -> Batch:
        series, size = _StagedSeries(self, staged), staged.chunk.height
        rows, index = series.rows(staged.columns), numbering(size)
        if staged.remains:
            rows, index = rows.filter(remains := series.at(staged.remains)), index.filter(remains)
        batch = Batch(series, staged.chunk.reading, size, rows, index, self.get_frame(staged.failures), staged.skipped)
        return replace(batch, warnings=self.get_frame(staged.warnings))

    def put_frame(self, frame: pl.DataFrame | None) -> StagedFile | None:
        return None if frame is None else self.put(_encoded(frame), "arrow")

    def get_frame(self, file: StagedFile | None) -> pl.DataFrame | None:
        return _decoded(self.get(file)) if file else None

    def put(self, content: bytes | memoryview, suffix: str) -> StagedFile:
        path = self._path / f"{next(self._names)}.{suffix}"
        storage.make_private_folder(self._path)
        with storage.explained(path):
            path.write_bytes(content)
        return StagedFile(path.name, len(content), zlib.crc32(content))

    def get(self, file: StagedFile) -> bytes:
        path = self._path / file.name
        content = storage.read(path) or b""
        if (len(content), zlib.crc32(content)) != (file.size, file.checksum):
            raise StaleReadError(
                f"{path}: this staged batch is missing or damaged, or this worker does not share ROWGATE_STAGING."
            )
        return content


class _StagedSeries:
    """Those of one batch, each file read when it is first needed. Calling it gives the batch's chunk."""

    def __init__(self, files: BatchFiles, staged: StagedBatch) -> None:
        self._files, self.staged = files, staged
        self._read: dict[int, list[pl.Series]] = {}

    def __call__(self) -> Chunk:
        chunk = self.staged.chunk
        lines = self.at(chunk.lines) if chunk.lines else None
        return Chunk(self.rows(chunk.columns), chunk.reading, lines, self._files.get_frame(chunk.unparsed))

    def rows(self, staged: dict[str, StagedColumn]) -> Rows:
        columns = {
            name: Column(self.at(one.values), self.at(one.kinds) if one.kinds else None, one.type)
            for name, one in staged.items()
        }
        return Rows(columns, self.staged.chunk.height)

    def at(self, address: Address) -> pl.Series:
        file, position = address
        if file not in self._read:
            frame = self._files.get_frame(self.staged.files[file])
            assert frame is not None
            self._read[file] = frame.get_columns()
        return self._read[file][position]

    def in_memory(self) -> list[tuple[Address, pl.Series]]:
        return [((file, position), one) for file, some in self._read.items() for position, one in enumerate(some)]


class _Layer:
    """The file that one step adds to a batch: the series that the earlier files lack."""

    def __init__(self, earlier: tuple[StagedFile, ...], known: Iterable[tuple[Address, pl.Series]]) -> None:
        self.earlier, self._known = earlier, list(known)
        self._own: list[pl.Series] = []

    def add(self, series: pl.Series) -> Address:
        address = len(self.earlier), len(self._own)
        self._own.append(series.alias(str(len(self._own))))
        self._known.append((address, series))
        return address

    def place(self, rows: Rows, remains: pl.Series | None = None) -> dict[str, StagedColumn]:
        def remaining(series: pl.Series) -> pl.Series:
            return series if remains is None else series.filter(remains)

        alike = {_ends(some): (address, some) for address, whole in self._known for some in [remaining(whole)]}
        spread = None if remains is None else choose(remains, remains.cum_sum() - 1)

        def address_of(series: pl.Series) -> Address:
            address, known = alike.get(ends := _ends(series), (None, series))
            if address is None or not _are_same(known, series):
                address = self.add(series if spread is None else series.gather(spread))
                alike[ends] = address, series
            return address

        return {
            name: StagedColumn(one.type, address_of(one.values), None if one.kinds is None else address_of(one.kinds))
            for name, one in rows.columns.items()
        }

    def frame(self) -> pl.DataFrame | None:
        return pl.DataFrame(self._own) if self._own else None


def _ends(series: pl.Series) -> tuple[Any, ...]:
    """Enough to tell most columns apart, so that each is compared in full with only one."""
    return (series.dtype, series[0], series[len(series) // 2], series[-1]) if len(series) else (series.dtype,)


def _are_same(one: pl.Series, other: pl.Series) -> bool:
    if one.dtype == pl.Float64:  # by their bits, since 0.0 equals -0.0
        one, other = one.reinterpret(dtype=pl.Int64), other.reinterpret(dtype=pl.Int64)
    return one is other or one.equals(other)


def _encoded(frame: pl.DataFrame) -> memoryview:
    """By pyarrow, which with the reading takes half as long as polars."""
    import pyarrow as pa

    table, buffer = pa.table(frame), pa.BufferOutputStream(pa.system_memory_pool())
    if table.get_total_buffer_size() > 2 * frame.estimated_size() + _VIEW_BYTES * frame.height * frame.width:
        table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())  # a slice would bring all of its whole's text
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(buffer, table.schema, options=options) as stream:
        stream.write_table(table)
    return memoryview(buffer.getvalue())


def _decoded(content: bytes) -> pl.DataFrame:
    import pyarrow as pa

    options, pool = pa.ipc.IpcReadOptions(use_threads=False), pa.system_memory_pool()  # its own keeps 50 MB
    return pl.DataFrame(pa.ipc.open_stream(content, options=options, memory_pool=pool))
