"""An aux4/adapter section, in the terms of rowgate's file readers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO, Self

from pydantic import Field, field_validator, model_validator

from rowgate.config import Place
from rowgate.config.files import FileOptions
from rowgate.config.section import Section
from rowgate.config.steps import MapSection
from rowgate.data import Chunk, Kind
from rowgate.data.spool import Spool
from rowgate.errors import RowgateError, suggest
from rowgate.files import check_root, read_file
from rowgate.lazy import pl
from rowgate.mapping import Clock, Mapper, Path
from rowgate.mapping.context import Given


class Span(Section):
    """csv-parse's record numbers: from 1, with both ends included."""

    first: int = Field(1, ge=1, alias="from")
    last: int | None = Field(None, ge=1, alias="to")

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.last is not None and self.last < self.first:
            raise ValueError("`to` is before `from`, so no record would be read")
        return self


class AdapterSection(FileOptions, MapSection):
    options: Span = Field(default_factory=Span.model_construct)

    @field_validator("columns", mode="before")
    @classmethod
    def _names(cls, columns: Any) -> Any:
        if not isinstance(columns, str):
            return columns
        if columns.lower() == "false":
            raise ValueError("a file with no header needs the names of its columns, such as name,age")
        return None if columns.lower() == "true" else [name.strip() for name in columns.split(",")]

    @field_validator("root", mode="before")
    @classmethod
    def _path(cls, root: Any) -> Any:
        if isinstance(root, dict) and set(root) != {"path"}:
            raise ValueError("its one key is `path`, the JSONPath of the records")
        return root["path"] if isinstance(root, dict) else root


class Adapter:
    def __init__(self, section: AdapterSection, place: Place, clock: Clock, given: Given) -> None:
        self._section = section if section.format else section.model_copy(update={"format": "json"})
        self.mapper = Mapper(section.mapping, section.transformers, place, clock, others=section.others, given=given)
        self._place = place / "mapping"
        check_root(section.root, place)
        self.root = section.root
        self.reads_json = self._section.format == "json" and not section.model_fields_set & {"encoding", "decimal"}

    def read(self, stream: BinaryIO, name: str) -> Iterator[Chunk]:
        """A header must hold the columns that the mapping reads, but for those that have a default or a `??`."""
        wanted, optional = list[str](), list[str]()
        for field, uses in self.mapper.origins.items():
            has_default = self.mapper.has_fallback(field)
            for use in uses:
                (optional if use.optional or has_default else wanted).extend([use.name] if use.name else [])
        return read_file(stream, name, self._section, wanted, optional, reads_all=self.mapper.passes_others)

    def matched(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The same chunks, which wait until the mapping has found something in one. If it never does, it is wrong."""
        reading = [name for name, uses in self.mapper.origins.items() if uses]
        if not all(map(self.mapper.has_fallback, reading)):
            with Spool[Chunk]() as spool:
                waiting, fields = [], dict[str, None]()
                for chunk in chunks:
                    if any(self._finds(name, chunk) for name in reading):
                        chunks = chain([chunk], chunks)
                        break
                    waiting.append(spool.park(chunk))
                    fields |= dict.fromkeys(chunk.table.columns)
                else:
                    if fields:
                        advice = suggest(self.mapper.origins[reading[0]][0].name or "", fields)
                        raise RowgateError(
                            f"{self._place}: no path matches anything in any record. Check them, and `root`. {advice}"
                        )
                yield from (fetch() for fetch in waiting)
        yield from chunks

    def _finds(self, name: str, chunk: Chunk) -> bool:
        stated, rows = self._section.mapping[name], chunk.table
        if stated.path not in (None, "$"):
            found = [Path(str(stated.path), self._place).evaluate(rows, chunk.reading)[0]]
        else:
            found = [rows.field(use.name) if use.name else rows.whole for use in self.mapper.origins[name]]
        return not all(column.is_(Kind.MISSING).all() for column in found)

    def selected(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """The records from `options.from` to `options.to`. Nothing after them is read."""
        span, passed = self._section.options, 0
        for chunk in filter(lambda chunk: len(chunk.table), chunks):
            if not passed and self._section.columns and chunk.lines is not None and chunk.lines[0] > 1:
                passed = 1  # the reader knew the header by its names, but `from: 2` counts it
            size = len(chunk.table)
            start, end = max(span.first - 1 - passed, 0), size if span.last is None else min(span.last - passed, size)
            if start < end:
                yield chunk if end - start == size else _part(chunk, start, end)
            passed += size
            if span.last is not None and passed >= span.last:
                return


def _part(chunk: Chunk, start: int, end: int) -> Chunk:
    index, unparsed = pl.col("index"), chunk.unparsed
    if unparsed is not None:
        unparsed = unparsed.filter(index.is_between(start, end - 1)).with_columns(index - start)
    lines = None if chunk.lines is None else chunk.lines[start:end]
    return replace(chunk, table=chunk.table.slice(start, end - start), lines=lines, unparsed=unparsed)
