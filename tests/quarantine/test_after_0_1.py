"""A pipeline that 0.1 has run, and the workbook that it mailed."""

import openpyxl
import pytest

from tests.stored_formats.test_release_0_1 import STORED, stock  # noqa: F401 - a fixture

CONFIG = (STORED / "config.yaml").read_text()


@pytest.fixture
def upgraded(stock):  # noqa: F811
    book = openpyxl.load_workbook(STORED / "run/rejected.xlsx")
    next(cell for cell in book.active[2] if cell.value == "many").value = 12
    book.save("stock/old.xlsx")
    stock.monkeypatch.chdir("stock")
    return stock


def table(project):
    return project.rows("SELECT * FROM stock", "stock/out.db")


def test_open_is_unknown_until_a_run_has_read_everything(upgraded):
    summary = upgraded.run().summary
    assert (summary["open"], "--full" in summary["notes"][-1]) == (None, True)
    assert upgraded.run("--full").summary["open"] is not None


@pytest.mark.parametrize("runs_first", [False, True])
def test_the_workbook_loads_once_and_its_correction_lasts(upgraded, runs_first):
    if runs_first:
        upgraded.run("--full")
    for flags in (["--file", "old.xlsx"], ["--file", "old.xlsx"], ["--full"]):
        upgraded.run(*flags)
        assert table(upgraded) == [("a", 1), ("b", 12)]


def test_the_workbook_does_not_overwrite_a_newer_row(upgraded):
    upgraded.write("stock/config.yaml", CONFIG.replace("mode: append", "key: [sku]"))
    upgraded.sql("CREATE UNIQUE INDEX IF NOT EXISTS by_sku ON stock (sku)", "stock/out.db")
    upgraded.write("stock/inbox/b.csv", "sku,qty\nb,7\n")
    upgraded.run()
    assert upgraded.run("--file", "old.xlsx").exit == 0
    assert table(upgraded) == [("a", 1), ("b", 7)]
