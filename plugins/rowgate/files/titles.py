"""Telling a header from the lines above it by their shapes alone, when the config names no column to look for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from statistics import median
from typing import NamedTuple

from rowgate.errors import RowgateError

SEARCHED_ROWS = 100
_TITLE_ROWS = 10
_SHORT_ROW = 1000  # characters
_VALUE = re.compile(r"[-+(]?[$€£¥]?-?\d[\d.,:/ -]*(T[\d:.+Z-]+|[%)$€£])?|\d\d?[ -]\w{3}[ -]\d{2,4}|\S+@\S+")


class Row(NamedTuple):
    """A row that is not empty, as text."""

    line: int
    cells: Sequence[str]
    delimiter: str = ""

    @property
    def texts(self) -> list[str]:
        """The cells that are not blank."""
        return [text for cell in self.cells if (text := cell.strip())]

    @property
    def filled(self) -> int:
        return len(self.texts)

    @property
    def margin(self) -> int:
        """How many blank cells it starts with."""
        return next((at for at, cell in enumerate(self.cells) if cell.strip()), 0)

    @property
    def reach(self) -> int:
        """How many columns it spans, from the first that is not blank to the last."""
        return max((at + 1 for at, cell in enumerate(self.cells) if cell.strip()), default=0) - self.margin

    @property
    def has_values(self) -> bool:
        """Whether a cell looks like a number, a date or an address, and so not like a name."""
        return any(map(_is_value, self.cells))

    def completed_by(self, above: Row) -> Row:
        """In a header of two rows, a column that is in no group may have its name only in the upper row."""
        cells = [own if own.strip() else upper for own, upper in zip_longest(self.cells, above.cells, fillvalue="")]
        return self._replace(cells=cells)


class UnsureHeaderError(RowgateError):
    names: Sequence[str] = ()  # the header, if the line above it is a title


def likeliest_header(name: str, all_rows: Iterator[Row]) -> Row | None:
    """The first row, unless titles, lines of names and values, or labels for groups stand above the header."""
    if not (rows := list(islice(all_rows, _TITLE_ROWS))):
        return None
    if median(row.filled for row in rows) <= 2 and all(sum(map(len, row.cells)) < _SHORT_ROW for row in rows):
        rows += islice(all_rows, SEARCHED_ROWS - _TITLE_ROWS)  # the table may not have begun yet
    starts = (at for at in reversed(range(1, len(rows))) if _starts_table(rows[:at], rows[at], rows[at + 1 :]))
    header, *below = rows[next(starts, None) or _below_titles(name, rows[:_TITLE_ROWS]) :]
    if below and _are_group_labels(header, below[0], below[1:]):
        return below[0].completed_by(header)
    return header


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def _starts_table(above: Sequence[Row], row: Row, body: Sequence[Row]) -> bool:
    """Whether a row is wider than all that stands above it, and most rows below it fit it and not those."""
    widest = max(_width(one, row.margin) for one in above)
    if row.filled <= widest or _is_value(row.cells[0]) or _is_a_table(above, row):
        return False
    is_apart = row.line - above[0].line > len(above)
    if widest == 1 and not (is_apart or len(above[-1].cells) > 1 or row.delimiter != ","):
        return False  # it may be a single column, in which some values have a comma
    if widest > 1:
        # A header above rows with one unquoted delimiter each has the same shape, so there must be another sign.
        is_no_header = above[0].has_values or any(_width(one, row.margin) == 1 for one in above)
        if row.has_values or not (is_apart or is_no_header or row.filled > widest + 1):
            return False
        if not (is_apart or any(one.has_values for one in body)):
            return False
    fitting = [one for one in body if len(one.cells) <= len(row.cells) and one.reach > widest]
    # The table's last columns may be empty in most rows. Names above values then show where it begins.
    if fitting and widest > 1 and sum(_names_values(row, body, at) for at in range(len(row.cells))) > 1:
        return True
    return 2 * len(fitting) >= len(body) > 0


def _width(row: Row, margin: int) -> int:
    """A title, or a line such as `Account:,Savings`, counts as one cell. A header's first names may be blank."""
    first, *others = row.texts
    if not others or (first.endswith(":") and not others[0].endswith(":")):
        return 1
    return (row.filled if row.has_values else row.reach) + max(0, row.margin - margin)


def _is_a_table(above: Sequence[Row], row: Row) -> bool:
    """Whether the lines above have rows of their own, as when an export that gained a column follows an older one."""
    if sum(one.filled > 1 and _is_value(one.texts[0]) for one in above) > 1:
        return True
    return above[0].filled > 1 and set(above[0].texts) <= set(row.texts)


def _below_titles(name: str, rows: Sequence[Row]) -> int:
    """The position of the first row of names that narrower rows stand apart from, or else 0."""
    widest_above = 0
    for position, row in enumerate(rows):
        if position and row.filled > widest_above and not row.has_values:
            above, below = rows[position - 1], next(iter(rows[position + 1 :]), None)
            if below is not None and _are_group_labels(row, below, rows[position + 2 :]):
                return position
            is_apart = row.line > above.line + 1 or above.cells[0].startswith("#")
            goes_on = below is not None and below.filled > widest_above
            if widest_above == 1 and (is_apart or len(above.cells) > 1 or row.delimiter != ","):
                return position
            if widest_above == 1 and (position == 1 or goes_on):
                error = UnsureHeaderError(
                    f"{name}:{rows[0].line}: this line may be a title, or the header of a single column. "
                    "For a title, name the columns in the rules or the mapping; "
                    "for a single column, state a `delimiter` that the file does not hold."
                )
                error.names = [cell.strip() for cell in row.cells]
                raise error
            if goes_on and is_apart and not _is_a_table(rows[:position], row):
                return position
        widest_above = max(widest_above, row.filled)
    return 0


def _are_group_labels(row: Row, names: Row, body: Sequence[Row]) -> bool:
    """Labels over groups of columns leave gaps, which the header below them fills."""
    pairs = enumerate(zip_longest(row.cells, names.cells, fillvalue=""))
    gaps = [at for at, (label, name) in pairs if name.strip() and not label.strip()]
    # A line of text that is merely shorter than the next is a header above a ragged row.
    spans_columns = not row.delimiter or not all(row.cells[1:])
    if not (gaps and spans_columns and any(one.has_values for one in body[:2])) or names.has_values:
        return False
    if len(gaps) > 1 and names.filled > row.filled:
        return True
    # So few gaps may be a header's blank names. A group has a label on its left, and names above its values.
    groups = (at for at in gaps if 0 < at <= len(row.cells) and row.cells[at - 1].strip())
    return any(
        names.cells[at - 1] != names.cells[at] and _names_values(names, body, at - 1) and _names_values(names, body, at)
        for at in groups
    )


def _names_values(names: Row, body: Sequence[Row], at: int) -> bool:
    cells = [cell for one in body for cell in one.cells[at : at + 1] if cell.strip()]
    return bool(names.cells[at].strip()) and 2 * sum(map(_is_value, cells)) > len(cells)
