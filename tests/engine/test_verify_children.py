"""`rowgate verify` on child tables."""

import json

import pytest

from tests.databases.pipelines import on
from tests.engine.related import Copy
from tests.engine.test_children import RULES, load, order

__all__ = ["load"]


def differences(site):
    return {place: [tuple(key.values()) for key in keys] for place, keys in Copy(site, None).verify().items()}


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_children_are_listed_by_their_link_and_position(site, load, mode, monkeypatch):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "2")
    load(order(1, "A1", "B2", "C3"), order(2, "A1"), order(3), order(4, "A0"), mode=mode)
    assert differences(site) == {}
    site.execute(
        "DELETE FROM order_lines WHERE _position > 1",
        "UPDATE order_lines SET n = 7 WHERE orders_id = 2",
        "INSERT INTO order_lines VALUES (3, 1, 'X', 1)",
    )
    assert differences(site) == {
        ("order_lines", "missing"): [(1, 2), (1, 3)],
        ("order_lines", "different"): [(2, 1)],
        ("order_lines", "extra"): [(3, 1)],
    }
    said = site.project.cli("verify", ".", "--limit", "1").stdout
    assert "order_lines: 4 source rows, 4 out of step" in said and "orders_id: 2, _position: 1" in said
    site.execute("DROP TABLE order_lines")
    assert differences(site) == {("order_lines", "missing"): [(1, 1), (1, 2), (1, 3), (2, 1)]}


def test_children_that_stay_with_a_rejected_or_marked_parent_are_in_step(site, load):
    load(order(1, "A1"), order(2, "B1"), order(3, "C1"), deletes="mark")
    load(order(1, "A0", "B1"), order(3, "C2"), deletes="mark")
    assert differences(site) == {}


@on("sqlite")
@pytest.mark.parametrize("version", [None, "v"])
def test_of_a_parent_that_comes_twice_only_the_winners_children_count(site, load, version):
    load(order(1, "A1", "B1", v=2), order(1, "C1", v=1), rules=RULES | {"v": "integer"}, version=version)
    assert (len(site.rows("SELECT * FROM order_lines")), differences(site)) == (2 if version else 1, {})


@on("sqlite")
def test_members_that_no_mapping_names_are_compared_and_a_masked_link_is_hidden(site, load):
    first = {"id": "secret", "lines": [{"a": 1}, "plain"]}
    load(first, rules={"id": "string", "lines": "array"}, steps={"report": {"mask": "id"}})
    assert differences(site) == {}
    site.project.write("in.json", json.dumps([first | {"lines": [{"a": 1, "new": 2}, "plain"]}]))
    found = differences(site)
    assert ([position for _, position in found["order_lines", "different"]], "secret" in str(found)) == ([1], False)
