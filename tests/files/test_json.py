import io
import json
import os
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate.errors import RowgateError
from rowgate.files import JsonInput

from .reading import read, refusal

TWO = [{"id": 1}, {"id": 2}]


def test_values_keep_their_kind_and_digits():
    result = read("a.json", '[{"v": 3}, {"v": "3"}, {"v": 1.50}, {"v": 18446744073709551616}, {"v": null}, {}]')
    assert result.rows == [{"v": 3}, {"v": "3"}, {"v": Decimal("1.50")}, {"v": 2**64}, {"v": None}, {}]
    assert str(result.rows[2]["v"]) == "1.50"


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "text", ['\ufeff{"id":1}\r\n\r\n{"id":2}', '[\n{"id":1},\n{"id":2}\n]', '{\n "id":1\n}\n{\n "id":2\n}']
)
def test_either_extension_reads_either_layout(name, text):
    assert read(name, text).rows == TWO


@pytest.mark.parametrize("step", [None, 1])
@pytest.mark.parametrize("root", ["$.a.prénom", "$.a['prénom'][*]", "a.prénom", "$.a.*", "$.a.prénom[?(@.id > 0)]"])
def test_root(root, step):
    text = '{"x": [{"a": "]"}, 1], "a": {"prénom": [{"id": 1}, {"id": 2}]}, "y": {"z": -1.5}}'
    assert read("a.json", text, root=root, step=step).rows == TWO


def test_root_applies_to_each_page():
    assert read("a.jsonl", '{"d": [{"id": 1}]}\n{"d": []}\n{"d": [{"id": 2}]}\n', root="$.d").rows == TWO
    assert read("a.json", '[{"d": [{"id": 1}]}, {"d": [{"id": 2}]}]', root="$[*].d[*]").rows == TWO


def test_a_root_that_matches_nothing_is_an_error():
    assert 'Did you mean "items"?' in refusal("a.json", '{"items": []}', root="$.item")
    assert "matches nothing" in refusal("a.json", '{"items": [{"a": 1}]}', root="$.items[*].b")
    assert "not a JSONPath" in refusal("a.json", "{}", root="$.items[")
    assert read("a.json", '{"items": []}', root="$.items").rows == []


def test_a_wrapper_names_root():
    assert "`root: $.data.items`" in refusal("a.json", '{"id": 9, "data": {"items": [{"id": 1, "n": 2}]}}', ["id", "n"])
    assert read("a.json", '{"id": 9, "items": [{"id": 1}]}', ["id"]).rows == [{"id": 9, "items": [{"id": 1}]}]


@pytest.mark.parametrize("step", [None, 1])
@pytest.mark.parametrize(
    ("text", "start"),
    [
        ('[{"a": 1},\n{"a": 2}', "a.json:2: the JSON is cut off"),
        ('[{"a": 1},\n{"a": "secret', "a.json:2: the JSON is cut off"),
        ('[{"a": 1}\n{"a": 2}]', "a.json:2: not valid JSON"),
        ('[{"a": 1},\n]', "a.json:2: not valid JSON"),
        ('[{"a":\nsecret}]', "a.json:2: not valid JSON"),
        ('[{"a": 1}]\nsecret', "a.json:2: not valid JSON"),
        ('[{"a": 1e99999999999999999999}]', "a.json:1: not valid JSON: a number is out of range"),
        ('[{"a":\nNaN}]', "a.json:2: not valid JSON: JSON has no NaN"),
        (" ", "a.json: the file is empty"),
    ],
)
def test_damage_fails_at_its_line(text, start, step):
    message = refusal("a.json", text, step=step)
    assert message.startswith(start) and "secret" not in message


def test_an_element_that_is_no_object_is_rejected():
    result = read("a.json", '[{"id": 1},\n7,\nnull,\n{"id": 2}]')
    assert result.rows == TWO
    assert [found[:2] for found in result.unparsed] == [(2, "7"), (3, "null")]


@pytest.mark.parametrize("broken", [['{"id": '], ['{"a":1}{"a":2}'], ['{"a":"}', '{"}'], ['{"a":', "1}"], ["[1]"]])
def test_a_broken_line_spoils_no_other(broken):
    result = read("a.ndjson", "\n".join(['{"id": 1}', *broken, '{"id": 2}']))
    assert result.rows == TWO
    assert [found[:2] for found in result.unparsed] == list(enumerate(broken, 2))


@pytest.mark.parametrize(
    ("text", "shape"),
    [("[]", "array"), ('{\n"a": 1\n}', "object"), ("{}\n{}", "lines"), ("{}{}", "lines"), ("", "empty")],
)
def test_pipe_input_tells_its_shape(text, shape):
    source = JsonInput(io.BytesIO(text.encode()), "stdin")
    list(source)
    assert source.shape == shape


def test_a_broken_line_in_pipe_input_is_an_error():
    with pytest.raises(RowgateError, match="stdin:2"):
        list(JsonInput(io.BytesIO(b'{"a": 1}\n{"a": }\n'), "stdin"))


def test_a_slow_pipe_gives_what_has_arrived():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as stream, os.fdopen(writer, "wb", buffering=0) as upstream:
        chunks = iter(JsonInput(stream, "stdin"))
        upstream.write(b'[{"id": 1},{"id"')
        assert next(chunks).table.to_python() == [{"id": 1}]
        upstream.write(b": 2}")
        assert next(chunks).table.to_python() == [{"id": 2}]


TEXT = st.text('a{}[]",\\\n é😀', max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    records=st.lists(st.dictionaries(st.sampled_from("abc") | TEXT, VALUES, max_size=3), min_size=1, max_size=8),
    indent=st.sampled_from([None, 0, 2]),
    layout=st.sampled_from(["array", "wrapped", "joined", "lines"]),
    step=st.none() | st.integers(1, 90),
)
def test_reads_back_what_the_json_module_wrote(records, indent, layout, step):
    texts = [json.dumps(one, indent=None if layout == "lines" else indent, ensure_ascii=not indent) for one in records]
    text = "\n".join(texts) if layout in ("joined", "lines") else "[" + ",\n".join(texts) + "]"
    text, root = (f'{{"r": {text}, "after": {{}}}}', "$.r") if layout == "wrapped" else (text, None)
    result = read("a.jsonl" if layout == "lines" else "a.json", text, step=step, root=root)
    assert result.rows == records
    assert result.lines == [1 + sum(one.count("\n") + 1 for one in texts[:n]) for n in range(len(texts))]


@pytest.mark.parametrize("batch_rows", ["1", "100"])
def test_fields_stand_in_the_order_that_the_file_first_gave_them(monkeypatch, batch_rows):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    rows = read("in.ndjson", '{"b": 1, "a": 2}\n{"c": 3, "a": 4, "b": 5}\n').rows
    assert ["".join(row) for row in rows] == ["ba", "bac"]
