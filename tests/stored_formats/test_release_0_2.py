"""What 0.2 stored opens, whole, in every later release. Commit 857dd6f wrote release_0_2/: never write it anew.

It holds ledger and run folder format 2, quarantine format 1 and workbook format 2, of two pipelines:

- `shop` copies related tables by cursor, with a child table and a history. It has run twice, and a third run is staged.
- `sales` has appended one file, and then a corrected row of that file.
"""

import json
import shutil
from pathlib import Path

import openpyxl
import pytest

import rowgate
from rowgate.report.narrative import Report
from rowgate.staging import RunFolder
from tests.engine import by_task

STORED = Path(__file__).with_name("release_0_2")
FIRST_HOME = "/srv/pipelines"


@pytest.fixture
def stored(project):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    project.monkeypatch.setenv("ROWGATE_STAGING", str(project.folder / "staging"))
    for dump in project.folder.glob("*/*.sql"):
        project.sql(dump.read_text(), dump.with_suffix(".db"))
    for path in [*project.folder.rglob("plan.json"), *project.folder.rglob("setup.json")]:
        path.write_text(path.read_text().replace(FIRST_HOME, str(project.folder)))
    return project


def listed(project, pipeline):
    return json.loads(project.cli("rejects", "list", pipeline, "--json", "--all").stdout)


def states(project, pipeline):
    return {row["id"]: row["state"] for row in listed(project, pipeline)}


def mails(project):
    return dict(project.rows("SELECT id, mail FROM buyer", "shop/out.db"))


def test_each_table_goes_on_from_its_cursor(stored):
    outcome = rowgate.run("shop")
    assert outcome.notes == ()
    assert {name: counts.read for name, counts in outcome.tables.items()} == {
        "bill": 1,
        "bill_line": 0,
        "buyer": 3,  # the row at the cursor, a new row and a corrected row
        "price": 1,
    }
    assert (outcome.inserted, outcome.updated, outcome.deleted, outcome.open) == (2, 0, 0, 3)


def test_the_digests_in_the_ledger_are_made_as_they_were(stored):
    rowgate.run("shop")
    digests = "scope, logic, details ->> 'mapping', details ->> 'key', details ->> 'columns', details ->> 'params'"
    versions = f"SELECT DISTINCT target, substr(read_id, 1, 17), {digests} FROM _rowgate_runs ORDER BY 1"
    assert [row[0] for row in stored.rows(versions, "shop/out.db")] == ["bill", "buyer", "price"]
    assert stored.rows("SELECT count(*) FROM _rowgate_runs", "shop/out.db") == [(9,)]


def test_the_quarantine_has_each_row_in_its_state_with_its_edits(stored):
    assert states(stored, "shop") == {
        "bill:20": "missing",
        "buyer:2": "missing",
        "buyer:3": "stale",
        "buyer:4": "corrected",
        "buyer:5": "dismissed",
        "buyer:6": "missing",
    }
    corrected = next(row for row in listed(stored, "shop") if row["id"] == "buyer:4")
    assert [(edit["old"], edit["new"], edit["by"]) for edit in corrected["edits"]] == [("d@", "d@example.com", "admin")]


def test_the_corrections_and_the_dismissal_hold_when_everything_is_read_again(stored):
    outcome = rowgate.run("shop", full=True)
    assert (outcome.skipped, outcome.open) == (1, 3)
    assert mails(stored) == {id: f"{name}@example.com" for id, name in zip((1, 3, 4, 6, 7, 9), "acdfgz", strict=True)}


def test_the_workbook_can_still_be_sent_back(stored):
    book = openpyxl.load_workbook("shop/rejected.xlsx")
    next(cell for sheet in book for row in sheet for cell in row if cell.value == "b@").value = "b@example.com"
    book.save("corrected.xlsx")
    rowgate.run("shop", file="corrected.xlsx")
    assert mails(stored)[2] == "b@example.com"
    assert stored.rows("SELECT bill_id, sku FROM bill_line WHERE bill_id = 20", "shop/out.db") == [(20, "A")]


def test_the_staged_run_can_still_be_loaded(stored):
    assert by_task.load(json.loads(Path("shop/staged.json").read_text())) == (5, 5, 0)
    assert mails(stored)[7] == "g@example.com"


def test_the_run_folder_still_gives_its_report(stored):
    (folder,) = RunFolder.find("shop", "second")
    story = Report.of(folder, folder.summary())
    assert story.subject.startswith("shop: 1 of ")
    assert story.findings.problems[0].samples[0].cells["mail"] == "c@"


def test_an_append_still_knows_the_rows_that_it_added(stored):
    with Path("sales/inbox/monday.csv").open("a") as file:
        file.write("a,1\nd,4\n")
    outcome = rowgate.run("sales")
    assert (outcome.loaded, outcome.skipped, outcome.rejected) == (2, 3, 1)
    assert stored.rows("SELECT * FROM sale ORDER BY 1", "sales/out.db") == [*[("a", 1)] * 3, ("b", 7), ("d", 4)]
    assert states(stored, "sales") == {"row-1": "corrected", "row-2": "missing"}
