"""Records that are read straight into columns, against the decoder that this stands in for."""

import random

import pytest

from rowgate.errors import RowgateError
from rowgate.files import json_columns, records
from tests.files.reading import read, refusal
from tests.files.spelling import NAMES, ODD_NAMES, nested_speller

FORMS = {
    "lines": ("in.ndjson", "", "\n", "\n"),
    "documents": ("in.json", "", "\n", ""),
    "array": ("in.json", "[", ",\n", "]"),
    "indented": ("in.json", "[\n  ", ",\n  ", "\n]"),
    "one line": ("in.json", "[", ",", "]"),
}
ODD = ["01", "1.", '"a\tb"', "nul", '"a"b"', r'"\ud800"', '1,"late":2', "1}\n{", "[{}\n{}]", "1} {", "1},7,{"]
ODD += ["[1e9999999999999999999999]", f"[{'9' * 5000}]", *("[" * depth + "]" * depth for depth in (99, 100, 100_000))]


@pytest.fixture
def tables(monkeypatch):
    """What each attempt to read a block as columns gave."""
    found = []

    def read_columns(*arguments):
        found.append(json_columns.read_columns(*arguments))
        return found[-1]

    monkeypatch.setattr(json_columns, "_LEAST_BYTES", 0)
    monkeypatch.setattr(records, "read_columns", read_columns)
    return found


def outcome(form, objects, step):
    name, start, between, end = FORMS[form]
    try:
        result = read(name, start + between.join(objects) + end, step=step)
    except RowgateError as error:
        return str(error)
    return [row for chunk in result.chunks for row in chunk.table.to_json()], result.lines, result.unparsed


def both_ways(form, objects, step, monkeypatch):
    as_columns = outcome(form, objects, step)
    monkeypatch.setattr(records, "read_columns", lambda *_: None)
    return as_columns, outcome(form, objects, step)


@pytest.mark.parametrize("seed", range(30))
def test_records_are_read_as_the_decoder_reads_them(seed, tables, monkeypatch):
    rng = random.Random(seed)
    speller = nested_speller(rng, NAMES + ODD_NAMES * (seed > 24))
    objects = [speller.object() for _ in range(100)]
    found, expected = both_ways(list(FORMS)[seed % 5], objects, len("".join(objects)) // 4, monkeypatch)
    assert found == expected
    assert seed > 24 or any(table is not None for table in tables)


@pytest.mark.parametrize("form", ["lines", "array"])
@pytest.mark.parametrize("odd", ODD, ids=lambda odd: odd[:12])
def test_one_odd_value_is_read_or_refused_like_any_other(odd, form, tables, monkeypatch):
    objects = [f'{{"id":{n},"tags":{odd if n == 60 else "[1.5]"}}}' for n in range(100)]
    found, expected = both_ways(form, objects, 600, monkeypatch)
    assert found == expected


def test_lines_are_counted_through_records_of_several_lines(tables):
    text = "[\n" + ' {\n  "a": [\n   1]\n },\n' * 100 + " nonsense]"
    assert "in.json:402: not valid JSON" in refusal("in.json", text, step=500)
    assert any(tables)


def test_sparse_records_take_no_room_for_every_name():
    assert json_columns.read_columns(b"{}\n" * 30_000, b"", {str(n): False for n in range(500)}) is None
