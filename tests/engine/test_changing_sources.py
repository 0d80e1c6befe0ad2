"""A copy whose source changes keys, types and references."""

import re

import pytest

from tests.databases.pipelines import on

on_sqlite = on("sqlite")


def reasons(copy):
    return copy.site.project.cli("rejects", "list", ".", "--json").stdout


def test_a_waiting_row_follows_a_cascade_that_moved_no_cursor(copy):
    copy.change(
        "CREATE TABLE p (id INT PRIMARY KEY, n INT, seen INT)",
        "CREATE TABLE c (id INT PRIMARY KEY, p INT, seen INT, FOREIGN KEY (p) REFERENCES p (id) ON UPDATE CASCADE)",
        "INSERT INTO p VALUES (1, -1, 1), (2, 1, 2)",
        "INSERT INTO c VALUES (1, 1, 1), (2, 2, 2)",
    )
    copy.configure({"cursor": "seen", "lookback": 0}, tables={"p": {"validate": {"rules": {"n": "integer|min:0"}}}})
    copy.run()
    assert (copy.run().summary["rejected"], copy.quarantine()) == (0, {"p:1": "missing", "c:1": "missing"})
    copy.change(*["PRAGMA foreign_keys = ON"] * (not copy.server), "UPDATE p SET id = 7, n = 1, seen = 3 WHERE id = 1")
    assert (copy.run().summary["open"], copy.site.rows("SELECT p FROM c ORDER BY id")) == (0, [(7,), (2,)])


@on("sqlite", "mysql")
def test_a_reference_of_zero_is_told_about_nulls(copy):
    copy.change(
        "CREATE TABLE node (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES node (id))",
        *["SET FOREIGN_KEY_CHECKS = 0"] * bool(copy.server),
        "INSERT INTO node VALUES (1, 0), (2, 1)",
    )
    copy.configure()
    copy.run()
    assert reasons(copy).count("The source has no such row either. If 0 means") == 1
    assert "add `nulls: [0]` to up under validate.rules" in reasons(copy)
    copy.configure(tables={"node": {"validate": {"rules": {"up": {"nulls": [0]}}}}})
    assert (copy.run().summary["open"], copy.site.rows("SELECT * FROM node ORDER BY id")) == (0, [(1, None), (2, 1)])


@on_sqlite
def test_a_rejected_parent_whose_key_is_zero_is_not_said_to_be_missing_at_the_source(copy):
    copy.change(
        "CREATE TABLE node (id INT PRIMARY KEY, up INT REFERENCES node, n INT)",
        "INSERT INTO node VALUES (0, NULL, -1), (1, 0, 1)",
    )
    copy.configure(validate={"rules": {"n": "integer|min:0"}})
    copy.run()
    assert ("has not been loaded" in reasons(copy), "no such row" in reasons(copy)) == (True, False)


def test_a_date_that_becomes_text_keeps_every_character(copy):
    copy.change("CREATE TABLE d (id INT PRIMARY KEY, day DATE)", "INSERT INTO d VALUES (1, '2020-01-02')")
    copy.configure()
    copy.run()
    copy.change(
        "DROP TABLE d",
        "CREATE TABLE d (id INT PRIMARY KEY, day TEXT)",
        "INSERT INTO d VALUES (1, '2020-01-02'), (2, '2020-01-03 00:00'), (3, 'soon')",
    )
    assert copy.run().summary["rejected"] == 0
    assert copy.site.rows("SELECT day FROM d ORDER BY id") == [("2020-01-02",), ("2020-01-03 00:00",), ("soon",)]


@on("postgres")
def test_two_tables_of_one_name_are_told_to_load_under_two(copy):
    copy.change("CREATE SCHEMA x", "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE x.t (id INT PRIMARY KEY)")
    copy.configure({"tables": ["*", "x.*"]})
    said = copy.run().stderr
    assert ("Give x.t a load.table under `tables`" in said, "`by`" in said) == (True, False)
    copy.configure({"tables": ["*", "x.*"]}, tables={"x.t": {"load": {"table": "x_t"}}})
    assert copy.run().exit == 0


@pytest.fixture
def rekeyed(copy):
    """A copy of three generations, the first of which then gets another primary key."""

    def create(parent, ids):
        copy.change(
            f"CREATE TABLE a ({parent})",
            "CREATE TABLE b (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES a (id))",
            "CREATE TABLE c (id INT PRIMARY KEY, b INT, FOREIGN KEY (b) REFERENCES b (id))",
            *(f"INSERT INTO {table} VALUES ({id}, {id})" for table in "abc" for id in ids),
        )

    create("id INT PRIMARY KEY, code INT", [1])
    copy.configure()
    copy.run()
    copy.change("DROP TABLE c", "DROP TABLE b", "DROP TABLE a")
    create("id INT NOT NULL UNIQUE, code INT PRIMARY KEY", [1, 2])
    return copy


def drop_as_advised(copy):
    advice = re.search(r"Drop (.*?)\. ", copy.run().error)[1]
    copy.site.execute(*(f"DROP TABLE {name}" for name in advice.split(", then ")))
    return advice


def test_another_primary_key_names_the_tables_to_drop(rekeyed):
    assert drop_as_advised(rekeyed) == "c, then b, then a"
    assert (rekeyed.run().counts, rekeyed.ids("c")) == ((6, 6, 0), [1, 2])


def test_a_parent_that_was_renamed_in_the_copy_names_the_children_to_drop(rekeyed):
    rekeyed.site.execute("ALTER TABLE a RENAME TO old")
    assert drop_as_advised(rekeyed) == "c, then b"
    assert (rekeyed.run().counts, rekeyed.ids("c")) == ((6, 6, 0), [1, 2])


@on_sqlite
def test_a_parent_that_was_dropped_alone_is_made_again(rekeyed):
    rekeyed.site.execute("DROP TABLE a")
    assert (rekeyed.run().counts, rekeyed.ids("c")) == ((6, 6, 0), [1, 2])
