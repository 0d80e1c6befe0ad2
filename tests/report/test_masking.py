import json
from pathlib import Path

import pytest

from rowgate.quarantine.workbook.originals import SHEET, Originals
from rowgate.report.masking import mask_record, scrub
from rowgate.staging import Exposure
from tests.report.reading import Workbook, page_of, unzipped, workbook_path

MASKED = Exposure(shown=("*",), masked=("mail",))
LOAD = "load: {database: out.db, table: t, mode: append}"


def all_that_is_shown(project, run):
    """The page, the workbook with its hidden sheet, the terminal and a dry run."""
    hidden = Originals.from_cells(cell.value for cell in Workbook(run).book[SHEET]["A"])
    page, dry = Path(run.summary["report"]).read_text(encoding="utf-8"), project.cli("run", ".", "--dry-run", "--again")
    assert dry.exit == 0
    return "\n".join([page, unzipped(workbook_path(run).read_bytes()), repr(hidden), run.stderr, dry.stdout])


@pytest.mark.parametrize("name", ["Mail", "contact", "address"])
def test_a_field_is_masked_by_any_of_its_names(project, name):
    project.write("in.csv", "id,Mail\n1,secret1@example.com\n2002,secret2\n3,secret3,extra\n")
    project.config(f"""
        source: {{file: in.csv}}
        validate: {{rules: {{id: required, contact: {{path: $.Mail, rule: email}}}}}}
        map: {{mapping: {{id: $.id, address: $.contact}}}}
        {LOAD}
        report: {{mask: [{name}]}}
    """)
    run = project.run()
    assert "secret" not in all_that_is_shown(project, run)
    assert page_of(run).texts("td", "wrong") == ["•••", "•••"]
    assert Workbook(run).column("id") == ["2002", None]
    assert run.rejects[0]["item"]["Mail"] == "secret2"


def test_a_field_that_feeds_a_hash_is_masked(project, monkeypatch):
    monkeypatch.setenv("PEPPER", "key")
    project.write("in.csv", "id,card\n1,secret1\nx,secret2\n")
    project.config(f"""
        source: {{file: in.csv}}
        validate: {{rules: {{id: integer, card: required}}}}
        map:
          transformers: {{token: {{type: hash, key_env: PEPPER}}}}
          mapping: {{id: $.id, card: {{path: $.card, transformer: token}}}}
        {LOAD}
    """)
    assert "secret" not in all_that_is_shown(project, project.run())


def test_messages_that_quote_a_row_are_replaced(project):
    project.sql("""
        CREATE TABLE t (n, mail UNIQUE);
        CREATE TRIGGER no BEFORE INSERT ON t WHEN new.n = 4 BEGIN SELECT RAISE(ABORT, 'not ' || new.mail); END
    """)
    project.write("in.json", json.dumps([{"n": n, "mail": f"secret{n % 2}"} for n in (1, 2, 3, 4)]))
    project.config(f"""
        source: {{file: in.json}}
        map: {{mapping: {{n: {{expr: "n = 2 ? $error(mail) : n"}}, mail: $.mail}}}}
        {LOAD}
        report: {{mask: [mail]}}
    """)
    run = project.run()
    assert "secret" in str(run.errors[2])
    assert "secret" in str(run.errors[4])
    assert "secret" not in all_that_is_shown(project, run)
    assert Workbook(run).column("What is wrong") == [
        "A formula in the config cannot be worked out from this row's values.",
        "The database refused the row: another row already has this value.",
        "The database refused the row: a value does not suit the table.",
    ]


def test_a_member_is_masked_at_any_depth():
    record = {"id": 1, "to": [{"MAIL": "a", "cc": {"mail": ["b"]}, "name": "Ana"}], "mail": None}
    assert mask_record(record, MASKED) == {
        "id": 1,
        "to": [{"MAIL": "•••", "cc": {"mail": "•••"}, "name": "Ana"}],
        "mail": None,
    }


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("connection \"shop\": Duplicate entry 'o'neil' for key 'm'", 'connection "shop": Duplicate entry •••'),
        ("Data too long for column 'mail' at row 1", "Data too long for column 'mail' at row 1"),
        ('invalid input syntax for type integer: "a "b"\nc"', "invalid input syntax for type integer: •••"),
        ("Key (mail)=(a (b) c) already exists.", "Key (mail)=••• already exists."),
        ("Failing row contains (1, ana).", "Failing row contains •••."),
        ("Truncated incorrect value: 'cut off he", "Truncated incorrect value: •••"),
        ("the table's own clause ended the load", "the table's own clause ended the load"),
    ],
)
def test_a_mask_takes_quoted_values_out_of_an_error(text, scrubbed):
    assert scrub(text, MASKED) == scrubbed
    assert scrub(scrubbed, MASKED) == scrubbed
    assert scrub(text, Exposure()) == text
