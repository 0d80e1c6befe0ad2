"""The rules of docs/architecture.md that the import linter cannot check."""

import ast
import re
from collections import defaultdict

import pytest

from dev import ROOT

PACKAGE = ROOT / "plugins/rowgate"
ENGINE = PACKAGE / "engine"
SQL = re.compile(r"\b(SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|DROP) [A-Z*(]|\b(WHERE|IS NULL|LIKE|SAVEPOINT|PRAGMA)\b")


def trees(folder):
    return {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text()) for path in folder.rglob("*.py")}


def texts_in_code(tree):
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


@pytest.mark.parametrize("package", ["engine", "quarantine"])
def test_no_folder_has_more_than_15_files(package):
    folders = {path.parent for path in (PACKAGE / package).rglob("*.py")}
    assert [folder.name for folder in folders if len(list(folder.glob("*.py"))) > 15] == []


def test_only_the_policy_and_the_defaults_of_found_tables_read_the_mode():
    def reads_mode(tree):
        return any(isinstance(node, ast.Attribute) and node.attr in ("mode", "deletes") for node in ast.walk(tree))

    readers = {name for name, tree in trees(ENGINE).items() if reads_mode(tree)}
    assert readers == {"engine/modes/policy.py", "engine/pipeline/discovery.py"}


def test_the_engine_writes_no_sql_and_tests_for_no_kind_of_database():
    found = [
        (name, text)
        for name, tree in trees(ENGINE).items()
        for text in texts_in_code(tree)
        if SQL.search(text) or text in ("sqlite", "mysql", "postgres")
    ]
    assert found == []


def test_a_class_name_means_one_thing():
    """Type aliases count too."""
    homes = defaultdict(list)
    for name, tree in trees(PACKAGE).items():
        for node in tree.body:
            defined = [node.name] if isinstance(node, ast.ClassDef) else []
            defined += [one.id for one in getattr(node, "targets", ()) if isinstance(one, ast.Name)]
            for one in filter(re.compile("_?[A-Z][a-z]").match, defined):
                homes[one].append(name)
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_the_architecture_names_every_folder_of_the_engine_and_the_quarantine():
    page = (ROOT / "docs/architecture.md").read_text()
    folders = [
        path.parent for package in ("engine", "quarantine") for path in (PACKAGE / package).glob("*/__init__.py")
    ]
    assert [folder.name for folder in folders if f"| `{folder.name}/` |" not in page] == []
    files = [path.as_posix() for top in (PACKAGE, ROOT / "tests") for path in top.rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", page)
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
