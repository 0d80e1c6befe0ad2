"""Rows whose values are placed under a table's columns, and sets of such keys that are too large for memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from rowgate.data import Column
from rowgate.data.spool import Spool
from rowgate.databases import StoredColumn
from rowgate.lazy import pl

Columns = Mapping[StoredColumn, Column]


class KeySet:
    """Keys on disk, in parts. It can be gone through any number of times."""

    def __init__(self, parts: Iterable[Columns] = ()) -> None:
        self._spool, self._count = Spool[Columns](), 0
        for part in parts:
            self.add(part)

    def add(self, part: Columns) -> None:
        if height(part):
            self._spool.park(part)
            self._count += height(part)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Columns]:
        return self._spool.copies()


def filtered(columns: Columns, mask: pl.Series) -> Columns:
    return columns if mask.all() else {stored: column.filter(mask) for stored, column in columns.items()}


def only(columns: Columns, wanted: Iterable[StoredColumn]) -> Columns:
    return {stored: columns[stored] for stored in wanted}


def height(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def among(hashes: pl.Series, others: pl.Series) -> pl.Series:
    return hashes.is_in(others.implode())
