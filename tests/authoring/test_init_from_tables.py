from functools import partial

import pytest

TABLE = """
    CREATE TABLE people (
        team INTEGER, id BIGINT, email VARCHAR(80) NOT NULL, middle VARCHAR(9) NOT NULL DEFAULT '',
        fee DECIMAL(8,2), born DATE, updated_at TIMESTAMP NULL, PRIMARY KEY (team, id)
    )
"""
ROWS = """
    INSERT INTO people VALUES
        (1, 1, 'ada@example.org', '', 9.5, '1990-01-02', '2026-01-01 08:00:00'), (1, 2, 'bo', 'K', NULL, NULL, NULL)
"""


@pytest.mark.parametrize("kind", ["sqlite", "mysql", "mariadb", "postgres"])
def test_rules_come_from_types_and_constraints(project, init, request, kind):
    if kind == "sqlite":
        project.sql(f"{TABLE}; {ROWS}", "shop.db")
        source = ["--database", "shop.db"]
    else:
        server = request.getfixturevalue(kind)
        server.execute(TABLE, ROWS)
        project.connect("shop", server.uri)
        source = ["--connection", "shop"]
    new = init(*source, "--table", "people")
    assert new.rules == {
        "team": "required|integer",
        "id": "required|integer",
        "email": "email|max:80",
        "middle": "max:9",
        "fee": "numeric",
        "born": "date",
        "updated_at": "date",
    }
    assert new.config["load"]["key"] == ["team", "id"]
    assert new.run() == (2, 1, 1)
    assert new.rows("email, middle, fee, born") == [("ada@example.org", "", 9.5, "1990-01-02")]

    new.path.write_text(new.path.read_text().replace("# cursor:", "cursor:"))
    assert new.config["source"]["cursor"] == "updated_at"
    assert new.run() == (2, 1, 1)

    refused = project.cli("init", "other", *source, "--table", "peeple")
    assert refused.exit == 1
    assert 'has no table "peeple". Did you mean "people"?' in refused.stderr


def test_awkward_names_and_an_enum_in_mysql(project, init, mysql):
    mysql.execute(
        "CREATE TABLE `order`"
        " (`no` INT NOT NULL UNIQUE, `a: b?` TEXT, `it's ``x``` ENUM('new','paid'), doc JSON NOT NULL)",
        "INSERT INTO `order` VALUES (1, 'x', 'paid', '[]')",
    )
    project.connect("shop", mysql.uri)
    new = init("--connection", "shop", "--table", "order")
    assert new.rules == {"no": "required|integer", "a: b?": None, "it's `x`": "in:new,paid", "doc": None}
    assert new.config["load"]["key"] == ["no"]
    new.run()
    assert new.rows() == [(1, "x", "paid", "[]")]


def test_a_table_with_no_key_is_replaced_and_unix_times_are_no_dates(project, init):
    project.sql(
        "CREATE TABLE log (\"line\none\" TEXT, updated DATETIME); INSERT INTO log VALUES ('a', 1767225600)", "s.db"
    )
    new = init("--database", "s.db", "--table", "log")
    assert new.run() == new.run() == (1, 1, 0)
    assert new.rows() == [("a", 1767225600)]


@pytest.mark.parametrize("kind", ["sqlite", "mysql", "postgres"])
def test_what_a_table_allows_loads_as_it_is_with_and_without_the_map(project, init, request, kind):
    statements = (
        "CREATE TABLE t (code VARCHAR(9) PRIMARY KEY, note TEXT NOT NULL, doc JSON NOT NULL)",
        """INSERT INTO t VALUES ('a', '', '[]'), ('b', ' ', '[1,2]'), ('c', 'x', '{"k":[]}')""",
    )
    if kind == "sqlite":
        project.sql(";".join(statements), "shop.db")
    else:
        (server := request.getfixturevalue(kind)).execute(*statements)
        project.connect("shop", server.uri)
    new = init(*(["--database", "shop.db"] if kind == "sqlite" else ["--connection", "shop"]), "--table", "t")
    for _ in range(2):
        assert new.run() == (3, 3, 0)
        assert sorted(new.rows("code, note, doc")) == [("a", "", "[]"), ("b", " ", "[1,2]"), ("c", "x", '{"k":[]}')]
        new.uncomment_map()


SHOP = (
    "CREATE TABLE people (id INTEGER PRIMARY KEY, email VARCHAR(80), updated_at TIMESTAMP NULL, updated_by TEXT)",
    "CREATE TABLE visits (person INTEGER, FOREIGN KEY (person) REFERENCES people (id))",
    "INSERT INTO people VALUES (1, 'ada@example.org', '2026-01-01 08:00:00', 'x')",
    "INSERT INTO people VALUES (2, 'bo', '2026-01-02 08:00:00', 'x')",
    "INSERT INTO visits VALUES (1)",
)


@pytest.mark.parametrize("kind", ["sqlite", "mysql", "postgres"])
def test_a_whole_database(project, init, request, kind):
    if kind == "sqlite":
        execute = partial(project.sql, db="shop.db")
    else:
        execute = (server := request.getfixturevalue(kind)).execute
        project.connect("shop", server.uri)
    for statement in SHOP:
        execute(statement)
    project.connect("copy", f"sqlite:///{project.folder}/copy.db")
    new = init(*(["--database", "shop.db"] if kind == "sqlite" else ["--connection", "shop"]), "--to", "copy")
    assert "with 2 tables" in new.said and "each run replaces: visits." in new.said
    assert new.config["tables"] == {"people": {"validate": {"rules": {"email": {"warn": "email"}}}}}
    assert new.run() == (3, 3, 0)
    execute("DELETE FROM people WHERE id = 2")
    new.path.write_text(new.path.read_text().replace("# cursor:", "cursor:"))
    assert new.config["source"]["cursor"] == "updated_at"
    new.run()
    assert project.rows("SELECT id, person FROM people, visits", "copy.db") == [(1, 1)]


def test_the_target_of_a_file_and_what_cannot_be_copied(project, init):
    project.sql("CREATE VIEW v AS SELECT 1", "shop.db")
    project.connect("shop", f"sqlite:///{project.folder}/shop.db")
    assert "has no table" in project.cli("init", "a", "--connection", "shop").stderr
    for table in ([], ["--table", "A"]):
        assert "into themselves" in project.cli("init", "a", "--connection", "shop", "--to", "shop", *table).stderr
    init("--file", project.write("in.csv", "id\n7\n").name, "--to", "shop").run()
    assert project.rows("SELECT id FROM new", "shop.db") == [(7,)]
