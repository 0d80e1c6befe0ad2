"""Asking a target about its rows. The part of a Target that changes nothing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

from rowgate.data import Column, Rows
from rowgate.databases.catalog import Catalog
from rowgate.databases.conditions import Between, Condition, IsNotNull, IsNull, Matching
from rowgate.databases.schema import ForeignKey, StoredColumn, TableName, TableSchema
from rowgate.lazy import pl

EVERY_ROW = "1 = 1"


class TargetQueries(ABC):
    label: str
    catalog: Catalog
    zone = ZoneInfo("UTC")  # of the times that have no offset

    @abstractmethod
    def rows(self, sql: str, *values: str | int | None) -> list[tuple[Any, ...]]:
        """Runs rowgate's own SQL, in which `?` stands for each value."""

    @abstractmethod
    def _select(self, table: TableSchema, columns: Sequence[StoredColumn], where: str) -> Iterator[Rows]: ...

    @abstractmethod
    def matching(self, table: TableSchema, values: Mapping[StoredColumn, Column]) -> Iterator[str]:
        """SQL that finds the rows equal to one of these, where null equals null. Each holds until the next is taken."""

    @abstractmethod
    def misfits(self, column: Column, stored: StoredColumn) -> pl.Series:
        """The mask of the values that would not read back equal from this column."""

    @abstractmethod
    def identity(self, column: Column, stored: StoredColumn) -> pl.Series:
        """A text for each value that is not null. Two that share it are stored alike; the reverse need not hold."""

    def select(self, table: TableSchema, columns: Sequence[StoredColumn], *conditions: Condition) -> Iterator[Rows]:
        """The stored rows that meet all conditions, as a source would read them. Take the last before the next call."""
        for where in self._clauses(table, conditions):
            yield from self._select(table, columns, where)

    def count(self, table: TableSchema, *conditions: Condition) -> int:
        return sum(self.count_where(table, where) for where in self._clauses(table, conditions))

    def count_where(self, table: TableSchema, where: str) -> int:
        return int(self.rows(f"SELECT count(*) FROM {self.quote_table(table.name)} WHERE {where}")[0][0])

    def holds_only_integers(self, stored: StoredColumn) -> bool:
        return stored.is_integer

    def has_rows(self, table: TableName) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.quote_table(table)} LIMIT 1"))

    def has_orphans(self, key: ForeignKey) -> bool:
        child, parent = self.quote_table(key.child), self.quote_table(key.parent)
        pairs = list(zip(map(self.quote, key.columns), map(self.quote, key.parent_columns), strict=True))
        is_set = " AND ".join(f"child.{own} IS NOT NULL" for own, _ in pairs)
        same = " AND ".join(f"parent.{its} = child.{own}" for own, its in pairs)
        has_parent = f"EXISTS (SELECT 1 FROM {parent} parent WHERE {same})"
        return bool(self.rows(f"SELECT 1 FROM {child} child WHERE {is_set} AND NOT {has_parent} LIMIT 1"))

    def quote(self, name: str) -> str:
        return self.catalog.quote(name)

    def quote_table(self, table: TableName) -> str:
        return self.catalog.quote_table(table)

    def listed(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.quote, names))

    def _clauses(self, table: TableSchema, conditions: Sequence[Condition]) -> Iterator[str]:
        """Each stored row that meets the conditions meets one of these. At most one condition may be a Matching."""
        plain = [self._clause(one) for one in conditions if not isinstance(one, Matching)]
        values = next((one.values for one in conditions if isinstance(one, Matching)), None)
        if values is None:
            yield " AND ".join(plain) or EVERY_ROW
        elif len(next(iter(values.values()))):
            yield from (" AND ".join([some, *plain]) for some in self.matching(table, values))

    def _clause(self, condition: Between | IsNull | IsNotNull) -> str:
        column = self.quote(condition.column)
        if not isinstance(condition, Between):
            return f"{column} IS NULL" if isinstance(condition, IsNull) else f"{column} IS NOT NULL"
        bounds = {">=": condition.low, "<=": condition.high}
        return " AND ".join(f"{column} {sign} {bound}" for sign, bound in bounds.items() if bound is not None)
