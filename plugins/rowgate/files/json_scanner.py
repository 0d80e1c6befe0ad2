"""A position in JSON text of any length. It finds where values end, and msgspec decodes them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from rowgate import limits
from rowgate.data import Rows
from rowgate.data.series import repeat
from rowgate.data.values import decoder
from rowgate.errors import RowgateError
from rowgate.files.file import File, line_range
from rowgate.files.json_decoding import DECODE_ERRORS, decode_many, describe, offset_of
from rowgate.lazy import pl

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_SPACE = re.compile(rb"[ \t\n]*+")
_INDENT = re.compile(rb",?[ \t\n]*\n([ \t,]*\{)")
_SCALAR = re.compile(_STRING + rb'|[^"\s,:\]}]++(?=[\s,:\]}"])', re.DOTALL)
_TO_BRACKET = re.compile(rb'[^"\[\]{}]*+(?:%s[^"\[\]{}]*+)*+[\[\]{}]' % _STRING, re.DOTALL)
_BRACES_TRIED = 2000
_TAIL_BYTES = 16384


class Values(NamedTuple):
    """Consecutive values, and the line on which each starts."""

    values: list[Any]
    lines: Sequence[int] | pl.Series


class ScannedRows(NamedTuple):
    rows: Rows
    lines: pl.Series


def _decode_after_commas(text: bytes) -> list[Any]:
    values: list[Any] = decoder.decode(b"[0%s]" % text)
    return values[1:]


def _starts(text: bytes, count: int, line: int, breaks: int) -> pl.Series | None:
    """The line of each of the objects in the text, if they share one or all start alike on their own."""
    if not breaks:
        return repeat(line, count, pl.Int64)
    if not (indent := _INDENT.match(text)):
        return None
    if breaks == count == text.count(b"\n" + indent[1]):
        return line_range(line + 1, count)
    lines = pl.Series([text]).cast(pl.String).str.split("\n").explode()
    starts = lines.str.starts_with(indent[1].decode()).arg_true()
    return starts.cast(pl.Int64) + line if len(starts) == count else None


class Scanner:
    def __init__(self, file: File, blocks: Iterator[bytes], read_table: Callable[[bytes, bytes], Rows | None]) -> None:
        self._file = file
        self._blocks = blocks
        self._read_table = read_table
        self._text = b""
        self._at = 0
        self._scanned = (0, 0)  # how much of an unfinished value was scanned, and the depth there
        self._may_guess = False
        self._has_ended = False
        self.line = 1

    def peek(self) -> bytes:
        """The next byte that is not space, or none at the end."""
        while not (byte := self._peek_arrived()) and self._extend():
            pass
        return byte

    def value(self) -> Any:
        self.peek()
        while (end := self._end_of_value()) is None:
            if not self._extend():
                raise self._cut_off()
        return self._decode(end)

    def members(self) -> Iterator[str]:
        """The names in the object that starts here. After each, the caller reads or skips its value."""
        self._expect(b"{")
        is_first = True
        while self.peek() != b"}":
            if not is_first:
                self._expect(b",")
            if self.peek() != b'"':
                raise self._malformed("expected a name in double quotes")
            name, is_first = self.value(), False
            self._expect(b":")
            yield name
        self._expect(b"}")

    def elements(self) -> Iterator[Values]:
        """The elements of the array that starts here, as they arrive."""
        return (self._arrived(b",") for _ in self._through_array())

    def records(self) -> Iterator[Values | ScannedRows]:
        """The same, as columns where that is quicker."""
        return (self._table(b",") or self._arrived(b",") for _ in self._through_array())

    def documents(self) -> Iterator[Values | ScannedRows]:
        """The values from here to the end, with only space between them."""
        while self.peek():
            yield self._table(b"") or self._arrived(b"")

    def skip(self, depth: int) -> None:
        """Passes over a value of any size, checking that it is well formed."""
        if depth > limits.NESTING:
            raise self._file.too_deep(self.line)
        if self.peek() == b"{":
            for _ in self.members():
                self.skip(depth + 1)
        elif self.peek() == b"[":
            for _ in self.elements():
                pass
        else:
            self.value()

    def _through_array(self) -> Iterator[None]:
        self._expect(b"[")
        is_first = True
        while self.peek() != b"]":
            if not is_first:
                self._expect(b",")
            is_first = False
            yield
        self._expect(b"]")

    def _table(self, separator: bytes) -> ScannedRows | None:
        """The records that start here and have arrived, if they can be read straight into columns."""
        first_end = None
        while self.peek() and (first_end := self._end_of_value()) is None and self._extend():
            pass
        if not (self._may_guess and first_end and first_end <= (end := self._likely_end(separator))):
            return None
        text, rest = self._text[self._at : end], self._text[first_end:end]
        if len(text) > limits.RECORD_BYTES or (rows := self._read_table(text, separator)) is None:
            return None
        line, breaks = self.line + self._text.count(b"\n", self._at, first_end), rest.count(b"\n")
        if (lines := _starts(rest, len(rows) - 1, line, breaks)) is None:
            return None
        lines = pl.concat([line_range(self.line, 1), lines])
        self._at, self.line, self._may_guess = end, line + breaks, False
        return ScannedRows(rows, lines)

    def _arrived(self, separator: bytes) -> Values:
        """The next value, and those after it that need no waiting for."""
        self.peek()
        lines, values = [self.line], [self.value()]
        if self._may_guess and (many := self._guess(separator)):
            first = pl.Series(lines, dtype=pl.Int64)
            return Values(values + many.values, pl.concat([first, pl.Series(many.lines, dtype=pl.Int64)]))
        most = limits.batch_rows()
        while len(values) < most:
            at, line = self._at, self.line
            if separator and self._peek_arrived() != separator:
                break
            self._at += len(separator)
            if not self._peek_arrived() or (end := self._end_of_value()) is None:
                self._at, self.line = at, line
                break
            lines.append(self.line)
            values.append(self._decode(end))
        return Values(values, lines)

    def _guess(self, separator: bytes) -> Values | None:
        """Many objects in one call, up to a brace that seems to end one. If they decode, it did."""
        self._may_guess = False
        text = self._text[self._at : self._likely_end(separator)]
        if not text or len(text) > limits.RECORD_BYTES:
            return None
        values = decode_many(_decode_after_commas if separator else decoder.decode_lines, text)
        breaks = text.count(b"\n")
        if values is None or (lines := _starts(text, len(values), self.line, breaks)) is None:
            return None
        self._at, self.line = self._at + len(text), self.line + breaks
        return Values(values, lines)

    def _likely_end(self, separator: bytes) -> int:
        # With a record on each line, a line break shows the boundary at once.
        unindented = self._text.rfind(b"}%s\n{" % separator, max(self._at, len(self._text) - _TAIL_BYTES))
        return unindented + 1 or self._balanced_brace()

    def _balanced_brace(self) -> int:
        """The position after the last closing brace that leaves none open, were there none inside strings."""
        text, end = self._text, len(self._text)
        unclosed = text.count(b"{", self._at) - text.count(b"}", self._at)
        for _ in range(_BRACES_TRIED):
            if (brace := text.rfind(b"}", self._at, end)) < 0:
                break
            unclosed -= text.count(b"{", brace, end)
            if unclosed == 0:
                return brace + 1
            unclosed, end = unclosed + 1, brace
        return self._at

    def _end_of_value(self) -> int | None:
        """Where the value that starts here ends, if all of it has arrived."""
        text, end = self._text, self._at
        if text[end : end + 1] not in b"[{":
            if text[end] in b",:]}":
                raise self._malformed("expected a value, or there is a spare comma")
            return scalar.end() if (scalar := _SCALAR.match(text, end)) else None
        (scanned, depth), self._scanned = self._scanned, (0, 0)
        end += scanned
        while found := _TO_BRACKET.match(text, end):
            end = found.end()
            depth += 1 if text[end - 1] in b"[{" else -1
            if depth == 0:
                return end
            if depth > limits.NESTING:
                self._check_start(end)
                raise self._file.too_deep(self.line)
        self._scanned = (end - self._at, depth)
        return None

    def _decode(self, end: int) -> Any:
        if end - self._at > limits.RECORD_BYTES:
            raise self._too_large()
        try:
            value = decoder.decode(self._text[self._at : end])
        except DECODE_ERRORS as error:
            raise self._refused(error) from None
        self._advance(end)
        return value

    def _check_start(self, end: int) -> None:
        """A value that seems endless may only be malformed, which is the better thing to say."""
        try:
            msgspec.json.decode(self._text[self._at : end], type=msgspec.Raw)
        except msgspec.DecodeError as error:
            if "truncated" not in str(error):
                raise self._refused(error) from None

    def _peek_arrived(self) -> bytes:
        if self._text[self._at : self._at + 1].isspace() and (space := _SPACE.match(self._text, self._at)):
            self._advance(space.end())
        return self._text[self._at : self._at + 1]

    def _expect(self, byte: bytes) -> None:
        if self.peek() != byte:
            raise self._malformed(f"expected '{byte.decode()}'")
        self._at += 1

    def _advance(self, end: int) -> None:
        self.line += self._text.count(b"\n", self._at, end)
        self._at = end

    def _extend(self) -> bool:
        if len(self._text) - self._at > limits.RECORD_BYTES:
            self._check_start(len(self._text))
            raise self._too_large()
        if self._has_ended:
            return False
        block = next(self._blocks, None)
        self._has_ended = block is None
        # A space at the very end shows that a number there is whole.
        self._text, self._at = self._text[self._at :] + (b" " if block is None else block), 0
        self._may_guess = True
        return True

    def _too_large(self) -> RowgateError:
        return self._file.too_large(self.line, "If it holds the records, set `root` to their path.")

    def _cut_off(self) -> RowgateError:
        self._check_start(len(self._text))
        return self._file.error("the JSON is cut off before its end. Fetch or write the file again.", self.line)

    def _refused(self, error: Exception) -> RowgateError:
        problem = describe(error, self._text[self._at :])
        self._advance(self._at + offset_of(error))
        return self._not_json(problem)

    def _malformed(self, problem: str) -> RowgateError:
        return self._not_json(problem) if self.peek() else self._cut_off()

    def _not_json(self, problem: str) -> RowgateError:
        return self._file.error(f"not valid JSON: {problem}. Correct it, or check `format`.", self.line)
