"""Reading MySQL, MariaDB and PostgreSQL."""

import time
from datetime import UTC, datetime
from decimal import Decimal as D
from zoneinfo import ZoneInfo

import pytest

from rowgate.connections import find_connection
from rowgate.databases import Query, Range, open_source
from rowgate.errors import RowgateError, TransientError
from tests.databases.pipelines import Site, on_mysql, on_postgres, on_servers

# Each type, a literal of it, and the value that the steps see.
MYSQL_VALUES = [
    ("TINYINT(1)", "2", 2),
    ("MEDIUMINT", "-5", -5),
    ("INT(5) ZEROFILL", "42", 42),
    ("INT UNSIGNED", "4294967295", 2**32 - 1),
    ("BIGINT", "-9223372036854775808", -(2**63)),
    ("BIGINT UNSIGNED", "18446744073709551615", 2**64 - 1),
    ("DECIMAL(65,30)", "1.000000000000000000000000000001", D("1.000000000000000000000000000001")),
    ("DECIMAL(5,2) ZEROFILL", "1.5", D("1.50")),
    ("FLOAT", "123456.79", D("123456.79")),
    ("FLOAT(7,2)", "1.1", D("1.1")),
    ("DOUBLE", "0.1e0 + 0.2e0", D("0.30000000000000004")),
    ("BIT(3)", "5", 5),
    ("BIT(64)", "~0", 2**64 - 1),
    ("YEAR", "2026", 2026),
    ("DATE", "'2026-07-01'", "2026-07-01"),
    ("DATE", "'0000-00-00'", "0000-00-00"),
    ("TIME(3)", "'30:15:00'", "30:15:00"),
    ("TIME(3)", "'-838:59:58.5'", "-838:59:58.500"),
    ("DATETIME(6)", "'2026-07-01 08:00:00'", "2026-07-01T08:00:00"),
    ("DATETIME(6)", "'2026-07-01 08:00:00.000001'", "2026-07-01T08:00:00.000001"),
    ("DATETIME", "'0000-00-00'", "0000-00-00 00:00:00"),
    ("TIMESTAMP(3) NULL", "'2026-07-01 08:00:00'", "2026-07-01T06:00:00Z"),
    ("CHAR(5)", "'é'", "é"),
    ("VARCHAR(5)", "''", ""),
    ("VARCHAR(5) CHARACTER SET latin1", "'é'", "é"),
    ("VARCHAR(5) COLLATE utf8mb4_bin", "'😀'", "😀"),
    ("LONGTEXT", "'{\"a\": 1}'", '{"a": 1}'),
    ("ENUM('a','b')", "'b'", "b"),
    ("SET('a','b')", "'a,b'", "a,b"),
    ("JSON", "'{\"a\": [1, 2.5, null]}'", {"a": [1, D("2.5"), None]}),
    ("BINARY(2)", "x'ff'", "/wA="),
    ("BLOB", "x'00ff'", "AP8="),
    ("POINT", "POINT(0, 0)", "AAAAAAEBAAAAAAAAAAAAAAAAAAAAAAAAAA=="),
]
POSTGRES_VALUES = [
    ("bigint", "-9223372036854775807", 1 - 2**63),
    ("numeric", "1.000000000000000000000000000001", D("1.000000000000000000000000000001")),
    ("numeric(5,2)", "'NaN'", "NaN"),
    ("real", "123456.79", D("123456.79")),
    ("float8", "0.1::float8 + 0.2::float8", D("0.30000000000000004")),
    ("float8", "'-Infinity'", "-Infinity"),
    ("money", "1234.5", D("1234.50")),
    ("boolean", "false", False),
    ("date", "'2026-07-01'", "2026-07-01"),
    ("date", "'infinity'", "infinity"),
    ("time", "'08:00'", "08:00:00"),
    ("interval", "'1 day 2 hours'", "P1DT2H"),
    ("timestamp", "'2026-07-01 08:00:00.25'", "2026-07-01T08:00:00.25"),
    ("timestamp", "'0044-03-15 12:00 BC'", "0044-03-15 12:00:00 BC"),
    ("timestamptz", "'2026-07-01 08:00:00+02'", "2026-07-01T06:00:00Z"),
    ("timestamptz", "'1850-07-01 08:00:10.5Z'", "1850-07-01T08:00:10.5Z"),
    ("char(5)", "'é'", "é"),
    ("text", "''", ""),
    ("text", "E'\\\\N \"a\",\\r\\n'", '\\N "a",\r\n'),
    ("bytea", "'\\x00ff'", "AP8="),
    ("uuid", "'0198C5A2-0000-7000-8000-00000000000A'", "0198c5a2-0000-7000-8000-00000000000a"),
    ("json", "' {\"a\": 1.10}'", {"a": D("1.10")}),
    ("jsonb", "'[1, null]'", [1, None]),
    ("numeric[]", "'[0:1][0:0]={{1.50},{NULL}}'", [[D("1.50")], [None]]),
    ("jsonb[]", 'ARRAY[\'{"a": "b,}"}\'::jsonb]', [{"a": "b,}"}]),
    ("int4range", "'[1,3)'", "[1,3)"),
]


def fill(site: Site, values: list[tuple], *settings: str) -> list[dict]:
    """Stores the values and a row of nulls, and gives what should be read."""
    site.execute(
        *settings,
        f"CREATE TABLE t (id INT, {', '.join(f'c{n} {declared}' for n, (declared, _, _) in enumerate(values))})",
        f"INSERT INTO t VALUES (1, {', '.join(sql for _, sql, _ in values)}), (2{', NULL' * len(values)})",
    )
    row = {f"c{n}": value for n, (_, _, value) in enumerate(values)}
    return [{"id": 1} | row, {"id": 2} | dict.fromkeys(row)]


@pytest.fixture
def far_from_utc(monkeypatch: pytest.MonkeyPatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Pacific/Chatham")
        time.tzset()
        yield
    time.tzset()


@on_mysql
@pytest.mark.usefixtures("far_from_utc")
def test_mysql_values_are_exact(site: Site):
    expected = fill(site, MYSQL_VALUES, "SET sql_mode = '', time_zone = '+02:00'")
    assert site.read("SELECT * FROM t ORDER BY id", timezone="Asia/Kolkata") == expected


@on_postgres
@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
@pytest.mark.usefixtures("far_from_utc")
def test_postgres_values_are_exact_whatever_the_servers_settings(site: Site, zone):
    expected = fill(site, POSTGRES_VALUES)
    settings = "TimeZone = 'America/Lima'", "DateStyle = German", "extra_float_digits = -5", "bytea_output = escape"
    site.execute(*(f"ALTER DATABASE {site.server.name} SET {setting}" for setting in settings))
    assert site.read("SELECT * FROM t ORDER BY id", timezone=zone) == expected


@on_servers
def test_json_is_reachable_by_path(site: Site):
    site.execute("CREATE TABLE t (doc JSON)", """INSERT INTO t VALUES ('{"a": {"b": [7]}}')""")
    source, load = {"connection": "db", "query": "SELECT doc FROM t"}, {"database": "out.db", "table": "t", "key": "n"}
    assert site.run(source=source, map={"mapping": {"n": "$.doc.a.b[0]"}}, load=load).error is None
    assert site.project.rows("SELECT n FROM t") == [(7,)]


@on_servers
def test_queries_of_any_shape_keep_their_rows_and_order(site: Site):
    site.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", "2")
    site.execute("CREATE TABLE a (id INT PRIMARY KEY, n INT)", "INSERT INTO a VALUES (1, 20), (2, 30), (3, 10)")
    site.execute("CREATE TABLE b (id INT)", "INSERT INTO b VALUES (5)")
    queries = {
        "SELECT id FROM a ORDER BY id DESC;": [3, 2, 1],
        "SELECT id FROM a ORDER BY n -- by a column that is not selected": [3, 1, 2],
        "SELECT id FROM a ORDER BY -n LIMIT 2; /* two */": [2, 1],
        "SELECT id FROM a ORDER BY 1 DESC LIMIT :most OFFSET 1": [2, 1],
        "SELECT n AS id, id AS n FROM a ORDER BY id": [10, 20, 30],
        "SELECT n AS id FROM a ORDER BY a.id DESC": [10, 30, 20],
        "SELECT MAX(id) AS id FROM a GROUP BY n ORDER BY SUM(n) DESC": [2, 1, 3],
        "SELECT DISTINCT id FROM a ORDER BY id DESC": [3, 2, 1],
        "SELECT id FROM a UNION SELECT id FROM b ORDER BY id DESC": [5, 3, 2, 1],
        "(SELECT id FROM a ORDER BY id DESC)": [3, 2, 1],
        "WITH RECURSIVE c (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM c WHERE id < 3) SELECT id FROM c": [1, 2, 3],
        "SELECT id FROM a WHERE ':most%' <> :text AND id > 2": [3],
        "SELECT id FROM a WHERE id > 3": [],
        "SELECT MAX(id) AS id FROM a WHERE id > 3": [None],
    }
    with open_source(find_connection("db")) as source:

        def read(sql: str) -> list[dict]:
            query = Query(sql, {"most": 2, "text": "\\'; --"}, ZoneInfo("UTC"))
            return [row for table in source.read(query) for row in table.to_python()]

        assert {sql: [row["id"] for row in read(sql)] for sql in queries} == queries
        assert read("SELECT * FROM a JOIN b ON a.id = 1") == [{"id": 1, "n": 20, "b.id": 5}]


@on_servers
def test_reading_never_writes(site: Site):
    body = "INSERT INTO t VALUES (2); RETURN 1; END"
    function = f"AS 'BEGIN {body}' LANGUAGE plpgsql" if site.kind == "postgres" else f"DETERMINISTIC BEGIN {body}"
    site.execute("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)", f"CREATE FUNCTION f() RETURNS INT {function}")
    for query in ("SELECT f() AS id", "SELECT 1 AS id; DELETE FROM t", "SELECT 1) x; COMMIT; DELETE FROM t; SELECT (1"):
        run = site.run(
            source={"connection": "db", "query": query}, load={"database": "o.db", "table": "t", "key": "id"}
        )
        assert run.exit in (1, 2) and "\n" not in run.error
    assert site.rows("SELECT * FROM t") == [(1,)]


def many_rows(count: int) -> str:
    """A query for the numbers that have up to this many digits."""
    digits = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10))
    number = " + ".join(f"d{place}.n * {10**place}" for place in range(count))
    return f"SELECT {number} AS id FROM {', '.join(f'({digits}) d{place}' for place in range(count))}"


@on_servers
@pytest.mark.parametrize("order", ["", " ORDER BY at"])
def test_the_cursors_filter_uses_an_index(site: Site, order):
    is_postgres = site.kind == "postgres"
    site.execute(
        f"CREATE TABLE t (id INT PRIMARY KEY, at {'timestamp' if is_postgres else 'DATETIME'}, n INT)",
        f"INSERT INTO t SELECT id, '2020-01-01', id FROM ({many_rows(4)}) numbers",
        "INSERT INTO t VALUES (-1, '2026-07-01', 0), (-2, NULL, 0)",
        "CREATE INDEX t_at ON t (at)",
        "ANALYZE t" if is_postgres else "ANALYZE TABLE t",
    )
    query = Query(f"SELECT * FROM t{order}", {}, ZoneInfo("UTC"))
    since = Range("at", datetime(2026, 1, 1, tzinfo=UTC), None, with_unknown=True)
    with open_source(find_connection("db")) as source:
        assert sorted(row["id"] for table in source.read(query, [since]) for row in table.to_python()) == [-2, -1]
        counters = "SHOW SESSION STATUS WHERE variable_name IN ('Handler_read_next', 'Handler_read_rnd_next')"
        scans = "SELECT relname, seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables"
        assert 0 < sum(int(count) for _, count in source._rows(scans if is_postgres else counters)) < 2000


@on_servers
@pytest.mark.parametrize("column", ["wall", "instant"])
def test_a_window_is_the_same_hours_for_both_kinds_of_time(site: Site, column):
    is_postgres = site.kind == "postgres"
    site.execute(
        "SET TimeZone = 'Asia/Kolkata'" if is_postgres else "SET time_zone = '+05:30'",
        "CREATE TABLE t (id INT, wall %s, instant %s)"
        % (("timestamp", "timestamptz") if is_postgres else ("DATETIME", "TIMESTAMP NULL")),
        *(
            f"INSERT INTO t VALUES ({n}, '2026-07-01 {at}', '2026-07-01 {at}')"
            for n, at in enumerate(["07:59", "08:00", "08:59", "09:00"])
        ),
    )
    window = ("--from", "2026-07-01T08:00:00", "--to", "2026-07-01T03:30:00Z")
    query = f"SELECT id FROM t WHERE {column} >= :window_start AND :window_end > {column} ORDER BY id"
    assert site.read(query, *window, timezone="Asia/Kolkata") == [{"id": 1}, {"id": 2}]
    found = site.read(
        f"SELECT id, {column} FROM t ORDER BY id", *window, source={"cursor": column}, timezone="Asia/Kolkata"
    )
    assert [row["id"] for row in found] == [1, 2]


@on_servers
def test_a_connection_cut_in_mid_stream_is_transient(site: Site):
    site.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", "100")
    query = Query(
        f"SELECT REPEAT('x', 200) AS padding FROM ({many_rows(3)}) a, ({many_rows(3)}) b",
        {},
        ZoneInfo("UTC"),
    )
    with open_source(find_connection("db")) as source:
        tables = source.read(query)
        next(tables)
        site.cut_connections()
        with pytest.raises(TransientError, match=r'^connection "db": [^\n]*Try again\.$'):
            list(tables)


@on_servers
def test_an_error_after_the_first_rows_is_not_taken_for_the_end(site: Site):
    site.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", "100")
    site.execute(f"CREATE TABLE t AS {many_rows(3)} ORDER BY id")
    query = Query("SELECT (SELECT id FROM t WHERE id < 2 AND a.id > 900) AS n FROM t a", {}, ZoneInfo("UTC"))
    with open_source(find_connection("db")) as source, pytest.raises(RowgateError, match="more than") as caught:
        list(source.read(query))
    assert not isinstance(caught.value, TransientError)


@on_mysql
def test_a_query_may_have_hints_and_a_rollup(site: Site):
    site.execute("CREATE TABLE s (g INT)", "INSERT INTO s VALUES (1), (2), (2)")
    query = "SELECT SQL_NO_CACHE SQL_CALC_FOUND_ROWS g, COUNT(*) AS n FROM s GROUP BY g WITH ROLLUP"
    rows = [{"g": 1, "n": 1}, {"g": 2, "n": 2}, {"g": None, "n": 3}]
    assert site.read(query) == rows
    if site.kind == "mysql":  # MariaDB cannot order a rollup
        assert site.read(f"{query} ORDER BY n DESC") == rows[::-1]
