"""A zip of data files, which are the parts of one table."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import BinaryIO, cast
from zipfile import BadZipFile, ZipFile, ZipInfo

from rowgate import limits
from rowgate.data import Chunk
from rowgate.errors import RowgateError, suggest
from rowgate.files.file import File, is_store_failure
from rowgate.files.formats import format_by_extension, has_header

_MOST_MEMBERS = 10_000
_HIDDEN = re.compile(r"(^|/)(\.[^./]|~\$|__MACOSX/|_SUCCESS$)")
_PAPERWORK = re.compile(
    r"(read[ _-]?me|licen[cs]e|copying|notice|changelog|citation)([\W_].*)?\.txt|(datapackage|manifest)\.json",
    re.IGNORECASE,
)
_CHOOSE = "Set `members` to a pattern for the files that hold the rows, such as orders*.csv."


def read(file: File, read_member: Callable[[File], Iterator[Chunk]]) -> Iterator[Chunk]:
    with file.seekable(limits.WORKBOOK_BYTES) as stream:
        try:
            with ZipFile(stream) as archive:
                yield from _chunks(file, archive, read_member)
        except (BadZipFile, EOFError, zlib.error, NotImplementedError, UnicodeDecodeError, OSError) as error:
            if is_store_failure(error):
                raise
            raise file.error("it is cut off, damaged or not really a zip. Fetch it again.") from None


def _chunks(file: File, archive: ZipFile, read_member: Callable[[File], Iterator[Chunk]]) -> Iterator[Chunk]:
    members = _data_files(file, archive)
    _check(file, members)
    first_columns: set[str] = set()
    for member in members:
        with archive.open(member) as stream:
            part = replace(file, stream=cast("BinaryIO", stream), name=f"{file.name}/{member.filename}")
            try:
                for chunk in read_member(part):
                    columns = set(chunk.table.columns)
                    first_columns = first_columns or columns
                    # With names to look for, each header was checked already.
                    if columns and not file.wanted and not _are_mostly_alike(columns, first_columns):
                        raise part.error(f"its columns are not those of {members[0].filename}.")
                    yield chunk
            except RowgateError as error:
                if len(members) > 1 and not file.options.members:
                    error.args = (
                        f"{error} If this file is no part of the table, set `members` to a pattern for those that are.",
                    )
                raise


def _are_mostly_alike(columns: set[str], others: set[str]) -> bool:
    return 2 * len(columns & others) > min(len(columns), len(others))


def _data_files(file: File, archive: ZipFile) -> list[ZipInfo]:
    """In the order of their names."""
    visible = [one for one in archive.infolist() if not one.is_dir() and not _HIDDEN.search(one.filename)]
    visible.sort(key=lambda member: member.filename)
    if pattern := file.options.members:
        found = [one for one in visible if any(fnmatchcase(name, pattern) for name in (one.filename, _base(one)))]
        if not found:
            advice = suggest(pattern, [one.filename for one in visible])
            raise file.error(f"`members`: no file in it matches {pattern}. {advice}")
        return found
    formats = {one: format_by_extension(one.filename) for one in visible if not _PAPERWORK.fullmatch(_base(one))}
    if stated := file.options.format:
        found = [one for one in formats if formats[one] in (stated, "zip")] or list(formats)
    else:
        found = [one for one in formats if formats[one]]
        if len({has_header(str(formats[one])) for one in found if formats[one] != "zip"}) > 1:
            raise file.error(f"it holds files of different kinds, so it is unclear which are the data. {_CHOOSE}")
    if not found:
        raise file.error("it holds no data file. If one has another extension, set `format`.")
    return found


def _check(file: File, members: list[ZipInfo]) -> None:
    file.check_unpacking(members)
    if len(members) > _MOST_MEMBERS:
        raise file.error(f"it is over the limit of {_MOST_MEMBERS:,} files. Unpack it, and read them by a pattern.")
    for member in members:
        if member.filename.lower().endswith((".zip", ".gz")):
            raise file.error(f"{member.filename} is packed twice. Unpack the zip, or leave that out with `members`.")


def _base(member: ZipInfo) -> str:
    return PurePosixPath(member.filename).name
