import json

import pytest

from rowgate.connections import _parse
from rowgate.databases import Statement


@pytest.mark.parametrize(
    ("dialect", "sql", "placeholders"),
    [
        ("mysql", r"SELECT ':a', 'it\'s :b', `:c`, @v:=:d # :e", ["d"]),
        ("mysql", "SELECT 1--:a\n-- :b\n/* :c */", ["a"]),
        ("sqlite", r"SELECT '\', :a, [:b], ':c'", ["a"]),
        ("postgres", r"SELECT x::int, $q$ :a $q$, E'\' :b', v[1:n], j #>> :prénom", ["prénom"]),
    ],
)
def test_placeholders_are_found_outside_strings_and_comments(dialect, sql, placeholders):
    assert Statement(sql, dialect).placeholders == placeholders


@pytest.mark.parametrize(
    ("sql", "is_select", "may_repeat"),
    [
        ("(SELECT 1) UNION (SELECT 2); -- done", True, False),
        ("SELECT 1; DROP TABLE t", False, False),
        ("SELECT 1 INTO OUTFILE 'x'", False, False),
        ("WITH x AS (SELECT 1) DELETE FROM t", False, False),
        ("INSERT INTO t VALUES (replace(:a, 'ON CONFLICT', ''))", False, False),
        ("insert or replace into t values (:a)", False, True),
        ("INSERT INTO t VALUES (:a) ON DUPLICATE KEY UPDATE a = :a", False, True),
    ],
)
def test_what_a_statement_does(sql, is_select, may_repeat):
    assert (Statement(sql, "mysql").is_select, Statement(sql, "mysql").may_repeat) == (is_select, may_repeat)


def test_an_insert_names_its_table_and_the_column_of_each_bare_placeholder():
    statement = Statement('INSERT INTO main."my t" (a, "b b", c) VALUES (:x, :y, f(:z, 1))', "sqlite")
    assert (statement.table, list(statement.columns().values())) == (("main", "my t"), ["a", "b b"])


def test_a_connection_uri_and_its_json_agree():
    uri = _parse("c", "mysql://us%40er:p%2Fw%23@db.example.com:3307/shop?ssl_mode=REQUIRED")
    fields = {"conn_type": "mysql", "login": "us@er", "password": "p/w#", "host": "db.example.com", "port": "3307"}
    assert uri == _parse("c", json.dumps(fields | {"schema": "shop", "extra": '{"ssl_mode": "REQUIRED"}'}))
    assert "p/w" not in repr(uri)


def test_a_password_that_breaks_the_uri_is_not_shown(project):
    project.connect("src", "mysql://root:hunter/two@127.0.0.1/shop")
    project.config("{source: {connection: src, query: SELECT 1}, load: {database: out.db, table: t, mode: append}}")
    run = project.run(spawn=True)
    assert "percent-encode" in run.error
    assert "hunter" not in run.stdout + run.stderr
