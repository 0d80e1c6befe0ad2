"""The text of each cell. A list under `items[sku,price]` takes a row for each of its elements."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from rowgate.data import Column, Kind, Rows
from rowgate.data.lists import numbering
from rowgate.data.nested import follow, join_lists, positions_in_lists
from rowgate.data.series import choose, repeat
from rowgate.lazy import pl
from rowgate.pipes.tables.columns import Heading

K = TypeVar("K")
Plain = Callable[["pl.Series"], "pl.Series"]  # makes text from data safe to print
Note = Callable[[Heading, Column], None]  # is shown each column's values


class Cells(NamedTuple):
    text: pl.Series
    owners: pl.Series | None = None  # the record of each text, in order; None where each record has exactly one


def cells_of(fields: Iterable[Heading], record: Rows | Column, plain: Plain, note: Note) -> dict[Heading, Cells]:
    cells = {}
    for field in fields:
        values = _follow(record, field.name)
        if not field.members:
            note(field, values)
            text = plain(join_lists(values, of_any=True).text)
            cells[field] = Cells(field.formatter(values).fill_null(text) if field.formatter else text)
        elif not (lists := values.is_(Kind.ARRAY)).any():
            cells |= cells_of(field.members, values, plain, note)
        else:
            wrapped = Column.of(Kind.ARRAY, "[" + values.text_of(Kind.OBJECT) + "]")
            elements, owners = wrapped.replace(lists, values).elements
            inner = cells_of(field.members, elements, plain, note)
            texts, rows = _aligned(inner, len(elements), repeats=False)
            cells |= {member: Cells(text, owners.gather(rows)) for member, text in texts.items()}
    return cells


def stack(cells: Mapping[K, Cells], height: int, *, repeats: bool = False) -> dict[K, pl.Series]:
    """Columns of one length, in which each record takes as many rows as its tallest cell."""
    if all(one.owners is None for one in cells.values()):
        return {key: one.text for key, one in cells.items()}
    return _aligned(cells, height, repeats=repeats)[0]


def _aligned(cells: Mapping[K, Cells], height: int, *, repeats: bool) -> tuple[dict[K, pl.Series], pl.Series]:
    """Also gives the record of each row. With `repeats`, a record's single values fill all of its rows."""
    records = numbering(height)
    spans = {
        key: (one.owners.search_sorted(records, "left"), one.owners.search_sorted(records, "right"))
        for key, one in cells.items()
        if one.owners is not None
    }
    heights = pl.select(
        pl.max_horizontal(repeat(1, height, pl.UInt32), *(b - a for a, b in spans.values()))
    ).to_series()
    rows = pl.select(pl.lit(records).repeat_by(heights).explode()).to_series().drop_nulls()
    offsets = positions_in_lists(rows)
    texts = {}
    for key, one in cells.items():
        if key in spans:
            start, end = (bound.gather(rows) for bound in spans[key])
            texts[key] = one.text.gather(choose(start + offsets < end, start + offsets))
        else:
            texts[key] = one.text.gather(rows if repeats else choose(offsets == 0, rows))
    return texts, rows


def _follow(record: Rows | Column, name: str) -> Column:
    """The field of that very name or, where there is none, what `address.city` or `phones[0]` leads to."""
    whole, (first, *steps) = record.field(name), re.split(r"\.|(?=\[\d+\])", name)
    if not steps:
        return whole
    values = record.field(first)
    for step in steps:
        is_index = re.fullmatch(r"\[\d{1,9}\]", step)
        values = follow(values, (int(step[1:-1]),), lone=False) if is_index else _member(values, step)
    return whole.replace(whole.is_(Kind.MISSING), values)


def _member(values: Column, name: str) -> Column:
    """Of a list, the members of its elements."""
    if not (lists := values.is_(Kind.ARRAY)).any():
        return values.field(name)
    elements, owners = values.elements
    members = _member(elements, name)
    found = members.filter(~members.absent).gather_arrays(owners.filter(~members.absent), len(values))
    return values.field(name).replace(lists, found)
