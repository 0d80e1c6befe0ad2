"""What stands above a file's header and below its last row."""

import csv
import io

import openpyxl
import pytest

HEADER = ["Date", "Text", "Out", "In"]
MOVES = [["2026-04-18", "Shop", "6.5", ""], ["2026-04-19", "Pay", "", "100"], ["2026-04-20", "Fee", "1", ""]]
LOADED = [("2026-04-18", "Shop", 6.5, None), ("2026-04-19", "Pay", None, 100), ("2026-04-20", "Fee", 1, None)]
FORMS = ["commas", "semicolons", "padded", "sheet", "indented sheet"]


@pytest.fixture
def from_rows(project, init):
    def from_rows(rows, form="commas", merges=()):
        if "sheet" in form:
            book, name = openpyxl.Workbook(), "in.xlsx"
            for row in rows:
                book.active.append([None] * (form != "sheet") + [cell or None for cell in row])
            for cells in merges:
                book.active.merge_cells(cells)
            book.save(project.folder / name)
        else:
            width, name = max(map(len, rows)) * (form == "padded"), "in.csv"
            writer = csv.writer(text := io.StringIO(), delimiter=";" if form == "semicolons" else ",")
            writer.writerows(row + [""] * (width - len(row)) for row in rows)
            project.write(name, text.getvalue())
        return init("--file", name)

    return from_rows


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "above",
    [
        [["Account:", "Savings"], ["Balance", "2,400.00"], [], ["Movements"]],
        [["Account", "Savings"], ["Owner", "Ada Quill"]],
        [["North Bank"], [], ["Account", "Savings"], ["Owner", "Ada Quill"], ["Currency", "EUR"], []],
        [["Account", "Currency", "Balance"], ["1204", "EUR", "2400"], []],
        [["Account:", "Savings", "Currency:", "EUR"]],
        [[f"Line {letter}", letter] for letter in "abcdefghijklmn"],
        [["Statement", "", "", "2026-04-30"]],
        [["Statement"], [], ["Booking", "", "Amount"]],
        [["", "", "Amount"]],
    ],
    ids=lambda above: "|".join(above[0]),
)
def test_the_lines_above_the_header_are_no_rows(from_rows, above, form):
    new = from_rows([*above, HEADER, *MOVES], form)
    assert new.run() == (3, 3, 0)
    assert new.rows() == LOADED


@pytest.mark.parametrize("corner", ["Farm", ""])
@pytest.mark.parametrize("form", FORMS[1:])
def test_a_header_of_years_is_found_below_a_title(from_rows, form, corner):
    new = from_rows([["Harvest"], [corner, "2025", "2026"], ["North", "1", "2"], ["South", "3", "4"]], form)
    assert list(new.rules)[1:] == ["2025", "2026"]
    assert new.run() == (2, 2, 0)


@pytest.mark.parametrize(
    ("band", "names", "merges"),
    [
        (["Date", "Text", "Amount"], ["", "", "Out", "In"], ["A1:A2", "B1:B2", "C1:D1"]),
        (["Date", "Text", "Amount"], ["", "", "Out", "In"], []),
        (["Booking", "Note", "Amount"], HEADER, ["C1:D1"]),
    ],
)
def test_a_header_may_have_two_rows(from_rows, band, names, merges):
    new = from_rows([band, names, *MOVES], "sheet", merges)
    assert list(new.rules) == ["date", "text", "out", "in"]
    assert new.run() == (3, 3, 0)
    assert new.rows() == LOADED


def test_names_may_repeat_below_their_labels(from_rows):
    rows = [["Farm", "Wheat", "", "Rye"], ["", "Q1", "Q2", "Q1", "Q2"], ["a", 1, 2, 3, 4], ["b", 5, 6, 7, 8]]
    new = from_rows([*rows, ["Printed on Monday"]], "sheet", ["A1:A2", "B1:C1", "D1:E1"])
    assert new.run() == (3, 2, 0)
    assert new.rows() == [("a", 1, 2, 3, 4), ("b", 5, 6, 7, 8)]


@pytest.mark.parametrize(
    "text",
    [
        "name,age\nSmith, Al,unknown\nJones, Bo,4\nLee, Cy,5\n",
        "name,age\nAl,3\nid,name,age\n",
        "name,age\nAl,3\n\nname,age,city,zip\nBo,4,Rome,1\nCy,5,Oslo,2\n",
        "name,age\nAl,3\n\nBo,unknown\nCy,4\nDi,5\n",
        ",2025,2026\nNorth,n/a,none\nSouth,1,2\nWest,3,4\n",
        "item,low,,high\na,n/a,n/a,n/a\nb,1,2,3\nc,4,5,6\n",
        ",name,age\nx,Al,unknown\ny,Bo,4\nz,Cy,5\n",
    ],
)
def test_odd_rows_below_a_header_do_not_take_its_place(project, text):
    project.write("in.csv", text)
    project.config("source: {file: in.csv}\nload: {database: out.db, table: t, mode: append}")
    assert project.run().counts[0] == len(text.split("\n")) - text.count("\n\n") - 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "below",
    [
        [["Account Total", "", "7.5", "100"]],
        [["Total for April's bookings", "", "", "92.5"]],
        [["", "Total (3 items)", "7.5", "100"]],
        [["Closing balance", "", "", "2492.5"]],
        [["Subtotal", "", "7.5", "100"], ["Grand total", "", "7.5", "100"], [], ["Printed on Monday"]],
        [["Account total", "92.5"]],
    ],
    ids=lambda below: "|".join(below[0]),
)
def test_the_totals_are_no_rows(from_rows, below, form):
    new = from_rows([HEADER, *MOVES, *below], form)
    assert new.run()[1:] == (3, 0)
    assert new.rows() == LOADED


@pytest.mark.parametrize("batch_rows", ["1", "100"])
@pytest.mark.parametrize(("last", "loaded"), [("$1,307.00", 2), ("$12.00", 3)])
def test_among_names_a_longer_label_is_a_total_only_if_it_adds_up(from_rows, monkeypatch, batch_rows, last, loaded):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    new = from_rows([["Shop", "Spent"], ["Total Wine", "$1,310.00"], ["Bakery", "($3.00)"], ["Jo's Total", last]])
    assert new.run() == (3, loaded, 0)


@pytest.mark.parametrize(("last", "loaded"), [("3", 2), ("5", 3)])
def test_a_label_on_the_right_needs_the_same_proof(from_rows, last, loaded):
    assert from_rows([["Count", "Kind"], ["1", "Part"], ["2", "Half"], [last, "Total"]]).run() == (3, loaded, 0)


def test_one_odd_cell_does_not_hide_a_header_of_two_rows(from_rows):
    rows = [["Farm", "Yield"], ["", "Wheat", "Rye"], ["a", "n/a", 2], ["b", 3, 4], ["c", 5, 6]]
    assert list(from_rows(rows, "sheet").rules) == ["farm", "wheat", "rye"]


def test_the_next_files_total_may_have_another_label(project, from_rows):
    new = from_rows([HEADER, *MOVES, ["Total for April", "", "7.5", "100"]])
    project.write("in.csv", "Date,Text,Out,In\n2026-05-01,Total Wine,2,\nTotal for May,,2,\n")
    assert new.run() == (2, 1, 0)


@pytest.mark.parametrize("form", ["commas", "sheet"])
def test_a_total_may_stand_in_a_column_that_has_no_name(from_rows, form):
    new = from_rows([["", "Wheat", "Rye"], ["North", "1", "2"], ["South", "3", "4"], ["Total", "4", "6"]], form)
    assert new.run() == (3, 2, 0)
    assert new.rows() == [("North", 1, 2), ("South", 3, 4)]


@pytest.mark.parametrize(
    "text",
    [
        "Name,Ada Quill\nBorn,1990-01-02\nCity,Rome\nChildren,2\n",
        "Name:,Ada Quill\nCity:,Rome\n",
        "apples,$3.00\npears,$4.50\n",
        "debug,true\ncache,false\n",
        "home,https://example.org\nshop,https://example.org/shop\n",
    ],
)
def test_names_and_values_with_no_header_get_advice_that_loads_them_all(project, init, text):
    new = init("--file", project.write("in.csv", text).name)
    assert "delete this config, and run init again with --set 'source.columns=[a, b]'" in new.said
    new.path.unlink()
    new = init("--file", "in.csv", "--set", "source.columns=[a, b]")
    assert "header" not in new.said
    assert new.run() == (text.count("\n"), text.count("\n"), 0)


@pytest.mark.parametrize(
    "text", ["Setting,Value\nName,Ada\nBorn,1990-01-02\nChildren,2\n", "item,count\na,1\nb,2\nc,x\n"]
)
def test_two_columns_with_a_header_get_no_such_advice(project, init, text):
    assert "header" not in init("--file", project.write("in.csv", text).name).said


def test_full_width_digits_are_digits(from_rows):
    rows = [["n", "weight", "fee", "share", "area"], ["１２", "－１．５", "￥１，２００，０００", "５％", "００５０１"]]
    new = from_rows([*rows, *[["7", "2.5", "￥300", "7%", "10001"]] * 3])
    assert new.run() == (4, 4, 0)
    assert new.rows()[0] == (12, -1.5, 1200000, 0.05, "００５０１")


def test_a_pattern_with_no_key_says_what_a_file_that_is_sent_again_does(project, init):
    project.write("inbox/1.csv", "item,count\na,1\n")
    new = init("--file", "inbox/*.csv")
    assert "under a new name adds all its rows again" in new.said
    assert "put `key: [column]` in place of `mode`" in new.said
    new.path.write_text(new.path.read_text().replace("  mode: append", "  key: [item]"))
    new.run()
    project.write("inbox/1 again.csv", "item,count\na,5\nb,2\n")
    new.run()
    assert new.rows() == [("a", 5), ("b", 2)]


@pytest.mark.parametrize("name", ["shop.db", "shop", "shop.csv"])
def test_a_sqlite_file_is_sent_to_the_flag_that_reads_it(project, init, name):
    project.sql("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)", name)
    refused = project.cli("init", "new", "--file", name)
    assert "Give it as --database, and not as --file." in refused.stderr
    assert init("--database", name).run() == (1, 1, 0)
