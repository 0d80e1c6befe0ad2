"""CSV and TSV."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Sequence
from itertools import chain

from rowgate import limits
from rowgate.data import Chunk, Column, Rows, types
from rowgate.data.series import choose
from rowgate.errors import RowgateError
from rowgate.files.dialect import Dialect
from rowgate.files.file import File, Unparsed, line_range, make_chunk, spans, wrong_count
from rowgate.files.formats import format_of
from rowgate.files.header import REPEATED_HEADER, count_wanted, locate_table
from rowgate.files.text import line_blocks
from rowgate.files.titles import Row
from rowgate.lazy import pl

_DELIMITERS = "\t;|,"  # on a tie, the one that is least likely to be part of a name
_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)
_CONTENT = re.compile(rf"[^\s{_DELIMITERS}]")
_MOST_CELLS = 16384  # of a spreadsheet's row, which an export may pad with empty ones
_QUOTES_ARE_TEXT = "If quotes in this file are just text, set `quote: none`"


class QuoteError(RowgateError):
    """The file may be sound, under another `quote` or `escape`."""


def read(file: File) -> Iterator[Chunk]:
    blocks = line_blocks(file)
    head = _Head(file, blocks)
    header, columns = locate_table(file, head.rows())
    if header.line:
        head.pass_over(header)
    body = _Body(file, Dialect(header.delimiter, file.options), header.cells, columns)
    chunks = body.chunks(chain([head.text.encode()], blocks), head.line)
    yield next(chunks, None) or body.no_rows()
    yield from chunks


class _Head:
    """The start of the file, where each line is tried with each delimiter."""

    def __init__(self, file: File, blocks: Iterator[bytes]) -> None:
        self._file = file
        self._blocks = blocks
        self._ends: dict[int, int] = {}  # for a row's line, its end in the text
        self.text = next(blocks, b"").decode()
        self.line = 1
        stated = file.options.delimiter
        if sep := _SEP_LINE.match(self.text):
            stated, self.text, self.line = stated or sep[1], self.text[sep.end() :], 2
        self._dialects = [Dialect(one, file.options) for one in ([stated] if stated else _DELIMITERS)]
        # What a header of one cell is taken to use.
        self._usual = stated or ("\t" if format_of(file.name, file.options) == "tsv" else ",")

    def rows(self) -> Iterator[Row]:
        start, line = 0, self.line
        while True:
            while not (found := _CONTENT.search(self.text, start)):
                if not self._extend():
                    if len(self.text) > limits.RECORD_BYTES:
                        raise self._file.too_large(line, "Remove the empty rows above the header.")
                    return
            row_start = max(start, self.text.rfind("\n", start, found.start()) + 1)
            line += self.text.count("\n", start, row_start)
            readings = [reading for dialect in self._dialects if (reading := self._try(dialect, row_start, line))]
            if not readings and not self._file.wanted:
                raise _quote_error(self._file, self._dialects[-1], self.text[row_start:], line)
            start = self.text.index("\n", row_start) + 1
            if readings:
                row, start = max(readings, key=lambda reading: self._rank(reading[0]))
                self._ends[line] = start
                if row.filled:
                    yield row
            line += self.text.count("\n", row_start, start)

    def pass_over(self, row: Row) -> None:
        end = self._ends[row.line]
        self.line += self.text.count("\n", 0, end)
        self.text = self.text[end:]

    def _try(self, dialect: Dialect, start: int, line: int) -> tuple[Row, int] | None:
        while not (record := dialect.record.match(self.text, start)):
            if dialect.closing_quote(self.text[start:]) is not None or not self._extend():
                return None
        if record[0].count(dialect.delimiter) >= _MOST_CELLS and dialect.is_plain(record[0]):
            raise self._file.too_wide(line)
        cells = dialect.cells(record[0][:-1])
        if len(cells) == 1 and dialect.delimiter != self._usual:
            return None
        return Row(line, cells, dialect.delimiter), record.end()

    def _rank(self, row: Row) -> tuple[int, ...]:
        if names := self._file.options.columns:
            fit = int(row.filled <= len(names) <= len(row.cells))
        else:
            fit = count_wanted(self._file, row.cells)
        # A space follows the comma in "Price, net", but seldom a delimiter.
        return fit, sum(not cell.startswith(" ") for cell in row.cells[1:]), len(row.cells)

    def _extend(self) -> bool:
        block = next(self._blocks, b"") if len(self.text) <= limits.RECORD_BYTES else b""
        self.text += block.decode()
        return bool(block)


class _Body:
    """The records below the header."""

    def __init__(self, file: File, dialect: Dialect, header: Sequence[str], columns: dict[str, int]) -> None:
        self._file = file
        self._dialect = dialect
        self._columns = columns
        self._named = max(columns.values(), default=0) + 1
        self._header = [cell.strip() for cell in header[: self._named]]
        self._width = len(header)  # with the empty cells that may end a row
        self._has_begun = False
        self._reading = file.reading("semicolon" if dialect.delimiter == ";" else "cell")

    def no_rows(self) -> Chunk:
        empty = Column(pl.Series([], dtype=pl.String), type=types.TEXT)
        return Chunk(Rows(dict.fromkeys(self._columns, empty), 0), self._reading, line_range(1, 0))

    def chunks(self, blocks: Iterator[bytes], line: int) -> Iterator[Chunk]:
        rest = ""
        for block in filter(None, blocks):
            if not self._has_begun:
                self._begin(rest + block.decode())
            height = block.count(b"\n")
            frame = None if rest else self._read_lines(block, height)
            if frame is not None:
                for span in spans(height, self._named):
                    yield from self._chunk(frame[span], line_range(line + span.start, span.stop - span.start), {})
                line += height
                continue
            records, rest = self._dialect.split(rest + block.decode())
            for span in spans(len(records), self._width):
                line = yield from self._mend(records[span], line)
            if self._dialect.closing_quote(rest) is not None:
                break
            if len(rest) > limits.RECORD_BYTES:
                raise self._file.too_large(line, "Look for a quote that is never closed.")
        if rest:
            raise _quote_error(self._file, self._dialect, rest, line)

    def _begin(self, text: str) -> None:
        """Some exports end every row with a delimiter, but not the header. The first row tells.

        In any other file a spare empty cell is a fault: an unquoted delimiter has pushed the values to the right.
        """
        filled = re.search(f"[^\\s{re.escape(self._dialect.delimiter)}]", text)
        if filled and (record := self._dialect.record.match(text, text.rfind("\n", 0, filled.start()) + 1)):
            self._has_begun = True
            cells = self._dialect.cells(record[0][:-1])
            if not "".join(cells[self._named :]).strip():
                self._width = max(self._width, len(cells))

    def _read_lines(self, block: bytes, height: int) -> pl.DataFrame | None:
        if self._width > limits.COLUMNS:
            return None
        frame = self._dialect.read_lines(block, height, self._width)
        if frame is None or any(spare.null_count() < height for spare in frame.get_columns()[self._named :]):
            return None
        return frame

    def _mend(self, records: list[str], line: int) -> Generator[Chunk, None, int]:
        """Reads records of which some are not regular, and returns the line after them."""
        texts = pl.Series(records, dtype=pl.String)
        heights = texts.str.count_matches("\n", literal=True).cast(pl.Int64) + 1
        lines = heights.cum_sum() - heights + line
        if (too_long := texts.str.len_bytes() > limits.RECORD_BYTES).any():
            raise self._file.too_large(lines.filter(too_long)[0])
        if self._dialect.delimiter == "\t" and self._dialect.quote and not self._file.options.quote:
            for position in (heights > 1).arg_true().to_list():
                self._refuse_swallowed_rows(records[position], lines[position])
        unparsed: dict[int, Unparsed] = {}
        for position in (~self._dialect.are_regular(texts, self._named)).arg_true().to_list():
            cells = self._dialect.cells(records[position])
            if self._named <= len(cells) <= self._width and not "".join(cells[self._named :]).strip():
                records[position] = self._dialect.regular_form(cells[: self._named])
                continue
            is_short = len(cells) < self._named  # the cells of a long row may have moved to the right
            if "".join(cells).strip():
                advice = "" if is_short else " Quote a value that holds the delimiter."
                unparsed[position] = Unparsed(
                    records[position], wrong_count(len(cells), self._named) + advice, is_short
                )
            kept = cells if is_short else []
            records[position] = self._dialect.regular_form(kept + [""] * (self._named - len(kept)))
        frame = self._dialect.read("\n".join([*records, ""]).encode(), self._named)
        yield from self._chunk(frame, lines, unparsed)
        return line + int(heights.sum())

    def _refuse_swallowed_rows(self, record: str, line: int) -> None:
        """Much TSV has no quoting. There, a quote that starts one cell and another that ends a later one are text."""
        if all(self._named <= one.count("\t") + 1 <= self._width for one in record.split("\n") if one.strip()):
            raise QuoteError(
                f"{self._file.name}:{line}: a quoted cell spans lines that could each be a row. "
                f"""{_QUOTES_ARE_TEXT}. If it is one cell, set `quote: '"'`."""
            )

    def _chunk(self, frame: pl.DataFrame, lines: pl.Series, unparsed: dict[int, Unparsed]) -> Iterator[Chunk]:
        cells = frame.get_columns()[: self._named]
        trimmed = [_null_if_empty(column.str.strip_chars()) for column in cells]
        cells = trimmed if self._file.options.trim else list(map(_null_if_empty, cells))
        for position in self._repeats_of_header(trimmed):
            unparsed[position] = Unparsed(self._dialect.delimiter.join(self._header), REPEATED_HEADER, has_cells=True)
        table = Rows({name: Column(cells[at], type=types.TEXT) for name, at in self._columns.items()}, len(frame))
        if all(column.has_nulls() for column in trimmed):
            kept = pl.DataFrame(trimmed).select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            kept = kept.scatter(list(unparsed), True) if unparsed else kept
            unparsed = dict(zip((kept.cum_sum().gather(list(unparsed)) - 1).to_list(), unparsed.values(), strict=True))
            table, lines = table.filter(kept), lines.filter(kept)
        if len(table):
            yield make_chunk(table, self._reading, lines, unparsed)

    def _repeats_of_header(self, trimmed: Sequence[pl.Series]) -> list[int]:
        """Files joined end to end leave their headers among the rows."""
        positions = (trimmed[-1] == self._header[-1]).arg_true()
        for column, name in zip(trimmed, self._header, strict=True):
            if len(positions):
                found = column.gather(positions).fill_null("").str.strip_chars('\ufeff"')
                positions = positions.filter(found == name)
        return positions.to_list()


def _null_if_empty(column: pl.Series) -> pl.Series:
    empty = column == ""
    return choose(~empty, column).alias(column.name) if empty.any() else column


def _quote_error(file: File, dialect: Dialect, rest: str, line: int) -> RowgateError:
    if not dialect.quote or dialect.quote not in rest:
        return file.error("the last line ends in a backslash. The file may be cut off: fetch it again.", line)
    problem = "a quote opens in this record and is never closed. Close it or remove it"
    if (closing := dialect.closing_quote(rest)) is not None:
        last = line + rest.count("\n", 0, closing)
        where = f" on line {last}, so one may be missing here" if last > line else ""
        problem = f"text follows a closing quote{where}. Put the whole value in quotes, and double each quote inside it"
    escaped = not file.options.escape and f"\\{dialect.quote}" in rest
    advice = "If a backslash escapes quotes in this file, set `escape: backslash`" if escaped else _QUOTES_ARE_TEXT
    return QuoteError(f"{file.name}:{line}: {problem}. {advice}.")
