"""The rows that do not run as columns, shared out among processes that run `interpreter`.

These are plain subprocesses: a Celery worker may not use multiprocessing, and a fork of polars hangs.
"""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, cast

import msgspec

from rowgate import limits
from rowgate.config import Place
from rowgate.data import Column, types
from rowgate.data.lists import numbering
from rowgate.data.nested import Record
from rowgate.data.series import choose
from rowgate.errors import RowgateError, TransientError
from rowgate.lazy import pl
from rowgate.mapping import interpreter
from rowgate.mapping.context import Use
from rowgate.mapping.interpreter.messages import TOO_SLOW, Formula, Question, Reply, receive, send

_ROWS_PER_WORKER = 2000  # fewer do not pay for the start of another process
_MOST_WORKERS = 8
_SLOW_ROWS = 3  # that one expression may reject before it fails the run


@dataclass
class RowByRow:
    """One expression or path, for one run."""

    place: Place
    uses: list[Use]
    repeatable: bool = True  # equal rows give equal results
    _slow_rows: int = 0

    def __call__(self, record: Record, language: str, text: str, **settings: Any) -> tuple[Column, pl.Series | None]:
        """Each row's result and, if any row failed, the reasons. `settings` are the rest of its Formula."""
        if not len(record):
            return Column.constant(None, 0), None
        formula, rows = Formula(language, text, **settings), self._as_json(record)
        asked = rows.unique() if self.repeatable else rows
        replies = pool.ask(formula, asked, patience=_SLOW_ROWS - self._slow_rows)
        values = Column.from_json(pl.concat([pl.Series(r.values, dtype=pl.String) for r in replies]), types.UNKNOWN)
        errors = pl.concat([pl.Series(reply.errors, dtype=pl.String) for reply in replies])
        if self.repeatable:
            positions = rows.replace_strict(asked, numbering(len(asked)))
            values, errors = values.take(positions), errors.gather(positions)
        slow = errors == TOO_SLOW
        limit = f"the limit of {limits.EXPRESSION_SECONDS:g} s for a row"
        self._slow_rows += int(slow.sum())
        if self._slow_rows > _SLOW_ROWS:
            raise RowgateError(
                f"{self.place}: this went past {limit} on more than {_SLOW_ROWS} rows. "
                "Look for endless recursion, or a regular expression that backtracks."
            )
        if errors.null_count() == len(errors):
            return values, None
        reasons = choose(slow, f"it went past {limit}", errors.str.strip_chars_end("."))
        return values, f"The {'expression' if language == 'jsonata' else 'path'} failed: " + reasons + "."

    def _as_json(self, record: Record) -> pl.Series:
        """As much of each record as is read."""
        if isinstance(record, Column):
            return record.json.fill_null("null")
        names = [use.name for use in self.uses if use.name is not None]
        return (record.select(names) if len(names) == len(self.uses) else record).to_json()


class _Pool:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.RLock()
        self._workers: list[subprocess.Popen[bytes]] = []

    def ask(self, formula: Formula, rows: pl.Series, patience: int) -> list[Reply]:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count = min(cores, _MOST_WORKERS, len(rows) // _ROWS_PER_WORKER or 1)
        share = -(-len(rows) // count)
        with self._lock:
            try:
                while len(self._workers) < count:
                    self._workers.append(_start())
                for n, worker in enumerate(self._workers[:count]):
                    part = rows.slice(n * share, share).to_list()
                    question = Question(formula, part, limits.EXPRESSION_SECONDS, limits.RECORD_BYTES, patience)
                    send(cast(IO[bytes], worker.stdin), question)
                messages = (receive(cast(IO[bytes], worker.stdout)) for worker in self._workers[:count])
                return [msgspec.msgpack.decode(message, type=Reply) for message in messages]
            except BaseException as error:
                self.stop()  # an unread reply would answer the next question
                if isinstance(error, OSError | msgspec.DecodeError):
                    raise TransientError(
                        "the process that evaluates expressions stopped. Check that the machine has memory to spare."
                    ) from None
                raise

    def stop(self) -> None:
        with self._lock:
            while self._workers:
                with suppress(BrokenPipeError), self._workers.pop() as worker:
                    worker.kill()


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", interpreter.__name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # it could quote a row
        env=os.environ | {"TZ": "UTC", "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )


pool = _Pool()
atexit.register(pool.stop)
os.register_at_fork(after_in_child=pool.forget)
