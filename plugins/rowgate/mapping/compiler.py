"""An expression's tree as a function of a batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from rowgate.data import Column, Kind
from rowgate.data.nested import follow
from rowgate.data.series import join
from rowgate.mapping import decimals, operators
from rowgate.mapping.functions import FUNCTIONS
from rowgate.mapping.inference import is_test
from rowgate.mapping.scope import EXACT_BELOW, Compiled, Evaluation
from rowgate.mapping.sequences import AGGREGATES, Items
from rowgate.mapping.syntax import INEXACT, Node


class _NotColumnar(Exception):
    pass


def compile_tree(tree: Node, clocks: dict[str, str | int], places: int | None) -> Compiled | None:
    """None if some part of the tree has no columnar form."""
    try:
        return _Compiler(clocks, places).compile(tree, last=True)
    except _NotColumnar:
        return None


@dataclass
class _Compiler:
    clocks: dict[str, str | int]
    places: int | None  # of a decimal field

    @property
    def exact(self) -> bool:
        return self.places is not None

    def compile(self, node: Node, *, last: bool = False) -> Compiled:
        """`last` marks a result that nothing else reads. Only there is null the same as undefined."""
        match node:
            case Node("literal", value) if isinstance(value, str | int | float) or (value is None and last):
                return lambda scope: Column.constant(value, len(scope))
            case Node("field", steps):
                return lambda scope: _scalar(scope, _read(scope, steps))
            case Node("call", "exists", (Node("field", steps),)):
                return lambda scope: Column(~_read(scope, steps).absent)
            case Node("call", name, ()) if name in self.clocks:
                return self.compile(Node("literal", self.clocks[name]))
            case Node("call", "sum", (path,)) if self.exact:
                items, of_doubles = self._items(path), _rounds(path)
                return lambda scope: decimals.total(items(scope), of_doubles=of_doubles)
            case Node("call", "min" | "max" as name, (path,)) if self.exact:
                items = self._items(path)
                return lambda scope: AGGREGATES[name](decimals.short_items(items(scope)))
            case Node("operator", symbol) if self.exact and symbol in decimals.OPERATIONS:
                estimate, of_doubles, places = self._estimate(node), _rounds(node), self.places if last else None
                return lambda scope: estimate(scope).settled(scope, of_doubles=of_doubles, places=places)
            case Node("call", name, (path,)) if name in AGGREGATES:
                items = self._items(path)
                return lambda scope: AGGREGATES[name](items(scope))
            case Node("call", "join", (path, Node("literal", str(separator)))):
                items = self._items(path)
                return lambda scope: AGGREGATES["join"](items(scope), separator)
            case Node("call", name, arguments) if name in FUNCTIONS:
                return self._call(name, arguments)
            case Node("condition", _, (test, then, otherwise)):
                return _condition(self.compile(test), self.compile(then, last=last), self.compile(otherwise, last=last))
            case Node("operator", "=" | "!=" as symbol, (left, Node("literal", None))):
                value = self.compile(left)
                return lambda scope: Column(value(scope).absent == (symbol == "="))
            case Node("operator", "&", parts):
                return self._concatenation(parts)
            case Node("operator", "and" | "or" as word, (left, right)):
                return _logic(word == "and", self.compile(left), self.compile(right))
            case Node("operator", "in", (left, Node("list", _, choices))) if all(map(_is_choice, choices)):
                value, literals = self.compile(left), [choice.value for choice in choices]
                return lambda scope: operators.among(scope, value(scope), literals)
            case Node("operator", symbol, arguments) if symbol in operators.OPERATORS:
                operands = [self._operand(symbol, argument) for argument in arguments]
                return lambda scope: operators.OPERATORS[symbol](scope, *(operand(scope) for operand in operands))
        raise _NotColumnar

    def _call(self, name: str, arguments: tuple[Node, ...]) -> Compiled:
        function = FUNCTIONS[name]
        if not function.least <= len(arguments) <= len(function.parameters):
            raise _NotColumnar
        given: list[Callable[[Evaluation], Any]] = []
        for argument, accepts in zip(arguments, function.parameters, strict=False):
            if accepts and not (argument.form == "literal" and accepts(argument.value)):
                raise _NotColumnar
            given.append(_always(argument.value) if accepts else self._operand(name, argument))
        return lambda scope: function.run(scope, *(each(scope) for each in given))

    def _estimate(self, node: Node) -> Callable[[Evaluation], decimals.Estimate]:
        if node.form == "operator" and node.value in decimals.OPERATIONS:
            one, other = map(self._estimate, node.arguments)
            return lambda scope: one(scope).combined(node.value, other(scope), scope)
        value = self.compile(node)
        return lambda scope: decimals.Estimate.of(scope, value(scope))

    def _operand(self, name: str, node: Node) -> Compiled:
        value = self.compile(node)
        if self.exact and name in ("negate", "%", "number", "round", "abs", "floor", "ceil") and not _rounds(node):
            return lambda scope: decimals.short(scope, value(scope))
        return value

    def _items(self, path: Node) -> Callable[[Evaluation], Items]:
        if path.form not in ("field", "sequence") or not path.arguments:
            raise _NotColumnar
        first, *rest = path.arguments
        moves = [self._move(step, last=step is rest[-1]) for step in rest]

        def reach(scope: Evaluation) -> Items:
            items = Items.start(scope, _read(scope, first.value), last=not rest)
            return reduce(lambda items, move: move(items), moves, items)

        return reach

    def _move(self, step: Node, last: bool) -> Callable[[Items], Items]:
        if step.form == "field":
            return partial(Items.member, name=step.value[0], last=last)
        if step.form == "filter" and not is_test(step.arguments[0]):  # a number would be a position
            raise _NotColumnar
        inner = self.compile(step.arguments[0])
        return partial(Items.where, test=inner) if step.form == "filter" else partial(Items.each, expression=inner)

    def _concatenation(self, nodes: tuple[Node, ...]) -> Compiled:
        first = self.compile(nodes[0])  # always a column, which gives the result its height
        rest = [
            node.value if node.form == "literal" and type(node.value) is str else self.compile(node)
            for node in nodes[1:]
        ]

        def concatenate(scope: Evaluation) -> Column:
            texts = [part if isinstance(part, str) else operators.string(scope, part(scope)) for part in (first, *rest)]
            return Column(join(*texts, skip_nulls=True))

        return concatenate


def _always(value: Any) -> Callable[[Evaluation], Any]:
    return lambda scope: value


def _rounds(node: Node) -> bool:
    return (node.form in ("operator", "call") and node.value in INEXACT) or any(map(_rounds, node.arguments))


def _is_choice(node: Node) -> bool:
    is_number = type(node.value) in (int, float) and abs(node.value) < EXACT_BELOW
    return node.form == "literal" and (is_number or isinstance(node.value, str))


def _read(scope: Evaluation, steps: tuple[str | int, ...]) -> Column:
    record = scope.record
    for step in steps:
        if isinstance(record, Column) and isinstance(step, str):
            scope.doubt(record.is_(Kind.ARRAY))  # a name maps over a list
        record = follow(record, (step,), lone=True) if isinstance(step, str) else _element(scope, record.whole, step)
    return record.whole


def _element(scope: Evaluation, column: Column, index: int) -> Column:
    element = follow(column, (index,), lone=True)
    scope.doubt(column.is_(Kind.ARRAY) & element.is_(Kind.NULL, Kind.ARRAY))
    return element


def _scalar(scope: Evaluation, column: Column) -> Column:
    """The column as operators may take it: objects and lists are doubted, and bytes are their base64."""
    if column.is_(Kind.OBJECT, Kind.ARRAY, Kind.BYTES).any():
        scope.doubt(column.is_(Kind.OBJECT, Kind.ARRAY))
        return column.replace(column.is_(Kind.OBJECT, Kind.ARRAY, Kind.BYTES), Column(column.text))
    return column


def _condition(test: Compiled, then: Compiled, otherwise: Compiled) -> Compiled:
    def pick(scope: Evaluation) -> Column:
        taken = operators.truth(test(scope))
        return otherwise(scope.branch(~taken)).replace(taken, then(scope.branch(taken)))

    return pick


def _logic(both: bool, left: Compiled, right: Compiled) -> Compiled:
    def combine(scope: Evaluation) -> Column:
        first = operators.truth(left(scope))
        second = operators.truth(right(scope.branch(first if both else ~first)))
        return Column(first & second if both else first | second)

    return combine
