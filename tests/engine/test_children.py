"""`load.children`, on every database."""

import json
import os

import pytest

from tests.databases.pipelines import fields, on, on_servers

LINES = {"type": "array", "mapping": {"sku": "required|string", "n": "integer|min:1"}}
RULES = {"id": "required|integer", "note": "string", "lines": LINES}


def order(id, *lines, **more):
    """A line is written as `A1`."""
    return {"id": id, "lines": [{"sku": line[0], "n": int(line[1:])} for line in lines]} | more


@pytest.fixture
def load(site):
    def run(*records, rules=RULES, args=(), steps=None, **load):
        site.project.write("in.json", json.dumps(records))
        load = {"connection": "db", "table": "orders", "key": "id", "children": {"order_lines": "lines"}} | load
        validate = {"rules": rules, "max_rejected": "100%"}
        return site.run(*args, source={"file": "in.json"}, validate=validate, load=load, **steps or {})

    return run


def changes(run, table="order_lines"):
    assert run.exit == 0, run.stdout + run.stderr
    return tuple(run.summary["tables"][table][name] for name in ("inserted", "updated", "deleted"))


def stored(site):
    """Each order's lines. It fails on an orphan, or a gap in the positions."""
    orders = {id: [] for (id,) in site.rows("SELECT id FROM orders")}
    for id, position, sku, n in site.rows("SELECT orders_id, _position, sku, n FROM order_lines ORDER BY 1, 2"):
        orders[id].append(f"{sku}{n}")
        assert position == len(orders[id])
    return {id: " ".join(lines) for id, lines in orders.items()}


def own_tables(site, rule="CHECK (n < 100)", action=""):
    site.execute(
        "CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(9))",
        f"CREATE TABLE order_lines (orders_id INT, _position INT, sku VARCHAR(1), n INT, {rule},"
        f" PRIMARY KEY (orders_id, _position), FOREIGN KEY (orders_id) REFERENCES orders (id) {action})",
    )


def test_a_parent_that_comes_again_replaces_its_children(site, load):
    run = load(order(1, "A1", "B2"), order(2, "A1"), order(3, "A1", "B0"), order(4, "C1"), order(5, "D1"))
    assert (run.counts, changes(run), fields(run)) == ((5, 4, 1), (5, 0, 0), {3: ["lines.1.n"]})
    again = order(1, "B9"), order(2), {"id": 4}, order(5, "D1", "E2")
    assert changes(run := load(*again)) == (1, 1, 3)
    assert changes(run, "orders") == (0, 0, 0)
    assert changes(load(*again)) == (0, 0, 0)
    assert stored(site) == {1: "B9", 2: "", 4: "", 5: "D1 E2"}
    assert len(site.rows("SELECT * FROM orders")[0]) == 2


@pytest.mark.parametrize("key", ["integer", "string"])
def test_the_child_table_has_both_keys(site, load, key):
    changes(load(order("1", "A1"), rules=RULES | {"id": key}))
    for values in "'1', 1", "'2', 1":
        with pytest.raises(Exception, match=r"(?i)unique|duplicate|foreign key"):
            site.execute(
                "PRAGMA foreign_keys = ON" if site.kind == "sqlite" else "SELECT 1",
                f"INSERT INTO order_lines (orders_id, _position) VALUES ({values})",
            )


@pytest.mark.parametrize("size", ["1", "1000"])
def test_a_refused_child_rejects_its_parent(site, load, monkeypatch, size):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", size)
    own_tables(site)
    load(order(1, "A1", "B1", note="old"), order(2, "A1"))
    new = [order(1, "C100", note="new"), order(2, "A2"), order(3, "A1", "B100"), order(4, "A1"), order(4, "A100")]
    run = load(*new, order(5, "A100"), order(5, "B1"))
    assert {row: names[0][:7] for row, names in fields(run).items()} == {
        1: "lines.0",
        3: "lines.1",
        5: "lines.0",
        6: "lines.0",
    }
    assert (changes(run, "orders"), changes(run)) == ((2, 0, 0), (2, 1, 0))
    assert stored(site) == {1: "A1 B1", 2: "A2", 4: "A1", 5: "B1"}
    assert site.rows("SELECT note FROM orders WHERE id = 1") == [("old",)]


@on_servers
def test_a_child_or_a_parent_that_does_not_fit(site, load):
    own_tables(site)
    long = {"id": 1, "lines": [{"sku": "A"}, {"sku": "too long"}]}
    assert fields(load(long, order(2, "A1", note="far too long"), order(3, "A1"))) == {1: ["lines.1.sku"], 2: ["note"]}
    assert stored(site) == {3: "A1"}


@on_servers
def test_a_parent_of_your_own_may_have_another_type_of_key(site, load):
    site.execute("CREATE TABLE orders (id INT PRIMARY KEY)")
    options = {"rules": {"id": "string", "lines": LINES}, "mode": "replace"}
    run = load(order("1", "A1"), order("2", "B1"), **options)
    assert any("foreign key" in note for note in run.summary["notes"])
    assert changes(load(order("1", "A1"), **options)) == (0, 0, 1)


def test_children_may_swap_their_unique_values(site, load):
    own_tables(site, "UNIQUE (orders_id, sku)")
    load(order(1, "A1", "B1"), order(2, "A1", "B1"), order(3, "A1", "B1"))
    assert load(order(1, "B1", "A1"), order(2, "B1"), order(3, "B1", "B1")).counts == (3, 2, 1)
    assert stored(site) == {1: "B1 A1", 2: "B1", 3: "A1 B1"}


@pytest.mark.parametrize("action", [None, "ON DELETE CASCADE"])
@pytest.mark.parametrize("mode", [{"mode": "replace"}, {"deletes": "follow"}], ids=str)
def test_a_deleted_parent_takes_its_children(site, load, mode, action):
    if action:
        own_tables(site, action=action)
    load(order(1, "A1"), order(2, "A1", "B1"), order(3, "C1"), **mode)
    run = load(order(1, "A1"), order(3, "C0"), **mode)
    assert (changes(run, "orders"), changes(run)) == ((0, 0, 1), (0, 0, 2))
    assert stored(site) == {1: "A1", 3: "C1"}
    assert changes(load(**mode, allow_empty=True)) == (0, 0, 2)
    assert stored(site) == {}


def test_a_marked_parent_keeps_its_children(site, load):
    load(order(1, "A1"), order(2, "B1"), deletes="mark")
    assert changes(load(order(1, "A1"), deletes="mark"), "orders") == (0, 0, 1)
    assert stored(site) == {1: "A1", 2: "B1"}


def test_an_older_version_leaves_the_children_alone(site, load):
    options = {"rules": RULES | {"v": "integer"}, "version": "v"}
    load(order(1, "A1", v=5), order(1, "B1", v=4), order(2, "A1", v=1), **options)
    load(order(1, "C1", v=4), order(2, "C1", v=1), *(order(3, f"A{v}", v=v % 30) for v in range(1, 40)), **options)
    assert stored(site) == {1: "A1", 2: "C1", 3: "A29"}


def test_an_append_adds_parents_with_their_children(site, load):
    own_tables(site)
    run = load(order(1, "A1"), order(2, "A100"), order(1, "B1"), mode="append")
    assert (run.counts, changes(run, "orders")) == ((3, 1, 2), (1, 0, 0))
    assert stored(site) == {1: "A1"}


def test_types_come_from_the_nested_rules_and_mapping(site, load):
    lines = {"code": "$.sku", "twice": {"expr": "n * 2", "type": "decimal(5,1)"}, "n": "$.n"}
    mapping = {"no": "$.id", "items": {"path": "$.lines", "mapping": lines}, "tags": "$.tags"}
    rules = RULES | {"tags": {"type": "array", "mapping": {"value": {"path": "$", "rule": "string"}}}}
    children = {"items": {"from": "items", "link": {"order_no": "no"}}, "tags": "tags"}
    options = {"rules": rules, "steps": {"map": {"mapping": mapping}}, "key": "no", "children": children}
    assert changes(load(order(7, "A2", tags=["x", "y"]), **options), "tags") == (2, 0, 0)
    assert site.rows("SELECT * FROM items") == [(7, 1, "A", 4, 2)]
    assert site.rows("SELECT * FROM tags ORDER BY 2") == [(7, 1, "x"), (7, 2, "y")]


@on("sqlite")
def test_elements_that_no_rule_describes(site, load, monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    lists = [["a", 2], [{"x": 1, "orders_id": 2}], {"y": [1]}, '[{"x": 4}]', "no list", [{"orders_id": 1}], None]
    options = {"rules": {}, "steps": {"map": {"mapping": {"id": "$.id", "lines": "$.lines"}}}}
    run = load(*({"id": id, "lines": lines} for id, lines in enumerate(lists, 1)), **options)
    assert (changes(run), fields(run)) == ((5, 0, 0), {5: ["lines"], 6: ["lines.0.orders_id"]})
    assert changes(load({"id": "2", "lines": [{"y": 5}]}, **options)) == (0, 1, 0)
    assert site.rows("SELECT orders_id, value, x, y FROM order_lines ORDER BY orders_id, _position") == [
        (1, "a", None, None),
        (1, 2, None, None),
        (2, None, None, 5),
        (3, None, None, "[1]"),
        (4, None, 4, None),
    ]


@on_servers
def test_a_server_needs_the_types_and_gets_no_half_of_the_tables(site, load):
    assert 'cannot tell the type of "sku"' in load(order(1, "A1"), rules=RULES | {"lines": "array"}).error
    assert not site.has_table("orders")
    own_tables(site)
    assert changes(load(order(1, "A1"), rules=RULES | {"lines": "array"})) == (1, 0, 0)


@on("sqlite")
def test_one_xml_element_is_a_list_of_one(site):
    site.project.write("in.xml", "<r><o><id>1</id><tag k='v'>a</tag></o><o><id>2</id><tag>b</tag><tag>c</tag></o></r>")
    load = {"connection": "db", "table": "t", "key": "id", "children": {"tags": "tag"}}
    assert changes(site.run(source={"file": "in.xml", "root": "$.r.o"}, load=load), "tags") == (3, 0, 0)
    assert site.rows("SELECT t_id, value FROM tags ORDER BY 2") == [("1", "a"), ("2", "b"), ("2", "c")]


@pytest.mark.parametrize("loss", ["DELETE FROM order_lines", "DROP TABLE order_lines", None])
def test_a_child_table_that_is_lost_or_new_is_filled_from_the_beginning(site, loss):
    for number, records in enumerate([[order(1, "A1"), order(2, "A1")], [order(1, "B1")]]):
        os.utime(site.project.write(f"inbox/{number}.json", json.dumps(records)), (1e9 + number,) * 2)
    load = {"connection": "db", "table": "orders", "key": "id"}
    config = {"source": {"file": "inbox/*.json"}, "validate": {"rules": RULES}}
    children = {"children": {"order_lines": "lines"}}
    site.run(**config, load=load | (children if loss else {}))
    if loss:
        site.execute(loss)
    assert changes(site.run(**config, load=load | children)) == (2, 0, 0)
    assert changes(site.run("--full", **config, load=load | children)) == (0, 0, 0)
    assert stored(site) == {1: "B1", 2: "A1"}


@on("sqlite")
def test_emptying_the_parent_leaves_no_orphans(site, load):
    load(order(1, "A1"))
    site.execute("DROP TABLE orders")
    load(order(2, "B1"))
    assert stored(site) == {2: "B1"}


@pytest.mark.parametrize(
    ("load", "problem"),
    [
        ({"key": None, "mode": "append"}, "Give a `table` and a `key`"),
        ({"children": {"T": "lines"}}, "a table of its own"),
        ({"children": {"c": "line"}}, 'Did you mean "lines"?'),
        ({"children": {"c": {"from": "lines", "link": {"id": "order_id"}}}}, "is not in the key"),
        ({"children": {"c": {"from": "lines", "link": {"_position": "id"}}}}, "one column of its own"),
        ({"children": {"c": {"form": "lines"}}}, 'Did you mean "from"?'),
        ({"keep": "lines"}, "Take it out of `keep`"),
    ],
)
def test_mistakes_in_the_config(project, load, problem):
    load = {"database": "out.db", "table": "t", "key": "id", "children": {"c": "lines"}} | load
    project.config(json.dumps({"source": {"file": "in.json"}, "validate": {"rules": RULES}, "load": load}))
    result = project.cli("check", ".")
    assert result.exit
    assert problem in " ".join((result.stdout + result.stderr).split())
