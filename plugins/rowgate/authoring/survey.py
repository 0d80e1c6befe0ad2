"""Reading a file that no config describes yet: where its records are, and what each column holds."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from rowgate import storage
from rowgate.authoring.draft import path_of
from rowgate.authoring.profile import Profile
from rowgate.config.files import FileOptions
from rowgate.data import Batch, Chunk
from rowgate.errors import RowgateError
from rowgate.files import format_of, has_header, read_file
from rowgate.files.header import UnsureHeaderError
from rowgate.rules.unique import Seen

Steps = tuple[str, ...]

_TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)


@dataclass(frozen=True)
class FileSample:
    """A file, and how to read it."""

    path: Path
    name: str
    options: FileOptions
    wanted: Sequence[str] = ()

    def chunks(self) -> Iterator[Chunk]:
        with storage.explained(self.name), self.path.open("rb") as stream:
            yield from read_file(stream, self.name, self.options, self.wanted)

    @property
    def has_header(self) -> bool:
        return has_header(format_of(self.name, self.options))

    def first_records(self) -> list[dict[str, Any]]:
        """Two, if it has as many."""
        return list(islice((row for chunk in self.chunks() for row in chunk.table.slice(0, 2).to_python()), 2))

    def with_options(self, **changes: str) -> FileSample:
        return replace(self, options=self.options.model_copy(update=changes))

    def settled(self) -> FileSample:
        """The same, past a title above its header or a wrapper around its records."""
        format = format_of(self.name, self.options)
        try:
            records = self.first_records()
        except UnsureHeaderError as error:
            return replace(self, wanted=[name for name in error.names if name and error.names.count(name) == 1])
        if format not in ("json", "xml") or self.options.root or len(records) != 1:
            return self
        (document,) = self.with_options(root="$").first_records() if format == "xml" else records
        _, steps = max(_lists_of_records(document, ()), key=lambda found: found[0], default=(0, ()))
        rooted = self.with_options(root=path_of(steps))
        return rooted if steps and rooted._is_readable() else self  # a list of one record is no wrapper

    def unnameable(self, columns: Sequence[str]) -> list[str]:
        """The columns that a config cannot read, because their names in the header are blank or repeated."""
        if replace(self, wanted=columns)._is_readable():
            return []
        if len(columns) == 1:
            return list(columns)
        half = len(columns) // 2
        return self.unnameable(columns[:half]) + self.unnameable(columns[half:])

    def _is_readable(self) -> bool:
        try:
            self.first_records()
        except RowgateError:
            return False
        return True


@dataclass
class Survey:
    """Of the whole file: a code with a leading zero may be on its last line."""

    rows: int = 0
    unparsed: int = 0
    columns: dict[str, Profile] = field(default_factory=dict)
    total: str | None = None  # the first cell of the last row, if that row sums up the others

    @staticmethod
    def of(sample: FileSample) -> Survey:
        survey = Survey()
        for batch, following in pairwise(chain(map(Batch.start, sample.chunks()), [None])):
            assert batch is not None
            if following is None and sample.has_header:
                batch = survey._without_total(batch)
            survey.rows += len(batch.rows)
            survey.unparsed += batch.rejected
            for name, column in batch.rows.columns.items():
                survey.columns.setdefault(name, Profile()).add(column, batch.reading)
        return survey

    def _without_total(self, batch: Batch) -> Batch:
        last = len(batch.rows) - 1
        label = next(iter(batch.rows.columns.values())).text[last] if last >= 0 else None
        if not (label and _TOTAL.fullmatch(label)):
            return batch
        self.total = label
        return batch.skip(batch.index == batch.index[last])

    def leaves(self) -> dict[Steps, Profile]:
        """Each column or, where it always holds an object, that object's members."""
        return dict(_leaves(self.columns, ()))


def count_repeats(sample: FileSample, steps: Steps) -> int:
    count = 0
    with closing(Seen()) as seen:
        for batch in map(Batch.start, sample.chunks()):
            column = batch.rows.field(steps[0])
            for name in steps[1:]:
                column = column.field(name)
            count += int((~seen.claim(column.filter(~column.empty).text)).sum())
    return count


def _leaves(profiles: dict[str, Profile], above: Steps) -> Iterator[tuple[Steps, Profile]]:
    for name, profile in profiles.items():
        if profile.members and profile.counts["object"] == profile.counts["filled"]:
            yield from _leaves(profile.members, (*above, name))
        else:
            yield (*above, name), profile


def _lists_of_records(value: Any, steps: Steps) -> Iterator[tuple[int, Steps]]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _lists_of_records(member, (*steps, name))
    elif isinstance(value, list) and any(isinstance(element, dict) for element in value):
        yield len(value), steps
