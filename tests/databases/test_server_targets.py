"""What only a server has: DDL that commits, other unique keys, deferred constraints, statements that give rows."""

import random
from decimal import Decimal as D

import pytest

from rowgate.connections import find_connection
from rowgate.data import Rows
from rowgate.data.values import decoder
from rowgate.databases import Statement, open_target
from rowgate.databases.server.refusals import Refusal, sift
from rowgate.errors import TransientError
from tests.databases.pipelines import Site, T, fields, on, on_mysql, on_postgres, on_servers
from tests.databases.test_sources import MYSQL_VALUES, POSTGRES_VALUES, fill


def execute(sql: str, *records: dict) -> tuple[list[dict], list[int]]:
    """The rows that a statement gives, and the positions of the records that were refused."""
    tables: list[Rows] = []
    with open_target(find_connection("db")) as target, target.transaction({}):
        failures = target.execute(Statement(sql, target.dialect), Rows.from_records(records or [{}]), {}, tables.append)
    return [row for table in tables for row in table.to_python()], failures.frame()[
        "index"
    ].to_list() if failures else []


@pytest.mark.parametrize(("share", "most_statements", "most_rows"), [(0, 1, 1), (0.01, 2500, 3), (0.5, 21_000, 1.2)])
def test_sifting_finds_each_refused_row_at_a_bounded_cost(share, most_statements, most_rows):
    count = 20_000
    bad, written, sizes = set(random.Random(1).sample(range(count), int(count * share))), [], []

    def attempt(start, end):
        sizes.append(end - start)
        return written.extend(range(start, end)) if bad.isdisjoint(range(start, end)) else Refusal("no")

    assert set(sift(count, attempt)) == bad
    assert written == sorted(set(range(count)) - bad)
    assert len(sizes) <= most_statements and sum(sizes) - 2 * count * bool(bad) <= most_rows * count


@on_servers
def test_a_text_column_is_no_version(site: Site):
    site.execute("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(30))")
    assert "never compare as text" in site.load([{"id": 1, "v": "2026-07-01"}], key=["id"], version="v").error


@on_servers
def test_a_column_of_unknown_type_asks_for_one(site: Site):
    assert 'cannot tell the type of "id"' in site.load([{"id": 1}], config={}, key=["id"]).error


@on_servers
def test_a_dry_run_changes_nothing(site: Site):
    site.execute("CREATE TABLE t (id SMALLINT PRIMARY KEY)")
    run = site.load([{"id": 1, "added": 1}, {"id": 99999, "added": 1}], "--dry-run", key=["id"])
    assert (run.error, run.summary["rejected"]) == (None, 1)
    site.execute("INSERT INTO t VALUES (7)")
    assert site.rows("SELECT * FROM t") == [(7,)] and not site.has_table("_rowgate_runs")


@on_servers
def test_zero_is_an_id_like_any_other(site: Site):
    counter = "GENERATED ALWAYS AS IDENTITY" if site.kind == "postgres" else "AUTO_INCREMENT"
    site.execute(f"CREATE TABLE t (id INT {counter} PRIMARY KEY)")
    for records in ([{"id": 0}], [{"id": 0}, {"id": 5}]):
        assert site.load(records, key=["id"]).error is None
    assert site.rows("SELECT id FROM t ORDER BY id") == [(0,), (5,)]


@on_servers
def test_a_table_may_name_its_schema(site: Site):
    table = f"{'public' if site.kind == 'postgres' else site.server.name}.t"
    for n in (1, 2):
        assert site.load([{"id": 1, "n": n}], table=table, key=["id"]).error is None
    assert site.rows("SELECT * FROM t") == [(1, 2)]


@on_servers
def test_pipelines_whose_names_differ_by_case_have_their_own_records(site: Site):
    site.project.write("in.csv", "id\n1\n")
    site.run(source={"file": "*.csv"}, load={"connection": "db", "table": "t", "key": "id"})
    assert site.project.run().counts == (0, 0, 0)
    site.execute("UPDATE _rowgate_runs SET pipeline = UPPER(pipeline)")
    assert site.project.run().counts == (1, 1, 0)


@on_servers
def test_a_lost_connection_is_transient_and_commits_nothing(site: Site):
    site.execute("CREATE TABLE t (id INT)")
    with (
        open_target(find_connection("db")) as target,
        pytest.raises(TransientError),
        target.transaction({T: None}) as transaction,
    ):
        transaction.run_script("INSERT INTO t VALUES (1)")
        site.cut_connections()
        target.rows("SELECT 1")
    assert site.rows("SELECT * FROM t") == []


@on_servers
def test_own_sql_cannot_end_the_transaction(site: Site):
    site.execute("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)")
    assert site.load([{"id": 2}], mode="append", before="DELETE FROM t; COMMIT").exit == 2
    assert site.load([{"id": 2}], query="INSERT INTO t VALUES (:id); COMMIT").exit == 2
    assert site.rows("SELECT * FROM t") == [(1,)]


@on_mysql
def test_before_may_not_commit_rows_by_its_ddl(site: Site):
    site.execute("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)")
    assert "Put it first" in site.load([{"id": 2}], mode="append", before="DELETE FROM t; CREATE TABLE u (a INT)").error
    assert "Use DELETE FROM" in site.load([{"id": 2}], mode="append", before="TRUNCATE t").error
    trigger = (
        "CREATE TRIGGER odd BEFORE INSERT ON t FOR EACH ROW BEGIN SET NEW.id = CASE WHEN 1 THEN NEW.id END;"
        " IF NEW.id % 2 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'odd'; END IF; END"
    )
    run = site.load(
        [{"id": 2}, {"id": 3}], mode="append", before=f"{trigger}; CREATE TABLE u (a INT); UPDATE t SET id = 7"
    )
    assert run.errors == {2: {"_record": ["The database refused the row: odd."]}}
    assert site.rows("SELECT * FROM t ORDER BY id") == [(2,), (7,)]


@on_mysql
def test_an_engine_that_cannot_roll_back_is_refused(site: Site):
    before = "CREATE TABLE IF NOT EXISTS t (id INT) ENGINE=MyISAM"
    for _ in ("created by this load", "there already"):
        assert "ENGINE=InnoDB" in site.load([{"id": 1}], mode="append", before=before).error
    assert site.rows("SELECT * FROM t") == []


@on_mysql
def test_a_null_time_does_not_become_the_present(site: Site):
    site.execute("CREATE TABLE t (id INT, at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)")
    records = [{"id": 1, "at": "2026-07-01"}, {"id": 2, "at": None}]
    assert fields(site.load(records, mode="append")) == {2: ["at"]}
    assert fields(site.load(records, "--again", query="INSERT INTO t (id, at) VALUES (:id, :at)")) == {2: ["at"]}


@on_mysql
def test_an_older_version_leaves_every_type_as_it_was(site: Site):
    stored, _ = fill(site, [value for value in MYSQL_VALUES if "0000" not in value[1][:5]], "SET time_zone = '+02:00'")
    site.execute(
        "ALTER TABLE t ADD PRIMARY KEY (id), ADD v INT DEFAULT 5",
        "CREATE TABLE u LIKE t",
        "INSERT INTO u SELECT * FROM t",
    )
    site.execute("UPDATE u SET id = id + 2", "UPDATE u SET v = IF(id = 3, 6, 4), id = 5 - id")
    run = site.run(
        source={"connection": "db", "query": "SELECT * FROM u"},
        load={"connection": "db", "table": "t", "key": "id", "version": "v"},
    )
    assert (run.errors, run.counts) == ({}, (2, 2, 0))
    assert site.read("SELECT * FROM t ORDER BY id") == [stored | {"v": 5}, stored | {"id": 2, "v": 6}]


@on_postgres
def test_a_deferred_constraint_refuses_its_row(site: Site):
    site.execute("CREATE TABLE p (id INT PRIMARY KEY)", "CREATE TABLE t (id INT REFERENCES p INITIALLY DEFERRED)")
    assert list(site.load([{"id": 1}, {"id": None}], mode="append").errors) == [1]


@on_postgres
def test_domains_partitions_and_folded_names(site: Site):
    site.execute(
        "CREATE DOMAIN price AS numeric(4,2) CHECK (VALUE > 0)",
        "CREATE TABLE Orders (id INT PRIMARY KEY, price price) PARTITION BY RANGE (id)",
        "CREATE TABLE early PARTITION OF Orders FOR VALUES FROM (0) TO (9)",
    )
    records = [{"id": id, "price": D(price), "n": 1} for id, price in [(1, "1.5"), (2, "1.555"), (3, "-1"), (9, "1")]]
    assert list(site.load(records, table="Orders", key=["id"]).errors) == [2, 3, 4]
    assert site.rows("SELECT * FROM orders") == [(1, D("1.50"), 1)]


@on_postgres
def test_a_name_that_postgres_would_cut_is_refused(site: Site):
    assert "longer than 63 bytes" in site.load([{"n" * 64: 1}], mode="append").error


@on_servers
def test_any_statement_runs_with_values_of_their_own_kind(site: Site):
    assert execute("CREATE TABLE t (id INT PRIMARY KEY)") == ([], [])
    assert execute("INSERT INTO t VALUES (:a); INSERT INTO t VALUES (:b)", {"a": 1, "b": 2}, {"a": 3, "b": 1}) == (
        [],
        [1],
    )
    assert execute("SELECT id FROM t ORDER BY id") == ([{"id": 1}, {"id": 2}], [])
    record = {"n": D("-1.50"), "text": "%s\\'", "blob": b"\0\xff", "nothing": None}
    quoted = "`blob`" if site.kind != "postgres" else "blob"
    select = f"SELECT :n AS n, :text AS text, :blob AS {quoted}, :nothing AS nothing"
    assert execute(select, record, record) == ([record, record], [])


@on_mysql
def test_a_procedure_that_fails_half_way_leaves_nothing_of_its_row(site: Site):
    body = "BEGIN INSERT INTO t VALUES (a); INSERT INTO t VALUES (b); END"
    execute(f"CREATE TABLE t (id INT PRIMARY KEY); CREATE PROCEDURE pair (a INT, b INT) {body}")
    assert execute("CALL pair(:a, :b)", {"a": 1, "b": 2}, {"a": 3, "b": 1}) == ([], [1])
    assert site.rows("SELECT id FROM t ORDER BY id") == [(1,), (2,)]


@on("mariadb", "postgres")
def test_returning_gives_the_rows_that_were_kept(site: Site):
    site.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    found = execute("INSERT INTO t VALUES (:id) RETURNING id * 2 AS n", *({"id": id} for id in (1, 2, 1, 3)))
    assert found == ([{"n": 2}, {"n": 4}, {"n": 6}], [2])


@on_servers
def test_a_statements_rows_have_the_values_that_a_source_gives(site: Site):
    """But for the two types whose own text is not exact, which a source selects in another way."""
    values, *settings = (POSTGRES_VALUES,) if site.kind == "postgres" else (MYSQL_VALUES, "SET sql_mode = ''")
    fill(site, [value for value in values if value[0] not in ("FLOAT", "money")], *settings)
    tables: list[Rows] = []
    with open_target(find_connection("db")) as target, target.transaction({}):
        target.execute(Statement("SELECT * FROM t ORDER BY id", target.dialect), Rows({}, 1), {}, tables.append)
    assert [decoder.decode(row) for row in tables[0].to_json()] == site.read("SELECT * FROM t ORDER BY id")
