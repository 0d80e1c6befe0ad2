"""The parts of a transaction and of a writer that are the same on every server."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby

from rowgate.data import Column, Type
from rowgate.data.series import choose
from rowgate.databases import ledger
from rowgate.databases.server.target import ServerTarget
from rowgate.databases.shape import Merge, StoredColumn, TableSchema
from rowgate.databases.target import Transaction, Writer
from rowgate.errors import RowgateError, TransientError
from rowgate.lazy import pl
from rowgate.limits import lock_seconds

_MATCHED_AT_ONCE = {True: 20_000, False: 1000}  # by one column, or by several: PostgreSQL nests those comparisons


class ServerTransaction(Transaction):
    def create(self, table: str, types: Mapping[str, Type], merge: Merge | None) -> None:
        if table == ledger.TABLE:  # loads of other tables may be creating it too
            self._lock(table)
            if self._target.shape(table):
                return
        super().create(table, types, merge)

    @abstractmethod
    def _try_lock(self, table: str) -> bool:
        """Waits for a lock that lasts to the end of the transaction. False if the wait ran out."""

    def _lock(self, *tables: str) -> None:
        for table in tables:
            if not self._try_lock(table):
                raise TransientError(
                    f"{self._target.label}: another load has kept {table or 'the database'} locked for "
                    f"{lock_seconds():g} s. Try again when it is done, or raise ROWGATE_LOCK_SECONDS."
                )


class ServerWriter(Writer):
    target: ServerTarget

    def __init__(self, target: ServerTarget, shape: TableSchema, merge: Merge | None) -> None:
        super().__init__(target, shape, merge)
        if merge and merge.version and (slot := shape.slot(merge.version)) and target.capacity(slot).is_text:
            raise RowgateError(
                f"{target.label}: {shape.name}.{slot.name} is {slot.declared}, and versions never compare as text. "
                "Make it a time or a number column, or choose another `version`."
            )

    @cached_property
    def _text_key(self) -> list[str]:
        """The parts of the key that a collation may take for equal though they differ."""
        key = self.merge.key if self.merge else ()
        return [slot.name for slot in self.shape.slots if slot.name in key and self.target.capacity(slot).is_text]

    def conditions(self, matching: Mapping[StoredColumn, Column]) -> Iterator[str]:
        """IN matches no null, so nulls are asked for apart."""
        target, ((slot, column), *others) = self.target, matching.items()
        if slot.is_integer and column.values.dtype == pl.Int64 and not (others or column.values.has_nulls()):
            integers, size = column.values.unique().cast(pl.String), min(_MATCHED_AT_ONCE[True], target.room // 24)
            for start in range(0, len(integers), size):
                yield self._is_among(target.quote(slot.name), integers.slice(start, size).str.join(",").item())
            return
        values = pl.DataFrame(
            {
                target.quote(slot.name): choose(~target.misfits(column, slot), target.literals(column, slot))
                for slot, column in matching.items()
            }
        )
        for nulls, rows in groupby(sorted(values.drop_nulls().unique().rows(), key=_nulls), _nulls):
            names = [name for name, is_null in zip(values.columns, nulls, strict=True) if not is_null]
            unknown = [f"{name} IS NULL" for name in values.columns if name not in names]
            tuples = [f"({', '.join(value for value in row if value != 'NULL')})" for row in rows]
            size = min(_MATCHED_AT_ONCE[len(names) == 1], target.room // max(map(len, tuples)) or 1)
            for start in range(0, len(tuples), size):
                known = [f"({', '.join(names)}) IN ({', '.join(tuples[start : start + size])})"] if names else []
                yield " AND ".join(known + unknown)

    def _is_among(self, column: str, integers: str) -> str:
        return f"{column} IN ({integers})"


def _nulls(row: tuple[str, ...]) -> list[bool]:
    return [value == "NULL" for value in row]
