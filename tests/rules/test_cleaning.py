"""Values as people write them: amounts, markers for no value, XML elements, and transformers before the rules."""

import random
from decimal import Decimal

import pytest
from babel.numbers import format_currency, format_percent

from rowgate.data import MISSING, Reading

CELLS = Reading(numbers="cell")


@pytest.fixture
def read(validate):
    def run(field, values, reading=CELLS, **options):
        rows, errors = validate({"v": field}, [{"v": value} for value in values], reading, **options)
        passed = iter(rows)
        return [errors[n]["v"] if n in errors else next(passed).get("v", MISSING) for n in range(len(values))]

    return run


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("€1,201.50", "1201.50"),
        ("8,50 EUR", "8.50"),
        ("-€5", "-5"),
        ("€ -5", "-5"),
        ("(€5.10)", "-5.10"),
        ("€ (5)", "-5"),
        ("(5) €", "-5"),
        ("1.200,50- EUR", "-1200.50"),
        ("5 €-", "-5"),
        ("€.50", "0.50"),
        ("Rs.500", None),
        ("5.-", None),
        ("-5-", None),
        ("(5", None),
        ("$5", None),
        ("€1,201", None),
    ],
)
def test_money(read, text, meant):
    (value,) = read("money:€,EUR,Rs", [text])
    assert value == Decimal(meant) if meant else isinstance(value, list)


@pytest.mark.parametrize("locale", ["en", "de", "fr", "nl", "sv"])
def test_amounts_and_shares_as_a_locale_writes_them(read, locale):
    chance, reading = random.Random(locale), Reading(numbers="." if locale == "en" else ",")
    meant = [Decimal(chance.randint(-(10**n), 10**n)).scaleb(-2) for n in range(1, 20) for _ in range(5)]
    for style in ("standard", "accounting"):
        cells = [format_currency(one, "EUR", locale=locale, format_type=style) for one in meant]
        assert read("money:€", cells, reading) == meant
    shares = [one.scaleb(-2) for one in meant]
    cells = [format_percent(one, locale=locale, decimal_quantization=False) for one in shares]
    assert read("percent", cells, reading) == shares


def test_sizes_compare_the_amount_and_the_fraction(read):
    assert read("money|min:0", ["5", "(5)"]) == [5, ["The v must be at least 0."]]
    assert read("percent|max:1", ["100%", Decimal("0.5"), "101%"])[:2] == [1, Decimal("0.5")]
    assert read("money:$|integer", ["$1,200.00", "$1.50"], Reading()) == [1200, ["The v must be an integer."]]


def test_a_cell_may_write_an_integer_with_a_point(read):
    assert repr(read("integer", ["7.0", "-0.0", "0.00", "12,0", "9" * 20 + ".0"])) == repr([7, 0, 0, 12, 10**20 - 1])
    assert all(isinstance(one, list) for one in read("integer", ["7.5", "07.0", "7."]))
    assert "`decimal" in read("integer", ["7.000"])[0][0]
    assert [read("integer", ["7.000"], Reading(numbers=mark)) for mark in ".,"] == [[7], [7000]]


def test_nulls_apply_to_one_field_before_its_rules(validate, read):
    rules = {"land": "required", "score": {"rule": "integer", "nulls": ["NA", "-999"]}}
    rows = [{"land": "NA", "score": score} for score in ("NA", " NA", -999, "5")]
    assert validate(rules, rows).rows == [{"land": "NA", "score": score} for score in (None, None, None, 5)]
    assert read({"rule": "required", "nulls": "-"}, ["-"]) == [["The v field is required."]]


def test_a_rule_for_a_plain_value_takes_an_elements_text(read):
    xml, priced = Reading(numbers="cell", xml=True), {"_attr": {"cur": "EUR"}, "_": "6"}
    values = ["5", priced, {"_attr": {"nil": "true"}}, {"net": "5"}]
    assert read("numeric", values, xml) == [5, 6, None, ["The v must be a number."]]
    assert read("required", [priced], xml) == [priced]
    assert read("numeric", [priced]) == [["The v must be a number."]]


def test_a_transformer_cleans_the_value_first(read):
    field = {"transformer": "trim|uppercase", "rule": "sometimes|required|in:A"}
    assert read(field, [" a ", MISSING, " ", {}]) == [
        *("A", MISSING),
        ["The v field is required."],
        ["The v must be text or a number."],
    ]


@pytest.mark.parametrize(
    ("rule", "value", "messages"),
    [
        ("numeric|min:0", "n/a", ["The v must be a number."]),
        ("date|after:2026-01-01", "soon", ["The v is not a valid date format."]),
        ("boolean", "maybe", ["The v must be true or false."]),
        ("ip", "host", ["The v must be an IP address."]),
        ("min:2", [1], ["The number of elements in v must be at least 2."]),
        ("min:0", "-5", ["The v must be at least 0."]),
        ("max:1.5", "2", ["The v may not be greater than 1.5."]),
        ("max:1", "22", ["The v may not be greater than 1 characters."]),
    ],
)
def test_a_pipeline_says_nothing_untrue(read, rule, value, messages):
    assert read(rule, [value], in_pipeline=True) == [messages]
