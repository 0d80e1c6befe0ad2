"""Chunks from the records of JSON and XML, which come as Python values or, from JSON, as columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

from rowgate import limits
from rowgate.data import Chunk, Column, Kind, Reading, Rows
from rowgate.data.values import to_json
from rowgate.files.amending import with_aliases
from rowgate.files.file import File, Unparsed, make_chunk, spans, wrong_count
from rowgate.files.header import REPEATED_HEADER, fold, name_columns
from rowgate.files.json_columns import read_columns
from rowgate.lazy import pl

_NOT_AN_OBJECT = "The record is not an object with named fields."
_NO_HEADER = f"{_NOT_AN_OBJECT} For lists with no header, state `columns`."
_NOT_A_LIST = "The record is not a list, as the header is."
_ALL_BUT_BRACKETS = r'"(?:[^"\\]|\\.)*"|[^"\[\]{}]+'


class Records:
    """Turns one file's records into chunks, within the limits on columns and nesting."""

    def __init__(self, file: File, reading: Reading) -> None:
        self._file = file
        self._reading = reading
        self._names: dict[str, int] = {}  # with the order in which the file first gave them
        self._stay_text: set[str] = set()
        self._has_begun = False
        self._lists: _ListTable | None = None

    def chunks(self, values: list[Any], lines: Sequence[int] | pl.Series) -> Iterator[Chunk]:
        """A value may be `Unparsed`."""
        lines = pl.Series(lines, dtype=pl.Int64)
        if values and not self._has_begun:
            self._has_begun, self._lists = True, _ListTable.starting_with(values[0], self._file, lines[0])
            if self._lists and self._lists.is_header(values[0]):
                values, lines = values[1:], lines[1:]
        if self._lists:
            values = list(map(self._lists.record, values))
        for span in spans(len(values), 1):
            yield from self._chunks(values[span], lines[span])

    def read_table(self, json: bytes, separator: bytes) -> Rows | None:
        """These objects as columns, if earlier records have had all their names."""
        layout = {name: name in self._stay_text for name in self._names}
        return None if self._lists else read_columns(json, separator, layout)

    def of_table(self, table: Rows, lines: pl.Series) -> Iterator[Chunk]:
        """From `read_table`."""
        self._check_columns(table, lines)
        table = with_aliases(table, self._file)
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
            self._check_columns(table, lines[span])
            self._stay_text.update(name for name, column in table.columns.items() if _is_quicker_as_text(column))
            within = {at - span.start: record for at, record in unparsed.items() if span.start <= at < span.stop}
            yield make_chunk(
                table if self._lists else with_aliases(table, self._file), self._reading, lines[span], within
            )

    def _set_aside(self, values: list[Any], lines: pl.Series) -> dict[int, Unparsed]:
        """Takes out what is not an object, and leaves an empty one in its place."""
        unparsed = {}
        others = {}
        for position, value in enumerate(values):
            if isinstance(value, Unparsed):
                unparsed[position], values[position] = value, {}
            elif isinstance(value, _Misfit):
                others[position], values[position] = to_json(value.value), value.cells
                unparsed[position] = Unparsed(others[position], value.problem, bool(value.cells))
            elif not isinstance(value, dict):
                others[position], values[position] = to_json(value), {}
                unparsed[position] = Unparsed(
                    others[position], _NO_HEADER if isinstance(value, list) else _NOT_AN_OBJECT
                )
        if others:
            self._check_nesting(pl.Series(list(others.values())), lines.gather(list(others)), above=0)
        return unparsed

    def _check_columns(self, table: Rows, lines: pl.Series) -> None:
        for column in table.columns.values():
            if column.is_nested.any():
                self._check_nesting(column.loose_json(Kind.OBJECT, Kind.ARRAY), lines, above=1)

    def _check_nesting(self, json: pl.Series, lines: pl.Series, above: int) -> None:
        room = limits.NESTING - above
        long = (json.str.len_bytes() > 2 * room).arg_true()
        suspects = long.filter(json.gather(long).str.count_matches(r"[\[{]") > room)
        brackets = json.gather(suspects).str.replace_all(_ALL_BUT_BRACKETS, "")
        for position, text in zip(suspects, brackets, strict=True):
            if max(accumulate(1 if bracket in "[{" else -1 for bracket in text)) > room:
                raise self._file.too_deep(lines[position])


class _Misfit(NamedTuple):
    """A value that is no row of a table, with the cells that `skip_if` may see."""

    value: Any
    problem: str
    cells: dict[str, Any]


class _ListTable:
    """Records that are lists, named by the first of them or by `columns`."""

    def __init__(self, file: File, header: Sequence[str], line: int | None) -> None:
        self._header = list(header)
        self._columns = name_columns(file, header, line)

    @staticmethod
    def starting_with(first: Any, file: File, line: int) -> _ListTable | None:
        if isinstance(first, list) and file.options.columns:
            return _ListTable(file, file.options.columns, None)
        if isinstance(first, list) and any(first) and all(isinstance(name, str) for name in first):
            return _ListTable(file, first, line)
        return None

    def is_header(self, value: list[Any]) -> bool:
        return [fold(str(cell)) for cell in value] == list(map(fold, self._header))

    def record(self, value: Any) -> dict[str, Any] | _Misfit | Unparsed:
        if not isinstance(value, list):
            return value if isinstance(value, Unparsed) else _Misfit(value, _NOT_A_LIST, {})
        cells, width = {name: value[at] for name, at in self._columns.items() if at < len(value)}, len(self._header)
        if len(value) != width:
            return _Misfit(value, wrong_count(len(value), width), cells if len(value) < width else {})
        return _Misfit(value, REPEATED_HEADER, cells) if value == self._header else cells


def _is_quicker_as_text(column: Column) -> bool:
    """Whether it has nested values, or numbers that polars does not hold natively."""
    return column.kinds is not None and column.is_(Kind.OBJECT, Kind.ARRAY, Kind.NUMBER).any()


def _names(records: Sequence[dict[str, Any]]) -> list[str]:
    """The names of the fields, in the order that they first appear."""
    if len(set().union(*records)) == len(records[0]):
        return list(records[0])
    return list(dict.fromkeys(chain.from_iterable(records)))
