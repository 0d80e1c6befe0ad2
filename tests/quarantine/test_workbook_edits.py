"""The workbook as an editor of corrections."""

import io
import json
import shutil
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from rowgate.data import Chunk, Rows
from rowgate.quarantine.editing.editor import QuarantineEditor, Selection
from rowgate.quarantine.storage.entries import entries_of
from rowgate.quarantine.storage.store import RunList, Store, TableList
from rowgate.quarantine.workbook.export import write_workbook
from rowgate.quarantine.workbook.returned import read_returned
from rowgate.staging import Exposure
from tests.report.reading import PEOPLE, PEOPLE_CSV, Workbook, people, unzipped, workbook_path

AWKWARD = [
    *(None, "", " ", " a ", "00501", "=1+1", "#N/A", "TRUE", "a\r\nb\rc\n", "\x00\x1b\x7f\x85\ufffe", "\u202eabc"),
    *("_x000D_", "_x0041_", "_x005F_", "<r>&</r>", "𝄞" * 20_000, True, 7, 2**70, b"\x00\xff", Decimal("1.10")),
    {"a": [None, "", Decimal("0.10"), {"b": 2**64}]},
]


def keyless(project, mode="append"):
    people(project)
    project.config(PEOPLE.replace("key: [id]", f"mode: {mode}").replace("email}", "email}\n      max_rejected: 5"))


def exported(project):
    assert project.cli("rejects", "export", ".", "open.xlsx").exit == 0
    return Workbook((project.folder / "open.xlsx").read_bytes())


def test_a_corrected_row_loads_once_even_with_no_key(project):
    keyless(project)
    book = Workbook(project.run()).edit(0, email="ben@example.com")
    assert book.send_back(project).counts == (1, 1, 0)
    assert book.edit(1, name="Cy", email="cy@example.com").send_back(project).counts == (1, 1, 0)
    project.run("--full")
    assert project.rows("SELECT name FROM people") == [("Ana",), ("Ben",), ("Cy",)]


def test_the_workbook_of_a_failed_run_lets_the_next_one_pass(project):
    keyless(project)
    book = Workbook(project.run("--set", "validate.max_rejected=0"))
    run = book.edit(0, email="ben@example.com").edit(1, name="Cy", email="cy@example.com").send_back(project)
    assert (run.counts, "read again" in run.summary["notes"][-1]) == ((0, 0, 0), True)
    assert project.run("--set", "validate.max_rejected=0").counts == (3, 3, 0)


def test_a_corrected_row_outlasts_replace_and_can_be_corrected_again(project):
    keyless(project, "replace")
    book = Workbook(project.run())
    for address in ("bne@example.com", "ben@example.com"):
        book.edit(0, email=address).send_back(project)
        assert project.run().counts == (3, 2, 1)
        assert project.rows("SELECT email FROM people") == [("ana@example.com",), (address,)]


def test_an_old_workbook_overwrites_neither_a_newer_row_nor_a_newer_correction(project):
    people(project, PEOPLE_CSV + "4,Di,di,0\n5,Ed,ed,0\n")
    book = Workbook(project.run())
    project.write("people.csv", "id,name,email\n2,Ben,own@example.com\n3,,other\n4,Di,di\n5,Edd,ed\n")
    project.run()
    project.cli("rejects", "fix", ".", "4", "email=newer@example.com")
    for row in range(4):
        book.edit(row, email="old@example.com")
    notes = book.send_back(project).summary["notes"]
    assert [note.partition(" was not taken")[0] for note in notes[1:]] == ["Row 2", "Row 3, email,", "Row 4, email,"]
    assert project.rows("SELECT name, email FROM people WHERE id > 1") == [
        *(("Ben", "own@example.com"), ("Di", "newer@example.com"), ("Edd", "old@example.com"))
    ]


def test_a_cell_that_is_still_wrong_is_named_and_not_recorded(project):
    people(project)
    project.run()
    book = exported(project).edit(0, email="still wrong")
    run = book.send_back(project)
    assert (run.exit, "Row 2, email, was not taken: The email format is invalid." in run.error) == (40, True)
    assert book.edit(1, name="Cy").send_back(project).exit == 0
    second = exported(project)
    assert (second.column("name"), second.column("email")[0], second.marked(1)) == (
        ["Ben", "Cy"],
        "ben at example",
        ["email"],
    )


def test_a_dry_run_of_a_workbook_records_nothing(project):
    people(project)
    Workbook(project.run()).edit(0, email="ben@example.com").book.save("rejected.xlsx")
    assert "ben@example.com" in project.cli("run", ".", "--dry-run", "--file", "rejected.xlsx").stdout
    assert project.run().counts == (3, 1, 2)


def test_rows_may_be_sorted_and_deleted_and_columns_added(project):
    people(project, PEOPLE_CSV + "4,Di,di,0\n")
    book = Workbook(project.run()).edit(2, email=" di@example.com ").edit(0, email="ben@example.com")
    book.sheet.move_range("A2:G2", rows=5)
    book.sheet.delete_rows(3)
    book.sheet.insert_cols(1)
    book.sheet["A1"], book.sheet["A3"] = "My notes", "phoned"
    book.sheet.title = "Done"
    assert book.send_back(project).counts == (2, 2, 0)
    assert project.rows("SELECT * FROM people")[1:] == [(2, "Ben", "ben@example.com"), (4, "Di", "di@example.com")]


def test_an_unparsed_record_loads_once_its_cells_are_filled_in(project):
    project.write("in.csv", "id,note\n1,a\n2,b,c\n3,d,e\n")
    project.config("{source: {file: in.csv}, load: {database: out.db, table: t, mode: append}}")
    book = Workbook(project.run())
    assert (book.column("Text as read"), book.column("note")) == (["2,b,c", "3,d,e"], [None, None])
    assert book.edit(0, id=2, note="b,c").send_back(project).summary["open"] == 1
    assert project.rows("SELECT * FROM t") == [("1", "a"), ("2", "b,c")]


def test_a_corrected_row_keeps_its_file_name_and_decimal_mark(project):
    project.write("inbox/may.csv", "sku;price\na;1,5\n;1.234\nc;soon\nd;later\n")
    project.config("""
        source: {file: inbox/*.csv, decimal: ","}
        validate: {rules: {sku: required, price: numeric, origin: {path: $._file}}}
        load: {database: out.db, table: t, key: [sku]}
    """)
    Workbook(project.run()).edit(0, sku=12.0).edit(1, price=1.234).send_back(project)
    exported(project).edit(0, price="2,5").send_back(project)
    assert project.rows("SELECT * FROM t ORDER BY sku") == [
        ("12", 1234, "may.csv"),
        ("a", 1.5, "may.csv"),
        ("c", 1.234, "may.csv"),
        ("d", 2.5, "may.csv"),
    ]


def test_json_values_keep_their_kind_when_edited(project):
    records = [{"n": n, "ok": True, "tags": ["a"], "text": "x"} for n in (20, 1)]
    project.write("in.json", json.dumps(records))
    project.config("""
        source: {file: in.json}
        validate: {rules: {n: "min:18", ok: {}, tags: array, text: string}}
        map: {mapping: {n: {expr: n + 1}, ok: $.ok, tags: {expr: $count(tags)}, text: $.text}}
        load: {database: out.db, table: t, mode: append}
    """)
    Workbook(project.run()).edit(0, n="30", ok="FALSE", tags='["a", "b"]', text="007").send_back(project)
    assert project.rows("SELECT * FROM t")[1] == (31, 0, 2, "007")


def test_a_database_row_is_read_by_its_column_types_and_moves_no_cursor(project, mysql):
    mysql.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, zip VARCHAR(9), n INT, big BIGINT UNSIGNED, price DECIMAL(30,10),"
        " day DATE, at DATETIME, stamp TIMESTAMP NULL, photo BLOB, doc JSON, note TEXT)",
        "INSERT INTO t VALUES (1, '1', 1, 1, 1, NULL, NULL, NULL, NULL, NULL, NULL), (2, NULL, NULL,"
        " 18446744073709551615, 12345678901234567890.0123456789, NULL, NULL, NULL, x'00ff', '{\"a\": [1, null]}', '')",
    )
    project.connect("shop", mysql.uri)
    project.config("""
        source: {connection: shop, query: SELECT * FROM t, cursor: id}
        validate: {rules: {zip: required}, others: pass}
        load: {database: out.db, table: t, key: [id]}
    """)
    book = Workbook(project.run())
    book.edit(0, id="9000", zip=501.0, n="007", day=date(2026, 7, 1), at=date(2026, 7, 1), stamp="2026-07-01 08:00")
    assert book.send_back(project).counts == (1, 1, 0)
    assert project.rows("SELECT id, zip, n, big, price, day, at, stamp, photo, doc, note FROM t")[1] == (
        *(9000, "501", 7, "18446744073709551615", "12345678901234567890.0123456789"),
        *("2026-07-01", "2026-07-01T00:00:00", "2026-07-01T08:00:00Z", b"\x00\xff", '{"a":[1,null]}', ""),
    )
    mysql.execute("INSERT INTO t (id, zip) VALUES (3, '3')")
    assert project.run().counts == (3, 3, 0)


def test_text_typed_into_a_number_column_is_refused(project, mysql):
    mysql.execute("CREATE TABLE t (id INT, n INT)", "INSERT INTO t VALUES (1, 1), (2, NULL), (3, NULL)")
    project.connect("shop", mysql.uri)
    project.config("""
        source: {connection: shop, query: SELECT * FROM t}
        validate: {rules: {id: required, n: required|integer}}
        load: {database: out.db, table: t, key: [id]}
    """)
    run = Workbook(project.run()).edit(0, n="two").edit(1, n="3").send_back(project)
    assert "Row 2, n, was not taken: The n must be an integer." in run.summary["notes"]
    assert project.rows("SELECT * FROM t") == [(1, 1), (3, 3)]


def copy_reference(book):
    book.cell(1, "rowgate reference").value = book.cell(0, "rowgate reference").value


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda book: book.edit(2, id=9), 'rejected.xlsx:4: this row has no "rowgate reference"'),
        (copy_reference, 'rejected.xlsx:3: this row has the same "rowgate reference" as row 2'),
        (lambda book: book.edit(1, **{"rowgate reference": "r99"}), "is not from this workbook"),
        (lambda book: book.sheet.delete_cols(7), 'no sheet has the column "rowgate reference"'),
        (lambda book: book.sheet.delete_cols(4), 'the column "name" is gone or renamed'),
        (lambda book: book.book.copy_worksheet(book.sheet), 'has the same "rowgate reference"'),
        (lambda book: book.book.remove(book.book["rowgate originals"]), 'no hidden sheet "rowgate originals"'),
        (lambda book: book.book["rowgate originals"].cell(1, 1, "#AAAA"), '"rowgate originals" was changed'),
    ],
)
def test_a_workbook_that_cannot_be_trusted_loads_nothing(project, change, error):
    keyless(project, "replace")
    book = Workbook(project.run()).edit(0, email="ben@example.com")
    change(book)
    run = book.send_back(project)
    assert run.exit == 1
    assert error in run.error
    assert project.rows("SELECT name FROM people") == [("Ana",)]


@pytest.mark.parametrize(
    ("cell", "problem"),
    [("#REF!", "a spreadsheet error"), ("=D2", "never calculated"), (12345678901234567890, "only 15 digits")],
)
def test_a_cell_that_cannot_be_trusted_is_not_taken(project, cell, problem):
    people(project)
    assert problem in Workbook(project.run()).edit(1, name=cell).send_back(project).error


def test_a_workbook_that_was_saved_as_csv_does_not_replace_the_table(project):
    keyless(project, "replace")
    book = Workbook(project.run()).edit(0, email="ben@example.com")
    project.write("rejected.csv", "".join(f"{','.join(map(str, row))}\n" for row in list(book.sheet.values)[:2]))
    assert "these are rejected rows" in project.run("--file", "rejected.csv").error
    assert project.rows("SELECT name FROM people") == [("Ana",)]


def test_a_workbook_with_every_row_deleted_changes_nothing(project):
    keyless(project, "replace")
    book = Workbook(project.run())
    book.sheet.delete_rows(2, 2)
    run = book.send_back(project)
    assert (run.exit, run.counts) == (0, (0, 0, 0))
    assert project.rows("SELECT name FROM people") == [("Ana",)]


def test_a_masked_workbook_holds_no_secret_and_can_be_sent_back(project):
    people(project, more_config="report: {mask: [name]}")
    run = project.run()
    book = Workbook(run).edit(0, email="ben@example.com").edit(1, name="Cy", email="cy@example.com")
    content = workbook_path(run).read_bytes()
    assert ">Ben<" not in unzipped(content)
    assert "Ben" not in str(read_returned(io.BytesIO(content), "x", "pipeline"))
    book.send_back(project)
    assert project.rows("SELECT name FROM people") == [("Ana",), ("Ben",), ("Cy",)]


def test_the_workbook_of_another_pipeline_is_refused(project):
    people(project)
    workbook = workbook_path(project.run())
    project.write("other/config.yaml", (project.folder / "config.yaml").read_text())
    result = project.cli("run", "./other", "--file", workbook)
    assert result.exit == 1
    assert 'rejected by "pipeline", not "other"' in result.stderr


def workbook_of(records):
    """As if a run had rejected all of them."""
    store, table = Store("p", "target"), Rows.from_records(records)
    known = {"ident": "c", "serial": 1, "state": "missing", "edits": 0, "params": "{}", "since": datetime.now(UTC)}
    editor = QuarantineEditor(store, {"t": Exposure(shown=("*",))}, lambda *_: None)
    editor.current = RunList(
        tables={"t": TableList(segments=(store.put("rows/1", entries_of(Chunk(table), **known)),))}
    )
    return write_workbook(editor, Selection()).content


def changes_in(content):
    return [row.changed for row in read_returned(io.BytesIO(content), "x", "p").rows]


def saved(book):
    book.book.save(content := io.BytesIO())
    return content.getvalue()


scalars = st.none() | st.booleans() | st.integers() | st.text() | st.decimals(-1e6, 1e6, places=3).filter(bool)
values = st.binary() | scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(), scalars, max_size=2)


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.dictionaries(st.text(max_size=3), values, max_size=4), min_size=1, max_size=4))
@example([{"a": value} for value in AWKWARD] + [{}])
def test_an_untouched_cell_is_never_taken_for_a_correction(project, records):
    assert changes_in(saved(Workbook(workbook_of(records)))) == [{}] * len(records)


def test_an_edited_cell_keeps_the_controls_that_it_showed_as_pictures(project):
    people(project, "id,name,email\n1,Ana,ana@example.com\n2,x\x1by,ben\n")
    book = Workbook(project.run())
    assert book.column("name") == ["x␛y"]
    book.edit(0, name="x␛z", email="ben@example.com").send_back(project)
    assert project.rows("SELECT name FROM people WHERE id = 2") == [("x\x1bz",)]


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
@pytest.mark.slow
def test_the_workbook_survives_libreoffice(project):
    records = [{"a": value} for value in AWKWARD]
    project.write("rejected.xlsx", workbook_of(records))
    profile = f"-env:UserInstallation={(project.folder / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "saved", "rejected.xlsx"]
    subprocess.run(command, check=True, capture_output=True)
    assert changes_in((project.folder / "saved/rejected.xlsx").read_bytes()) == [{}] * len(records)
