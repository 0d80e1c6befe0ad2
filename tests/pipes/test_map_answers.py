"""Expressions that JSONata has an answer to."""

import json

import pytest


@pytest.mark.parametrize(("format", "given"), [("json", '[{"foo": 1}]'), ("csv", "foo\n1\n")])
@pytest.mark.parametrize(
    "expr", ["baz ?? 42", "baz ?: 42", "$exists(baz) ? baz * qux : 42", "(baz.n ?? 40) + 2", "baz = null ? 42 : baz"]
)
def test_an_expression_may_provide_for_a_field_that_no_record_has(project, expr, format, given):
    project.config(f"mapping: {{x: {{expr: '{expr}'}}}}")
    done = project.cli("map", "--format", format, stdin=given)
    assert (done.exit, json.loads(done.stdout)) == (0, [{"x": 42}])


@pytest.mark.parametrize(
    "fields", ["x: {expr: 'baz ?? qux'}", "x: {expr: 'baz & 1'}", "x: {expr: 'baz ?? 1'}, y: $.fo"]
)
def test_a_likely_typo_is_still_refused(project, fields):
    project.config(f"mapping: {{{fields}}}")
    assert "no path matches anything" in project.cli("map", stdin='[{"foo": 1}]').stderr


@pytest.mark.parametrize(
    ("number", "picture", "text"),
    [
        (0.123, "#.e9", "0.1e0"),
        (0.0456, "#.00e0", "0.46e-1"),
        (0.456, ".00e0", ".46e0"),
        (-0.0456, "00.0e00", "-45.6e-03"),
        (0.5, "00e0", "50e-2"),
        (4321, "0.0#e0 m", "4.32e3 m"),
        (-4321, "0.0e0;(0.0e0)", "(4.3e3)"),
        (99.96, "0.0e0", "1.0e2"),
        (0, "0.0e0", "0.0e0"),
        (4321.5, "#,##0.00", "4,321.50"),
    ],
)
def test_format_number_scales_by_the_pictures_digits(project, number, picture, text):
    project.config("mapping: {x: {expr: '$formatNumber(n, picture)'}}")
    done = project.cli("map", stdin=json.dumps({"n": number, "picture": picture}))
    assert f'"{text}"' in done.stdout
