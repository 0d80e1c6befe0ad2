import pytest

from rowgate.engine.rejects import editing
from tests.report.reading import HOSTILE, Workbook, hostile_csv, page_of, people, unzipped, workbook_path


def test_the_workbook_has_the_columns_that_are_read_with_bad_cells_marked(project):
    people(project)
    run = project.run()
    book = Workbook(run)
    assert book.headings == ["Row", "What is wrong", "id", "name", "email", "File", "rowgate reference"]
    assert (book.column("Row"), book.column("File")) == (["2", "3"], ["people.csv:3", "people.csv:4"])
    assert book.column("What is wrong")[1] == "The name field is required.\nThe email format is invalid."
    assert [book.marked(0), book.marked(1)] == [["email"], ["name", "email"]]
    assert "9100" not in unzipped(workbook_path(run).read_bytes())


def test_a_renamed_or_computed_field_marks_the_columns_that_it_came_from(project):
    project.write("in.csv", "a,b,c\n1,2,x\nx,2,x\n1,0,x\n")
    project.config("""
        source: {file: in.csv}
        validate: {rules: {top: {path: $.a, rule: integer}, bottom: {path: $.b, rule: integer}, c: required}}
        map: {mapping: {ratio: {expr: top / bottom}, c: $.c}}
        load: {database: out.db, table: t, mode: append}
    """)
    book = Workbook(project.run())
    assert [book.marked(0), book.marked(1)] == [["a"], ["a", "b"]]


def test_formulas_and_markup_stay_text(project):
    people(project, hostile_csv() + "00501,Bo,<r><t>x</t></r>\n")
    run = project.run()
    book = Workbook(run)
    assert book.column("email")[:-1] == HOSTILE
    assert book.column("email")[-1].endswith("r><t>x</t></r>")
    assert {(book.cell(row, "email").data_type, book.cell(row, "email").number_format) for row in range(6)} == {
        ("s", "@")
    }
    assert book.column("id")[-1] == "00501"
    assert "<f>" not in unzipped(workbook_path(run).read_bytes())


@pytest.mark.parametrize("batch_rows", ["2", ""])
@pytest.mark.parametrize(("limit", "amount", "kept"), [("ATTACHED_ROWS", 3, 3), ("ATTACHED_BYTES", 2500, 2)])
def test_a_workbook_that_is_cut_says_so(project, monkeypatch, limit, amount, kept, batch_rows):
    monkeypatch.setattr(editing, limit, amount)
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    people(project, "id,name,email\n0,A,a@example.com\n" + "".join(f"{n},{'n' * 1000},x\n" for n in range(1, 6)))
    run = project.run()
    book, notice = Workbook(run), f"it holds the first {kept} of 5 rows"
    assert (book.sheet.title, book.column("Row")) == (f"First {kept} of 5", ["1", "2", "3"][:kept])
    assert notice in book.book["Read me"]["A3"].value
    assert notice in page_of(run).text
    assert len(run.rejects) == 5


def test_a_source_column_keeps_its_name_when_the_workbook_wants_it_too(project):
    project.write("in.csv", "Row,File\n1,a\nx,c\n")
    project.config("""
        source: {file: in.csv}
        validate: {rules: {Row: integer}, others: pass}
        load: {database: out.db, table: t, mode: append}
    """)
    book = Workbook(project.run())
    assert book.headings == ["Row*", "What is wrong", "Row", "File", "File*", "rowgate reference"]
    assert book.edit(0, Row=2).send_back(project).counts == (1, 1, 0)
    assert project.rows("SELECT * FROM t") == [(1, "a"), (2, "c")]
