import os
import re
import shutil
import subprocess
import sys
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from dev.airflow_api import ApiError, fetch
from tests.report.reading import HOSTILE, PEOPLE, Workbook, hostile_csv

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE = 120_000  # ms


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Put chromium on PATH.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(locale="en-GB")
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield page


def status_of(url, token=None):
    try:
        fetch(url, token=token)
    except ApiError as error:
        return error.status
    return 200


def test_a_run_is_triggered_from_the_form_and_its_report_opened_in_the_tab(airflow, airflow_mail, page):
    airflow.write("tab_people/drop/people.csv", "id,name,email\n")
    airflow.write("tab_people/drop/hostile.csv", hostile_csv())
    config = PEOPLE.replace("people.csv", "drop/people.csv") + "    report: {to: [tab@example.com]}\n"
    dag = airflow.add_pipeline("tab_people", config)

    page.goto(f"{airflow.url}/dags/tab_people")
    page.locator("input[name=username]").fill(airflow.user)
    page.locator("input[name=password]").fill(airflow.password)
    page.locator("button[type=submit]").click()
    page.get_by_test_id("trigger-dag-button").click()
    page.locator("[name=element_file]").fill("hostile.csv")
    page.locator("[name=element_file]").blur()
    page.get_by_test_id("trigger-dag-submit").click()
    page.wait_for_url(re.compile("/runs/"))
    [run] = dag.runs("manual")
    page.goto("about:blank")  # the UI polls, which slows the run
    assert run.wait() == "success"
    page.go_back()

    with page.expect_response(re.compile("/rowgate/report/")) as answer:
        page.get_by_role("link", name="Report", exact=True).click()
    tab = page.frame_locator("iframe")
    expect(tab.locator("h1")).to_have_text("5 of 6 rows were rejected, and 1 was loaded.")
    assert tab.locator("td.wrong").all_text_contents() == HOSTILE
    assert answer.value.headers["content-security-policy"].startswith("default-src 'none'; style-src 'sha256-")
    expect(tab.locator("h1")).to_have_css("font-size", "26px")
    with page.expect_download() as download:
        tab.get_by_role("link", name="Download rejected.xlsx").click()
    assert download.value.suggested_filename == "rejected.xlsx"
    assert Workbook(download.value.path().read_bytes()).column("email") == HOSTILE

    link = run.get("/taskInstances/report/links")["extra_links"]["Report"]
    page.goto(link)
    expect(tab.locator("h1")).to_contain_text("5 of 6 rows")
    [mail] = [message for message in airflow_mail.messages if message["To"] == "tab@example.com"]
    assert (
        f"{airflow.url}/rowgate/report/tab_people/{quote(run.id, safe='')}" in mail.get_body(("plain",)).get_content()
    )

    for kind in ("report", "workbook"):
        address = f"{airflow.url}/rowgate/{kind}/tab_people/{quote(run.id, safe='')}"
        assert (status_of(address), status_of(address, "not-a-token")) == (401, 403)
        assert status_of(address, airflow.token) == 200
        assert status_of(f"{address}/rejects.ndjson", airflow.token) == 404
        assert status_of(address.replace("tab_people", "~"), airflow.token) == 422


def test_loading_the_plugin_imports_no_pages_and_no_dataframe_library(project):
    script = """if True:
        import sys
        from importlib.metadata import entry_points
        entry_points(group="airflow.plugins")["rowgate"].load()
        print(sorted({"polars", "pyarrow", "rowgate.airflow.pages"} & sys.modules.keys()))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "[]"
