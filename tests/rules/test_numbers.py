import random
from decimal import Decimal

import polars as pl
import pytest
from babel.numbers import format_decimal

from rowgate.data import Column, Reading
from rowgate.data.numbers import NumberReader
from rowgate.errors import RowgateError

STYLES = ["plain", "cell", "semicolon", ".", ","]


@pytest.mark.parametrize(
    ("text", "readings"),  # in the order of STYLES; x is no number, and ? is ambiguous
    [
        ("+5", "5 5 5 5 5"),
        ("−007", "-7 -7 -7 -7 -7"),
        ("-.5", "-0.5 -0.5 -0.5 -0.5 x"),
        ("5.", "5 5 5 5 x"),
        ("1e3", "1e3 1e3 1e3 1e3 1e3"),
        ("1,5E+03", "x 1.5E+03 1.5E+03 x 1.5E+03"),
        ("49,90", "x 49.90 49.90 x 49.90"),
        ("0,125", "x 0.125 0.125 x 0.125"),
        ("0.125", "0.125 0.125 0.125 0.125 x"),
        ("1,234", "x ? ? 1234 1.234"),
        ("-1.234", "-1.234 -1.234 ? -1.234 -1234"),
        ("1234,567", "x 1234.567 1234.567 x 1234.567"),
        ("1.234,50", "x 1234.50 1234.50 x 1234.50"),
        ("1,234.50", "x 1234.50 1234.50 1234.50 x"),
        ("1,234,567", "x 1234567 1234567 1234567 x"),
        ("1\u202f234,50", "x 1234.50 1234.50 x 1234.50"),
        ("1 234", "x 1234 1234 1234 1234"),
        ("1'234.50", "x 1234.50 1234.50 1234.50 x"),
        ("12,34,567.5", "x 1234567.5 1234567.5 1234567.5 x"),
        ("1,2,3", "x x x x x"),
        ("12 34", "x x x x x"),
        ("$5", "x x x x x"),
        ("-", "x x x x x"),
        pytest.param("9" * 5000, "x x x x x", id="endless"),
    ],
)
def test_a_number_is_read_by_the_files_style(text, readings):
    read = [NumberReader("n")(Column.from_python([text]), Reading(numbers=style)) for style in STYLES]
    assert ["?" if ambiguous[0] else numbers.text[0] or "x" for numbers, ambiguous in read] == readings.split()


def test_numbers_keep_every_digit_and_integers_stay_native():
    reader = NumberReader("n")
    exact = ["0.1000000000000000000001", 2**70, Decimal("1.50"), True, None]
    assert reader(Column.from_python(exact), Reading())[0].to_python() == [Decimal(exact[0]), *exact[1:3], None, None]
    assert reader(Column.from_python(["1", 2, "x"]), Reading())[0].values.dtype == pl.Int64


@pytest.mark.parametrize("batches", [[["1.234", "2,5"]], [["1.234"], ["2,5"]], [["1.000,5"], ["7"], ["1.234"]]])
def test_a_column_with_both_marks_fails_the_run(batches):
    reader = NumberReader("price")
    with pytest.raises(RowgateError, match=r"a\.csv: price .* `decimal"):
        for batch in batches:
            reader(Column.from_python(batch), Reading("a.csv", "cell"))


def test_each_file_has_its_own_marks():
    reader = NumberReader("price")
    assert reader(Column.from_python(["1.234"]), Reading("a.csv", "cell"))[0].text[0] == "1.234"
    assert reader(Column.from_python(["2,5", "1.5"]), Reading("b.csv", "cell"))[0].text.to_list() == ["2.5", "1.5"]


@pytest.mark.parametrize("locale", ["en", "de", "fr", "sv", "en_IN"])
def test_what_a_locale_writes_is_read_as_meant_or_refused(locale):
    rng = random.Random(locale)
    meant = [Decimal(rng.randint(-(10**n), 10**n)).scaleb(-rng.randrange(4)) for n in range(1, 13) for _ in range(40)]
    cells = Column.from_python([format_decimal(number, locale=locale) for number in meant])
    numbers, ambiguous = NumberReader("n")(cells, Reading(numbers="semicolon"))
    assert numbers.to_python() == [None if unsure else n for n, unsure in zip(meant, ambiguous, strict=True)]
    assert ambiguous.mean() < 0.15
