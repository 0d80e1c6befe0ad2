"""Where expressions depart from jsonata-python, so as not to give a wrong answer in silence."""

import random
from decimal import ROUND_HALF_UP, Decimal, localcontext

import pytest

from rowgate.config import Place
from rowgate.data import Reading, Rows
from rowgate.errors import ConfigError
from rowgate.mapping import Expression

D = Decimal
SUMS = {
    "a - b": lambda a, b, c: a - b,
    "a * b + c": lambda a, b, c: a * b + c,
    "-(a - b) * 1.1 - c": lambda a, b, c: (b - a) * D("1.1") - c,
    "$abs($number(text) - b)": lambda a, b, c: abs(a - b),
    "$sum(lines.(n * 3)) - a": lambda a, b, c: 3 * (a - b + c) - a,
    "$sum([a, -b, c])": lambda a, b, c: a - b + c,
    "$max(lines.n) + 0": lambda a, b, c: max(a, -b, c),
    "($d := a - b; $d * c)": lambda a, b, c: (a - b) * c,
    "a - b > 0.005 ? 1 : a": lambda a, b, c: D(1) if a - b > D("0.005") else a,
}


@pytest.mark.parametrize("text", SUMS)
def test_a_decimal_field_agrees_with_decimal_arithmetic(mapper, text):
    chance, records = random.Random(text), []
    for _ in range(300):
        a, b, c = (
            D(chance.randrange(-(10**n), 10**n)).scaleb(-chance.randrange(5))
            for n in chance.choices([3, 6, 13, 22], k=3)
        )
        a = chance.choice([a, D(repr(chance.random() * 100)), D("1.00499999999999999")])
        b = chance.choice([b, a - D("0.005"), a + D("0.015")])
        records.append({"a": a, "b": b, "c": c, "text": f"{a:f}", "lines": [{"n": a}, {"n": -b}, {"n": c}]})
    rows, failures = mapper(f"mapping: {{x: {{expr: '{text}', type: 'decimal(60,2)'}}}}")(
        Rows.from_records(records), Reading()
    )
    with localcontext(prec=100, rounding=ROUND_HALF_UP):
        wanted = [SUMS[text](one["a"], one["b"], one["c"]).quantize(D("0.01")) for one in records]
    assert not failures
    assert rows.field("x").to_python() == wanted


def test_a_division_in_a_decimal_field_is_rounded_once(map_values):
    assert map_values("{expr: v / 7 * 7, type: 'decimal(12,2)'}", [D("1.005"), 1]) == [D("1.01"), 1]
    assert map_values("{expr: v / 100 - 1000, type: 'decimal(12,2)'}", [D("100000.5")]) == [D("0.01")]
    assert map_values("{expr: v * 1, type: 'decimal(12,2)'}", [D("1.0049999999999999")]) == [1]


@pytest.mark.parametrize(
    ("text", "value", "result"),
    [
        ("v % 2", D("7.5"), D("1.5")),
        ("v % 2", D("-7.5"), D("-1.5")),
        ("v % 0", 1, ValueError),
        ("v % 10", 2**70 + 1, 5),
        ("-(v + 2)", 2**53 + 1, -(2**53 + 3)),
        ("v = 9007199254740993", 2**53, False),
        ("v = 9007199254740993", 2**53 + 1, True),
        ("$round($number(v))", "9007199254740993", 2**53 + 1),
        ("$floor($max([v, 1]))", 2**53 + 1, 2**53 + 1),
        ("v & ''", D("12345678901234.5670"), "12345678901234.567"),
        ("(v + 0.2) & ''", D("0.1"), "0.3"),
        ("$lowercase(v)", "STRAßE", "straße"),
        ("$map(v, $lowercase)", ["Aß"], "aß"),
        ("v = null", None, True),
        ("null = v", None, True),
        ("v != null", None, False),
        ("v = null", 0, False),
        ("$sort(v, function($a, $b) {$length($a) > $length($b)})", ["bb", "c", "aa", "a"], "c, a, bb, aa"),
    ],
)
def test_departures(map_values, text, value, result):
    assert map_values(f'{{expr: "{text}"}}', [value]) == [result]


@pytest.mark.parametrize(
    ("text", "sound", "doubtful"),
    [("v = 0", "1", "0"), ("v in [1, 2]", "3", "2"), ("v < '20'", "10", "3"), ("$number(v)", "1.5", "1.234")],
)
def test_a_cell_that_was_surely_meant_as_a_number_rejects_its_row(run_map, text, sound, doubtful):
    config, records = f'mapping: {{x: {{expr: "{text}"}}}}', [{"v": sound}, {"v": doubtful}]
    errors = run_map(config, records, numbers="semicolon").errors
    assert list(errors) == [1]
    assert "`numeric`" in errors[1]["x"]
    assert run_map(config, records).errors == {}


PARAMS = {"shop": "o'brien", "rate": D("1.10"), "max": 2, "on": True, "none": None}


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("$shop & a", "o'brien3"),
        ("$on ? $round(a * $rate, 2)", D("3.3")),
        ("$max([a, $max])", 3),
        ("[a, 5] ~> $max", 5),
        ("($shop := 'x'; $shop)", "x"),
        ("'<' & $none & '>'", "<>"),
        ("$map([1], function($n) {$n + $max})", 3),
    ],
)
def test_params(clock, text, result):
    expression = Expression(text, Place("config.yaml", {}), clock, PARAMS)
    assert expression(Rows.from_records([{"a": 3}]), Reading())[0].to_python() == [result]


def test_a_param_runs_on_columns_and_a_misspelt_one_is_named(clock):
    assert not Expression("a * $rate > $max and $on", Place("config.yaml", {}), clock, PARAMS).row_by_row
    with pytest.raises(ConfigError, match=r'Did you mean "\$shop"'):
        Expression("$shpo", Place("config.yaml", {}), clock, PARAMS)


@pytest.mark.parametrize(
    "field",
    [
        "{path: $.v, type: string}",
        "{path: $.v, transformer: trim}",
        "{text: $.v}",
        "{expr: v & ''}",
        "{expr: v._}",
        "{expr: '[v._][0]'}",
    ],
)
def test_an_xml_element_gives_its_text_with_or_without_attributes(map_values, field):
    assert map_values(field, ["5", {"_attr": {"cur": "EUR"}, "_": "6"}], xml=True) == ["5", "6"]
