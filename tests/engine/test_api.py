import gc
import re
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import polars as pl
import psutil
import pytest

import rowgate
from rowgate.data import Batch, Chunk, Column, Rows, types
from rowgate.engine.steps import python_step


@pytest.fixture
def people(project):
    project.write("in.csv", "id,age,mail\n1,30,a@example.com\n2,x,b@example.com\n")
    project.config("""
        source: {file: in.csv}
        validate: {rules: {id: integer, age: integer, mail: email}}
        load: {database: out.db, table: t, key: [id]}
        report: {mask: [mail]}
    """)
    return project


def test_a_run_gives_the_fields_of_the_json_object(people):
    outcome = rowgate.run(Path(), run_id="first", set={"load.database": "other.db", "load.key": ["id"]})
    assert (outcome.read, outcome.loaded, outcome.inserted, outcome.tables["t"].rejected) == (2, 1, 1, 1)
    assert Path(outcome.report).name == "report.html"
    assert people.rows("SELECT id FROM t", "other.db") == [(1,)]
    assert outcome.fields().keys() == people.run().summary.keys()


def test_a_failure_is_raised_with_its_outcome(people):
    with pytest.raises(rowgate.TooManyRejectedError) as raised:
        rowgate.run(".", set={"validate.max_rejected": 0})
    assert (raised.value.outcome.status, raised.value.outcome.rejected, raised.value.outcome.inserted) == (
        "failed",
        1,
        0,
    )
    with pytest.raises(rowgate.ConfigError, match="unknown param"):
        rowgate.run(".", params={"nope": 1})
    with pytest.raises(TypeError, match="ful"):
        rowgate.run(".", ful=True)


def test_a_preview_has_masked_frames_and_changes_nothing(people):
    preview = rowgate.preview(".")
    assert preview.rows.to_dicts() == [{"id": 1, "age": 30, "mail": "•••"}]
    assert preview.rejects.select("row", "line", "item").rows() == [(2, 3, '{"id":"2","age":"x","mail":"•••"}')]
    assert sorted(path.name for path in people.folder.iterdir()) == ["config.yaml", "in.csv"]


def test_a_masked_number_is_previewed_as_hidden_and_not_as_null(people):
    assert rowgate.preview(".", set={"report.mask": "age"}).rows["age"].to_list() == ["•••"]


def test_check_lists_the_problems(people):
    assert rowgate.check(".", connect=True) == []
    people.config("{source: {file: in.csv}, load: {database: out.db, table: t, kye: id}}")
    assert ["Did you mean" in problem for problem in rowgate.check(".")] == [True]


def test_a_window_takes_dates_and_a_name_in_brackets_hides_no_placeholder(project):
    project.sql(r"CREATE TABLE s (id, [Order #], at); INSERT INTO s VALUES (1, 'C:\tmp\', '2026-07-01 09:00')", "in.db")
    project.config(r"""
        source:
          database: in.db
          query: |
            SELECT id, [Order #] FROM s WHERE [Order #] = 'C:\tmp\' AND at >= :window_start AND at < :window_end
        load: {database: out.db, table: t, key: [id]}
    """)
    assert rowgate.run(".", from_=date(2026, 7, 1), to=date(2026, 7, 2)).loaded == 1


@pytest.mark.parametrize("fails", [False, True])
def test_a_run_leaves_no_thread_process_or_setting_behind(project, monkeypatch, fails):
    def state():
        children = {child.pid for child in psutil.Process().children() if "interpreter" in " ".join(child.cmdline())}
        return gc.get_threshold(), gc.isenabled(), warnings.filters[:], sys.stdout, threading.enumerate(), children

    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "5")
    pl.DataFrame({"id": range(200)}).write_excel("in.xlsx")
    project.config("""
        source: {file: in.xlsx}
        map: {mapping: {id: $.id, odd: {expr: "$formatBase(id, 2)"}}}
        load: {database: out.db, table: t, key: [id]}
    """)
    rowgate.preview(".")
    before = state()
    if fails:
        project.sql("CREATE TABLE t (id, odd)")
        with pytest.raises(rowgate.RowgateError, match="unique index"):
            rowgate.run(".")
    else:
        rowgate.run(".")
    assert state() == before
    assert not before[-1]


def test_threads_may_load_one_sqlite_file(people):
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda n: rowgate.run(".", set={"load.table": f"t{n}"}), range(8)))
    assert [outcome.inserted for outcome in outcomes] == [1] * 8
    assert people.rows("PRAGMA integrity_check") == [("ok",)]


def test_mistakes_that_gave_tracebacks(people, monkeypatch):
    assert "no parent" in people.run("--set", "validate.rules.id={path: '$.`parent`'}").error
    monkeypatch.setenv("ROWGATE_LOCK_SECONDS", "10m")
    assert "ROWGATE_LOCK_SECONDS" in people.run().error
    batch = Batch.start(Chunk(Rows({"n": Column.from_python([1, "many"], types.INTEGER)}, 2)))
    assert python_step.apply("own", lambda frame: frame, batch).failures["field"].to_list() == ["n"]


def test_the_page_on_python_runs_as_written(project):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    project.write("include/config/orders/orders.csv", "id,total\n1,5\n2,x\n")
    project.write(
        "include/config/orders/config.yaml",
        "{params: {country: US}, source: {file: orders.csv}, validate: {rules: {id: integer, total: numeric}},"
        " load: {database: orders.db, table: orders, key: id}}",
    )
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    assert (names["outcome"].loaded, len(names["preview"].rejects), names["problems"]) == (1, 1, [])
