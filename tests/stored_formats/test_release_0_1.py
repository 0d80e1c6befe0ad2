"""What a release stored opens in every later one. The files in release_0_1/ are such a store: never write them anew."""

import shutil
from pathlib import Path

import openpyxl
import pytest

from rowgate.report.narrative import Report
from rowgate.staging import RunFolder

STORED = Path(__file__).with_name("release_0_1")
RUN = "20270102T095723.300402-95f3a2_first"


@pytest.fixture
def stock(project):
    shutil.copytree(STORED, project.folder / "stock")
    shutil.copytree(STORED / "run", RunFolder("stock", RUN).path)
    project.sql((STORED / "target.sql").read_text(), "stock/out.db")
    return project


def test_the_ledger_still_knows_its_files_and_its_scope(stock):
    assert "0 read" in stock.cli("run", "stock").stdout
    assert stock.rows("SELECT count(*), count(DISTINCT scope) FROM _rowgate_runs", "stock/out.db") == [(2, 1)]


def test_the_run_folder_still_gives_its_report(stock):
    (folder,) = RunFolder.find("stock", "first")
    story = Report.of(folder, folder.summary())
    assert story.subject == "stock: 1 of 2 rows rejected"
    assert story.findings.problems[0].samples[0].cells == {"qty": "many", "sku": "b"}


def test_the_workbook_can_still_be_sent_back(stock):
    book = openpyxl.load_workbook(STORED / "run/rejected.xlsx")
    next(cell for cell in book.active[2] if cell.value == "many").value = 12
    book.save("corrected.xlsx")
    stock.cli("run", "stock", "--file", "corrected.xlsx")
    assert stock.rows("SELECT * FROM stock", "stock/out.db") == [("a", 1), ("b", 12)]


def test_a_later_format_is_refused_by_name(stock):
    stock.sql("UPDATE _rowgate_runs SET format = 3", "stock/out.db")
    assert "written by a newer rowgate" in stock.cli("run", "stock").stderr
