"""Waits that end: when a server stays silent too long, and when the run is stopped.

Signals reach only the main thread. So whatever waits in another one does it in short spells, and calls `check_stop`.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rowgate.errors import TransientError
from rowgate.limits import stall_seconds

SPELL_SECONDS = 0.1
CANCEL_SECONDS = 1.0  # for telling a server to drop a statement, since it may be the one that has gone silent

stop_request: ContextVar[threading.Event | None] = ContextVar("stop_request", default=None)  # of this thread


class Stopped(BaseException):
    """Ends a thread whose work is no longer wanted."""


class Terminated(BaseException):
    """What SIGTERM raises, as Ctrl-C raises KeyboardInterrupt."""


def check_stop() -> None:
    if (request := stop_request.get()) and request.is_set():
        raise Stopped


@contextmanager
def raising_on_sigterm() -> Iterator[None]:
    def terminate(*_: object) -> None:
        raise Terminated

    if threading.current_thread() is not threading.main_thread():  # which alone may set a handler
        yield
        return
    earlier = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


class Silence:
    """The time since a server last sent or took a byte."""

    def __init__(self, label: str) -> None:
        self._label, self._since = label, time.monotonic()

    def check(self) -> None:
        check_stop()
        if time.monotonic() - self._since > (limit := stall_seconds()):
            raise TransientError(
                f"{self._label}: the server has been silent for {limit:g} s. "
                "Try again, or raise ROWGATE_STALL_SECONDS if a statement needs longer."
            )
