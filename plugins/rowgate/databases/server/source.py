"""The part of reading a server that is the same in every dialect."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from rowgate.data import Column, Rows, Type, types
from rowgate.data.times import wall_clock
from rowgate.databases.source import Query, Range, Source, between, is_among, wrap
from rowgate.errors import ConfigError, RowgateError
from rowgate.lazy import pl


class Selected(NamedTuple):
    """How a column is selected so that it arrives exact, and what it becomes."""

    type: Type
    sql: str  # with {} for the column
    wire: str  # the name of the polars type that it arrives as
    convert: Callable[[pl.Series], Column] = Column

    def column(self, values: pl.Series) -> Column:
        return self.convert(values.cast(getattr(pl, self.wire))).typed(self.type)


class Described(NamedTuple):
    sql: str  # the user's query with its values in place
    columns: dict[str, Selected]

    @property
    def listed(self) -> str:
        return ", ".join(f"{selected.sql.format(f'c{n}')} AS v{n}" for n, selected in enumerate(self.columns.values()))

    @property
    def schema(self) -> dict[str, Any]:
        return {f"v{n}": getattr(pl, selected.wire) for n, selected in enumerate(self.columns.values())}

    def alias(self, column: str) -> str:
        return f"c{list(self.columns).index(column)}"

    def rows(self, frame: pl.DataFrame, label: str) -> Rows:
        pairs = zip(self.columns.items(), frame.get_columns(), strict=True)
        try:
            return Rows({name: selected.column(values) for (name, selected), values in pairs}, frame.height)
        except (msgspec.DecodeError, RecursionError):
            raise RowgateError(
                f"{label}: a JSON column holds a document that is malformed, too deep, "
                "or too long for the server to send. Leave that row or column out of the query."
            ) from None


def shortest_single(values: pl.Series) -> pl.Series:
    """Single-precision values as the doubles of their shortest digits: 1.1, not 1.100000023841858."""
    return values.cast(pl.Float32).cast(pl.String).cast(pl.Float64)


class ServerSource(Source):
    def __init__(self, label: str) -> None:
        self._label = label
        self._last: tuple[Query, Described] | None = None
        self._is_pinned = False

    def pin(self, queries: Sequence[Query]) -> list[str]:
        self._is_pinned = True
        return self._pin([query for query in queries if not query.statement(self.dialect).is_script])

    def describe(self, query: Query) -> dict[str, Type]:
        return {name: selected.type for name, selected in self._described(query).columns.items()}

    def read(self, query: Query, ranges: Sequence[Range] = ()) -> Iterator[Rows]:
        described, is_empty = self._described(query), True
        for frame in self._frames(described, self._conditions(query, ranges)):
            is_empty = False
            yield described.rows(frame, self._label)
        self._check_snapshot(query)
        if is_empty:
            yield described.rows(pl.DataFrame(schema=described.schema), self._label)

    def extremes(self, query: Query, column: str, ranges: Sequence[Range] = ()) -> tuple[int, int] | None:
        described = self._described(query)
        select = "MIN({0}), MAX({0})".format(described.alias(column))
        low, high = self._rows(self._wrap(described, select, self._conditions(query, ranges)))[0]
        return None if low is None else (int(low), int(high))

    @abstractmethod
    def _pin(self, queries: Sequence[Query]) -> list[str]: ...

    def _check_snapshot(self, query: Query) -> None:
        """Raise if the query that was just read may have missed rows, where the server itself would not."""

    @abstractmethod
    def _rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _describe(self, query: Query) -> Described: ...

    @abstractmethod
    def _frames(self, described: Described, conditions: Sequence[str]) -> Iterator[pl.DataFrame]: ...

    @abstractmethod
    def _time(self, moment: datetime, type: Type) -> str:
        """The literal to compare with a column of this type: in UTC for a timestamp, and else with no zone."""

    @abstractmethod
    def _is_no_time(self, column: str) -> str:
        """The condition on a time column that finds what ISO 8601 cannot spell."""

    def _wrap(self, described: Described, select: str, conditions: Sequence[str]) -> str:
        return wrap(described.sql, len(described.columns), select, conditions)

    def _described(self, query: Query) -> Described:
        if self._last is None or self._last[0] is not query:
            if query.statement(self.dialect).is_script:  # a second statement could end the read-only transaction
                raise ConfigError(f"{self._label}: the query holds several statements. Give one SELECT.")
            if not self._is_pinned:
                self.pin([query])
            self._last = (query, self._describe(query))
        return self._last[1]

    def _conditions(self, query: Query, ranges: Sequence[Range]) -> list[str]:
        """Each compares a bare column with constants, so that the server can use an index."""
        described, conditions = self._described(query), []
        for part in ranges:
            name, type = described.alias(part.column), described.columns[part.column].type
            if not (type.is_time or type.is_number):
                continue
            low, high = (self._bound(bound, type, query) for bound in (part.low, part.high))
            unknown = f" OR {name} IS NULL" + (f" OR {self._is_no_time(name)}" if type.is_time else "")
            conditions.append(between(name, low, high) + is_among(name, part) + (unknown if part.with_unknown else ""))
        return conditions

    def _bound(self, bound: int | datetime | None, type: Type, query: Query) -> str | None:
        if not isinstance(bound, datetime):
            return None if bound is None else str(bound)
        return self._time(bound.astimezone(UTC) if type == types.TIMESTAMP else wall_clock(bound, query.zone), type)
