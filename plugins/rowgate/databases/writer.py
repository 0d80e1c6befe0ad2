"""Writing and deleting one table's rows: the part that is the same in every dialect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from rowgate.data import Column, Counts, Failures
from rowgate.databases.queries import EVERY_ROW, TargetQueries
from rowgate.databases.schema import ForeignKey, Merge, StoredColumn, TableSchema
from rowgate.errors import RowgateError
from rowgate.lazy import pl

Sql = TypeVar("Sql", str, "pl.Series")  # one text, or one for each row

CONFUSED_KEY = "the table takes its key for a stored one that is spelled differently, as in letter case or spaces"


class Writer(ABC):
    """Writes one table's rows as if one at a time, in order.

    A row that the database refuses is a failure under the field that the database names (or `_record`), with a
    rule that starts with "database": its message may quote the row.
    """

    def __init__(self, target: TargetQueries, table: TableSchema, merge: Merge | None) -> None:
        self.target, self.table, self.merge = target, table, merge
        self._quoted = target.quote_table(table.name)
        self._children: list[ForeignKey] | None = None  # known once a row is to be deleted

    @abstractmethod
    def write(self, columns: Mapping[StoredColumn, Column]) -> Failures:
        """Inserts or upserts rows that have no misfit."""

    def watch(self, stored_columns: Sequence[StoredColumn]) -> Callable[[], Counts] | None:
        """What will give the net changes to these columns from now on, where the database can tell them cheaply."""
        return None

    def delete(self, matching: Mapping[StoredColumn, Column] | None) -> int:
        """Deletes and counts all rows, or those that match.

        It raises rather than change a row that refers to one of them with ON DELETE CASCADE or SET NULL, so delete
        from the child first. Under any other foreign key, the commit fails if a row that others refer to stays away.
        """
        deleted, conditions = (
            0,
            [EVERY_ROW] if matching is None else list(self.target.matching(self.table, matching)),
        )
        if len(conditions) > 1 and any(key.is_self_reference and key.cascades for key in self.table.foreign_keys):
            conditions = [f"({' OR '.join(conditions)})"]  # a row and those that refer to it must go together
        for condition in conditions:
            if count := self.target.count_where(self.table, condition):
                if self._children is None:
                    self._children = self.target.catalog.referring(self.table)
                self._refuse_cascades(condition)
                self._delete(condition)
            deleted += count
        return deleted

    def check_children(self) -> None:
        for key in self._children or ():
            if self._has_orphans(key):
                raise RowgateError(
                    f"{self.target.label}: rows of {key.child.name} refer by foreign key to rows of "
                    f"{self.table.name} that this run would remove. Delete them first, or use `mode: upsert`."
                )

    @abstractmethod
    def _delete(self, condition: str) -> None:
        """Leaves the foreign keys to `check_children`."""

    def _has_orphans(self, key: ForeignKey) -> bool:
        return self.target.has_orphans(key)

    def _refuse_cascades(self, condition: str) -> None:
        for key in filter(attrgetter("cascades"), self._children or ()):
            quote, child = self.target.quote, self.target.quote_table(key.child)
            staying = f"(SELECT * FROM {child} WHERE ({condition}) IS NOT TRUE)" if key.is_self_reference else child
            pairs = zip(map(quote, key.columns), map(quote, key.parent_columns), strict=True)
            same = " AND ".join(f"{self._quoted}.{parent} = _child.{name}" for name, parent in pairs)
            is_hit = f"EXISTS (SELECT 1 FROM {self._quoted} WHERE {same} AND {condition})"
            if self.target.rows(f"SELECT 1 FROM {staying} _child WHERE {is_hit} LIMIT 1"):
                raise self._cascade_error(key.child.name)

    def _cascade_error(self, child: str) -> RowgateError:
        return RowgateError(
            f"{self.target.label}: removing rows of {self.table.name} would cascade into {child}. "
            "Delete the rows there that refer to them first, or use `mode: upsert`."
        )

    def _stored_value(self, name: str, key: Mapping[str, Sql]) -> Sql:
        """A subquery for one column of the row that has these values."""
        sql: Any = f"(SELECT {self.target.quote(name)} FROM {self._quoted} AS held WHERE {EVERY_ROW}"
        for column, value in key.items():
            sql = sql + f" AND held.{self.target.quote(column)} = " + value
        return sql + ")"  # type: ignore[no-any-return]

    def _on_conflict(
        self,
        names: Sequence[str],
        differs: str,
        unchanging: Mapping[str, str],
        comparable: str = "{}",
    ) -> str:
        """The standard upsert clause, for a table with the alias `stored`.

        `differs` tells whether the {} stored value is not the {} new one. `comparable` is applied to versions.
        `unchanging` has the columns that must not differ, each with SQL that raises the row's refusal.
        """
        if (merge := self.merge) is None:
            return ""
        quote, conflict = self.target.quote, f" ON CONFLICT ({self.target.listed(merge.key)})"
        changing = [name for name in names if name not in unchanging]

        def is_changed(name: str) -> str:
            return differs.format(f"stored.{quote(name)}", f"excluded.{quote(name)}")

        condition = " OR ".join(map(is_changed, merge.compared(changing)))
        if not (condition or unchanging):
            return f"{conflict} DO NOTHING"
        if condition and merge.version:
            old, new = (comparable.format(f"{row}.{quote(merge.version)}") for row in ("stored", "excluded"))
            condition = f"({condition}) AND ({old} IS NULL OR {new} >= {old})"
        if unchanging:
            refusals = " ".join(f"WHEN {is_changed(name)} THEN {refuse}" for name, refuse in unchanging.items())
            condition = f"CASE {refusals} ELSE {condition or 'FALSE'} END"
        # With nothing to update, the clause still needs an assignment, which is never made.
        updated = merge.updated(changing) or [name for name in merge.key if name in unchanging] or merge.key
        assignments = (f"{name} = excluded.{name}" for name in map(quote, updated))
        return f"{conflict} DO UPDATE SET {', '.join(assignments)} WHERE {condition}"
