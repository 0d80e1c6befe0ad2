"""Many tables from one config: docs/tables.md."""

from datetime import date, datetime

import polars as pl
import pytest

import rowgate
from tests.databases.pipelines import on, on_servers
from tests.engine import by_task
from tests.engine.related import CHECKS_MAIL, SHOP, Copy, foreign_keys

on_sqlite = on("sqlite")
CURSOR = {"cursor": "seen", "lookback": 0}


def test_a_child_waits_for_its_rejected_parent(shop):
    shop.configure(tables={"buyer": CHECKS_MAIL, "bill": {"validate": {"max_rejected": 0}}})
    first = shop.run()
    assert (first.counts, first.summary["open"]) == ((10, 8, 2), 2)
    assert (shop.ids("staff"), shop.ids("buyer"), shop.ids("bill")) == ([1, 5, 9], [1, 3], [10, 11, 30])
    assert first.rejects[-1]["errors"] == {
        "buyer": ["The buyer refers to a row of buyer that has not been loaded (matched on id)."]
    }
    assert foreign_keys("bill") == [(("buyer",), "buyer", ("id",))]
    assert foreign_keys("staff") == [(("boss",), "staff", ("id",))]
    assert not shop.site.has_table("audit_log")
    assert shop.verify() == {}
    shop.change("UPDATE buyer SET mail = 'b@example.com' WHERE id = 2")
    assert (shop.run().summary["open"], shop.ids("bill")) == (0, [10, 11, 20, 30])


def test_a_waiting_child_that_the_cursor_has_passed_loads_with_its_parent(shop):
    shop.configure(CURSOR, tables={"buyer": CHECKS_MAIL})
    shop.run()
    shop.change("UPDATE buyer SET mail = 'b@example.com', seen = 9 WHERE id = 2")
    assert (shop.run().summary["recovered"], shop.ids("bill")) == (2, [10, 11, 20, 30])


def test_rows_that_refer_to_later_rows_load_and_those_below_a_rejected_one_wait(shop, monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    shop.change("INSERT INTO staff VALUES (8, 9, 'x@'), (4, 8, NULL), (2, 4, NULL)")
    shop.configure({"tables": "staff"}, tables={"staff": CHECKS_MAIL})
    assert (shop.run().counts, shop.ids("staff")) == ((6, 3, 3), [1, 5, 9])
    shop.change(
        "UPDATE staff SET mail = NULL", "UPDATE staff SET boss = 2 WHERE id = 1", "DELETE FROM staff WHERE id = 5"
    )
    assert (shop.run().summary["deleted"], shop.ids("staff")) == (1, [1, 2, 4, 8, 9])


@pytest.fixture
def league(copy):
    to_team = "FOREIGN KEY (team) REFERENCES team (id)"
    is_inline = copy.site.kind == "sqlite"
    copy.change(
        f"CREATE TABLE player (id INT PRIMARY KEY, team INT, mail TEXT, seen INT{f', {to_team}' * is_inline})",
        "CREATE TABLE team (id INT PRIMARY KEY, captain INT, seen INT, FOREIGN KEY (captain) REFERENCES player (id))",
        *[f"ALTER TABLE player ADD {to_team}"] * (not is_inline),
        "INSERT INTO player VALUES (1, NULL, 'a@', 1), (2, NULL, NULL, 2)",
        "INSERT INTO team VALUES (1, 1, 1), (2, 2, 2)",
        "UPDATE player SET team = id",
    )
    return copy


@pytest.mark.parametrize("mend", ["source", "correction", "rule"])
def test_waiting_rows_that_refer_to_each_other_load_once_they_are_mended(league, mend):
    league.configure(CURSOR, tables={"player": CHECKS_MAIL})
    league.run()
    assert (league.run().summary["open"], league.ids("team")) == (2, [2])
    if mend == "source":
        league.change("UPDATE player SET mail = NULL, seen = 3 WHERE id = 1")
    elif mend == "correction":
        league.site.project.cli("rejects", "fix", ".", "player:1", "mail=a@example.com")
    else:
        league.configure(CURSOR, tables={"player": {"validate": {"rules": {"mail": "string"}}}})
    outcome = league.run(*["--rejects"] * (mend == "correction")).summary
    assert (outcome["error"], outcome["recovered"], outcome["inserted"], outcome["open"]) == (None, 2, 2, 0)
    assert (league.ids("player"), league.ids("team"), league.verify()) == ([1, 2], [1, 2], {})


@on_sqlite
@pytest.mark.parametrize(
    "change", ["DELETE FROM team WHERE id = 1", "UPDATE team SET captain = 7, seen = 3 WHERE id = 1", "dismiss"]
)
def test_a_waiting_row_that_is_gone_outdated_or_dismissed_lets_no_other_in(league, change):
    league.configure(CURSOR, tables={"player": CHECKS_MAIL})
    league.run()
    league.change("UPDATE player SET mail = NULL, seen = 3 WHERE id = 1")
    league.site.project.cli("rejects", "dismiss", ".", "team:1") if change == "dismiss" else league.change(change)
    assert (league.run().error, league.ids("player"), league.ids("team")) == (None, [2], [2])


def test_a_refused_row_of_a_circle_fails_the_run_if_another_refers_to_it(shop):
    shop.site.execute("CREATE TABLE staff (id BIGINT PRIMARY KEY CHECK (id <> 9), boss BIGINT, mail TEXT)")
    shop.configure()
    assert ("refused a row of staff that rows of staff refer to" in shop.run().error, shop.ids("staff")) == (True, [])


def test_a_parent_that_returns_behind_the_cursor_comes_before_its_children(shop):
    shop.configure(CURSOR)
    shop.run()
    shop.change("DELETE FROM bill WHERE buyer = 1", "DELETE FROM buyer WHERE id = 1")
    shop.run()
    shop.change("INSERT INTO buyer VALUES (1, NULL, 1)", "INSERT INTO bill VALUES (10, 1, 1), (12, 1, 9)")
    assert (shop.run().summary["open"], shop.ids("bill")) == (0, [10, 12, 20, 30])


def test_tables_that_refer_to_each_other_come_and_go_together(league, copy):
    copy.configure()
    assert copy.run().counts == (4, 4, 0)
    copy.change(
        "UPDATE player SET team = NULL WHERE id = 1", "DELETE FROM team WHERE id = 1", "DELETE FROM player WHERE id = 1"
    )
    run = copy.run()
    assert (run.error, run.summary["deleted"], copy.ids("player"), copy.ids("team")) == (None, 2, [2], [2])


def test_keys_follow_a_rename_and_may_be_text_of_several_parts(copy):
    copy.change(
        "CREATE TABLE land (code VARCHAR(2), part VARCHAR(2), name VARCHAR(9) UNIQUE, PRIMARY KEY (code, part))",
        "CREATE TABLE town (id INT PRIMARY KEY, code VARCHAR(2), part VARCHAR(2), name VARCHAR(9),"
        " FOREIGN KEY (code, part) REFERENCES land (code, part), FOREIGN KEY (name) REFERENCES land (name))",
        "INSERT INTO land VALUES ('no', 'n', 'North')",
        "INSERT INTO town VALUES (1, 'no', 'n', 'North'), (2, 'no', NULL, NULL)",
    )
    copy.configure(tables={"LAND": {"map": {"mapping": {"iso": "$.code"}}, "load": {"table": "lands"}}})
    run = copy.run()
    assert (run.counts, run.summary["notes"]) == ((3, 3, 0), [])
    assert sorted(foreign_keys("town")) == [
        (("code", "part"), "lands", ("iso", "part")),
        (("name",), "lands", ("name",)),
    ]
    copy.change("UPDATE town SET name = NULL", "UPDATE land SET name = 'Nord'", "UPDATE town SET name = 'Nord'")
    assert (copy.run().counts, copy.verify()) == ((3, 3, 0), {})


@on_sqlite
def test_a_reference_that_is_spelled_differently_says_so_and_loads_once_it_is_mended(copy):
    copy.change(
        "CREATE TABLE land (code TEXT COLLATE NOCASE PRIMARY KEY)",
        "CREATE TABLE town (id INT PRIMARY KEY, land TEXT REFERENCES land)",
        "INSERT INTO land VALUES ('US'), ('AX')",
        "INSERT INTO town VALUES (1, 'US'), (2, 'us'), (3, 'US '), (4, 'ÅX'), (5, 'SE')",
    )
    copy.configure()
    reasons = {row["item"]["id"]: row["errors"]["land"][0] for row in copy.run().rejects}
    assert [id for id, reason in reasons.items() if "whose code is spelled differently" in reason] == [2, 3, 4]
    assert "has not been loaded" in reasons[5]
    copy.configure(tables={"town": {"map": {"mapping": {"land": {"path": "$.land", "transformer": "uppercase"}}}}})
    assert copy.site.project.cli("rejects", "fix", ".", "town:3", "land=US").exit == 0
    assert (copy.run().summary["open"], copy.ids("town")) == (2, [1, 2, 3])


@pytest.mark.parametrize("kind", ["mysql", "mariadb"])
def test_a_reference_that_mysql_accepts_is_copied_as_its_parent_spells_it(site, server_of, kind):
    code = "VARCHAR(3) COLLATE utf8mb4_general_ci"
    with server_of(kind).new_database() as source:
        site.project.connect("src", source.uri)
        (copy := Copy(site, source)).change(
            f"CREATE TABLE land (code {code} PRIMARY KEY, near {code}, FOREIGN KEY (near) REFERENCES land (code))",
            f"CREATE TABLE part (land {code}, n INT, PRIMARY KEY (land, n), FOREIGN KEY (land) REFERENCES land (code))",
            f"CREATE TABLE town (id INT PRIMARY KEY, land {code}, n INT, seen INT,"
            " FOREIGN KEY (land, n) REFERENCES part (land, n))",
            "INSERT INTO land VALUES ('US', NULL), ('ÅX', 'us')",
            "INSERT INTO part VALUES ('us', 1), ('ax', 1)",
            "INSERT INTO town VALUES (1, 'Us ', 1, 1), (2, 'AX', 1, 2), (3, 'zz', NULL, 3)",
        )
        copy.configure(CURSOR)
        assert copy.run().counts == (7, 7, 0)
        assert site.rows("SELECT land FROM town ORDER BY id") == [("US",), ("ÅX",), ("zz",)]
        copy.change("DELETE FROM town WHERE id = 2", "INSERT INTO town VALUES (4, 'uS', 1, 4)")
        assert (copy.run().summary["open"], copy.ids("town"), copy.verify()) == (0, [1, 3, 4], {})


def test_a_child_that_changed_behind_its_cursor_is_read_again_before_its_parent_goes(shop):
    shop.configure(CURSOR)
    shop.run()
    shop.change("UPDATE bill SET buyer = NULL WHERE buyer = 1", "DELETE FROM buyer WHERE id = 1")
    run = shop.run()
    assert (run.summary["deleted"], run.summary["updated"], run.summary["open"]) == (1, 2, 0)
    assert shop.verify() == {}


def test_a_delete_that_a_stale_row_blocks_waits_as_extra(shop):
    shop.configure(tables={"bill": {"validate": {"rules": {"seen": "integer|min:0"}}}})
    shop.run()
    shop.change("UPDATE bill SET buyer = 1, seen = -1 WHERE id = 30", "DELETE FROM buyer WHERE id = 3")
    assert (shop.run().summary["open"], shop.ids("buyer"), shop.verify()) == (2, [1, 2, 3], {})
    shop.change("UPDATE bill SET seen = 1")
    assert (shop.run().summary["open"], shop.ids("buyer")) == (0, [1, 2])


def test_a_delete_never_cascades_into_a_table_of_the_users(shop):
    shop.configure()
    shop.run()
    shop.site.execute(
        "CREATE TABLE note (buyer BIGINT, FOREIGN KEY (buyer) REFERENCES buyer (id) ON DELETE CASCADE)",
        "INSERT INTO note VALUES (3)",
    )
    shop.change("DELETE FROM bill WHERE buyer > 1", "DELETE FROM buyer WHERE id > 1")
    assert (shop.run().summary["open"], shop.ids("buyer")) == (1, [1, 3])
    assert shop.site.rows("SELECT * FROM note") == [(3,)]


def test_the_copy_follows_the_sources_shape(shop):
    shop.change(
        "CREATE TABLE price (id INT PRIMARY KEY, net DECIMAL(4,1), old INT)", "INSERT INTO price VALUES (1, 1.5, 7)"
    )
    shop.configure()
    shop.run()
    shop.change(
        "DROP TABLE price",
        "CREATE TABLE price (id INT PRIMARY KEY, net DECIMAL(9,3), tax INT)",
        "INSERT INTO price VALUES (1, 12345.125, 2)",
        "DROP TABLE bill",
        "CREATE TABLE tag (name TEXT)",
        "INSERT INTO tag VALUES ('a'), ('a')",
    )
    run = shop.run()
    assert [(float(net), old, tax) for net, old, tax in shop.site.rows("SELECT net, old, tax FROM price")] == [
        (12345.125, 7, 2)
    ]
    assert "no longer has the table bill" in " ".join(run.summary["notes"])
    assert 'price: The column "old" is no longer loaded' in " ".join(run.summary["notes"])
    shop.change("DELETE FROM tag")
    assert (shop.run().exit, shop.site.rows("SELECT * FROM tag"), len(shop.ids("bill"))) == (0, [], 4)


@on_sqlite
def test_a_table_with_another_primary_key_fails_the_run_until_its_copy_is_dropped(shop):
    shop.configure()
    shop.run()
    shop.change("ALTER TABLE bill RENAME id TO number")
    assert "Drop bill. The next run" in shop.run().error
    shop.site.execute("DROP TABLE bill")
    assert (shop.run().counts, shop.verify()) == ((10, 10, 0), {})


def test_the_note_on_a_renamed_parent_says_how_to_go_on_filling_its_copy(shop):
    shop.configure()
    shop.run()
    shop.change(
        "ALTER TABLE buyer RENAME TO client",
        "INSERT INTO client VALUES (4, NULL, 4)",
        "INSERT INTO bill VALUES (40, 4, 5)",
    )
    outcome = shop.run().summary
    assert (outcome["open"], "`load: {table: buyer}`" in " ".join(outcome["notes"])) == (1, True)
    shop.configure(tables={"client": {"load": {"table": "buyer"}}})
    outcome = shop.run().summary
    assert (outcome["error"], outcome["open"], shop.ids("bill")) == (None, 0, [10, 11, 20, 30, 40])


@on_sqlite
def test_verify_names_a_table_that_it_cannot_read_and_takes_one_that_has_no_column_in_common(shop):
    shop.site.execute("CREATE TABLE buyer (other INT)")
    shop.configure({"tables": "buyer"})
    assert shop.verify() == {("buyer", "missing"): [{"id": 1}, {"id": 2}, {"id": 3}]}
    shop.configure(tables={"bill": {"source": {"query": "SELECT nothing_here FROM bill"}}})
    assert "bill: " in shop.site.project.cli("verify", ".").stderr


@on("mysql", "postgres")
@pytest.mark.parametrize("kind", ["mysql", "mariadb", "postgres"])
def test_between_servers_into_a_schema_that_is_made(site, server_of, kind):
    schema = f"{site.server.name}_copy"
    with server_of(kind).new_database() as source:
        site.project.connect("src", source.uri)
        copy = Copy(site, source)
        copy.change(*SHOP)
        copy.configure(load={"schema": schema})
        try:
            assert (copy.run().counts, copy.ids(f"{schema}.bill")) == ((10, 10, 0), [10, 11, 20, 30])
            assert foreign_keys(f"{schema}.bill") == [(("buyer",), "buyer", ("id",))]
            copy.change("DELETE FROM bill WHERE buyer = 1", "DELETE FROM buyer WHERE id = 1")
            assert (copy.run().summary["deleted"], copy.verify()) == (3, {})
        finally:
            site.execute(f"DROP SCHEMA IF EXISTS {schema}{' CASCADE' * (site.kind == 'postgres')}")


@on("mysql", "postgres")
def test_columns_that_sqlite_leaves_untyped_get_the_type_of_their_values(site):
    site.project.connect("src", f"sqlite:///{site.project.folder / 'in.db'}")
    copy = Copy(site, None)
    copy.change(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME, day DATE, paid BOOLEAN, mixed, empty)",
        "INSERT INTO t VALUES (1, '2026-01-02 03:04:05', '2026-01-02', 1, 'x', NULL), (2, NULL, NULL, 0, '007', NULL)",
    )
    copy.configure()
    assert (copy.run().counts, copy.verify()) == ((2, 2, 0), {})
    assert site.rows("SELECT * FROM t WHERE id = 1") == [
        (1, datetime(2026, 1, 2, 3, 4, 5), date(2026, 1, 2), 1, "x", None)
    ]


@on_servers
def test_all_tables_are_read_at_one_moment(shop):
    def write_between_tables(_):
        if not written:
            written.append(shop.change("DELETE FROM bill WHERE buyer = 1", "DELETE FROM buyer WHERE id = 1"))

    written = []
    shop.configure()
    assert (rowgate.run(".", progress=write_between_tables).rejected, shop.ids("buyer")) == (0, [1, 2, 3])


@on_sqlite
def test_the_tasks_keep_the_tables_that_the_plan_found(shop):
    shop.configure({"cursor": "seen"})
    assert by_task.load(by_task.stage()) == (10, 10, 0)
    shop.change("DELETE FROM bill WHERE id = 10")
    staged = by_task.stage()
    shop.change("CREATE TABLE late (id INT)", "DROP TABLE bill")
    by_task.load(staged)
    assert (shop.ids("bill"), shop.site.has_table("late")) == ([11, 20, 30], False)


@on_sqlite
def test_one_table_past_its_limit_keeps_all_as_they_were_and_is_named(shop):
    shop.configure(tables={"buyer": {"validate": CHECKS_MAIL["validate"] | {"max_rejected": 0}}})
    run = shop.run()
    assert (run.exit, run.error.startswith("buyer: 1 of 3"), shop.site.has_table("staff")) == (40, True, False)


@on_sqlite
def test_a_view_is_taken_only_by_name_and_a_table_of_bad_rows_fails_nothing(shop):
    shop.change("CREATE VIEW mails AS SELECT 'x' AS mail")
    shop.configure()
    assert "mails" not in shop.run().summary["tables"]
    shop.configure({"tables": ["b*", "mails"]}, tables={"mails": CHECKS_MAIL})
    run = shop.run()
    assert (run.exit, run.summary["tables"]["mails"]["rejected"]) == (0, 1)


@on_sqlite
@pytest.mark.parametrize(
    ("config", "exit", "words"),
    [
        ({"tables": {"buyers": CHECKS_MAIL}}, 1, 'no table "buyers". Did you mean "buyer"?'),
        ({"source": {"tables": ["buyer", "bil"]}}, 1, 'no table "bil"'),
        ({"source": {"tables": "x*"}}, 1, "no table of the source matches x*"),
        ({"tables": {"audit_log": CHECKS_MAIL}}, 2, "source.tables does not include"),
        ({"load": {"table": "t"}}, 2, "has a `table` of its own"),
        ({"load": {"connection": "src"}}, 2, "loaded onto themselves"),
        ({"tables": {"bill": {"load": {"database": "other.db"}}}}, 2, "one database"),
        ({"tables": {"bill": {"load": {"table": "buyer"}}}}, 2, "Give load a `by`"),
        ({"tables": {"buyer": {"load": {"children": {"bill": "mail"}}}}}, 2, 'bill loads the table "bill" too'),
        ({"tables": {"bill": {"laod": {}}}}, 2, 'Did you mean "load"'),
        ({"report": {"mask": "phone"}}, 2, 'no field "phone"'),
    ],
)
def test_mistakes_are_named(shop, config, exit, words):
    shop.configure(**config)
    run = shop.run()
    assert (run.exit, words in run.error) == (exit, True), run.error
    assert not shop.site.has_table("buyer")


@on_sqlite
def test_a_mask_need_match_in_only_one_table(shop):
    shop.change("CREATE TABLE alike (email TEXT)")
    shop.configure(tables={"buyer": CHECKS_MAIL}, report={"mask": "mail"})
    shown = shop.site.project.cli("run", ".", "--dry-run")
    assert (shown.exit, "buyer: 3 read" in shown.stdout, "example.com" in shown.stdout) == (0, True, False)
    assert shop.site.project.cli("check", "--connect").exit == 0
    assert (shop.site.has_table("buyer"), shop.run().exit) == (False, 0)


def test_entries_load_one_table_in_order_and_each_deletes_its_own(project):
    project.write("a.csv", "id,shop\n1,a\n2,a\n")
    project.write("b.csv", "id,shop\n2,b\n3,b\n")
    project.config("""
        load: {database: out.db, table: t, key: id, by: shop, deletes: follow}
        tables:
          a: {source: {file: a*.csv, files: parts}}
          b: {source: {file: b.csv}}
    """)
    project.run()
    assert project.rows("SELECT * FROM t ORDER BY id") == [("1", "a"), ("2", "b"), ("3", "b")]
    project.write("b.csv", "id,shop\n2,b\n")
    assert project.run().summary["tables"]["b"]["deleted"] == 1
    run = project.run("--file", project.write("a_more.csv", "id,shop\n7,a\n"))
    assert (run.counts, project.rows("SELECT id FROM t ORDER BY id")) == ((1, 1, 0), [("1",), ("2",), ("7",)])
    assert "which of the tables" in project.run("--file", project.write("c.csv", "id,shop\n")).error


def test_a_child_is_not_read_again_past_a_python_step(shop):
    """The load cannot call the step, so the parent stays until the child is read by a task."""

    def run(**request):
        blanked = by_task.through_python(by_task.stage(**request), lambda rows: rows.with_columns(mail=pl.lit("none")))
        by_task.load(blanked)

    shop.change("ALTER TABLE bill ADD mail VARCHAR(30)", "UPDATE bill SET mail = 'private'")
    shop.configure({"cursor": "seen", "lookback": 0})
    run()
    shop.change("UPDATE bill SET buyer = NULL WHERE buyer = 1", "DELETE FROM buyer WHERE id = 1")
    run()
    assert (shop.site.rows("SELECT DISTINCT mail FROM bill"), shop.quarantine()) == ([("none",)], {"buyer:1": "extra"})
    run(full=True)
    assert (shop.ids("buyer"), shop.quarantine()) == ([2, 3], {})
