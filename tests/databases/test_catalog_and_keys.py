"""What every source offers beside a plain read: its catalog, and reading by key."""

from zoneinfo import ZoneInfo

from rowgate.connections import find_connection
from rowgate.data import Rows, types
from rowgate.databases import Query, Range, TableName, TableSpec, open_source, open_target
from tests.databases.pipelines import Site

ROWS = [(id, part) for id in (-5, 1, 2, 3, 2**40) for part in "ab"]


def read_keys(site, keys, *ranges):
    site.execute("DROP TABLE IF EXISTS t", "CREATE TABLE t (id BIGINT, part VARCHAR(5), PRIMARY KEY (id, part))")
    site.execute(f"INSERT INTO t VALUES {', '.join(map(str, ROWS))}")
    with open_source(find_connection("db")) as source:
        read = source.read_keys(Query("SELECT * FROM t", {}, ZoneInfo("UTC")), Rows.from_records(keys), ranges)
        return {(row["id"], row["part"]) for rows in read for row in rows.to_python()}


def test_reading_by_key_asks_the_database_for_those_integers_alone(site: Site):
    keys = [{"id": -5}, {"id": 2}, {"id": 7}, {"id": 2**40}]
    assert read_keys(site, keys) == {row for row in ROWS if row[0] in (-5, 2, 2**40)}
    assert read_keys(site, keys, Range("id", None, 3, with_unknown=False)) == {row for row in ROWS if row[0] in (-5, 2)}


def test_reading_by_any_other_key_leaves_out_none_of_its_rows(site: Site):
    assert {(1, "a"), (3, "b")} <= read_keys(site, [{"id": 1, "part": "a"}, {"id": 3, "part": "b"}]) < set(ROWS)
    assert {row for row in ROWS if row[1] == "b"} <= read_keys(site, [{"part": "b"}, {"part": "'); --"}])


def test_a_dot_in_a_name_is_part_of_the_name(site: Site):
    name = TableName(None, "a.b")
    with open_target(find_connection("db")) as target, target.transaction({name: None}) as transaction:
        transaction.create(TableSpec(name, {"id": types.INTEGER, "v": types.TEXT}, primary_key=("id",)))
    with open_source(find_connection("db")) as source:
        catalog = source.catalog
        assert catalog.tables() == {"a.b": False}
        assert catalog.describe(name).primary_key == ("id",)
        assert catalog.canonical(TableName(catalog.own_schema, "a.b")) == name
