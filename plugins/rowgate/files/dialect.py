"""Where the records and cells of delimited text begin and end.

polars splits regular records: those with the right number of cells, each either quoted or free of quotes, and with no
escape. It misreads the others, so these patterns tell the two apart and put the others into regular form.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from rowgate.config.files import FileOptions
from rowgate.lazy import pl

NULL_ESCAPE = "\\N"
# Those of PostgreSQL's COPY and MySQL's INTO OUTFILE. Any other character after a backslash stands for itself.
ESCAPES = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "Z": "\x1a"}
_SPARE_SEPARATOR = "\x1f"
_NOTHING = r"[^\s\S]"


def _literal(text: str) -> str:
    """As both Python and polars read it, inside a class too."""
    return "".join(f"\\U{ord(character):08x}" for character in text)


class Dialect:
    def __init__(self, delimiter: str, options: FileOptions) -> None:
        self.delimiter = delimiter
        self._escapes = options.escape == "backslash"
        is_dump = self._escapes and delimiter == "\t"  # in which a quote is text
        self.quote = (options.quote or ("" if is_dump else '"')).removeprefix("none")
        self._polars_quote = self.quote or '"'
        self._separator = delimiter if len(delimiter.encode()) == 1 else _SPARE_SEPARATOR  # polars takes a single byte

        mark, quote, backslash = _literal(delimiter), _literal(self.quote), r"\\" * self._escapes

        def run_without(excluded: str) -> str:
            return rf"[^{excluded}\n{mark}]*+" if len(delimiter) == 1 else rf"(?:(?!{mark})[^{excluded}\n])*+"

        escape = r"\\[\s\S]" if self._escapes else _NOTHING
        space, text, inside = run_without(r"\S"), run_without(backslash), f"[^{quote}{backslash}]*+"
        opening = space + quote if quote else _NOTHING
        in_quotes = f"{inside}(?:(?:{quote}{quote}|{escape}){inside})*+" if quote else ""
        plain = f"(?!{opening}){text}" + f"(?:{escape}{text})*+" * self._escapes
        cell = f"(?:{opening}{in_quotes}{quote}{space}|{plain})"
        self.record = re.compile(rf"{cell}(?:{mark}{cell})*+\n")
        self._record_or_rest = re.compile(rf"({cell}(?:{mark}{cell})*+)\n|(?s:.+)")
        self._open_quote = re.compile(f"(?:{cell}{mark})*+{opening}{in_quotes}")
        self._cell = re.compile(rf"(?:{opening}({in_quotes}){quote}{space}|({plain}))(?:{mark}|\n)")
        self._escape_in_quotes = re.compile(rf"\\([\s\S])|{quote or _NOTHING}({quote})")
        separator = re.escape(self._separator.encode())
        self._null_cell = re.compile(rb"\\N(?<![^%s\n]\\N)(?=[%s\n])" % (separator, separator))

    def is_plain(self, text: str) -> bool:
        """Whether each delimiter and line end in the text is what it seems."""
        return not ((self.quote and self.quote in text) or (self._escapes and "\\" in text))

    def split(self, text: str) -> tuple[list[str], str]:
        """The whole records at the start of some whole lines, without their line ends, and the text after them."""
        if self.is_plain(text):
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
        if self.is_plain(record):
            return record.split(self.delimiter)
        found = self._cell.findall(record + "\n")
        if not self._escapes:
            return [plain or quoted.replace(2 * self.quote, self.quote) for quoted, plain in found]
        return [
            "" if plain == NULL_ESCAPE else re.sub(r"(?s)\\(.)", _unescaped, plain) if plain else self._unquoted(quoted)
            for quoted, plain in found
        ]

    def regular_form(self, cells: Sequence[str]) -> str:
        quote = self._polars_quote
        return quote + f"{quote}{self._separator}{quote}".join([one.replace(quote, 2 * quote) for one in cells]) + quote

    def are_regular(self, records: pl.Series, width: int) -> pl.Series:
        return records.str.contains(f"^{self._regular(width) if self._separator == self.delimiter else _NOTHING}$")

    def read_lines(self, block: bytes, height: int, width: int) -> pl.DataFrame | None:
        """The cells of a block, if each of its lines is a regular record."""
        has_quotes, separator = bool(self.quote) and self.quote.encode() in block, self._separator.encode()
        if self._separator != self.delimiter:
            if has_quotes or separator in block:
                return None
            block = block.replace(self.delimiter.encode(), separator)
        if self._escapes and b"\\" in (block := block if has_quotes else self._null_cell.sub(b"", block)):
            return None
        if has_quotes:
            lines = "^(?:" + self._regular(width, never_quoted=r"\n") + r"\n)*$"
            if not pl.Series([block]).cast(pl.String).str.contains(lines).item():
                return None
        try:
            frame = self.read(block, width, has_quotes=has_quotes)
        except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):
            return None
        # polars refuses a long line. A short one would leave fewer bytes than the cells and a separator for each.
        is_whole = has_quotes or len(block) == width * height + sum(cells.str.len_bytes().sum() for cells in frame)
        return frame if is_whole and len(frame) == height else None

    def read(self, regular_records: bytes, width: int, *, has_quotes: bool = True) -> pl.DataFrame:
        names = [str(position) for position in range(width)]
        # A header of our own keeps polars from taking the first bytes for a byte-order mark or for compression.
        header = self.regular_form(names) if has_quotes else self._separator.join(names)
        return pl.read_csv(
            header.encode() + b"\n" + regular_records,
            separator=self._separator,
            quote_char=self._polars_quote if has_quotes else None,
            schema=dict.fromkeys(names, pl.String),
            truncate_ragged_lines=False,
        )

    def _regular(self, width: int, never_quoted: str = "") -> str:
        mark, quote, backslash = _literal(self._separator), _literal(self._polars_quote), r"\\" * self._escapes
        quoted = f"{quote}(?:[^{quote}{backslash}{never_quoted}]|{quote}{quote})*{quote}|" if self.quote else ""
        cell = rf"(?:{quoted}[^{quote}{backslash}{mark}\n]*)"
        return f"{cell}(?:{mark}{cell}){{{width - 1}}}"

    def _unquoted(self, text: str) -> str:
        return self._escape_in_quotes.sub(lambda match: match[2] or _unescaped(match), text)


def _unescaped(match: re.Match[str]) -> str:
    return ESCAPES.get(match[1], match[1])
