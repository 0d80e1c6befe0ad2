import csv
import io
import json
from datetime import date

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate.authoring.draft import path_of, scalar
from rowgate.config import Document
from rowgate.mapping.path import read_steps


@pytest.fixture
def from_file(project, init):
    return lambda content, name="in.csv", *args: init("--file", project.write(name, content).name, *args)


def as_csv(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def test_a_messy_export_becomes_a_table(from_file):
    new = from_file(
        "Member export\n"
        "Member No.,Full Name,E-Mail,Area,Fee ($),Active,Notes\n"
        '1,Ada Quill,ada@example.org,00501,"1,250.50",TRUE,\n'
        "2,Bo Ek,bo(at)example.org,10001,7,false,late\n"
        "3,陈静,chen@example.org,94105,12.5,true,\n"
        "4,Dee,dee@example.org,94105,n/a,true,\n"
        "Total,,,,1270,,\n"
    )
    assert new.rules == {
        "member_no": "required|integer|unique",
        "full_name": "required",
        "e_mail": "required|email",
        "area": "required",
        "fee": "numeric",
        "active": "required|boolean",
        "notes": None,
    }
    assert new.config["load"]["key"] == ["member_no"]
    assert "rowgate run new --dry-run" in new.said
    assert new.run() == new.run() == (5, 3, 1)
    assert new.rows() == [
        (1, "Ada Quill", "ada@example.org", "00501", 1250.5, 1, None),
        (3, "陈静", "chen@example.org", "94105", 12.5, 1, None),
        (4, "Dee", "dee@example.org", "94105", None, 1, None),
    ]


@pytest.mark.parametrize("batch_rows", ["1", "1000"])
@pytest.mark.parametrize(
    ("values", "rule"),
    [
        (["10001", "10002", "10003", "00501"], None),
        (["4000123412341234", "4000123412345678"], None),
        (["+4670123456", "+4670123457"], None),
        (["1204", "12E4"], None),
        (["1", "2", "3", "4.5"], "numeric"),
        (["0", "1", "1"], "integer"),
        (["1", "two", "three"], None),
        (["1,234", "2,500"], None),
        (["1,234", "2,5"], "numeric"),
        (["2026-01-31", "1 Jul 2026", "soon"], None),
        (["2026-01-31", "1 Jul 2026"] * 5 + ["shortly"], "date"),
        (["1"] * 40 + ["12A", "C7"], None),
        (["1"] * 40 + ["<5", "<5", "ca. 3"], None),
        (["$1,200.50", "(3.00)", "4-", "5 USD"], "money:$,USD"),
        (["1 200,50 €", "-€3"], "money:€"),
        (["12.50", "(3.00)"], "money"),
        (["$1", "€2"], None),
        (["(1)", "(2)"], None),
        (["12.5%", "7 %"], "percent"),
        (["Yes", "no", "YES"], "boolean:yes,no"),
        (["Yes", "no", "maybe"], None),
        (["NO", "NO"], None),
        (["03/04/2026", "25/04/2026"], "date_format:DD/MM/YYYY"),
        (["3/4/2026 8:05 PM", "4/25/2026 11:00 AM"], "date_format:MM/DD/YYYY h:mm A"),
        (["03.04.2026 08:00:01", "25.04.2026 18:00:00"], "date_format:DD.MM.YYYY HH:mm:ss"),
        (["03/04/2026", "25/04/2026", "04/25/2026"], None),
        (["03/04/2026", "25/04/2026", "2026-04-01"], None),
        (["https://example.org/a", "http://example.org"], "url"),
    ],
)
def test_the_rule_rests_on_every_value(from_file, monkeypatch, batch_rows, values, rule):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    new = from_file(as_csv(["name", "value"], *(["x", value] for value in values)))
    assert new.rules["value"] == (f"required|{rule}" if rule else "required")
    assert new.run()[2] == values.count("shortly")


def test_dates_with_two_readings_stay_text_and_say_how_to_settle_it(from_file):
    new = from_file("id,joined\n1,03/04/2026\n2,05/06/2026\n")
    advice = "date_format:DD/MM/YYYY or date_format:MM/DD/YYYY"
    assert advice in new.said
    assert advice in new.path.read_text(encoding="utf-8")
    new.run()
    assert new.rows("joined") == [("03/04/2026",), ("05/06/2026",)]


def test_a_repeated_id_is_reported_and_a_repeated_reference_is_no_key(from_file):
    new = from_file("id,name\n1,a\n2,b\n2,c\n3,d\n")
    assert new.run() == (4, 3, 1)
    new.path.unlink()
    new = from_file("order_id,item\n1,a\n1,b\n2,c\n")
    assert new.config["load"] == {"database": "new.db", "table": "new", "mode": "replace"}


def test_awkward_names_give_valid_yaml_and_lose_no_column(from_file):
    header = ["", 'it\'s "x"', "a.b", "note", "note", "नाम", "no", "x\nload: {}", "y\u2028map: 1", "*", "A b", "a\\b"]
    new = from_file(as_csv(header, [f"v{n}" for n in range(len(header))]))
    assert set(new.config) == {"description", "source", "validate", "load"}
    assert new.run() == (1, 1, 0)
    assert sorted(new.rows()[0]) == sorted(f"v{n}" for n in range(len(header)))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text(st.sampled_from("aeno01.:#-'\"\\$/|{[,* \n\x85\u2028\x1bé_") | st.characters(codec="utf-8"), max_size=6))
def test_any_text_reads_back_from_yaml_and_from_a_path(text):
    document = f"{scalar(text)}: {{a: {scalar(text)}}}\n# {scalar(text)}\n"
    assert Document.parse(document, "").data == yaml.safe_load(document) == {text: {"a": text}}
    assert read_steps(path_of([text])) == (text,)


def test_another_encoding_is_asked_for_and_kept(project, from_file):
    content = "Artikelnummer;Größe;Preis\nA-1;1.200;49,90\n".encode("cp1252")
    refused = project.cli("init", "new", "--file", project.write("in.csv", content))
    assert refused.exit == 1
    assert "--set source.encoding=" in refused.stderr
    assert not (project.folder / "include").exists()
    new = from_file(content, "in.csv", "--set", "source.encoding=cp1252")
    new.run()
    assert new.rows("artikelnummer, größe, preis") == [("A-1", 1200, 49.9)]


def test_records_are_found_inside_a_wrapper_and_objects_become_columns(from_file):
    orders = [{"id": 1, "buyer": {"firstName": "Ada"}, "tags": ["a"]}, {"id": 2, "buyer": None, "tags": []}]
    new = from_file(json.dumps({"page": 1, "data": {"orders": orders}}), "in.json")
    new.run()
    assert new.rows("id, buyer_first_name, tags") == [(1, "Ada", '["a"]'), (2, None, "[]")]


def test_a_list_of_one_record_is_no_wrapper_and_a_long_integer_keeps_its_digits(from_file):
    new = from_file('[{"id": 12345678901234567890123, "items": [{"a": 1}]}]', "in.json")
    new.run()
    assert new.rows() == [("12345678901234567890123", '[{"a":1}]')]


def test_xml_attributes_become_columns(from_file):
    orders = '<order id="007"><sum unit="SEK">90</sum></order><order id="008"><sum unit="EUR">9.5</sum></order>'
    new = from_file(f"<shop><orders>{orders}</orders></shop>", "in.xml")
    new.run()
    assert new.rows("id, sum, sum_unit") == [("007", 90, "SEK"), ("008", 9.5, "EUR")]


def test_a_workbook_column_of_codes_and_numbers_becomes_text(from_file):
    book = openpyxl.Workbook()
    for row in (["Stock"], [], ["SKU", "Day", "Area"], ["a", date(2026, 1, 2), "00501"], ["b", "5 Jan 2026", 10001]):
        book.active.append(row)
    book.save(content := io.BytesIO())
    new = from_file(content.getvalue(), "in.xlsx")
    new.run()
    assert new.rows() == [("a", "2026-01-02", "00501"), ("b", "2026-01-05", "10001")]


def test_a_pattern_with_no_key_appends_each_file_once(project, init):
    project.write("inbox/1.csv", "item,count\na,1\n")
    new = init("--file", "inbox/*.csv")
    assert new.run() == (1, 1, 0)
    project.write("inbox/2.csv", "item,count\nb,2\n")
    assert new.run() == (1, 1, 0)
    assert new.rows() == [("a", 1), ("b", 2)]


def test_a_config_is_never_overwritten(project, from_file):
    new = from_file("id\n1\n")
    new.path.write_text("mine")
    result = project.cli("init", "new", "--file", "in.csv")
    assert (result.exit, new.path.read_text()) == (2, "mine")
    assert "exists already" in result.stderr


@pytest.mark.parametrize(
    ("args", "exit", "said"),
    [
        (["../up", "--file", "in.csv"], 2, "cannot name a pipeline"),
        (["my list", "--file", "in.csv"], 2, "cannot name a pipeline"),
        (["new"], 2, "give either --file"),
        (["new", "--table", "t"], 2, "give either --file"),
        (["new", "--file", "inn.csv"], 1, 'Did you mean "in.csv"?'),
        (["new", "--file", "*.xml"], 1, "no file matches"),
        (["new", "--file", "none.json"], 1, "holds no record"),
        (["new", "--file", "in.csv", "--set", "source.shet=a"], 2, 'Did you mean "sheet"?'),
    ],
)
def test_a_refusal_writes_nothing(project, args, exit, said):
    project.write("in.csv", "id\n1\n")
    project.write("none.json", "[]")
    result = project.cli("init", *args)
    assert result.exit == exit
    assert said in result.stderr
    assert not (project.folder / "include").exists()


def test_braces_may_be_part_of_a_files_name(project, init):
    assert init("--file", str(project.write("stock {final}.csv", "id\n1\n2\n"))).run() == (2, 2, 0)
