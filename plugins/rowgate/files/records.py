"""Chunks from records that were read as Python values: JSON's and XML's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

from rowgate import limits
from rowgate.data import Chunk, Kind, Reading, Rows
from rowgate.data.values import to_json
from rowgate.files.file import File, Unparsed, make_chunk, spans
from rowgate.lazy import pl

_NOT_AN_OBJECT = "The record is not an object with named fields."
_ALL_BUT_BRACKETS = r'"(?:[^"\\]|\\.)*"|[^"\[\]{}]+'


class Records:
    """Turns one file's records into chunks, within the limits on columns and nesting."""

    def __init__(self, file: File, reading: Reading) -> None:
        self._file = file
        self._reading = reading
        self._names: dict[str, int] = {}  # with the order in which the file first gave them

    def chunks(self, values: list[Any], lines: Sequence[int] | pl.Series) -> Iterator[Chunk]:
        """A value may be `Unparsed`."""
        lines = pl.Series(lines, dtype=pl.Int64)
        for span in spans(len(values), 1):
            yield from self._chunks(values[span], lines[span])

    def of_table(self, table: Rows, lines: pl.Series) -> Iterator[Chunk]:
        """Records that are flat, and were read as columns."""
        table = table.select(self._in_order(table.columns))
        for span in spans(len(table), len(table.columns)):
            yield Chunk(table.slice(span.start, span.stop - span.start), self._reading, lines[span])

    def _in_order(self, names: Iterable[str]) -> list[str]:
        """In the file's order, so that a record's fields stand the same way wherever a chunk starts."""
        ordered = sorted(names, key=lambda name: self._names.setdefault(name, len(self._names)))
        if len(self._names) > limits.COLUMNS:
            raise self._file.too_wide(None)
        return ordered

    def _chunks(self, values: list[Any], lines: pl.Series) -> Iterator[Chunk]:
        unparsed = {} if set(map(type, values)) == {dict} else self._set_aside(values, lines)
        names = self._in_order(_names(values))
        for span in spans(len(values), len(names)):
            records = values[span]
            table = Rows.from_records(records, names)
            for column in table.columns.values():
                if column.kinds is not None:
                    self._check_nesting(column.text_of(Kind.OBJECT, Kind.ARRAY), lines[span], above=1)
            within = {at - span.start: record for at, record in unparsed.items() if span.start <= at < span.stop}
            yield make_chunk(table, self._reading, lines[span], within)

    def _set_aside(self, values: list[Any], lines: pl.Series) -> dict[int, Unparsed]:
        """Takes out what is not an object, and leaves an empty one in its place."""
        unparsed = {}
        for position, value in enumerate(values):
            if not isinstance(value, dict):
                unparsed[position] = value if isinstance(value, Unparsed) else Unparsed(to_json(value), _NOT_AN_OBJECT)
                values[position] = {}
        if others := {at: record.raw for at, record in unparsed.items() if record.message == _NOT_AN_OBJECT}:
            self._check_nesting(pl.Series(list(others.values())), lines.gather(list(others)), above=0)
        return unparsed

    def _check_nesting(self, json: pl.Series, lines: pl.Series, above: int) -> None:
        room = limits.NESTING - above
        long = (json.str.len_bytes() > 2 * room).arg_true()
        suspects = long.filter(json.gather(long).str.count_matches(r"[\[{]") > room)
        brackets = json.gather(suspects).str.replace_all(_ALL_BUT_BRACKETS, "")
        for position, text in zip(suspects, brackets, strict=True):
            if max(accumulate(1 if bracket in "[{" else -1 for bracket in text)) > room:
                raise self._file.too_deep(lines[position])


def _names(records: Sequence[dict[str, Any]]) -> list[str]:
    """The names of the fields, in the order that they first appear."""
    if len(set().union(*records)) == len(records[0]):
        return list(records[0])
    return list(dict.fromkeys(chain.from_iterable(records)))
