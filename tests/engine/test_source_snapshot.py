"""A source's table must never seem emptier than it is: docs/databases.md."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import psycopg
import pymysql
import pytest

import rowgate
from dev.processes import wait_for
from rowgate.connections import find_connection
from rowgate.databases import Query, open_source
from rowgate.errors import RowgateError, TransientError
from tests.databases.pipelines import Site, on_mysql, on_postgres, on_servers
from tests.databases.test_server_settings import oldest, own_server
from tests.engine.related import Copy

__all__ = ["oldest", "own_server"]

TABLES = (
    "CREATE TABLE a (id INT PRIMARY KEY, seen INT)",
    "CREATE TABLE b (id INT PRIMARY KEY, seen INT)",
    "CREATE TABLE spare (id INT PRIMARY KEY, seen INT)",
    "INSERT INTO a VALUES (1, 1)",
    "INSERT INTO b VALUES (1, 1), (2, 2), (3, 3)",
)
FILL = "INSERT INTO {} VALUES (1, 1), (2, 2), (3, 3)"
REFILLS = {
    "truncate": ["TRUNCATE b", FILL.format("b")],
    "swap": [FILL.format("spare"), "ALTER TABLE b RENAME TO old", "ALTER TABLE spare RENAME TO b"],
    "anew": ["DROP TABLE b", TABLES[1], FILL.format("b")],
}


@pytest.fixture
def source(copy):
    copy.change(*TABLES)
    copy.configure({"tables": ["a", "b"]})
    assert copy.run().error is None
    return copy


def is_postgres(copy):
    return copy.server.kind == "postgres"


@contextmanager
def meanwhile(copy, first, then=(), elsewhere=()):
    """Another session runs `first`. Once the block waits for it, it runs `then`, and a third runs `elsewhere`."""
    if is_postgres(copy):
        waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    else:
        waiting = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '% lock'"

    def finish():
        with closing(other):
            wait_for(lambda: copy.server.rows(waiting), "the run to wait")
            for statement in then:
                other.cursor().execute(statement)
            with suppress(psycopg.errors.LockNotAvailable, pymysql.OperationalError):  # the run has locked the table
                copy.change("SET lock_timeout = 200" if is_postgres(copy) else "SET lock_wait_timeout = 1", *elsewhere)

    other = copy.server.connect()
    for statement in first:
        other.cursor().execute(statement)
    with ThreadPoolExecutor() as pool:
        finished = pool.submit(finish)
        yield
        finished.result()


def gate(copy):
    """A query of `a` that waits while it is read, and the statements of the session that it waits for."""
    if is_postgres(copy):
        query = "SELECT id, seen FROM a, pg_advisory_xact_lock_shared(1)"
        return query, ["SELECT pg_advisory_lock(1)"]
    query = "SELECT id, seen FROM a WHERE GET_LOCK(DATABASE(), 30 + seen)"
    return query, ["SELECT GET_LOCK(DATABASE(), 0)"]


@on_servers
@pytest.mark.parametrize("refill", ["truncate", "swap"])
def test_a_table_cannot_be_refilled_while_an_earlier_one_is_read(source, refill):
    query, closed = gate(source)
    source.configure({"tables": ["a", "b"]}, tables={"a": {"source": {"query": query}}})
    with meanwhile(source, closed, elsewhere=REFILLS[refill]):
        run = source.run()
    assert (run.error, source.ids("b")) == (None, [1, 2, 3])


@on_postgres
@pytest.mark.parametrize(
    "refill", [*REFILLS.values(), ["ALTER TABLE b ALTER seen TYPE bigint"]], ids=[*REFILLS, "alter"]
)
def test_a_run_that_begins_during_a_refill_reads_the_new_rows(source, refill):
    source.site.project.config(
        "source: {connection: src, query: SELECT * FROM b}\nload: {connection: db, table: b, key: id, deletes: follow}"
    )
    with meanwhile(source, ["BEGIN", *refill], ["COMMIT"]):
        run = source.run()
    assert (run.error, run.counts) == (None, (3, 3, 0))


@on_mysql
def test_a_run_that_begins_during_a_refill_under_lock_tables_reads_the_new_rows(source):
    with meanwhile(source, ["LOCK TABLES b WRITE"], REFILLS["truncate"]):
        run = source.run()
    assert (run.error, run.counts) == (None, (4, 4, 0))


@on_postgres
def test_a_refilled_table_that_a_function_reads_fails_the_run_until_it_is_tried_again(source):
    source.change(
        "CREATE FUNCTION bs() RETURNS SETOF b LANGUAGE plpgsql STABLE AS 'BEGIN RETURN QUERY SELECT * FROM b; END'"
    )
    query, closed = gate(source)
    queries = {"a": query, "b": "SELECT * FROM bs()"}
    source.configure({"tables": ["a", "b"]}, tables={name: {"source": {"query": q}} for name, q in queries.items()})
    with meanwhile(source, closed, REFILLS["truncate"]), pytest.raises(TransientError, match=r"public\.b was"):
        rowgate.run(".")
    assert (source.run().counts, source.ids("b")) == ((4, 4, 0), [1, 2, 3])


@on_mysql
def test_a_table_that_changes_under_mysqls_snapshot_is_a_transient_failure(source):
    with open_source(find_connection("src")) as reader:

        def read(table):
            return list(reader.read(Query(f"SELECT * FROM {table}", {}, ZoneInfo("UTC"))))

        read("a")
        source.change(*REFILLS["truncate"])
        with pytest.raises(TransientError, match="definition has changed"):
            read("b")


@on_postgres
def test_a_materialized_view_with_no_data_fails_the_run_until_it_is_refreshed(source):
    source.change("CREATE MATERIALIZED VIEW m AS SELECT * FROM b")
    source.configure({"tables": ["m"]})
    source.run()
    source.change("REFRESH MATERIALIZED VIEW m WITH NO DATA")
    assert "Run REFRESH MATERIALIZED VIEW" in source.run().error
    assert source.ids("m") == [1, 2, 3]
    source.change("REFRESH MATERIALIZED VIEW m")
    assert source.run().error is None


@on_mysql
def test_a_note_names_the_tables_that_have_no_snapshot(source):
    source.change("ALTER TABLE b ENGINE=MyISAM")
    (note,) = source.run().summary["notes"]
    assert "b (MyISAM)" in note and "InnoDB" in note
    source.change("ALTER TABLE b ENGINE=InnoDB")
    assert source.run().summary["notes"] == []


@pytest.fixture
def secured(source):
    """The source's user may see only the first row of `b`."""
    source.change("ALTER TABLE b ENABLE ROW LEVEL SECURITY", "CREATE POLICY own ON b USING (id = 1)")
    with Site(source.site.project, source.server).as_user("SELECT ON a, b") as user:
        address = urlsplit(source.server.uri)
        login = address._replace(netloc=f"{user}@{address.netloc.rpartition('@')[2]}")
        source.site.project.connect("src", login.geturl())
        source.site.project.connect("db", source.site.server.uri)
        yield source


@on_postgres
@pytest.mark.parametrize("cursor", [{}, {"cursor": "seen"}], ids=["whole", "cursor"])
def test_row_level_security_is_refused_until_the_user_bypasses_it(secured, cursor):
    secured.configure({"tables": ["b"]} | cursor)
    with pytest.raises(RowgateError, match="row-level security") as caught:
        rowgate.run(".")
    assert not isinstance(caught.value, TransientError) and secured.ids("b") == [1, 2, 3]
    for command in (["verify", "."], ["check", ".", "--connect"]):
        result = secured.site.project.cli(*command)
        assert result.exit and "BYPASSRLS" in result.stdout + result.stderr
    secured.change(re.search("ALTER ROLE .* BYPASSRLS", str(caught.value))[0])
    assert (secured.run().error, secured.ids("b"), secured.verify()) == (None, [1, 2, 3], {})


@on_postgres
def test_a_query_of_its_own_means_the_visible_rows(secured):
    secured.configure({"tables": ["a", "b"]}, tables={"b": {"source": {"query": 'SELECT * FROM "b"'}}})
    assert (secured.run().error, secured.ids("b"), secured.verify()) == (None, [1], {})


@on_postgres
def test_a_partition_that_is_added_during_the_reading_does_not_fail_the_run(source):
    source.change("CREATE TABLE p (id INT) PARTITION BY LIST (id)", "CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)")
    query, closed = gate(source)
    queries = {"a": query, "p": "SELECT * FROM p"}
    source.configure({"tables": ["a", "p"]}, tables={name: {"source": {"query": q}} for name, q in queries.items()})
    attach = [
        "CREATE TABLE p2 (id INT)",
        "ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2)",
        "CREATE INDEX ON a (seen)",
    ]
    with meanwhile(source, closed, attach):
        assert source.run().error is None


def test_the_oldest_servers_keep_a_table_from_being_refilled(oldest):
    with oldest.server.new_database() as database:
        oldest.project.connect("src", database.uri)
        (copy := Copy(oldest, database)).change(*TABLES)
        test_a_table_cannot_be_refilled_while_an_earlier_one_is_read(copy, "truncate")
        first, then = ["BEGIN", "TRUNCATE b"], [FILL.format("b"), "COMMIT"]
        if not is_postgres(copy):
            first, then = ["LOCK TABLES b WRITE"], REFILLS["truncate"]
        with meanwhile(copy, first, then):
            assert copy.run().counts == (4, 4, 0)
