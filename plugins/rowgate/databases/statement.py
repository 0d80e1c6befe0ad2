"""As much of a user's SQL as rowgate must understand: where its placeholders, strings and comments are."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

from rowgate.connections import Connection
from rowgate.databases.schema import TableName
from rowgate.errors import RowgateError

_STANDARD_STRING = r"'(?:[^']|'')*'"
_ESCAPED_STRING = r"'(?:[^'\\]|\\.|'')*'"
_DOLLAR_STRING = r"\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"
_DOUBLE_QUOTED, _BACKQUOTED = r'"(?:[^"]|"")*"', r"`(?:[^`]|``)*`"

# Each dialect's comments, strings and quoted names.
_DIALECTS = {
    "sqlite": (r"--[^\n]*", _STANDARD_STRING, rf"{_DOUBLE_QUOTED}|{_BACKQUOTED}|\[[^\]]*\]"),
    "mysql": (r"(?:--(?!\S)|#)[^\n]*", _ESCAPED_STRING, rf'"(?:[^"\\]|\\.|"")*"|{_BACKQUOTED}'),
    "postgres": (r"--[^\n]*", rf"[eE]{_ESCAPED_STRING}|{_STANDARD_STRING}|{_DOLLAR_STRING}", _DOUBLE_QUOTED),
}
_STRAY_MARKS = set("'\"`#\\")  # which SQL read in its own dialect hardly has
_CHOOSING = {"COALESCE", "IFNULL", "NULLIF", "GREATEST", "LEAST", "MAX", "MIN", "IF", "IIF", "VALUES", "CAST", "NOW"}
_CHOOSING |= {"CASE", "WHEN", "THEN", "ELSE", "AND", "OR", "IN"}  # which may stand before a bracket too
_COMPUTING = set("+-*/%^|~")
_TOKEN = (
    r"(?P<comment>{}|/\*.*?\*/)|(?P<string>{})|(?P<quoted>{})"
    r"|(?<![\w\]]):(?P<placeholder>[^\W\d]\w*)|(?P<word>[\w$]+)|(?P<mark>::|\S)"
)


class Token(NamedTuple):
    kind: str  # string, quoted, placeholder, word or mark
    text: str
    start: int
    end: int
    depth: int  # of the brackets around it

    @property
    def name(self) -> str:
        """What a word, a quoted name or a placeholder names."""
        if self.kind == "quoted":
            return self.text[1:-1].replace(self.text[-1] * 2, self.text[-1])
        return self.text.removeprefix(":")

    @property
    def keyword(self) -> str:
        return self.text.upper() if self.kind in ("word", "mark") else ""


class Statement:
    def __init__(self, text: str, dialect: str) -> None:
        self.dialect = dialect
        self.tokens = list(_tokens(text, dialect))
        while self.tokens and self.tokens[-1].keyword == ";":
            self.tokens.pop()
        self.text = text[: self.tokens[-1].end] if self.tokens else ""  # without a closing semicolon or comment

    @staticmethod
    def on(connection: Callable[[], Connection], text: str) -> "Statement":
        """A config's SQL. Its connection is looked up only where the dialects read it differently."""
        readings = {dialect: Statement(text, dialect) for dialect in _DIALECTS}
        if len({(*one.placeholders, one.is_select, one.is_script) for one in readings.values()}) > 1:
            with suppress(RowgateError, KeyError):  # a run fails on such a connection before it needs the SQL
                return readings[connection().type]
        return min(readings.values(), key=lambda one: sum(token.keyword in _STRAY_MARKS for token in one.tokens))

    @cached_property
    def placeholders(self) -> list[str]:
        return list(dict.fromkeys(token.name for token in self.tokens if token.kind == "placeholder"))

    def render(self, bound: Callable[[Token], str]) -> str:
        """The SQL with each placeholder replaced by `bound`'s text."""
        pieces, position = [], 0
        for token in self.tokens:
            if token.kind == "placeholder":
                pieces += [self.text[position : token.start], bound(token)]
                position = token.end
        return "".join([*pieces, self.text[position:]])

    def split(self) -> list["Statement"]:
        """Each statement of a script."""
        ends = [token for token in self.tokens if token.keyword == ";"]
        spans = zip([0, *(token.end for token in ends)], [*(token.start for token in ends), None], strict=True)
        parts = (Statement(self.text[start:end], self.dialect) for start, end in spans)
        return [part for part in parts if part.tokens]

    def find(self, *keywords: str) -> Token | None:
        """Where these keywords first stand in a row, outside all brackets."""
        found = [token.keyword for token in self.tokens]
        for position, token in enumerate(self.tokens):
            is_member = position and found[position - 1] == "."
            if token.depth == 0 and not is_member and tuple(found[position : position + len(keywords)]) == keywords:
                return token
        return None

    @property
    def is_select(self) -> bool:
        """Whether this is one statement that only gives rows."""
        opens = bool(self.tokens) and self.tokens[0].keyword in ("SELECT", "WITH", "VALUES", "TABLE", "(")
        return opens and not any(self.find(*words) for words in ([";"], ["INTO"], ["DELETE", "FROM"], ["SET"]))

    @cached_property
    def is_script(self) -> bool:
        return any(token.keyword == ";" for token in self.tokens)

    @cached_property
    def row_of_values(self) -> tuple[int, int] | None:
        """Where the `(…)` of `INSERT … VALUES (…)` starts and ends, if more rows of values could stand beside it."""
        values = self.find("VALUES", "(")
        if not values or not self.table or not self.is_insert:
            return None
        opening, closing, after, *_ = [t for t in self.tokens if t.depth == 0 and t.start > values.start] + [values] * 2
        is_alone = after.keyword != "," and not any(t.keyword in (";", "SELECT", "@") for t in self.tokens)
        binds_inside = all(opening.start < t.start < closing.end for t in self.tokens if t.kind == "placeholder")
        return (opening.start, closing.end) if is_alone and binds_inside and closing.keyword == ")" else None

    @property
    def may_repeat(self) -> bool:
        """Whether running it again for the same row adds nothing: an upsert, a REPLACE, an UPDATE or a DELETE."""
        clauses = ("ON CONFLICT", "ON DUPLICATE", "OR REPLACE", "OR IGNORE", "INSERT IGNORE")
        verb = self.tokens[0].keyword if self.tokens else ""
        overwrites = verb in ("REPLACE", "UPDATE", "DELETE", "MERGE") or any(self.find(*c.split()) for c in clauses)
        return overwrites and not self.accumulates

    @property
    def accumulates(self) -> bool:
        """Whether it works a column out from what it has itself stored there, as `SET n = n + :n` does."""
        opening = self.find("DUPLICATE", "KEY", "UPDATE") or self.find("SET")
        assignments: list[list[Token]] = [[]]
        for token in self.tokens[self.tokens.index(opening) + 1 :] if opening else ():
            if token.depth == 0 and token.keyword in (",", "SET", "UPDATE", "WHERE", "FROM", "RETURNING"):
                assignments.append([])
            else:
                assignments[-1].append(token)
        sides = [
            (one[:at], one[at + 1 :])
            for one in assignments
            if (at := next((n for n, t in enumerate(one) if t.keyword == "="), 0))
        ]
        assigned = {token.name.lower() for left, _ in sides for token in left[-1 if left[0].keyword != "(" else 0 :]}
        new_rows = {
            "excluded",
            *(
                b.name.lower()
                for a, b in pairwise(self.tokens)
                if a.keyword == "AS" and self.dialect == "mysql" and self.table
            ),
        }
        return any(_computes(value) and _stored_names(value, new_rows) & assigned for _, value in sides)

    @cached_property
    def table(self) -> TableName | None:
        """The table that an INSERT or a REPLACE writes to."""
        parts = [self._folded(token) for token in self._insert[0]]
        return TableName(parts[-2] if len(parts) > 1 else None, parts[-1]) if parts else None

    @property
    def is_insert(self) -> bool:
        """Whether it begins with INSERT or REPLACE."""
        return bool(self.tokens) and self.tokens[0].keyword in ("INSERT", "REPLACE")

    @property
    def named_columns(self) -> list[str]:
        """Those in the brackets after an INSERT's table."""
        rest = self._insert[1][2:] if self._insert[1][:1] and self._insert[1][0].keyword == "AS" else self._insert[1]
        listed = takewhile(lambda token: token.depth, rest[1:]) if rest and rest[0].keyword == "(" else ()
        return [token.name for token in listed if token.keyword != ","]

    def columns(self, of_table: Sequence[str] = ()) -> dict[int, str]:
        """For `INSERT INTO t (a, b) VALUES (:x, f(:y))`, the column that each bare placeholder fills, by its start."""
        rest, start = self._insert[1], self.find("VALUES", "(")
        if start is None or start not in rest:
            return {}
        position = rest.index(start)
        names = [self._folded(token) for token in rest[:position] if token.depth and token.keyword != ","] or of_table
        values: list[list[Token]] = [[]]
        for token in rest[position + 2 :]:
            if token.depth == 0:
                break
            if token.keyword == "," and token.depth == 1:
                values.append([])
            else:
                values[-1].append(token)
        pairs = zip(names, values, strict=True) if len(names) == len(values) else ()
        return {v[0].start: name for name, v in pairs if len(v) == 1 and v[0].kind == "placeholder"}

    @cached_property
    def _insert(self) -> tuple[list[Token], list[Token]]:
        """The parts of the table's name after INTO, and the tokens that follow it."""
        into = self.find("INTO")
        rest = self.tokens[self.tokens.index(into) + 1 :] if into else []
        dots = next((n for n, (_, mark) in enumerate(pairwise(rest)) if n % 2 == 0 and mark.keyword != "."), 0)
        return rest[: dots + 1 : 2], rest[dots + 1 :]

    def _folded(self, token: Token) -> str:
        return token.name.lower() if self.dialect == "postgres" and token.kind == "word" else token.name


def may_remove_rows(script: str, table: TableName | None = None) -> bool:
    """Whether a script could take rows out of any table. With `table`, only a statement that names it counts."""
    for statement in Statement(script, "sqlite").split():
        words = [token.keyword for token in statement.tokens]
        verb, names = words[0], {token.name.lower() for token in statement.tokens if token.kind != "string"}
        removes = "DELETE" in words and verb not in ("CREATE", "ALTER", "GRANT", "REVOKE")
        removes |= verb in ("TRUNCATE", "CALL", "DO") or words[:2] == ["DROP", "TABLE"]
        removes |= verb == "ALTER" and "PARTITION" in words
        if removes and (table is None or table.name.lower() in names):
            return True
    return False


def _computes(value: Sequence[Token]) -> bool:
    """Whether it does more than choose among its operands."""
    calls = {name.keyword for name, mark in pairwise(value) if name.kind == "word" and mark.keyword == "("}
    return bool(calls - _CHOOSING) or any(token.keyword in _COMPUTING for token in value)


def _stored_names(value: Sequence[Token], new_rows: set[str]) -> set[str]:
    """The names in it, but for those of the row that is being inserted."""
    names = set()
    for position, token in enumerate(value):
        before = [one.name.lower() for one in value[max(position - 2, 0) : position]]
        is_new = before == ["values", "("] or (before[1:] == ["."] and before[0] in new_rows)
        if token.kind in ("word", "quoted") and not is_new:
            names.add(token.name.lower())
    return names


def _tokens(text: str, dialect: str) -> Iterator[Token]:
    depth = 0
    for match in re.finditer(_TOKEN.format(*_DIALECTS[dialect]), text, re.DOTALL):
        depth -= match[0] == ")"
        if match.lastgroup != "comment":
            yield Token(str(match.lastgroup), match[0], match.start(), match.end(), depth)
        depth += match[0] == "("


def says_ignore(statement: Statement) -> bool:
    """Whether it has an INSERT IGNORE, an INSERT OR IGNORE, or the like for an UPDATE."""
    verbs = ("INSERT", "UPDATE", "OR", "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED")
    return any(statement.find(verb, "IGNORE") for verb in verbs)


def passes_over_repeats(statement: Statement) -> bool:
    """Whether it is an INSERT that writes nothing for a key that is there already."""
    updates = statement.find("DO", "UPDATE") or statement.find("KEY", "UPDATE")
    return bool(
        statement.find("INSERT") and (says_ignore(statement) or statement.find("DO", "NOTHING")) and not updates
    )
