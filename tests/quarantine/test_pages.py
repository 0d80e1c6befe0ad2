"""The Quarantine tab, the overview and the report's states, in Chromium on a real Airflow with four users."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from dev.examples import copy_project, example_airflow
from tests.report.reading import HOSTILE, Workbook, hostile_csv
from tests.report.test_airflow_tab import PATIENCE, QUIET, status_of

USERS = {"admin": "admin", "edna": "user", "vic": "viewer", "only_products": "viewer"}
CONFIG = """
    source: {file: people.csv}
    validate:
      rules: {id: required|integer, name: required, email: required|email}
    load: {database: out.db, table: people, key: [id]}
    airflow: {retries: 0}
"""
ROWS = "id,name,email\n1,Ana,ana@example.com\n2,Ben,n/a\n3,Cy,n/a\n4,Di,di\n5,Ed,ed\n6,,fay@example.com\n"


@pytest.fixture(scope="module")
def airflow(share, tmp_path_factory):
    def launch():
        home = copy_project(tmp_path_factory.mktemp("airflow"))
        shutil.copy(Path(__file__).with_name("per_dag_auth.py"), home)
        passwords = {user: os.urandom(8).hex() for user in USERS}
        (home / "simple_auth_manager_passwords.json.generated").write_text(json.dumps(passwords))
        settings = {
            "AIRFLOW__CORE__AUTH_MANAGER": "per_dag_auth.PerDagAuthManager",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(f"{user}:{role}" for user, role in USERS.items()),
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(home), os.environ.get("PYTHONPATH")])),
        }
        return example_airflow(home, home, settings)

    return share("airflow with users", launch)[0]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Put chromium on PATH.")
    with sync_playwright() as playwright:
        expect.set_options(timeout=PATIENCE)
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(airflow, browser):
    """Follows a link as a user who is not logged in yet. No page may break a policy or ask another host."""
    contexts, faults = [], []

    def visit(user, path, **options):
        contexts.append(browser.new_context(locale="en-GB", **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda asked: asked.url.startswith((airflow.url, "data:", "blob:")) or faults.append(asked))
        page.goto(airflow.url + path)
        page.locator("input[name=username]").fill(user)
        page.locator("input[name=password]").fill(account(airflow, user).password)
        page.locator("button[type=submit]").click()
        page.wait_for_url(airflow.url + path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def account(airflow, user):
    passwords = json.loads((airflow.home / "simple_auth_manager_passwords.json.generated").read_text())
    return replace(airflow, user=user, password=passwords[user])


@pytest.fixture
def loaded(airflow, project, request):
    """Makes a pipeline, and runs it once from the command line into Airflow's staging."""
    project.monkeypatch.setenv("ROWGATE_STAGING", str(airflow.home / "rowgate"))

    def loaded(name, rows=ROWS):
        airflow.write(f"{name}/people.csv", rows)
        dag = airflow.add_pipeline(name, CONFIG)
        assert project.cli("run", dag.folder, "--run-id", "first").exit == 0
        return dag

    return loaded


def row(page, id):
    return page.locator(f"tr[data-id='\"{id}\"']")


def post(page, path, body, **headers):
    return page.request.post(page.url.partition("/rowgate/")[0] + path, data=body, headers=headers).status


def test_an_editor_mends_rows_in_the_tab_and_loads_them(loaded, visit, tmp_path):
    dag = loaded("edited")
    page = visit("edna", "/dags/edited")
    page.get_by_role("link", name="Quarantine", exact=True).click()
    tab = page.frame_locator("iframe")
    expect(tab.locator("h1")).to_have_text("5 rows are in quarantine.")

    row(tab, 2).locator(".wrong button").click()
    tab.locator("#value").fill("still wrong")
    expect(tab.locator("#verdict")).to_have_text("The email format is invalid.")
    tab.locator("#value").fill("none@example.com")
    expect(tab.locator("#verdict")).to_have_text("This value passes, and so does the row.")
    tab.get_by_label("Apply to all 2 rows").check()
    tab.get_by_role("button", name="Save").click()
    expect(tab.locator(".mended")).to_have_text(["none@example.com"] * 2)
    expect(row(tab, 3)).to_contain_text("edna changed email from n/a to none@example.com")

    for id in (5, 6):
        row(tab, id).get_by_role("button", name="Dismiss").click()
        expect(row(tab, id)).to_have_count(0)
    tab.locator("#edits p", has_text="dismissed 5").get_by_role("button", name="Undo").click()
    expect(tab.locator("h1")).to_have_text("4 rows are in quarantine.")

    tab.get_by_label("Search the rows").fill("DI")
    expect(tab.locator("tbody th b")).to_have_text(["4"])
    with page.expect_download() as download:
        tab.get_by_role("link", name="Download workbook").click()
    Workbook(download.value.path().read_bytes()).edit(0, email="di@example.com").book.save(tmp_path / "back.xlsx")
    tab.locator("#file").set_input_files(tmp_path / "back.xlsx")
    expect(tab.locator("#status")).to_contain_text("corrections to 1 row were recorded")

    page.goto(f"{dag.airflow.url}/rowgate/quarantine/edited")  # Airflow's own page polls, which slows a run
    page.get_by_role("button", name="Load now").click()
    expect(page.locator("#status")).to_contain_text("This DAG is paused")
    dag.unpause()
    page.get_by_role("button", name="Load now").click()
    expect(page.locator("#status")).to_have_text("3 rows were loaded out of quarantine. 1 row is still in quarantine.")
    assert dag.sql("SELECT id FROM people") == [(1,), (2,), (3,), (4,)]
    expect(page.locator("figure svg")).to_have_attribute("aria-label", re.compile("5, 1$"))


def test_load_now_closes_a_gap_whose_rows_were_corrected(airflow, visit):
    airflow.write("gapped/01.csv", "id,email\n1,a@example.com\n2,b@\n")
    airflow.write("gapped/02.csv", "id,email\n3,c@example.com\n")
    dag = airflow.add_pipeline(
        "gapped",
        """
        source: {file: "{window_start:%d}.csv"}
        validate: {rules: {id: integer, email: email}, max_rejected: 0}
        load: {database: out.db, table: people, key: [id]}
        """,
    )
    runs = (dag.trigger({"from": f"2026-07-0{day}", "to": f"2026-07-0{day + 1}"}) for day in (1, 2))
    assert [run.wait() for run in runs] == ["failed", "success"]
    page = visit("edna", "/rowgate/overview")
    expect(page.locator("tr", has_text="gapped")).to_contain_text("The window from 2026-07-01T00:00:00Z")
    page.goto(f"{airflow.url}/rowgate/quarantine/gapped")
    page.get_by_role("link", name=re.compile("Correct or dismiss")).click()
    row(page, 2).locator(".wrong button").click()
    page.keyboard.type("b@example.com")
    page.keyboard.press("Enter")
    expect(row(page, 2).locator(".mended")).to_be_visible()
    page.get_by_role("button", name="Load now").click()
    expect(page.locator("#status")).to_contain_text("All 2 rows were loaded.")
    assert dag.sql("SELECT id FROM people") == [(1,), (2,), (3,)]
    page.goto(f"{airflow.url}/rowgate/overview")
    expect(page.locator("tr", has_text="gapped")).not_to_contain_text("has not been loaded")


def test_the_page_works_by_keyboard_on_a_dark_phone_and_row_text_stays_text(loaded, visit):
    loaded("phone", hostile_csv() + "".join(f"{n},,p{n}@example.com\n" for n in range(10, 70)))
    page = visit("edna", "/rowgate/quarantine/phone", viewport={"width": 390, "height": 800}, color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", "rgb(15, 20, 32)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("link", name="Next").press("Enter")
    expect(page.locator(".foot")).to_contain_text("51–65 of 65")
    page.get_by_role("link", name=re.compile("The email format")).press("Enter")
    expect(page.locator(".wrong")).to_have_count(5)
    assert page.locator(".wrong").all_text_contents() == HOSTILE
    assert (page.title(), page.locator("img").count()) == ("phone: quarantine", 0)

    row(page, 2).get_by_role("button", name="Dismiss").focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("bo@example.com")
    page.keyboard.press("Enter")
    expect(row(page, 3).locator(".mended button")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Withdraw the correction").press("Enter")
    expect(page.locator(".wrong")).to_have_count(5)


def test_who_may_look_and_who_may_change(airflow, loaded, visit):
    loaded("guarded")
    here, cell = "/rowgate/quarantine/guarded", {"id": "2", "column": "email", "value": "b@example.com"}
    viewer = visit("vic", here)
    expect(viewer.locator(".wrong")).to_have_count(5)
    assert viewer.locator("button").count() == 0
    for verb in ("fix", "check", "dismiss", "undo", "upload"):
        assert post(viewer, f"{here}/{verb}", cell, **{"X-Rowgate": "1"}) == 403
    viewer.goto(f"{airflow.url}/rowgate/overview")
    expect(viewer.locator("tr", has_text="guarded").locator(".figure")).to_have_text("5")

    other = visit("only_products", here)
    expect(other.locator("body")).to_contain_text("may not read this DAG")
    token = account(airflow, "only_products").token
    for path in (here, f"{here}/workbook", "/rowgate/report/guarded/first", "/rowgate/outcome/guarded/first"):
        assert (status_of(airflow.url + path), status_of(airflow.url + path, token)) == (401, 403)
    other.goto(f"{airflow.url}/rowgate/overview")
    expect(other.locator("tbody th a")).to_have_text(["products"])

    editor = visit("edna", here)
    assert post(editor, f"{here}/fix", cell) == 403
    assert post(editor, f"{here}/fix", cell, **{"X-Rowgate": "1", "Sec-Fetch-Site": "cross-site"}) == 403
    assert post(editor, f"{here}/upload", b"x" * (25 * 2**20 + 1), **{"X-Rowgate": "1"}) == 413
    assert post(editor, f"{here}/upload", b"id,name", **{"X-Rowgate": "1"}) == 422
    editor.reload()
    expect(editor.locator(".wrong")).to_have_count(5)
    assert post(editor, f"{here}/fix", cell, **{"X-Rowgate": "1"}) == 200


def test_a_new_mask_hides_values_in_earlier_reports_and_from_the_search(airflow, loaded, visit):
    dag = loaded("masked")
    (dag.folder / "out.db").unlink()  # the pages must not need the target
    page = visit("vic", "/rowgate/report/masked/first", viewport={"width": 390, "height": 800})
    expect(page.locator("body")).to_contain_text("Ben")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    airflow.write("masked/config.yaml", CONFIG + "    report: {mask: [name]}\n")
    page.reload()
    assert "Ben" not in page.content()
    page.get_by_role("link", name="Open the quarantine").click()
    expect(page.locator("h1")).to_have_text("5 rows are in quarantine.")
    assert "Ben" not in page.content()
    page.get_by_label("Search the rows").fill("Ben")
    expect(page.locator("#rows")).to_contain_text("No row matches")


def test_the_report_says_what_became_of_a_run_that_has_none(airflow, loaded, visit):
    dag = loaded("states")
    run_id = airflow.call("POST", "dags/states/dagRuns", {"logical_date": None})["dag_run_id"]
    run, address = dag.runs("manual")[0], f"/rowgate/report/states/{quote(run_id, safe='')}"
    page = visit("vic", address)
    expect(page.locator("h1")).to_have_text("This run has not started.")
    dag.unpause()
    expect(page.locator("h1")).to_have_text("5 of 6 rows were rejected, and 1 was loaded.")  # by itself
    assert run.wait() == "success"
    dag.pause()
    run.clear(["query"])
    page.reload()
    expect(page.locator("h1")).to_have_text("This run has not started.")
    airflow.call("PATCH", f"dags/states/dagRuns/{quote(run_id, safe='')}", {"state": "failed"})
    expect(page.locator(".caution")).to_contain_text("This is its earlier attempt")
    shutil.rmtree(airflow.home / "rowgate/states/runs")
    page.reload()
    expect(page.locator("h1")).to_have_text("This run failed before it read anything.")
