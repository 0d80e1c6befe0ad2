"""JSONata and JSONPath as their libraries define them, one row at a time.

`workers.py` runs this file as a program, where a timer can stop any runaway row. It imports nothing from
rowgate, so that it starts quickly.
"""

import math
import os
import resource
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any

import msgspec
from jsonata import Functions, JException, Jsonata, Parser, Utils

BARE_FUNCTIONS = ("utc", "now", "time", "uuid")  # ours, which are written with no `$`
_MEMORY_BYTES = 1024**3
_TICKS = 10  # of the timer, in the time that one row may take
_HEX_DIGITS = b"0123456789abcdef" * 16
_VARIANT_DIGITS = b"89ab" * 64


class Formula(msgspec.Struct, frozen=True):
    language: str  # "jsonata", "jsonpath" or "jsonpath over XML"
    text: str
    clocks: tuple[tuple[str, str | int], ...] = ()


class Question(msgspec.Struct):
    formula: Formula
    rows: list[str]  # JSON
    seconds: float  # of CPU, for each row
    size: int  # the most bytes in one result
    patience: int  # how many rows may run out of time before the rest are given up


class Reply(msgspec.Struct):
    values: list[str | None]  # JSON; a path gives the list of its matches
    errors: list[str | None]


TOO_SLOW = "too slow"


class _Exact(float):
    """A fraction that keeps its digits for as long as it is only passed on."""

    digits: str


def _exact(digits: str) -> _Exact:
    number = _Exact(digits)
    number.digits = digits
    return number


_decode = msgspec.json.Decoder(float_hook=_exact).decode


def send(stream: IO[bytes], message: Question | Reply) -> None:
    body = msgspec.msgpack.encode(message)
    stream.writelines((len(body).to_bytes(8), body))
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    """The next message, which is empty once the other side has gone."""
    return stream.read(int.from_bytes(stream.read(8)))


def uuids(count: int) -> str:
    """Version 7 UUIDs of this millisecond, with a comma between them."""
    stamp = f"{time.time_ns() // 1_000_000:012x}"
    form = f"{stamp[:8]}-{stamp[8:]}-7xxx-yxxx-xxxxxxxxxxxx,"
    places = [place for place, letter in enumerate(form) if letter in "xy"]
    text, noise = bytearray(form.encode() * count), os.urandom(len(places) * count)
    for n, place in enumerate(places):
        digits = _HEX_DIGITS if form[place] == "x" else _VARIANT_DIGITS
        text[place :: len(form)] = noise[n * count : (n + 1) * count].translate(digits)
    return text[:-1].decode()


def string(value: Any, prettify: bool | None = None) -> Any:
    """JSONata's `$string`, except that a long integer, such as an id, is not rounded."""
    if type(value) is int and (abs(value) < 10**21 or value != float(value)):
        return str(value)
    return Functions.string(value, prettify)


def children(node: Any) -> Iterator[Any]:
    """The nodes just below one of JSONata's tree."""
    pending = [value for name, value in vars(node).items() if name not in ("prefix", "slot", "seeking_parent")]
    for value in pending:
        if isinstance(value, Parser.Symbol):
            yield value
        elif isinstance(value, list):
            pending.extend(value)


def descendants(node: Any) -> list[Any]:
    found = [node]
    for each in found:
        found.extend(children(each))
    return found


class Engine(Jsonata):  # type: ignore[misc]
    """One parsed expression, in which a call of `utc()` is a call of the variable named "utc()"."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        for node in descendants(self.ast):
            if node.type == "string":  # the library leaves the two halves of an escaped emoji apart
                node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            steps = node.procedure.steps if node.procedure else None
            if steps and len(steps) == 1 and steps[0].type == "name" and steps[0].value in BARE_FUNCTIONS:
                node.procedure.type, node.procedure.steps = "variable", None
                node.procedure.value = f"{steps[0].value}()"

    def evaluate_string_concat(self, left: Any, right: Any) -> str:
        return f"{string(left) or ''}{string(right) or ''}"


def _expression(formula: Formula) -> Callable[[str], Any]:
    engine, clocks = Engine(formula.text), dict(formula.clocks)
    engine.timestamp = clocks.pop("millis")
    for name, reading in clocks.items():
        engine.register_lambda(name, lambda reading=reading: reading)
    engine.register_lambda("uuid()", lambda: uuids(1))
    engine.register_function("string", Jsonata.function("string", "<x-b?:s>", sys.modules[__name__], None))

    def evaluate(row: str) -> Any:
        record = _without_nulls(_decode(row)) if "null" in row else _decode(row)
        Jsonata.CURRENT.jsonata = engine
        frame = engine.create_frame(engine.environment)
        frame.bind("$", record)
        if isinstance(record, list):
            record = Utils.create_sequence(record)
            record.outer_wrapper = True
        return engine.eval(engine.ast, record, frame)

    return evaluate


def parse_path(text: str) -> Any:
    from jsonpath_ng.ext.parser import parse

    with warnings.catch_warnings(action="ignore"):  # about spellings that it still reads
        return parse(text)


def _path(formula: Formula) -> Callable[[str], Any]:
    from jsonpath_ng import Child, DatumInContext, Index, Slice
    from jsonpath_ng.ext.filter import Filter

    class ChildInXml(Child):
        def find(self, datum: Any) -> list[Any]:
            """An element that appears once answers as a list of one."""
            found = self.left.find(datum)
            if isinstance(self.right, Index | Slice | Filter):
                found = [
                    one if isinstance(one.value, list | None) else DatumInContext([one.value], one.path, one.context)
                    for one in found
                ]
            return [match for one in found for match in self.right.find(one)]

    def for_xml(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(for_xml, node))
        for part in {"left", "right", "target", "expressions"} & set(dir(node)):
            setattr(node, part, for_xml(getattr(node, part)))
        return ChildInXml(node.left, node.right) if isinstance(node, Child) else node

    tree = parse_path(formula.text)
    tree = for_xml(tree) if formula.language == "jsonpath over XML" else tree
    return lambda row: [match.value for match in tree.find(_decode(row))]


def path_nodes(tree: Any) -> list[Any]:
    from jsonpath_ng import JSONPath

    found = [tree]
    for value in found:
        if isinstance(value, JSONPath | list | tuple):
            found.extend(vars(value).values() if isinstance(value, JSONPath) else value)
    return [value for value in found if isinstance(value, JSONPath)]


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(member) for name, member in value.items() if member is not None}
    return [_without_nulls(element) for element in value] if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    """The value as msgspec can write it."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, _Exact):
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
    return _expression(formula) if formula.language == "jsonata" else _path(formula)


if __name__ == "__main__":
    with suppress(ValueError, OSError):  # macOS has no such limit, and a lower one may be set already
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    channel, sys.stdout = sys.stdout.buffer, sys.stderr  # the library prints now and then
    _Worker().serve(sys.stdin.buffer, channel)
