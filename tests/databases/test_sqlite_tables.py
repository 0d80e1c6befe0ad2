"""SQLite tables that were there before rowgate."""

from tests.databases.pipelines import Site, fields, on

pytestmark = on("sqlite")


def test_a_strict_table_takes_new_columns_of_any_type(site: Site):
    site.execute("CREATE TABLE t (id INTEGER PRIMARY KEY) STRICT")
    rules = {"validate": {"rules": {"price": "numeric"}, "others": "pass"}}
    assert site.load([{"id": 1, "price": "2.5", "code": "007"}], config=rules, key=["id"]).error is None
    assert site.rows("SELECT id, price, code FROM t") == [(1, 2.5, "007")]


def test_a_row_that_a_trigger_fails_after_its_insert_does_not_stay(site: Site):
    trigger = "CREATE TRIGGER g AFTER INSERT ON t WHEN new.id = 2 BEGIN SELECT RAISE(FAIL, 'no'); END"
    run = site.load([{"id": 1}, {"id": 2}, {"id": 3}], mode="append", before=f"CREATE TABLE t (id); {trigger}")
    assert (fields(run), site.rows("SELECT id FROM t")) == ({2: ["_record"]}, [(1,), (3,)])


def test_a_table_named_with_its_schema_is_appended_to_once(site: Site):
    site.execute("CREATE TABLE t (id)")
    site.load([{"id": 1}], query="INSERT INTO main.t (id) VALUES (:id)")
    assert site.project.run().counts == (0, 0, 0)
    assert site.rows("SELECT id FROM t") == [(1,)]


def test_the_table_of_runs_is_no_target(site: Site):
    assert site.load([{"id": 1}], table="_rowgate_runs", mode="replace").exit == 2
