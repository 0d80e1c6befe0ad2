"""The part of loading a server that is the same in every dialect."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from rowgate.data import Column, Failures, Kind, Rows, Type, types
from rowgate.data.series import choose, is_constant, join, matches, repeat
from rowgate.databases.schema import StoredColumn, TableSchema
from rowgate.databases.server.capacity import Bytes, Capacity, Texts
from rowgate.databases.server.refusals import Refusal, as_failures, send_in_parts
from rowgate.databases.statement import Statement, Token, passes_over_repeats, says_ignore
from rowgate.databases.target import Target
from rowgate.errors import ConfigError, RowgateError
from rowgate.lazy import pl
from rowgate.limits import MB

_MATCHED_AT_ONCE = {True: 20_000, False: 1000}  # by one column, or by several: PostgreSQL nests those comparisons


class Returned(NamedTuple):
    """The rows that a statement gave, and how many it changed."""

    fields: tuple[Any, ...]  # equal for results of the same columns
    rows: Sequence[tuple[Any, ...]]
    changed: int


class ServerTarget(Target):
    room = 1 * MB  # for the rows of one statement

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self._spellings: WeakKeyDictionary[Column, dict[StoredColumn, pl.Series]] = WeakKeyDictionary()
        self._constants: dict[StoredColumn, tuple[object, pl.Series]] = {}

    def rows(self, sql: str, *values: str | int | None) -> list[tuple[Any, ...]]:
        pieces = sql.split("?") if values else [sql]
        literals = [*map(self._literal, values), ""]
        return self._run("".join(piece + literal for piece, literal in zip(pieces, literals, strict=True)))

    def matching(self, table: TableSchema, values: Mapping[StoredColumn, Column]) -> Iterator[str]:
        """IN matches no null, so nulls are asked for apart."""
        (stored, column), *others = values.items()
        if stored.is_integer and column.values.dtype == pl.Int64 and not (others or column.values.has_nulls()):
            integers, size = column.values.unique().cast(pl.String), min(_MATCHED_AT_ONCE[True], self.room // 24)
            for start in range(0, len(integers), size):
                yield self._is_among(self.quote(stored.name), integers.slice(start, size).str.join(",").item())
            return
        literals = pl.DataFrame(
            {
                self.quote(stored.name): choose(~self.misfits(column, stored), self.literals(column, stored))
                for stored, column in values.items()
            }
        )
        for nulls, rows in groupby(sorted(literals.drop_nulls().unique().rows(), key=_nulls), _nulls):
            names = [name for name, is_null in zip(literals.columns, nulls, strict=True) if not is_null]
            unknown = [f"{name} IS NULL" for name in literals.columns if name not in names]
            tuples = [f"({', '.join(value for value in row if value != 'NULL')})" for row in rows]
            size = min(_MATCHED_AT_ONCE[len(names) == 1], self.room // max(map(len, tuples)) or 1)
            for start in range(0, len(tuples), size):
                known = [f"({', '.join(names)}) IN ({', '.join(tuples[start : start + size])})"] if names else []
                yield " AND ".join(known + unknown)

    def _is_among(self, column: str, integers: str) -> str:
        return f"{column} IN ({integers})"

    def column_type(self, type: Type, *, is_key: bool = False, is_version: bool = False) -> str | None:
        return self._declared(types.TIMESTAMP if is_version and type == types.TEXT else type, is_key=is_key)

    def misfits(self, column: Column, stored: StoredColumn) -> pl.Series:
        return self.spelled(column, stored).is_null() & ~column.absent

    def identity(self, column: Column, stored: StoredColumn) -> pl.Series:
        if type(self.capacity(stored)) is Texts and column.kinds is None and column.values.dtype == pl.String:
            return column.values
        spelled = self.spelled(column, stored)
        identity = self.capacity(stored).identity(spelled)
        # A stored value that rowgate would refuse to write, such as a zero date, is no null.
        return identity.fill_null(join("\0", column.text)) if spelled.has_nulls() else identity

    def execute(
        self,
        statement: Statement,
        rows: Rows,
        stored_columns: Mapping[int, StoredColumn],
        returned: Callable[[Rows], None] | None = None,
        passed_over: Callable[[int], None] | None = None,
    ) -> Failures:
        if statement.find(";", "COMMIT"):
            raise ConfigError(f"{self.label}: the query runs in rowgate's transaction. Remove its COMMIT.")
        refusals: dict[int, Refusal] = {}

        def bound(placeholder: Token) -> pl.Series:
            column = rows.field(placeholder.name)
            if (stored := stored_columns.get(placeholder.start)) is None:
                return self._by_kind(column)
            misfit = Refusal(f"{stored.name} ({stored.declared}) cannot hold this value exactly", column=stored.name)
            refusals.update(dict.fromkeys(self.misfits(column, stored).arg_true().to_list(), misfit))
            return self.literals(column, stored)

        results: list[Returned] = []
        span, table = (
            statement.row_of_values,
            self.catalog.describe(statement.table) if statement.table else None,
        )
        start, end = span if span and table and self._may_join(table) else (0, len(statement.text))
        texts = join(repeat("", len(rows)), *_pieces(statement, start, end, bound))

        attempt = partial(self.attempt, is_script=statement.is_script or statement.find("CALL") is not None)
        send_sql = self._attempt_ignoring if passed_over and says_ignore(statement) else attempt
        count_repeats = passed_over if passes_over_repeats(statement) else None

        def send(some: list[str]) -> Refusal | None:
            sql = statement.text[:start] + ",".join(some) + statement.text[end:] if start else ";".join(some)
            own: list[Returned] = []
            if refusal := send_sql(sql, table, own):
                return refusal
            results.extend(result for result in own if result.fields)
            if count_repeats:
                changed = [result.changed for result in own]
                count_repeats(len(some) - changed[0] if start else changed.count(0))
            return None

        with _without_values(statement):
            refusals = send_in_parts(texts, send, refusals, 0 if self._sends_singly and not start else self.room)
        for fields, alike in groupby(results, lambda result: result.fields):
            if returned and (given := [row for result in alike for row in result.rows]):
                returned(self._table(fields, given))
        return as_failures(refusals)

    # What each dialect supplies.

    _sends_singly: bool  # whether an attempt takes the statement of only one row

    @abstractmethod
    def _run(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def attempt(
        self, sql: str, table: TableSchema | None, results: list[Returned], *, is_script: bool = False
    ) -> Refusal | None:
        """Runs all of the SQL and adds to `results`, or undoes it and says why the server refused a row of `table`."""

    def _attempt_ignoring(self, sql: str, table: TableSchema | None, results: list[Returned]) -> Refusal | None:
        """For SQL that says IGNORE: what the server would ignore is a refusal, unless it is a repeated key."""
        return self.attempt(sql, table, results)

    @abstractmethod
    def _declared(self, type: Type, *, is_key: bool) -> str | None: ...

    @abstractmethod
    def capacity(self, stored: StoredColumn) -> Capacity: ...

    @abstractmethod
    def _literal(self, value: str | int | None) -> str: ...

    @abstractmethod
    def _quoted(self, text: pl.Series) -> pl.Series: ...

    @abstractmethod
    def _blobs(self, hex: pl.Series) -> pl.Series: ...

    @abstractmethod
    def _may_join(self, table: TableSchema) -> bool:
        """Whether one INSERT of many rows does to this table what many of one row would."""

    @abstractmethod
    def _table(self, fields: tuple[Any, ...], rows: Sequence[tuple[Any, ...]]) -> Rows: ...

    # What they share.

    def spelled(self, column: Column, stored: StoredColumn) -> pl.Series:
        """A batch with no misfit is written from the very columns that were checked."""
        known, capacity = self._spellings.setdefault(column, {}), self.capacity(stored)
        if stored not in known:
            is_one_text = column.kinds is None and column.values.dtype == pl.String and is_constant(column.values)
            known[stored] = self._spelled_once(column, stored) if is_one_text else capacity.spell(column)
        return known[stored]

    def _spelled_once(self, column: Column, stored: StoredColumn) -> pl.Series:
        """For a text that every row has, and that the next batch is likely to have too."""
        text, last = (column.values[0], column.type), self._constants.get(stored)
        if last is None or last[0] != text:
            last = self._constants[stored] = text, self.capacity(stored).spell(column.slice(0, 1))
        return last[1].new_from_index(0, len(column))

    def literals(self, column: Column, stored: StoredColumn) -> pl.Series:
        capacity, text = self.capacity(stored), self.spelled(column, stored)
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
