"""The three ways to print a table, each with its own way to keep data from acting as anything but text."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from rowgate.data import Column, Kind
from rowgate.data.series import choose, join, matches, repeat, settle
from rowgate.lazy import pl
from rowgate.pipes.tables.cells import Cells, stack
from rowgate.pipes.tables.columns import Heading
from rowgate.terminal import inert

_MAY_STEER = r"[\p{Cc}\p{Bidi_Control}--\n]"
_MAY_NOT_BE_ONE_CELL = r"[^ -~¡-¬®-ɏΑ-ωЁ-џ\u2010-\u2027\u202f€]"
_FORMULA = r"^(\s*[-=+@＝＋－＠]|\t)"
_NEGATIVE_NUMBER = r"^-[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"
# The backslash goes first, or one in the data would undo the next escape.
_MARKDOWN = {"\\": "\\\\", "|": "\\|", "<": "&lt;", ">": "&gt;", "&": "&amp;", "](": "]\\(", "\n": "<br>"}


class Part(NamedTuple):
    """Some rows, by each column's identity: a formatter cannot wait on disk."""

    texts: dict[int, pl.Series]
    height: int


class Style(ABC):
    repeats_values = False  # whether a record's own values stand beside each element of its lists

    def __init__(self) -> None:
        self._numbers: dict[Heading, int] = {}
        self._holds_only_numbers: dict[Heading, bool] = {}

    def note(self, field: Heading, values: Column) -> None:
        if not values.empty.all() and self._holds_only_numbers.get(field, True):
            self._holds_only_numbers[field] = (values.is_(Kind.NUMBER) | values.empty).all()

    @abstractmethod
    def plain(self, text: pl.Series) -> pl.Series: ...

    @abstractmethod
    def head(self, fields: Sequence[Heading]) -> str: ...

    @abstractmethod
    def _lines(self, fields: Sequence[Heading], texts: Sequence[pl.Series]) -> pl.Series: ...

    def prepare(self, texts: dict[Heading, pl.Series], records: int) -> Part:
        numbered = {self._numbers.setdefault(field, len(self._numbers)): text for field, text in texts.items()}
        return Part(numbered, max(map(len, texts.values()), default=records))

    def body(self, fields: Sequence[Heading], part: Part) -> str:
        blank = repeat("", part.height)
        texts = [part.texts.get(self._numbers.get(field, -1), blank).fill_null("") for field in fields]
        return f"{self._lines(fields, texts).str.join(chr(10)).item()}\n" if part.height else ""

    def foot(self, fields: Sequence[Heading]) -> str:
        return ""

    def _titles(self, fields: Sequence[Heading]) -> str:
        titles = [self.plain(pl.Series([".".join((*field.above, field.title))])) for field in fields]
        return f"{self._lines(fields, titles).item()}\n"


class Markdown(Style):
    def plain(self, text: pl.Series) -> pl.Series:
        return _inert(text).str.replace_many(list(_MARKDOWN), list(_MARKDOWN.values()))

    def head(self, fields: Sequence[Heading]) -> str:
        aligns = (field.align or ("right" if self._holds_only_numbers.get(field) else "left") for field in fields)
        rules = ({"left": "---", "right": "---:", "center": ":---:"}[align] for align in aligns)
        return f"{self._titles(fields)}| {' | '.join(rules)} |\n"

    def _lines(self, fields: Sequence[Heading], texts: Sequence[pl.Series]) -> pl.Series:
        return join("| ", join(*texts, separator=" | "), " |")


class Csv(Style):
    repeats_values = True

    def plain(self, text: pl.Series) -> pl.Series:
        text = _inert(text, keeps_tabs=True)
        is_formula = matches(text, _FORMULA) & ~matches(text, _NEGATIVE_NUMBER)
        return choose(is_formula, "'" + text, text) if is_formula.any() else text

    def head(self, fields: Sequence[Heading]) -> str:
        return self._titles(fields)

    def _lines(self, fields: Sequence[Heading], texts: Sequence[pl.Series]) -> pl.Series:
        # Where a spreadsheet splits at semicolons, an unquoted one could start a formula. A blank line is no row.
        needs_quotes = '[",;\t\n]|^$' if len(texts) == 1 else '[",;\t\n]'
        return join(*(_quoted(text, matches(text, needs_quotes)) for text in texts), separator=",")


class Box(Style):
    def __init__(self) -> None:
        super().__init__()
        self._widths = Counter[Heading]()

    def plain(self, text: pl.Series) -> pl.Series:
        return _inert(text)

    def prepare(self, texts: dict[Heading, pl.Series], records: int) -> Part:
        height = max(map(len, texts.values()), default=records)
        lines = stack({field: _split(text, field.width) for field, text in texts.items()}, height)
        for field, text in lines.items():
            widest = _cell_lengths(text).max()
            self._widths[field] = max(self._widths[field], field.width or 0, widest if isinstance(widest, int) else 0)
        return super().prepare(lines, records)

    def head(self, fields: Sequence[Heading]) -> str:
        """A group's title stands above the first of its members."""
        titles, depth = {}, max(len(field.above) for field in fields)
        for before, field in zip([None, *fields], fields, strict=False):
            shared = before.above if before else ()
            above = ["" if shared[: n + 1] == field.above[: n + 1] else title for n, title in enumerate(field.above)]
            titles[field] = self.plain(pl.Series([*above, field.title, *[""] * (depth - len(above))]))
        part = self.prepare(titles, depth + 1)
        return self._rule(fields, "┌┬┐") + self.body(fields, part) + self._rule(fields, "├┼┤")

    def foot(self, fields: Sequence[Heading]) -> str:
        return self._rule(fields, "└┴┘")

    def _rule(self, fields: Sequence[Heading], corners: str) -> str:
        left, middle, right = list(corners)
        return left + middle.join("─" * (self._widths[field] + 2) for field in fields) + right + "\n"

    def _lines(self, fields: Sequence[Heading], texts: Sequence[pl.Series]) -> pl.Series:
        padded = (
            _padded(text, self._widths[field], field.align or "left") for field, text in zip(fields, texts, strict=True)
        )
        return join("│ ", join(*padded, separator=" │ "), " │")


STYLES: dict[str, type[Style]] = {"ascii": Box, "md": Markdown, "csv": Csv}


def _inert(text: pl.Series, *, keeps_tabs: bool = False) -> pl.Series:
    def spelt_out(one: str) -> str:
        one = one.replace("\r\n", "\n")
        return "\t".join(map(inert, one.split("\t"))) if keeps_tabs else inert(one)

    return settle(text, matches(text, _MAY_STEER), text, spelt_out)


def _quoted(text: pl.Series, needed: pl.Series) -> pl.Series:
    return choose(needed, join('"', text.str.replace_all('"', '""'), '"'), text) if needed.any() else text


def _cell_lengths(text: pl.Series) -> pl.Series:
    characters = text.str.len_chars()
    if (characters == text.str.len_bytes()).all():
        return characters
    return settle(characters, matches(text, _MAY_NOT_BE_ONE_CELL), text, cell_len)


def _padded(text: pl.Series, width: int, align: str) -> pl.Series:
    characters, spare = text.str.len_chars(), width - _cell_lengths(text)
    if align != "left":
        text = text.str.pad_start(characters + (spare if align == "right" else spare // 2))
    return text if align == "right" else text.str.pad_end(characters + spare)


def _split(text: pl.Series, width: int | None) -> Cells:
    """The lines of each cell."""
    if width:
        too_wide = (_cell_lengths(text) > width).fill_null(False)
        text = settle(text, too_wide, text, partial(_wrapped, width=width))
    if not text.str.contains("\n", literal=True).any():
        return Cells(text)
    lines = text.str.split("\n").to_frame("line").with_row_index("row").explode("line")
    return Cells(lines["line"], lines["row"])


def _wrapped(text: str, width: int) -> str:
    return "\n".join(part for line in text.split("\n") for part in _filled(line, width))


def _filled(line: str, width: int) -> Iterator[str]:
    """Breaks at spaces, and inside a word only if it is wider than the column."""
    current = ""
    for word in re.findall(" *[^ ]+", line):
        if cell_len(current + word) <= width:
            current += word
            continue
        *whole, rest = filter(None, [current, *chop_cells(word.lstrip(" "), width)])
        yield from whole
        current = rest
    yield current
