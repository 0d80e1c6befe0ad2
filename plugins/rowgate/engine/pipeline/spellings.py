"""Reading a text reference as its parent spells it. MySQL takes 'us' for 'US', and the copy's keys do not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rowgate.databases import TableSchema, Target
from rowgate.databases.catalogue import Catalogue
from rowgate.databases.shape import ForeignKey

_MOST_JOINS = 60  # MySQL's limit


class _Parent(NamedTuple):
    key: ForeignKey
    shape: TableSchema


class Spellings:
    """The source itself finds each parent, since only it knows what its collation accepts."""

    def __init__(self, source: Target, shapes: Mapping[str, TableSchema]) -> None:
        """`shapes` are the tables that are copied, by the names that the catalogue gives them."""
        self._source, self._shapes, self._name = source, shapes, Catalogue(source).name

    def query(self, shape: TableSchema, table: str) -> str:
        """For all the rows of a table, whose name is quoted."""
        quote, joins = self._source.quote, dict[tuple[ForeignKey, ...], str]()
        columns = []
        for slot in shape.slots:
            own, above = f"t.{quote(slot.name)}", list(self._ancestors(shape, slot.name, "t", (), joins))
            columns.append(f"COALESCE({', '.join([*reversed(above), own])}) AS {quote(slot.name)}" if above else own)
        if not joins:
            return f"SELECT * FROM {table}"
        return f"SELECT {', '.join(columns)} FROM {table} t {' '.join(joins.values())}"

    def _ancestors(
        self,
        shape: TableSchema,
        column: str,
        alias: str,
        path: tuple[ForeignKey, ...],
        joins: dict[tuple[ForeignKey, ...], str],
    ) -> Iterator[str]:
        """The column that this one refers to, the one that that refers to, and so on. It adds the joins for them."""
        parent = self._parent(shape, column)
        if parent is None or parent.key in path or len(joins) == _MOST_JOINS:
            return
        quote, path = self._source.quote, (*path, parent.key)
        theirs = dict(zip(parent.key.columns, parent.key.parent_columns, strict=True))
        joined = f"p{[*joins, path].index(path)}"
        same = " AND ".join(f"{joined}.{quote(its)} = {alias}.{quote(own)}" for own, its in theirs.items())
        joins[path] = f"LEFT JOIN {self._source.quote_table(parent.shape.name)} {joined} ON {same}"
        yield f"{joined}.{quote(theirs[column])}"
        yield from self._ancestors(parent.shape, theirs[column], joined, path, joins)

    def _parent(self, shape: TableSchema, column: str) -> _Parent | None:
        """Only by a unique key, or the join would repeat rows."""
        slot = shape.slot(column)
        is_lenient = self._source.dialect == "mysql" and slot and slot.declared.startswith(("char", "varchar"))
        for key in shape.foreign_keys if is_lenient else ():
            parent = self._shapes.get(self._name(key.parent))
            if column in key.columns and parent and frozenset(key.parent_columns) in parent.unique_keys:
                return _Parent(key, parent)
        return None
