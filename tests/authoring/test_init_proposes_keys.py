"""What `init` works out about how a file is written."""

import json

import pytest

from tests.files.test_xlsx import workbook
from tests.files.test_zip import zipped


@pytest.fixture
def loaded(project, init):
    def loaded(content, name="in.csv"):
        new = init("--file", project.write(name, content).name)
        assert new.run()[2] == 0
        assert "max_rejected" not in new.config["validate"]
        return new

    return loaded


@pytest.mark.parametrize("batch_rows", ["1", "100"])
def test_markers_for_no_value_are_proposed_field_by_field(loaded, monkeypatch, batch_rows):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    new = loaded("land,n,day,zip,ok,note\nNA,-,n/a,NA,?,NULL\nGB,NA,2026-01-02,00501,Y,-\nFR,3,null,10001,N,x\n")
    assert new.rows() == [
        ("NA", None, None, None, None, None),
        ("GB", None, "2026-01-02", "00501", 1, "-"),
        ("FR", 3, None, "10001", 0, "x"),
    ]


def test_amounts(loaded):
    new = loaded('[{"sum": "$1,200.50", "off": "12.5%"}, {"sum": "(3)", "off": "-"}]', "in.json")
    assert new.rows() == [(1200.5, 0.125), (-3, None)]


@pytest.mark.parametrize(
    ("text", "keys", "titles"),
    [
        ('id\ttitle\n1\t"Heroes\n2\t12"\n', {"quote": "none"}, ['"Heroes', '12"']),
        ('id\ttitle\n1\t"Weird" Al\n2\tx\n', {"quote": "none"}, ['"Weird" Al', "x"]),
        ('id\ttitle\n1\t\\N\n2\t"a\\tb"\n', {"escape": "backslash"}, [None, '"a\tb"']),
        ('"id"\t"title"\n1\t\\N\n2\t"a\\tb"\n', {"escape": "backslash", "quote": '"'}, [None, "a\tb"]),
        ("id\ttitle\n1\t\\N\n2\tC:\\temp\\Users\n", {}, [None, "C:\\temp\\Users"]),
        ('id,title\n1,"say \\"hi\\", ok"\n', {"escape": "backslash"}, ['say "hi", ok']),
        ("id::title\n1::a, b: c\n", {"delimiter": "::"}, ["a, b: c"]),
        ("id::title::a|b\n1::x::c\n2::y::d|e|f\n", {"delimiter": "::"}, ["x", "y"]),
        ("id,title,a::b\n1,x,c::d\n", {}, ["x"]),
        ("id~|~title\n1~|~a\n", {"delimiter": "~|~"}, ["a"]),
        ("id|title\n1|a::b\n", {}, ["a::b"]),
    ],
)
def test_quotes_escapes_and_delimiters(loaded, text, keys, titles):
    new = loaded(text, "in.txt")
    assert {key: value for key, value in new.config["source"].items() if key != "file"} == keys
    assert new.rows("title") == [(title,) for title in titles]


@pytest.mark.parametrize("text", ['id,title\n1,"open\n2,x\n', 'id\ttitle\n1\t"a ""b"" c"\n2\t"open\n'])
def test_damage_is_not_explained_away(project, text):
    result = project.cli("init", "new", "--file", project.write("in.txt", text))
    assert result.exit == 1 and "never closed" in result.stderr


@pytest.mark.parametrize("batch_rows", ["1", "100"])
@pytest.mark.parametrize("footer", ["\nGenerated on 1 July\n", "(2 rows)\n", "Total,3\nSource: our books,\n© 2026\n"])
def test_footers_are_skipped(loaded, monkeypatch, footer, batch_rows):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    assert loaded(f"year,n\n2025,1\n2026,2\n{footer}").rows() == [(2025, 1), (2026, 2)]


def test_a_guess_that_would_fail_the_run_gives_way(loaded):
    new = loaded("n,email\n1,a@example.org\n2,b@example.org\n3,c@example.org\nmany,ask Bo\n")
    assert new.config["validate"]["rules"] == {"email": {"rule": "required", "warn": "email"}, "n": "required"}
    assert "n stays text, as 1 value would fail the rule integer" in new.said


@pytest.mark.parametrize(
    "document",
    [
        [["id", "name"], [1, "a"], [2, "b"]],
        {"range": "A1:B3", "values": [["id", "name"], [1, "a"], [2, "b"]]},
        {"columns": ["id", "name"], "data": [["1", "a"], ["2", "b"]]},
    ],
)
def test_lists_of_lists(loaded, document):
    assert loaded(json.dumps(document), "in.json").rows() == [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    "inner", [{"a.csv": "id::n\n1::NA\n2::3\nTotal::3\n"}, {"a.json": '{"r": [{"id": 1}, {"id": 2, "n": 3}]}'}]
)
def test_a_zip(loaded, inner):
    assert loaded(zipped(inner), "in.zip").rows() == [(1, None), (2, 3)]


@pytest.mark.parametrize("batch_rows", ["1", "100"])
def test_xml_has_one_shape(loaded, monkeypatch, batch_rows):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    orders = "<o><id>1</id><price>5</price><tag>a</tag></o>"
    orders += '<o><id>2</id><price cur="EUR">6.5</price><tag>b</tag><tag>c</tag></o>'
    new = loaded(f"<r>{orders}</r>", "in.xml")
    assert new.rows("id, price, price_cur, tag") == [(1, 5, None, '["a"]'), (2, 6.5, "EUR", '["b","c"]')]


def test_the_map_changes_nothing_when_it_is_switched_on(loaded):
    new = loaded('[{"id": 1, "tags": [], "any": ["a", "b"]}, {"id": 2, "tags": [1], "any": "c"}]', "in.json")
    before = new.rows()
    new.uncomment_map()
    new.run()
    assert new.rows() == before == [(1, "[]", '["a","b"]'), (2, "[1]", "c")]


def test_other_files_headers_become_aliases(project, init):
    project.write("inbox/a.csv", "Artikel;n\nA;1\n")
    project.write("inbox/b.csv", "n,sku\n2,B\n")
    project.write("inbox/c.csv", "sku,n\nC,3\n")
    new = init("--file", "inbox/*.csv")
    assert new.config["source"]["aliases"] == {"sku": ["Artikel"]}
    assert new.run() == (3, 3, 0)


def test_folders_are_text_and_part_of_the_key(project, init):
    project.write("d/month=01/a.csv", "id\n1\n")
    project.write("d/month=12/a.csv", "id\n1\n")
    new = init("--file", "d/*/*.csv")
    assert new.run() == (2, 2, 0)
    assert sorted(new.rows()) == [(1, "01"), (1, "12")]


def test_a_workbook_with_notes_a_margin_and_unformatted_dates(project, loaded):
    table = [[None, "id", "joined"], *([None, n, 46000 + n] for n in range(3))]
    new = loaded(workbook(Notes=[["Read me"], ["Figures are final"]], Data=table), "in.xlsx")
    assert (new.config["source"]["sheet"], new.rows()) == ("Data", [(0, 46000), (1, 46001), (2, 46002)])
    assert "if they are a spreadsheet's dates" in new.said
    alike = project.cli("init", "other", "--file", project.write("b.xlsx", workbook(Jan=table, Feb=table[:3])))
    assert alike.exit == 1 and "source.sheet" in alike.stderr


def test_a_footer_may_hold_the_delimiter(loaded):
    assert loaded("id,a,b\n1,x,y\nPrinted on July 1, 2026\n").rows() == [(1, "x", "y")]


@pytest.mark.parametrize(
    ("inside", "rows"),
    [("<about>x</about><o><id>1</id></o><o><id>2</id></o>", [(1,), (2,)]), ("<id>1</id><a>x</a>", [(1, "x")])],
)
def test_xml_with_several_kinds_of_element(loaded, inside, rows):
    assert loaded(f"<r>{inside}</r>", "in.xml").rows() == rows
