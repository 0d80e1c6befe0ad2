"""XML elements, where a plain value is wanted."""

from typing import Any

from rowgate.data import Column

TEXT_MEMBERS = ("_", "#text")
LEAF_MEMBERS = {"_attr", *TEXT_MEMBERS}


def element_texts(column: Column, *, deep: bool = False) -> Column:
    """The column with its text in place of each element that has attributes but no children.

    That goes for the elements of a list too and, if `deep`, for children at any depth.
    """
    nested = column.is_nested
    if not nested.any():
        return column
    texts = Column.from_python([_text(value, deep) for value in column.filter(nested).to_python()])
    return column.replace(nested, texts.spread(nested))


def _text(value: Any, deep: bool) -> Any:
    if isinstance(value, list):
        return [_text(one, deep) for one in value]
    if isinstance(value, dict) and value.keys() <= LEAF_MEMBERS:
        return next((value[name] for name in TEXT_MEMBERS if name in value), None)
    return {name: _text(one, deep) for name, one in value.items()} if deep and isinstance(value, dict) else value
