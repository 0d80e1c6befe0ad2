import io
import json
import zipfile

import pytest

from rowgate import limits

from .reading import read, refusal
from .test_parquet import parquet

AROUND_A_VALUE = {
    "a.csv": ("a\n1\n", "\n"),
    "b.csv": ('a\n1\n"', '\n"\n'),
    "a.json": ('[{},\n\n{"a": "', '"}]'),
    "a.ndjson": ('{}\n\n{"a": "', '"}\n'),
    "a.xml": ("<r>\n\n<a>", "</a></r>"),
}


@pytest.mark.parametrize("name", AROUND_A_VALUE)
def test_the_size_of_a_record(name):
    before, after = AROUND_A_VALUE[name]
    assert read(name, before + "x" * (limits.RECORD_BYTES - 20) + after).lines[-1] == 3
    assert refusal(name, before + "x" * (limits.RECORD_BYTES + 1) + after).startswith(
        f"{name}:3: a record is over the limit of 16 MB"
    )


def test_the_size_of_a_parquet_record():
    assert "limit of 16 MB" in refusal("a.parquet", parquet(a=["x", "x" * (limits.RECORD_BYTES + 1)]))


@pytest.mark.parametrize("name", ["a.json", "a.ndjson"])
def test_json_nesting(name):
    def nested(levels):
        return '{}\n{"s": "[[", "a":' + "[" * (levels - 1) + "]" * (levels - 1) + "}\n"

    assert len(read(name, nested(100)).rows) == 2
    for levels in (101, 100_000):
        assert refusal(name, nested(levels)).startswith(f"{name}:2: the nesting is over the limit of 100")


def test_xml_nesting():
    assert len(read("a.xml", "<a>" * 100 + "</a>" * 100).rows) == 1
    assert "nesting" in refusal("a.xml", "<a>" * 101 + "</a>" * 101)


def test_columns():
    names = [f"c{number}" for number in range(2001)]
    widest = ",".join(names[1:]) + "\n" + ",".join(['"v"'] * 2000)
    assert read("a.csv", widest).rows == [dict.fromkeys(names[1:], "v")]
    assert "2,000 columns" in refusal("a.csv", ",".join(names))
    assert "2,000 columns" in refusal("a.json", json.dumps([{name: 1} for name in names]))


def test_the_unpacked_size_of_a_workbook():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.filelist[0].file_size = limits.WORKBOOK_BYTES + 1
    assert "limit of 1 GB" in refusal("a.xlsx", data.getvalue())
