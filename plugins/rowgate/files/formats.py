"""Which reader a file gets."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import PurePosixPath
from typing import BinaryIO, cast

from rowgate.config.files import FileOptions
from rowgate.data import Chunk
from rowgate.errors import ConfigError
from rowgate.files.file import File

_READERS = {
    "csv": "delimited",
    "tsv": "delimited",
    "json": "json_records",
    "ndjson": "json_lines",
    "xml": "xml_records",
    "xlsx": "workbook",
    "parquet": "parquet",
}
# An .xls file goes to the workbook reader, which says how to convert it.
_OTHER_EXTENSIONS = {"txt": "csv", "tab": "tsv", "jsonl": "ndjson", "xlsm": "xlsx", "xls": "xlsx", "pq": "parquet"}


def format_of(name: str, options: FileOptions) -> str:
    extension = PurePosixPath(name.lower().removesuffix(".gz")).suffix.removeprefix(".")
    format = options.format or _OTHER_EXTENSIONS.get(extension, extension)
    if format not in _READERS:
        raise ConfigError(f"{name}: its extension names no known format. Set `format` to one of {', '.join(_READERS)}.")
    return format


def has_header(format: str) -> bool:
    """Whether a file of this format names its columns before its first row."""
    return format in ("csv", "tsv", "xlsx", "parquet")


def read_file(
    stream: BinaryIO, name: str, options: FileOptions, wanted: Sequence[str] = (), optional: Sequence[str] = ()
) -> Iterator[Chunk]:
    """The file's records. A format with a header yields at least one chunk, so that its columns are known.

    `wanted` and `optional` are the columns that the config reads. A header must hold the first kind, and takes the
    config's spelling of both.
    """
    reader = import_module(f"rowgate.files.{_READERS[format_of(name, options)]}")
    if name.lower().endswith(".gz"):
        stream = cast("BinaryIO", gzip.GzipFile(fileobj=stream, mode="rb"))
    file = File(stream, name, options, tuple(dict.fromkeys(wanted)), tuple(optional))
    try:
        yield from reader.read(file)
    except MemoryError:
        raise file.error("reading it ran out of memory. Look for a record that is over the limit of 16 MB.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise file.error("it is cut off, damaged or not really gzip. Fetch it again, or correct its name.") from None
