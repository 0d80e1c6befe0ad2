import re
import subprocess
import sys
import uuid
from decimal import Decimal

import pytest

from rowgate import limits
from rowgate.config import Place
from rowgate.data import Column, Reading, Rows, types
from rowgate.errors import ConfigError, RowgateError
from rowgate.mapping import Expression

PLACE = Place("config.yaml", {(): 7})


@pytest.fixture
def evaluate(clock):
    def run(text, *records):
        values, errors = Expression(text, PLACE, clock)(Rows.from_records(records or [{}]), Reading())
        return [error or value for value, error in zip(values.to_python(), errors, strict=True)]

    return run


@pytest.fixture(params=["{}", "($nothing := 0; {})"], ids=["on columns", "row by row"])
def either_way(request, evaluate):
    return lambda text, *records: evaluate(request.param.format(text), *records)


def test_a_null_field_is_missing_at_any_depth(either_way):
    record = {"first": "Ada", "last": None, "home": {"city": None}}
    assert either_way("first & ' ' & last & home.city & $exists(home.city)", record) == ["Ada false"]


def test_the_clocks_give_the_start_of_the_run(either_way):
    assert either_way("utc() & ' ' & now() & ' ' & time() & ' ' & $millis()") == [
        "2026-07-01T09:30:12Z 2026-07-01T11:30:12+02:00 1782898212 1782898212345"
    ]
    assert either_way("$now()") == ["2026-07-01T09:30:12.345Z"]


def test_a_field_may_share_a_name_with_a_clock(either_way):
    assert either_way("time & uuid & $substring(utc(), 0, 4)", {"time": "a", "uuid": "b"}) == ["ab2026"]


def test_each_row_gets_a_new_version_7_uuid(either_way):
    made = either_way("uuid()", *[{}] * 300)
    assert len(set(made)) == 300
    assert all(str(parsed := uuid.UUID(one)) == one and parsed.version == 7 for one in made)


def test_uuids_sort_in_the_order_of_the_rows(evaluate):
    made = [one for size in (1, 50, 1, 1, 7) for one in evaluate("uuid()", *[{}] * size)]
    assert made == sorted(made)


@pytest.mark.parametrize(
    "number", [Decimal("12345678901234567890.10"), Decimal("1.50"), 2**64 - 1, 2**53 + 1, 10**30 + 1]
)
def test_a_number_that_is_passed_on_keeps_its_digits(either_way, number):
    assert repr(either_way("n > 0 ? n : 0", {"n": number})) == repr([number])
    assert repr(either_way("{'n': [n]}", {"n": number})) == repr([{"n": [number]}])


@pytest.mark.parametrize("number", [2**53 + 1, 2**60, 2**64 - 1, 10**30 + 1])
def test_a_long_id_is_not_rounded_in_text(either_way, number):
    assert either_way("'#' & id & $string(id)", {"id": number}) == [f"#{number}{number}"]


def test_a_test_is_true_in_jsonatas_sense(clock):
    values = ["no", 1, [0, 1], {"a": 0}, "", 0, [0], {"a": None}, None]
    truths, errors = Expression("v", PLACE, clock).test(Rows.from_records([{"v": v} for v in values]), Reading())
    assert truths.to_list() == [True] * 4 + [False] * 5
    assert errors.to_list() == [None] * 9


def test_bytes_are_their_base64(either_way):
    assert either_way("blob & ''", {"blob": b"\xff\x00"}) == ["/wA="]


def test_an_emoji_may_be_escaped(either_way):
    assert either_way(r"'\ud83d\ude00'") == ["😀"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("n / 0", "division by zero"),
        ("n % 0", "division by zero"),
        ("t * 2", "The left side of the * operator must evaluate to a number"),
        ("t > 2", "it compares different types. For a number held as text, use the `numeric` rule or $number()"),
        (
            "$number(t)",
            "$number needs text such as 1234.5. For other spellings, use the `numeric` rule or `type: number`",
        ),
        ("$number('nan')", "the result is not a number"),
        ("$uppercase", "the result is a function"),
        ("$error('out of stock')", "out of stock"),
        ("($f := function($n) { 1 + $f($n) }; $f(1))", "it calls itself too deeply"),
        ("$pad('', 20000000)", "the result is over the limit of 16 MB"),
    ],
)
def test_a_failure_is_a_message(evaluate, text, reason):
    assert evaluate(text, {"n": 1, "t": "a"}) == [f"The expression failed: {reason}."]


@pytest.mark.parametrize(
    "runaway",
    [
        "($f := function() { $f() }; [1, $f()])",
        "$contains($pad('', 60, 'a') & '!', /^(a+)+$/)",
        "$distinct([1..900000])",
    ],
)
def test_a_slow_row_is_rejected_and_several_fail_the_run(runaway, clock, monkeypatch):
    monkeypatch.setattr(limits, "EXPRESSION_SECONDS", 0.05)
    expression = Expression(f"n > 0 ? {runaway} : 'quick'", PLACE, clock)
    values, errors = expression(Rows.from_records([{"n": 1}, {"n": 0}]), Reading())
    assert errors.to_list() == ["The expression failed: it went past the limit of 0.05 s for a row.", None]
    assert values.to_python()[1] == "quick"
    with pytest.raises(RowgateError, match=r"^config.yaml:7: this went past the limit of 0.05 s"):
        expression(Rows.from_records([{"n": n} for n in range(1000)]), Reading())


def test_many_rows_come_back_in_order(evaluate):
    rows = [{"n": n % 4500} for n in range(5001)]
    assert evaluate("$formatBase(n, 16)", *rows) == [f"{row['n']:x}" for row in rows]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a +", "Unexpected end of expression"),
        ("'open", "must be terminated"),
        ("a /* open", "cannot be read to its end"),
        ("$match(a, /*a/)", "not valid"),
        ("$uppercas(a)", 'Did you mean "$uppercase"?'),
        ("uppercase(a)", 'unknown function "uppercase". Did you mean "$uppercase"?'),
        ("$utc()", 'Did you mean "utc()"?'),
        ("$qty * 2", "For a field, write qty with no $."),
        ("utc(1)", "utc() takes no arguments"),
        (r"'\ud83d'", "half of a character"),
        ("(" * 9000 + "a" + ")" * 9000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_is_a_config_error(text, problem, clock):
    with pytest.raises(ConfigError, match=f"^config.yaml:7: .*{re.escape(problem)}"):
        Expression(text, PLACE, clock)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a & `b c` & utc()", {"a", "b c"}),
        ("$.a.b + $$.c", {"a", "c"}),
        ("lines[qty > $$.least].(qty * price)", {"lines", "least"}),
        ("$map(lines, function($line) { $line.qty * rate })", {"lines", "rate"}),
        ("lines{sku: $sum(qty)}", {"lines"}),
        ("lines^(>qty)[0].$string()", {"lines"}),
        ("(a)[b].c", {"a"}),
        ("{'x': a, b: [c..d]}", {"a", "b", "c", "d"}),
        ("a ~> $string()", {"a"}),
        ("a ~> |b|{'c': d}|", {"a"}),
        ("$lookup($, 'a')", {None}),
        ("$keys()", {None}),
        ("*.a", {None}),
        ("a.%.b", {"a", None}),
        ("a@$one.b", {"a", None}),
    ],
)
def test_an_expression_tells_which_fields_it_reads(text, names, clock):
    assert {use.name for use in Expression(text, PLACE, clock).uses} == names


@pytest.mark.parametrize(
    ("text", "declared"),
    [
        ("price", types.decimal(5, 2)),
        ("price ? price : null", types.decimal(5, 2)),
        ("price ?? 0", types.NUMBER),
        ("price ? 'yes' : 0", types.UNKNOWN),
        ("price * 2", types.NUMBER),
        ("$formatNumber(price, '0.0')", types.TEXT),
        ("price > 1", types.BOOLEAN),
        ("utc()", types.TIMESTAMP),
        ("time()", types.INTEGER),
        ("{'p': price}", types.JSON),
        ("$string(price)[]", types.UNKNOWN),
        ("price.a", types.UNKNOWN),
    ],
)
def test_the_declared_type_follows_from_the_form(text, declared, clock):
    table = Rows({"price": Column.from_python([], types.decimal(5, 2))}, 0)
    assert Expression(text, PLACE, clock)(table, Reading())[0].type == declared


def test_compiling_a_mapping_imports_no_dataframe_library():
    script = """
import sys, datetime, zoneinfo
from rowgate.config import Document
from rowgate.config.steps import MapSection
from rowgate.config.section import build
from rowgate.mapping import Clock, Mapper
for text, spared in [
    ("mapping: {a: $.a.b}", {"polars", "jsonata", "jsonpath_ng"}),
    ('''{transformers: {d: {type: date, pattern: L, format: Do Z}, r: {type: replace, replace: {a: 1}}}, mapping: {
        a: {expr: "$sum(a.b) & utc()", type: "decimal(5,2)", default: 1},
        b: {text: $.a, transformer: d|r}, c: $..c}}''',
     {"polars"}),
]:
    document = Document.parse(text, "config.yaml")
    section = build(MapSection, document.data, document.place)
    clock = Clock(datetime.datetime.now(datetime.UTC), zoneinfo.ZoneInfo("UTC"))
    Mapper(section.mapping, section.transformers, document.place, clock)
    assert not spared & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_worker_process_starts_without_the_rest_of_rowgate():
    code = "import sys, rowgate.mapping.interpreter.__main__; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"rowgate.config", "rowgate.data", "jsonpath_ng"}.isdisjoint(loaded)
