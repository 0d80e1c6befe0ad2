"""A column that a foreign key ties to a masked column is masked too."""

import json
import zipfile

import pytest

from tests.engine import by_task

TABLES = """
CREATE TABLE a (email TEXT PRIMARY KEY, n INT);
CREATE TABLE b (owner TEXT REFERENCES a, slot TEXT, n INT, PRIMARY KEY (owner, slot));
CREATE TABLE c (id INT PRIMARY KEY, who TEXT, place TEXT, n INT, FOREIGN KEY (who, place) REFERENCES b);
"""
ROWS = """
INSERT INTO a VALUES ('secret@x', 0), ('ok', 1);
INSERT INTO b VALUES ('secret@x', 'plain', 0), ('ok', 'ok', 1);
INSERT INTO c VALUES (1, 'secret@x', 'plain', 0), (2, 'ok', 'ok', 1);
"""


def configure(project, mask, source, **more):
    rules = {"rules": {"n": "integer|min:1"}, "others": "pass"}
    config = {"source": {"database": "in.db"} | source, "validate": rules, "load": {"database": "out.db"}}
    project.config(json.dumps(config | {"report": {"mask": [mask]}} | more))


def all_that_people_see(project):
    commands = [("run", ".", "--dry-run"), ("run", "."), ("rejects", "list", "."), ("rejects", "list", ".", "--json")]
    results = [project.cli(*command) for command in (*commands, ("rejects", "export", ".", "rows.xlsx"))]
    assert [result.exit for result in results] == [0] * len(results)
    texts = [result.stdout + result.stderr for result in results]
    texts += [page.read_text() for page in project.folder.rglob("report.html")]
    for path in project.folder.rglob("*.xlsx"):
        with zipfile.ZipFile(path) as workbook:
            texts += [workbook.read(name).decode() for name in workbook.namelist()]
    return "\n".join(texts)


@pytest.mark.parametrize(("mask", "left_out"), [("email", []), ("owner", []), ("who", []), ("who", ["a"])], ids=str)
def test_a_mask_follows_the_sources_keys_both_ways(project, mask, left_out):
    project.sql(TABLES + ROWS, "in.db")
    configure(project, mask, {"tables": "*", "except": left_out})
    seen = all_that_people_see(project)
    assert ("secret@" in seen, "plain" in seen) == (False, True)


def test_a_mask_passes_through_a_table_that_is_not_copied(project):
    project.sql(TABLES + ROWS + "CREATE TABLE d (mail REFERENCES a, n); INSERT INTO d VALUES ('secret@x', 0)", "in.db")
    configure(project, "mail", {"tables": "*", "except": "a"})
    assert "secret@" not in all_that_people_see(project)


@pytest.mark.parametrize("by_tasks", [False, True])
def test_a_mask_follows_the_targets_keys_back_through_a_mapping(project, by_tasks):
    project.sql(TABLES + ROWS, "in.db")
    project.sql(TABLES)
    renamed = {"mapping": {"owner": "$.Holder", "slot": "$.slot", "n": "$.n"}}
    tables = {
        "a": {"source": {"query": "SELECT * FROM a"}, "load": {"key": "email"}},
        "b": {
            "source": {"query": "SELECT owner AS Holder, slot, n FROM b"},
            "map": renamed,
            "load": {"key": ["owner", "slot"]},
        },
    }
    configure(project, "email", {}, tables=tables)
    if by_tasks:
        by_task.load(by_task.stage())
    seen = project.cli("rejects", "list", ".", "--json").stdout if by_tasks else all_that_people_see(project)
    assert ("secret@" in seen, "plain" in seen) == (False, True)
