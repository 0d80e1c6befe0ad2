"""Rows as aligned columns, for a person at a terminal."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import typer

from rowgate.terminal import inert

_GAP = "  "


class Cell(NamedTuple):
    text: str
    color: str | None = None
    is_number: bool = False


def grid(header: Sequence[str], rows: Sequence[Sequence[Cell]], width: float = float("inf")) -> Iterator[str]:
    """The lines, for `typer.echo`. Columns that do not fit the width go into further blocks below."""
    columns = [_padded(name, cells) for name, *cells in zip(header, *rows, strict=True)]
    for number, block in enumerate(_blocks(columns, width)):
        yield from [""] * bool(number)
        yield from (_GAP.join(cells).rstrip() for cells in zip(*block, strict=True))


def one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n")


def _padded(name: str, cells: Sequence[Cell]) -> tuple[int, list[str]]:
    from rich.cells import cell_len

    is_numeric, texts = any(cell.is_number for cell in cells), [one_line(name), *(one_line(c.text) for c in cells)]
    width = max(map(cell_len, texts))
    styled = [typer.style(texts[0], bold=True)]
    styled += [typer.style(t, cell.color) if cell.color else t for t, cell in zip(texts[1:], cells, strict=True)]
    spaces = (" " * (width - cell_len(text)) for text in texts)
    return width, [space + text if is_numeric else text + space for text, space in zip(styled, spaces, strict=True)]


def _blocks(columns: Sequence[tuple[int, list[str]]], room: float) -> Iterator[list[list[str]]]:
    block: list[list[str]] = []
    used = 0
    for width, lines in columns:
        if block and used + width > room:
            yield block
            block, used = [], 0
        block.append(lines)
        used += width + len(_GAP)
    yield block
