import json
import multiprocessing
import os
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from dev.mail import Mailbox, mail_server
from dev.processes import free_port
from rowgate import report
from rowgate.config import Config
from rowgate.engine.commands.in_process import run_pipeline
from rowgate.engine.ranges.request import Request
from rowgate.errors import RowgateError, TransientError
from rowgate.staging import RunFolder
from tests.report.reading import HOSTILE, Html, Workbook, hostile_csv, people

TO = "report: {to: [ops@example.com, sales@example.com]}"
LINK = "https://airflow.example.com/dags/pipeline?a=1&b=2"


def call_in(environment, function, *arguments):
    os.environ.clear()
    os.environ.update(environment)
    return function(*arguments)


def run_once(path, trigger):
    result = run_pipeline(Config.read(path), Request(uuid.uuid4().hex, trigger))
    return result.mailed, result.error


def send_latest(path):
    folder = RunFolder.find("pipeline")[0]
    return report.send(folder, folder.summary(), Config.read(path).pipeline.report, LINK)


@pytest.fixture(scope="module")
def worker():
    """Sending imports Airflow, which is slow and must stay out of the tests' own process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def mailer(worker, project, smtp):
    project.connect("smtp_default", smtp.connection)

    class Mailer:
        def run(self, trigger="manual"):
            return self._call(run_once, trigger)

        def retry(self):
            return self._call(send_latest)

        def _call(self, function, *more):
            return worker.submit(call_in, dict(os.environ), function, project.folder / "config.yaml", *more).result()

    return Mailer()


def body(message, subtype):
    return message.get_body((subtype,)).get_content().replace("\r\n", "\n")


def test_a_row_is_corrected_in_the_mailed_workbook_and_loaded(project, smtp):
    project.connect("smtp_default", smtp.connection)
    people(project, more_config=TO)
    run = project.run(spawn=True)
    assert (run.exit, run.counts) == (0, (3, 1, 2))
    [message] = smtp.messages
    assert message["Subject"] == "pipeline: 2 of 3 rows rejected"
    assert (message["From"], message["To"]) == ("rowgate@example.com", "ops@example.com, sales@example.com")
    assert "2 rows: The email format is invalid.\n    Line 3 (id 2), email: ben at example\n" in body(message, "plain")
    assert "9100" not in body(message, "plain") + body(message, "html")
    [attachment] = message.iter_attachments()
    assert attachment.get_filename() == "rejected.xlsx"
    assert attachment.get_content_type() == "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

    book = Workbook(attachment.get_content()).edit(0, email="ben@example.com")
    book.sheet.delete_rows(3)
    assert book.send_back(project).counts == (1, 1, 0)
    assert project.rows("SELECT email FROM people") == [("ana@example.com",), ("ben@example.com",)]


def test_markup_in_rows_stays_text_and_the_mail_links_to_the_run(project, smtp, mailer):
    people(
        project, hostile_csv().replace("\n5,Bo", "\n5,").replace("\n6,Bo", "\nsix,Bo"), f"description: <i>\n    {TO}"
    )
    project.run("--set", "report.to=[]")
    assert mailer.retry()
    [message] = smtp.messages
    html = Html(body(message, "html"))
    assert set(HOSTILE[:3]) <= set(html.texts("span"))
    assert {"script", "img"}.isdisjoint(element.tag for element in html.elements)
    assert html.texts("i") == ["empty"]
    assert [element.attributes["href"] for element in html.elements if element.tag == "a"] == [LINK]
    assert all(text in body(message, "plain") for text in (*HOSTILE[:3], LINK))
    assert (message["Subject"], message["Bcc"]) == ("pipeline: 5 of 6 rows rejected", None)


def test_a_retry_does_not_mail_again(project, smtp, mailer):
    people(project, more_config=TO)
    assert mailer.run() == (True, None)
    assert not mailer.retry()
    assert len(smtp.messages) == 1


def test_a_clean_run_and_a_backfill_mail_only_when_they_fail(project, smtp, mailer):
    people(project, "id,name,email\n1,Ana,ana@example.com\n", TO)
    assert mailer.run() == (False, None)
    people(project, more_config=TO)
    assert mailer.run("backfill") == (False, None)
    project.write("people.csv", "id,name\n")
    assert mailer.run("backfill")[0]
    [message] = smtp.messages
    assert message["Subject"] == "pipeline: run failed while reading the source"
    assert 'no column "email"' in body(message, "plain")
    assert list(message.iter_attachments()) == []


def test_with_a_mask_nothing_is_attached(project, smtp, mailer):
    people(project, more_config="report: {to: [ops@example.com], mask: [email]}")
    mailer.run()
    [message] = smtp.messages
    assert list(message.iter_attachments()) == []
    assert "Line 3 (id 2), email: •••" in body(message, "plain")
    assert "ben at" not in body(message, "plain") + body(message, "html")


def test_a_row_that_the_lookback_reads_again_unchanged_is_not_mailed_again(project, smtp, mailer):
    project.sql("CREATE TABLE t (id INTEGER, email); INSERT INTO t VALUES (5, 'a@example.com'), (6, 'b')", "in.db")
    project.config(f"""
        source: {{database: in.db, query: SELECT * FROM t ORDER BY id, cursor: id}}
        validate: {{rules: {{id: required, email: email}}}}
        load: {{database: out.db, table: t, key: [id]}}
        {TO}
    """)
    changes = {
        "SELECT 'the first run'": True,
        "SELECT 'nothing changes'": False,
        "INSERT INTO t VALUES (1, 'late@example.com')": False,
        "INSERT INTO t VALUES (7, 'c')": True,
        "UPDATE t SET email = 'b@example.com' WHERE id = 6": False,
        "UPDATE t SET email = 'still c' WHERE id = 7": True,
    }
    for change, mails in changes.items():
        project.sql(change, "in.db")
        assert mailer.run() == (mails, None), change
    connection = smtp.connection
    project.sql("INSERT INTO t VALUES (8, 'd')", "in.db")
    project.connect("smtp_default", Mailbox(smtp.folder, free_port()).connection)
    assert isinstance(mailer.run()[1], TransientError)
    project.connect("smtp_default", connection)
    assert mailer.run() == (True, None)


@pytest.mark.parametrize(("answer", "kind"), [("550 No such user", RowgateError), ("451 Try later", TransientError)])
def test_a_refused_address_is_reported_and_alone_is_tried_again(project, mailer, monkeypatch, tmp_path, answer, kind):
    refusals, taken = [answer], []

    async def handle_rcpt(self, server, session, envelope, address, options):
        if address == "sales@example.com" and refusals:
            return refusals.pop()
        envelope.rcpt_tos.append(address)
        taken.append(address)
        return "250 OK"

    monkeypatch.setattr(Mailbox, "handle_RCPT", handle_rcpt, raising=False)
    people(project, more_config=TO)
    with mail_server(tmp_path / "mail") as picky:
        project.connect("smtp_default", picky.connection)
        _, error = mailer.run()
        assert type(error) is kind
        assert f"to sales@example.com ({answer}). The others got it." in str(error)
        assert mailer.retry()
    assert taken == ["ops@example.com", "sales@example.com"]


def with_extra(smtp, **extra):
    return json.dumps(json.loads(smtp.connection) | {"extra": extra})


def test_a_connection_with_no_sender_gets_one(project, smtp, mailer):
    project.connect("smtp_default", with_extra(smtp, disable_ssl=True, disable_tls=True))
    people(project, more_config=TO)
    mailer.run()
    assert smtp.messages[0]["From"] == "rowgate@localhost"


@pytest.mark.parametrize("extra", [{}, {"disable_ssl": True}])
def test_encryption_that_the_server_lacks_names_the_extras(project, smtp, mailer, extra):
    project.connect("smtp_default", with_extra(smtp, **extra))
    people(project, more_config=TO)
    _, error = mailer.run()
    assert type(error) is RowgateError
    assert 'port 587 needs {"disable_ssl": true}' in str(error)
    assert smtp.messages == []


def test_a_mail_failure_keeps_the_load_and_is_one_line(project):
    people(project, more_config=TO)
    run = project.run(spawn=True)
    assert (run.exit, run.summary["status"], run.counts) == (1, "success", (3, 1, 2))
    assert run.error.startswith('The report was not mailed: connection "smtp_default" is not defined.')
    assert Path(run.summary["report"]).exists()
