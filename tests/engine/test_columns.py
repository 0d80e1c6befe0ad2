"""A column means the same whether it holds native values or mixed ones."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate.data import MISSING, Column, Kind, Rows
from rowgate.data.times import instant, instants
from rowgate.data.values import decoder

decimals = st.decimals(allow_nan=False, allow_infinity=False, places=2)
scalars = st.none() | st.booleans() | st.integers() | decimals | st.text(max_size=5)
documents = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
)
quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@quick
@given(st.lists(documents | st.binary(max_size=3) | st.just(MISSING), max_size=6))
def test_values_come_back_and_look_the_same_alone_as_together(values):
    column = Column.from_python(values)
    assert repr(column.to_python()) == repr(values)
    for position, value in enumerate(values):
        alone = Column.from_python([value])
        for view in ("kind", "text", "json", "number", "absent", "empty"):
            assert getattr(alone, view)[0] == getattr(column, view)[position]
        assert [alone.is_(kind)[0] for kind in Kind] == [column.is_(kind)[position] for kind in Kind]


@quick
@given(st.lists(st.dictionaries(st.text(max_size=2), documents, max_size=3), max_size=4))
def test_records_come_back_as_json(records):
    assert [decoder.decode(line) for line in Rows.from_records(records).to_json()] == records


def test_a_column_of_times_agrees_with_python_across_clock_changes():
    zone = ZoneInfo("Europe/London")
    moments = [
        datetime(2025, month, day) + timedelta(minutes=30 * n) for month, day in ((3, 30), (10, 26)) for n in range(6)
    ]
    texts = [
        moment.isoformat(mark) + tail for moment in moments for mark in "T " for tail in ("", "Z", ".25", "+05:30")
    ]
    texts += ["2025-02-30", "0000-00-00 00:00:00", "2025-07-01", "2025-07-01T23:59:60", "soon"]
    for late in (True, False):
        assert instants(pl.Series(texts), zone, late=late).to_list() == [
            instant(text, zone, late=late) for text in texts
        ]
