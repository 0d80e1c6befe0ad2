"""`check --connect` hides what a run would hide."""

import pytest


@pytest.mark.parametrize(
    "step",
    [
        'validate: {rules: {id: integer, ssn: "exists:people"}}',
        "map: {mapping: {id: $.id, name: {path: $.ssn, lookup: people.name}}}",
    ],
)
@pytest.mark.parametrize("source", ["{file: in.csv}", "{database: in.db, query: SELECT * FROM s}"])
def test_a_lookups_repeated_key_is_never_shown_under_a_mask(project, source, step):
    project.write("people.csv", "ssn,name\nSECRET,a\nSECRET,b\n")
    project.write("in.csv", "id,ssn\n1,SECRET\n")
    project.sql("CREATE TABLE s (id INTEGER, ssn TEXT)", "in.db")
    project.config(f"""
        lookups: {{people: {{file: people.csv, key: ssn}}}}
        source: {source}
        {step}
        load: {{database: out.db, table: t, key: [id]}}
        report: {{mask: [ssn]}}
    """)
    done = project.cli("check", "--connect")
    assert "SECRET" not in done.stdout + done.stderr
    assert (done.exit, done.stderr.count("more than once")) == (1, 1)
