import json

import pytest

from .shell import shell


@pytest.mark.parametrize("batch_rows", ["1", "100"])
def test_markdown_puts_columns_of_numbers_on_the_right(project, monkeypatch, batch_rows):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    records = '[{"n": 1, "mixed": "a", "code": "01", "l": [{"q": 2}]}, {"n": null, "mixed": 2}, {"n": 2.5}]'
    done = project.cli("table", "n,mixed,code,none,n{align:left},l[q]", "--format", "md", stdin=records)
    assert done.stdout.splitlines()[1] == "| ---: | --- | --- | --- | --- | ---: |"


@pytest.mark.slow
def test_merged_streams_are_two_whole_arrays(project, monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    project.config("rules: {n: 'min:2'}")
    project.write("in.json", '[{"n": 1}, {"n": 2}, {"n": 0}, {"n": 3}]')
    project.sql("CREATE TABLE t (n INTEGER CHECK (n >= 2))")
    insert = "db sqlite execute --database out.db --inputStream --query 'INSERT INTO t VALUES (:n) RETURNING n'"
    for command in ("validate", insert):
        merged = shell(f"rowgate {command} --ignore < in.json 2>&1").stdout
        good, end = json.JSONDecoder().raw_decode(merged)
        assert good == [{"n": 2}, {"n": 3}]
        assert [bad["item"] for bad in json.loads(merged[end:])] == [{"n": 1}, {"n": 0}]
