import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate.data import types

from .reading import read, refusal


def parquet(row_group_size=None, **columns):
    pq.write_table(pa.table(columns), data := io.BytesIO(), row_group_size=row_group_size)
    return data.getvalue()


@pytest.mark.parametrize(
    ("value", "stored", "json", "declared"),
    [
        (" 007", pa.string(), '" 007"', types.TEXT),
        ("a", pa.dictionary(pa.int8(), pa.string()), '"a"', types.TEXT),
        (b"\xff", pa.binary(), '"/w=="', types.BYTES),
        (True, pa.bool_(), "true", types.BOOLEAN),
        (None, pa.null(), "null", types.UNKNOWN),
        (-3, pa.int8(), "-3", types.INTEGER),
        (2**64 - 1, pa.uint64(), "18446744073709551615", types.UNSIGNED),
        (1.1, pa.float32(), "1.1", types.FLOAT),
        (float("nan"), pa.float64(), "null", types.FLOAT),
        (Decimal("0.00000001"), pa.decimal128(12, 9), "0.000000010", types.decimal(12, 9)),
        (Decimal(10**45), pa.decimal256(50, 0), str(10**45), types.decimal(50, 0)),
        (date(2026, 7, 1), pa.date32(), '"2026-07-01"', types.DATE),
        (datetime(2026, 7, 1, 8), pa.timestamp("ns"), '"2026-07-01T08:00:00"', types.DATETIME),
        (
            datetime(2026, 7, 1, 8, 0, 0, 250000, UTC),
            pa.timestamp("ms", "Asia/Tokyo"),
            '"2026-07-01T08:00:00.250Z"',
            types.TIMESTAMP,
        ),
        (time(8, 30), pa.time64("us"), '"08:30:00"', types.TEXT),
        (timedelta(hours=30), pa.duration("s"), '"30:00:00"', types.TEXT),
        (UUID(int=1).bytes, pa.uuid(), f'"{UUID(int=1)}"', types.TEXT),
        (
            [{"d": date(2026, 7, 1)}, None],
            pa.list_(pa.struct({"d": pa.date32()})),
            '[{"d":"2026-07-01"},null]',
            types.JSON,
        ),
        ([("a", 1), ("b", None)], pa.map_(pa.string(), pa.int8()), '{"a":1,"b":null}', types.JSON),
        ([], pa.list_(pa.int8()), "[]", types.JSON),
    ],
)
def test_types(value, stored, json, declared):
    (chunk,) = read("a.parquet", parquet(v=pa.array([None, value], stored))).chunks
    column = chunk.table.columns["v"]
    assert (column.json.to_list(), column.type) == (["null", json], declared)
    (empty,) = read("a.parquet", parquet(v=pa.array([], stored))).chunks
    assert (len(empty.table), empty.table.columns["v"].type) == (0, declared)


def test_a_far_date_in_sparks_timestamps():
    table = pa.table({"v": [datetime(9999, 12, 31)]})
    pq.write_table(table, data := io.BytesIO(), use_deprecated_int96_timestamps=True, store_schema=False)
    assert read("a.parquet", data.getvalue()).rows == [{"v": "9999-12-31T00:00:00"}]


def test_categories_that_differ_between_row_groups():
    parts = [pa.array(words).dictionary_encode() for words in (["a", "b"], ["c", "a"])]
    assert [row["v"] for row in read("a.parquet", parquet(2, v=pa.chunked_array(parts))).rows] == list("abca")


def test_the_schema_is_matched_like_a_header():
    data = parquet(ID=[1], nmae=["a"])
    assert read("a.parquet", data, ["id"]).rows == [{"id": 1, "nmae": "a"}]
    assert 'no column "name". Did you mean "nmae"?' in refusal("a.parquet", data, ["name"])


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n", parquet(a=[1])[:-9], b"PAR1" + bytes(20) + parquet(a=[1])[24:]])
def test_damage_is_explained(data):
    assert "cut off or damaged" in refusal("a.parquet", data)


def test_long_repeated_text_comes_in_small_chunks():
    values = [None] * 5000 + ["x" * 10_000] * 2000
    result = read("a.parquet", parquet(a=values))
    assert result.rows == [{"a": value} for value in values]
    assert max(chunk.table.columns["a"].text.str.len_bytes().sum() for chunk in result.chunks) < 10_000_000


RECORD = pa.struct({"n": pa.int64(), "tags": pa.list_(pa.list_(pa.string()))})
TAGS = st.none() | st.lists(st.none() | st.lists(st.none() | st.text('a"é\n', max_size=3), max_size=2), max_size=2)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.none() | st.fixed_dictionaries({"n": st.integers(-(2**63), 2**63 - 1), "tags": TAGS}), max_size=7))
def test_reads_back_nested_values(values):
    data = parquet(row_group_size=3, v=pa.array(values, RECORD))
    assert read("a.parquet", data).rows == [{"v": value} for value in values]


@pytest.mark.parametrize(
    ("type", "stored"),
    [
        (pa.timestamp("us"), 2**63 - 1),
        (pa.timestamp("ms", "UTC"), -(2**62)),
        (pa.timestamp("ms"), 253402300800000),
        (pa.date32(), 2**31 - 1),
        (pa.time64("us"), 86_400_000_000),
        (pa.duration("s"), 2**62),
    ],
)
def test_a_time_out_of_range_rejects_its_row(type, stored):
    times = pa.array([0, stored, None], pa.int32() if type.bit_width == 32 else pa.int64()).view(type)
    nested = [
        pa.StructArray.from_arrays([times], ["at"]),
        pa.ListArray.from_arrays([0, 1, 3, 3], times),
        pa.MapArray.from_arrays([0, 1, 2, 3], ["a", "b", "c"], times),
    ]
    for column in (times, *nested):
        result = read("a.parquet", parquet(id=[1, 2, 3], at=column))
        assert [row["id"] for row in result.rows] == [1, 3]
        ((_, raw, message),) = result.unparsed
        assert str(stored) in raw and "The at holds a date or time that is out of range" in message
    assert len(read("a.parquet", parquet(id=[1, 2, 3], at=times), ["id"]).rows) == 3


def test_the_first_and_last_years_are_in_range():
    times = pa.array([-62135596800000, 253402300799000], pa.timestamp("ms"))
    assert read("a.parquet", parquet(at=times)).rows == [{"at": "0001-01-01T00:00:00"}, {"at": "9999-12-31T23:59:59"}]
