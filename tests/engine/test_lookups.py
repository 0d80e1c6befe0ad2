"""Lookups, warnings and variables, in whole runs."""

import random
from pathlib import Path

import pytest

from rowgate.config import Config, Place
from rowgate.config.lookups import LookupSection
from rowgate.data import Chunk, Column, Rows
from rowgate.engine.commands import airflow_tasks
from rowgate.engine.pipeline import lookups
from rowgate.engine.ranges.request import Request
from rowgate.mapping.lookup import Lookup

ORDERS = """
    params: {shop: north}
    lookups:
      products: {query: "SELECT sku, price FROM products WHERE shop = :shop", key: sku}
    source: {file: in.csv}
    validate:
      rules:
        id: integer
        sku: {transformer: uppercase, rule: "exists:products"}
        qty: {warn: "numeric|max:9"}
    map:
      mapping: {price: {path: $.sku, lookup: products.price}, shop: {expr: $shop}}
      others: pass
    load: {database: out.db, table: t, key: [id]}
"""


@pytest.fixture
def orders(project):
    project.sql("""
        CREATE TABLE products (sku TEXT, price REAL, shop TEXT);
        INSERT INTO products VALUES ('A', 2.5, 'north'), ('B', 3, 'south'), (NULL, 1, 'north'), (NULL, 2, 'north')
    """)
    project.write("in.csv", "id,sku,qty\n1,a,10\n2,b,x\n3,,9\n")
    project.config(ORDERS)
    return project


def test_a_lookup_checks_and_fills_and_a_warning_lets_the_row_in(orders):
    run = orders.run()
    assert (run.counts, run.summary["warned"]) == ((3, 2, 1), 1)
    assert run.errors == {2: {"sku": ["The sku is not in products."]}}
    assert orders.rows("SELECT id, qty, price, shop FROM t") == [(1, "10", 2.5, "north"), (3, "9", None, "north")]
    assert orders.rows("SELECT type FROM pragma_table_info('t') WHERE name = 'price'") == [("REAL",)]
    assert list(orders.run("--param", "shop=south").errors) == [1]


def test_a_lookup_that_never_matches_gets_a_note(orders):
    assert orders.run().summary["notes"] == []
    (note,) = orders.run("--set", "validate.rules.sku=string").summary["notes"]
    assert 'No value matched a key of the lookup "products"' in note


def test_every_task_sees_the_rows_that_the_run_began_with(orders):
    (manifest,) = airflow_tasks.plan(Config.read(Path("config.yaml")), Request("one"), is_split=False)
    orders.sql("DELETE FROM products")
    outcome = airflow_tasks.load(
        [airflow_tasks.transform(airflow_tasks.validate(airflow_tasks.query(manifest)), "map")]
    )
    assert (outcome["loaded"], outcome["warned"]) == (2, 1)
    assert orders.rows("SELECT price FROM t WHERE id = 1") == [(2.5,)]


def test_a_file_is_a_lookup_with_its_own_way_of_writing_numbers(project):
    project.write("rates.csv", "Code;rate\n1;1.234\n2;0,5\n")
    project.write("in.json", '[{"id": 1, "all": [2, "1"]}, {"id": 3}, {"id": 2, "all": [4]}]')
    project.config("""
        lookups: {rates: {file: rates.csv, key: code, decimal: ","}}
        source: {file: in.json}
        validate: {rules: {id: integer, all: "exists:rates"}}
        map:
          mapping:
            id: $.id
            rate: {path: $.id, lookup: rates.rate, type: number, default: 0}
            all: {path: $.all, lookup: rates.rate}
        load: {database: out.db, table: t, key: [id]}
    """)
    assert list(project.run().errors) == [3]
    assert project.rows("SELECT * FROM t") == [(1, 1234, "0,5, 1.234"), (3, 0, None)]


@pytest.mark.parametrize("server", ["mysql", "postgres"])
def test_a_lookup_on_a_server(orders, request, server):
    orders.connect("erp", request.getfixturevalue(server).uri)
    query = "SELECT 'A' AS sku, CAST(2.5 AS DECIMAL(8,2)) AS price"
    run = orders.run("--set", "lookups.products.connection=erp", "--set", f"lookups.products.query={query}")
    assert run.counts == (3, 2, 1)
    assert orders.rows("SELECT price FROM t WHERE id = 1") == [(2.5,)]


@pytest.mark.parametrize(
    ("override", "exit", "says"),
    [
        ("lookups.products.query=SELECT 1 sku, 1 price UNION SELECT '1', 2", 1, 'holds the sku "1" more than once'),
        ("lookups.products.key=sk", 1, 'has no column "sk". Did you mean "sku"?'),
        ("lookups.products.query=SELECT * FROM gone", 1, 'the lookup "products": '),
        ("lookups.products.query=DELETE FROM products", 2, "must be one SELECT"),
        ("lookups.products={file: gone.csv, key: sku}", 1, "gone.csv"),
        ("lookups.products={file: torn.csv, key: sku}", 1, "cannot be read at its record 2"),
        ("lookups.products={key: sku}", 2, "give either `query` or `file`"),
        ("validate.rules.sku=exists:product", 2, 'Did you mean "products"?'),
        ("map.mapping.price.lookup=products", 2, "name the column to take too"),
    ],
)
def test_a_mistake_loads_nothing(orders, override, exit, says):
    orders.write("torn.csv", "sku,price\nA,1\nB,2,3\n")
    run = orders.run("--set", override)
    assert (run.exit, says in run.error) == (exit, True), run.error
    assert orders.rows("SELECT count(*) FROM sqlite_schema WHERE name = 't'") == [(0,)]


@pytest.mark.parametrize("column", ["ssn", "key"])
@pytest.mark.parametrize("command", [["run", "."], ["run", ".", "--dry-run"], ["check", "--connect"]])
def test_a_key_that_is_there_twice_is_not_shown_under_a_mask(project, column, command):
    project.write("people.csv", f"{column}\nSECRET\nSECRET\n")
    project.write("in.csv", "id,ssn\n1,SECRET\n")
    project.config(f"""
        lookups: {{people: {{file: people.csv, key: {column}}}}}
        source: {{file: in.csv}}
        validate: {{rules: {{id: integer, ssn: "exists:people"}}}}
        load: {{database: out.db, table: t, key: [id]}}
        report: {{mask: [ssn]}}
    """)
    said = project.cli(*command).stderr
    assert f"holds the {column} ••• more than once" in said


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_BYTES"])
def test_a_lookup_has_a_limit(orders, monkeypatch, limit):
    monkeypatch.setattr(lookups, limit, 2)
    assert "over the limit" in orders.run().error


@pytest.mark.parametrize("forms", [[int], [str], [int, str]])
@pytest.mark.parametrize("size", [0, 1, 500])
def test_a_lookup_answers_as_a_dict_does(size, forms):
    chance = random.Random(size)
    model = {str(key): chance.choice([1, "x", None, [2]]) for key in chance.sample(range(1000), size)}
    rows = Rows.from_records([{"k": chance.choice(forms)(key), "v": value} for key, value in model.items()])
    lookup = Lookup("l", LookupSection(key="k", query="q"), Place("c", {}), lambda _: Chunk(rows))
    asked = [chance.choice([key, str(key), f"0{key}", None]) for key in range(1000)]
    found = lookup.values("v", Column.from_python(asked)).to_python()
    assert [value or None for value in found] == [model.get(str(key)) for key in asked]


def test_variables_fill_names_and_never_sql(project, monkeypatch):
    project.sql("CREATE TABLE s (id)", "in.db")
    project.config("""
        source: {database: "${FEED:-in.db}", query: "SELECT '${STAGE}' AS id"}
        load: {database: out.db, table: "t_${STAGE}", key: [id]}
    """)
    monkeypatch.delenv("STAGE", raising=False)
    monkeypatch.setenv("FEED", "")
    for result in (project.cli("run", "."), project.cli("check")):
        assert (result.exit, "config.yaml:2: load.table: the variable STAGE" in result.stderr) == (2, True)
    assert project.cli("check", "--set", "load.table=t").exit == 0
    assert "${NAME:-default}" in project.cli("check", "--set", "load.table=${A:-${B}}").stderr
    monkeypatch.setenv("STAGE", "dev")
    project.run()
    assert project.rows("SELECT id FROM t_dev") == [("${STAGE}",)]
