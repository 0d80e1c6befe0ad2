"""A JSONata expression as a function of one record."""

import decimal
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from jsonata import Jsonata, Parser, Utils

from rowgate.mapping.interpreter.exact import DECIMALS, decode, from_decimal, is_number, to_decimal
from rowgate.mapping.interpreter.functions import OwnFunctions, string, uuids
from rowgate.mapping.interpreter.messages import Formula

BARE_FUNCTIONS = ("utc", "now", "time", "uuid")  # ours, which are written with no `$`
NO_VALUE = "no value"  # a variable that nothing can bind
CELL_NUMBER = r"^-?[0-9]+([.,][0-9]+)?$"
_AS_NUMBER = "Give its field the `numeric` or `integer` rule, or use $number()"
_EXACTLY = {"+": DECIMALS.add, "-": DECIMALS.subtract, "*": DECIMALS.multiply, "%": DECIMALS.remainder}


def evaluator(formula: Formula) -> Callable[[str], Any]:
    """An expression as a function of a record's JSON."""
    engine, clocks = Engine(formula), dict(formula.clocks)
    engine.timestamp, functions = clocks.pop("millis"), OwnFunctions(formula)
    for name, reading in clocks.items():
        engine.register_lambda(name, lambda reading=reading: reading)
    engine.register_lambda("uuid()", lambda: uuids(1))
    functions.register(engine)

    def evaluate(row: str) -> Any:
        record, functions.row = _without_nulls(decode(row)) if "null" in row else decode(row), row
        Jsonata.CURRENT.jsonata = engine
        frame = engine.create_frame(engine.environment)
        frame.bind("$", record)
        if isinstance(record, list):
            record = Utils.create_sequence(record)
            record.outer_wrapper = True
        return engine.eval(engine.ast, record, frame)

    return evaluate


class Engine(Jsonata):  # type: ignore[misc]
    """One parsed expression, with the places where rowgate departs from the library.

    A call of `utc()` is a call of the variable named "utc()", and a param is a literal.
    """

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula.text)
        self.formula = formula
        params, nodes = decode(formula.params), descendants(self.ast)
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
            node.type = "variable" if value is None else "number" if is_number(value) else "value"
            node.value = NO_VALUE if value is None else value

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
        if op == "%" and rhs == 0 and is_number(lhs):
            raise ZeroDivisionError
        if op in _EXACTLY and self.formula.is_exact(lhs, rhs):
            with suppress(decimal.InvalidOperation):  # a quotient of hundreds of digits
                return from_decimal(_EXACTLY[op](to_decimal(lhs), to_decimal(rhs)))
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
        if any(is_number(number) and self._in_cell(text) == number for text, number in ((lhs, rhs), (rhs, lhs))):
            raise ValueError(f"it compares a number with a cell, which is text. {_AS_NUMBER}")

    def _in_cell(self, value: Any) -> float | None:
        is_spelt = self.formula.numbers != "plain" and isinstance(value, str) and re.fullmatch(CELL_NUMBER, value)
        return float(value.replace(",", ".")) if is_spelt else None

    def _as_written(self, number: float, text_so_far: str) -> float:
        """The library reads each literal as a double."""
        written = re.search(r"(?<![0-9.])[0-9]+(\.[0-9]+)?$", text_so_far[-100:])
        if not written or len(written[0]) <= sys.float_info.dig or float(written[0]) != abs(number):
            return number
        return from_decimal(Decimal(written[0]).copy_sign(Decimal(number)))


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


def uncalled_variables(nodes: list[Any]) -> list[Any]:
    """With a param named max, `$max(a)` is still the function."""
    called = {id(node.rhs if node.type == "apply" else node.procedure) for node in nodes}
    return [node for node in nodes if node.type == "variable" and id(node) not in called]


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(member) for name, member in value.items() if member is not None}
    return [_without_nulls(element) for element in value] if isinstance(value, list) else value
