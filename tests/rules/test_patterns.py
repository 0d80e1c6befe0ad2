import random

import polars as pl
import pytest
import regex

from rowgate import limits
from rowgate.errors import RowgateError
from rowgate.rules.javascript import translate
from rowgate.rules.patterns import Pattern

BACKTRACKS = {"v": r"regex:/^(?=a)(a|a)+$/"}
ENDLESS = "a" * 60 + "!"


@pytest.mark.parametrize(
    ("literal", "found", "not_found"),
    [
        (r"/^\w+$/", "a_1", "é"),
        (r"/\bb/", "éb", "ab"),
        (r"/^a.b$/", "a-b", "a\rb"),
        (r"/^a.b$/s", "a\nb", "ab"),
        (r"/^b$/m", "a\rb\nc", "ab"),
        (r"/^é$/gi", "É", "e"),
        (r"/^[\w-.]+$/", "a-.", "a,"),
        (r"/^[[&&~~]+$/", "[&~", "a"),
        (r"/^[^]$|[]/", "\n", "ab"),
        (r"/^a{,2}\/\<$/", "a{,2}/<", "a/<"),
        (r"/^\p{Lu}\u00e9\x41$/u", "ŽéA", "žéA"),
        (r"/^(?=.*\d)(?!.*x).{3,}$/", "ab1", "ax1"),
        (r"/(?<!a+)b/", "cb", "aab"),
        (r"/^(?<q>')?a\k<q>$/", "a", "'a"),
        (r"/^(.)\1$/", "aa", "ab"),
    ],
)
def test_a_pattern_means_what_it_does_in_javascript(literal, found, not_found):
    assert Pattern(literal, "v").search(pl.Series([found, not_found, None])).to_list() == [True, False, False]


def test_the_two_engines_agree():
    rng = random.Random(1)
    sets = ["[a-k]", r"[^a\d]", r"[\W1]", r"[^\S\n]", "[^]", r"\p{L}"]
    atoms = [*"aKsé1 .-{", *(f"\\{letter}" for letter in "dDwWsSn."), *sets]

    def pattern(depth):
        def term():
            atom = f"({pattern(depth - 1)})" if depth and rng.random() < 0.3 else rng.choice(atoms)
            return rng.choice(["", "", "", "^", r"\b"]) + atom + rng.choice(["", "", "*", "+?", "?", "{2}", "$"])

        return "|".join("".join(term() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2)))

    texts = ["".join(rng.choices("aAkKsSéÉ1٣_ .-{\n\r\u00a0\u212a\u017f😀", k=rng.randrange(6))) for _ in range(200)]
    for _ in range(400):
        literal = f"/{pattern(2)}/{rng.choice(['', 'i', 's'])}"
        python, rust = translate(literal)
        compiled = regex.compile(python)
        assert pl.Series(texts).str.contains(rust).to_list() == [bool(compiled.search(t)) for t in texts], literal


def test_a_repeat_within_a_repeat_is_harmless_without_look_around(validate):
    assert validate({"v": "regex:/^(a|a)+$/"}, [{"v": ENDLESS}]).errors == {0: {"v": ["The v format is invalid."]}}


def test_a_row_that_takes_too_long_is_rejected_naming_the_limit(validate, monkeypatch):
    monkeypatch.setattr(limits, "EXPRESSION_SECONDS", 0.05)
    rows, errors = validate(BACKTRACKS, [{"v": ENDLESS}, {"v": "aa"}])
    assert rows == [{"v": "aa"}]
    assert "over the limit" in errors[0]["v"][0]


@pytest.mark.parametrize("values", [[ENDLESS] * 6, [f"{ENDLESS}{n}" for n in range(999)]])
def test_many_such_rows_fail_the_run(validate, monkeypatch, values):
    monkeypatch.setattr(limits, "EXPRESSION_SECONDS", 0.02)
    with pytest.raises(RowgateError, match="v: its pattern took over the limit"):
        validate(BACKTRACKS, [{"v": value} for value in values])
