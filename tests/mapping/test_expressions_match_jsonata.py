"""Every compiled form gives what jsonata-python gives, however the rows are batched."""

import json
import random
import re
from decimal import Decimal

import pytest
from jsonata import Jsonata

from rowgate.config import Place
from rowgate.data import MISSING, Column, Reading, Rows
from rowgate.data.values import to_json
from rowgate.lazy import pl
from rowgate.mapping import Expression
from rowgate.mapping.interpreter.expressions import evaluator
from rowgate.mapping.interpreter.messages import Formula
from rowgate.mapping.operators import truth

TEXTS = ["", " ", "a", "b", "a-b-", " two \t words\n", "Straße", "İΣ", "😀é", "12", "-0", "1.50", "0x1F", "1e3", "$1"]
TEXTS += ["1", "2,5", "9", "1.234"]
INTEGERS = [0, 1, -1, 2, 3, -7, 10, 255, 10**12, 2**53 - 1]
FRACTIONS = ["0.1", "1.10", "2.5", "-2.5", "2.675", "0.30000000000000004", "3.0", "-0.0", "1E-7", "0.00001", "1E+3"]
FRACTIONS += ["123456789.123456789", "99999999999999.95", "1E+300", "0.5", "1234.5678"]
NUMBERS = [*INTEGERS, *map(Decimal, FRACTIONS)]
OTHERS = [True, False, [], [1], [1, 2], ["a", "b"], [[1], 2], [None, 1], {}, {"k": None}, {"k": "a"}, [{"k": 2}]]
ABSENT = [None, MISSING]

FORMS = [
    *(f"a {symbol} b" for symbol in ["&", "+", "-", "*", "/", "%", "=", "!=", "<", "<=", ">", ">=", "and", "or"]),
    *(f"${name}(a)" for name in ["string", "length", "uppercase", "lowercase", "trim", "number", "abs", "floor"]),
    *(f"${name}(a)" for name in ["ceil", "sqrt", "round", "boolean", "not", "exists"]),
    *(f"${name}(a)" for name in ["count", "sum", "min", "max", "average", "join"]),
    *["a", "-a", "$.a", "$$.a.k", "a.k", "a[0]", "a[-1]", "a[1]", "a[0].k", "a ? b", "a ? b : null", "a ?? b"],
    *["a ?: b", "a = null", "a != null", "a in ['a', 1, 2.5]", "a in []", "a ~> $trim() ~> $uppercase", "a / 3"],
    *["$round(a, 2)", "$round(a / 7, 5)", "$substring(a, b)", "$substring(a, -3, 2)", "$substring(a, 1, b)"],
    *["$substringBefore(a, '-')", "$substringAfter(a, '-')", "$contains(a, '$')", "$replace(a, '-', 'é')"],
    *["$pad(a, -5, '0')", "$pad(a, 4)", "$pad(a, -6, 'é')", "(a / b) & ''", "a * 1.1 & '' & 2", "a & b & a"],
    *["$split(a, '-')[1]", "$split(a, ' ')[-1]", "$contains(a, /^[a-z]+$/i)", r"$contains(a, /\d\.\d{2}/)"],
    *["$replace(a, /[^0-9.-]/, '')", r"$replace(a, /\s+/, '_')", r"$replace(a, /\W$/, '')", "$replace(a, /^./m, '')"],
    *["$count(lines)", "$sum(lines.qty)", "$join(lines.sku, ', ')", "$sum(lines.(qty * 1.1))", "$max(lines.qty)"],
    *["$count(lines[qty > 1])", "$average(lines[sku = 'a' or qty < 0].qty)", "$sum(a[$ > 1])", "$count(a.k)"],
]


def records(chance, count):
    """Each field draws from one pool, so that both native and mixed columns come up."""
    pools = [TEXTS, INTEGERS, NUMBERS, NUMBERS, [True, False], TEXTS + NUMBERS + OTHERS, OTHERS]
    first, second = chance.choice(pools), chance.choice(pools)
    second = chance.choice([first, second])

    def line():
        if chance.random() < 0.05:
            return chance.choice([*OTHERS, None, "a"])
        return {"sku": chance.choice([*TEXTS[:5], None]), "qty": chance.choice([*NUMBERS, None, [1, 2], []])}

    def lines():
        return line() if chance.random() < 0.1 else [line() for _ in range(chance.randrange(4))]

    rows = [
        {"a": chance.choice(first + ABSENT), "b": chance.choice(second + ABSENT), "lines": lines()}
        for _ in range(count)
    ]
    return [{name: value for name, value in row.items() if value is not MISSING} for row in rows]


def comparable(value):
    if isinstance(value, dict):
        return {name: comparable(member) for name, member in value.items()}
    if isinstance(value, list):
        return [comparable(element) for element in value]
    if type(value) in (int, float, Decimal):
        return ("number", float(value))
    return None if value is MISSING else value


def answer(evaluate, record):
    try:
        value = evaluate(record)
    except Exception:
        return "fails"
    return comparable(json.loads(json.dumps(value, default=lambda _: None))), Jsonata.boolize(value)


def library_answers(text, rows, numbers="plain"):
    """Row by row. Away from the departures that the docs list, the library as it comes must say the same."""
    ours, untouched = evaluator(Formula("jsonata", text, (("millis", 0),), numbers=numbers)), Jsonata(text)
    answers = [answer(ours, to_json(row)) for row in rows]
    for row, got in zip(rows, answers, strict=True) if numbers == "plain" else ():
        if not re.search(r"%|lowercase|= null|[0-9.]{13}|E\+300", text + to_json(row)):
            plain = json.loads(to_json(row), object_hook=lambda one: {k: v for k, v in one.items() if v is not None})
            assert got == answer(untouched.evaluate, plain), (text, row)
    return answers


def our_answers(expression, table, numbers):
    values, errors = expression(table, Reading(numbers=numbers))
    return [
        "fails" if error else (comparable(value), true)
        for value, true, error in zip(values.to_python(), truth(values), errors, strict=True)
    ]


def check(text, clock, chance, sizes):
    expression = Expression(text, Place("config.yaml", {}), clock)
    assert not expression.row_by_row, text
    for size in sizes:
        rows, numbers = records(chance, size), chance.choice(["plain", "plain", "semicolon"])
        ours = our_answers(expression, Rows.from_records(rows), numbers)
        for row, got, wanted in zip(rows, ours, library_answers(text, rows, numbers), strict=True):
            assert got == wanted, (text, row)


@pytest.mark.parametrize("text", FORMS)
def test_each_compiled_form(text, clock):
    check(text, clock, random.Random(text), [0, 1, 3, *[25] * 5])


def generate(chance, depth):
    if depth == 0:
        return chance.choice(["a", "b", "a", "b", "1", "0.1", "-3", "'a'", "''", "true", "a.k", "$count(lines)"])
    left, right = (generate(chance, chance.randrange(depth)) for _ in range(2))
    function = chance.choice(["string", "number", "round", "abs", "floor", "not", "exists", "trim", "length"])
    symbol = chance.choice(["&", "+", "-", "*", "/", "%", "=", "!=", "<", ">=", "and", "or", "??", "?:"])
    condition = f"({left} ? {right} : {generate(chance, depth - 1)})"
    return chance.choice(
        [f"${function}({left})", f"({left} {symbol} {right})", f"({left} {symbol} {right})", condition]
    )


@pytest.mark.parametrize("seed", range(2))
def test_forms_in_combination(seed, clock):
    chance = random.Random(seed)
    for _ in range(30):
        check(generate(chance, 4), clock, chance, [1, 20, 20])


@pytest.mark.parametrize("text", ["a & ''", "$round(a, 2)", "$round(a)", "a / 100", "a / b", "$string(a * b)"])
def test_doubles_of_every_size(text, clock):
    chance = random.Random(text)
    numbers = [round(chance.uniform(-1, 1) * 10 ** chance.randint(-6, 16), chance.randint(0, 9)) for _ in range(2000)]
    rows = [{"a": a, "b": b} for a, b in zip(numbers, reversed(numbers), strict=True)]
    table = Rows({"a": Column(pl.Series(numbers)), "b": Column(pl.Series(numbers[::-1]))}, len(numbers))
    values, errors = Expression(text, Place("config.yaml", {}), clock)(table, Reading())
    ours = ["fails" if error else comparable(value) for value, error in zip(values.to_python(), errors, strict=True)]
    for row, got, wanted in zip(rows, ours, library_answers(text, rows), strict=True):
        if wanted == "fails" or not (isinstance(wanted[0], str) and abs(float(wanted[0])) > 2**53):
            assert got == (wanted if wanted == "fails" else wanted[0]), row
