"""The worker process: it answers questions on stdin, and a timer stops any runaway row."""

import math
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any

import msgspec
from jsonata import JException, Utils

from rowgate.mapping.interpreter.exact import Exact
from rowgate.mapping.interpreter.expressions import evaluator
from rowgate.mapping.interpreter.messages import TOO_SLOW, Formula, Question, Reply, receive, send
from rowgate.mapping.interpreter.paths import path_evaluator

_MEMORY_BYTES = 1024**3
_TICKS = 10  # of the timer, in the time that one row may take


class _OutOfTime(BaseException):
    """Not an Exception, which the library would catch."""


class _Worker:
    def __init__(self) -> None:
        self._ticks: int | None = None  # of the row in hand

    def serve(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        signal.signal(signal.SIGPROF, self._tick)
        while message := receive(requests):
            send(replies, self._answer(msgspec.msgpack.decode(message, type=Question)))

    def _tick(self, *_: object) -> None:
        if self._ticks is not None:
            self._ticks += 1
            if self._ticks > _TICKS:
                self._ticks = None
                raise _OutOfTime

    def _answer(self, question: Question) -> Reply:
        evaluate, count, patience = _compile(question.formula), len(question.rows), question.patience
        reply = Reply([None] * count, [None] * count)
        signal.setitimer(signal.ITIMER_PROF, question.seconds / _TICKS, question.seconds / _TICKS)
        for position, row in enumerate(question.rows):
            try:
                try:
                    self._ticks = 0
                    value = msgspec.json.encode(_plain(evaluate(row)))
                finally:
                    self._ticks = None
                if len(value) > question.size:
                    raise ValueError(f"the result is over the limit of {question.size // 1024**2} MB")
                reply.values[position] = value.decode()
            except Exception as error:
                reply.errors[position] = _explain(error)
            except _OutOfTime:
                reply.errors[position] = TOO_SLOW
                if (patience := patience - 1) < 0:
                    break
        signal.setitimer(signal.ITIMER_PROF, 0)
        return reply


@lru_cache(maxsize=256)
def _compile(formula: Formula) -> Callable[[str], Any]:
    return evaluator(formula) if formula.language == "jsonata" else path_evaluator(formula)


def _plain(value: Any) -> Any:
    """The value as msgspec can write it."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Exact):
        return msgspec.Raw(value.digits)
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [_plain(element) for element in value]
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in value.items()}
    if value is Utils.NULL_VALUE:
        return None
    raise ValueError("the result is not a number" if isinstance(value, float | complex) else "the result is a function")


def _explain(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it calls itself too deeply"
    if isinstance(error, MemoryError):
        return f"it needs more than {_MEMORY_BYTES // 1024**3} GB of memory"
    if isinstance(error, ZeroDivisionError) or error.args == ("math domain error",):
        return "division by zero"
    if str(error).startswith("could not convert string to float"):
        return "$number needs text such as 1234.5. For other spellings, use the `numeric` rule or `type: number`"
    if isinstance(error, JException) and error.error == "T2009":
        return "it compares different types. For a number held as text, use the `numeric` rule or $number()"
    text = str(error) if isinstance(error, JException | ValueError) else f"{type(error).__name__}: {error}"
    return text[:300].encode(errors="replace").decode()


if __name__ == "__main__":
    with suppress(ValueError, OSError):  # macOS has no such limit, and a lower one may be set already
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    channel, sys.stdout = sys.stdout.buffer, sys.stderr  # the library prints now and then
    _Worker().serve(sys.stdin.buffer, channel)
