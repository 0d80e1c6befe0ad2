"""A stream as blocks of checked UTF-8 whose lines end in a line feed."""

from __future__ import annotations

import codecs
import io
import json
import re
import select
import time
from collections.abc import Iterator
from typing import BinaryIO

from rowgate import limits
from rowgate.files.file import BLOCK_BYTES, File

_GATHER_SECONDS = 0.2
_PAUSE_SECONDS = 0.02
_RETURN = re.compile(rb"(\\\\)|\\?\r")


def text_blocks(file: File) -> Iterator[bytes]:
    """The text, cut anywhere between two characters."""
    return (block for _, block in _numbered_blocks(file))


def _numbered_blocks(file: File) -> Iterator[tuple[int, bytes]]:
    """Each block, with the line on which it starts."""
    data = first_block(file.stream)
    encoding = marked_encoding(data) or file.options.encoding
    is_dump = bool(file.options.escape)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=not is_dump)
    problem = f"the text is not {encoding.removesuffix('-sig')}. Set `encoding` to the file's own, such as cp1252."
    if marked_encoding(data):
        problem = f"the text is not {encoding.removesuffix('-sig')}, as its byte-order mark says. Save it again."
    line = 1
    while True:
        try:
            block = decoder.decode(data, final=not data).encode()
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(encoding, "replace")
            raise file.error(problem, line + before.count("\n")) from None
        except UnicodeError:
            raise file.error(problem, line) from None
        if is_dump and b"\r" in block:  # MySQL leaves a value's carriage return bare, and it ends no line
            block = _RETURN.sub(lambda match: match[1] or rb"\r", block.replace(b"\r\n", b"\n"))
        if (nul := block.find(0)) >= 0:
            raise file.error(
                f"it holds a NUL character. Remove that, unless {problem}", line + block.count(b"\n", 0, nul)
            )
        if block:
            yield line, block
            line += block.count(b"\n")
        if not data:
            return
        data = read_block(file.stream)


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a byte-order mark names. These three codecs drop the mark."""
    encoding = json.detect_encoding(start)
    return encoding if encoding in ("utf-8-sig", "utf-16", "utf-32") else None


def first_block(stream: BinaryIO) -> bytes:
    """Long enough to hold a byte-order mark."""
    data = read_block(stream)
    while 0 < len(data) < len(codecs.BOM_UTF32) and (not data.isascii() or 0 in data) and (more := read_block(stream)):
        data += more
    return data


def line_blocks(file: File) -> Iterator[bytes]:
    """The same text in whole lines, the last one ended too."""
    rest = b""
    for line, block in _numbered_blocks(file):
        first_end = block.find(b"\n")
        if len(rest) + (len(block) if first_end < 0 else first_end) > limits.RECORD_BYTES:
            raise file.too_large(line)
        if first_end < 0:
            rest += block
            continue
        cut = block.rfind(b"\n") + 1
        yield rest + memoryview(block)[:cut]
        rest = block[cut:]
    if rest:
        yield rest + b"\n"


def read_block(stream: BinaryIO) -> bytes:
    """A full block, or from a slow pipe what has arrived."""
    if stream.seekable() or not isinstance(stream, io.BufferedReader):
        return stream.read(BLOCK_BYTES)
    data = bytearray(stream.read1(BLOCK_BYTES))
    deadline = time.monotonic() + _GATHER_SECONDS
    while 0 < len(data) < BLOCK_BYTES and time.monotonic() < deadline:
        if not select.select([stream], [], [], _PAUSE_SECONDS)[0]:
            break
        if not (more := stream.read1(BLOCK_BYTES - len(data))):
            break
        data += more
    return bytes(data)
