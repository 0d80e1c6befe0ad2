import gzip
import io
import re
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from .reading import read, refusal


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(data := io.BytesIO())
    return data.getvalue()


def edited(data, pattern, replacement, part="sheet1"):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name)) if part in name else old.read(name))
    return result.getvalue()


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (7.0, "0.00", 7),
        ("00501", "@", "00501"),
        (501, "00000", "00501"),
        (5011234, "00000\\-0000", "00501-1234"),
        (1234567890123456, "General", 1234567890123456),
        (True, "General", True),
        (" x ", "General", "x"),
        (date(2026, 7, 1), "DD/MM/YYYY", "2026-07-01"),
        (date(2026, 7, 1), '[$-sv-SE]d" th "mmm', "2026-07-01"),
        (datetime(2026, 7, 1), "yyyy-mm-dd hh:mm", "2026-07-01T00:00:00"),
        (datetime(2026, 7, 1, 8), "yyyy-mm-dd", "2026-07-01T08:00:00"),
        (time(8, 30), "h:mm", "08:30:00"),
        (timedelta(hours=30, minutes=15), "[h]:mm", "30:15:00"),
    ],
)
def test_a_cell_is_what_the_sheet_shows(value, number_format, expected):
    data = workbook(lambda book: setattr(book["S"]["A2"], "number_format", number_format), S=[["v"], [value]])
    (row,) = read("a.xlsx", data).rows
    assert (row["v"], type(row["v"])) == (expected, type(expected))


@pytest.mark.parametrize(
    ("stored", "digits"), [(b"4.00123456789012E+015", "4001234567890120"), (b"8.9441E+19", "89441000000000000000")]
)
def test_a_long_id_stored_with_an_exponent_is_its_digits(stored, digits):
    (chunk,) = read("a.xlsx", edited(workbook(S=[["v"], [0.5]]), rb"0\.5<", stored + b"<")).chunks
    assert chunk.table.field("v").text.to_list() == [digits]


def test_float_noise_is_dropped():
    data = edited(workbook(S=[["v"], [0.5]]), rb"0\.5<", b"0.30000000000000004<")
    assert read("a.xlsx", data).rows == [{"v": Decimal("0.3")}]


@pytest.mark.parametrize("wanted", [["id"], ()])
def test_titles_and_empty_rows_are_passed_over(wanted):
    result = read("a.xlsx", workbook(S=[["Stock"], [], ["id", "n", " "], [1, "a"], [], [" "], [2]]), wanted)
    assert (result.rows, result.lines) == ([{"id": 1, "n": "a"}, {"id": 2, "n": None}], [4, 7])


def test_wrong_stored_dimensions_lose_nothing():
    data = edited(workbook(S=[["a", "b"], [1, 2]]), rb'ref="A1:B2"', b'ref="A1:A1"')
    assert read("a.xlsx", data).rows == [{"a": 1, "b": 2}]


def test_a_merged_cell_fills_its_rows():
    data = workbook(lambda book: book["S"].merge_cells("A2:A3"), S=[["a", "b"], ["x", 1], [None, 2], [None, 3]])
    assert [row["a"] for row in read("a.xlsx", data).rows] == ["x", "x", None]


def test_a_cell_with_no_value_to_give_rejects_its_row():
    data = workbook(S=[["a", "b"], ["#N/A", 1], ["=1+1", 2], [3, "#REF!"], [4, 5, 6]])
    result = read("a.xlsx", data, ["a"])
    assert result.rows == [{"a": 3, "b": "#REF!"}]
    assert [(line, raw) for line, raw, _ in result.unparsed] == [(2, "#N/A\t1"), (3, "=1+1\t2"), (5, "4\t5\t6")]


def test_a_formula_gives_its_stored_result_but_not_a_placeholder():
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write_formula("A2", "=1+1", value=2)
        sheet.write_formula("A3", "=1+2")
    result = read("a.xlsx", data.getvalue())
    assert result.rows == [{"a": 2}]
    assert "never calculated" in result.unparsed[0][2]


def test_choosing_the_sheet():
    data = workbook(Notes=[["Read me"]], Jan=[["id", "x"], [1, 1]], Feb=[["id"], [2]], Empty=[])
    assert read("a.xlsx", data, ["id", "x"]).rows == [{"id": 1, "x": 1}]
    assert read("a.xlsx", data, ["id"], sheet="feb").rows == [{"id": 2}]
    assert refusal("a.xlsx", data, ["id"]).endswith("Set `sheet` to one of: Jan, Feb.")
    assert 'Did you mean "Jan"?' in refusal("a.xlsx", data, sheet="Jna")


def test_gzip():
    assert read("a.xlsx.gz", gzip.compress(workbook(S=[["a"], [1]]))).rows == [{"a": 1}]


def test_what_is_no_workbook_is_explained():
    data = workbook(S=[["a"], [1]])
    assert "password" in refusal("a.xls", b"\xd0\xcf\x11\xe0" + bytes(600))
    assert "damaged" in refusal("a.xlsx", data[:-40])
    assert "damaged" in refusal("a.xlsx", edited(data, rb"</sheetData>", b""))
    assert "entities" in refusal("a.xlsx", edited(data, rb"<worksheet", b'<!DOCTYPE a [<!ENTITY e "x">]><worksheet'))


CELLS = (
    st.integers(-(10**14), 10**14) | st.booleans() | st.text("a0=<& é日\n", min_size=1, max_size=5).map("x{}x".format)
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELLS, st.none() | CELLS), max_size=6))
def test_reads_back_what_xlsxwriter_wrote(rows):
    with xlsxwriter.Workbook(data := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("p", "q"), *rows]):
            sheet.write_row(number, 0, row)
    assert read("a.xlsx", data.getvalue()).rows == [{"p": p, "q": q} for p, q in rows]


def test_strict_open_xml():
    data = workbook(S=[["id", "day", "at", "took"], [1, date(2026, 7, 1), time(8), timedelta(hours=30)]])
    for cell, iso in {b"B2": b"2026-07-01", b"C2": b"07:59:59.99999999999680", b"D2": b"1900-01-01T06:00:00"}.items():
        data = edited(data, rb'(r="%s" s="\d") t="n"><v>[^<]*' % cell, rb'\1 t="d"><v>' + iso)
    data = edited(
        data, rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006", rb"purl.oclc.org/ooxml/\1", ""
    )
    assert read("a.xlsx", data).rows == [{"id": 1, "day": "2026-07-01", "at": "08:00:00", "took": "30:00:00"}]


@pytest.mark.parametrize(
    ("id", "stored", "shown"),
    [(31, 46204, "2026-07-01"), (57, 46204.5, "2026-07-01T12:00:00"), (32, 0.5, "12:00:00"), (79, 1.25, "30:00:00")],
)
def test_regional_built_in_formats(id, stored, shown):
    data = workbook(lambda book: setattr(book["S"]["A2"], "number_format", "0.00"), S=[["v"], [stored]])
    assert read("a.xlsx", edited(data, rb'numFmtId="2"', b'numFmtId="%d"' % id, "styles")).rows == [{"v": shown}]


@pytest.mark.parametrize("inline", [False, True])
def test_escapes_and_rich_text(inline):
    texts = ["a\vb", "a_x000B_b", "box005F_1", "a\r\nb"]
    with xlsxwriter.Workbook(data := io.BytesIO(), {"constant_memory": inline}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["v", *texts])
        sheet.write_rich_string(5, 0, "two ", book.add_format({"bold": True}), "runs")
    assert [row["v"] for row in read("a.xlsx", data.getvalue()).rows] == [*texts[:3], "a\nb", "two runs"]


def test_a_phonetic_guide_is_no_part_of_the_text():
    data = edited(
        workbook(S=[["v"], ["東京"]]), rb"(?<!>v)</t>", '</t><rPh sb="0" eb="2"><t>トウ</t></rPh>'.encode(), "xl/"
    )
    assert read("a.xlsx", data).rows == [{"v": "東京"}]


def test_dates_from_1904():
    with xlsxwriter.Workbook(data := io.BytesIO(), {"date_1904": True, "default_date_format": "d/m/yy"}) as book:
        book.add_worksheet().write_column(0, 0, ["v", date(2026, 7, 1)])
    assert read("a.xlsx", data.getvalue()).rows == [{"v": "2026-07-01"}]


def test_cells_and_rows_need_not_state_their_places():
    data = edited(workbook(S=[["a", "b"], [1, 2]]), rb' r="\w+"', b"")
    assert (read("a.xlsx", data).rows, read("a.xlsx", data).lines) == ([{"a": 1, "b": 2}], [2])


@pytest.mark.parametrize("titles", [[], [["Sales"]], [["Sales"], []], [["Sales"], ["In euros"], []]])
@pytest.mark.parametrize("band", [["Who", None, "What"], [None, "Before", None, "After"], [None, None, "What"]])
def test_group_labels_above_the_header_are_passed_over(titles, band):
    data = workbook(S=[*titles, band, ["id", "name", "item", "n"], [1, "a", "b", 2]])
    assert read("a.xlsx", data).rows == [{"id": 1, "name": "a", "item": "b", "n": 2}]


def test_an_error_cell_may_be_declared_to_mean_no_value():
    assert read("a.xlsx", workbook(S=[["a", "b"], ["#N/A", -999]]), nulls=["#N/A", "-999"]).rows == [
        {"a": None, "b": None}
    ]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.datetimes(datetime(1900, 3, 1)).map(lambda at: at.replace(microsecond=0)), min_size=1, max_size=9))
def test_times_are_those_that_openpyxl_reads(moments):
    data = workbook(S=[["v"], *([moment] for moment in moments)])
    _, *theirs = openpyxl.load_workbook(io.BytesIO(data))["S"].values
    assert read("a.xlsx", data).rows == [{"v": moment.isoformat()} for (moment,) in theirs]


def test_an_error_cell_is_never_loaded_as_text(project):
    project.write("in.xlsx", workbook(S=[["id", "b"], [1, "#REF!"], [2, "x"]]))
    project.config("source: {file: in.xlsx}\nload: {database: out.db, table: t, key: [id]}")
    assert project.cli("run", ".").exit == 0
    assert project.rows("SELECT * FROM t") == [(2, "x")]
