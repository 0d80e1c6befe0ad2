"""What a rule set tells before it runs: its mistakes, and the fields that it reads."""

import subprocess
import sys

import pytest

from rowgate.errors import ConfigError


def test_every_mistake_is_reported_at_once_with_its_line(validator):
    with pytest.raises(ConfigError) as raised:
        validator("""
            age: integer|mn:18|max
            home:
              mapping:
                zip:
                  rule: digits:five
                  message: {digit: Five digits.}
        """)
    assert str(raised.value).splitlines() == [
        'config.yaml:1: age: unknown rule "mn". Did you mean "min"?',
        "config.yaml:1: age: max: it needs an argument. For example: max:18",
        'config.yaml:5: home.zip: digits: "five" is not a whole number. For example: digits:5',
        'config.yaml:6: home.zip: message: "digit" is not one of its rules. Did you mean "digits"?',
    ]


@pytest.mark.parametrize(
    ("field", "problem"),
    [
        ("required:true", "takes no argument"),
        ("min:1,2", "takes one argument"),
        ("min:NaN", "not a number"),
        ("between:5", "takes two arguments"),
        ("between:5,1", "smaller number comes first"),
        ("required_if:other", "a field and a value"),
        ("required_with:a,b", "takes one argument"),
        ("required_with_all:a,", "name is missing"),
        ("same:v", "another field"),
        ("same:items.*.sku", "names many values"),
        ("after:2026-02-30", "not a real date"),
        ("after:03/04/2026", "clear spelling"),
        ("regex:^a$", "between slashes"),
        ("regex:/a/x", "between slashes"),
        ("regex:/(a/", "not valid"),
        ("regex:/[a/", "left open"),
        ("regex:/[z-a]/", "not valid"),
        ("regex:/(?i)a/", "nothing to repeat"),
        ("regex:/a++/", "nothing to repeat"),
        (r"regex:/\Aa/", "no meaning"),
        ("regex:/((a{99}){99}){99}/", "repeats come to over"),
        ({"path": "$.["}, "not a JSONPath"),
        ({"check": "a >"}, "not valid"),
    ],
)
def test_a_bad_argument_is_a_config_error(validator, field, problem):
    with pytest.raises(ConfigError, match=problem):
        validator({"v": field})


def test_it_tells_which_inputs_it_reads(validator):
    checker = validator("""
        name: {path: $.full_name, rule: "required_with:note|different:nick|confirmed", check: note != limit}
        note: sometimes
        home: {mapping: {zip: {path: $.code, rule: "regex:/^(?!0)/"}}}
    """)
    assert [(use.name, use.optional) for use in checker.uses] == [
        ("full_name", False),
        ("nick", False),
        ("name_confirmation", False),
        ("limit", False),
        ("note", True),
        ("home", False),
    ]
    assert {name: [(use.name, use.members) for use in uses] for name, uses in checker.origins.items()} == {
        "name": [("full_name", ())],
        "note": [("note", ())],
        "home": [("home", ("code",))],
    }
    assert checker.row_by_row == ["home.zip"]


def test_compiling_every_rule_imports_no_slow_library():
    script = """
import sys
from rowgate.config import Place
from rowgate.config.language import RuleField
from rowgate.mapping import Clock, Given
from rowgate.rules import Validator
from rowgate.rules.catalogue import RULES
rules = {name: RuleField(rule=(f"{name}:{rule.form.example}",)) for name, rule in RULES.items()}
Validator(rules, Place("config.yaml", {}), Clock(None, None), given=Given(lookups={"products": None}))
print(*{"polars", "pyarrow", "apsw", "email_validator"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"
