"""Writes that stand or fall together, within the run's transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rowgate.databases import Target


@contextmanager
def savepoint(target: Target, *bookmarks: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Gives what undoes the writes within. The bookmarks take them out of the counts. An error ends the transaction."""

    def undo() -> None:
        target.rows("ROLLBACK TO SAVEPOINT rowgate_together")
        for go_back in bookmarks:
            go_back()

    target.rows("SAVEPOINT rowgate_together")
    yield undo
    target.rows("RELEASE SAVEPOINT rowgate_together")
