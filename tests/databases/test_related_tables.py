"""Deleting rows never changes another table, also one that rowgate cannot see."""

import pytest

from rowgate.connections import find_connection
from rowgate.data import Column
from rowgate.databases import open_target
from rowgate.errors import RowgateError
from tests.databases.pipelines import Site, T, on_mysql, on_postgres, on_servers

PARENT = ["CREATE TABLE t (id INT PRIMARY KEY, code INT)", "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"]
RULES = ["ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE SET NULL", ""]


def add_child(site: Site, rule: str = "ON DELETE CASCADE", parent: str = "t", more: str = "") -> None:
    site.execute(f"CREATE TABLE child (t_id INT, FOREIGN KEY (t_id) REFERENCES {parent} (id) {rule}) {more}")
    site.execute(*["CREATE TABLE every PARTITION OF child DEFAULT"] * bool(more), "INSERT INTO child VALUES (1)")


def replace(site: Site, *ids: int, **load) -> str | None:
    return site.load([{"id": id, "code": id} for id in ids], mode="replace", **load).error


def loader(site: Site, *more: str):
    """A user with grants on `t` and rowgate's own tables, which a first load has made."""
    assert replace(site, 1, 2, 3, key="id") is None
    with open_target(find_connection("db")) as target:
        own = [name for name in target.catalog.tables() if name.startswith("_rowgate")]
    return site.as_user(*(f"SELECT, INSERT, UPDATE, DELETE ON {table}" for table in ["t", *own]), *more)


@pytest.mark.parametrize("rule", RULES[:2])
def test_only_a_row_that_a_child_refers_to_is_refused(site: Site, rule):
    site.execute(*PARENT)
    add_child(site, rule)
    assert replace(site, 2, by="code") is None
    assert replace(site, 1, 2, key="id") is None
    assert "would cascade into child" in replace(site, 2, key="id")
    assert site.rows("SELECT t_id FROM child") == [(1,)] and site.rows("SELECT count(*) FROM t") == [(2,)]


def test_rows_that_refer_to_each_other_can_go_together(site: Site):
    site.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, boss INT, FOREIGN KEY (boss) REFERENCES t (id) ON DELETE CASCADE)",
        "INSERT INTO t VALUES (1, NULL), (2, 1), (3, 2), (4, NULL)",
    )

    def delete(*ids: int) -> int:
        with open_target(find_connection("db")) as target, target.transaction({T: None}) as transaction:
            schema = target.catalog.describe(T)
            return transaction.writer(schema, None).delete({schema.column("id"): Column.from_python(ids)})

    with pytest.raises(RowgateError, match="would cascade into t"):
        delete(1, 2)
    assert delete(2, 3) == 2
    assert site.rows("SELECT id FROM t ORDER BY id") == [(1,), (4,)]


@on_servers
@pytest.mark.parametrize("second_key", [False, True])
def test_a_user_with_grants_on_one_table_can_load_it_in_every_mode(site: Site, second_key):
    site.execute(*PARENT, *["CREATE UNIQUE INDEX code ON t (code)"] * second_key)
    with loader(site):
        assert replace(site, 2, 3, 4, key="id") is None
        assert replace(site, 5, 6) is None
        assert site.load([{"id": 7, "code": 7}], key="id").error is None
        assert site.read("SELECT id FROM t ORDER BY id") == [{"id": 5}, {"id": 6}, {"id": 7}]


@on_servers
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("second_key", [False, True])
def test_a_child_with_no_grant_is_neither_changed_nor_orphaned(site: Site, rule, second_key):
    site.execute(*PARENT, *["CREATE UNIQUE INDEX code ON t (code)"] * second_key)
    add_child(site, rule)
    with loader(site):
        assert replace(site, 1, 2, 3, 4, key="id") is None
        assert replace(site, 2, 3, key="id") and replace(site, 2, 3)
    assert site.rows("SELECT t_id FROM child") == [(1,)] and site.rows("SELECT count(*) FROM t") == [(4,)]


@on_mysql
def test_the_grant_that_the_refusal_names_settles_it(site: Site):
    site.execute(*PARENT)
    add_child(site)
    with loader(site) as user:
        assert f"Grant the user SELECT on all of {site.server.name}" in replace(site, 1, 2, key="id")
        site.execute(f"GRANT SELECT ON {site.server.name}.* TO {user}")
        assert replace(site, 1, 2, key="id") is None
        assert "would cascade into child" in replace(site, 2, key="id")


@on_mysql
def test_a_child_in_another_database_is_noticed(site: Site):
    site.execute(*PARENT)
    with site.server.new_database() as other, loader(site, f"ALL ON {site.server.name}.*"):
        add_child(Site(site.project, other), parent=f"{site.server.name}.t")
        assert "cannot see refers to t" in replace(site, 2, key="id")
        assert other.rows("SELECT t_id FROM child") == [(1,)]


@on_servers
def test_a_view_is_replaced_unless_that_would_cascade(site: Site):
    site.execute(*PARENT, "CREATE VIEW v AS SELECT * FROM t")
    assert replace(site, 1, 2, table="v") is None
    add_child(site)
    assert "mode: upsert" in replace(site, 1, table="v")
    assert site.rows("SELECT t_id FROM child") == [(1,)]


@on_postgres
def test_a_child_under_row_level_security(site: Site):
    site.execute(*PARENT)
    add_child(site)
    site.execute("ALTER TABLE child ENABLE ROW LEVEL SECURITY")
    with loader(site, "SELECT ON child"):
        assert replace(site, 1, 2, key="id") is None
        assert "would cascade into child" in replace(site, 2, key="id")
    assert site.rows("SELECT t_id FROM child") == [(1,)]


@on_postgres
@pytest.mark.parametrize(("referred", "loaded"), [("low", "t"), ("t", "low"), ("t", "t")])
@pytest.mark.parametrize("more", ["", "PARTITION BY LIST (t_id)"], ids=["plain", "partitioned"])
def test_partitions_on_either_side(site: Site, referred, loaded, more):
    site.execute(f"{PARENT[0]} PARTITION BY RANGE (id)", "CREATE TABLE low PARTITION OF t DEFAULT", PARENT[1])
    add_child(site, parent=referred, more=more)
    assert replace(site, 1, 2, key="id", table=loaded) is None
    assert "would cascade into child" in replace(site, 2, key="id", table=loaded)
    assert site.rows("SELECT t_id FROM child") == [(1,)]


def test_a_row_with_both_kinds_of_child_changes_neither(site: Site):
    site.execute(*PARENT, "CREATE TABLE strict (t_id INT, FOREIGN KEY (t_id) REFERENCES t (id))")
    site.execute("INSERT INTO strict VALUES (2)")
    add_child(site)
    assert "would cascade into child" in replace(site, 1, 2)
    assert "rows of strict refer" in replace(site, 1, key="id")
    assert site.rows("SELECT t_id FROM child") == [(1,)]
