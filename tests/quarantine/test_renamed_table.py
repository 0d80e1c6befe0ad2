"""Corrections follow a change of `load.table`."""

import pytest


@pytest.fixture
def renamed(shop):
    shop.write("1,20", "2,5", "3,6")
    shop.run()
    shop.command("fix", "2", "age=50")
    shop.command("dismiss", "3")
    shop.run()
    config = shop.project.folder / "config.yaml"
    config.write_text(config.read_text().replace("table: t", "table: u"))
    return config


def test_the_new_table_gets_the_corrections_and_dismissals(shop, renamed):
    for _ in range(2):
        assert (shop.run()["open"], shop.project.rows("SELECT * FROM u")) == (0, [(1, 20), (2, 50)])


def test_another_source_does_not_get_them(shop, renamed):
    shop.write("1,20", "2,5", name="other.csv")
    renamed.write_text(renamed.read_text().replace("in.csv", "other.csv"))
    assert (shop.run()["open"], shop.project.rows("SELECT * FROM u")) == (1, [(1, 20)])
