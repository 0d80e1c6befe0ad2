"""Keys that grow at the source: docs/tables.md."""

import pytest

from tests.databases.pipelines import on
from tests.engine.related import Copy, foreign_keys


@pytest.fixture
def source(site, server_of):
    with server_of("mysql").new_database() as database:
        site.project.connect("src", database.uri)
        (copy := Copy(site, database)).configure()
        yield copy


def create(source, type, *more):
    """`bill` is prepared before its parent, and `visit` after."""
    refers = "FOREIGN KEY (buyer) REFERENCES buyer (id)"
    source.change(
        "DROP TABLE IF EXISTS bill, visit, buyer",
        f"CREATE TABLE buyer (id {type} PRIMARY KEY, buyer {type}, {refers})",
        f"CREATE TABLE bill (id INT PRIMARY KEY, buyer {type}, {refers})",
        f"CREATE TABLE visit (buyer {type}, day INT, PRIMARY KEY (buyer, day), {refers})",
    )
    for n, id in enumerate(["7", *more]):
        source.change(
            f"INSERT INTO buyer VALUES ('{id}', '{id}')",
            f"INSERT INTO bill VALUES ({n}, '{id}')",
            f"INSERT INTO visit VALUES ('{id}', 1)",
        )


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("INT", "BIGINT", str(2**62)),
        ("VARCHAR(2)", "VARCHAR(300)", "x" * 300),
        ("INT", "BIGINT UNSIGNED", str(2**64 - 1)),
        ("DECIMAL(4)", "DECIMAL(18)", "9" * 18),
        ("INT", "VARCHAR(9)", "007"),
    ],
    ids=["bigint", "longer", "unsigned", "decimal", "text"],
)
def test_a_key_grows_with_the_sources_and_keeps_its_foreign_keys(source, old, new, value):
    create(source, old)
    source.run()
    create(source, new, value)
    outcome = source.run().summary
    assert (outcome["error"], outcome["inserted"], outcome["deleted"], outcome["open"]) == (None, 3, 0, 0)
    assert {str(id) for (id,) in source.site.rows("SELECT buyer FROM bill")} == {"7", value}
    assert [foreign_keys(table) for table in ("bill", "buyer", "visit")] == [[(("buyer",), "buyer", ("id",))]] * 3
    assert (source.run().summary["notes"], source.verify()) == ([], {})


def test_a_key_that_a_table_of_the_users_refers_to_stays_until_that_is_gone(source):
    create(source, "INT")
    source.run()
    source.site.execute(
        "CREATE TABLE note (buyer BIGINT, FOREIGN KEY (buyer) REFERENCES buyer (id) ON DELETE CASCADE)",
        "INSERT INTO note VALUES (7)",
    )
    create(source, "VARCHAR(9)", "A-1")
    outcome = source.run().summary
    assert (outcome["open"], source.site.rows("SELECT * FROM note")) == (3, [(7,)])
    assert "a foreign key of note rests on it" in " ".join(outcome["notes"])
    source.site.execute("DROP TABLE note")
    assert (source.run().summary["open"], len(foreign_keys("bill")), source.verify()) == (0, 1, {})


@on("mysql")
def test_foreign_keys_that_a_rolled_back_load_dropped_come_back(source):
    create(source, "INT")
    source.run()
    create(source, "VARCHAR(9)", "A-1")
    source.configure(tables={"visit": {"load": {"key": "nothing"}, "map": {"mapping": {"nothing": {"expr": "1"}}}}})
    assert (list(source.run().summary["held"]), len(foreign_keys("bill"))) == (["visit"], 1)
    source.configure()
    assert (source.run().summary["open"], len(foreign_keys("visit")), source.verify()) == (0, 1, {})
