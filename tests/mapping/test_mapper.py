import hmac
import random
from decimal import ROUND_HALF_UP, Context, Decimal

import pytest

from rowgate.data import Column, Reading, Rows, types
from rowgate.errors import ConfigError

D, BAD = Decimal, ValueError


@pytest.mark.parametrize(
    ("field", "values", "wanted"),
    [
        ("$.v", ["007", D("1.10"), None, {"a": [1]}, [{"a": 1}]], ["007", D("1.10"), None, {"a": [1]}, [{"a": 1}]]),
        ("$.v", [["a", "b"], [1, D("2.50"), True, None], [], [[1]]], ["a, b", "1, 2.50, true", "", [[1]]]),
        ("{path: v, default: NO}", ["", None, 0, False, " ", []], ["NO", "NO", 0, False, " ", "NO"]),
        ("{default: 1.50}", ["ignored"], [D("1.50")]),
        (
            "{path: v, type: number}",
            ["2", "1.50", "", None, "two", True, [1]],
            [2, D("1.50"), None, None, BAD, BAD, BAD],
        ),
        ("{path: v, type: number, default: '5'}", ["", "x"], [5, BAD]),
        ("{path: v, type: boolean}", ["true", 0, False, "", "maybe", 2], [True, False, False, None, BAD, BAD]),
        ("{path: v, type: string}", [1, D("1.50"), True, {"a": 1}, [1, 2]], ["1", "1.50", "true", '{"a":1}', "1, 2"]),
        ("{path: v, type: object}", [{"a": 1}, '{"a": 1.10}', "{", [], 1], [{"a": 1}, {"a": D("1.10")}, BAD, BAD, BAD]),
        (
            "{path: v, type: array, default: []}",
            [[1], "[2]", None, "a", "[" * 200 + "]" * 200],
            [[1], [2], [], BAD, BAD],
        ),
        ("{expr: v.a, type: array}", [[{"a": 1}], [{"a": 1}, {"a": 2}], []], [[1], [1, 2], None]),
        ("{path: 'v[*].a', type: array}", [[{"a": 1}], [{"a": 1}, {"a": 2}]], [[1], [1, 2]]),
        ("{expr: v * 2, default: 0}", [2, None, "x"], [4, 0, BAD]),
        ("{path: v, transformer: trim|uppercase}", [" é ß\n", 5, None, {}], ["É SS", "5", None, BAD]),
        (
            "{path: v, transformer: default | lowercase}",
            ["Straße ΟΔΟΣ", ["A", "B"], [{}]],
            ["straße οδος", "a, b", BAD],
        ),
        ("{path: v, transformer: trim, default: none}", ["  "], ["none"]),
        ("{path: v, transformer: trim, type: array}", [[" a", None]], [["a", None]]),
    ],
)
def test_one_field(field, values, wanted, map_values):
    assert repr(map_values(field, values)) == repr(wanted)


def test_numbers_in_cells_are_read_as_the_file_writes_them(run_map):
    config = "mapping: {x: {path: v, type: number, default: 1.234}}"
    rows, errors = run_map(config, [{"v": "49,90"}, {"v": "1.234"}, {"v": None}], numbers="semicolon")
    assert rows == [{"x": D("49.90")}, {"x": D("1.234")}]
    assert "decimal" in errors[1]["x"]


def test_money_rounds_half_away_from_zero(map_values):
    values = ["1.005", "-1.005", D("2.675"), 3, "-0.004", "999.994", "999.995", "1e2", D("1E+999"), D("1E-999"), "x"]
    wanted = ["1.01", "-1.01", "2.68", "3.00", "0.00", "999.99", BAD, "100.00", BAD, "0.00", BAD]
    made = map_values("{path: v, type: 'decimal(5,2)'}", values)
    assert [one if one is BAD else str(one) for one in made] == wanted


def test_the_error_of_a_double_does_not_cost_a_cent(map_values):
    assert 3 * 1.115 < 3.345
    assert map_values("{expr: v * 1.115, type: 'decimal(5,2)'}", [3]) == [D("3.35")]
    assert map_values("{expr: v, type: 'decimal(5,2)'}", [D("3.3449999999999998")]) == [D("3.34")]


@pytest.mark.parametrize(("precision", "scale"), [(12, 2), (4, 0), (3, 3), (18, 9), (38, 20)])
def test_rounding_matches_exact_arithmetic(precision, scale, mapper):
    chance = random.Random(precision)
    sizes = [10 ** chance.randint(1, 24) for _ in range(3000)]
    numbers = [D(chance.randint(-size, size)).scaleb(-chance.choice([0, scale, scale + 1, 12])) for size in sizes]
    mapping = mapper(f"mapping: {{x: {{path: v, type: 'decimal({precision},{scale})'}}}}")
    table, failures = mapping(Rows({"v": Column.from_python(numbers)}, len(numbers)), Reading())
    rounded = [number.quantize(D(1).scaleb(-scale), ROUND_HALF_UP, Context(prec=99)) for number in numbers]
    wanted = [number if abs(number) < 10 ** (precision - scale) else None for number in rounded]
    assert table.field("x").to_python() == wanted
    assert failures.passed(len(table)).to_list() == [number is not None for number in wanted]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("$.first $.last", "Ada "),
        ("$ $5 $. $[x] US$.", "$ $5 $. $[x] US$."),
        ("$.first-$.n@example.com, $.first.", "Ada-1.50@example.com, Ada."),
        ("$['home town'].name—$.नाम，$.tags[0] ($.tags)", "Leeds—आदा，a (a, b)"),
        ("$.people[?(@.age > 9)].name!", "Bo!"),
        ("", ""),
    ],
)
def test_a_template(text, wanted, run_map):
    record = {"first": "Ada", "last": None, "n": D("1.50"), "home town": {"name": "Leeds"}, "नाम": "आदा"}
    record |= {"tags": ["a", "b"], "people": [{"name": "Al", "age": 3}, {"name": "Bo", "age": 30}]}
    assert run_map(f'mapping: {{x: {{text: "{text}"}}}}', [record]).rows == [{"x": wanted}]


@pytest.mark.parametrize(
    ("settings", "values", "wanted"),
    [
        (
            "type: replace, replace: {F: female, 1: true, NO: ~}",
            ["F", 1, "NO", 2, None],
            ["female", True, None, 2, None],
        ),
        ("type: replace, replace: {a: 1}, defaultValue: 0", ["a", "b", None], [1, 0, None]),
        ("type: replace, defaultValue: hidden", ["a"], ["hidden"]),
        ("type: remove, list: ['.', '(', ' ', '']", ["(0.1) 2", D("1.5")], ["01)2", "15"]),
    ],
)
def test_a_named_transformer(settings, values, wanted, map_values):
    assert repr(map_values("{path: v, transformer: t}", values, f"{{t: {{{settings}}}}}")) == repr(wanted)


def test_a_hash_is_of_the_text_and_needs_its_key(map_values, monkeypatch):
    arguments = ("{path: v, transformer: h}", [42, "42", "é", None], "{h: {type: hash, key_env: PEPPER}}")
    monkeypatch.setenv("PEPPER", "")
    with pytest.raises(ConfigError, match=r"^config.yaml:1: the variable PEPPER is not set, or is empty"):
        map_values(*arguments)
    monkeypatch.setenv("PEPPER", "key")
    digests = [hmac.new(b"key", text.encode(), "sha256").hexdigest() for text in ("42", "42", "é")]
    assert map_values(*arguments) == [*digests, None]


ORDER = """
mapping:
  buyer:
    mapping: {name: $.name, city: $.home.city}
  lines:
    path: $.line
    type: array
    mapping:
      qty: {path: $.qty, type: number}
      parts: {path: $.part, mapping: {code: {expr: $uppercase(id)}}}
"""


def test_nested_mappings(run_map):
    good = {"name": "Ada", "line": [{"qty": "2", "part": [{"id": "a"}]}, None, {"part": {"id": "b"}}]}
    bad = {"line": [{"qty": 1}, {"qty": "x", "part": [{"id": "a"}, {"id": 5}]}]}
    rows, errors = run_map(ORDER, [good, {"line": []}, bad, {"line": {"qty": 1}}, {"line": [5]}, {}])
    assert rows == [
        {"buyer": {"name": "Ada"}, "lines": [{"qty": 2, "parts": [{"code": "A"}]}, None, {"parts": {"code": "B"}}]},
        {"lines": []},
        {},
    ]
    assert errors[2].keys() == {"lines.1.qty", "lines.1.parts.1.code"}
    assert errors[3] == {"lines": "The lines must be an array."}
    assert errors[4] == {"lines": "The lines must hold only objects."}


def test_an_xml_element_that_appears_once_is_an_array_of_one(run_map):
    assert run_map(ORDER, [{"line": {"qty": "2"}}], xml=True).rows == [{"lines": [{"qty": 2}]}]


def test_a_nested_mapping_may_read_plain_elements(map_values):
    assert map_values("{path: v, mapping: {tag: {expr: $uppercase($)}}}", [["a"], "b"]) == [
        [{"tag": "A"}],
        {"tag": "B"},
    ]


def test_a_mapper_tells_what_it_reads(mapper):
    mapping = mapper("""
        transformers: {h: {type: hash, key_env: PEPPER}}
        mapping:
          name: {text: $.first $.last}
          token: {expr: $lowercase(email), transformer: trim|h}
          card: {path: $.payment, mapping: {number: {path: $.pan, transformer: h}, kind: $..kind}}
          group: {mapping: {id: $.id}}
    """)
    origins = {field: [use.name for use in uses] for field, uses in mapping.origins.items()}
    assert origins == {"name": ["first", "last"], "token": ["email"], "card": ["payment"], "group": ["id"]}
    assert [(use.name, use.members) for use in mapping.hashed] == [("email", ()), ("payment", ("pan",))]
    assert [str(use.place) for use in mapping.uses] == [f"config.yaml:{line}" for line in (3, 3, 4, 5, 6)]
    assert mapping.row_by_row == ["card.kind"]


@pytest.mark.parametrize(
    ("field", "declared"),
    [
        ("$.price", types.decimal(5, 2)),
        ("{path: price, default: 0}", types.decimal(5, 2)),
        ("{path: price, default: 0.125}", types.NUMBER),
        ("{path: price, default: free}", types.UNKNOWN),
        ("{path: price, type: number}", types.decimal(5, 2)),
        ("{path: price, transformer: trim}", types.TEXT),
        ("{path: price, transformer: words}", types.TEXT),
        ("{path: day, default: 1970-01-01}", types.DATE),
        ("{path: day, default: never}", types.TEXT),
        ("{path: day, type: number}", types.NUMBER),
        ("{path: day, type: 'decimal(9,1)', default: 0}", types.decimal(9, 1)),
        ("{path: day, transformer: iso}", types.DATE),
        ("{text: $.day}", types.TEXT),
        ("{path: day, mapping: {a: a}}", types.JSON),
        ("{default: true}", types.BOOLEAN),
    ],
)
def test_the_declared_type_does_not_depend_on_the_values(field, declared, mapper):
    mapping = mapper(f"""
        transformers:
          iso: {{type: date, pattern: L}}
          words: {{type: replace, replace: {{1: one}}, defaultValue: many}}
        mapping: {{x: {field}}}
    """)
    for values in ([], [None], [1], ["a", [1], {"a": 1}]):
        columns = {
            "price": Column.from_python(values, types.decimal(5, 2)),
            "day": Column.from_python(values, types.DATE),
        }
        assert mapping(Rows(columns, len(values)), Reading())[0].field("x").type == declared


@pytest.mark.parametrize("numbers", [",", "semicolon"])
@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("path: v, transformer: trim", D("1.234")),
        ("path: v, transformer: rate", "high"),
        ("text: $.v", D("1.234")),
        ("expr: '$string(v / 1000)'", 1234),
        ("expr: \"$replace(v, ',', '.')\"", "1,234"),
    ],
)
def test_a_point_that_the_mapping_wrote_marks_decimals(map_values, source, value, numbers):
    transformers = "{rate: {type: replace, replace: {high: '1.234'}}}"
    assert map_values(f"{{{source}, type: number}}", [value], transformers, numbers=numbers) == [D("1.234")]


@pytest.mark.parametrize("source", ["path: v, transformer: trim", "text: $.v", "expr: $trim(v)"])
def test_a_point_from_the_file_means_what_the_file_says(map_values, source):
    field, values = f"{{{source}, type: number}}", ["1.234", "2,5"]
    assert map_values(field, values, numbers=",") == [1234, D("2.5")]
    assert map_values(field, values, numbers="semicolon") == [BAD, D("2.5")]


def test_every_problem_is_reported_at_once(mapper):
    with pytest.raises(ConfigError) as raised:
        mapper("""
            transformers:
              a: {type: hash}
              b: {type: remove, list: [x], format: L}
              c: {type: date, pattern: LT, format: L}
            mapping:
              d: {path: $.d, transformer: trm|date|a}
              e: {path: $.e, type: numbr}
              f: {path: $.f, type: "decimal(2,5)"}
              g: {path: $.g, type: number, default: none}
              h: {transformer: trim, mapping: {i: {expr: 1 +}}}
        """)
    wanted = [
        (2, "needs `key_env`"),
        (3, "`format` does not apply"),
        (4, "reads only a time"),
        (6, 'Did you mean "trim"?'),
        (6, "Name one with `type: date`"),
        (7, 'Did you mean "number"?'),
        (8, 'Write "decimal(12,2)"'),
        (9, "the default does not fit"),
        (10, "the expression is not valid"),
        (10, "on the fields of its `mapping`"),
    ]
    for problem, (line, words) in zip(str(raised.value).splitlines(), wanted, strict=True):
        assert problem.startswith(f"config.yaml:{line}: ")
        assert words in problem
