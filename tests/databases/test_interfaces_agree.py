"""Airflow's tasks and `rowgate run` give the same table, rejects and counts."""

import json
import random

import polars as pl
import pytest

from rowgate.api import Outcome
from rowgate.staging import RunFolder
from tests.databases.pipelines import Site
from tests.engine import by_task

WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "ndjson": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "parquet": pl.DataFrame.write_parquet,
    "xlsx": pl.DataFrame.write_excel,
}
LOADS = [{"key": "id"}, {"mode": "append"}, {"mode": "replace", "key": "id"}, {"mode": "replace", "by": "code"}]


def frame(chance):
    """Files differ in the type of a column, and in whether they have another."""
    size = chance.randint(1, 9)
    columns = {"id": [str(chance.choice([*range(12), "x"])) for _ in range(size)]}
    columns["code"] = chance.choices(chance.choice([[5, 6], ["007", "a"]]), k=size)
    columns["n"] = chance.choices(chance.choice([[1, -1, 2, 3], [0.5, 2.0, None]]), k=size)
    return pl.DataFrame(columns | ({"note": ["hi"] * size} if chance.random() < 0.5 else {}))


@pytest.mark.parametrize("seed", range(4))
def test_over_several_files_formats_and_targets(site: Site, seed):
    chance, project, results = random.Random(f"{site.kind} {seed}"), site.project, []
    for number in range(3):
        format = chance.choice(list(WRITERS))
        WRITERS[format](frame(chance), project.write(f"inbox/{number}.{format}", ""))
    rules = {"id": "required|integer", "code": "required", "n": "numeric|min:0", "note": "sometimes|string"}
    mapping = {name: f"$.{name}" for name in rules} | (
        {"code": {"path": "$.code", "type": "string"}} if site.server else {}
    )
    config = {
        "source": {"file": "inbox/*", "files": "deliveries" if "by" in LOADS[seed] else None},
        "validate": {"rules": rules, "max_rejected": "100%"},
    }
    project.config(
        json.dumps(config | {"map": {"mapping": mapping}, "load": {"connection": "db", "table": "t"} | LOADS[seed]})
    )
    for batch_rows, run in (("", project.run), ("2", lambda: by_task.load(by_task.stage()))):
        project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
        site.execute("DROP TABLE IF EXISTS t")
        run()
        folder = RunFolder.find("pipeline")[0]
        outcome = Outcome.of_run(folder, folder.summary())
        assert outcome.status == "success"
        results.append((sorted(map(repr, site.rows("SELECT * FROM t"))), folder.rejects.read_text(), outcome.tables))
    assert results[0] == results[1]
