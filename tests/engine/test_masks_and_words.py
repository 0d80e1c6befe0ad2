"""What people are shown of a row, and in which words."""

import json
from pathlib import Path

import pytest

LOAD = "load: {database: out.db, table: t, key: [id]}\n"


def shown(project, *args):
    """All that a dry run and a run put before people."""
    dry, run = project.cli("run", ".", "--dry-run", *args), project.run(*args)
    pages = [path.read_text() for path in project.folder.rglob("report.html")]
    return run, "\n".join([dry.stdout, dry.stderr, run.stdout, run.stderr, *pages])


def test_a_mask_that_matches_nothing_is_refused_and_shows_no_row(project):
    project.write("in.csv", "id,customer_email\n,SECRET\n2,SECRET\n")
    project.config(f"source: {{file: in.csv}}\n{LOAD}report: {{mask: [email]}}")
    run, text = shown(project)
    assert (run.exit, "SECRET" in text) == (2, False)
    assert 'there is no field "email"' in run.error
    assert "customer_email" in run.error
    assert not (project.folder / "out.db").exists() or not project.rows("SELECT 1 FROM sqlite_schema WHERE name = 't'")


@pytest.mark.parametrize(
    "late",
    [
        {"pin": "SECRET"},
        {"doc": [{"PIN": "SECRET"}]},
        {"doc": '{"a": {"pin": "SECRET"}}'},
        {"doc": {"a": '{"pin": "SECRET"}'}},
        {"doc": '{"pin": "SECRET", "cut sho'},
    ],
)
def test_a_mask_reaches_a_member_wherever_and_whenever_it_comes(project, monkeypatch, late):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    project.write("in.json", json.dumps([{"id": 1, "doc": "{not json"}, {"id": 2}, {"note": "plain", **late}]))
    project.config(f"source: {{file: in.json}}\n{LOAD}report: {{mask: [pin]}}")
    run, text = shown(project)
    assert (run.counts, "SECRET" in text, "plain" in text, "{not json" in text) == ((3, 2, 1), False, True, True)


def test_a_mask_follows_a_repeated_header(project):
    project.write("in.csv", "id,ssn,ssn\n1,SECRET,SECRET\n,SECRET,SECRET\n")
    project.config(f"source: {{file: in.csv}}\n{LOAD}report: {{mask: [ssn]}}")
    run, text = shown(project)
    assert (run.counts, "ssn_2" in text, "SECRET" in text) == ((2, 1, 1), True, False)


def test_a_mask_applies_to_a_databases_error(project):
    project.sql("CREATE TABLE s (id, ssn); INSERT INTO s VALUES (1, 'SECRET')", "in.db")
    source = "source: {database: in.db, query: \"SELECT id, json_extract('{}', ssn) AS ssn FROM s\"}\n"
    project.config(source + LOAD)
    assert "SECRET" in project.cli("run", ".", "--dry-run").stderr
    run, text = shown(project, "--set", "report.mask=ssn")
    assert (run.exit, "SECRET" in text) == (1, False)


def test_a_hash_before_the_rules_masks_its_column(project, monkeypatch):
    monkeypatch.setenv("KEY", "k")
    project.write("in.csv", "id,ssn\n1,SECRET\nx,SECRET\n")
    rules = "rules: {id: integer, ssn: {transformer: h}}, transformers: {h: {type: hash, key_env: KEY}}"
    project.config(f"source: {{file: in.csv}}\nvalidate: {{{rules}}}\n{LOAD}")
    assert "SECRET" not in shown(project)[1]
    assert project.rows("SELECT length(ssn) FROM t") == [(64,)]


def test_people_see_a_field_by_its_source_column(project):
    records = [
        {"id": 1, "last_name": "A"},
        {"id": 2, "links": [{}, {"mail": "x"}]},
        {"id": 3, "last_name": "B", "Cost": "x"},
    ]
    project.write("in.json", json.dumps(records))
    project.config("""
        source: {file: in.json}
        validate:
          rules:
            id: integer
            last: {path: $.last_name, rule: required}
            cost: {path: $.Cost}
            contacts: {path: $.links, type: array, mapping: {email: {path: $.mail, rule: email}}}
        map: {mapping: {id: $.id, price: {path: $.cost, type: number}}}
        load: {database: out.db, table: t, key: [id]}
    """)
    run = project.run()
    assert run.errors[2]["last"] == ["The last field is required."]
    page = Path(run.summary["report"]).read_text()
    for message in ("The last_name field is required.", "The links.1.mail format is", "The Cost must be a number."):
        assert message in page


@pytest.mark.parametrize(
    ("section", "missing"),
    [
        ("map: {mapping: {id: $.id, x: $.home.city}}", "home.city"),
        ("map: {mapping: {id: $.id, x: {text: $.home.place.zip}}}", "home.place.zip"),
        ("map: {mapping: {id: $.id, x: {expr: '$sum(lines.price)'}}}", "lines.price"),
        ("map: {mapping: {id: $.id, x: {path: $.lines, mapping: {p: $.price, q: $.qty}}}}", "lines.price"),
        ("validate: {rules: {id: integer, home: {mapping: {city: string}}}}", "home.city"),
        ("validate: {rules: {id: integer, home: {mapping: {city: sometimes}}}}", None),
        ("map: {mapping: {id: $.id, x: $.home.place.city, y: $.home.late, z: '$.none[0].a'}}", None),
    ],
)
def test_a_nested_name_that_no_record_has_gets_a_note(project, monkeypatch, section, missing):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    first = {"id": 1, "home": {"place": {"city": "Oslo"}}, "lines": [{"qty": 1}], "none": []}
    project.write("in.json", json.dumps([first, {"id": 2, "home": {"late": None}}]))
    project.config(f"source: {{file: in.json}}\n{section}\n{LOAD}")
    assert [note.split('"')[1] for note in project.run().summary["notes"]] == [missing] * bool(missing)


def test_no_key_that_verify_prints_can_steer_a_terminal(project):
    key = "a\x9b2J\u202eb"
    project.write("in.json", json.dumps([{"id": key}]))
    project.config(f"source: {{file: in.json}}\n{LOAD}")
    printed = project.cli("verify", ".", "--json").stdout
    assert printed.isascii()
    assert json.loads(printed)["tables"]["t"]["keys"]["missing"] == [{"id": key}]
