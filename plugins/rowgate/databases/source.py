"""What the steps ask of a database that they read."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Self
from zoneinfo import ZoneInfo

from rowgate.data import Rows, Type, types
from rowgate.databases.catalog import Catalog
from rowgate.databases.statement import Statement, Token
from rowgate.errors import ConfigError, suggest
from rowgate.lazy import pl

ANY_QUERY = "SELECT 1"  # stands for the query of a table that has not been found yet


class Range(NamedTuple):
    """The rows with `low <= column < high`. A datetime has a zone, and None is no bound."""

    column: str
    low: int | datetime | None
    high: int | datetime | None
    with_unknown: bool  # also the rows whose value is null, or is no time or integer
    only: Sequence[int] = ()  # if there are any, only the rows with one of these values


@dataclass(frozen=True)
class Query:
    text: str
    params: Mapping[str, Any]  # None, str, bool, int, Decimal, or a datetime that has a zone
    zone: ZoneInfo  # of the times that are stored with no offset
    is_whole_table: bool = False  # it stands for all of a table's rows, so the database must hide none

    def statement(self, dialect: str) -> Statement:
        return Statement(self.text, dialect)

    def value(self, placeholder: Token) -> Any:
        if placeholder.name not in self.params:
            raise ConfigError(
                f"the query uses {placeholder.text}, which has no value. {suggest(placeholder.name, self.params)}"
            )
        return self.params[placeholder.name]


class Source(ABC):
    """A read-only connection. All its queries see one snapshot of the database, until it is closed.

    Take a read's last rows before the next call: one that is dropped half way may end the connection.
    Its errors are RowgateErrors that name the connection and hold no secret.
    """

    dialect: ClassVar[str]
    catalog: Catalog

    def pin(self, queries: Sequence[Query]) -> list[str]:
        """Keep the tables of these queries from being truncated or replaced, which no snapshot hides. Return notes.

        Call it before any reading, since it takes the snapshot anew. A faulty query fails only when it is read.
        """
        return []

    @abstractmethod
    def describe(self, query: Query) -> dict[str, Type]:
        """The query's columns, without reading its rows."""

    @abstractmethod
    def read(self, query: Query, ranges: Sequence[Range] = ()) -> Iterator[Rows]:
        """The rows in the query's order, in at least one table.

        The ranges let the database use an index. It may give rows outside them, but leaves out none inside.
        """

    @abstractmethod
    def extremes(self, query: Query, column: str, ranges: Sequence[Range] = ()) -> tuple[int, int] | None:
        """The least and the greatest integer in a column, or None if it has none."""

    @abstractmethod
    def close(self) -> None: ...

    def read_keys(self, query: Query, keys: Rows, ranges: Sequence[Range] = ()) -> Iterator[Rows]:
        """The rows that have one of these keys, whose columns are named as the query's.

        It may give other rows too, but leaves out none of those. The database is asked by the key's integer columns.
        """
        columns, narrowed = self.describe(query), list(ranges)
        for name, column in keys.columns.items():
            numbers = column.text.cast(pl.Int128, strict=False).unique().sort()
            if columns[name] in (types.INTEGER, types.UNSIGNED) and len(numbers) and not numbers.has_nulls():
                narrowed.append(Range(name, numbers[0], numbers[-1] + 1, with_unknown=False, only=numbers.to_list()))
        return self.read(query, narrowed)

    def read_columns(self, query: Query, wanted: Collection[str]) -> Iterator[Rows]:
        """Only these of the query's columns, so that the database can answer from an index. With none, all."""
        columns = self.describe(query)
        aliases = {name: f"c{position}" for position, name in enumerate(columns) if name in wanted}
        if not aliases:
            return self.read(query)
        text = self._narrowed(query, ", ".join(aliases.values()), len(columns))
        typed = {name: columns[name] for name in aliases}
        return (
            Rows(dict(zip(aliases, rows.columns.values(), strict=True)), len(rows)).typed(typed)
            for rows in self.read(replace(query, text=text))
        )

    def _narrowed(self, query: Query, select: str, width: int) -> str:
        """A query over the one that was just described. It keeps the placeholders."""
        return wrap(query.statement(self.dialect).split()[0].text, width, select, ())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def distinct_names(columns: Iterable[tuple[str, str | None]]) -> list[str]:
    """Names for (column, its table) pairs. Where a join repeats a name, the later one is `table.column`."""
    names: list[str] = []
    for position, (name, table) in enumerate(columns, 1):
        candidates = (name, f"{table}.{name}" if table else name, f"{name}.{position}")
        names.append(next(candidate for candidate in candidates if candidate not in names))
    return names


def wrap(sql: str, width: int, select: str, conditions: Sequence[str]) -> str:
    """A SELECT over the user's query, whose columns it calls c0, c1 and so on."""
    columns = ", ".join(f"c{position}" for position in range(width))
    return f"WITH _rowgate ({columns}) AS (\n{sql}\n) SELECT {select} FROM _rowgate{where(conditions)}"


def where(conditions: Sequence[str]) -> str:
    return " WHERE " + " AND ".join(f"({condition})" for condition in conditions) if conditions else ""


def is_among(column: str, part: Range) -> str:
    """What follows the bounds of a range that names its values."""
    return f" AND {column} IN ({', '.join(map(str, part.only))})" if part.only else ""


def between(column: str, low: str | None, high: str | None) -> str:
    """The condition `low <= column < high`, from SQL texts."""
    bounds = [f"{column} {operator} {bound}" for operator, bound in ((">=", low), ("<", high)) if bound is not None]
    return " AND ".join(bounds) or f"{column} IS NOT NULL"
