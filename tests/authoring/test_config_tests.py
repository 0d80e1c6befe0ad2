"""`rowgate test`."""

from pathlib import Path

import pytest

CONFIG = """
params: {rate: 2}
lookups: {products: {query: SELECT * FROM products, key: sku}}
source: {connection: "${SHOP}", query: SELECT * FROM orders, skip_if: id = 0}
validate: {rules: {id: integer, sku: "exists:products", mail: {warn: email}}}
map: {mapping: {id: $.id, price: {path: $.sku, lookup: products.price}, n: {expr: id * $rate}, at: {expr: utc()}}}
load: {connection: nowhere, table: t, key: [id]}
report: {to: "${OPS}"}
"""
GIVEN = """
orders:
  given: [{id: 0}, {id: 1, sku: A, mail: x}, {id: 2, sku: B}]
  lookups: {products: [{sku: A, price: 2.50}]}
"""


def test_the_examples_pass_their_tests(project):
    result = project.cli("test", Path(__file__).parents[2] / "include/config")
    lines = ["customers: 2 passed", "products: 2 passed", "shop: 2 passed", "signups: 1 passed"]
    assert (result.exit, result.stdout.splitlines()) == (0, lines)


@pytest.mark.parametrize(
    ("hope", "exit", "says"),
    [
        ("expect: [{id: 1, price: 2.5, n: 2}]\n  rejects: {3: sku}\n  warns: {2: mail}", 0, "1 passed"),
        ("expect: [{n: 3}]\n  params: {rate: 3}", 0, "1 passed"),
        ("expect: [{price: 3}]", 1, "row 2: price is 2.50, expected 3"),
        ("expect: [{id: '1'}]", 1, 'row 2: id is 1, expected "1"'),
        ("expect: [{id: true}]", 1, "expected true"),
        ("expect: [{prize: null}]", 1, 'Did you mean "price"?'),
        ("expect: []", 1, "row 2: not expected"),
        ("expect: [{id: 1}, {id: 2}]", 1, "row 3: rejected (sku: The sku is not in products.)"),
        ("rejects: {3: id}", 1, "expected for id"),
        ("rejects: {2: id, 3: sku}", 1, "row 2: not rejected"),
        ("rejects: {}", 1, "which was not expected"),
        ("warns: {}", 1, "row 2: warned"),
        ("", 2, "it checks nothing"),
        ("expects: []", 2, 'tests.yaml:5: unknown key "expects". Did you mean "expect"?'),
        ("expect: []\n  table: u", 2, "tests.yaml:6: say which `table`"),
        ("expect: []\n  params: {rat: 1}", 2, 'Did you mean "rate"?'),
        ("expect: []\nother: {given: [{sku: A}], expect: []}", 2, 'Give the rows of "products"'),
    ],
)
def test_a_hope_is_compared_with_what_happens(project, hope, exit, says):
    project.config(CONFIG)
    project.write("tests.yaml", f"{GIVEN}  {hope}")
    result = project.cli("test")
    assert (result.exit, says in result.stdout + result.stderr) == (exit, True), result
    assert {path.name for path in project.folder.iterdir()} == {"config.yaml", "tests.yaml"}


def test_the_cells_of_a_csv_source_are_text(project):
    project.config("""
        source: {file: in.csv}
        map: {mapping: {id: $.id, twice: {expr: id * 2}}}
        load: {database: out.db, table: t, key: [id]}
    """)
    assert project.cli("test").exit == 2
    project.write("tests.yaml", "a rule is missing: {given: [{id: 1}], rejects: {1: twice}}")
    assert project.cli("test").exit == 0
