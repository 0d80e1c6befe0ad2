"""A name that no step provides is an error before any write, and a mask follows a field back to its source."""

from pathlib import Path

import pytest

from rowgate.config import Config
from rowgate.engine.pipeline.pipeline import Pipeline

RULES = "validate: {rules: {id: required, mail: {path: $.address, rule: email}}}\n"
TABLE = "load: {database: out.db, table: t, key: [id]}\n"


@pytest.mark.parametrize(
    ("config", "exit", "says"),
    [
        (
            RULES + "map: {mapping: {id: $.id, m: $.mial}}\n" + TABLE,
            2,
            "config.yaml:3: map: the validate step gives no",
        ),
        (RULES + "map: {mapping: {id: $.id, m: {expr: $uppercase(city)}}}\n" + TABLE, 2, "unless `others: pass`"),
        (RULES.replace("}}}", "}}, others: pass}") + "map: {mapping: {id: $.address}}\n" + TABLE, 2, '"address"'),
        ("map: {mapping: {key: $.id}}\n" + TABLE, 2, 'the map step gives no field "id"'),
        (RULES + "load: {database: out.db, query: 'INSERT INTO t VALUES (:mial)'}", 2, 'Did you mean "mail"?'),
        (RULES + TABLE.replace("]}", "], keep: [mial]}"), 2, 'Did you mean "mail"?'),
        (RULES + TABLE + "report: {mask: [adress]}", 2, 'Did you mean "address"?'),
        (TABLE.replace("[id]", "[ident]"), 1, '"ident"'),
    ],
)
def test_a_name_that_nothing_provides(project, config, exit, says):
    project.write("in.csv", "id,address,city\n1,a@example.com,Oslo\n")
    project.config("source: {file: in.csv}\n" + config)
    run = project.run()
    assert (run.exit, says in run.error) == (exit, True), run.error
    assert not (project.folder / "out.db").exists()


def test_a_key_that_no_json_record_has_fails_once(project):
    project.write("in.json", '[{"ID": 1}]')
    project.config("source: {file: in.json}\n" + TABLE)
    assert 'no record has the field "id". Did you mean "ID"?' in project.run().error


def test_others_pass_on_and_the_file_name_is_there_when_asked_for(project):
    project.write("drop/in.csv", "id,address,city\n1,a@example.com,Oslo\nTotal,,\n")
    project.config("""
        source: {file: drop/in.csv, skip_if: "id = 'Total'"}
        validate: {rules: {id: integer, mail: {path: $.address}, origin: {path: $._file}}, others: pass}
        load: {database: out.db, table: t, key: [id]}
    """)
    assert project.run().summary["skipped"] == 1
    assert project.rows("SELECT * FROM t") == [(1, "a@example.com", "in.csv", "Oslo")]


@pytest.mark.parametrize(
    ("mask", "masked"),
    [
        ("[]", {"tax_id"}),
        ("[label]", {"tax_id", "given", "family"}),
        ("[First]", {"tax_id", "given"}),
        ("[family]", {"tax_id", "family"}),
        ("[zip]", {"tax_id", "home"}),
        ("[postcode]", {"tax_id", "home"}),
        ("[place.zip]", {"tax_id", "home"}),
    ],
)
def test_a_mask_hides_every_column_behind_a_field(mask, masked):
    text = f"""
        source: {{file: in.json}}
        validate:
          rules:
            id: required
            first: {{path: $.given}}
            last: {{path: $.family}}
            tax: {{path: $.tax_id}}
            place: {{path: $.home, mapping: {{zip: {{path: $.postcode}}}}}}
        map:
          transformers: {{blind: {{type: hash, key_env: KEY}}}}
          mapping: {{id: $.id, label: {{expr: "first & last"}}, token: {{path: $.tax, transformer: blind}}}}
        load: {{database: out.db, table: t, key: [id]}}
        report: {{mask: {mask}}}
    """
    exposure = Pipeline(Config.parse(Path("/p/config.yaml"), text)).tables[0].lineage.exposure()
    assert set(exposure.shown) == {"id", "given", "family", "tax_id", "home"}
    assert set(exposure.masked) & set(exposure.shown) == masked
    assert exposure.origins["load"]["label"] == ("given", "family")


def test_a_field_that_no_json_record_has_is_named_in_the_report(project):
    project.write("in.json", '[{"id": 1, "email": "a@example.com"}]')
    project.config("source: {file: in.json}\nmap: {mapping: {id: $.id, mail: $.emial}}\n" + TABLE)
    assert (
        'No record has the field "emial", so it was missing in every row. Did you mean "email"?'
        in project.cli("run", ".").stdout
    )


def test_rules_type_the_columns_of_a_source_that_declares_none(project):
    project.write("in.json", '[{"id": 1, "mail": "a@example.com", "note": "x", "any": 1}]')
    project.config(
        "source: {file: in.json}\nvalidate: {rules: {id: integer, mail: email, note: string, any: }}\n" + TABLE
    )
    project.run()
    assert project.rows("SELECT type FROM pragma_table_info('t')") == [("INTEGER",), ("TEXT",), ("TEXT",), ("",)]


def test_in_staging_only_the_rejects_file_holds_a_masked_value(project):
    project.write("in.csv", "id,pin\n1,\n2,s3cret\n")
    mapping = "map: {mapping: {id: $.id, v: {expr: 'pin ? $error(pin) : 0'}}}\n"
    project.config("source: {file: in.csv}\nreport: {mask: [pin]}\n" + mapping + TABLE)
    folder = Path(project.run().summary["report"]).parent
    assert [file.name for file in folder.iterdir() if b"s3cret" in file.read_bytes()] == ["rejects.ndjson"]
