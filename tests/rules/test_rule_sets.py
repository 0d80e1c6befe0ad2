"""Whole rule sets: names, types, nesting, references between fields, checks and wording."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import polars as pl
import pytest

from rowgate.data import Column, Kind, Reading, Rows, types

PEOPLE = """
    address:
      mapping:
        zip: {path: $.post_code, rule: required|integer}
    contacts:
      type: array
      mapping:
        kind: in:mail,phone
        e_mail: {path: $.to, rule: "required_if:kind,mail|email"}
"""


def test_fields_are_renamed_and_only_those_named_pass_on(validate):
    rules = {"id": {"path": "$.ID", "rule": "required"}, "first name": None}
    assert validate(rules, [{"ID": 1, "first name": "Ada", "x": 2}]).rows == [{"id": 1, "first name": "Ada"}]


def test_others_pass_after_the_ruled_fields(validate):
    rules = {"id": {"path": "$.ID"}, "zip": {"path": "$.home.zip"}}
    (row,) = validate(rules, [{"x": 2, "id": "clash", "ID": 1, "home": {"zip": 7}}], others="pass").rows
    assert list(row.items()) == [("id", 1), ("zip", 7), ("x", 2)]


def test_a_row_reports_every_failure_in_the_order_written(validate):
    errors = validate({"b": "integer|min:1", "a": "email|min:5"}, [{"a": "x", "b": "x"}]).errors
    assert list(errors[0].items()) == [
        ("b", ["The b must be an integer.", "The b must be at least 1."]),
        ("a", ["The a format is invalid.", "The a must be at least 5 characters."]),
    ]


def test_values_take_their_rules_types_only_in_a_pipeline(validate):
    rules = {"i": "integer", "n": "numeric", "b": "boolean", "d": "date", "f": "date_format:DD/MM/YYYY", "s": "string"}
    records = [
        {"i": "7", "n": "1.50", "b": "FALSE", "d": "1 Jul 2026", "f": "03/04/2026", "s": "7"},
        dict.fromkeys(rules, ""),
        {},
    ]
    assert validate(rules, records).rows == [
        {"i": 7, "n": Decimal("1.50"), "b": False, "d": "2026-07-01", "f": "2026-04-03", "s": "7"},
        {"i": None, "n": None, "b": None, "d": None, "f": None, "s": ""},
        {},
    ]
    assert validate(rules, records, convert=False).rows == records


@pytest.mark.parametrize(
    ("rule", "source", "declared"),
    [
        ("integer", types.TEXT, types.INTEGER),
        ("integer", types.UNSIGNED, types.UNSIGNED),
        ("integer", types.decimal(30, 0), types.decimal(30, 0)),
        ("integer", types.decimal(12, 2), types.INTEGER),
        ("numeric", types.UNKNOWN, types.NUMBER),
        ("numeric", types.decimal(12, 2), types.decimal(12, 2)),
        ("boolean", types.INTEGER, types.BOOLEAN),
        ("date", types.DATETIME, types.DATETIME),
        ("date", types.UNKNOWN, types.TEXT),
        ("required", types.BYTES, types.BYTES),
    ],
)
@pytest.mark.parametrize("values", [[], [None], [1, "x"]])
def test_the_declared_type_never_depends_on_the_values(validator, rule, source, declared, values):
    table, _ = validator({"v": rule})(Rows({"v": Column.from_python(values, source)}, len(values)), Reading())
    assert table.columns["v"].type == declared


def test_numbers_in_cells_are_read_as_meant_or_refused_by_name(validate):
    records = [{"n": "1.234,50", "i": "1.000.000"}, {"n": "1,234", "i": "1.000"}]
    rows, errors = validate({"n": "numeric|min:5", "i": "integer"}, records, Reading(numbers="semicolon"))
    assert rows == [{"n": Decimal("1234.50"), "i": 1_000_000}]
    assert [["decimal:" in message for message in messages] for messages in errors[1].values()] == [[True], [True]]


def test_in_a_workbook_date_cells_pass_date_format_beside_typed_text(validate):
    records = [{"d": "03/04/2026"}, {"d": "2026-04-03"}, {"d": "3 Apr 2026"}]
    assert validate({"d": "date_format:DD/MM/YYYY"}, records, Reading(workbook=True)).rows == [records[1]] * 2


def test_nested_values_are_renamed_converted_and_whitelisted(validate):
    contacts = [{"kind": "mail", "to": "a@example.com", "x": 1}, {"kind": "phone"}]
    assert validate(PEOPLE, [{"address": {"post_code": "12", "x": 1}, "contacts": contacts}]).rows == [
        {"address": {"zip": 12}, "contacts": [{"kind": "mail", "e_mail": "a@example.com"}, {"kind": "phone"}]}
    ]


@pytest.mark.parametrize("batch", [1, 10])
def test_nested_failures_are_keyed_by_their_place(validate, batch):
    home = {"post_code": 1}
    records = [
        {"address": home, "contacts": []},
        {"contacts": [{"kind": "phone"}, {"kind": "mail"}]},
        {"address": "Main Street", "contacts": {"kind": "mail"}},
        {"address": home, "contacts": ["a@example.com", {"to": "no"}]},
    ]
    assert validate(PEOPLE, records, batch=batch).errors == {
        1: {
            "address.zip": ["The address.zip field is required."],
            "contacts.1.e_mail": ["The contacts.1.e mail field is required when kind is mail."],
        },
        2: {"address": ["The address must be an object."], "contacts": ["The contacts must be a list."]},
        3: {
            "contacts.0": ["The contacts.0 must be an object."],
            "contacts.1.e_mail": ["The contacts.1.e mail format is invalid."],
        },
    }


def test_lists_nest_in_lists_and_may_hold_plain_values(validate):
    rules = "orders: {type: array, mapping: {skus: {type: array, mapping: {sku: {path: $, rule: integer|unique}}}}}"
    records = [{"orders": [{"skus": ["1"]}, {"skus": [2, 3]}]}, {"orders": [{}, {"skus": [4, 5, 1]}]}]
    rows, errors = validate(rules, records)
    assert rows == [{"orders": [{"skus": [{"sku": 1}]}, {"skus": [{"sku": 2}, {"sku": 3}]}]}]
    assert list(errors[1]) == ["orders.1.skus.2.sku"]


def test_an_object_that_is_only_sometimes_there_needs_its_fields_only_then(validate):
    rules = "home: {rule: sometimes, mapping: {zip: required}}"
    rows, errors = validate(rules, [{}, {"home": None}, {"home": {}}])
    assert (rows, list(errors)) == ([{}, {"home": None}], [2])


def test_flat_columns_gather_into_an_object(validator, validate):
    rules = "home: {path: $, mapping: {zip: {path: $.post_code, rule: integer}}}"
    assert validate(rules, [{"post_code": "7", "x": 1}], others="pass").rows == [{"home": {"zip": 7}, "x": 1}]
    assert [use.name for use in validator(rules).uses] == ["post_code"]


def test_in_xml_one_element_is_a_list_of_one(validate):
    rules = "tags: {type: array, mapping: {name: required}}"
    records = [{"tags": {"name": "a"}}, {"tags": [{"name": "b"}]}, {"tags": None}]
    assert validate(rules, records, Reading(xml=True)).rows == [{"tags": [{"name": "a"}]}, *records[1:]]


def test_a_rule_names_another_field_by_its_output_name_and_sees_it_converted(validate):
    rules = """
        end: {rule: "after:start|required_if:active,true"}
        start: {path: $.from, rule: date_format:DD/MM/YYYY}
        active: boolean
    """
    records = [{"from": "03/04/2026", "end": end, "active": "1"} for end in ("2026-04-04", "2026-04-02", None)]
    assert list(validate(rules, records).errors) == [1, 2]


@pytest.mark.parametrize("other", ["country", "home.country", "items.*.origin", "origin"])
def test_a_nested_rule_reaches_the_fields_around_it(validate, other):
    rules = f"""
        country: {{path: $.land}}
        home: {{mapping: {{country: {{path: $.land}}}}}}
        items: {{type: array, mapping: {{tax: "required_if:{other},US"}}}}
    """
    records = [
        {"land": c, "home": {"land": c}, "items": [{"origin": c, "tax": 1}, {"origin": c}]} for c in ("GB", "US")
    ]
    assert {row: list(keys) for row, keys in validate(rules, records).errors.items()} == {1: ["items.1.tax"]}


def test_a_time_with_no_offset_is_in_the_pipelines_zone(validate):
    records = [{"at": "2026-07-01T09:30:00"}, {"at": "2026-07-01T08:30:00"}]
    assert list(validate({"at": "after:2026-07-01T00:00:00Z"}, records, zone="Asia/Tokyo").errors) == [1]


@pytest.mark.parametrize("convert", [True, False])
def test_a_check_sees_the_renamed_and_converted_record(validate, convert):
    rules = """
        total: {rule: numeric, check: total = count * 2 + fee}
        count: {path: $.qty, rule: integer}
    """
    records = [{"total": total, "qty": "3", "fee": 1} for total in ("7", "8", "", "x")]
    assert validate(rules, records, convert=convert).errors == {
        1: {"total": ["The total is invalid."]},
        3: {"total": ["The total must be a number."]},
    }


def test_a_check_may_read_the_whole_record(validate):
    rules = {"n": {"path": "$.qty", "rule": "integer", "check": "$lookup($, 'n') > $lookup($, 'floor')"}}
    assert list(validate(rules, [{"qty": "3", "floor": 2}, {"qty": "3", "floor": 4}]).errors) == [1]


def test_a_check_that_breaks_rejects_the_row_without_quoting_it(validate):
    (message,) = validate({"v": {"check": "$number(v) > 1"}}, [{"v": "private"}]).errors[0]["v"]
    assert "could not be checked" in message
    assert "private" not in message


def test_your_own_wording(validate):
    rules = """
        a: {rule: integer|min:18, message: Adults only.}
        b: {rule: email|min:5, message: {min: ":attribute: :min or more"}}
    """
    assert validate(rules, [{"a": "x", "b": "x"}]).errors == {
        0: {"a": ["Adults only."], "b": ["The b format is invalid.", "b: 5 or more"]}
    }


@pytest.mark.parametrize("batch", [1, 3, 100])
def test_the_first_to_hold_a_value_claims_it_even_if_its_row_fails(validate, batch):
    keys = ["1.0", "2", "1", "", "", "2.00", "3"]
    records = [{"k": key, "ok": position or None} for position, key in enumerate(keys)]
    errors = validate({"k": "numeric|unique", "ok": "required"}, records, batch=batch).errors
    assert {row: list(fields) for row, fields in errors.items()} == {0: ["ok"], 2: ["k"], 5: ["k"]}


def test_unique_is_exact_and_may_move_between_threads(validator):
    checker = validator({"k": "unique"})

    def repeats(*values):
        with ThreadPoolExecutor(1) as thread:
            _, failures = thread.submit(checker, Rows.from_records([{"k": v} for v in values]), Reading()).result()
        return failures.frame()["index"].to_list() if failures else []

    assert repeats("a\0b", 'q"\\', "1", 2**64) == []
    assert repeats("a\0c", "a", "01", "1.0", 2**64 + 1, 'q"\\', "a\0b") == [5, 6]
    checker.close()


def test_doubles_from_a_database_compare_by_their_shortest_digits(validator):
    rows = Rows({"v": Column(pl.Series([0.1, 0.30000000000000004, 1e21, None]), type=types.FLOAT)}, 4)
    table, failures = validator({"v": "between:0.1,0.3", "w": {"path": "$.v", "rule": "integer"}})(rows, Reading())
    assert failures.frame().select("index", "rule").rows() == [
        (1, "between"),
        (2, "between"),
        (0, "integer"),
        (1, "integer"),
    ]
    assert table.columns["w"].text_of(Kind.NUMBER)[2] == str(10**21)


def test_a_batch_is_freed_without_waiting_for_the_collector(validator):
    checker, rows = validator(PEOPLE), Rows.from_records([{"address": {}, "contacts": [{"kind": "mail"}]}])
    alive = weakref.ref(rows)
    gc.disable()
    try:
        checker(rows, Reading())
        del rows
        assert alive() is None
    finally:
        gc.enable()
