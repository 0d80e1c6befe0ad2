"""A file being read, and what every format has in common: its errors, its limits and the size of its chunks."""

from __future__ import annotations

import errno
import gzip
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import BinaryIO, Literal, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipExtFile, ZipInfo

from rowgate import limits
from rowgate.config.files import FileOptions
from rowgate.data import Chunk, Reading, Rows
from rowgate.errors import RowgateError
from rowgate.lazy import pl

BLOCK_BYTES = 3 * limits.MB
_CHUNK_CELLS = 1_000_000
_ENCRYPTED = 0x1


class Unparsed(NamedTuple):
    """A record that becomes a rejected row. The message holds none of its data."""

    raw: str
    message: str
    has_cells: bool = False  # its row holds what could be read of it, so that `skip_if` can tell a footer


@dataclass(frozen=True)
class File:
    stream: BinaryIO
    name: str
    options: FileOptions
    wanted: Sequence[str] = ()
    optional: Sequence[str] = ()
    reads_all: bool = False  # the columns that the config does not name are loaded too

    def reads(self, column: str) -> bool:
        return self.reads_all or column in (*self.wanted, *self.optional) or not (self.wanted or self.optional)

    def reading(self, numbers: Literal["plain", "cell", "semicolon"], *, xml: bool = False) -> Reading:
        return Reading(self.name, self.options.decimal or numbers, xml)

    @contextmanager
    def seekable(self, most_bytes: float = math.inf) -> Iterator[BinaryIO]:
        """The stream, or a temporary copy of it, for a format whose index is at its end."""
        if self.stream.seekable() and not isinstance(self.stream, gzip.GzipFile | ZipExtFile):
            yield self.stream
            return
        with tempfile.TemporaryFile() as copy:
            while block := self.stream.read(BLOCK_BYTES):
                copy.write(block)
                if copy.tell() > most_bytes:
                    raise self.too_large_unpacked()
            copy.seek(0)
            yield copy

    def check_unpacking(self, members: Sequence[ZipInfo]) -> None:
        """zipfile unpacks no more than the size that a member declares, and only deflated ones a little at a time."""
        if sum(member.file_size for member in members) > limits.WORKBOOK_BYTES:
            raise self.too_large_unpacked()
        if any(member.flag_bits & _ENCRYPTED for member in members):
            raise self.error("it has a password. Unpack it, or zip it again with none.")
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
            raise self.error("its compression is not Deflate. Unpack it, or zip it again in the usual way.")

    def error(self, problem: str, line: int | None = None) -> RowgateError:
        return RowgateError(f"{self.name}:{line}: {problem}" if line else f"{self.name}: {problem}")

    def too_large(self, line: int | None, advice: str = "Split it up or remove it.") -> RowgateError:
        return self.error(f"a record is over the limit of {limits.RECORD_BYTES // limits.MB} MB. {advice}", line)

    def too_large_unpacked(self) -> RowgateError:
        return self.error("unpacked, it is over the limit of 1 GB. Give the rows as a .csv or .csv.gz, of any size.")

    def too_deep(self, line: int | None) -> RowgateError:
        return self.error(f"the nesting is over the limit of {limits.NESTING} levels. Flatten the data.", line)

    def too_wide(self, line: int | None) -> RowgateError:
        return self.error(f"the file is over the limit of {limits.COLUMNS:,} columns. Export fewer.", line)


def clock_text(length: timedelta) -> str:
    """A length of time as 30:15:00."""
    hours, rest = divmod(abs(length), timedelta(hours=1))
    return f"{'-' if length < timedelta() else ''}{hours:02}{(datetime.min + rest).time().isoformat()[2:]}"


def wrong_count(cells: int, named: int) -> str:
    return f"The row has {cells} field{'s' * (cells != 1)}, but the header names {named}."


def is_store_failure(error: Exception) -> bool:
    """Whether the disk or the store failed. Libraries also raise a bare OSError, or seek astray, at a damaged file."""
    return isinstance(error, OSError) and (type(error) is not OSError or error.errno not in (None, errno.EINVAL))


def chunk_rows(width: int) -> int:
    """The most rows in a chunk of this many columns. Even an empty cell takes memory."""
    return max(1, min(limits.batch_rows(), _CHUNK_CELLS // max(1, width)))


def spans(height: int, width: int) -> Iterator[slice]:
    """Equal parts of `height` rows, each small enough for a chunk."""
    parts = -(-height // chunk_rows(width))
    for part in range(parts):
        yield slice(height * part // parts, height * (part + 1) // parts)


def line_range(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, dtype=pl.Int64, eager=True)


def make_chunk(table: Rows, reading: Reading, lines: pl.Series | None, unparsed: dict[int, Unparsed]) -> Chunk:
    if not unparsed:
        return Chunk(table, reading, lines)
    columns = dict(zip(Unparsed._fields, zip(*unparsed.values(), strict=True), strict=True))
    frame = pl.DataFrame({"index": pl.Series(list(unparsed), dtype=pl.UInt32), **columns})
    return Chunk(table, reading, lines, frame.sort("index"))
