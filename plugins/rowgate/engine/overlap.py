"""Letting one step work on the next batch while a later step works on this one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import TypeVar

from rowgate.errors import RowgateError

T = TypeVar("T")

_DEPTH = 2


def ahead(
    items: Iterable[T], step: str, set_aside: Callable[[T], Callable[[], T]] | None = None
) -> Generator[T, None, None]:
    """The same items, made in a thread that starts now.

    The thread waits while a few are untaken. With `set_aside` it never waits: it parks the further ones, and
    keeps the function that brings each back.
    """
    queue: SimpleQueue[tuple[Callable[[], T], bool] | BaseException | None] = SimpleQueue()
    room, stopped = threading.Semaphore(_DEPTH), threading.Event()

    def make() -> None:
        try:
            for item in items:
                has_room = room.acquire(blocking=set_aside is None)
                if stopped.is_set():
                    return
                queue.put((set_aside(item) if set_aside and not has_room else [item].pop, has_room))
            queue.put(None)
        except BaseException as error:
            if isinstance(error, RowgateError):
                error.step = error.step or step
            queue.put(error)

    def take() -> Generator[T, None, None]:
        try:
            while (entry := queue.get()) is not None:
                if isinstance(entry, BaseException):
                    raise entry
                fetch, had_room = entry
                if had_room:
                    room.release()
                yield fetch()
        finally:
            stopped.set()
            room.release()

    threading.Thread(target=make, name=step, daemon=True).start()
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
