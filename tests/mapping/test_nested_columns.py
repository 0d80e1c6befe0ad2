"""A column that holds nested values as columns, or undecoded, answers as Python's own values do."""

import pickle
import random
from decimal import Decimal

import polars as pl
import pytest

from rowgate.data import Column, Kind, Rows
from rowgate.data.column import Nested
from rowgate.data.values import MISSING, decoder
from tests.files.spelling import NAMES, ODD_NAMES, nested_speller

CONSTANTS = [MISSING, None, "", "a", 1, True, 1e22, -0.0, Decimal("1.50"), b"x", [], [1], {"a": None}]


def seen(column):
    views = (column.kind, column.absent, column.empty, column.empty_lists, column.text_of(Kind.TEXT, Kind.NUMBER))
    return [view.to_list() for view in (*views, column.json)], column.type, len(column)


def as_text(column):
    """The same values, from what staging keeps of them."""
    return pickle.loads(pickle.dumps(column))


def decoded(column):
    return [decoder.decode(json or "null") for json in column.json]


def change(rng, column, earlier):
    """Some operation, as a function of the column and of another one."""
    height = len(column)
    mask = pl.Series([rng.random() < 0.7 for _ in range(height)], dtype=pl.Boolean)
    at = pl.Series(rng.choices([*range(height), None], k=8), dtype=pl.UInt32)
    rows = pl.Series(sorted(rng.choices(range(5), k=height)), dtype=pl.UInt32)
    others_at = pl.Series(rng.choices([*range(len(earlier)), None], k=height), dtype=pl.UInt32)
    constant = Column.constant(rng.choice(CONSTANTS), height)
    return rng.choice(
        [
            lambda one, _: one.filter(mask),
            lambda one, _: one.filter(mask).spread(mask),
            lambda one, _: one.take(at),
            lambda one, _: one.slice(1, 9),
            lambda one, _: one.replace(mask, constant),
            lambda one, _: constant.replace(mask, one),
            lambda one, other: one.replace(mask, other.take(others_at)),
            lambda one, _: one.gather_arrays(rows, 6),
            lambda one, _: Rows({"a": one, "b": constant}, height).whole,
        ]
    )


def check_parts(column, depth=2):
    values = decoded(as_text(column))
    objects = [value if isinstance(value, dict) else {} for value in values]
    assert column.names == list({name: None for one in objects for name in one})
    pairs = [(one, row) for row, value in enumerate(values) if isinstance(value, list) for one in value]
    assert column.elements[1].to_list() == [row for _, row in pairs]
    parts = [(column.elements[0], [one for one, _ in pairs])]
    parts += [(column.field(name), [one.get(name, MISSING) for one in objects]) for name in [*column.names, "none"]]
    for part, expected in parts:
        assert seen(part) == seen(Column.from_python(expected))
        if depth and part.is_nested.any():
            check_parts(part, depth - 1)


@pytest.mark.parametrize("seed", range(20))
def test_members_and_elements_through_any_operations(seed):
    rng = random.Random(seed)
    speller = nested_speller(rng, NAMES + ODD_NAMES)
    texts = [speller.value() for _ in range(rng.choice([1, 10, 80]))]
    column = first = Column.from_json(pl.Series(texts))
    expected = Column.from_python(list(map(decoder.decode, texts)), column.type)
    assert seen(column) == seen(expected)
    check_parts(column)
    for _ in range(4):
        operation = change(rng, column, first)
        column, expected = operation(column, first), as_text(operation(expected, as_text(first)))
        assert seen(column) == seen(expected)
        check_parts(column, depth=1)


def test_a_number_is_spelt_the_same_either_way():
    numbers = Column.of(Kind.NUMBER, pl.Series(["1e5", "2"]))
    check_parts(Rows({"v": numbers}, 2).whole)
    check_parts(numbers.gather_arrays(pl.Series([0, 0]), 1))


def test_no_json_is_written_to_reach_a_member(monkeypatch):
    lists = Column.from_json(pl.Series(['[{"n": 1.50}, 7]', '"none"', None, "[ ]"]))
    monkeypatch.setattr(Nested, "values", None)
    elements, rows = lists.elements
    objects = Rows({"m": elements.field("n")}, 2).whole
    rebuilt = lists.replace(lists.is_(Kind.ARRAY), elements.replace(elements.is_nested, objects).gather_arrays(rows, 4))
    assert rebuilt.slice(0, 2).elements[0].field("m").to_python() == [Decimal("1.50"), MISSING]
