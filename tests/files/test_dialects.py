"""`quote`, `escape`, longer delimiters and byte-order marks."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from .reading import read, refusal

SWALLOWING = 'id\ttitle\n1\t"Heroes\n2\tplain\n\n3\tsingle, 12"\n'
ROWS = st.lists(st.lists(st.text("aN ,|:\"'\n\t\\é\x1f", max_size=4), min_size=2, max_size=2), max_size=6)
STEPS = st.none() | st.integers(1, 30)


def cells(text, name="a.csv", **options):
    result = read(name, text, **options)
    assert result.unparsed == []
    return [list(row.values()) for row in result.rows]


@pytest.mark.parametrize("step", [None, 1])
def test_tsv_quotes_that_may_swallow_rows_need_settling(step):
    message = refusal("a.tsv", SWALLOWING, step=step)
    assert message.startswith("a.tsv:2:") and "`quote: none`" in message
    assert cells(SWALLOWING, step=step, quote="none") == [["1", '"Heroes'], ["2", "plain"], ["3", 'single, 12"']]
    assert cells(SWALLOWING, step=step, quote='"') == [["1", "Heroes\n2\tplain\n\n3\tsingle, 12"]]


def test_a_tsv_cell_of_several_lines_is_no_trouble():
    assert cells('a\tb\n1\t"x\ny"\n') == [["1", "x\ny"]]


def test_quote_errors_name_the_key_that_may_settle_them():
    assert "`quote: none`" in refusal("a.tsv", 'a\tb\n1\t"Weird" Al\n')
    assert "`escape: backslash`" in refusal("a.csv", 'a,b\n1,"say \\"hi\\" now"\n')


@pytest.mark.parametrize("step", [None, 1])
def test_a_dump(step):
    text = 'a\tb\n1\t\\N\n\\N\t"x"\n3\t\\\\N\n4\tx\\ty\\nz\\\\\n5\tx\\\ty\\\nz\n6\tx\\N\n'
    expected = [["1", None], [None, '"x"'], ["3", "\\N"], ["4", "x\ty\nz\\"], ["5", "x\ty\nz"], ["6", "xN"]]
    assert cells(text, step=step, escape="backslash") == expected
    assert cells('a,b\n"x\\"y""",\\N\n"\\\\N",\\,\n', step=step, escape="backslash") == [['x"y"', None], ["\\N", ","]]
    assert "ends in a backslash" in refusal("a.tsv", "a\tb\n1\tx\\", step=step, escape="backslash")


def test_single_quotes():
    assert cells("a,b\n'x, \"y\"','it''s'\n5\" nail,O'Neil\n", quote="'") == [['x, "y"', "it's"], ['5" nail', "O'Neil"]]


@pytest.mark.parametrize("step", [None, 1])
@pytest.mark.parametrize("delimiter", ["||", "::", "~|~", "§", "\t\t"])
def test_longer_delimiters(delimiter, step):
    text = 'a@b\n1@x:y|z\n2@\n"3@"@"q"\n4@x|\n'.replace("@", delimiter)
    expected = [["1", "x:y|z"], ["2", None], [f"3{delimiter}".strip(), "q"], ["4", "x|"]]
    assert cells(text, step=step, delimiter=delimiter) == expected


@pytest.mark.parametrize("step", [None, 1])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_settles_the_encoding(encoding, step):
    for name, text in {"a.tsv": "n\r\nCafé\r\n", "a.json": '[{"n": "Café"}]', "a.ndjson": '{"n": "Café"}'}.items():
        for stated in ({}, {"encoding": "cp1252"}):
            assert read(name, f"\ufeff{text}".encode(encoding), step=step, **stated).rows == [{"n": "Café"}]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(ROWS, st.sampled_from([",", "\t"]), st.sampled_from([csv.QUOTE_NONE, csv.QUOTE_ALL]), STEPS)
def test_reads_back_the_csv_modules_escapes(rows, delimiter, quoting, step):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting, escapechar="\\", doublequote=False)
    writer.writerows(["pqr", *(["x", *row] for row in rows)])
    found = cells(text.getvalue(), step=step, trim=False, delimiter=delimiter, escape="backslash", quote='"')
    assert found == [["x", *(cell or None for cell in row)] for row in rows]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(ROWS, st.sampled_from([";", "<>"]), STEPS)
def test_with_no_quoting_a_line_is_split_at_each_delimiter(rows, delimiter, step):
    rows = [["x", *(cell.replace("\n", "") for cell in row)] for row in rows]
    text = "\n".join(map(delimiter.join, ["pqr", *rows]))
    found = cells(text, step=step, trim=False, delimiter=delimiter, quote="none")
    assert found == [[cell or None for cell in row] for row in rows]


def test_a_bare_carriage_return_in_a_dump_ends_no_line():
    assert cells("a\tb\r\n1\tx\r\\\ny\r\n2\t\\\\\rz\n", escape="backslash") == [["1", "x\r\ny"], ["2", "\\\rz"]]


def test_reads_what_postgres_copied_out(postgres):
    texts = ["\\N", None, '"a', "t\tn\nr\rv\vb\bf\f\\", 'b"']
    statement = "COPY (SELECT 'x', unnest(%s::text[])) TO STDOUT"
    with postgres.connect() as connection, connection.cursor().copy(statement, [texts]) as copy:
        dump = b"".join(copy)
    assert cells(dump, "a.tsv", columns=["k", "v"], escape="backslash", trim=False) == [["x", text] for text in texts]
