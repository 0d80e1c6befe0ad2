"""Finding the header among the first rows of a CSV file or a sheet, and naming the columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice, zip_longest
from typing import NamedTuple

from rowgate import limits
from rowgate.errors import RowgateError, suggest
from rowgate.files.file import File

SEARCHED_ROWS = 100
REPEATED_HEADER = "The row repeats the header."
_TITLE_ROWS = 10
_VALUE = re.compile(r"[-+]?\d[\d.,:/ -]*|\S+@\S+")


class Row(NamedTuple):
    """A row that is not empty, as text."""

    line: int
    cells: Sequence[str]
    delimiter: str = ""

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def has_values(self) -> bool:
        """Whether a cell looks like a number, a date or an address, and so not like a name."""
        return any(_VALUE.fullmatch(cell.strip()) for cell in self.cells)


class UnsureHeaderError(RowgateError):
    names: Sequence[str] = ()  # the header, if the line above it is a title


class UnsureSheetError(RowgateError):
    sheets: Sequence[str] = ()


def fold(name: str) -> str:
    """What is left of a name without its case, its spacing and the way that its accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name.replace("\ufeff", "")).casefold().split())


def count_wanted(file: File, cells: Sequence[str]) -> int:
    held = set(map(fold, cells))
    return sum(not held.isdisjoint([fold(name), *_aliases(file, name)]) for name in file.wanted)


def _aliases(file: File, name: str) -> list[str]:
    stated = (others for column, others in file.options.aliases.items() if fold(column) == fold(name))
    return list(dict.fromkeys(fold(other) for others in stated for other in others))


def locate_table(file: File, rows: Iterator[Row]) -> tuple[Row, dict[str, int]]:
    """The header and its columns. With stated `columns` and no header in the file, its line is 0."""
    if names := file.options.columns:
        first = next(rows, Row(0, (), ","))
        is_header = list(map(fold, first.cells)) == list(map(fold, names))
        return Row(first.line if is_header else 0, names, first.delimiter), name_columns(file, names)
    if header := _find_header(file, rows):
        return header, name_columns(file, header.cells, header.line)
    raise file.error("it is empty: there is no header row.")


def _find_header(file: File, rows: Iterable[Row]) -> Row | None:
    """The first row that holds the wanted columns, else the likeliest header. None if the file is empty."""
    if not file.wanted:
        return _below_titles(file, list(islice(rows, _TITLE_ROWS)))
    best, best_rank = None, (0, False)
    for row in islice(rows, SEARCHED_ROWS):
        held = count_wanted(file, row.cells)
        if held == len(file.wanted):
            return row
        if best is None or (held, row.filled > 1) > best_rank:
            best, best_rank = row, (held, row.filled > 1)
    return best


def name_columns(file: File, cells: Sequence[str], line: int | None = None) -> dict[str, int]:
    """Each column's name and position. Blank cells at the end of the header are no columns."""
    names = [cell.replace("\ufeff", "").strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    if len(names) > limits.COLUMNS:
        raise file.too_wide(line)
    spellings: dict[int, list[str]] = {}
    for name, position in _matches(file, names, line):
        spellings.setdefault(position, []).append(name)
    taken = {*names, *file.wanted, *file.optional, *file.options.aliases}
    columns: dict[str, int] = {}
    for position, cell in enumerate(names):
        for name in spellings.get(position) or [cell]:
            columns[name if name and name not in columns else _spare_name(name, position, taken)] = position
    return columns


def _matches(file: File, names: Sequence[str], line: int | None) -> Iterator[tuple[str, int]]:
    """Where each column that the config reads is."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(fold(name), []).append(position)
    read = dict.fromkeys([*file.wanted, *file.optional])
    missing = dict.fromkeys(file.wanted)
    for name in [*read, *(name for name in file.options.aliases if fold(name) not in map(fold, read))]:
        alike = positions.get(fold(name)) or [at for other in _aliases(file, name) for at in positions.get(other, [])]
        found = [position for position in alike if names[position] == name] or alike
        if len(found) > 1:
            places = " and ".join(str(position + 1) for position in found[:2])
            if fold(name) not in positions:
                raise file.error(f'columns {places} could both be "{name}". Keep one of them in `aliases`.', line)
            raise file.error(f'columns {places} are both named "{name}". Rename one of them.', line)
        if found:
            missing.pop(name, None)
            yield name, found[0]
    if missing:
        raise file.error(_lacks(file, list(missing), names, is_sure=line is None), line)


def _lacks(file: File, missing: Sequence[str], names: Sequence[str], *, is_sure: bool) -> str:
    listed = ", ".join(f'"{name}"' for name in missing)
    if is_sure or len(missing) < len(file.wanted):
        read = set(map(fold, file.wanted))
        others = [name for name in names if name and fold(name) not in read] or names
        near = suggest(missing[0], others)
        advice = "" if near.startswith("Did") else " If it has another header here, put that in `aliases`."
        return f"the file has no column {listed}. {near}{advice}"
    # This row may be data, which an error must not list.
    near = suggest(missing[0], names)
    advice = "If the file has no header, state `columns`. For CSV, check `delimiter` too."
    return f"no row is a header with the column {listed}. {near if near.startswith('Did') else advice}"


def _spare_name(name: str, position: int, taken: set[str]) -> str:
    numbered = (f"{name or 'column'}_{number}" for number in count(2 if name else position + 1))
    spare = next(candidate for candidate in numbered if candidate not in taken)
    taken.add(spare)
    return spare


def _below_titles(file: File, rows: Sequence[Row]) -> Row | None:
    """With no name to look for, the header is the first row, unless narrower rows stand apart above a row of names."""
    widest_above = 0
    for position, row in enumerate(rows):
        if position and row.filled > widest_above and not row.has_values:
            above, below = rows[position - 1], next(iter(rows[position + 1 :]), None)
            if below is not None and _are_group_labels(row, below, rows[position + 2 :]):
                return below
            is_apart = row.line > above.line + 1 or above.cells[0].startswith("#")
            goes_on = below is not None and below.filled > widest_above
            if widest_above == 1 and (is_apart or len(above.cells) > 1 or row.delimiter != ","):
                return row
            if widest_above == 1 and (position == 1 or goes_on):
                error = UnsureHeaderError(
                    f"{file.name}:{rows[0].line}: this line may be a title, or the header of a single column. "
                    "For a title, name the columns in the rules or the mapping; "
                    "for a single column, state a `delimiter` that the file does not hold."
                )
                error.names = [cell.strip() for cell in row.cells]
                raise error
            if goes_on and (is_apart or (position == 1 and _are_group_labels(above, row, rows[2:]))):
                return row
        widest_above = max(widest_above, row.filled)
    return rows[0] if rows else None


def _are_group_labels(row: Row, names: Row, body: Sequence[Row]) -> bool:
    """Labels over groups of columns leave gaps, which the header below them fills."""
    gaps = sum(
        1 for cell, name in zip_longest(row.cells, names.cells, fillvalue="") if name.strip() and not cell.strip()
    )
    # A line of text that is merely shorter than the next is a header above a ragged row.
    spans_columns = not row.delimiter or not all(row.cells[1:])
    return gaps > 1 and spans_columns and not names.has_values and any(one.has_values for one in body[:1])
