"""What the engine may ask of a table's rules and mapping, apart from running them."""

from pathlib import Path

import pytest

from rowgate.config import Config
from rowgate.data import Batch, Chunk, Rows
from rowgate.engine.pipeline.pipeline import Pipeline


def steps_of(sections, source=""):
    text = f"source: {{file: in.json{source}}}\nload: {{database: out.db, table: t, mode: append}}\n{sections}"
    return Pipeline(Config.parse(Path("/p/config.yaml"), text)).tables[0].steps


def batch_of(*records):
    return Batch.start(Chunk(Rows.from_records(records)))


ORDERS = """
validate:
  rules:
    n: {path: $.number, rule: required|integer|min:5|unique}
    age: {rule: integer, check: age > other}
    shop: {mapping: {code: integer, floor: integer}}
map:
  mapping: {id: {expr: "'C' & n"}, shop: $.shop.code, age: {path: $.age, type: boolean, default: false}}
"""


def test_a_field_is_worked_out_whatever_else_the_row_breaks():
    batch = batch_of(
        {"number": "7", "age": "x", "shop": {"code": "1", "floor": "x"}},
        {"number": "1", "age": "1", "shop": {"code": "x"}},
        {"number": "x", "age": "9"},
        {},
    )
    assert steps_of(ORDERS).fields_of(batch, ["id", "shop", "age"]).to_python() == [
        {"id": "C7", "shop": 1, "age": None},
        {"id": "C1", "shop": None, "age": True},
        {"id": None, "shop": None, "age": None},
        {"id": None, "shop": None, "age": False},
    ]


def test_unique_is_claimed_only_by_validating_and_only_for_one_delivery():
    steps, batch = steps_of(ORDERS), batch_of({"number": "7"})
    assert steps.fields_of(batch, ["id"]).to_python() == [{"id": "C7"}]
    assert [steps.validate(batch).rejected for _ in range(2)] == [0, 1]
    steps.new_delivery()
    assert [steps.validate(batch).rejected for _ in range(2)] == [0, 1]
    steps.close()


def test_the_source_columns_behind_fields():
    lineage = steps_of(ORDERS, ", skip_if: gone").lineage
    assert lineage.source_columns(["id", "shop"]) == ["number", "shop"]
    assert lineage.source_columns(["id"], with_skip_if=True) == ["number", "gone"]
    lineage = steps_of("map: {mapping: {all: $, file: $._file}, others: pass}").lineage
    assert [lineage.source_columns([name]) for name in ("all", "file", "city")] == [None, [], ["city"]]


def test_fields_from_the_clock_or_chance_are_volatile():
    mapping = "{a: {expr: utc()}, b: {expr: $random()}, c: {mapping: {d: {expr: $now()}}}, e: {expr: now & time}}"
    assert steps_of(f"map: {{mapping: {mapping}}}").volatile == {"a", "b", "c"}


def test_a_fingerprint_follows_the_values_and_not_the_spelling():
    groups = [
        [
            "",
            "validate: {rules: {id: required|min:3}, others: pass}",
            "validate: {rules: {n: {path: $.id, message: no}}}\nmap: {mapping: {id: \"$['n']\"}}",
        ],
        ["validate: {rules: {id: integer}}", "validate: {rules: {id: unique|integer, b: date}}"],
        ["validate: {rules: {id: 'date_format:DDMMYYYY'}}"],
        ["validate: {rules: {id: 'date_format:MMDDYYYY'}}"],
        ["map: {mapping: {id: $.other}}"],
        ["map: {mapping: {id: {expr: \"a&' '\"}}}", "map: {mapping: {id: {expr: \"a & ' '\"}}}"],
        ["map: {mapping: {id: {expr: \"a & ''\"}}}"],
        ["validate: {rules: {a: numeric}}\nmap: {mapping: {id: {expr: \"a & ''\"}}}"],
        [
            "map: {mapping: {id: {path: $.id, transformer: trim}}}",
            "map: {mapping: {id: {path: $.id, transformer: t}}, transformers: {t: {type: trim}}}",
        ],
        ["map: {mapping: {id: {path: $.id, default: 0}}}"],
    ]
    prints = [{steps_of(one).fingerprint(["id"]) for one in group} for group in groups]
    assert [len(group) for group in prints] == [1] * len(groups)
    assert len(set.union(*prints)) == len(groups)


@pytest.mark.parametrize(
    ("sections", "is_same"),
    [
        ("validate: {rules: {id: required|email}, others: pass}", True),
        ("validate: {rules: {id: required}}", False),
        ("validate: {rules: {id: integer}, others: pass}", False),
        ("map: {mapping: {key: $.id}, others: pass}", False),
    ],
)
def test_the_fingerprint_of_all_fields(sections, is_same):
    assert (steps_of(sections).fingerprint(None) == steps_of("").fingerprint(None)) == is_same


def test_a_fingerprint_follows_the_key_of_a_hash(monkeypatch):
    steps = steps_of("map: {mapping: {id: {path: $.id, transformer: h}}, transformers: {h: {type: hash, key_env: K}}}")
    prints = []
    for key in "aab":
        monkeypatch.setenv("K", key)
        prints.append(steps.fingerprint(["id"]))
    assert prints[0] == prints[1] != prints[2]


def test_map_passes_the_other_fields_in_their_places(monkeypatch):
    monkeypatch.setenv("K", "k")
    steps = steps_of("""
map:
  others: pass
  transformers: {h: {type: hash, key_env: K}}
  mapping:
    double: {expr: qty * 2}
    token: {path: $.ssn, transformer: h}
    phone: {path: $.Phone, transformer: trim}
    key: $.id
""")
    (row,) = steps.map(batch_of({"id": 1, "ssn": "s", "qty": 2, "Phone": " 5 ", "tags": ["a"]})).rows.to_python()
    assert len(row.pop("token")) == 64
    assert list(row.items()) == [("key", 1), ("qty", 2), ("phone", "5"), ("tags", ["a"]), ("double", 4)]
