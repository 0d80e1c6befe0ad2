"""Batches that must wait, kept on disk so that memory stays flat."""

import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rowgate.errors import RowgateError
from rowgate.limits import MB

T = TypeVar("T")

_IN_MEMORY = 4 * MB


class Spool:
    """A file with no name, which only this process can reach and which ends with it. Threads may share it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - see `close`
        self._lock = threading.Lock()
        self._end = self._waiting = 0

    def park(self, item: T) -> Callable[[], T]:
        """Gives the function that brings the item back, once."""
        with self._using():
            start = self._file.seek(self._end)
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._end, self._waiting = self._file.tell(), self._waiting + 1

        def fetch() -> T:
            with self._using():
                self._file.seek(start)
                parked: T = pickle.load(self._file)
                self._waiting -= 1
                self._end = self._end if self._waiting else 0  # so an endless stream does not fill the disk
            return parked

        return fetch

    def close(self) -> None:
        with self._using():
            self._file.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise RowgateError(
                f"cannot keep rows in a temporary file: {error.strerror}. Set TMPDIR to a folder that has room."
            ) from None
