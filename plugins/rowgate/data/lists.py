"""Lists laid end to end, where `rows` gives the row of each element, in order."""

from __future__ import annotations

from rowgate.data.series import repeat
from rowgate.lazy import pl


def numbering(length: int) -> pl.Series:
    return pl.int_range(length, dtype=pl.UInt32, eager=True)


def owners(sizes: pl.Series) -> pl.Series:
    """The `rows` of lists of these sizes."""
    return numbering(len(sizes)).repeat_by(sizes).explode().drop_nulls()


def list_bounds(rows: pl.Series, height: int) -> tuple[pl.Series, pl.Series]:
    """Where each row's elements start and end."""
    ends = rows.search_sorted(numbering(height), "right")
    return ends.shift(fill_value=0), ends


def by_row(values: pl.Series, rows: pl.Series, height: int, summary: pl.Expr) -> pl.Series:
    """A summary of the column `value` over each row's elements; null for a row that has none."""
    elements = pl.DataFrame({"row": rows.set_sorted(), "value": values})
    found = elements.group_by("row", maintain_order=True).agg(value=summary)
    if len(found) == height:
        return found["value"]
    return found["value"].gather(repeat(None, height, pl.UInt32).scatter(found["row"], numbering(len(found))))


def join_by_row(texts: pl.Series, rows: pl.Series, height: int, separator: str) -> pl.Series:
    return by_row(texts, rows, height, pl.col("value")).list.join(separator).fill_null("")
