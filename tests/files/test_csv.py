import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate.errors import RowgateError

from .reading import read, refusal

PEOPLE = [{"id": "007", "name": "Inès"}, {"id": "8", "name": None}]
WANTED = ["id", "name"]


@pytest.mark.parametrize("wanted", [WANTED, ()])
@pytest.mark.parametrize("step", [None, 1, 7])
@pytest.mark.parametrize(
    "text",
    [
        "id,name\n007,Inès\n8,",
        "\ufeffid,name\r\n007,Inès\r\n8,\r\n",
        "id;name\r007;Inès\r8;\r",
        "id\tname\n007\tInès\n8\t\n",
        "id | name\n007 | Inès\n8 | \n",
        "sep=:\nid:name\n007:Inès\n8:\n",
        '"id","name"\n"007","Inès"\n"8",""\n',
        'id, "name"\n007, "Inès" \n8,\u00a0\n',
        "\n\nid,name\n\n007,Inès\n,\n \t \n,,,,\n8,\n\n",
        "id,name,,\n007,Inès,,\n8,\n",
        "id,name\n007,Inès,\n8,,\n",
        "Members,\nid,name\n007,Inès\n8,\n",
        "Members\nAs of today\n\nid,name\n007,Inès\n8,\n",
        "Members\nid;name\n007;Inès\n8;\n",
    ],
)
def test_ways_of_saving_give_the_same_rows(text, step, wanted):
    result = read("a.csv", text, wanted, step=step)
    assert (result.rows, result.unparsed) == (PEOPLE, [])


def test_header_takes_the_configs_spelling():
    text = 'Report, "final, 2nd\nPRE\u0301NOM ;"Unit\nPrice";Note;Other\na;b;c;d\n'
    result = read("a.csv", text, ["prénom", "unit price"], optional=["note", "absent"])
    assert result.rows == [{"prénom": "a", "unit price": "b", "note": "c", "Other": "d"}]
    assert result.lines == [4]


@pytest.mark.parametrize("above", ["Account:,12\nDate:,today\n\n", "# one\n# two\n", "Who,,What,\n"])
def test_details_above_the_header_are_passed_over(above):
    assert read("a.csv", f"{above}a,b,c,d\n1,2,3,4\n").rows == [{"a": "1", "b": "2", "c": "3", "d": "4"}]


def test_a_title_that_may_be_a_header_is_not_guessed_at():
    text = "name\nOkafor, Ngozi\nLind, Per\n"
    assert "a.csv:1: this line may be a title" in refusal("a.csv", text)
    assert read("a.csv", text, delimiter=";").rows == [{"name": "Okafor, Ngozi"}, {"name": "Lind, Per"}]


def test_blank_and_repeated_names():
    assert read("a.csv", ",a,a,a_2\n1,2,3,4\n").rows == [{"column_1": "1", "a": "2", "a_3": "3", "a_2": "4"}]
    assert 'columns 1 and 2 are both named "a"' in refusal("a.csv", "a,a\n1,2\n", ["a"])
    assert read("a.csv", "A,a\n1,2\n", ["a"]).rows == [{"A": "1", "a": "2"}]


def test_a_missing_column_is_named_and_data_is_not():
    assert refusal("a.csv", "Title\nid,nmae\n1,x\n", WANTED) == (
        'a.csv:2: the file has no column "name". Did you mean "nmae"?'
    )
    message = refusal("a.csv", "1,secret\n", WANTED)
    assert "`columns`" in message and "secret" not in message


@pytest.mark.parametrize("text", ["007;Inès\n8;\n", "ID;Name\n007;Inès\n8;\n"])
def test_stated_columns(text):
    assert read("a.csv", text, WANTED, columns=WANTED).rows == PEOPLE


def test_no_rows_still_give_the_columns():
    (chunk,) = read("a.csv", "id,name").chunks
    assert (list(chunk.table.columns), len(chunk.table)) == (WANTED, 0)
    assert "empty" in refusal("a.csv", "\n")


def test_trim_false_keeps_space():
    assert read("a.csv", "a,b\n x , \n  \n", trim=False).rows == [{"a": " x ", "b": " "}]


@pytest.mark.parametrize("step", [None, 1])
def test_ragged_rows_are_kept_with_their_lines(step):
    result = read("a.csv", 'a,b\n"x\ny",5" nail\n1,2,3\n\n4\nLind, Per,\na,b\nNA,null\n', step=step)
    assert result.rows == [{"a": "x\ny", "b": '5" nail'}, {"a": "NA", "b": "null"}]
    assert result.lines == [2, 9]
    assert [found[:2] for found in result.unparsed] == [(4, "1,2,3"), (6, "4"), (7, "Lind, Per,"), (8, "a,b")]


@pytest.mark.parametrize("text", ["a,b\n1,2\n1,2,3\n4\n", "a,b\n1,2\n4\n1,2,\n", "a,b\n1,2\n\n1,2,\n4\n5,6,7\n"])
def test_a_long_row_does_not_hide_a_short_one(text):
    assert read("a.csv", text).rows == [{"a": "1", "b": "2"}]


@pytest.mark.parametrize("step", [None, 1])
def test_quote_damage_fails_at_its_line(step):
    assert refusal("a.csv", 'a,b\n1,2\n3,"x\n4,y\n', step=step).startswith("a.csv:3: a quote opens")
    assert refusal("a.csv", 'a,b\n3,"x\n4,"y"\n', step=step).startswith(
        "a.csv:2: text follows a closing quote on line 3"
    )


def test_an_unclosed_quote_in_the_header_does_not_make_one_column():
    assert refusal("a.csv", 'a,"b\n1,2\n').startswith("a.csv:1: a quote opens")


def test_how_numbers_are_written():
    assert read("a.csv", "a;b\n1;2\n").chunks[0].reading.numbers == "semicolon"
    assert read("a.csv", "a,b\n1,2\n").chunks[0].reading.numbers == "cell"
    assert read("a.csv", "a;b\n1;2\n", decimal=".").chunks[0].reading.numbers == "."


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_must_be_stated(encoding):
    data = "id,name\n007,Inès\n8,\n".encode(encoding)
    assert read("a.csv", data, encoding=encoding, step=3).rows == PEOPLE
    assert "`encoding`" in refusal("a.csv", data)


def test_a_bad_byte_is_placed():
    assert refusal("a.csv", b"a\n1\n\xe9\n", step=2).startswith("a.csv:3:")


def test_gzip():
    data = gzip.compress("id,name\n007,Inès\n8,\n".encode())
    assert read("A.CSV.GZ", data).rows == PEOPLE
    assert "cut off" in refusal("a.csv.gz", data[:-6])


def test_an_unknown_extension_names_format():
    assert "`format`" in refusal("a.dat", "a\n1\n")
    assert read("a.dat", "a\n1\n", format="csv").rows == [{"a": "1"}]


def test_chunks_follow_the_batch_size(monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "2")
    result = read("a.csv", "a\n1\n2\n3\n4\n5\n")
    assert [len(chunk.table) for chunk in result.chunks] == [1, 2, 2]
    assert result.lines == [2, 3, 4, 5, 6]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    rows=st.lists(
        st.lists(st.text('ab ,;"\n\t\\é日\ufeff\x1f\u2028^x', max_size=5), min_size=3, max_size=3), max_size=8
    ),
    delimiter=st.sampled_from(",;\t|§ "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    step=st.none() | st.integers(1, 40),
)
def test_reads_back_what_the_csv_module_wrote(rows, delimiter, quoting, line_end, step):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=line_end).writerows(["pqr", *rows])
    result = read("a.csv", text.getvalue(), step=step, trim=False, delimiter=delimiter, quote='"')
    filled = [row for row in rows if "".join(row).replace("\x1f", "x").strip()]
    assert result.rows == [{name: cell or None for name, cell in zip("pqr", row, strict=True)} for row in filled]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(body=st.lists(st.sampled_from(["a", ",", ",", "\n", "\n", '"q,"', 'b"', " "]), max_size=16).map("".join))
def test_block_edges_change_nothing(body):
    def outcome(step):
        try:
            result = read("a.csv", f"p,q\n{body}", ["p"], step=step)
        except RowgateError as error:
            return str(error)
        return result.rows, result.lines, result.unparsed

    assert outcome(None) == outcome(1)
