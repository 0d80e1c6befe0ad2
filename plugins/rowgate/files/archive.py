"""A pass over a workbook's zip archive before openpyxl opens it: its limits, and what openpyxl's fast mode hides."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, BinaryIO
from xml.parsers import expat
from zipfile import ZipFile

from rowgate import limits
from rowgate.files.file import File

_OLD_OR_ENCRYPTED = b"\xd0\xcf\x11\xe0"
_NEVER_OPENED = re.compile(r"xl/(media|embeddings|drawings|pivotCache|externalLinks|model|comments|calcChain)|.*\.bin$")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_MERGE = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")
_STALE = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_OVERLAP = 64


@dataclass
class Contents:
    has_formulas: bool = False
    was_never_calculated: bool = False  # so a formula's stored 0 is a placeholder
    # For each part, the merged cells that span rows: (first row, column letters) to last row.
    merges: dict[str, dict[tuple[int, str], int]] = field(default_factory=dict)


def survey(file: File, stream: BinaryIO) -> Contents:
    if stream.read(len(_OLD_OR_ENCRYPTED)) == _OLD_OR_ENCRYPTED:
        raise file.error("it is an old .xls workbook, or has a password. Save it as .xlsx with no password.")
    found = Contents()
    with ZipFile(stream) as archive:
        # zipfile never unpacks more than the size that a part declares.
        if sum(part.file_size for part in archive.infolist()) > limits.WORKBOOK_BYTES:
            raise file.too_large_unpacked()
        for name in archive.namelist():
            if not _NEVER_OPENED.match(name):
                with archive.open(name) as part:
                    _scan(file, part, found, found.merges.setdefault(name, {}))
    return found


def _scan(file: File, part: IO[bytes], found: Contents, merges: dict[tuple[int, str], int]) -> None:
    since_record, tail = 0, b""
    prolog = _Prolog(file)
    for block in iter(partial(part.read, limits.MB), b""):
        prolog.check(block)
        text = tail + block
        end = max(text.rfind(b"row>"), text.rfind(b"si>"))  # of a row, or of a shared text
        since_record = since_record + len(block) if end < 0 else len(text) - end
        if since_record > limits.RECORD_BYTES:
            raise file.too_large(None)
        found.has_formulas = found.has_formulas or bool(_FORMULA.search(text))
        found.was_never_calculated = found.was_never_calculated or bool(_STALE.search(text))
        for column, first, last in _MERGE.findall(text):
            if first != last:
                merges[int(first), column.decode()] = int(last)
        tail = text[-_OVERLAP:]


class _Prolog:
    """Refuses a DOCTYPE, which only the text before the first element can hold."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._is_over = False
        self._parser = expat.ParserCreate()
        self._parser.StartDoctypeDeclHandler = self._refuse
        self._parser.StartElementHandler = self._stop

    def check(self, block: bytes) -> None:
        if not self._is_over:
            with suppress(expat.ExpatError):
                self._parser.Parse(block)
                return
            self._is_over = True

    def _refuse(self, *_: object) -> None:
        raise self._file.error("it declares XML entities, which are not expanded. Save it again from a spreadsheet.")

    def _stop(self, *_: object) -> None:
        raise expat.ExpatError
