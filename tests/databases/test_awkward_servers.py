"""Servers whose settings, grants or proxies get in the way. Each message's advice is followed to a good run."""

import re
import time
from contextlib import contextmanager
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import rowgate
from dev.databases import local_server
from dev.processes import run
from rowgate.connections import find_connection
from rowgate.databases import Query, open_source, open_target
from rowgate.errors import LimitError, RowgateError
from tests.databases.pipelines import Site, on, on_postgres
from tests.databases.proxy import refusing_local_files
from tests.databases.test_related_tables import PARENT, loader, replace
from tests.databases.test_server_settings import oldest, own_server, site_on, strict

__all__ = ["oldest", "own_server", "strict"]

INTO_FILE = {"database": "out.db", "table": "t", "key": "id"}


@on_postgres
@pytest.mark.parametrize(
    "setting", ["IntervalStyle = postgres", "DateStyle = 'SQL, DMY'", "extra_float_digits = 0", "bytea_output = escape"]
)
def test_verify_does_not_depend_on_how_the_server_spells_values(site: Site, setting):
    site.execute(
        "CREATE TABLE s (id INT PRIMARY KEY, span interval, day date, at timestamptz, x float8, raw bytea)",
        "CREATE TABLE t (LIKE s INCLUDING ALL)",
        "INSERT INTO s VALUES (1, '1 day 2 hours', '2026-03-04', '2026-03-04 05:06Z', 0.1::float8 + 0.2, 'a\\001')",
        f"ALTER DATABASE {site.server.name} SET {setting}",
    )
    source, load = {"connection": "db", "query": "SELECT * FROM s"}, {"connection": "db", "table": "t", "key": "id"}
    assert site.run(source=source, load=load).counts == (1, 1, 0)
    assert rowgate.verify(".")[0].differences == 0
    site.execute("UPDATE t SET span = '1 day'")
    assert rowgate.verify(".")[0].different == 1


def test_the_oldest_servers_give_their_keys_for_deletes(oldest: Site):
    oldest.execute("CREATE TABLE s (seen INT, id INT PRIMARY KEY)", "INSERT INTO s VALUES (10, 1), (20, 2), (30, 3)")
    source = {"connection": "db", "query": "SELECT * FROM s WHERE id < :below; -- all", "cursor": "seen"}
    assert oldest.run(params={"below": 9}, source=source, load=INTO_FILE | {"deletes": "follow"}).error is None
    oldest.execute("DELETE FROM s WHERE id = 1")
    assert oldest.project.run().error is None
    assert oldest.project.rows("SELECT id FROM t") == [(2,), (3,)]


@on_postgres
@pytest.mark.parametrize("setting", ["statement_timeout", "idle_in_transaction_session_timeout"])
def test_postgres_does_not_time_rowgates_own_pace(site: Site, setting):
    site.execute(f"ALTER DATABASE {site.server.name} SET {setting} = 200")
    with open_source(find_connection("db")) as source:
        source.describe(query := Query("SELECT pg_sleep(0.3)::text AS slept", {}, ZoneInfo("UTC")))
        time.sleep(0.3)
        assert sum(map(len, source.read(query))) == 1
    with open_target(find_connection("db")) as target, target.transaction({}):
        time.sleep(0.3)
        target.rows("SELECT pg_sleep(0.3)")


@on_postgres
def test_a_timeout_that_the_connection_states_is_kept_and_named(site: Site):
    site.project.connect("db", f"{site.server.uri}?options=-c%20statement_timeout%3D300")
    source = {"connection": "db", "query": "SELECT 1 AS id FROM pg_sleep(0.5)"}
    assert "Raise statement_timeout in the connection's `options`" in site.run(source=source, load=INTO_FILE).error
    site.project.connect("db", f"{site.server.uri}?options=-c%20statement_timeout%3D30000")
    assert site.project.run().error is None


_DEFAULTS = {"wait_timeout": 28_800}  # the other timeouts are off
SLOW = "id FROM (SELECT 1 AS id UNION SELECT 2) two WHERE SLEEP(id * 0.2) = 0"


@contextmanager
def sessions_start_with(site: Site, settings: dict[str, float]):
    """Only those of a user who is no administrator, in this test's database."""
    own = (
        f"{name} = IF(DATABASE() = '{site.server.name}', {value}, {_DEFAULTS.get(name, 0)})"
        for name, value in settings.items()
    )
    site.execute(f'SET GLOBAL init_connect = "SET {", ".join(own)}"')
    try:
        with site.as_user(f"ALL ON {site.server.name}.*"):
            yield
    finally:
        site.execute("SET GLOBAL init_connect = ''")


def test_mysql_does_not_time_rowgates_own_pace(strict: Site):
    limits = {
        "mysql": {"max_execution_time": 200},
        "mariadb": {"max_statement_time": 0.2, "idle_transaction_timeout": 1},
    }
    with (
        sessions_start_with(strict, limits[strict.kind] | {"wait_timeout": 1}),
        open_source(find_connection("db")) as source,
    ):
        source.describe(query := Query(f"SELECT {SLOW}", {}, ZoneInfo("UTC")))
        time.sleep(1.3)
        assert sum(map(len, source.read(query))) == 2


@on("mysql")
def test_a_timeout_that_the_query_states_is_kept_and_named(site: Site):
    source = {"connection": "db", "query": f"SELECT /*+ MAX_EXECUTION_TIME(100) */ {SLOW}"}
    assert "Raise the query's MAX_EXECUTION_TIME" in site.run(source=source, load=INTO_FILE).error
    source["query"] = source["query"].replace("100", "9000")
    assert site.run(source=source, load=INTO_FILE).counts == (2, 2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["postgres"])
def test_a_full_lock_table_is_not_retried_and_names_its_setting(project, kind):
    many = "DO $$ BEGIN FOR n IN 1..1200 LOOP EXECUTE format('CREATE TABLE t%s ()', n); END LOOP; END $$"

    def load(locks: int):
        settings = ["-c", f"max_locks_per_transaction={locks}", "-c", "max_connections=10"]
        with local_server(kind, extra=settings) as server, site_on(server, project):
            project.write("in.csv", "id\n1\n")
            project.config(f'source: {{file: in.csv}}\nload: {{connection: db, table: t, key: id, before: "{many}"}}')
            return rowgate.run(".")

    with pytest.raises(RowgateError, match="Raise the server's max_locks_per_transaction") as caught:
        load(10)
    assert isinstance(caught.value, LimitError)  # which is not retried, and holds no table
    assert load(500).loaded == 1


@on_postgres
def test_a_user_who_may_not_create_the_ledger_is_told_which_grant_it_takes(site: Site):
    site.execute("CREATE TABLE t (id INT PRIMARY KEY)", "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with site.as_user("ALL ON t"):
        error = site.load([{"id": 1}], key="id").error
        assert "_rowgate_runs" in error
        site.execute(re.search("GRANT .*", error)[0])
        assert site.project.run().error is None


def test_a_proxy_that_refuses_local_files_gets_inserts(strict: Site):
    with refusing_local_files(strict.server) as (uri, refused):
        strict.project.connect("db", uri)
        assert strict.load([{"id": 1}, {"id": 2}], key="id").error is None
    assert (len(refused), strict.rows("SELECT id FROM t")) == (1, [(1,), (2,)])


@on("mysql")
def test_a_trigger_that_the_user_cannot_see_is_named_as_a_cause(site: Site):
    site.execute(*PARENT, "CREATE TABLE log (id INT)")
    site.execute("CREATE TRIGGER gone AFTER DELETE ON t FOR EACH ROW INSERT INTO log VALUES (OLD.id)")
    with loader(site, f"SELECT ON {site.server.name}.*") as user:
        error = replace(site, 1, 2, key="id")
        assert "DELETE trigger" in error and "and TRIGGER on t" in error
        site.execute(f"GRANT TRIGGER ON t TO {user}")
        assert replace(site, 1, 2, key="id") is None
    assert site.rows("SELECT id FROM log") == [(3,)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["postgres"])
def test_an_unlogged_table_is_not_read_as_empty_on_a_standby(project, kind):
    with local_server(kind) as primary:
        primary.execute("CREATE UNLOGGED TABLE a AS SELECT 1 AS id", "CREATE TABLE b AS SELECT 1 AS id", "CHECKPOINT")
        data = Path(primary.rows("SHOW data_directory")[0][0])
        run(["cp", "-a", data, copied := data.with_name("standby")])
        (copied / "postmaster.pid").rename(copied / "standby.signal")
        with local_server(kind, extra=["-D", str(copied)]) as standby:
            project.connect("db", f"{standby.uri}/postgres")
            project.config("source: {connection: db, tables: '*'}\nload: {database: out.db}")
            assert "add it to source.except" in project.cli("verify", ".").stderr
            assert project.run("--set", "source.except=a").counts == (1, 1, 0)
