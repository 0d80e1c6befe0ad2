import json
import subprocess
import sys
from pathlib import Path

import pytest

from rowgate.data import Counts
from rowgate.report.narrative import Report, share
from rowgate.report.page import PageLinks, render_page
from rowgate.staging import RunFolder
from tests.report.reading import HOSTILE, PEOPLE_CSV, Html, hostile_csv, page_of, people, workbook_path


def test_the_page_gives_the_outcome_and_each_failure_with_its_bad_cells(project):
    people(project)
    page = page_of(project.run())
    assert page.texts("title") == ["pipeline: 2 of 3 rows rejected"]
    assert page.texts("h1") == ["2 of 3 rows were rejected, and 1 was loaded."]
    assert page.texts("dd")[:3] == ["3", "1", "2 66.7%"]
    assert page.texts("span", "what") == [
        "email emailThe email format is invalid.",
        "name requiredThe name field is required.",
    ]
    assert page.texts("span", "count") == ["2 rows", "1 row"]
    assert [bar.attributes["width"] for bar in page.elements if bar.tag == "rect"] == ["100%", "50%"]
    assert page.texts("td", "wrong") == ["ben at example", "cy@example", "empty"]
    assert "Line 3" in page.text
    assert "9100" not in page.text


def test_a_clean_run_has_a_page_and_no_workbook(project):
    people(project, "id,name,email\n1,Ana,ana@example.com\n2,Ben,ben@example.com\n")
    run = project.run()
    assert page_of(run).texts("h1") == ["All 2 rows were loaded."]
    assert not workbook_path(run).exists()


def test_a_run_that_fails_early_says_where_and_why(project):
    people(project, "id,name\n1,Ana\n")
    run = project.run()
    page = page_of(run)
    assert page.texts("h1") == ["The run failed while reading the source, and nothing was loaded."]
    assert page.texts("p", "error") == [f"The query step said:{run.error}"]
    assert run.rejects == []


def test_a_run_with_too_many_bad_rows_still_shows_them(project):
    people(project)
    page = page_of(project.run("--set", "validate.max_rejected=0"))
    assert page.texts("title") == ["pipeline: run failed, 2 of 3 rows rejected"]
    assert page.texts("span", "count") == ["2 rows", "1 row"]
    assert "rowgate rejects list pipeline --all" in page.text


def test_the_page_compares_a_run_with_those_before_it(project):
    people(project, "id,name,email\n1,Ana,ana@example.com\n2,Ben,ben\n")
    first = project.run()
    assert page_of(first).texts("mark") == []
    project.write("people.csv", PEOPLE_CSV)
    page = page_of(project.run())
    assert [text.startswith("name") for text in page.texts("span", "what") if "New" in text] == [True]
    assert [title.partition("UTC: ")[2] for title in page.texts("title")[1:]] == [
        "1 of 2 rows rejected",
        "2 of 3 rows rejected",
    ]


def test_a_damaged_earlier_run_does_not_spoil_the_page(project):
    people(project)
    Path(project.run().summary["report"]).with_name("summary.json").write_text("{")
    run = project.run("--full")
    assert (run.exit, page_of(run).texts("span", "count")) == (0, ["2 rows", "1 row"])


def test_added_columns_and_the_window_are_named(project):
    project.sql("CREATE TABLE t (id INTEGER, note TEXT); INSERT INTO t VALUES (1, 'a'), (5, 'b')", "in.db")
    project.sql("CREATE TABLE t (id INTEGER PRIMARY KEY)")
    project.config("""
        source: {database: in.db, query: "SELECT id, note FROM t", cursor: id}
        load: {database: out.db, table: t, key: [id]}
    """)
    text = page_of(project.run("--from", "1", "--to", "4")).text
    assert "New column in the table: note." in text
    assert "From 1 up to 4" in text


def test_markup_in_rows_stays_text(project):
    people(project, hostile_csv())
    page = page_of(project.run())
    assert page.texts("td", "wrong") == HOSTILE
    assert {"script", "img"}.isdisjoint(element.tag for element in page.elements)


def test_failures_in_a_list_count_together_and_once_for_each_row(project):
    records = [{"to": [{"mail": "a"}, {"mail": "b"}]}, {"to": [{"mail": "a@example.com"}, {"mail": "c"}]}, {"to": []}]
    project.write("in.json", json.dumps(records))
    project.config("""
        source: {file: in.json}
        validate: {rules: {to: {type: array, mapping: {mail: email}}}}
        load: {database: out.db, table: t, mode: append}
    """)
    page = page_of(project.run())
    assert page.texts("span", "what")[0].startswith("to.*.mail email")
    assert page.texts("span", "count") == ["2 rows"]
    assert page.texts("td", "wrong")[0] == '[{"mail":"a"},{"mail":"b"}]'


def test_the_batch_size_changes_nothing(project, monkeypatch):
    rows = "".join(f"{n},{'' if n % 5 == 0 else 'A'},{'x' * (n % 3) or 'a@example.com'}\n" for n in range(40))
    people(project, f"id,name,email\n{rows}9,too,many,cells\n")
    sections = set()
    for size in ("1", "7", ""):
        monkeypatch.setenv("ROWGATE_BATCH_ROWS", size)
        sections.add(page_of(project.run("--full")).texts("section")[0])
    assert len(sections) == 1


def test_the_page_stays_small_however_many_and_long_the_rejected_rows_are(project):
    people(project, f"id,name,email\n0,A,a@example.com\n1,{'n' * 200_000},x\n" + "2,B,x\n" * 30_000)
    run = project.run()
    assert page_of(run).texts("span", "count") == ["30,001 rows"]
    assert Path(run.summary["report"]).stat().st_size < 15_000


def test_the_page_imports_no_dataframe_library_and_no_airflow(project):
    people(project)
    project.run()
    script = """if True:
        import sys
        from rowgate import report
        from rowgate.config.operating import ReportSection
        from rowgate.staging import RunFolder
        [folder] = RunFolder.find("pipeline")
        report.publish(folder, folder.summary())
        report.send(folder, folder.summary(), ReportSection(), None)
        print(sorted({"polars", "pyarrow", "airflow", "smtplib", "xlsxwriter"} & sys.modules.keys()))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("part", "whole", "text"),
    [(0, 0, "0%"), (1, 10**6, "<0.1%"), (12, 4031, "0.3%"), (1, 2, "50%"), (99_999, 10**5, ">99.9%"), (7, 7, "100%")],
)
def test_a_share_never_rounds_to_none_or_all(part, whole, text):
    assert share(part, whole) == text


def test_the_page_leads_with_what_changed_and_what_is_still_out(project):
    people(project)
    assert page_of(project.run()).texts("p", "lead") == ["In the table: 1 inserted. 2 rows are in quarantine."]
    project.write("people.csv", PEOPLE_CSV.replace("ben at example", "ben@example.com") + "4,Di,di,0\n")
    page = page_of(project.run())
    assert page.texts("p", "lead") == [
        "In the table: 1 inserted. 1 row came out of quarantine. 2 rows are in quarantine, 1 of them from earlier runs."
    ]
    assert "Line 5 (id 4)" in page.text


def test_the_chart_has_one_bar_for_a_run_however_often_it_was_tried(project):
    people(project)
    for run_id in ("a", "a", "b", "b"):
        page = page_of(project.run("--run-id", run_id))
    assert "last 2 runs" in page.text


def test_rows_that_loaded_with_a_warning_are_counted_and_masked(project):
    project.write("in.csv", "id,mail,pin\n1,a@example.com,SECRET\n2,b,SECRET\n3,c,SECRET\n")
    project.config("""
        source: {file: in.csv}
        validate: {rules: {id: integer, mail: {warn: email}, pin: string}}
        load: {database: out.db, table: t, key: [id]}
        report: {mask: [pin]}
    """)
    page = page_of(project.run())
    assert (page.texts("h2"), page.texts("td", "wrong")) == (["2 rows loaded with a warning"], ["b", "c"])
    assert "SECRET" not in page.text


def test_a_mail_that_did_not_go_out_shows_on_the_page(project):
    people(project, more_config="report: {to: [a@example.com], connection: nowhere}")
    run = project.run(spawn=True)
    assert run.exit == 1
    assert "Not everyone was told of this run." in page_of(run).text


def test_a_report_on_many_tables_leads_with_those_that_need_attention(project):
    people(project)
    project.run()
    [folder] = RunFolder.find("pipeline")
    tables = {f"t{number}": Counts(read=5, loaded=5, open=0) for number in range(200)}
    tables |= {"t70": Counts(open=9), "people": Counts(read=3, rejected=2, open=2)}
    page = Html(render_page(Report.of(folder, folder.update(tables=tables)), PageLinks()))
    assert page.texts("h2")[0] == "2 of 201 tables need attention"
    assert [one.text for one in page.elements if one.attributes.get("scope") == "row"][:3] == ["people", "t70", "t0"]
    assert page.texts("span", "what")[0].startswith("people: email")
