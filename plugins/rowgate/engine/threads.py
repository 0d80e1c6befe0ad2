"""Letting one step work on the next batch while a later step works on this one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import TypeVar

from rowgate.data.spool import Spool
from rowgate.errors import RowgateError

T = TypeVar("T")

_DEPTH = 2


class Threads(ExitStack):
    """The threads of one run. Closing it stops each one after the item in hand, and waits for it."""

    def ahead(self, items: Iterable[T], step: str, *, never_waits: bool = False) -> Iterator[T]:
        """The same items, made in a thread that starts now. It waits while a few are untaken, or else parks them."""
        queue: SimpleQueue[tuple[Callable[[], T], bool] | BaseException | None] = SimpleQueue()
        room, stopped, spool = threading.Semaphore(_DEPTH), threading.Event(), self.enter_context(Spool[T]())

        def make() -> None:
            try:
                for item in items:
                    has_room = room.acquire(blocking=not never_waits)
                    if stopped.is_set():
                        break
                    queue.put(([item].pop if has_room else spool.park(item), has_room))
                if isinstance(items, Generator):
                    items.close()  # in this thread, which its connection belongs to
                queue.put(None)
            except BaseException as error:
                if isinstance(error, RowgateError):
                    error.step = error.step or step
                queue.put(error)

        def take() -> Iterator[T]:
            while (entry := queue.get()) is not None:
                if isinstance(entry, BaseException):
                    raise entry
                fetch, had_room = entry
                if had_room:
                    room.release()
                yield fetch()

        def stop() -> None:
            stopped.set()
            room.release()
            thread.join()

        thread = threading.Thread(target=make, name=f"rowgate {step}", daemon=True)
        thread.start()
        self.callback(stop)
        return take()


@contextmanager
def behind(finish: Callable[[T], None]) -> Iterator[Callable[[T], None]]:
    """A function that hands each item to `finish` in another thread. All are finished, in order, at the end."""
    pending: list[Future[None]] = []

    def wait() -> None:
        if pending:
            pending.pop().result()

    def hand_over(item: T) -> None:
        wait()
        pending.append(thread.submit(finish, item))

    with ThreadPoolExecutor(1) as thread:
        yield hand_over
        wait()
