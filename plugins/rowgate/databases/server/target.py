"""The part of loading a server that is the same in every dialect."""

from __future__ import annotations

import re
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from rowgate.data import Column, Failures, Kind, Rows, Type, types
from rowgate.data.series import choose, join, matches, repeat
from rowgate.databases import ledger
from rowgate.databases.server.capacity import Bytes, Capacity
from rowgate.databases.server.refusals import Refusal, as_failures, sift
from rowgate.databases.statement import Statement, Token
from rowgate.databases.target import Merge, Shape, Slot, Target, cascade_error, orphans_error
from rowgate.errors import ConfigError, RowgateError, TransientError
from rowgate.lazy import pl
from rowgate.limits import MB, lock_seconds

_STATEMENT_BYTES = 1 * MB
_DELETED_AT_ONCE = {True: 20_000, False: 1000}  # by one column, or by several: PostgreSQL nests those comparisons


class ForeignKey(NamedTuple):
    """A foreign key that points at the table being loaded."""

    child: str  # with its schema
    columns: tuple[str, ...]
    parent_columns: tuple[str, ...]
    cascades: bool
    is_own: bool


class Returned(NamedTuple):
    """Rows that a statement gave."""

    fields: tuple[Any, ...]  # equal for results of the same columns
    rows: Sequence[tuple[Any, ...]]


class ServerTarget(Target):
    def __init__(self, label: str) -> None:
        self.label = label
        self._spellings: dict[Slot, tuple[Column, pl.Series]] = {}

    def rows(self, sql: str, *values: str | int | None) -> list[tuple[Any, ...]]:
        pieces = sql.split("?") if values else [sql]
        literals = [*map(self._literal, values), ""]
        return self._run("".join(piece + literal for piece, literal in zip(pieces, literals, strict=True)))

    def create(self, table: str, types: Mapping[str, Type], merge: Merge | None) -> None:
        if table == ledger.TABLE:  # loads of other tables may be creating it too
            self._lock(table)
            if self.shape(table):
                return
        super().create(table, types, merge)

    def column_type(self, type: Type, *, is_key: bool = False, is_version: bool = False) -> str | None:
        return self._declared(types.TIMESTAMP if is_version and type == types.TEXT else type, is_key=is_key)

    def misfits(self, column: Column, slot: Slot) -> pl.Series:
        return self._spelled(column, slot).is_null() & ~column.absent

    def write(self, shape: Shape, columns: Mapping[Slot, Column], merge: Merge | None) -> Failures:
        if merge and merge.version and (slot := shape.slot(merge.version)) and self._capacity(slot).is_text:
            raise RowgateError(
                f"{self.label}: {shape.name}.{slot.name} is {slot.declared}, and versions never compare as text. "
                "Make it a time or a number column, or choose another `version`."
            )
        return as_failures(self._write(shape, columns, merge))

    def execute(
        self,
        statement: Statement,
        rows: Rows,
        slots: Mapping[int, Slot],
        returned: Callable[[Rows], None] | None = None,
    ) -> Failures:
        if statement.find(";", "COMMIT"):
            raise ConfigError(f"{self.label}: the query runs in rowgate's transaction. Remove its COMMIT.")
        refusals: dict[int, Refusal] = {}

        def bound(placeholder: Token) -> pl.Series:
            column = rows.field(placeholder.name)
            if (slot := slots.get(placeholder.start)) is None:
                return self._by_kind(column)
            misfit = Refusal(f"{slot.name} ({slot.declared}) cannot hold this value exactly", column=slot.name)
            refusals.update(dict.fromkeys(self.misfits(column, slot).arg_true().to_list(), misfit))
            return self._literals(column, slot)

        results: list[Returned] = []
        span = statement.row_of_values
        start, end = span if span and self._may_join(statement) else (0, len(statement.text))
        texts = join(repeat("", len(rows)), *_pieces(statement, start, end, bound))
        if start:
            send = partial(self._send_as_one, statement.text[:start], statement.text[end:], results)
        else:
            send = partial(self._send_each, statement, results)
        with _without_values(statement):
            refusals = self._sift(texts, send, refusals, singly=not start and self._sends_singly)
        for fields, alike in groupby(results, lambda result: result.fields):
            if returned and (given := [row for result in alike for row in result.rows]):
                returned(self._table(fields, given))
        return as_failures(refusals)

    def delete(self, shape: Shape, matching: Mapping[Slot, Column] | None) -> None:
        references = self._references(shape)
        for reference in references:
            spreads = reference.cascades and not (reference.is_own and matching is None)
            if spreads and self.rows(f"SELECT 1 FROM {self.quote_table(reference.child)} LIMIT 1"):
                raise cascade_error(self.label, shape.name, reference.child.split(".", 1)[1])
        self._delete(shape, ["TRUE"] if matching is None else list(self._conditions(matching)), references)

    # What each dialect supplies.

    _sends_singly: bool  # whether `_send_each` takes only one statement at a time

    @abstractmethod
    def _run(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _attempt(self, sql: str, results: list[Returned], *, is_script: bool = False) -> Refusal | None:
        """Runs all of the SQL and adds to `results`, or undoes it and says why the server refused a row."""

    @abstractmethod
    def _try_lock(self, table: str) -> bool:
        """Waits for a lock that lasts to the end of the transaction. False if the wait ran out."""

    @abstractmethod
    def _declared(self, type: Type, *, is_key: bool) -> str | None: ...

    @abstractmethod
    def _capacity(self, slot: Slot) -> Capacity: ...

    @abstractmethod
    def _literal(self, value: str | int | None) -> str: ...

    @abstractmethod
    def _quoted(self, text: pl.Series) -> pl.Series: ...

    @abstractmethod
    def _blobs(self, hex: pl.Series) -> pl.Series: ...

    @abstractmethod
    def _write(self, shape: Shape, columns: Mapping[Slot, Column], merge: Merge | None) -> dict[int, Refusal]: ...

    @abstractmethod
    def _may_join(self, statement: Statement) -> bool:
        """Whether one INSERT of many rows does to this statement's table what many of one row would."""

    @abstractmethod
    def _table(self, fields: tuple[Any, ...], rows: Sequence[tuple[Any, ...]]) -> Rows: ...

    @abstractmethod
    def _references(self, shape: Shape) -> list[ForeignKey]: ...

    @abstractmethod
    def _delete(self, shape: Shape, conditions: Sequence[str], references: Sequence[ForeignKey]) -> None:
        """Deletes rows that others may refer to. The commit fails unless those have come back."""

    # What they share.

    def _lock(self, table: str) -> None:
        if not self._try_lock(table):
            raise TransientError(
                f"{self.label}: another load has kept {table or 'the database'} locked for {lock_seconds():g} s. "
                "Try again when it is done, or raise ROWGATE_LOCK_SECONDS."
            )

    def _spelled(self, column: Column, slot: Slot) -> pl.Series:
        """A batch with no misfit is written from the very columns that were checked."""
        if slot not in self._spellings or self._spellings[slot][0] is not column:
            self._spellings[slot] = (column, self._capacity(slot).spell(column))
        return self._spellings[slot][1]

    def _literals(self, column: Column, slot: Slot) -> pl.Series:
        capacity, text = self._capacity(slot), self._spelled(column, slot)
        if isinstance(capacity, Bytes):
            text = self._blobs(text.str.strip_prefix(capacity.prefix))
        elif not capacity.is_number:
            text = self._quoted(text)
        return text.fill_null("NULL")

    def _by_kind(self, column: Column) -> pl.Series:
        """Literals for a placeholder whose column is unknown."""
        bare = column.text_of(Kind.NUMBER, Kind.BOOLEAN)
        bare = choose(matches(bare, "^-"), join("(", bare, ")"), bare)  # `1-:n` must not open a comment
        blobs = self._blobs(column.text_of(Kind.BYTES).str.decode("base64").bin.encode("hex"))
        return bare.fill_null(blobs).fill_null(self._quoted(column.text)).fill_null("NULL")

    def _sift(
        self,
        texts: pl.Series,
        send: Callable[[list[str]], Refusal | None],
        known: dict[int, Refusal],
        *,
        singly: bool = False,
    ) -> dict[int, Refusal]:
        """Sends each row's SQL, about a megabyte at a time, but for the rows already known to be refused."""
        positions = [position for position in range(len(texts)) if position not in known]
        texts = texts.gather(positions) if known else texts
        rows, ends = texts.to_list(), [0, *(texts.str.len_bytes().cast(pl.Int64) + 2).cum_sum().to_list()]

        def reach(start: int) -> int:
            return start + 1 if singly else max(start + 1, bisect_right(ends, ends[start] + self._room(), start) - 1)

        found = sift(len(rows), lambda start, end: send(rows[start:end]), reach)
        return known | {positions[index]: refusal for index, refusal in found.items()}

    def _room(self) -> int:
        return _STATEMENT_BYTES

    def _send_as_one(self, head: str, tail: str, results: list[Returned], rows: list[str]) -> Refusal | None:
        return self._attempt(head + ",".join(rows) + tail, results)

    def _send_each(self, statement: Statement, results: list[Returned], rows: list[str]) -> Refusal | None:
        is_script = statement.is_script or statement.find("CALL") is not None
        return self._attempt(";".join(rows), results, is_script=is_script)

    def _conditions(self, matching: Mapping[Slot, Column]) -> Iterator[str]:
        """Conditions that together match these rows of values. IN matches no null, so nulls are asked for apart."""
        values = pl.DataFrame(
            [
                choose(~self.misfits(column, slot), self._literals(column, slot)).alias(self.quote(slot.name))
                for slot, column in matching.items()
            ]
        )
        for nulls, rows in groupby(sorted(values.drop_nulls().rows(), key=_nulls), _nulls):
            names = [name for name, is_null in zip(values.columns, nulls, strict=True) if not is_null]
            unknown = [f"{name} IS NULL" for name in values.columns if name not in names]
            tuples = [f"({', '.join(value for value in row if value != 'NULL')})" for row in rows]
            size = _DELETED_AT_ONCE[len(names) == 1]
            for start in range(0, len(tuples), size):
                known = [f"({', '.join(names)}) IN ({', '.join(tuples[start : start + size])})"] if names else []
                yield " AND ".join(known + unknown)

    def _orphans_error(self, table: str, reference: ForeignKey) -> RowgateError:
        return orphans_error(self.label, table, reference.child.split(".", 1)[1])


def _nulls(row: tuple[str, ...]) -> list[bool]:
    return [value == "NULL" for value in row]


def _pieces(statement: Statement, start: int, end: int, bound: Callable[[Token], pl.Series]) -> Iterator[Any]:
    """A stretch of the statement that holds all of its placeholders, with each one's literals in its place."""
    for token in statement.tokens:
        if token.kind == "placeholder":
            yield from (statement.text[start : token.start], bound(token))
            start = token.end
    yield statement.text[start:end]


@contextmanager
def _without_values(statement: Statement) -> Iterator[None]:
    """A syntax error quotes the SQL that follows it, of which only the user's own text may be shown."""

    def own_part(found: re.Match[str]) -> str:
        text, own = found[2], " ".join(statement.text.split())
        while text not in own:
            text = text[:-1]
        return f"near {found[1]}{text}{found[1]}"

    try:
        yield
    except RowgateError as error:
        text, error.foreign = (re.sub(r"""near (['"])(.*)\1""", own_part, one) for one in (str(error), error.foreign))
        error.args = (text,)
        raise
