"""What `verify` advises where `version` keeps a full run from repairing the copy: docs/tables.md."""

import re

import pytest

import rowgate
from tests.databases.pipelines import on

VERSION = {"version": "seen"}


def restore(copy, older, newer, **config):
    """The first row goes back to an older version, and the second changes under the same version."""
    copy.change(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT, seen " + ("INT)" if older.isdigit() else "DATE)"),
        f"INSERT INTO t VALUES (1, 2, {newer}), (2, 2, {newer}), (3, 2, {newer})",
    )
    copy.configure(**config)
    assert copy.run().error is None
    copy.change("UPDATE t SET v = 1 WHERE id = 2")
    assert "To read every row again" in copy.site.project.cli("verify", ".").stdout
    copy.change(f"UPDATE t SET v = 1, seen = {older} WHERE id = 1")
    (table,) = rowgate.verify(".")
    said = " ".join(copy.site.project.cli("verify", ".").stdout.split())
    assert (table.different, table.newer, "To read every row again" in said) == (2, 1, False)
    return said


@on("sqlite", "postgres")
@pytest.mark.parametrize(
    ("older", "newer", "config"),
    [("9", "10", {"load": VERSION}), ("'2026-01-02'", "'2026-01-03'", {"tables": {"t": {"load": VERSION}}})],
    ids=["counter", "date of an entry"],
)
def test_the_advice_follows_a_restored_source_back(copy, older, newer, config):
    said = restore(copy, older, newer, **config)
    assert copy.run(*re.search(r"--full --set \S+", said)[0].split()).error is None
    assert (copy.verify(), copy.run().error, copy.verify()) == ({}, None, {})


@on("sqlite")
def test_a_history_follows_a_restored_source_once_the_keys_rows_are_deleted(copy):
    said = restore(copy, "9", "10", load=VERSION | {"mode": "history"})
    assert "delete the rows of those keys from the table, and run with --full" in said
    copy.site.execute("DELETE FROM t WHERE id = 1")
    assert (copy.run("--full").error, copy.verify()) == (None, {})
