"""The declared type of an expression, from its form and the declared types of its fields."""

from __future__ import annotations

from rowgate.data import Rows, Type, types
from rowgate.data.nested import Record
from rowgate.mapping.declared import literal_type
from rowgate.mapping.syntax import Node

_RESULTS = {
    types.TEXT: """& string substring substringBefore substringAfter lowercase uppercase trim pad replace join type
        formatNumber formatBase formatInteger base64encode base64decode encodeUrl encodeUrlComponent decodeUrl
        decodeUrlComponent split[] fromMillis now uuid()""",
    types.NUMBER: "+ - * / % negate sum max min average number floor ceil round abs sqrt power random parseInteger",
    types.INTEGER: "count length toMillis millis time()",
    types.BOOLEAN: "= != < <= > >= and or in boolean not exists contains",
    types.TIMESTAMP: "utc() now()",
    types.JSON: "merge sift",
}
_RESULT_OF = {name: type for type, names in _RESULTS.items() for name in names.split()}


def is_test(node: Node) -> bool:
    return node.form in ("operator", "call") and _RESULT_OF.get(node.value) == types.BOOLEAN


def result_type(node: Node, record: Record) -> Type:
    if node.form == "field" and len(node.value) == 1 and isinstance(record, Rows):
        column = record.columns.get(node.value[0])
        return types.UNKNOWN if column is None else types.TEXT if column.type == types.BYTES else column.type
    if node.form == "literal" and isinstance(node.value, str | int | float):
        return literal_type(node.value)
    if node.form == "condition":
        branches = [result_type(branch, record) for branch in node.arguments[1:] if branch != Node("literal")]
        return types.common(branches[0], branches[-1]) if branches else types.UNKNOWN
    if node.form == "object":
        return types.JSON
    return _RESULT_OF.get(node.value, types.UNKNOWN) if node.form in ("operator", "call") else types.UNKNOWN
