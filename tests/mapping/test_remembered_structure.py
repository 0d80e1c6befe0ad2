"""A column that remembers what its JSON was made from answers as one that decodes it."""

from decimal import Decimal

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate.data import Column, Kind, Rows
from rowgate.data.values import MISSING

VALUES = st.sampled_from([MISSING, None, "", "a", 1, True, 1e22, -0.0, Decimal("1.50"), b"x", [], [1], {"k": None}])


def seen(column):
    return column.json.to_list(), column.kind.to_list(), column.type


def decoded(column):
    return Column(column.values, column.kinds, column.type)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(VALUES, st.integers(0, 3)), max_size=6), st.lists(st.booleans(), min_size=4, max_size=4), VALUES
)
def test_members_and_elements(items, flags, other):
    values, mask = Column.from_python([value for value, _ in items]), pl.Series(flags)
    rows = pl.Series(sorted(row for _, row in items), dtype=pl.UInt32)
    objects, others = Rows({"v": values}, len(items)).whole, Column.constant(other, 4)
    for one in (objects, objects.filter(rows > 1)):
        assert seen(one.field("v")) == seen(decoded(one).field("v"))
    for arrays in (values.gather_arrays(rows, 4), objects.gather_arrays(rows, 4)):
        for one in (arrays, arrays.filter(mask), arrays.replace(mask, others), others.replace(mask, arrays)):
            (elements, owners), (expected, expected_owners) = one.elements, decoded(one).elements
            assert (seen(elements), owners.to_list()) == (seen(expected), expected_owners.to_list())
            assert seen(elements.field("v")) == seen(expected.field("v"))


def test_a_number_is_spelt_the_same_either_way():
    objects = Rows({"v": Column.of(Kind.NUMBER, pl.Series(["1e5", "2"]))}, 2).whole
    assert seen(objects.field("v")) == seen(decoded(objects).field("v"))
