"""The tutorial, as it is written."""

import pytest
from playwright.sync_api import expect

from dev.examples import copy_project, example_airflow
from tests.docs.manual import PAGES
from tests.quarantine.test_pages import browser, visit  # noqa: F401 - fixtures

# The steps before `make airflow`, and those after it.
BEFORE, _, AFTER = PAGES["docs/tutorial.md"].partition("```sh\nmake airflow\n```")


@pytest.fixture
def mailbox_and_airflow(project, reader):
    """The tutorial's steps before `make airflow`, and then what that starts."""
    home = copy_project(project.folder) / ".local/airflow"
    project.monkeypatch.delenv("ROWGATE_STAGING")
    project.monkeypatch.setenv("AIRFLOW_HOME", str(home))
    reader.follow(BEFORE)
    with example_airflow(home, project.folder) as (airflow, mailbox):
        yield mailbox, airflow


@pytest.fixture
def airflow(mailbox_and_airflow):
    return mailbox_and_airflow[1]


@pytest.mark.server
def test_the_tutorial(reader, mailbox_and_airflow, visit):  # noqa: F811
    mailbox, airflow = mailbox_and_airflow
    run = airflow.dag("members").scheduled_run()
    assert (run.counts, run.xcom("load")["inserted"], run.xcom("load")["updated"]) == ((6, 5, 1), 0, 0)
    assert "bruno at example.com" in mailbox.to("secretary@example.com")[0].get_body().get_content()

    page = visit(airflow.user, "/dags/members", viewport={"width": 1920, "height": 1080})
    page.get_by_role("link", name="Quarantine", exact=True).click()
    tab = page.frame_locator("iframe")
    tab.locator(".wrong button").click()
    tab.locator("#value").fill("bruno@example.com")
    expect(tab.locator("#verdict")).to_contain_text("This value passes")
    tab.get_by_role("button", name="Save").click()
    expect(tab.locator(".mended")).to_have_text("bruno@example.com")
    tab.get_by_role("button", name="Load now").click()
    expect(tab.locator(".mended")).to_have_count(0)
    assert "$ rowgate" in AFTER
    reader.follow(AFTER)
