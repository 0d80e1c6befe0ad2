import json
from dataclasses import astuple

import pytest

from tests.conftest import Project, Result
from tests.pipes.shell import lines, ndjson

GOOD, BAD = {"code": "A7", "qty": "12", "note": "x"}, {"code": "B 2", "qty": 0}
PASSED = {"bin": "A7", "qty": "12"}
REFUSED = {
    "item": BAD,
    "errors": {"bin": ["The bin field must be alphanumeric."], "qty": ["The qty must be at least 1."]},
}


@pytest.fixture(autouse=True)
def config(project: Project) -> None:
    project.config("""
        config:
          stock:
            count:
              bin: {path: $.code, rule: required|alpha_num}
              qty: integer|min:1
    """)


def validate(project: Project, stdin: str, *flags: str) -> Result:
    return project.cli("validate", "--config", "stock", "--rules", "count", *flags, stdin=stdin)


@pytest.mark.parametrize(
    ("flags", "exit", "stdout", "stderr"),
    [
        ("", 40, [PASSED], [REFUSED]),
        ("--ignore", 0, [PASSED], [REFUSED]),
        ("--onlyValid", 40, [PASSED], None),
        ("--onlyInvalid", 40, None, [REFUSED]),
        ("--onlyInvalid --ignore", 0, [REFUSED], None),
        ("--silent", 40, None, None),
        ("--only-valid true --ignore=true --stream false", 0, [PASSED], None),
        ("--ignore --ignore false --onlyValid=FALSE", 40, [PASSED], [REFUSED]),
    ],
)
def test_flags_choose_what_is_printed_where(project, flags, exit, stdout, stderr):
    done = validate(project, json.dumps([GOOD, BAD]), *flags.split())
    assert (done.exit, json.loads(done.stdout or "null"), json.loads(done.stderr or "null")) == (exit, stdout, stderr)


@pytest.mark.parametrize("batch_rows", ["1", "100"])
@pytest.mark.parametrize(
    ("stdin", "flags", "stdout"),
    [
        (json.dumps([GOOD, GOOD]), [], "[\nR,\nR\n]\n"),
        (json.dumps([GOOD]), [], "[\nR\n]\n"),
        (json.dumps(GOOD, indent=2), [], "R\n"),
        (ndjson(GOOD, GOOD), [], "[\nR,\nR\n]\n"),
        (json.dumps([GOOD, GOOD]), ["--stream"], "R\nR\n"),
        ("[]", [], "[]\n"),
        ("", [], "[]\n"),
        ("", ["--stream"], ""),
    ],
)
def test_output_takes_the_shape_of_the_input(project, monkeypatch, batch_rows, stdin, flags, stdout):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    assert astuple(validate(project, stdin, *flags)) == (0, stdout.replace("R", ndjson(PASSED).strip()), "")


def test_one_bad_object_is_one_object_on_stderr(project):
    done = validate(project, json.dumps(BAD))
    assert (done.exit, done.stdout, json.loads(done.stderr)) == (40, "", REFUSED)


def test_a_record_that_is_no_object_is_rejected(project):
    done = validate(project, json.dumps([7, GOOD]), "--stream")
    assert (done.exit, lines(done.stdout), lines(done.stderr)[0]["item"]) == (40, [PASSED], {"_raw": "7"})


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_malformed_input_makes_the_next_command_fail_too(project, flags):
    done = validate(project, ndjson(GOOD, GOOD) + '{"code"', "--ignore", *flags)
    assert done.exit == 1
    assert "stdin:3: the JSON is cut off" in done.stderr
    assert project.cli("table", stdin=done.stdout).exit == 1


def test_a_config_error_gives_its_line_and_fails_the_next_command(project):
    project.write("other.yaml", "stock:\n  count:\n    qty: integer|mn:1\n")
    done = validate(project, "[]", "--config-file", "other.yaml")
    assert (done.exit, done.stdout) == (2, "[\n")
    assert done.stderr.startswith('other.yaml:3: qty: unknown rule "mn".')


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config stok", 'config.yaml:1: --config: there is no section "stok". Did you mean "stock"?'),
        ("--config stock --rules cont", 'config.yaml:2: --rules: there is no section "cont". Did you mean "count"?'),
        ("--config stock.count.qty", 'config.yaml:5: --config: "qty" must hold keys'),
        ("--config stock", 'config.yaml:4: unknown key "bin"'),
        ("--configFile none.yaml", "none.yaml: cannot read it"),
        ("--onlyValid --onlyInvalid", "leave nothing to print"),
        ("--ignore=maybe", "takes true or false"),
    ],
)
def test_mistakes_are_named(project, arguments, message):
    done = project.cli("validate", *arguments.split(), stdin="[]")
    assert done.exit == 2
    assert message in done.stderr


def test_a_pipelines_own_config_serves_both_commands(project):
    project.config("""
        timezone: Asia/Tokyo
        source: {file: in.json}
        validate: {rules: {qty: integer}, others: pass}
        map: {mapping: {bin: $.code, offset: {expr: "$substring(now(), 19)"}}}
        load: {database: out.db, table: t, mode: append}
    """)
    checked = project.cli("validate", "--config", "validate", "--rules", "rules", stdin=json.dumps([GOOD]))
    assert json.loads(checked.stdout) == [GOOD | {"qty": 12}]
    assert json.loads(project.cli("map", "--config", "map", stdin=checked.stdout).stdout) == [
        {"bin": "A7", "offset": "+09:00"}
    ]
