import csv
import io
import json
import random
import textwrap
from dataclasses import astuple
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

import pytest
from babel import numbers

from tests.conftest import Project

ORDERS = [
    {"id": 1, "to": {"city": "東京"}, "items": [{"sku": "nut", "n": 20}, {"sku": "bolt"}], "tags": ["a", "b"]},
    {"id": 22, "to": {"city": "Łódź"}, "items": {"sku": "e\u0301", "n": 3}, "late": True},
]


def table(project: Project, records: Any, *arguments: str) -> str:
    done = project.cli("table", *arguments, stdin=records if isinstance(records, str) else json.dumps(records))
    assert (done.exit, done.stderr) == (0, "")
    return done.stdout


def cells(project: Project, values: list[Any], options: str = "") -> list[str]:
    text = table(project, [{"v": value} for value in values], f"v{options}", "--format", "csv")
    return [cell for (cell,) in csv.reader(io.StringIO(text))][1:]


@pytest.mark.parametrize("batch_rows", ["1", "9"])
def test_a_box_aligns_wide_characters_and_nested_lists(project, monkeypatch, batch_rows):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    columns = 'id{align:right},to.city:"City, town",items[sku,n{align:center}]:Lines,tags'
    assert table(project, ORDERS, "--line-numbers", columns) == textwrap.dedent("""\
        ┌───┬────┬────────────┬───────┬────┬──────┐
        │ # │ id │ City, town │ Lines │    │ tags │
        │   │    │            │ sku   │ n  │      │
        ├───┼────┼────────────┼───────┼────┼──────┤
        │ 1 │  1 │ 東京       │ nut   │ 20 │ a, b │
        │   │    │            │ bolt  │    │      │
        │ 2 │ 22 │ Łódź       │ e\u0301     │ 3  │      │
        └───┴────┴────────────┴───────┴────┴──────┘
    """)


def test_a_width_wraps_at_spaces_and_inside_long_words(project):
    drawn = table(project, {"a": "to be 漢字漢字\nor", "b": 1}, "a{width:5},b").splitlines()
    assert drawn[3:-1] == ["│ to be │ 1 │", "│ 漢字  │   │", "│ 漢字  │   │", "│ or    │   │"]


def test_no_columns_means_all_however_late_they_come(project, monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    assert table(project, [{}, {"a.b": 1}, {"c": {"d": None}, "a.b": None}], "--format", "md") == (
        '| a.b | c |\n| ---: | --- |\n|  |  |\n| 1 |  |\n|  | {"d":null} |\n'
    )


def test_csv_repeats_a_record_beside_each_element(project):
    assert table(project, ORDERS, "id,items[sku],items.n,tags[1]", "--format", "csv") == (
        "id,items.sku,items.n,tags[1]\n1,nut,20,b\n1,bolt,20,b\n22,e\u0301,3,\n"
    )


def test_no_records(project):
    assert table(project, "[]") == table(project, "") == ""
    assert table(project, "[]", "id") == "┌────┐\n│ id │\n├────┤\n└────┘\n"


def test_markdown_keeps_data_as_text(project):
    drawn = table(project, {"a|b": "<b>\\|&\r\n![x](y)"}, "--format", "md")
    assert drawn == "| a\\|b |\n| --- |\n| &lt;b&gt;\\\\\\|&amp;<br>![x]\\(y) |\n"


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(project):
    formulas = ["=A1", "+1+1", "-2+3", "@x", " =A1", "\t=A1"]
    assert cells(project, formulas) == [f"'{formula}" for formula in formulas]
    plain = ["-4.5", 'a,"b"\nc', "a\tb", ""]
    assert cells(project, [-3, *plain]) == ["-3", *plain]
    assert table(project, {"=A1": "x;=A1"}, "--format", "csv") == '\'=A1\n"x;=A1"\n'


@pytest.mark.parametrize("format", ["ascii", "md", "csv"])
def test_terminal_escapes_are_spelt_out(project, format):
    drawn = table(project, {"\x1b[2J": ["\x9b1m\r\u202e"], "o": {"k": "\x9d"}}, "--format", format)
    assert drawn.replace("\n", "").isprintable()
    assert "x1b[2J" in drawn


@pytest.mark.parametrize(
    ("options", "value", "text"),
    [
        ("format:number", 1234567.8915, "1,234,567.892"),
        ("format:number,decimals:0", -2.5, "-3"),
        ("format:number,decimals:1", -0.01, "0.0"),
        ("format:number", "n/a", "n/a"),
        ("format:percent;decimals:1", "0.1275", "12.8%"),
        ("format:currency", -1234.5, "-$1,234.50"),
        ("format:currency,currency:JPY", 1234.5, "¥1,235"),
        ("format:currency,currency:EUR,locale:de-DE", 1234.5, "1.234,50\xa0€"),
        ("format:date", "2031-03-09T23:30:00-08:00", "Mar 9, 2031"),
        ("format:date,style:long,locale:fr", "2031-03-09", "9 mars 2031"),
        ("format:date", "2031-02-30", "2031-02-30"),
        ("format:time,locale:en-GB", "07:05:09", "07:05:09"),
        ("format:time,style:long,locale:en-GB", "2031-03-09T23:30:00+05:30", "23:30:00 +0530"),
        ("format:datetime,style:short,locale:de", "2031-03-09 23:30:00.5Z", "09.03.31, 23:30"),
    ],
)
def test_formats(project, options, value, text):
    assert cells(project, [value, None], f"{{{options}}}") == [text, ""]


@pytest.mark.parametrize("locale", ["en_US", "en_IN", "de_CH", "es", "ar_EG", "tr", "sv"])
def test_numbers_are_written_as_babel_writes_them(project, locale):
    rng = random.Random(locale)
    values = [Decimal(rng.choice([1, -1]) * rng.randint(5000, 10 ** rng.randint(4, 20))) / 10**4 for _ in range(200)]
    with localcontext(rounding=ROUND_HALF_UP):
        expected = {
            "number": [numbers.format_decimal(value, locale=locale) for value in values],
            "percent": [numbers.format_percent(value, locale=locale) for value in values],
            "currency": [numbers.format_currency(value, "USD", locale=locale) for value in values],
        }
    for format, texts in expected.items():
        assert cells(project, list(map(str, values)), f"{{format:{format},locale:{locale}}}") == texts


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("a,", "expected a name at character 3"),
        ("a[b", 'expected "]"'),
        ("a{widht:3}", 'Did you mean "width"?'),
        ("a{width:0}", "from 1 to 1000"),
        ("a{decimals:2}", "needs a `format`"),
        ("a{format:number,locale:xx}", 'unknown locale "xx"'),
        ("a{format:currency,currency:EU}", 'unknown currency "EU"'),
    ],
)
def test_mistakes_are_named(project, columns, message):
    done = project.cli("table", columns, stdin="[]")
    assert done.exit == 2
    assert message in done.stderr


def test_bad_input_draws_nothing(project):
    message = "stdin: record 2 is not an object with named fields.\n"
    assert astuple(project.cli("table", stdin='[{"a": 1}, 2]')) == (1, "", message)
