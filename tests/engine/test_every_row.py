"""Every row read is loaded, rejected or skipped, and the result does not depend on batches or on the interface."""

import json
import random

import pytest

from rowgate.staging import RunFolder
from tests.engine import by_task

VALUES = [None, "", "a", "A", "é", "5", "007", "1.50", 0, 3, -1, 2.5, 2**63, 1e20, True, False, [1, "x"], {"k": 1}]
TABLES = [
    "",
    "CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT UNIQUE, b NUMERIC NOT NULL DEFAULT 0, c REAL CHECK (c <> 3))",
    "CREATE TABLE t (id INTEGER PRIMARY KEY, a INTEGER, b REAL, c)",
]
STEPS = [
    "validate: {max_rejected: 100%}",
    "validate: {max_rejected: 100%, rules: {id: integer, a: unique, b: 'numeric|min:0'}, others: pass}",
    "validate: {max_rejected: 100%}\n"
    "        map: {mapping: {id: $.id, a: {expr: a & b}, b: {expr: 'b * 2'}, c: {path: $.c, default: 1}}}",
]
MODES = ["key: id", "key: id, keep: a, version: b", "mode: append", "mode: replace, by: a"]


def records(chance):
    for _ in range(40):
        record = {name: chance.choice(VALUES) for name in "abc" if chance.random() < 0.8}
        record |= {"id": chance.choice([*range(25), None, "x"]), "skip": chance.random() < 0.1}
        yield json.dumps(record) if chance.random() < 0.95 else '{"id": '


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 4)) for n in range(12)])
def test_counts_add_up_at_any_batch_size_and_through_staging(project, monkeypatch, seed):
    chance = random.Random(seed)
    project.write("in.ndjson", "\n".join(records(chance)))
    project.config(f"""
        source: {{file: in.ndjson, skip_if: skip}}
        {STEPS[seed % 3]}
        load: {{database: out.db, table: t, {MODES[seed % 4]}}}
    """)
    table, results = chance.choice(TABLES), []
    for batch_rows, is_staged in (("1", False), ("7", False), ("", False), ("7", True)):
        monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
        (project.folder / "out.db").unlink(missing_ok=True)
        project.sql(table)
        if is_staged:
            by_task.load(by_task.stage())
        else:
            assert project.run().error is None
        folder = RunFolder.find("pipeline")[0]
        summary, rejects = folder.summary(), [json.loads(line) for line in folder.rejects.read_text().splitlines()]
        assert summary.read == 40 == summary.loaded + summary.rejected + summary.skipped
        assert [row["row"] for row in rejects] == sorted({row["row"] for row in rejects})
        assert len(rejects) == summary.rejected
        rows = project.rows("SELECT quote(id), quote(a), quote(b), quote(c) FROM t")
        assert "append" not in MODES[seed % 4] or len(rows) == summary.loaded
        results.append((rows, rejects))
    assert results[1:] == results[:-1]
