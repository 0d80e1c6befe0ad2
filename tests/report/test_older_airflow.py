"""Airflow 3.3.1 and earlier forbid downloads in a tab, and show each tab on every DAG."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.report.reading import Workbook
from tests.report.test_airflow_tab import page  # noqa: F401 - a fixture

CONFIG = """
    source: {file: in.csv}
    validate: {rules: {id: integer, email: email}}
    load: {database: out.db, table: t, key: [id]}
"""
UNRELATED = """
from airflow.sdk import DAG, task

with DAG("unrelated"):
    task(lambda: None, task_id="rest")()
"""
FRAME = """address => document.body.innerHTML =
    `<iframe sandbox="allow-scripts allow-same-origin allow-forms" width=1000 height=700 src="${address}"></iframe>`"""


@pytest.fixture
def old_tab(airflow, page):  # noqa: F811
    page.goto(f"{airflow.url}/rowgate/overview")
    page.locator("input[name=username]").fill(airflow.user)
    page.locator("input[name=password]").fill(airflow.password)
    page.locator("button[type=submit]").click()
    page.wait_for_url("**/rowgate/overview")
    page.route("**/framing", lambda route: route.fulfill(content_type="text/html", body="<body></body>"))
    page.goto(f"{airflow.url}/framing")

    def old_tab(address):
        page.evaluate(FRAME, f"/rowgate/{address}")
        return page.frame_locator("iframe")

    return old_tab


def test_the_workbook_is_downloaded_from_a_frame_that_forbids_it(airflow, project, page, old_tab):  # noqa: F811
    project.monkeypatch.setenv("ROWGATE_STAGING", str(airflow.home / "rowgate"))
    airflow.write("old_frame/in.csv", "id,email\n1,a@example.com\n2,bad\n")
    assert project.cli("run", airflow.add_pipeline("old_frame", CONFIG).folder, "--run-id", "first").exit == 0

    for address in ("report/old_frame/first", "quarantine/old_frame"):
        link = old_tab(address).get_by_role("link", name="Download")
        expect(link).to_be_visible()
        with page.expect_download(timeout=30_000) as download:
            link.click()
        assert download.value.suggested_filename == "rejected.xlsx"
        assert Workbook(download.value.path().read_bytes()).column("email") == ["bad"]


def test_the_tabs_of_another_dag_say_that_it_is_no_pipeline(airflow, old_tab):
    run = airflow.add_dag("unrelated", UNRELATED).trigger()
    for address in (f"report/unrelated/{quote(run.id, safe='')}", "quarantine/unrelated"):
        expect(old_tab(address).locator("body")).to_contain_text("This DAG is not a rowgate pipeline")
