"""Corrections and dismissals, from the command line."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rowgate.config import Config
from rowgate.engine.rejects.editing import opening_editor
from tests.engine import by_task


@pytest.mark.parametrize("load", ["key: [id]", "mode: replace, key: [id]", "mode: replace"])
def test_a_correction_outlasts_readings_and_can_be_changed_and_withdrawn(shop, load):
    shop.configure(load=load)
    shop.write("1,20", "2,x")
    shop.run()
    [id] = shop.states()
    assert "must be at least 18" in shop.command("fix", id, "age=5", exit=40)
    assert "edits" not in shop.listed()[0]
    shop.command("fix", id, "age=30")
    assert (shop.counts("--rejects"), shop.counts()) == ((1, 0, 1, 0), (2, 0, 0, 0))
    shop.command("fix", id, "age=31")
    assert (shop.counts(), shop.table()) == ((2, 0, 0, 0), [(1, 20), (2, 31)])
    assert [(edit["old"], edit["new"]) for edit in shop.listed("--all")[0]["edits"]] == [("x", "30"), ("x", "31")]
    shop.command("fix", id, "--undo")
    assert shop.counts() == (1, 1, 0, 1)


def test_a_changed_correction_reaches_the_table_without_the_source(shop):
    shop.write("1,20", "2,x")
    shop.run()
    Path("in.csv").unlink()
    for age in (30, 31):
        shop.command("fix", "2", f"age={age}")
        shop.run("--rejects")
        assert shop.table() == [(1, 20), (2, age)]
    shop.command("fix", "2", "age", "--undo")
    assert (shop.counts("--rejects"), shop.states()) == ((0, 0, 0, 1), {"2": "stale"})


def test_a_correction_lapses_for_good_when_the_source_changes_the_value(shop):
    shop.write("1,20", "2,x")
    shop.run()
    shop.command("fix", "2", "age=30")
    shop.write("1,20", "2,40")
    assert (shop.counts(), shop.table(), shop.listed("--all")) == ((2, 0, 1, 0), [(1, 20), (2, 40)], [])
    shop.write("1,20", "2,x")
    assert (shop.counts(), shop.states()) == ((1, 1, 0, 1), {"2": "stale"})


def test_a_row_takes_several_corrections_and_says_what_is_left(shop):
    shop.configure("{id: integer, age: integer, mail: required|email}")
    shop.write("1,2,a@example.com", "x,y,", header="id,age,mail")
    shop.run()
    assert 'Did you mean "age"' in shop.command("fix", "row-1", "agee=3", exit=2)
    assert "no row in quarantine" in shop.command("fix", "9", "age=3", exit=2)
    assert "Still wrong" in shop.command("fix", "row-1", "id=2", "age=3")
    assert shop.counts("--rejects") == (0, 0, 0, 1)
    assert list(shop.listed()[0]["errors"]) == ["mail"]
    shop.command("fix", "row-1", "mail=b@example.com")
    assert (shop.counts(), shop.table()[1]) == ((2, 0, 1, 0), (2, 3, "b@example.com"))


@pytest.mark.parametrize("load", ["mode: append", "mode: replace"])
@pytest.mark.parametrize("size", ["1", "100"])
def test_identical_rows_are_mended_one_by_one(shop, monkeypatch, load, size):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", size)
    shop.configure(load=load)
    shop.write("1,20", "2,5", "2,5", "2,5")
    shop.run()
    shop.command("fix", "row-2", "age=50")
    shop.command("dismiss", "row-3")
    assert shop.counts("--rejects") == (1, 0, 1, 1)
    for _ in range(2):
        shop.run("--full")
        assert shop.table() == [(1, 20), (2, 50)]
        assert shop.states("--all") == {"row-1": "missing", "row-2": "corrected", "row-3": "dismissed"}


def test_a_dismissal_in_one_appended_file_hides_no_row_of_another(shop):
    shop.configure(load="mode: append", source="file: 'inbox/*.csv'")
    shop.write("1,20", "2,5", name="inbox/a.csv")
    shop.run()
    shop.command("dismiss", "row-1")
    shop.write("3,20", "2,5", name="inbox/b.csv")
    assert shop.counts() == (1, 1, 0, 1)


def test_a_dismissed_row_stays_out_whatever_the_rules_say_until_it_is_reopened(shop):
    shop.write("1,20", "2,5")
    shop.run()
    shop.command("dismiss", "2")
    assert (shop.run()["skipped"], shop.states(), shop.states("--all")) == (1, {}, {"2": "dismissed"})
    assert list(shop.listed("--all")[0]["errors"]) == ["age"]
    shop.configure("{id: integer, age: integer}")
    assert shop.counts() == (1, 0, 0, 0)
    shop.command("dismiss", "2", "--undo")
    assert shop.states() == {"2": "missing"}
    assert shop.counts("--rejects") == (1, 0, 1, 0)


def test_an_unparsed_record_can_be_filled_in_or_dismissed(shop):
    shop.configure(load="mode: replace")
    shop.write("1,20", "2,30,extra", "3,40,extra")
    shop.run()
    assert shop.listed()[0]["item"] == {"_raw": "2,30,extra"}
    shop.command("fix", "row-1", "id=2", "age=33")
    shop.command("dismiss", "row-2")
    assert shop.counts("--rejects") == (1, 0, 1, 0)
    assert (shop.counts(), shop.table()) == ((2, 0, 0, 0), [(1, 20), (2, 33)])


def test_values_come_out_of_quarantine_exactly_as_they_went_in(shop):
    values = "1.5, x'00ff', '', NULL, 9007199254740993, 1e-7"
    shop.project.sql(
        "CREATE TABLE s (id INTEGER, age INTEGER, a REAL, b BLOB, c TEXT, d TEXT, e INTEGER, f REAL);"
        f"INSERT INTO s VALUES (1, 20, {values}), (2, 5, {values})",
        "in.db",
    )
    shop.configure("{age: 'min:18'}, others: pass", source="database: in.db, query: SELECT * FROM s")
    shop.run()
    shop.command("fix", "2", "age=20")
    shop.run("--rejects")
    first, second = shop.table("age, a, b, c, d, e, f")
    assert first == second


def test_people_who_edit_at_once_or_during_a_run_lose_nothing(shop):
    shop.write("99,20", *(f"{n},5" for n in range(25)))
    shop.run()
    staged = by_task.stage("under way")

    def correct(id):
        with opening_editor(Config.read(Path("config.yaml")), f"user {id}") as editor:
            editor.fix(*editor.find(str(id)), {"age": "50"})

    with ThreadPoolExecutor(4) as people:
        list(people.map(correct, range(25)))
    by_task.load(staged)
    assert shop.counts() == (26, 0, 25, 0)
    assert {row["edits"][0]["by"] for row in shop.listed("--all")} == {f"user {id}" for id in range(25)}
    assert len(list(Path(".staging").glob("*/quarantine/*/edits/*"))) == 1


def test_a_masked_value_can_be_replaced_but_not_seen_or_searched(shop):
    records = [
        {"id": "A1", "age": 20},
        {"id": "SECRETKEY", "age": 5, "pin": "SECRET", "doc": {"pin": "SECRET", "n": 1}},
    ]
    shop.project.write("in.json", json.dumps(records))
    rules = "{id: string, age: 'min:18', pin: 'max:4', doc: {}}"
    shop.configure(rules, source="file: in.json")
    shop.run()
    shop.configure(rules, source="file: in.json", more="report: {mask: [pin, id]}")  # added after the run
    assert shop.listed()[0]["item"] == {"id": "•••", "age": 5, "pin": "•••", "doc": {"pin": "•••", "n": 1}}
    assert (shop.listed("--find", "secret"), len(shop.listed("--find", "at least"))) == ([], 1)
    assert "hidden value" in shop.command("fix", "row-1", 'doc={"pin": "•••"}', exit=40)
    said = shop.command("fix", "row-1", "pin=1234", "age=50") + shop.command("list", "--all") + str(shop.listed())
    assert "SECRET" not in said
    assert "1234" not in said
    shop.run("--rejects")
    assert shop.table("id, pin, doc")[1] == ("SECRETKEY", "1234", '{"pin":"SECRET","n":1}')


def test_the_terminal_gets_reasons_and_no_control_characters(shop):
    shop.write("1,20", "2,\x1b[31mx")
    printed = shop.project.cli("run", ".").stdout
    assert "1 row: The age must be an integer. (id 2: age=" in printed
    assert "1 in quarantine: rowgate rejects list pipeline" in printed
    assert "\x1b" not in printed + shop.command("list") + shop.command("list", "--json")
    assert shop.project.cli("--version").stdout.startswith("rowgate 0.")


def test_staging_may_be_an_object_store(shop, monkeypatch):
    """fsspec's store in memory has no folders and no renaming, like S3."""
    from upath import UPath

    from rowgate import storage

    opened = storage.open_path
    monkeypatch.setenv("ROWGATE_STAGING", f"memory://{shop.project.folder.parent.name}")
    monkeypatch.setattr(storage, "open_path", lambda at, *rest: UPath(at) if "://" in at else opened(at, *rest))
    shop.write("1,20", "2,5", "3,6")
    shop.run()
    shop.command("fix", "2", "age=50")
    shop.command("dismiss", "3")
    assert [shop.counts() for _ in range(5)] == [(2, 0, 1, 0), *[(2, 0, 0, 0)] * 4]


def test_a_lookup_is_checked_where_it_can_be_read_and_else_left_to_the_run(shop):
    shop.project.sql("CREATE TABLE ages (age INTEGER); INSERT INTO ages VALUES (20), (30)")
    lookups = "lookups: {ages: {query: SELECT age FROM ages, key: age}}"
    shop.configure("{id: integer, age: 'integer|exists:ages'}", more=lookups)
    shop.write("1,20", "2,5")
    shop.run()
    shop.command("fix", "2", "age=31", exit=40)
    Path("out.db").rename("away.db")
    assert "integer" in shop.command("fix", "2", "age=x", exit=40)
    shop.command("fix", "2", "age=30")
    Path("away.db").replace("out.db")
    assert shop.counts("--rejects") == (1, 0, 1, 0)


def test_dismissing_a_stale_row_keeps_its_last_good_copy(shop):
    shop.configure(load="mode: replace, key: [id]")
    for age in (30, 5):
        shop.write("1,20", f"2,{age}")
        shop.run()
    shop.command("dismiss", "2")
    assert (shop.counts(), shop.table()) == ((1, 0, 0, 0), [(1, 20), (2, 30)])
