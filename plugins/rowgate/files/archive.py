"""A workbook's zip archive: its parts, read a record at a time and within the limits."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser
from xml.parsers import expat
from zipfile import ZipFile

from rowgate import limits
from rowgate.files.file import File

_OLD_OR_ENCRYPTED = b"\xd0\xcf\x11\xe0"
_MERGE = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")
_BLOCK_BYTES = 64 * 1024
_OVERLAP = 64


class Relation(NamedTuple):
    kind: str  # such as "worksheet"
    part: str


def local_name(name: str) -> str:
    """Strict Open XML differs from the usual kind in its namespaces, so none is looked at."""
    return name.rpartition("}")[2]


class Archive:
    def __init__(self, file: File, stream: BinaryIO) -> None:
        if stream.read(len(_OLD_OR_ENCRYPTED)) == _OLD_OR_ENCRYPTED:
            raise file.error("it is an old .xls workbook, or has a password. Save it as .xlsx with no password.")
        self._file, self._zip = file, ZipFile(stream)
        file.check_unpacking(self._zip.infolist())
        self._parts = {part.filename.lower(): part for part in self._zip.infolist()}

    def relations(self, part: str) -> dict[str, Relation]:
        """By their ids. The part "" is the archive itself."""
        folder, name = posixpath.split(part)
        found = {}
        for one in self.children(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = posixpath.normpath(posixpath.join("/", folder, one.attrib["Target"])).lstrip("/")
            relation = Relation(posixpath.basename(one.attrib["Type"]), target)
            # Some programs name the styles or texts that they had no need to write.
            if relation.kind == "worksheet" or target.lower() in self._parts:
                found[one.attrib["Id"]] = relation
        return found

    def children(self, part: str, section: str | None = None) -> Iterator[Element]:
        """Those of the part's top element, or of the `section` directly below that. None is kept."""
        builder, prolog = TreeBuilder(), _Prolog(self._file)
        document, parser = builder.start("document", {}), XMLParser(target=builder)
        parent, since_child = None, 0
        for block in self._blocks(part):
            prolog.check(block)
            parser.feed(block)
            parent = document.find(f"*/{{*}}{section}" if section else "*") if parent is None else parent
            if section and parent is not None and document[0][-1] is not parent:
                break  # what follows the section is not needed
            since_child += len(block)
            if parent is not None and len(parent) > 1:  # the last may be unfinished
                yield from parent[:-1]
                del parent[:-1]
                since_child = 0
            if since_child > limits.RECORD_BYTES:
                raise self._file.too_large(None)
        else:
            parser.close()
        yield from () if parent is None else parent

    def merges(self, part: str) -> dict[tuple[int, str], int]:
        """The merged cells that span rows, which a sheet lists last: (first row, column letters) to last row."""
        found, tail = {}, b""
        for block in self._blocks(part):
            for column, first, last in _MERGE.findall(tail + block):
                if first != last:
                    found[int(first), column.decode()] = int(last)
            tail = block[-_OVERLAP:]
        return found

    def _blocks(self, part: str) -> Iterator[bytes]:
        with self._zip.open(self._parts[part.lower()]) as stream:
            yield from iter(partial(stream.read, _BLOCK_BYTES), b"")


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
