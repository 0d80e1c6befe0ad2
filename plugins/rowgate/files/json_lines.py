"""NDJSON: one record on each line, so that a broken line spoils no other."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from rowgate.data import Chunk
from rowgate.data.values import decoder
from rowgate.files.file import File, Unparsed, line_range
from rowgate.files.json_decoding import DECODE_ERRORS, decode_many, describe
from rowgate.files.json_records import JsonDocument
from rowgate.files.json_scanner import Values
from rowgate.files.records import Records
from rowgate.files.text import line_blocks

_INDENTED_JSON = re.compile(rb'\s*(\[\s*\n\s*\{|\{\n[ \t]+")')


def read(file: File) -> Iterator[Chunk]:
    blocks = line_blocks(file)
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    if file.options.root or _INDENTED_JSON.match(first):
        yield from JsonDocument(file, blocks).chunks()
        return
    records, line = Records(file, file.reading("plain")), 1
    for block in blocks:
        height = block.count(b"\n")
        yield from _all_at_once(records, block, line, height) or records.chunks(*_one_by_one(file, block, line))
        line += height


def _all_at_once(records: Records, block: bytes, line: int, height: int) -> Iterator[Chunk] | None:
    # The decoder lets a value span lines, but no value can hold "}{".
    if block.count(b"}\n{") != height - 1:
        return None
    if (table := records.read_table(block, b"")) is not None and len(table) == height:
        return records.of_table(table, line_range(line, height))
    values = decode_many(decoder.decode_lines, block)
    return records.chunks(values, line_range(line, height)) if values and len(values) == height else None


def _one_by_one(file: File, block: bytes, first_line: int) -> Values:
    values: list[Any] = []
    lines = []
    for line, text in enumerate(block.split(b"\n"), first_line):
        if (text := text.removeprefix(codecs.BOM_UTF8)).strip():  # joined files keep their byte-order marks
            lines.append(line)
            try:
                values.append(decoder.decode(text))
            except DECODE_ERRORS as error:
                values.append(Unparsed(text.decode(), f"The line is not valid JSON: {describe(error, text)}."))
            except RecursionError:
                raise file.too_deep(line) from None
    return Values(values, lines)
