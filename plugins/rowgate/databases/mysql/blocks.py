"""Rows as MySQL's text protocol sends them, cut into columns with no Python object for a value.

A row is a packet header and then each value: one byte that is its length, or stands for NULL, or says that a
little-endian length of 2, 3 or 8 bytes follows; and then its text.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rowgate.data.series import choose
from rowgate.lazy import pl

HEADER = 4

_NULL = 0xFB
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}


class Block(NamedTuple):
    data: bytearray
    starts: list[int]  # of each row's packet
    is_last: bool

    def columns(self, width: int) -> Iterator[pl.Series]:
        """The bytes of each column's values."""
        import pyarrow as pa

        data, height = pa.py_buffer(self.data), len(self.starts)
        every_byte = pl.Series(pa.Array.from_buffers(pa.uint8(), len(data), [None, data]))
        evens = pl.int_range(0, 2 * height, 2, eager=True)
        end = pl.Series(self.starts, dtype=pl.Int64) + HEADER
        for _ in range(width):
            first = every_byte.gather(end).cast(pl.Int64)
            start, length, chosen = end + 1, first, evens
            if (first >= _NULL).any():
                start, length = _past_lengths(every_byte, start, first)
                chosen = choose(first != _NULL, evens)
            end = start + length
            # With the starts and ends in turn as 32-bit offsets, every other piece of the block is a value.
            offsets = (start + end * 2**32).rechunk().to_arrow().buffers()[1]
            pieces = pa.Array.from_buffers(pa.binary(), 2 * height - 1, [None, offsets, data])
            yield pl.Series(pieces.take(chosen.to_arrow()))


def _past_lengths(every_byte: pl.Series, start: pl.Series, first: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Where each value starts and its length, if some are null or long."""
    length = first * (first < _NULL)
    for mark, size in _LENGTH_BYTES.items():
        if (is_marked := first == mark).any():
            for place in range(min(size, 4)):  # no value is longer than 1 GB
                length += every_byte.gather((start + place) * is_marked).cast(pl.Int64) * is_marked * 256**place
            start += is_marked.cast(pl.Int64) * size
    return start, length
