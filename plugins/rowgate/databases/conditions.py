"""Which stored rows the engine means. A target turns each condition into SQL."""

from collections.abc import Mapping
from typing import NamedTuple

from rowgate.data import Column
from rowgate.databases.schema import StoredColumn


class Matching(NamedTuple):
    """The rows that the database takes to equal one of these rows of values. Null equals null."""

    values: Mapping[StoredColumn, Column]


class Between(NamedTuple):
    """The rows with `low <= column <= high`. One bound may be None."""

    column: str
    low: int | None
    high: int | None


class IsNull(NamedTuple):
    column: str


class IsNotNull(NamedTuple):
    column: str


Condition = Matching | Between | IsNull | IsNotNull
