from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from .reading import read, refusal

TWO = [{"id": "01"}, {"id": "2"}]
SHOP = "<shop><about><item>no</item></about><items><item><id>01</id></item>\n<item><id>2</id></item></items></shop>"


def test_an_element_as_a_record():
    text = """<r xmlns:x="urn:x"><o n=" 1 "><x:a> A &amp; B </x:a><b/><c unit="kg">2</c><d>1</d><d><![CDATA[<]]></d>
    <e xsi:nil="true"/></o></r>"""
    assert read("a.xml", text).rows == [
        {
            "_attr": {"n": "1"},
            "x:a": "A & B",
            "b": None,
            "c": {"_attr": {"unit": "kg"}, "_": "2"},
            "d": ["1", "<"],
            "e": None,
        }
    ]


@pytest.mark.parametrize("step", [None, 1])
@pytest.mark.parametrize(
    "root", ["$.shop.items.item", "$.shop.items.item[*]", "$.shop.items.*", "$.shop.items.item[0:2]", "$..items.item"]
)
def test_root(root, step):
    assert read("a.xml", SHOP, root=root, step=step).rows == TWO


def test_records_have_their_lines():
    assert read("a.xml", SHOP, root="$.shop.items.item").lines == [1, 2]


def test_the_whole_document_as_one_record():
    assert read("a.xml", "<a><b>1</b></a>", root="$").rows == [{"a": {"b": "1"}}]


def test_unclear_records_name_root():
    assert "$.shop.about or $.shop.items" in refusal("a.xml", SHOP)
    assert "`root: $.a.b.c`" in refusal("a.xml", "<a><b><c><id>1</id></c></b></a>", ["id"])


def test_a_root_that_matches_nothing_is_an_error():
    assert 'Did you mean "item"?' in refusal("a.xml", SHOP, root="$.shop.items.itme")
    assert read("a.xml", "<shop><about/><items/></shop>", root="$.shop.items.item").rows == []


@pytest.mark.parametrize("encoding", ["iso-8859-1", "utf-16"])
def test_a_declared_encoding_is_followed(encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?><a><b><n>é</n></b></a>'
    assert read("a.xml", text.encode(encoding)).rows == [{"n": "é"}]


@pytest.mark.parametrize("declaration", ["", '<?xml version="1.0" encoding="shift_jis"?>'])
def test_another_encoding_must_be_stated(declaration):
    data = f"{declaration}<a><b><n>日</n></b></a>".encode("shift_jis")
    assert "`encoding`" in refusal("a.xml", data)
    assert read("a.xml", data, encoding="shift_jis").rows == [{"n": "日"}]


def test_damage_fails_at_its_line():
    assert refusal("a.xml", "<a>\n<b></c></a>").startswith("a.xml:2: not valid XML: mismatched tag")
    assert "cut off" in refusal("a.xml", "<a><b>1</b>")


@pytest.mark.parametrize(
    "text",
    [
        '<!DOCTYPE a [<!ENTITY e "x">]><a><b>&e;</b></a>',
        '<!DOCTYPE a SYSTEM "a.dtd"><a><b>&e;</b></a>',
        '<!DOCTYPE a SYSTEM "a.dtd"><a><b c="&e;"/></a>',
    ],
)
def test_entities_are_refused(text):
    assert "entities are not expanded" in refusal("a.xml", text)


TEXT = st.text("a<>&\"' é日\n", min_size=1, max_size=5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(TEXT, st.dictionaries(st.sampled_from("pqé"), TEXT)), max_size=5), st.integers(1, 60))
def test_reads_back_what_element_tree_wrote(records, step):
    document = ElementTree.Element("rows")
    for attribute, fields in records:
        row = ElementTree.SubElement(document, "row", k=attribute)
        for name, text in fields.items():
            ElementTree.SubElement(row, name).text = text
    result = read("a.xml", ElementTree.tostring(document, "utf-8"), step=step, trim=False)
    assert result.rows == [{"_attr": {"k": attribute}, **fields} for attribute, fields in records]
