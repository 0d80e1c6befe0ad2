"""A path gives the same from XML whether or not an element repeats or has attributes."""

import json

import pytest

ORDERS = """<r>
<o><price>5</price><line><sku>A</sku><qty>2</qty></line></o>
<o><price cur="EUR">6</price><line><sku>B</sku><qty>1</qty></line><line><sku n="1">C</sku><qty u="kg">2</qty></line></o>
<o><price cur="EUR"/><line/></o>
</r>"""


def mapped(project, field, document=ORDERS):
    project.config(json.dumps({"format": "xml", "mapping": {"v": field}}))
    done = project.cli("map", stdin=document)
    assert done.exit == 0, done.stderr
    return [record.get("v") for record in json.loads(done.stdout)]


@pytest.mark.parametrize("batch_rows", ["1", "100"])
@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("$.price._", ["5", "6", None]),
        ("$.price['#text']", ["5", "6", None]),
        ("$.price._attr.cur", [None, "EUR", "EUR"]),
        ("$.line.sku._", ["A", "B, C", None]),
        ("$.line.sku[0]._", ["A", "B", None]),
        ("$.line[*].sku._", ["A", "B, C", None]),
        ("$.line[?(@.qty == '2')].sku._", ["A", "C", None]),
        ({"path": "$.line.qty._", "type": "array"}, [["2"], ["1", "2"], None]),
        ({"text": "$.price._ each"}, ["5 each", "6 each", " each"]),
    ],
)
def test_one_shape(project, monkeypatch, batch_rows, field, values):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    assert mapped(project, field) == values


def test_a_nested_mapping_reads_the_text_of_an_element_without_attributes(project):
    field = {"path": "$.price", "mapping": {"amount": "$._", "in": "$._attr.cur"}}
    assert mapped(project, field) == [{"amount": "5"}, {"amount": "6", "in": "EUR"}, {"in": "EUR"}]


def test_repeats_at_two_levels_give_one_list(project):
    document = "<r><o><a><b>1</b><b>2</b></a><a/><a><b>3</b></a></o></r>"
    for path in ("$.a.b", "$.a[*].b"):
        assert mapped(project, {"path": path, "type": "array"}, document) == [["1", "2", "3"]]
