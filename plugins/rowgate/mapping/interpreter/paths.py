"""A JSONPath as a function of one record. jsonpath-ng is slow to import, so that waits for the first path."""

import warnings
from collections.abc import Callable
from typing import Any

from rowgate.mapping.interpreter.exact import decode
from rowgate.mapping.interpreter.messages import Formula


def parse_path(text: str) -> Any:
    from jsonpath_ng.ext.parser import parse

    with warnings.catch_warnings(action="ignore"):  # about spellings that it still reads
        return parse(text)


def path_evaluator(formula: Formula) -> Callable[[str], Any]:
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
    return lambda row: [match.value for match in tree.find(decode(row))]


def path_nodes(tree: Any) -> list[Any]:
    from jsonpath_ng import JSONPath

    found = [tree]
    for value in found:
        if isinstance(value, JSONPath | list | tuple):
            found.extend(vars(value).values() if isinstance(value, JSONPath) else value)
    return [value for value in found if isinstance(value, JSONPath)]
