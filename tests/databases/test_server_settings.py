"""Servers as people have them: old, read-only, published, demanding a primary key, or allowing local files."""

import json
import random
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import pytest

import rowgate
from dev.databases import OLDEST, local_server
from rowgate.connections import find_connection
from rowgate.databases import Query, open_source
from rowgate.databases.server.versions import check_version
from rowgate.errors import RowgateError, TransientError
from tests.databases import test_contract, test_related_tables, test_sources
from tests.databases.pipelines import Site, on, on_mysql, on_postgres, on_servers

SETTINGS = {
    "mysql": ["--sql-require-primary-key=ON", "--local-infile=ON", "--max-allowed-packet=40M"],
    "mariadb": ["--innodb-force-primary-key=ON", "--local-infile=ON", "--max-allowed-packet=40M"],
}


@pytest.fixture(scope="session")
def own_server(share):
    return cache(
        lambda kind, oldest: share(
            f"{kind}-{oldest}", lambda: local_server(kind, extra=() if oldest else SETTINGS[kind], oldest=oldest)
        )
    )


@contextmanager
def site_on(server, project):
    with server.new_database() as database:
        project.connect("db", database.uri)
        yield Site(project, database)


@pytest.fixture(params=SETTINGS)
def strict(request, project, own_server):
    with site_on(own_server(request.param, False), project) as site:
        yield site


@pytest.fixture(params=OLDEST)
def oldest(request, project, own_server):
    with site_on(own_server(request.param, True), project) as site:
        yield site


@pytest.mark.parametrize(
    ("test", "arguments"),
    [
        (test_contract.test_upsert_creates_the_table_and_the_later_row_wins, []),
        (test_contract.test_replace_swaps_everything_or_the_groups_of_this_run, []),
        (test_contract.test_replace_keeps_the_rows_that_others_refer_to, [[]]),
        (test_contract.test_rows_land_as_if_one_at_a_time, [1000]),
        (test_contract.test_values_of_a_created_table_read_back_equal, []),
        (test_related_tables.test_a_user_with_grants_on_one_table_can_load_it_in_every_mode, [True]),
        (test_related_tables.test_a_child_with_no_grant_is_neither_changed_nor_orphaned, ["ON DELETE CASCADE", False]),
        (test_sources.test_a_window_is_the_same_hours_for_both_kinds_of_time, ["instant"]),
        (test_sources.test_the_cursors_filter_uses_an_index, [" ORDER BY at"]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_oldest_servers(oldest: Site, test, arguments):
    test(oldest, *arguments)


@pytest.mark.parametrize(
    ("product", "said", "named"),
    [
        ("MySQL", "5.6.51-log", "MySQL 5.6.51. rowgate needs MySQL 5.7"),
        ("MariaDB", "10.2.44-MariaDB-1:10.2.44", "MariaDB 10.2.44. rowgate needs MariaDB 10.3"),
        ("PostgreSQL", "9.6.24 (Debian)", "PostgreSQL 9.6.24. rowgate needs PostgreSQL 12"),
    ],
)
def test_an_older_server_is_refused_by_name(product, said, named):
    with pytest.raises(RowgateError, match=named):
        check_version("db", product, said)


def test_a_table_with_no_key_can_be_made_where_the_server_demands_one(strict: Site):
    for mode, n in (("append", 1), ("replace", 2)):
        assert strict.load([{"n": n}, {"n": n}], mode=mode).error is None
        assert strict.rows("SELECT * FROM t") == [(n,), (n,)]


def test_load_data_is_exact_and_gives_way_to_inserts_at_any_warning(strict: Site):
    def loads() -> int:
        return int(strict.rows("SHOW GLOBAL STATUS LIKE 'Com_load'")[0][1])

    strict.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", "50")
    pick = random.Random(2)
    pieces = ["NULL", "\\N", "\\", '"', '""', ",", "\n", "\r", "\0", "\x1a", "'", " ", "é", "😀", ""]
    texts = [None, *pieces, *("".join(pick.choices(pieces, k=4)) for _ in range(200))]
    records, before = [{"id": n, "v": text, "n": 1} for n, text in enumerate(texts)], loads()
    strict.execute("CREATE TABLE t (id INT PRIMARY KEY, v TEXT, n INT NOT NULL CHECK (n > 0))")
    for last, rejected in (({"id": 0, "n": 2}, []), ({"id": -1, "n": None}, [217]), ({"id": -1, "n": 0}, [217])):
        strict.execute("DELETE FROM t")
        run = strict.load([*records, {"v": None} | last], config={}, key="id")
        assert list(run.errors) == rejected, run.errors
        assert strict.rows("SELECT v FROM t ORDER BY id") == [(text,) for text in texts]
        assert strict.rows("SELECT n FROM t WHERE id = 0") == [(1 if rejected else 2,)]
    assert loads() >= before + 10


def test_the_server_is_given_no_file(strict: Site):
    strict.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    before = f"LOAD DATA LOCAL INFILE '{strict.project.write('own.csv', '5')}' INTO TABLE t"
    assert "sends the server no file" in strict.load([{"id": 1}], key="id", before=before).error
    assert strict.rows("SELECT * FROM t") == []


def test_values_of_every_length_are_cut_from_the_packets_exactly(strict: Site):
    """Around each size at which a length takes more bytes, and at which a row goes on in another packet."""
    lengths = [None, 0, 1, 250, 251, 252, 255, 256, 65_535, 65_536, 2**24 - 15, 2**24 - 14, 2**24, 3, None]
    strict.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    strict.execute(f"INSERT INTO t VALUES {', '.join(f'({id}, {json.dumps(n)})' for id, n in enumerate(lengths))}")
    with open_source(find_connection("db")) as source:
        tables = source.read(Query("SELECT REPEAT(x'fe', n) v, n FROM t ORDER BY id", {}, ZoneInfo("UTC")))
        found = [row for table in tables for row in table.to_python()]
    assert [row["n"] for row in found] == lengths
    assert all(row["v"] == (None if row["n"] is None else b"\xfe" * row["n"]) for row in found)


def test_a_value_that_the_server_would_cut_fails_the_read(strict: Site):
    source = {"connection": "db", "query": f"SELECT REPEAT('x', {50 * 2**20}) AS v"}
    assert (
        "max_allowed_packet"
        in strict.run(source=source, load={"database": "o.db", "table": "t", "mode": "append"}).error
    )


@on_mysql
@pytest.mark.parametrize("seed", range(3))
def test_random_rows_are_read_as_pymysql_reads_them(site: Site, seed):
    pick = random.Random(seed)
    site.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", pick.choice(["1", "7", "9999"]))
    sizes = [0, 1, 5, 250, 251, 300, 70_000]
    site.execute("CREATE TABLE t (id INT PRIMARY KEY, a LONGBLOB, b LONGTEXT, c DECIMAL(9,2))")
    for id in range(pick.choice([14, 49])):
        a, b, c = f"x'{pick.randbytes(pick.choice(sizes)).hex()}'", f"'{'é' * pick.choice(sizes)}'", Decimal(id) / 4
        site.execute(
            f"INSERT INTO t VALUES ({id}, {', '.join(pick.choice([str(v), str(v), 'NULL']) for v in (a, b, c))})"
        )
    sql = "SELECT a, b, c, id FROM t ORDER BY id"
    with open_source(find_connection("db")) as source:
        found = [
            tuple(row.values()) for table in source.read(Query(sql, {}, ZoneInfo("UTC"))) for row in table.to_python()
        ]
    assert found == site.rows(sql)


@on_mysql
def test_group_concat_is_not_cut(site: Site):
    site.execute(
        "CREATE TABLE s (v TEXT)", "CREATE TABLE t (v LONGTEXT)", *["INSERT INTO s VALUES (REPEAT('a', 60000))"] * 20
    )
    assert len(site.read("SELECT GROUP_CONCAT(v) AS v FROM s")[0]["v"]) == 1_200_019
    site.load([{"n": 1}], query="INSERT INTO t SELECT GROUP_CONCAT(v) FROM s WHERE :n")
    assert site.rows("SELECT LENGTH(v) FROM t") == [(1_200_019,)]


@on_servers
def test_a_created_column_holds_any_instant(site: Site):
    times = ["1965-03-01T08:00:00Z", "2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z", "9999-12-31T00:00:00Z"]
    records = [{"id": n, "at": time} for n, time in enumerate(times)]
    config = {"timezone": "Europe/Berlin", "validate": {"rules": {"id": "integer", "at": "string"}}}
    assert site.load(records, config=config, key="id", version="at").counts == (4, 4, 0)
    assert site.project.run().summary["updated"] == 0
    assert site.read("SELECT * FROM t ORDER BY id", timezone="Europe/Berlin") == records
    window = ("--from", times[2], "--to", "2026-10-25T02:00:00Z")
    query = "SELECT * FROM t WHERE at >= :window_start AND at < :window_end"
    assert site.read(query, *window, timezone="Europe/Berlin") == [records[2]]


@on_postgres
def test_replace_works_under_a_publication_of_all_tables(site: Site):
    site.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    assert [site.load([{"n": n}], mode="replace").error for n in (1, 2)] == [None, None]
    site.execute("ALTER TABLE t REPLICA IDENTITY DEFAULT")
    assert "REPLICA IDENTITY FULL" in site.load([{"n": 3}], mode="replace").error


@on_postgres
def test_a_read_only_postgres_is_a_transient_failure(site: Site):
    site.load([{"id": 1}], key="id")
    site.execute(f"ALTER DATABASE {site.server.name} SET default_transaction_read_only = on")
    with pytest.raises(TransientError, match="read-only"):
        rowgate.run(".")


@pytest.mark.parametrize("kind", ["mariadb"])
def test_a_read_only_mysql_is_a_transient_failure(project, kind):
    with local_server(kind, extra=["--read-only", "--skip-name-resolve"]) as server, site_on(server, project) as site:
        site.load([{"id": 1}], key="id")
        with site.as_user(f"ALL ON {site.server.name}.*"), pytest.raises(TransientError, match="read-only"):
            rowgate.run(".")


@on_servers
def test_a_generic_connection_names_its_database(site: Site):
    uri = urlsplit(site.server.uri)
    given = {"conn_type": "generic", "login": uri.username, "port": uri.port, "schema": site.server.name}
    given["password"] = uri.password
    for text in (
        json.dumps(given | {"host": uri.hostname, "extra": {"dialect": site.kind}}),
        json.dumps(given | {"host": f"{site.kind}://{uri.hostname}"}),
        f"generic://{site.server.uri}",
    ):
        site.project.connect("db", text)
        assert site.read("SELECT 1 AS n") == [{"n": 1}]
    site.project.connect("db", "generic://host:1")
    with pytest.raises(RowgateError, match='"dialect": "mysql"'):
        find_connection("db")


@on_mysql
def test_text_is_whole_under_any_charset_and_a_charset_that_is_none_is_refused(site: Site):
    site.project.connect("db", f"{site.server.uri}?charset=latin1")
    assert site.read("SELECT 'é😀' AS v") == [{"v": "é😀"}]
    for charset in ("binary", "latin-one"):
        site.project.connect("db", f"{site.server.uri}?charset={charset}")
        assert f'cannot honour the charset "{charset}"' in site.load([{"id": 1}], key="id").error


@on("sqlite")
def test_a_sqlite_connection_keeps_its_mode_and_its_capitals(site: Site):
    site.project.connect("db", "sqlite://Dir%2FShop.db?mode=rw")
    assert "unable to open" in site.load([{"id": 1}], key="id").error
    site.project.connect("db", "sqlite://Dir%2FShop.db")
    assert site.project.run().error is None
    site.project.connect("db", "sqlite://Dir%2FShop.db?mode=ro")
    assert "is read-only" in site.load([{"id": 2}], key="id").error
    assert site.project.rows("SELECT id FROM t", "Dir/Shop.db") == [(1,)]
