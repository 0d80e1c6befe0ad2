"""A `text` template: paths in the midst of plain text."""

from __future__ import annotations

from rowgate.config import Place
from rowgate.data import Column, Reading, types
from rowgate.data.nested import Record, join_lists
from rowgate.data.series import join, repeat
from rowgate.lazy import pl
from rowgate.mapping.elements import element_texts
from rowgate.mapping.path import QUOTED, Path
from rowgate.mapping.recipe import path_uses

# A name ends at the first sign that is not part of a word, so "$.year-$.month" holds two paths.
_PATH = rf"""(\$(?:\.\w+|\[(?: *(?:{QUOTED}) *|[-0-9:,* ]+|\?(?:{QUOTED}|[^\]'"])+)\])+)"""


class Template:
    def __init__(self, text: str, place: Place) -> None:
        import regex  # unlike `re`, it knows that an accent or a vowel sign is part of a word

        pieces = regex.split(_PATH, text)
        self._parts = [Path(piece, place) if n % 2 else piece for n, piece in enumerate(pieces)]
        paths = [part for part in self._parts if isinstance(part, Path)]
        self.uses = [use for path, piece in zip(paths, pieces[1::2], strict=True) for use in path_uses(path, piece)]
        self.row_by_row = any(path.row_by_row for path in paths)

    def evaluate(self, record: Record, reading: Reading) -> tuple[Column, pl.Series | None]:
        texts: list[pl.Series | str] = []
        errors = None
        for part in self._parts[1:]:
            if isinstance(part, str):
                texts.append(part)
                continue
            values, failed = part.evaluate(record, reading)
            texts.append(join_lists(element_texts(values) if reading.xml else values).text)
            if failed is not None:
                errors = failed if errors is None else errors.fill_null(failed)
        return Column(join(repeat(self._parts[0], len(record)), *texts, skip_nulls=True), type=types.TEXT), errors
