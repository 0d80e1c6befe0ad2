"""What must wait, kept on disk so that memory stays flat."""

from __future__ import annotations

import pickle
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, Self, TypeVar

from rowgate.errors import RowgateError
from rowgate.lazy import pl
from rowgate.limits import MB

T = TypeVar("T")

_IN_MEMORY = 4 * MB
_HASHES_IN_MEMORY = 20 * MB
_PARTS, _PARTED_AT_ONCE = 64, 600_000


class Spool(Generic[T]):
    """A file with no name, which only this process can reach and which ends with it. Threads may share it."""

    def __init__(self) -> None:
        self._file: Any = None
        self._lock = threading.Lock()
        self._waiting: dict[int, None] = {}  # where each item starts
        self._end = 0

    def park(self, item: T) -> Callable[[], T]:
        """Gives the function that brings the item back, once."""
        with self._using():
            if self._file is None:
                self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
                # Not `__del__`: in a cycle of garbage, the file's own could run first and warn that it is open.
                weakref.finalize(self, self._file.close)
            start = self._file.seek(self._end)
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._end, self._waiting[start] = self._file.tell(), None
        return partial(self._fetch, start)

    def __iter__(self) -> Iterator[T]:
        """Brings back all that are waiting."""
        return map(self._fetch, list(self._waiting))

    def copies(self) -> Iterator[T]:
        """Of all that are waiting, which stay."""
        return (self._fetch(start, stays=True) for start in list(self._waiting))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._using():
            if self._file:
                self._file.close()

    def _fetch(self, start: int, *, stays: bool = False) -> T:
        with self._using():
            self._file.seek(start)
            parked: T = pickle.load(self._file)
            if not stays:
                del self._waiting[start]
            self._end = self._end if self._waiting else 0  # so an endless stream does not fill the disk
        return parked

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise RowgateError(
                f"cannot keep rows in a temporary file: {error.strerror}. Set TMPDIR to a folder that has room."
            ) from None


class KeyedHashes(Spool["pl.DataFrame"]):
    """Any number of narrow rows, each with a hash as its `key`, to be gone through a few keys at a time."""

    def __init__(self) -> None:
        super().__init__()
        self._frames: list[pl.DataFrame] = []
        self._size = 0.0
        self._parked: dict[object, list[Callable[[], pl.DataFrame]]] = defaultdict(list)

    def add(self, **columns: pl.Series) -> None:
        self._frames.append(pl.DataFrame(columns))
        self._size += self._frames[-1].estimated_size()
        if self._size > (_IN_MEMORY if self._parked else _HASHES_IN_MEMORY):
            self._flush()

    def parts(self) -> Iterator[pl.DataFrame]:
        """Once only. All rows of a key are in one part, in the order that they were added."""
        if self._parked:
            self._flush()
        elif self._frames:
            yield pl.concat(self._frames)
        for fetches in self._parked.values():
            yield pl.concat(fetch() for fetch in fetches)

    def _flush(self) -> None:
        frames, self._frames, self._size = self._frames, [], 0
        for some in pl.concat(frames).iter_slices(_PARTED_AT_ONCE) if frames else ():
            for part, rows in some.group_by(pl.col("key").alias("part") % _PARTS):
                self._parked[part].append(self.park(rows))
