import io
import zipfile

import pytest

from rowgate import limits

from .reading import read, refusal
from .test_parquet import parquet
from .test_xlsx import workbook

ONE, TWO = "id,name\n1,a\n", "id;name\n2;b\n"
BOTH = [{"id": "1", "name": "a"}, {"id": "2", "name": "b"}]


def zipped(members, method=zipfile.ZIP_DEFLATED, **declared):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
            for field, value in declared.items():
                setattr(archive.getinfo(name), field, value)
    return data.getvalue()


def test_data_files_are_parts_in_the_order_of_their_names():
    clutter = dict.fromkeys(
        ["README.txt", "out/LICENSE.txt", "manifest.json", "logo.png", "__MACOSX/._a.csv", "out/.b.csv"], "x"
    )
    result = read("x.zip", zipped({"out/b.csv": TWO, "out/": "", **clutter, "a.csv": ONE}))
    assert result.rows == BOTH
    assert [chunk.reading.file for chunk in result.chunks] == ["x.zip/a.csv", "x.zip/out/b.csv"]


def test_formats_that_need_to_seek():
    data = zipped({"a.parquet": parquet(id=[1]), "b.xlsx": workbook(S=[["id"], [2]])})
    assert read("x.zip", data).rows == [{"id": 1}, {"id": 2}]


def test_format_and_members_choose_among_the_files():
    data = zipped({"data/a.csv": ONE, "data/b.csv": TWO, "package.json": '{"id": 9}'})
    assert "`members`" in refusal("x.zip", data)
    assert read("x.zip", data, format="csv").rows == read("x.zip", data, members="*.csv").rows == BOTH
    assert read("x.zip", data, members="b.csv").rows == BOTH[1:]
    assert "no file in it matches" in refusal("x.zip", data, members="*.tsv")
    assert read("x.zip", zipped({"a.dat": ONE}), format="csv").rows == BOTH[:1]
    assert "`format`" in refusal("x.zip", zipped({"a.dat": ONE}))


@pytest.mark.parametrize("wanted", [["id", "name"], []])
def test_another_table_is_not_taken_for_a_part(wanted):
    message = refusal("x.zip", zipped({"a.csv": ONE, "b.csv": "id,day,sum\n1,2,3\n"}), wanted)
    assert message.startswith("x.zip/b.csv:") and "`members`" in message


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (zipped({"a.csv": ONE, "b.csv": TWO}, file_size=limits.WORKBOOK_BYTES // 2 + 1), "limit of 1 GB"),
        (zipped({"a.csv": ONE * 9}, file_size=20), "damaged"),
        (zipped({"a.csv": ONE})[:-9], "cut off"),
        (zipped({"a.csv": ONE}, flag_bits=1), "password"),
        (zipped({"a.csv": ONE}, zipfile.ZIP_BZIP2), "not Deflate"),
        (zipped({"a.csv": ONE, "b.zip": zipped({"b.csv": TWO})}), "packed twice"),
        (zipped({}), "no data file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, problem):
    assert problem in refusal("x.zip", data)
