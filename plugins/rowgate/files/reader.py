"""A file of any format, as chunks."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import BinaryIO, cast

from rowgate.config.files import FileOptions
from rowgate.data import Chunk
from rowgate.files import zipped
from rowgate.files.amending import amended
from rowgate.files.file import File
from rowgate.files.folders import supplied_columns
from rowgate.files.formats import READERS, format_of


def read_file(
    stream: BinaryIO,
    name: str,
    options: FileOptions,
    wanted: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    start: str = "",
    reads_all: bool = False,
) -> Iterator[Chunk]:
    """The file's records. A format with a header yields at least one chunk, so that its columns are known.

    `wanted` and `optional` are the columns that the config reads. A header must hold the first kind, and takes the
    config's spelling of both. `start` is the folder from which the file's path counts.
    """
    if name.lower().endswith(".gz"):
        stream = cast("BinaryIO", gzip.GzipFile(fileobj=stream, mode="rb"))
    file = File(stream, name, options, tuple(dict.fromkeys(wanted)), tuple(optional), reads_all)
    read = partial(_read_one, start, name)
    try:
        yield from zipped.read(file, read) if format_of(name, options) == "zip" else read(file)
    except MemoryError:
        raise file.error("reading it ran out of memory. Look for a record that is over the limit of 16 MB.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise file.error("it is cut off, damaged or not really gzip. Fetch it again, or correct its name.") from None


def _read_one(start: str, outer_name: str, file: File) -> Iterator[Chunk]:
    read = (*file.wanted, *file.optional)
    supplied = supplied_columns(start, outer_name, read, member=file.name.removeprefix(outer_name))
    wanted = [name for name in file.wanted if name not in supplied]
    file = replace(file, wanted=wanted, optional=[name for name in read if name not in wanted])
    for chunk in import_module(f"rowgate.files.{READERS[format_of(file.name, file.options)]}").read(file):
        yield amended(chunk, file, supplied)
