"""Chunks and batches as Arrow files, each with a size and a checksum that its reader verifies."""

from __future__ import annotations

import io
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import msgspec

from rowgate import storage
from rowgate.data import Batch, Chunk, Column, Reading, Rows, Type
from rowgate.errors import StaleReadError
from rowgate.lazy import pl
from rowgate.staging.folder import RunFolder


class StagedFile(msgspec.Struct, frozen=True, array_like=True):
    name: str
    size: int
    checksum: int


class StagedRows(msgspec.Struct, frozen=True):
    """A table, and beside it some Series of the same height."""

    file: StagedFile
    height: int
    types: dict[str, Type]


class StagedChunk(msgspec.Struct, frozen=True):
    rows: StagedRows
    reading: Reading
    unparsed: StagedFile | None


class StagedBatch(msgspec.Struct, frozen=True):
    chunk: StagedChunk
    rows: StagedRows | None  # None while they are the chunk's own
    failures: StagedFile | None
    skipped: int
    warnings: StagedFile | None = None

    @property
    def types(self) -> dict[str, Type]:
        return (self.rows or self.chunk.rows).types


@dataclass(frozen=True)
class _ChunkInStaging:
    """The `chunk` of a batch that came from staging, which need not be written again."""

    read: Callable[[], Chunk]
    staged: StagedChunk

    def __call__(self) -> Chunk:
        return self.read()


class BatchFiles:
    """The batch files of one run. Each BatchFiles writes under names of its own, so two tries of a task never mix."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.batches
        self._names = (f"{token}-{number:06}" for token in [os.urandom(4).hex()] for number in count())

    def _put_chunk(self, chunk: Chunk) -> StagedChunk:
        rows = self._put_table(chunk.table, lines=chunk.lines)
        return StagedChunk(rows, chunk.reading, self._put_frame(chunk.unparsed))

    def _get_chunk(self, staged: StagedChunk) -> Chunk:
        table, beside = self._get_table(staged.rows)
        return Chunk(table, staged.reading, beside("lines"), self._get_frame(staged.unparsed))

    def put_batch(self, batch: Batch) -> StagedBatch:
        if isinstance(batch.chunk, _ChunkInStaging):
            chunk, is_as_read = batch.chunk.staged, False
        else:
            chunk, is_as_read = self._put_chunk(batch.chunk()), batch.rows is batch.chunk().table
        rows = None if is_as_read else self._put_table(batch.rows, index=batch.index)
        return StagedBatch(chunk, rows, self._put_frame(batch.failures), batch.skipped, self._put_frame(batch.warnings))

    def get_batch(self, staged: StagedBatch) -> Batch:
        chunk = _ChunkInStaging(partial(self._get_chunk, staged.chunk), staged.chunk)
        if staged.rows is None:
            return replace(Batch.start(chunk()), chunk=chunk)
        rows, beside = self._get_table(staged.rows)
        index, failures = beside("index"), self._get_frame(staged.failures)
        assert index is not None
        batch = Batch(chunk, staged.chunk.reading, staged.chunk.rows.height, rows, index, failures, staged.skipped)
        return replace(batch, warnings=self._get_frame(staged.warnings))

    def put(self, content: bytes | memoryview, suffix: str) -> StagedFile:
        path = self._path / f"{next(self._names)}.{suffix}"
        storage.make_private_folder(self._path)
        with storage.explained(path):
            path.write_bytes(content)
        return StagedFile(path.name, len(content), zlib.crc32(content))

    def get(self, file: StagedFile) -> bytes:
        path = self._path / file.name
        with storage.explained(path):
            try:
                content = path.read_bytes()
            except FileNotFoundError:
                content = b""
        if (len(content), zlib.crc32(content)) != (file.size, file.checksum):
            raise StaleReadError(
                f"{path}: this staged batch is missing or damaged, or this worker does not share ROWGATE_STAGING."
            )
        return content

    def _put_table(self, table: Rows, **beside: pl.Series | None) -> StagedRows:
        series = dict(beside)
        for number, column in enumerate(table.columns.values()):
            series |= {f"values {number}": column.values, f"kinds {number}": column.kinds}
        file = self._put_frame(pl.DataFrame({name: one for name, one in series.items() if one is not None}))
        assert file is not None
        return StagedRows(file, table.height, {name: column.type for name, column in table.columns.items()})

    def _get_table(self, rows: StagedRows) -> tuple[Rows, Callable[[str], pl.Series | None]]:
        series = pl.read_ipc(self.get(rows.file)).to_dict()
        columns = {
            name: Column(series[f"values {number}"], series.get(f"kinds {number}"), type)
            for number, (name, type) in enumerate(rows.types.items())
        }
        return Rows(columns, rows.height), series.get

    def _put_frame(self, frame: pl.DataFrame | None) -> StagedFile | None:
        if frame is None:
            return None
        buffer = io.BytesIO()
        frame.write_ipc(buffer, compression="lz4")
        return self.put(buffer.getbuffer(), "arrow")

    def _get_frame(self, file: StagedFile | None) -> pl.DataFrame | None:
        return pl.read_ipc(self.get(file)) if file else None
