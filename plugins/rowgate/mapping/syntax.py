"""jsonata-python's tree, reduced to the forms that have a known type or can run on columns."""

from __future__ import annotations

from decimal import Decimal
from functools import lru_cache
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from jsonata import JException, Jsonata, Utils

from rowgate.errors import suggest
from rowgate.mapping.interpreter.expressions import (
    BARE_FUNCTIONS,
    NO_VALUE,
    Engine,
    children,
    descendants,
    uncalled_variables,
)
from rowgate.mapping.interpreter.messages import Formula

_OURS = [f"{name}()" for name in BARE_FUNCTIONS]
INEXACT = ("/", "average", "power", "sqrt")  # these give a double, even in a decimal field
_UNREPEATABLE = ("uuid()", "random", "shuffle", "eval")
_VOLATILE = (*_OURS, *_UNREPEATABLE, "now", "millis")
_DEEPEST = 500  # deeper forms are left to the library, which has the stack for them
# With fewer arguments than these, a function reads the record itself.
_RECORD_READERS = {"string": 1, "boolean": 1, "not": 1, "keys": 1, "spread": 1, "clone": 1}
_RECORD_READERS |= {"lookup": 2, "sift": 2, "each": 2, "eval": 3}


class Node(NamedTuple):
    """`value` is a field's steps, a literal, or the name of an operator or function.

    The arguments of a field or a sequence are its moves through lists: fields, filters and `each` blocks.
    """

    form: Literal[
        "field", "literal", "operator", "call", "condition", "list", "object", "sequence", "filter", "each", "other"
    ]
    value: Any = None
    arguments: tuple[Node, ...] = ()


class Syntax(NamedTuple):
    tree: Node
    reads: dict[str | None, tuple[str, ...]]  # each field of the record, with the names read below it
    trails: dict[str, tuple[tuple[str, ...], ...]]  # those names, in chains
    params: frozenset[str]
    repeatable: bool  # equal records give equal results
    rounds: bool  # it holds one of INEXACT
    volatile: bool  # it reads the clock or chance
    expects_missing: bool  # it asks whether a value is there, as `??` does


@lru_cache(maxsize=4096)
def parse(text: str, param_names: tuple[str, ...] = (), params: str = "{}") -> Syntax:
    """Raises ValueError with the problem. The `params`, which are JSON, become literals."""
    try:
        tree = Engine(Formula("jsonata", text, params=params)).ast
        paths: list[Any] = []
        _gather(tree, True, paths)
    except JException as error:
        raise ValueError(f"{str(error).rstrip('.')}, at character {error.location}.") from None
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None
    except UnicodeError:
        raise ValueError("a \\u escape names half of a character.") from None
    except Exception as error:  # its tokenizer runs off the end of some texts, and lets a regex's error through
        raise ValueError(f"{getattr(error, 'msg', 'it cannot be read to its end')}.") from None
    nodes = descendants(tree)
    bound = {name for node in nodes for name in _binds(node)}
    as_params = [node for node in uncalled_variables(nodes) if node.value in param_names and node.value not in bound]
    for node in nodes:
        if not any(node is param for param in as_params):
            _check(node, bound, param_names)
    repeatable = not any(n.type == "variable" and n.value in _UNREPEATABLE for n in nodes)
    rounds = any(n.type in ("binary", "variable") and n.value in INEXACT for n in nodes)
    volatile = any(n.type == "variable" and n.value in _VOLATILE and n.value not in bound for n in nodes)
    shadows = bound & Jsonata.static_frame.bindings.keys()
    reduced, read = Node("other") if shadows else _reduce(tree, 0), frozenset(node.value for node in as_params)
    return Syntax(reduced, *_reads(paths), read, repeatable, rounds, volatile, any(map(_tests_presence, nodes)))


def _tests_presence(node: Any) -> bool:
    """The library parses `a ?? b` as `$exists(a) ? a : b`, and `a ?: b` as `a ? a : b`."""
    if node.type == "binary" and node.value in ("=", "!="):
        return any(side.type == "value" and side.value in (None, Utils.NULL_VALUE) for side in (node.lhs, node.rhs))
    if node.type == "condition":
        return bool(node.condition.type == "path")
    return bool(node.type == "variable" and node.value == "exists")


def _reads(paths: list[Any]) -> tuple[dict[str | None, tuple[str, ...]], dict[str, tuple[tuple[str, ...], ...]]]:
    reads: dict[str | None, tuple[str, ...]] = {}
    trails: dict[str, tuple[tuple[str, ...], ...]] = {}
    for steps, below in paths:
        root = steps[0].value if steps else None
        reads[root] = tuple(dict.fromkeys((*reads.get(root, ()), *below)))
        if root is not None:
            names = takewhile(lambda step: step.type == "name" and not step.focus, steps[1:])
            trails[root] = (*trails.get(root, ()), tuple(step.value for step in names))
    return reads, trails


def _binds(node: Any) -> list[str]:
    parameters = [argument.value for argument in node.arguments] if node.type == "lambda" else []
    assigned = node.lhs.value if node.type == "bind" else node.value if node.type == "index" else None
    return [name for name in (*parameters, assigned, node.focus, node.index) if isinstance(name, str)]


def _check(node: Any, bound: set[str], params: tuple[str, ...]) -> None:
    """Refuses a name that could only give nothing, or fail on every row."""
    variables = [*Jsonata.static_frame.bindings, *bound]
    callables = [*_OURS, *(f"${name}" for name in variables)]
    if node.type == "variable" and node.value not in ("", "$", NO_VALUE, *_OURS, *variables):
        hint = suggest(f"${node.value}", [*(f"${name}" for name in params if name != node.value), *callables])
        nearest = f" {hint}" if hint.startswith("Did") else ""
        advice = f"For a field, write {node.value} with no $. A param needs its default under `params`."
        raise ValueError(f'"${node.value}" is not defined.{nearest} ' + advice)
    if node.procedure and node.procedure.type == "path" and [step.type for step in node.procedure.steps] == ["name"]:
        name = node.procedure.steps[0].value
        raise ValueError(f'unknown function "{name}". {suggest(f"${name}", callables)}')
    if node.procedure and node.procedure.value in _OURS and node.arguments:
        raise ValueError(f"{node.procedure.value} takes no arguments.")


def _gather(node: Any, at_root: bool, reads: list[Any], piped: bool = False) -> None:
    """Notes the steps of each path from the record, and the names in it. `at_root`: the context is the record."""
    rooted: list[Any] = []  # the children whose context is this node's
    handled: list[Any] = []
    if node.type == "path":
        steps = node.steps
        if _is_record(steps[0], at_root) and _is_bare(steps[0]) and len(steps) > 1:
            handled, steps, at_root = steps[:1], steps[1:], True
        rooted = steps[:1]
        if at_root and steps[0].type == "name":
            below = [n.value for n in descendants(node) if n.type == "name" and n is not steps[0]]
            reads.append((steps, below))
    elif node.type != "transform":
        apart = [*(node.predicate or ()), *(node.stages or ()), node.group]
        rooted = [child for child in children(node) if not any(child is other for other in apart)]
    called = node.procedure.value if node.procedure else None
    implied = len(node.arguments or ()) + piped < _RECORD_READERS.get(called or "", 0)
    if (
        _is_record(node, at_root)
        or (at_root and (implied or node.type in ("wildcard", "descendant")))
        or node.type == "parent"
        or node.focus
        or called == "eval"
    ):
        reads.append(((), ()))
    for child in children(node):
        if not any(child is other for other in handled):
            is_piped = node.type == "apply" and child is node.rhs
            _gather(child, at_root and any(child is other for other in rooted), reads, is_piped)


def _is_record(node: Any, at_root: bool) -> bool:
    return bool(node.type == "variable" and (node.value == "$" or (node.value == "" and at_root)))


def _is_bare(node: Any, *, staged: bool = False) -> bool:
    extras = node.predicate or node.group or node.keep_array or node.keep_singleton_array or node.tuple
    return not extras and (staged or not node.stages)


def _reduce(node: Any, depth: int) -> Node:
    def each(*nodes: Any) -> tuple[Node, ...]:
        return tuple(_reduce(one, depth + 1) for one in nodes)

    if (picked := _picked_part(node)) is not None:
        return Node("call", "split[]", each(*node.arguments, picked))
    if not _is_bare(node) or depth > _DEEPEST:
        return Node("other")
    match node.type, node.value:
        case "number", float(value):  # which may have more digits than its double
            is_double = Decimal(getattr(value, "digits", repr(value))) == Decimal(repr(value))
            return Node("literal", float(value)) if is_double else Node("other")
        case "string" | "number" | "value" | "regex", value:
            return Node("literal", value)
        case "path", _:
            return _path(node, depth)
        case "variable", "" | "$":
            return Node("field", ())
        case "block", _ if len(node.expressions) == 1:
            return _reduce(node.expressions[0], depth + 1)
        case "binary", "&":
            left, right = each(node.lhs, node.rhs)
            return Node("operator", "&", (*(left.arguments if left[:2] == ("operator", "&") else (left,)), right))
        case "binary", symbol:
            return Node("operator", symbol, each(node.lhs, node.rhs))
        case "unary", "-":
            return Node("operator", "negate", each(node.expression))
        case "unary", "[":
            return Node("list", None, each(*node.expressions))
        case "unary", "{":
            return Node("object")
        case "condition", _:
            otherwise = each(node._else) if node._else else (Node("literal"),)
            return Node("condition", None, (*each(node.condition, node.then), *otherwise))
        case "function", _ if node.procedure.type == "variable" and _is_bare(node.procedure):
            return Node("call", node.procedure.value, each(*node.arguments))
        case "apply", _ if (
            node.rhs.type == "function" and _is_bare(node.rhs) and (call := each(node.rhs)[0]).form == "call"
        ):
            return Node("call", call.value, (*each(node.lhs), *call.arguments))
        case "apply", _ if node.rhs.type == "variable" and _is_bare(node.rhs):
            return Node("call", node.rhs.value, each(node.lhs))
    return Node("other")


def _picked_part(node: Any) -> Any:
    """The position in `$split(text, separator)[position]`."""
    is_split = node.type == "function" and node.procedure.value == "split" and len(node.arguments) == 2
    if is_split and len(node.predicate or ()) == 1 and not (node.group or node.keep_array):
        return node.predicate[0].expr if node.predicate[0].expr.type == "number" else None
    return None


def _path(node: Any, depth: int) -> Node:
    steps = node.steps[1:] if _is_record(node.steps[0], True) and _is_bare(node.steps[0]) else node.steps
    plain: list[str | int | None] = []  # None for a step that is neither a name nor a position
    moves: list[Node] = []
    for step in steps:
        is_block = step.type == "block" and step is not steps[0]
        if not (step.type == "name" or is_block) or not _is_bare(step, staged=True):
            return Node("other")
        if any(n.type == "variable" and n.value == "$" for n in descendants(step)):
            return Node("other")
        plain.append(None if is_block else step.value)
        moves.append(Node("each", None, (_reduce(step, depth + 1),)) if is_block else Node("field", (step.value,)))
        for stage in step.stages or ():
            test = _reduce(stage.expr, depth + 1) if stage.type == "filter" else Node("other")
            plain.append(int(test.value) if test.form == "literal" and stage.expr.type == "number" else None)
            moves.append(Node("filter", None, (test,)))
    return Node("sequence", None, tuple(moves)) if None in plain else Node("field", tuple(plain), tuple(moves))
