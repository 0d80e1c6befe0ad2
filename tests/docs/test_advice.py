"""Tries what the manual says in prose about copies, where no example shows it."""

import pytest

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, region INTEGER, name TEXT, version INTEGER);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers (id));
INSERT INTO customers VALUES (1, 1, 'Ana', 5), (2, 1, 'Ben', 5);
INSERT INTO orders VALUES (10, 1);
"""
DROP_COPIES = "DROP TABLE orders; DROP TABLE customers"


def copy(project, source="", load=""):
    project.sql(SHOP, "shop.db")
    project.config(f'{{source: {{database: shop.db, tables: "*", {source}}}, load: {{database: out.db, {load}}}}}')
    assert project.run().counts == (3, 3, 0)


def test_a_field_with_no_rule_is_kept_and_an_unlisted_one_dropped(project):
    project.write("in.csv", "id,name,password\n1,Ana,x1\n")
    project.config("""
        source: {file: in.csv}
        validate: {rules: {id: required|integer, name: {}}}
        load: {database: out.db, table: t, key: [id]}
    """)
    project.run()
    assert project.rows("SELECT * FROM t") == [(1, "Ana")]


def test_a_long_lookback_reads_a_table_with_a_cursor_of_ids_again(project):
    copy(project, source="cursor: id, lookback: 0")
    project.sql("UPDATE customers SET name = 'Anna' WHERE id = 1", "shop.db")
    assert project.run().summary["updated"] == 0
    assert project.run("--set", "tables.customers.source.lookback=3").summary["updated"] == 1


def test_dropping_the_copies_follows_a_source_back_to_an_older_version(project):
    copy(project, load="version: version")
    project.sql("UPDATE customers SET name = 'Anna', version = 1 WHERE id = 1", "shop.db")
    assert project.run("--full").summary["updated"] == 0
    project.sql(DROP_COPIES)
    assert project.run().counts == (3, 3, 0)
    assert project.cli("verify", ".").exit == 0


def test_dropping_the_copies_follows_a_new_primary_key(project):
    copy(project)
    changed = SHOP.replace("id INTEGER PRIMARY KEY, region INTEGER", "id INTEGER UNIQUE, region INTEGER")
    project.sql(DROP_COPIES + ";" + changed.replace("version INTEGER", "version, PRIMARY KEY (region, id)"), "shop.db")
    assert "customers" in project.run().error
    project.sql(DROP_COPIES)
    assert project.run().counts == (3, 3, 0)
    assert project.cli("verify", ".").exit == 0


@pytest.mark.server
def test_what_a_copy_leaves_behind(project, mysql, postgres):
    mysql.execute(
        """CREATE TABLE customers (
            id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(60) NOT NULL DEFAULT 'x' COMMENT 'c', email CHAR(9) UNIQUE,
            loud VARCHAR(60) AS (upper(name)), hidden INT INVISIBLE, CHECK (name <> ''), INDEX (name))""",
        """CREATE TABLE orders (
            id INT PRIMARY KEY, buyer INT, FOREIGN KEY (buyer) REFERENCES customers (id) ON DELETE CASCADE)""",
        "CREATE VIEW listed AS SELECT id FROM customers",
        "CREATE VIEW unlisted AS SELECT id FROM customers",
        "INSERT INTO customers (name) VALUES ('Ana')",
    )
    project.connect("shop", mysql.uri)
    project.connect("warehouse", postgres.uri)
    project.config('{source: {connection: shop, tables: ["*", listed]}, load: {connection: warehouse}}')
    assert project.run().counts == (2, 2, 0)

    assert postgres.rows("SELECT * FROM customers") == [(1, "Ana", None, "ANA")]
    tables = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = 'public'"
    assert dict(postgres.rows(tables)) == dict.fromkeys(
        ["_rowgate_runs", "customers", "listed", "orders"], "BASE TABLE"
    )
    assert postgres.rows("""
        SELECT column_name, data_type, is_nullable, column_default, is_identity, is_generated,
            col_description('customers'::regclass, ordinal_position)
        FROM information_schema.columns WHERE table_name = 'customers' ORDER BY ordinal_position
    """) == [
        ("id", "bigint", "NO", None, "NO", "NEVER", None),
        *((name, "text", "YES", None, "NO", "NEVER", None) for name in ("name", "email", "loud")),
    ]
    constraints = """SELECT pg_get_constraintdef(oid) FROM pg_constraint
        WHERE conrelid IN ('customers'::regclass, 'orders'::regclass) AND contype <> 'n' ORDER BY 1"""
    assert [definition for (definition,) in postgres.rows(constraints)] == [
        "FOREIGN KEY (buyer) REFERENCES customers(id) DEFERRABLE",
        "PRIMARY KEY (id)",
        "PRIMARY KEY (id)",
    ]
    indexes = "SELECT tablename, substring(indexdef FROM '[(].*') FROM pg_indexes WHERE tablename ~ 'customers|orders'"
    assert sorted(postgres.rows(indexes)) == [("customers", "(id)"), ("orders", "(buyer)"), ("orders", "(id)")]
