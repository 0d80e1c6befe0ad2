"""Deciding which entries a run keeps. Only the newest reading of a row opens or closes it."""

from __future__ import annotations

from collections.abc import Callable

from rowgate.lazy import pl
from rowgate.quarantine.storage.entries import OPEN_STATES

# Given an entry's params and place: the last of this run's deliveries that must hold its row if the source has it.
Coverage = Callable[[str, str], int | None]


def judge(outlines: pl.DataFrame, passed: pl.DataFrame, coverage: Coverage) -> pl.DataFrame:
    """Add to each outline whether its entry `stands`, and whether it is an open row that `has_loaded` now."""
    outlines, column = outlines.with_row_index("at"), pl.col
    places = outlines.select("params", "place").unique()
    places = places.with_columns(covered=pl.Series([coverage(*place) for place in places.rows()], dtype=pl.Int64))
    last = passed.filter("is_loaded").group_by("key").agg(pl.max("delivery"))

    def loaded(name: str) -> pl.Expr:
        return column(name).replace_strict(last["key"], last["delivery"], default=None, return_dtype=pl.Int64)

    def is_before(later: pl.Expr) -> pl.Expr:
        return (later > column("delivery")).fill_null(False)

    is_by_key, is_open = column("content").is_null(), column("state").is_in(OPEN_STATES)
    is_read_again = (
        is_before(loaded("key")) | is_before(loaded("content")) | is_before(pl.max("delivery").over("ident"))
    )
    is_superseded = (
        pl.when(is_by_key).then(~column("at").is_in(_winners(outlines, passed).implode())).otherwise(is_read_again)
    )
    judged = outlines.join(places, on=["params", "place"], how="left", maintain_order="left").with_columns(
        stands=~(is_superseded | is_before(column("covered")) | is_before(loaded("group")))
    )
    is_still_open = (column("stands") & is_open).any().over("ident")
    has_come = loaded("key").is_not_null() | loaded("content").is_not_null()
    return judged.with_columns(has_loaded=is_open & (column("delivery") == -1) & ~is_still_open & has_come)


def _winners(outlines: pl.DataFrame, passed: pl.DataFrame) -> pl.Series:
    """The entries that are the newest reading of their key: by version if all have one, and then by order."""
    entries = outlines.filter(pl.col("content").is_null()).select("version", "order", "at", key="ident")
    readings = pl.concat([passed.select("version", "order", "key"), entries], how="diagonal")
    if not readings["key"].is_duplicated().any():
        return entries["at"]
    version = pl.when(pl.col("version").is_null().any().over("key")).then(0.0).otherwise("version")
    # A row that has an entry has also passed, in the same place, and the entry must win.
    return readings.sort(version, "order", "at").unique("key", keep="last")["at"].drop_nulls()
