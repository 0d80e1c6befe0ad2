"""JSONata and JSONPath as their libraries define them, one row at a time.

`workers.py` runs this file as a program, where a timer can stop any runaway row. It imports nothing from
rowgate, so that it starts quickly.
"""

import decimal
import math
import os
import re
import resource
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cmp_to_key, lru_cache, partial, reduce
from typing import IO, Any

import msgspec
from jsonata import Functions, JException, Jsonata, Parser, Signature, Utils

BARE_FUNCTIONS = ("utc", "now", "time", "uuid")  # ours, which are written with no `$`
NO_VALUE = "no value"  # a variable that nothing can bind
CELL_NUMBER = r"^-?[0-9]+([.,][0-9]+)?$"
UNSURE_POINT = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"  # in a file that may have decimal commas, the point may mark thousands
_AS_NUMBER = "Give its field the `numeric` or `integer` rule, or use $number()"
_DECIMALS = decimal.Context(prec=200, rounding=decimal.ROUND_HALF_EVEN)
_EXACTLY = {"+": _DECIMALS.add, "-": _DECIMALS.subtract, "*": _DECIMALS.multiply, "%": _DECIMALS.remainder}
_MEMORY_BYTES = 1024**3
_TICKS = 10  # of the timer, in the time that one row may take
_HEX_DIGITS = b"0123456789abcdef" * 16
_VARIANT_DIGITS = b"89ab" * 64


class Formula(msgspec.Struct, frozen=True):
    language: str  # "jsonata", "jsonpath" or "jsonpath over XML"
    text: str
    clocks: tuple[tuple[str, str | int], ...] = ()
    params: str = "{}"  # JSON, of those that it reads
    exact: bool = False  # whether fractions are decimals, and not doubles
    numbers: str = "plain"  # as in a Reading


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


def _decimal(number: float) -> Decimal:
    return Decimal(number.digits if isinstance(number, _Exact) else repr(number))


def _from_decimal(number: Decimal) -> float:
    if not number.is_finite() or number.adjusted() > sys.float_info.max_10_exp:
        raise ValueError("the result is not a number")
    return int(number) if number == number.to_integral() else _exact(str(number.normalize(_DECIMALS)))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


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
    """JSONata's `$string`, except that a long number that is only passed on, such as an id, is not rounded."""
    if isinstance(value, _Exact) and "e" not in value.digits.lower():
        digits = value.digits.rstrip("0").removesuffix(".")
        if len(digits.replace(".", "").lstrip("-0")) > sys.float_info.dig:
            return digits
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
    """One parsed expression, with the places where rowgate departs from the library.

    A call of `utc()` is a call of the variable named "utc()", and a param is a literal.
    """

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula.text)
        self.formula = formula
        params, nodes = _decode(formula.params), descendants(self.ast)
        for node in nodes:
            if node.type == "string":  # the library leaves the two halves of an escaped emoji apart
                node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            if node.type == "number":
                node.value = self._as_written(node.value, formula.text[: node.position])
            steps = node.procedure.steps if node.procedure else None
            if steps and len(steps) == 1 and steps[0].type == "name" and steps[0].value in BARE_FUNCTIONS:
                node.procedure.type, node.procedure.steps = "variable", None
                node.procedure.value = f"{steps[0].value}()"
        for node in (node for node in uncalled_variables(nodes) if node.value in params):
            value = params[node.value]
            node.type = "variable" if value is None else "number" if _is_number(value) else "value"
            node.value = NO_VALUE if value is None else value

    def is_exact(self, *values: Any) -> bool:
        return all(type(value) is int or (self.formula.exact and _is_number(value)) for value in values)

    def evaluate_string_concat(self, left: Any, right: Any) -> str:
        return f"{string(left) or ''}{string(right) or ''}"

    def evaluate_name(self, expr: Any, input: Any, environment: Any) -> Any:
        is_own_text = expr.value in ("_", "#text") and isinstance(input, str)  # an XML element with no attributes
        return input if is_own_text else super().evaluate_name(expr, input, environment)

    def evaluate_unary(self, expr: Any, input: Any, environment: Any) -> Any:
        if expr.value != "-":
            return super().evaluate_unary(expr, input, environment)
        return self.evaluate_numeric_expression(0, self.eval(expr.expression, input, environment), "-")

    def evaluate_numeric_expression(self, lhs: Any, rhs: Any, op: str) -> Any:
        if op == "%" and rhs == 0 and _is_number(lhs):
            raise ZeroDivisionError
        if op in _EXACTLY and self.is_exact(lhs, rhs):
            with suppress(decimal.InvalidOperation):  # a quotient of hundreds of digits
                return _from_decimal(_EXACTLY[op](_decimal(lhs), _decimal(rhs)))
        if op == "%" and Utils.is_numeric(lhs) and Utils.is_numeric(rhs):  # the library drops the fraction
            return Utils.convert_number(math.fmod(lhs, rhs))
        return super().evaluate_numeric_expression(lhs, rhs, op)

    def evaluate_equality_expression(self, lhs: Any, rhs: Any, op: str) -> Any:
        if lhs is Utils.NULL_VALUE or rhs is Utils.NULL_VALUE:  # a null field is missing here
            return all(one is None or one is Utils.NULL_VALUE for one in (lhs, rhs)) == (op == "=")
        if type(lhs) is int and type(rhs) is int:  # which the library rounds
            return (lhs == rhs) == (op == "=")
        self._refuse_text_for_number(lhs, rhs)
        return super().evaluate_equality_expression(lhs, rhs, op)

    def evaluate_includes_expression(self, lhs: Any, rhs: Any) -> Any:
        if not (is_found := super().evaluate_includes_expression(lhs, rhs)):
            for choice in rhs if isinstance(rhs, list) else [rhs]:
                self._refuse_text_for_number(lhs, choice)
        return is_found

    def evaluate_comparison_expression(self, lhs: Any, rhs: Any, op: str) -> Any:
        answer, numbers = super().evaluate_comparison_expression(lhs, rhs, op), list(map(self._in_cell, (lhs, rhs)))
        if None not in numbers and super().evaluate_comparison_expression(*numbers, op) != answer:
            raise ValueError(f"it orders cells as text, in which 10 comes before 9. {_AS_NUMBER}")
        return answer

    def _refuse_text_for_number(self, lhs: Any, rhs: Any) -> None:
        if any(_is_number(number) and self._in_cell(text) == number for text, number in ((lhs, rhs), (rhs, lhs))):
            raise ValueError(f"it compares a number with a cell, which is text. {_AS_NUMBER}")

    def _in_cell(self, value: Any) -> float | None:
        is_spelt = self.formula.numbers != "plain" and isinstance(value, str) and re.fullmatch(CELL_NUMBER, value)
        return float(value.replace(",", ".")) if is_spelt else None

    def _as_written(self, number: float, text_so_far: str) -> float:
        """The library reads each literal as a double."""
        written = re.search(r"(?<![0-9.])[0-9]+(\.[0-9]+)?$", text_so_far[-100:])
        if not written or len(written[0]) <= sys.float_info.dig or float(written[0]) != abs(number):
            return number
        return _from_decimal(Decimal(written[0]).copy_sign(Decimal(number)))


def uncalled_variables(nodes: list[Any]) -> list[Any]:
    """With a param named max, `$max(a)` is still the function."""
    called = {id(node.rhs if node.type == "apply" else node.procedure) for node in nodes}
    return [node for node in nodes if node.type == "variable" and id(node) not in called]


class _Functions:
    """Those that take the place of the library's own, or keep the digits of what those give."""

    SIGNATURES = (
        ("string", "<x-b?:s>"),
        ("lowercase", "<s-:s>"),
        ("sort", "<af?:a>"),
        ("sum", "<a<n>:n>"),
        ("number", "<(nsb)-:n>"),
        ("round", "<n-n?:n>"),
        ("abs", "<n-:n>"),
        ("floor", "<n-:n>"),
        ("ceil", "<n-:n>"),
        ("min", "<a<n>:n>"),
        ("max", "<a<n>:n>"),
    )

    def __init__(self, engine: Engine) -> None:
        self._engine, self.row = engine, ""

    string = staticmethod(string)

    def call(self, name: str, arity: int, *arguments: Any) -> Any:
        """The library would put every number that a function gives through a double."""
        result = getattr(self if hasattr(self, name) else Functions, name)(
            *arguments, *[None] * (arity - len(arguments))
        )
        is_kept = not isinstance(result, float) or (isinstance(result, _Exact) and self._engine.formula.exact)
        return result if is_kept or math.isnan(result) else Utils.convert_number(result)

    def lowercase(self, text: Any) -> Any:
        return text.lower() if isinstance(text, str) else Functions.lowercase(text)

    def sort(self, values: Any, goes_after: Any) -> Any:
        if values is None or goes_after is None:
            return Functions.sort(values, None)
        compare = cmp_to_key(lambda one, other: -((Functions.func_apply(goes_after, [other, one]) or 0) > 0))
        return sorted(values, key=compare)

    def sum(self, numbers: Any) -> Any:
        if not numbers or not self._engine.is_exact(*numbers):
            return Functions.sum(numbers)
        return _from_decimal(reduce(_DECIMALS.add, map(_decimal, numbers)))

    def number(self, value: Any) -> Any:
        if not isinstance(value, str) or not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
            return Functions.number(value)
        is_unsure = self._engine.formula.numbers in (",", "semicolon") and re.fullmatch(UNSURE_POINT, value)
        if is_unsure and f'"{value}"' in self.row:  # and so the expression did not write that point itself
            raise ValueError("$number cannot tell whether this file's point marks thousands. Use the `numeric` rule")
        return _from_decimal(Decimal(value)) if self._engine.formula.exact or "." not in value else float(value)

    def round(self, number: Any, places: Any) -> Any:
        if not self._engine.is_exact(number) or abs(number) > 1e100 or type(places or 0) is not int:
            return Functions.round(number, places)
        return _from_decimal(_DECIMALS.quantize(_decimal(number), Decimal(1).scaleb(-(places or 0))))

    def floor(self, number: Any) -> Any:
        return math.floor(_decimal(number)) if self._engine.is_exact(number) else Functions.floor(number)

    def ceil(self, number: Any) -> Any:
        return math.ceil(_decimal(number)) if self._engine.is_exact(number) else Functions.ceil(number)

    def abs(self, number: Any) -> Any:
        return _from_decimal(_decimal(number).copy_abs()) if self._engine.is_exact(number) else Functions.abs(number)


def evaluator(formula: Formula) -> Callable[[str], Any]:
    """An expression as a function of a record's JSON."""
    engine, clocks = Engine(formula), dict(formula.clocks)
    engine.timestamp, functions = clocks.pop("millis"), _Functions(engine)
    for name, reading in clocks.items():
        engine.register_lambda(name, lambda reading=reading: reading)
    engine.register_lambda("uuid()", lambda: uuids(1))
    for name, signature in functions.SIGNATURES:
        parameters = Signature(signature, name)
        function = Jsonata.JFunction(
            Jsonata.JLambda(partial(functions.call, name, parameters.get_number_of_args())), None
        )
        function.signature, function.function_name = parameters, name
        engine.register_function(name, function)

    def evaluate(row: str) -> Any:
        record, functions.row = _without_nulls(_decode(row)) if "null" in row else _decode(row), row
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
    from jsonpath_ng import Child, DatumInContext, Fields, Index, Slice
    from jsonpath_ng.ext.filter import Expression, Filter

    class ChildInXml(Child):
        def find(self, datum: Any) -> list[Any]:
            """A lone element answers as a list of one, repeats each answer to a name, and text to `_`."""
            found = self.left.find(datum)
            if isinstance(self.right, Fields):
                found = [
                    each for one in found for each in (Slice().find(one) if isinstance(one.value, list) else [one])
                ]
                if self.right.fields in (("_",), ("#text",)):
                    return [DatumInContext(text_of(one.value), one.path, one.context) for one in found]
            if isinstance(self.right, Index | Slice | Filter):
                found = [
                    one if isinstance(one.value, list | None) else DatumInContext([one.value], one.path, one.context)
                    for one in found
                ]
            return [match for one in found for match in self.right.find(one)]

    def text_of(element: Any) -> Any:
        return element.get("_", element.get("#text")) if isinstance(element, dict) else element

    def for_xml(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(for_xml, node))
        for part in {"left", "right", "target", "expressions"} & set(dir(node)):
            setattr(node, part, for_xml(getattr(node, part)))
        if isinstance(node, Expression) and node.op:
            node.target = ChildInXml(node.target, Fields("_"))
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
    return evaluator(formula) if formula.language == "jsonata" else _path(formula)


if __name__ == "__main__":
    with suppress(ValueError, OSError):  # macOS has no such limit, and a lower one may be set already
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    channel, sys.stdout = sys.stdout.buffer, sys.stderr  # the library prints now and then
    _Worker().serve(sys.stdin.buffer, channel)
