"""`nulls`, `aliases`, lists of lists, footers, and what a path says."""

import json

import pytest

from .reading import read, refusal
from .test_parquet import parquet
from .test_xlsx import workbook
from .test_zip import zipped

LOAD = "load: {database: out.db, table: t, key: [id]}"
SUPPLIERS = {
    "a.csv": "Price list\n\nArtikel;n\nA;NA\n",
    "a.json": '[{"Artikel": "A", "n": "NA"}]',
    "b.json": '[["Artikel", "n"], ["A", "NA"]]',
    "a.xml": "<r><o><Artikel>A</Artikel><n> NA </n></o></r>",
    "a.xlsx": workbook(Notes=[["x", "y"]], S=[["ARTIKEL", "n"], ["A", "NA"]]),
    "a.parquet": parquet(Artikel=["A"], n=["NA"]),
}


def run(project, source, rest=LOAD, *flags):
    project.config(f"source: {source}\n{rest}")
    summary = json.loads(project.cli("run", ".", "--json", *flags).stdout)
    assert summary["error"] is None
    return summary["loaded"], summary["rejected"], summary["skipped"]


@pytest.mark.parametrize("name", SUPPLIERS)
def test_aliases_and_nulls_in_every_format(name):
    result = read(name, SUPPLIERS[name], ["sku"], aliases={"sku": ["Code", "Artikel"]}, nulls=["NA"])
    assert result.rows == [{"sku": "A", "n": None}]


def test_a_columns_own_name_wins_and_two_aliases_are_unclear():
    aliases = {"sku": ["Artikel", "Code"]}
    assert read("a.csv", "Code,sku\n1,2\n", aliases=aliases).rows == [{"Code": "1", "sku": "2"}]
    assert read("a.csv", "code,n\n1,2\n", aliases=aliases).rows == [{"sku": "1", "n": "2"}]
    records = '[{"Code": 1, "sku": 2}, {"Code": 3}, {"Artikel": 4}]'
    assert read("a.json", records, aliases=aliases).rows == [{"Code": 1, "sku": 2}, {"sku": 3}, {"sku": 4}]
    assert "`aliases`" in refusal("a.csv", "Code,Artikel\n1,2\n", aliases=aliases)
    assert "`aliases`" in refusal("a.json", '{"Code": 1, "Artikel": 2}', aliases=aliases)


def test_nulls_are_whole_cells_at_any_depth():
    assert read("a.csv", "a,b\nNA,NA\nna,NAM\n", nulls="NA").rows == [{"a": None, "b": None}, {"a": "na", "b": "NAM"}]
    record = r'{"a": {"NA": ["\\N", "NAM", -9, 1.50, true]}, "b": -9}'
    (chunk,) = read("a.json", record, nulls=["NA", "\\N", "-9", "True"]).chunks
    assert chunk.table.to_json().item() == '{"a":{"NA":[null,"NAM",null,1.50,true]},"b":null}'


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("aliases: {a: [x], b: [x]}", '"x" stands for both'),
        ("quote: double", "write none"),
        ("escape: slash", 'Did you mean "backslash"?'),
        ("delimiter: ''", "what stands between two cells"),
    ],
)
def test_mistakes_in_the_keys(project, source, problem):
    project.config(f"source: {{file: a.csv, {source}}}\n{LOAD}")
    result = project.cli("run", ".")
    assert result.exit == 2 and problem in result.stderr


@pytest.mark.parametrize("step", [None, 1])
def test_a_list_of_lists_is_a_table(step):
    text = '{"values": [["ID", "tags"],\n[1, ["a"]],\n[2],\n[3, null, 4],\n{"ID": 5},\n[6, null]]}'
    result = read("a.json", text, ["id"], root="$.values", step=step)
    assert (result.rows, result.lines) == ([{"id": 1, "tags": ["a"]}, {"id": 6, "tags": None}], [2, 6])
    assert [raw for _, raw, _ in result.unparsed] == ["[2]", "[3,null,4]", '{"ID":5}']


def test_lists_with_no_header_need_columns():
    assert "`columns`" in read("a.json", "[[1, 2]]").unparsed[0][2]
    for name, text in {"a.json": "[[1, 2]]", "b.json": '[["A", "b"], [1, 2]]', "a.ndjson": "[1, 2]"}.items():
        assert read(name, text, columns=["a", "b"]).rows == [{"a": 1, "b": 2}]


@pytest.mark.parametrize("batch_rows", ["1", "100"])
def test_skip_if_sees_short_lines_and_the_others_stay_rejected(project, monkeypatch, batch_rows):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    project.write("in.csv", "id,n\n1,5\ncut\nPage 1,2,3\n2,6\n\nPage 2\n")
    assert run(project, """{file: in.csv, skip_if: "$contains(id, 'Page')"}""") == (2, 2, 1)


def test_skip_if_sees_a_total_that_was_never_calculated(project):
    project.write("in.xlsx", workbook(S=[["id", "n"], ["a", 1], ["Total", "=SUM(B2:B2)"]]))
    assert run(project, """{file: in.xlsx, skip_if: "id = 'Total'"}""") == (1, 0, 1)


def test_folders_are_columns_unless_the_file_has_its_own(project):
    project.write("env=prod/land=SE/city=V%C3%A4xj%C3%B6/a.csv", "id\n1\n")
    project.write("env=prod/land=__HIVE_DEFAULT_PARTITION__/city=x/a.csv", "id,city\n2,own\n")
    assert run(project, "{file: env=prod/**/*.csv}") == (2, 0, 0)
    assert project.rows("SELECT * FROM t ORDER BY id") == [("1", "SE", "Växjö"), ("2", None, "own")]


def test_the_path_counts_from_the_patterns_fixed_start(project):
    project.write("env=prod/Year=2026/x.zip", zipped({"day=3/a.csv": "id\n1\n"}))
    rules = "validate: {rules: {id: integer, env: , year: integer, day: integer, from: {path: $._path}}}"
    assert run(project, "{file: env=prod/*/*.zip}", f"{rules}\n{LOAD}") == (1, 0, 0)
    assert project.rows("SELECT * FROM t") == [(1, "prod", 2026, 3, "Year=2026/x.zip/day=3/a.csv")]
