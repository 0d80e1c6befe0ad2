"""Records on stdout and stderr, framed so that the next command can tell a whole output from a failed one."""

from __future__ import annotations

import io
import os
import select
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, BinaryIO, Literal, TextIO

import typer

from rowgate import limits, storage
from rowgate.errors import ConfigError, RowgateError
from rowgate.lazy import pl
from rowgate.terminal import exiting_on_error, inert_json

Framing = Literal["array", "object", "lines"]

STDIN = "stdin"
_BROKEN_PIPE = 141  # what a shell reports for a command that SIGPIPE ended
# NDJSON has no end to leave out. This opens a record (RFC 7464), so a JSON reader fails, and it is not a line.
_BROKEN_OFF = b"\x1e"


class _ReaderLeft(Exception):
    pass


def stdin() -> BinaryIO:
    if sys.stdin is None:
        raise ConfigError("stdin is closed. Pipe the records in, or redirect a file with <.")
    return sys.stdin.buffer


class StoppableStdin(io.RawIOBase):
    """For a thread to read, which must be able to end while the command before this one is silent."""

    def __init__(self) -> None:
        self._stopped = threading.Event()
        self.stop = self._stopped.set
        self.stream = stdin() if stdin().seekable() else io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return stdin().fileno()

    def readinto(self, buffer: Any) -> int:
        while not self._stopped.is_set():
            if select.select([self], [], [], 0.05)[0]:
                return os.readv(self.fileno(), [buffer])
        return 0


def write(file: TextIO, text: str | bytes) -> None:
    """In UTF-8 whatever the locale, and at once."""
    data = memoryview(text.encode() if isinstance(text, str) else text)
    try:
        while data:
            data = data[file.buffer.write(data) :]
        file.buffer.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123 - or the last flush would fail again
            os.dup2(nowhere.fileno(), file.fileno())
        if not isinstance(error, BrokenPipeError):
            raise RowgateError(f"cannot write the output: {error.strerror}.") from None
        raise _ReaderLeft if file is sys.stdout else typer.Exit(_BROKEN_PIPE) from None


@contextmanager
def piping(may_stop: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Ends the command quietly when its reader does. That is a success if `may_stop`."""
    try:
        with exiting_on_error():
            yield
    except _ReaderLeft:
        raise typer.Exit(0 if may_stop() else _BROKEN_PIPE) from None


class Output:
    """JSON records, one on each line. With no file they go nowhere."""

    def __init__(self, file: TextIO | None, framing: Framing, held: IO[bytes] | None = None) -> None:
        """With `held`, the records wait there until the output is closed."""
        self._file, self._held = file, held
        self.framing = framing
        self.is_wanted, self.has_begun = file is not None, False

    def add(self, records: pl.Series) -> None:
        if not self._file or not len(records):
            return
        if self.framing == "array":
            self._write(b",\n" if self.has_begun else b"[\n", records.str.join(",\n").cast(pl.Binary).item())
        else:
            self._write(records.str.join("\n").cast(pl.Binary).item(), b"\n")
        self.has_begun = True

    def close(self) -> None:
        if self.framing == "array":
            self._write(b"\n]\n" if self.has_begun else b"[]\n")
        if held := self._held:
            self._held = None
            held.seek(0)
            while lines := held.readlines(limits.MB):
                self._write(b"".join(lines))

    def leave_open(self) -> None:
        if self.framing == "array" and self.has_begun:
            self._write(b"\n")
        elif self.framing != "lines" and self._file and not self._file.isatty():
            self._write(b"[\n")

    def break_off(self) -> None:
        self.leave_open()
        if self.framing == "lines" and self.has_begun:
            self._write(_BROKEN_OFF)

    def _write(self, *texts: bytes) -> None:
        if self._held:
            with storage.explained("a temporary file"):
                self._held.writelines(texts)
        elif file := self._file:
            for text in texts:
                write(file, inert_json(text.decode()) if file.isatty() else text)


@contextmanager
def results(framing: Framing, *, wanted: bool = True) -> Iterator[Output]:
    """stdout. The caller closes it; a failure breaks it off."""
    output = Output(sys.stdout if wanted else None, framing)
    try:
        yield output
    except BaseException:
        with suppress(_ReaderLeft, RowgateError):  # the first failure is the one to report
            output.break_off()
        raise


@contextmanager
def complaints(framing: Framing, *, wanted: bool = True) -> Iterator[Output]:
    """stderr, which stays empty unless there is a record for it.

    An array waits for the end, so that with `2>&1` it follows stdout's and does not land inside it.
    """
    with tempfile.SpooledTemporaryFile(limits.MB) as held:
        output = Output(sys.stderr if wanted else None, framing, None if framing == "lines" else held)
        try:
            yield output
        finally:
            if output.has_begun:
                output.close()
