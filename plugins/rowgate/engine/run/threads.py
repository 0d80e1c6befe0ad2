"""Letting one step work on the next batch while a later step works on this one."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, Literal, TypeVar

from rowgate.data import Batch
from rowgate.data.spool import Spool
from rowgate.errors import RowgateError
from rowgate.waiting import SPELL_SECONDS, Stopped, stop_request

T = TypeVar("T")

FEW_ROWS = 1000  # handing fewer to another thread costs more than it saves

_DEPTH = 2
_STOP_SECONDS = 2.5


class Threads(ExitStack):
    """The threads of one run. Closing it stops them all, and any statement that they are waiting for.

    A thread that cannot be interrupted, as while it connects, is left to end by itself.
    """

    def __init__(self) -> None:
        super().__init__()
        self._running: list[tuple[threading.Thread, Callable[[], None], Spool[Any]]] = []

    def __exit__(self, *raised: Any) -> Literal[False]:
        running, self._running = self._running, []
        for _, stop, _ in running:
            stop()
        super().__exit__(*raised)  # its callbacks may be what lets a thread end
        deadline = time.monotonic() + _STOP_SECONDS
        for thread, _, spool in running:
            with spool:
                thread.join(max(deadline - time.monotonic(), 0))
        return False

    def ahead(self, items: Iterable[T], step: str, *, never_waits: bool = False) -> Iterator[T]:
        """Yield the same items, made in a thread that starts now.

        The thread waits while a few items are untaken. With `never_waits` it puts them on disk instead.
        """
        queue: SimpleQueue[tuple[Callable[[], T], bool] | BaseException | None] = SimpleQueue()
        room, stopped, spool = threading.Semaphore(_DEPTH), threading.Event(), Spool[T]()

        def make() -> None:
            stop_request.set(stopped)
            try:
                try:
                    for item in items:
                        has_room = room.acquire(blocking=not never_waits)
                        if stopped.is_set():
                            raise Stopped
                        queue.put(([item].pop if has_room else spool.park(item), has_room))
                finally:
                    if isinstance(items, Generator):
                        items.close()  # in this thread, which its connection belongs to
                queue.put(None)
            except BaseException as error:
                if isinstance(error, RowgateError):
                    error.step = error.step or step
                queue.put(error)

        def take() -> Iterator[T]:
            while (entry := _next(queue)) is not None:
                if isinstance(entry, BaseException):
                    raise entry
                fetch, had_room = entry
                if had_room:
                    room.release()
                yield fetch()

        def stop() -> None:
            stopped.set()
            room.release()
            queue.put(Stopped())  # for the thread that takes the items

        thread = threading.Thread(target=make, name=f"rowgate {step}", daemon=True)
        thread.start()
        self._running.append((thread, stop, spool))
        return take()


def _next(queue: SimpleQueue[T]) -> T:
    """Waits in spells: under the handler that polars installs, Ctrl-C does not end a wait that has no time limit."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=SPELL_SECONDS)


@contextmanager
def behind(finish: Callable[[Batch], None]) -> Iterator[Callable[[Batch], None]]:
    """Yield a function that hands each batch to `finish` in another thread. The block ends once all are finished."""
    pending: list[Future[None]] = []

    def wait() -> None:
        if pending:
            pending.pop().result()

    def hand_over(batch: Batch) -> None:
        wait()
        if batch.size < FEW_ROWS:
            finish(batch)
        else:
            pending.append(thread.submit(finish, batch))

    with ThreadPoolExecutor(1) as thread:
        yield hand_over
        wait()
