"""Where the records and cells of delimited text begin and end.

polars splits regular records: those with the right number of cells, each either quoted or free of quotes. It misreads
the others, so these patterns tell the two apart and put the others into regular form.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from rowgate.lazy import pl

_IN_QUOTES = r'[^"]*+(?:""[^"]*+)*+'


class Dialect:
    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self._separator = delimiter if delimiter.isascii() else ","  # polars takes a single byte
        self._mark = mark = f"\\U{ord(delimiter):08x}"
        space = rf"[^\S\n{mark}]*+"
        plain = rf'(?!{space}")[^{mark}\n]*+'
        cell = rf'(?:{space}"{_IN_QUOTES}"{space}|{plain})'
        self.record = re.compile(rf"{cell}(?:{mark}{cell})*+\n")
        self._record_or_rest = re.compile(rf"({cell}(?:{mark}{cell})*+)\n|(?s:.+)")
        self._open_quote = re.compile(rf'(?:{cell}{mark})*+{space}"{_IN_QUOTES}')
        self._cell = re.compile(rf'(?:{space}"({_IN_QUOTES})"{space}|({plain})){mark}')

    def split(self, text: str) -> tuple[list[str], str]:
        """The whole records at the start of some whole lines, without their line ends, and the text after them."""
        if '"' not in text:
            return text.split("\n")[:-1], ""
        records = self._record_or_rest.findall(text)
        used = sum(map(len, records)) + len(records)
        # The rest, if any, was found as one more empty record, and it is longer than an empty line.
        return (records, "") if used == len(text) else (records[:-1], text[used - 1 :])

    def closing_quote(self, rest: str) -> int | None:
        """In a record that is not whole, where the quote is that text follows. None if a quote is still open."""
        opened = self._open_quote.match(rest)
        return opened.end() if opened and opened.end() < len(rest) else None

    def cells(self, record: str) -> list[str]:
        if '"' not in record:
            return record.split(self.delimiter)
        return [plain or quoted.replace('""', '"') for quoted, plain in self._cell.findall(record + self.delimiter)]

    def regular_form(self, cells: Sequence[str]) -> str:
        return '"' + f'"{self._separator}"'.join([cell.replace('"', '""') for cell in cells]) + '"'

    def are_regular(self, records: pl.Series, width: int) -> pl.Series:
        pattern = self._regular(width, '[^"]') if self._separator == self.delimiter else r"[^\s\S]"
        return records.str.contains(f"^{pattern}$")

    def read_lines(self, block: bytes, height: int, width: int) -> pl.DataFrame | None:
        """The cells of a block, if each of its lines is a regular record."""
        if self._separator != self.delimiter:
            return None
        if b'"' in block:
            lines = "^(?:" + self._regular(width, r'[^"\n]') + r"\n)*$"
            is_regular = pl.Series([block]).cast(pl.String).str.contains(lines).item()
        else:  # a short line could hide only behind a long one, which polars refuses
            is_regular = block.count(self.delimiter.encode()) == (width - 1) * height
        try:
            return self.read(block, width) if is_regular else None
        except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):
            return None

    def read(self, regular_records: bytes, width: int) -> pl.DataFrame:
        names = [str(position) for position in range(width)]
        # A header of our own keeps polars from taking the first bytes for a byte-order mark or for compression.
        header = self.regular_form(names).encode() + b"\n"
        schema = dict.fromkeys(names, pl.String)
        return pl.read_csv(
            header + regular_records, separator=self._separator, schema=schema, truncate_ragged_lines=False
        )

    def _regular(self, width: int, in_quotes: str) -> str:
        cell = rf'(?:"(?:{in_quotes}|"")*"|[^"{self._mark}\n]*)'
        return f"{cell}(?:{self._mark}{cell}){{{width - 1}}}"
