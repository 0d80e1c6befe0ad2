import random
from decimal import Decimal

import pytest
from jsonpath_ng.ext import parse

from rowgate.config import Place
from rowgate.data import MISSING, Column, Reading, Rows, types
from rowgate.errors import ConfigError, RowgateError
from rowgate.mapping import Path

PLACE = Place("config.yaml", {(): 7})
STEPS = [".a", ".b", "['a']", '["b"]', "[0]", "[1]", "[-1]", "[*]", "[?(@.a == 'x')]", "[?@.b==true]"]


def find(text, records, *, xml=False):
    return Path(text, PLACE)(Rows.from_records(records), Reading(xml=xml)).to_python()


def any_value(chance, depth):
    kind = chance.randrange(5 if depth else 1)
    if kind == 0:
        return chance.choice(["x", "x", "", 1, 0, True, False, None, Decimal("1.10"), 2**70])
    if kind < 3:
        return [any_value(chance, depth - 1) for _ in range(chance.randrange(4))]
    return {name: any_value(chance, depth - 1) for name in "ab" if chance.random() < 0.8}


@pytest.mark.parametrize("seed", range(3))
def test_compiled_paths_match_jsonpath_ng(seed):
    chance = random.Random(seed)
    for _ in range(50):
        text = "$" + "".join(chance.choices(STEPS, k=chance.randrange(5)))
        path, tree = Path(text, PLACE), parse(text)
        assert not path.row_by_row
        records = [{"a": any_value(chance, 4), "b": any_value(chance, 2)} for _ in range(24)]
        matches = [[match.value for match in tree.find(record)] for record in records]
        lists = "*" in text and "?" not in text
        wanted = [MISSING if not found else found if lists or len(found) > 1 else found[0] for found in matches]
        for size, make in ((1, Rows.from_records), (24, Rows.from_records), (5, Column.from_python)):
            batches = (make(records[start : start + size]) for start in range(0, 24, size))
            assert repr([value for batch in batches for value in path(batch, Reading()).to_python()]) == repr(wanted), (
                text
            )


@pytest.mark.parametrize("name", ["prénom", "where", "wherenot", "true", "नाम", "名前", "2024", "a-b", "@id"])
def test_any_word_may_follow_a_dot(name):
    assert find(f"$.{name}", [{name: 1}]) == [1]
    assert find(f"$.list[?(@.{name} > 1.5)].{name}", [{"list": [{name: 1}, {name: 2}]}]) == [2]


@pytest.mark.parametrize("name", ["first name", "a.b", "it's", "back\\slash", "*", "", "line\nbreak"])
def test_a_literal_name(name):
    path = Path.of_field(name, PLACE)
    assert path(Rows.from_records([{name: 1, "other": 2}]), Reading()).to_python() == [1]
    assert [use.name for use in path.uses] == [name]


def test_a_plain_path_passes_its_column_on():
    column = Column.from_python([Decimal("1.10")], types.decimal(5, 2))
    assert Path("$.price", PLACE)(Rows({"price": column}, 1), Reading()) is column


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("$.lines[?(@.price > 2)].price", Decimal("12345678901234567.10")),
        ("$.lines[?(@.sku =~ '^[ab]')].sku", ["a", "b"]),
        ("$.lines[?(@.sku == $.pick)].price", Decimal("1.50")),
        ("$..sku", ["a", "b"]),
        ("$.lines[:1].sku", ["a"]),
        ("$.lines.`len`", 2),
        ("$.lines[0].*", ["a", Decimal("1.50")]),
        ("$.pick | nothing", "a"),
        ("$.lines[?(@.sku == 'z' || @.price < 0)]", MISSING),
    ],
)
def test_other_paths_go_to_the_library_and_keep_digits(text, wanted):
    lines = [{"sku": "a", "price": Decimal("1.50")}, {"sku": "b", "price": Decimal("12345678901234567.10")}]
    assert Path(text, PLACE).row_by_row
    assert repr(find(text, [{"lines": lines, "pick": "a"}])) == repr([wanted])


@pytest.mark.parametrize(
    ("text", "once", "twice"),
    [
        ("$.line[0].sku", "a", "a"),
        ("$.line[1].sku", MISSING, "b"),
        ("$.line[*].sku", ["a"], ["a", "b"]),
        ("$.line[?(@.sku == 'a')].sku", "a", "a"),
        ("$.line[?(@.sku != 'b')].sku", "a", "a"),
        ("$.line[0:5].sku", ["a"], ["a", "b"]),
        ("$.line[*].*", ["a"], ["a", "b"]),
        ("$..line[0].sku", "a", "a"),
    ],
)
def test_an_xml_element_that_appears_once_is_a_list_of_one(text, once, twice):
    records = [{"line": {"sku": "a"}}, {"line": [{"sku": "a"}, {"sku": "b"}]}, {"line": None}]
    assert find(text, records, xml=True) == [once, twice, MISSING]


@pytest.mark.parametrize(
    ("text", "uses"),
    [
        ("name", [("name", ())]),
        ("$", [(None, ())]),
        ("$.a[0].b['c d']", [("a", ("b", "c d"))]),
        ("$.a[?(@.k == 'x')].b", [("a", ("b", "k"))]),
        ("$.a[?(@.k > $.least)]", [("a", ("k",)), ("least", ("k",))]),
        ("$['a','b']", [("a", ()), ("b", ())]),
        ("$..k", [(None, ("k",))]),
        ("$.a.`parent`.b", [("a", ("b",)), (None, ("b",))]),
    ],
)
def test_a_path_tells_what_it_reads(text, uses):
    assert [(use.name, use.members) for use in Path(text, PLACE).uses] == uses


@pytest.mark.parametrize(
    "text", ["", "$.", "$.first name", "$['open", "$.a[?(@.b =~ '(')]", "$.a & $.b", "$.a.`sub(x)`"]
)
def test_a_bad_path_is_a_config_error(text):
    with pytest.raises(ConfigError, match=r"^config.yaml:7: .* is not a JSONPath: .*Write a path such as"):
        Path(text, PLACE)


def test_a_path_that_fails_on_a_row_says_so_without_the_value():
    with pytest.raises(RowgateError, match=r"^config.yaml:7: the path \$.a.`parent`.`parent` failed on a row"):
        find("$.a.`parent`.`parent`", [{"a": 1}])
