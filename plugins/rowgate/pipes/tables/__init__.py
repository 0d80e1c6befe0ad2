"""Records as a table, in two passes: the first finds the columns and their widths, and the second draws."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from rowgate.data import Chunk, Column
from rowgate.data.spool import Spool
from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.pipes.tables.cells import Cells, cells_of, stack
from rowgate.pipes.tables.columns import Heading, leaves, parse_columns
from rowgate.pipes.tables.styles import STYLES

_NUMBER = Heading("#", "#", is_own=True)


def draw(chunks: Iterable[Chunk], columns: str, format: str, *, numbered: bool) -> Iterator[str]:
    """The table's text, a part at a time. Input that turns out to be malformed gives none."""
    style, stated = STYLES[format](), parse_columns(columns)
    shown = dict.fromkeys([_NUMBER] * numbered + leaves(stated))
    with Spool[Any]() as spool:
        parts, count = [], 0
        for chunk in chunks:
            _check_objects(chunk, count)
            rows = chunk.table
            cells = cells_of(stated or [Heading(name, name) for name in rows.columns], rows, style.plain, style.note)
            if numbered:
                cells[_NUMBER] = Cells(Column(pl.int_range(count + 1, count + len(rows) + 1, eager=True)).text)
            texts = stack(cells, len(rows), repeats=style.repeats_values)
            shown |= dict.fromkeys(texts)
            parts.append(spool.park(style.prepare(texts, len(rows))))
            count += len(rows)
        if fields := list(shown):
            yield style.head(fields)
            for fetch in parts:
                yield style.body(fields, fetch())
            yield style.foot(fields)


def _check_objects(chunk: Chunk, before: int) -> None:
    if chunk.unparsed is not None:
        number = before + chunk.unparsed["index"][0] + 1
        raise RowgateError(f"{chunk.reading.file}: record {number} is not an object with named fields.")
