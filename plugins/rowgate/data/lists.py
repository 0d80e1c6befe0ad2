"""Lists laid end to end, where `rows` gives the row of each element, in order."""

from __future__ import annotations

from rowgate.data.series import repeat
from rowgate.lazy import pl


def owners(sizes: pl.Series) -> pl.Series:
    """The `rows` of lists of these sizes."""
    return pl.int_range(len(sizes), dtype=pl.UInt32, eager=True).repeat_by(sizes).explode().drop_nulls()


def list_bounds(rows: pl.Series, height: int) -> tuple[pl.Series, pl.Series]:
    """Where each row's elements start and end."""
    ends = rows.search_sorted(pl.int_range(height, dtype=pl.UInt32, eager=True), "right")
    return ends.shift(fill_value=0), ends


def join_by_row(texts: pl.Series, rows: pl.Series, height: int, separator: str) -> pl.Series:
    lists = pl.DataFrame({"row": rows.set_sorted(), "text": texts}).group_by("row").agg("text")
    return repeat("", height).scatter(lists["row"], lists["text"].list.join(separator))
