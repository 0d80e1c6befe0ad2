"""One server for several processes, such as pytest's workers."""

import fcntl
import pickle
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def shared(record: Path, launch: Callable[[], AbstractContextManager[T]]) -> Iterator[T]:
    """The first process to ask launches the server, and keeps it until the others have let go."""
    with record.with_suffix(".users").open("w") as users, ExitStack() as owned:
        fcntl.flock(users, fcntl.LOCK_SH)
        with record.with_suffix(".launch").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if not record.exists():
                record.write_bytes(pickle.dumps(owned.enter_context(launch())))
                owned.callback(record.unlink)
                owned.callback(fcntl.flock, users, fcntl.LOCK_EX)
        yield pickle.loads(record.read_bytes())
