"""Each rule on its own: what passes, what fails, and in which words."""

from decimal import Decimal
from pathlib import Path

import pytest

from dev.rules_reference import refreshed
from rowgate.data import MISSING
from rowgate.rules.catalogue import RULES

EMPTY = [MISSING, None, "", " \t\u00a0"]
UUID = "0194f3a2-7c1e-7abc-8def-0123456789AB"
HAS_ERRORS = "The my field attribute has errors."
BAD_FORMAT = "The my field format is invalid."

# rule, values that pass, values that fail, message
ALONE = [
    ("required", ["a", 0, False, {}, [0], " é"], [*EMPTY, []], "The my field field is required."),
    ("present", [None, "", 0], [MISSING], "The my field field must be present (but can be empty)."),
    ("accepted", ["yes", "ON", 1, "1", True, "TRUE"], [*EMPTY, "no", 0, False, 2], "The my field must be accepted."),
    ("sometimes|required", [MISSING, "a"], [None, ""], "The my field field is required."),
    (
        "integer",
        [3, "-3", "0", Decimal("3.0"), Decimal("1e3"), 2**70, str(2**70)],
        [2.5, "2.5", "3.0", "007", "+5", "1e3", " 5", "five", True, [1], {}],
        "The my field must be an integer.",
    ),
    (
        "numeric",
        [3, 2.5, "-2.50", "+5", ".5", "1e3", " 7 ", "007"],
        ["1,5", "0x10", "NaN", "Infinity", "1 2", "٣", True, [], b"1"],
        "The my field must be a number.",
    ),
    ("boolean", [True, False, 0, 1, "0", "true", "FALSE"], [2, "yes", "t", [True]], HAS_ERRORS),
    (
        "money:€,EUR",
        [5, "€5", "-€ 1,201.50", "(8,50 eur)", "5-", "5"],
        ["$5", "€", "€5€", "(-5)", "5,-", True],
        "The my field must be an amount of money, with € or EUR or no sign.",
    ),
    ("percent", ["5%", "-1,5 %", 0.5], ["5", "%", "%5", "5%%"], "The my field must be a percentage, such as 12.5%."),
    ("boolean:Ja,nej", ["JA", "Nej", True], ["true", 1, "j"], "The my field must be Ja or nej."),
    ("string", ["a", "1"], [1, True, ["a"], {}, b"a"], "The my field must be a string."),
    ("array", [[], [1]], ["[]", 1, {}], HAS_ERRORS),
    ("min:3", ["abc", "ééé", [1, 2, 3]], ["ab", "99", "😀😀", [], True], "The my field must be at least 3 characters."),
    ("min:3", [3, 3.5], [2, 0, Decimal("2.99999999999999999999")], "The my field must be at least 3."),
    ("integer|min:18", ["25", 18], ["9", 17], "The my field must be at least 18."),
    ("max:2", ["ab", [1], b"ab"], ["abc", [1, 2, 3], b"abc"], "The my field may not be greater than 2 characters."),
    (f"max:{2**53}", [2**53], [2**53 + 1, 2**80], f"The my field may not be greater than {2**53}."),
    (
        "numeric|between:-0.1,0.3",
        ["-0.10", 0, 0.3, "3e-1"],
        ["0.30000000000000000001", -1],
        "The my field field must be between -0.1 and 0.3.",
    ),
    ("between:2,3", ["ab", "abc"], ["a", "abcd"], "The my field field must be between 2 and 3 characters."),
    ("size:2", ["ab", [1, 2]], ["a", "abc"], "The my field must be 2 characters."),
    ("size:2", [2, 2.0], [0, 22], "The my field must be 2."),
    ("digits:5", ["00501", 12345], ["0501", "-1234", "1.234", 123456, "abcde"], "The my field must be 5 digits."),
    ("digits_between:2,3", ["01", 123], [1, "1234", "1e2"], "The my field field must be between 2 and 3 digits."),
    ("email", ["a.b+c@example.com", "zoë@bücher.de"], ["a@b", "a b@example.com", "a@shop.test", 5], BAD_FORMAT),
    (
        "url",
        ["https://example.com", "HTTP://u:p@a.example.org:8080/x?y=1#z", "http://bücher.de/ü"],
        ["example.com", "ftp://example.com", "http://localhost", "see http://example.com", "http://example.com/a b"],
        BAD_FORMAT,
    ),
    ("uuid", [UUID], [UUID[1:], UUID.replace("-", ""), UUID + "\n"], "The my field must be a valid UUID."),
    ("ipv4", ["0.0.0.0", "255.1.20.199"], ["256.1.1.1", "1.1.1", "1.1.1.1.", "::1"], HAS_ERRORS),
    ("ipv6", ["::", "::1", "2001:DB8::8a2e:1", "::ffff:1.2.3.4"], [":::", "1::2::3", "1:2", "1.1.1.1"], HAS_ERRORS),
    ("ip", ["1.1.1.1", "1:2:3:4:5:6:7:8"], ["1.1.1.1::x", "host"], HAS_ERRORS),
    ("hex", ["00fF", 12], ["0x1f", "g"], "The my field field should have hexadecimal format"),
    (
        "alpha",
        ["José", "Jose\u0301", "हिन्दी", "李"],
        ["a b", "a1", "a\n", 1],
        "The my field field must contain only alphabetic characters.",
    ),
    ("alpha_num", ["é1", 12], ["a-1", 1.5], "The my field field must be alphanumeric."),
    (
        "alpha_dash",
        ["é-1_x"],
        ["a.b", "a b"],
        "The my field field may only contain alpha-numeric characters, as well as dashes and underscores.",
    ),
    (r"regex:/^(ab|c)\d$/i|string", ["AB1", "c2"], ["ab", "c٣", "c2\n"], BAD_FORMAT),
    ("date", ["2024-02-29", "1 Jul 2026"], ["2025-02-29", "0000-00-00", 5], "The my field is not a valid date format."),
    (
        "date_format:DD/MM/YYYY",
        ["03/04/2026"],
        ["31/04/2026", "2026-04-03"],
        "The my field does not match the format DD/MM/YYYY.",
    ),
    (
        "after:2026-07-01",
        ["2026-07-02", "2026-07-01T00:00:01", "2 Jul 2026"],
        ["2026-07-01", "2026-07-01T01:00:00+02:00", "soon"],
        "The my field must be after 2026-07-01.",
    ),
    ("after_or_equal:1 Jul 2026", ["2026-07-01"], ["2026-06-30"], "The my field must be equal or after 1 Jul 2026."),
    ("before:2026-07-01T08:00", ["2026-07-01"], ["2026-07-01 08:00"], "The my field must be before 2026-07-01T08:00."),
    ("before_or_equal:2026-07-01", ["2026-07-01"], ["2026-07-02"], "The my field must be equal or before 2026-07-01."),
    (
        "in:a, b,1.50,true",
        ["a", "b", 1.5, "1.50", True, ["a", "b"], []],
        ["A", "1.5", 0, False, ["a", "c"], {}],
        "The selected my field is invalid.",
    ),
    ("not_in:a,0", ["b", 1, ["b"]], ["a", 0, "0", ["b", "a"]], "The selected my field is invalid."),
]

# rule, records that pass, records that fail, message
TOGETHER = [
    (
        "required_if:a_b,x,1",
        [{"a_b": "y"}, {"a_b": "x", "v": 0}, {}],
        [{"a_b": "x"}, {"a_b": 1}],
        "The v field is required when a b is x or 1.",
    ),
    ("required_unless:a,x", [{"a": "x"}, {"v": 1}], [{"a": "y"}, {}], "The v field is required when a is not x."),
    ("required_with:a", [{"a": ""}, {}], [{"a": "x"}, {"a": 0}], "The v field is required when a is not empty."),
    ("required_with_all:a,b", [{"a": 1}], [{"a": 1, "b": 1}], "The v field is required when a, b are not empty."),
    ("required_without:a", [{"a": 1}, {"v": 1}], [{"a": None}], "The v field is required when a is empty."),
    ("required_without_all:a,b", [{"b": 1}], [{"a": " "}], "The v field is required when a, b are empty."),
    (
        "same:a",
        [{"v": "x", "a": "x"}, {"v": 1, "a": 1.0}, {"v": [1], "a": [1]}, {"a": 1}],
        [{"v": "x", "a": "X"}, {"v": 1, "a": "1"}, {"v": 1}],
        "The v and a fields must match.",
    ),
    ("different:a", [{"v": 1, "a": 2}, {"v": 1}], [{"v": 1, "a": 1}], "The v and a must be different."),
    (
        "confirmed",
        [{"v": "x", "v_confirmation": "x"}],
        [{"v": "x", "v_confirmation": "y"}, {"v": "x"}],
        "The v confirmation does not match.",
    ),
    (
        "after:a",
        [{"v": "2026-07-02", "a": "1 Jul 2026"}],
        [{"v": "2026-07-01", "a": "2026-07-01"}, {"v": "2026-07-01"}],
        "The v must be after a.",
    ),
    ("unique", [{"v": "a"}, {"v": "A"}, {"v": 1}], [{"v": "a"}, {"v": 1.0}], "The v has already been taken."),
]


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize(("rule", "good", "bad", "message"), ALONE, ids=[case[0] for case in ALONE])
def test_a_rule_on_one_value(validate, rule, good, bad, message, batch):
    errors = validate({"my_field": rule}, [{"my_field": value} for value in bad + good], batch=batch).errors
    assert errors == {position: {"my_field": [message]} for position in range(len(bad))}


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize(("rule", "good", "bad", "message"), TOGETHER, ids=[case[0] for case in TOGETHER])
def test_a_rule_that_looks_beyond_its_value(validate, rule, good, bad, message, batch):
    errors = validate({"v": rule}, good + bad, batch=batch).errors
    assert errors == {len(good) + position: {"v": [message]} for position in range(len(bad))}


@pytest.mark.parametrize("name", [name for name, rule in RULES.items() if not rule.is_presence and name != "exists"])
def test_an_empty_value_fails_only_the_presence_rules(validate, name):
    example = RULES[name].form.example
    rules = {"v": f"{name}:{example}" if example else name}
    assert validate(rules, [{"v": value} for value in EMPTY * 2]).errors == {}


def test_every_rule_is_tried_here():
    tried = {rule.partition(":")[0] for case in ALONE + TOGETHER for rule in case[0].split("|")}
    assert set(RULES) - tried == {"exists"}  # which is tried with its lookups


def test_the_reference_page_is_current():
    page = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")
    assert page == refreshed(page), "Run: python -m dev.rules_reference docs/rules.md"
