"""Finding the header among the first rows of a CSV file or a sheet, and naming the columns."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import count, islice

from rowgate import limits
from rowgate.errors import RowgateError, suggest
from rowgate.files.file import File
from rowgate.files.titles import SEARCHED_ROWS, Row, likeliest_header

REPEATED_HEADER = "The row repeats the header."


class UnsureSheetError(RowgateError):
    sheets: Sequence[str] = ()


def fold(name: str) -> str:
    """What is left of a name without its case, its spacing and the way that its accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name.replace("\ufeff", "")).casefold().split())


def count_wanted(file: File, cells: Sequence[str]) -> int:
    held = set(_folded(cells))
    return sum(not held.isdisjoint([fold(name), *_aliases(file, name)]) for name in file.wanted)


def _folded(cells: Sequence[str]) -> list[str]:
    """The names by which a config can read these columns. One with a blank name is read by its number."""
    names = list(map(fold, cells))
    while names and not names[-1]:
        names.pop()
    stated = set(names)
    numbered = (f"column_{position + 1}" for position in range(len(names)))
    return [name or ("" if spare in stated else spare) for name, spare in zip(names, numbered, strict=True)]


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


def _find_header(file: File, rows: Iterator[Row]) -> Row | None:
    """The first row that holds the wanted columns, else the likeliest header. None if the file is empty."""
    if not file.wanted:
        return likeliest_header(file.name, rows)

    def holds_all(row: Row) -> bool:
        return count_wanted(file, row.cells) == len(file.wanted)

    best, above, best_rank = None, None, (0, False)
    for row in islice(rows, SEARCHED_ROWS):
        if holds_all(row):
            # In a sheet, a name that is merged down both rows of a header is in the upper row too.
            below = None if row.delimiter else next(rows, None)
            return below if below and below.filled > row.filled and holds_all(below) else row
        if above and above.line + 1 == row.line and holds_all(both := row.completed_by(above)):
            return both
        above, rank = row, (count_wanted(file, row.cells), row.filled > 1)
        if best is None or rank > best_rank:
            best, best_rank = row, rank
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
    for position, name in enumerate(_folded(names)):
        positions.setdefault(name, []).append(position)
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
