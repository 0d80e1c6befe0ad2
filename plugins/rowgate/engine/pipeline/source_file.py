"""One file of a table's source, read as its config asks."""

from collections.abc import Iterator
from typing import BinaryIO

from rowgate.data import Chunk
from rowgate.engine.pipeline.table import Table
from rowgate.files import read_file
from rowgate.files.folders import supplied_columns
from rowgate.files.listing import fixed_folder
from rowgate.staging.summary import EVERY_COLUMN


def read_source_file(table: Table, stream: BinaryIO, name: str) -> Iterator[Chunk]:
    lineage = table.lineage
    wanted, optional = lineage.columns(optional=False), lineage.columns(optional=True)
    reads_all = EVERY_COLUMN in lineage.exposure().shown
    return read_file(stream, name, table.source, wanted, optional, start=_start(table), reads_all=reads_all)


def path_matters(table: Table, name: str) -> bool:
    """Whether the same bytes under another name or path could give other rows."""
    read = [*table.lineage.columns(optional=False), *table.lineage.columns(optional=True)]
    return table.lineage.reads_file_name or bool(supplied_columns(_start(table), name, read))


def _start(table: Table) -> str:
    return table.inbox.name(fixed_folder(table.source.file or ""))
