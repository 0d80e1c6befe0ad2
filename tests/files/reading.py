"""Reading a file that is given as text or bytes."""

import io
from dataclasses import dataclass, field

import pytest

from rowgate.config.files import FileOptions
from rowgate.errors import RowgateError
from rowgate.files import read_file


class Trickle(io.BytesIO):
    """Gives a few bytes at a time, so that records cross every edge of the reader's blocks."""

    def __init__(self, data, step):
        super().__init__(data)
        self.step = step

    def read(self, size=-1):
        return super().read(self.step)


@dataclass
class Result:
    rows: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    unparsed: list = field(default_factory=list)  # line, raw text, message
    chunks: list = field(default_factory=list)


def read(name, content, wanted=(), *, optional=(), step=None, **options):
    data = content.encode() if isinstance(content, str) else content
    stream = Trickle(data, step) if step else io.BytesIO(data)
    result = Result()
    for chunk in read_file(stream, name, FileOptions(**options), wanted, optional):
        lines = [None] * len(chunk.table) if chunk.lines is None else chunk.lines.to_list()
        unparsed = {} if chunk.unparsed is None else {index: rest for index, *rest in chunk.unparsed[:, :3].rows()}
        result.chunks.append(chunk)
        result.unparsed += [(lines[index], *rest) for index, rest in unparsed.items()]
        for index, (row, line) in enumerate(zip(chunk.table.to_python(), lines, strict=True)):
            if index not in unparsed:
                result.rows.append(row)
                result.lines.append(line)
    return result


def refusal(*arguments, **options):
    with pytest.raises(RowgateError) as caught:
        read(*arguments, **options)
    return str(caught.value)
