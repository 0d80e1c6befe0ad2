import json
from collections.abc import Callable
from dataclasses import astuple
from typing import Any
from urllib.parse import unquote, urlsplit

import pytest

from tests.conftest import Project, Result
from tests.pipes.shell import lines, ndjson

INSERT = "INSERT INTO crates (id, label) VALUES (:id, :label)"
MIXED = [{"id": 1, "label": "oak"}, {"id": 1, "label": "elm"}, {"id": "007", "label": "fir"}, {"id": 2}]

Db = Callable[..., Result]


def database(project: Project, dialect: str, uri: str) -> Db:
    def db(query: str, *flags: str, records: Any = None, command: str = "execute") -> Result:
        given = [] if records is None else ["--inputStream"]
        stdin = records if isinstance(records, str) else json.dumps(records)
        return project.cli("db", dialect, command, "--connection", "db", "--query", query, *given, *flags, stdin=stdin)

    project.connect("db", uri)
    assert astuple(db("CREATE TABLE crates (id INTEGER PRIMARY KEY, label VARCHAR(20))")) == (0, "[]\n", "")
    return db


@pytest.fixture
def sqlite(project: Project) -> Db:
    return database(project, "sqlite", f"sqlite:///{project.folder}/out.db")


@pytest.fixture(params=["sqlite", "mysql", "postgres"])
def db(request: pytest.FixtureRequest, project: Project) -> Db:
    server = request.getfixturevalue(request.param)
    return server if request.param == "sqlite" else database(project, request.param, server.uri)


def stored(db: Db) -> list[tuple[Any, ...]]:
    return [tuple(row.values()) for row in json.loads(db("SELECT * FROM crates ORDER BY id").stdout)]


@pytest.mark.parametrize(
    ("batch_rows", "flags", "exit", "stdout"), [("1", [], 1, "[\n"), ("9", ["--ignore"], 0, "[]\n")]
)
def test_without_tx_good_records_are_kept(db, monkeypatch, batch_rows, flags, exit, stdout):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    done = db(INSERT, *flags, records=MIXED)
    duplicate, code = json.loads(done.stderr)
    assert (done.exit, done.stdout, stored(db)) == (exit, stdout, [(1, "oak"), (2, None)])
    assert (duplicate["item"], duplicate["query"], code["item"]) == (MIXED[1], INSERT, MIXED[2])
    assert duplicate["error"].startswith("The database refused the row")
    assert "would not read back" in code["error"]


def test_with_tx_nothing_is_kept_and_every_failure_is_told(db, monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    done = db(INSERT, "--tx", records=MIXED, command="stream")
    assert (done.exit, [record["item"] for record in lines(done.stderr)], stored(db)) == (1, MIXED[1:3], [])


@pytest.mark.parametrize("flags", [["--tx"], ["--tx", "--ignore"]])
@pytest.mark.parametrize("records", [MIXED, ndjson(MIXED[0], MIXED[3]) + "{"])
def test_rows_that_were_undone_are_not_printed(sqlite, monkeypatch, flags, records):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    done = sqlite(f"{INSERT} RETURNING id", *flags, records=records)
    assert (done.exit, done.stdout, stored(sqlite)) == (1, "[\n", [])


def test_returning_gives_the_kept_rows(postgres, project):
    db = database(project, "postgres", postgres.uri)
    done = db(f"{INSERT} RETURNING *", "--ignore", records=MIXED, command="stream")
    assert lines(done.stdout) == [{"id": 1, "label": "oak"}, {"id": 2, "label": None}]


@pytest.mark.parametrize("refused", [None, 0, 130, 299])
def test_many_returned_rows_keep_their_order(sqlite, refused):
    records = [{"id": 900 - n, "label": f"c{n}"} for n in range(300)]
    if refused is not None:
        sqlite(INSERT, records=records[refused])
    done = sqlite(f"{INSERT} RETURNING *", "--ignore", records=records)
    assert json.loads(done.stdout) == [record for n, record in enumerate(records) if n != refused]
    assert len(stored(sqlite)) == 300


@pytest.mark.parametrize("when", ["", "DEFERRABLE INITIALLY DEFERRED"])
def test_a_row_cannot_refer_to_a_later_one(sqlite, when):
    sqlite(f"CREATE TABLE parts (id INTEGER PRIMARY KEY, whole REFERENCES parts {when})")
    records = [{"id": 1, "whole": 2}, {"id": 2}, {"id": 3, "whole": 2}]
    done = sqlite("INSERT INTO parts VALUES (:id, :whole) RETURNING id", "--ignore", records=records)
    assert json.loads(done.stdout) == [{"id": 2}, {"id": 3}]


@pytest.mark.parametrize("batch_rows", ["1", "9"])
def test_a_placeholder_needs_one_record_that_has_it(sqlite, monkeypatch, batch_rows):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    done = sqlite(INSERT, "--ignore", records=[{"id": 1, "lable": "x"}, {"id": 2}])
    assert (done.exit, stored(sqlite)) == (1, [])
    assert 'no record has the field "label". Did you mean "lable"?' in done.stderr
    assert sqlite(INSERT, records=[{"id": 1}, {"id": 2}, {"id": 3, "label": "ash"}, {"id": 4}]).exit == 0
    assert stored(sqlite) == [(1, None), (2, None), (3, "ash"), (4, None)]


@pytest.mark.parametrize("records", ["", "[]"])
def test_no_records_run_nothing(sqlite, records):
    assert astuple(sqlite(INSERT, "--tx", records=records)) == (0, "[]\n", "")


def test_flags_bind_as_text_but_count_and_compare_as_numbers(db):
    db(INSERT, "--label", "it's 0", records=[{"id": 1, "label": "overridden"}, {"id": 2}])
    db(INSERT, "--id", "3", "--label=0042")
    assert stored(db) == [(1, "it's 0"), (2, "it's 0"), (3, "0042")]

    def ids(tail: str, *flags: str) -> list[int]:
        return [row["id"] for row in lines(db(f"SELECT id FROM crates {tail}", *flags, command="stream").stdout)]

    assert ids("ORDER BY id LIMIT :n OFFSET :skipRows", "--n", "1", "--skip-rows", "1") == [2]
    assert ids("WHERE id = :id", "--id", "3") == [3]
    assert ids("WHERE id + 0 IN (:a, :b) AND :c < id + 0", "--a", "1", "--b", "3", "--c", "-1") == [1, 3]
    assert ids("WHERE label = :label", "--label", "0") == []
    assert ids("WHERE label = :label", "--label", "0042") == [3]
    assert json.loads(db("SELECT :v AS v", "--v", "12").stdout) == [{"v": "12"}]


def test_a_select_may_run_for_each_record(db):
    db(INSERT, records=[{"id": 1, "label": "oak"}, {"id": 2, "label": "elm"}])
    done = db("SELECT label FROM crates WHERE id = :id", records=[{"id": 2}, {"id": 9}, {"id": 1}])
    assert json.loads(done.stdout) == [{"label": "elm"}, {"label": "oak"}]


def test_a_script_may_have_its_own_transaction(db):
    script = "BEGIN; INSERT INTO crates VALUES (1, 'a;b'); COMMIT;"
    assert db(script, "--tx").exit == 2
    assert (db(script).exit, stored(db)) == (0, [(1, "a;b")])


def test_a_script_is_undone_as_a_whole_and_prints_each_result(sqlite, project):
    script = "INSERT INTO crates VALUES (:id, 'a') RETURNING *; INSERT INTO crates VALUES (0, 'b') RETURNING id AS n"
    done = sqlite(script, "--ignore", records=[{"id": 1}, {"id": 2}])
    assert (json.loads(done.stdout), stored(sqlite)) == ([{"id": 1, "label": "a"}, {"n": 0}], [(0, "b"), (1, "a")])
    project.write("tidy.sql", "-- weekly\nVACUUM;\n")
    assert project.cli("db", "sqlite", "execute", "--database", "out.db", "--file", "tidy.sql").exit == 0


def test_a_server_is_reached_by_flags_a_section_or_the_environment(mysql, project, monkeypatch):
    uri = urlsplit(mysql.uri)
    project.config(f"config: {{shop: {{host: {uri.hostname}, port: {uri.port}, user: {uri.username}}}}}")
    command = ["db", "mysql", "stream", "--config", "shop", "--database", mysql.name, "--query", "SELECT DATABASE() d"]
    monkeypatch.setenv("MYSQL_PWD", "not-the-password")
    refused = project.cli(*command)
    assert (refused.exit, "Access denied" in refused.stderr, "not-the-password" in refused.stderr) == (1, True, False)
    assert lines(project.cli(*command, "--password", unquote(uri.password or "")).stdout) == [{"d": mysql.name}]


@pytest.mark.parametrize(
    ("query", "flags", "exit", "message"),
    [
        ("SELECT :id", [], 2, ":id has no value. Give --id"),
        ("SELECT 1", ["--databse", "x.db"], 2, 'Did you mean "database"?'),
        ("SELECT 1", ["--txx"], 2, "is no flag of this command"),
        ("SELECT 1", ["--file", "a.sql"], 2, "either --query or --file"),
        ("-- nothing", [], 2, "holds no SQL"),
        ("SELECT * FROM crate", [], 1, "no such table: crate"),
        ("INSERT INTO crate VALUES (1)", ["--ignore"], 1, "no such table: crate"),
    ],
)
def test_mistakes_are_named(sqlite, query, flags, exit, message):
    done = sqlite(query, *flags)
    assert done.exit == exit
    assert message in done.stderr


def test_a_script_is_refused_where_a_server_could_not_keep_its_promise(project, mysql):
    db, insert, create = (
        database(project, "mysql", mysql.uri),
        "INSERT INTO crates VALUES (1, 'a')",
        "CREATE TABLE u (n INT)",
    )
    assert "could not undo" in db(f"{insert}; {create}", "--tx").stderr
    assert "could not undo" in db(f"{create}; {INSERT}", "--tx", records=MIXED).stderr
    assert "prints no rows" in db(f"BEGIN; {insert}; SELECT id FROM crates; COMMIT").stderr
    assert stored(db) == []
    assert json.loads(db(f"{create}; {insert}; SELECT id FROM crates", "--tx").stdout) == [{"id": 1}]


def test_tables_are_listed_and_described(db, project, request):
    dialect = request.node.callspec.id
    db("CREATE TABLE lids (crate INTEGER, n INTEGER NOT NULL DEFAULT 3, FOREIGN KEY (crate) REFERENCES crates (id))")
    db("CREATE VIEW labels AS SELECT label FROM crates")

    def ask(*words):
        return project.cli("db", dialect, *words, "--connection", "db")

    assert json.loads(ask("list", "tables").stdout) == [
        {"name": "crates", "type": "table"},
        {"name": "labels", "type": "view"},
        {"name": "lids", "type": "table"},
    ]
    columns = [
        one for name in ("crates", "lids", "labels") for one in json.loads(ask("describe", "--table", name).stdout)
    ]
    assert [(one["name"], one["primary_key"], one["references"]) for one in columns] == [
        ("id", True, None),
        ("label", False, None),
        ("crate", False, "crates.id"),
        ("n", False, None),
        ("label", False, None),
    ]
    assert [(one["nullable"], one["default"]) for one in columns[2:4]] == [(True, None), (False, "3")]
    assert columns[0]["type"].lower() in ("integer", "int") and not columns[0]["nullable"]
    assert "(20)" in columns[1]["type"]
    missing = ask("describe", "--table", "crate")
    assert missing.exit == 1 and 'Did you mean "crates"?' in missing.stderr


def test_listing_makes_no_file(project):
    done = project.cli("db", "sqlite", "list", "tables", "--database", "absent.db")
    assert (done.exit, (project.folder / "absent.db").exists()) == (1, False)
    assert project.cli("db", "sqlite", "list", "tables", "--database", "a.db", "--host", "x").exit == 2
