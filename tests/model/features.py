"""The features of one pipeline under test, and a draw of pipelines in which every two features meet."""

import random
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

CHOICES = {
    "target": ("sqlite", "mysql", "postgres"),
    "key": ("integer", "text", "composite"),
    "cursor": (None, "time", "integer"),
    "start": (False, True),
    "version": (False, True),
    "mode": ("upsert", "history", "replace"),
    "deletes": (None, "follow", "mark"),
    "children": (False, True),
    "related": (None, "parent", "self"),
    "python_step": (False, True),
}
# Some code runs only where three or more features meet. Each draw has a pipeline with each of these.
_FOLLOWS = {"mode": "upsert", "deletes": "follow", "python_step": False}
ALWAYS = {
    "dense keys": _FOLLOWS | {"key": "integer", "cursor": None},
    "cursor": _FOLLOWS | {"cursor": "time", "version": False},
    "parents": _FOLLOWS | {"cursor": "integer", "start": False, "related": "parent"},
    "python step": _FOLLOWS | {"cursor": "time", "related": "self", "python_step": True},
    "versions": _FOLLOWS | {"cursor": "integer", "mode": "history", "version": True},
}


class Features(NamedTuple):
    target: str = "sqlite"
    key: str = "integer"
    cursor: str | None = None
    start: bool = False
    version: bool = False
    mode: str = "upsert"
    deletes: str | None = None
    children: bool = False
    related: str | None = None  # whether `item` refers to the table `owner`, or to itself
    python_step: bool = False

    @property
    def is_allowed(self):
        if self.mode == "replace" and (self.cursor or self.version or self.deletes):
            return False
        if self.mode == "history" and (self.children or self.deletes == "mark"):
            return False
        return bool(self.cursor) or not self.start

    @property
    def tables(self):
        """Parents come first."""
        return ("owner", "item") if self.related == "parent" else ("item",)

    @property
    def parent(self):
        """The table that the rows of `item` refer to."""
        return {"parent": "owner", "self": "item", None: None}[self.related]

    def has(self, **values):
        return all(getattr(self, name) == value for name, value in values.items())

    def pairs(self):
        return set(combinations(self._asdict().items(), 2))

    def __str__(self):
        stated = {name: value for name, value in self._asdict().items() if value}
        return "-".join(name if value is True else f"{name}_{value}" for name, value in stated.items())


@cache
def draw(seed):
    """Pipelines among which every allowed pair of feature values occurs."""
    allowed = [one for one in map(Features._make, product(*CHOICES.values())) if one.is_allowed]
    random.Random(seed).shuffle(allowed)
    pairs = {one: one.pairs() for one in allowed}
    unmet, drawn = set().union(*pairs.values()), []
    required = list(ALWAYS.values())
    while required or unmet:
        values = required.pop(0) if required else {}
        drawn.append(max((one for one in allowed if one.has(**values)), key=lambda one: len(pairs[one] & unmet)))
        unmet -= pairs[drawn[-1]]
    return drawn
