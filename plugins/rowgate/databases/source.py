"""What the steps ask of a database that they read."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from rowgate.data import Rows, Type
from rowgate.databases.statement import Statement, Token
from rowgate.errors import ConfigError, suggest


class Range(NamedTuple):
    """The rows with `low <= column < high`. A datetime has a zone, and None is no bound."""

    column: str
    low: int | datetime | None
    high: int | datetime | None
    with_unknown: bool  # also the rows whose value is null, or is no time or integer


@dataclass(frozen=True)
class Query:
    text: str
    params: Mapping[str, Any]  # None, str, bool, int, Decimal, or a datetime that has a zone
    zone: ZoneInfo  # of the times that are stored with no offset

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


def between(column: str, low: str | None, high: str | None) -> str:
    """The condition `low <= column < high`, from SQL texts."""
    bounds = [f"{column} {operator} {bound}" for operator, bound in ((">=", low), ("<", high)) if bound is not None]
    return " AND ".join(bounds) or f"{column} IS NOT NULL"
