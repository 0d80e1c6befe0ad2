"""The pages that the API server shows: here a run's report and the overview. They need staging, and not the target."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote, urlencode

from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models import DagModel, DagRun, DagTag
from airflow.utils.session import create_session
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from sqlalchemy import select

from rowgate.airflow import BROKEN_HEADING, TAG, quarantine_page
from rowgate.airflow.access import COMMON_HEADERS, DagId, Viewer, may_view, require_pipeline
from rowgate.airflow.form import in_form_words
from rowgate.engine.rejects.editing import staged_editor
from rowgate.engine.rejects.gaps import Gaps
from rowgate.errors import ConfigError, RowgateError, TooManyRejectedError
from rowgate.report.narrative import Report
from rowgate.report.page import TAB_POLICY, PageLinks, render_notice, render_page
from rowgate.report.remasking import remasked
from rowgate.staging import RunFolder, Summary
from rowgate.staging.summary import gaps_in_words

_HEADERS = COMMON_HEADERS | {"Content-Security-Policy": f"{TAB_POLICY}; frame-ancestors 'self'"}
_REFRESH = {"Refresh": "3"}
_RECENT_RUNS = 20

app = FastAPI(openapi_url=None)
app.include_router(quarantine_page.router)


class _AirflowRun(NamedTuple):
    state: str
    queued: datetime | None  # clearing a run moves this

    @property
    def is_under_way(self) -> bool:
        return self.state in ("queued", "running")


@dataclass
class _Glance:
    """A pipeline's line in the overview."""

    id: str
    description: str | None
    load: Summary | None = None  # the last that succeeded
    has_failed: bool = False  # since then
    open: int | None = None
    trend: tuple[tuple[datetime, int], ...] = ()
    gaps: str = ""
    problem: str | None = None  # why the rest cannot be read

    @property
    def needs_attention(self) -> bool:
        return bool(self.problem or self.has_failed or self.gaps or (self.load and self.load.held))


@app.get("/report/{dag_id}/{run_id:path}")
def report(dag_id: DagId, run_id: str, request: Request, _: Viewer) -> Response:
    run, folders = _airflow_run(dag_id, run_id), RunFolder.find(dag_id, run_id)
    if run and not folders:
        require_pipeline(dag_id)
    summary = folders[0].summary() if folders else None
    finished = summary.finished if summary and summary.status != "running" else None
    is_earlier = bool(finished and run and run.queued and finished < run.queued)
    if run and run.is_under_way and (is_earlier or not finished or not folders[0].report.exists()):
        return _under_way(run, None if is_earlier else summary)
    if summary is None or finished is None:
        return _without_report(dag_id, run, has_begun=summary is not None)
    address = _quarantine_address(request, dag_id)
    links = PageLinks(f"{address}/workbook?view=out", address + "?view=failed" * (summary.status == "failed"))
    warning = "This run was cleared, and has loaded nothing since. This is its earlier attempt." if is_earlier else None
    page = render_page(_as_shown(folders[0], summary), links, warning, in_tab=True)
    return HTMLResponse(page, headers=_HEADERS | (_REFRESH if run and run.is_under_way else {}))


@app.get("/outcome/{dag_id}/{run_id:path}")
def outcome(dag_id: DagId, run_id: str, _: Viewer) -> Response:
    """What "Load now" shows when its run has ended."""
    text = "The run ended before it could say why. Its tasks' logs do."
    for folder in RunFolder.find(dag_id, run_id)[:1]:
        if (summary := folder.summary()) and summary.status != "running":
            shown = _as_shown(folder, summary)
            text = " ".join(filter(None, (shown.headline, shown.error or shown.standing)))
    return JSONResponse({"message": text}, headers=COMMON_HEADERS)


@app.get("/workbook/{dag_id}/{run_id:path}")
def workbook(dag_id: DagId, run_id: str, request: Request, _: Viewer) -> Response:
    """The address that 0.1 gave a run's workbook."""
    if not RunFolder.find(dag_id, run_id):
        raise HTTPException(404, "There is no such run.")
    return RedirectResponse(f"{_quarantine_address(request, dag_id)}/workbook")


@app.get("/mistakes/{dag_id}")
def mistakes(dag_id: DagId, _: Viewer) -> Response:
    if not (listed := _mistakes(dag_id)):
        return _notice(200, "This DAG has no broken config.", "")
    text = "It is not scheduled until it is mended. Airflow reads it again within a minute."
    return _notice(200, "This pipeline's config is broken.", text, listed)


@app.get("/overview")
def overview(request: Request, user: GetUserDep) -> Response:
    with create_session() as session:
        current = select(DagModel.dag_id, DagModel.description).where(~DagModel.is_stale).order_by(DagModel.dag_id)
        dags = session.execute(current.join(DagTag).where(DagTag.name == TAG)).all()
    pipelines = [_glance(dag_id, description) for dag_id, description in dags if may_view(user, dag_id)]
    pipelines.sort(key=lambda one: (not one.needs_attention, -(one.open or 0)))
    return quarantine_page.page(request, "overview.html", pipelines=pipelines)


@app.exception_handler(RowgateError)
def refused(request: Request, error: RowgateError) -> Response:
    if request.method == "GET":
        return _notice(503, "This page cannot be shown.", str(error))
    status = 422 if isinstance(error, TooManyRejectedError | ConfigError) else 409
    return JSONResponse({"detail": str(error)}, status, COMMON_HEADERS)


@app.exception_handler(HTTPException)
def not_allowed(request: Request, error: HTTPException) -> Response:
    """A person who follows a link is sent to the login, and then back."""
    if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": error.detail}, error.status_code, COMMON_HEADERS)
    if error.status_code == 401 or "JWT" in error.detail:
        airflow = request.scope["root_path"].removesuffix("/rowgate")
        here = request.scope["raw_path"].decode() + f"?{request.url.query}" * bool(request.url.query)
        return RedirectResponse(f"{airflow}/api/v2/auth/login?{urlencode({'next': here})}")
    return _notice(error.status_code, "This page cannot be shown.", error.detail)


def _quarantine_address(request: Request, dag_id: str) -> str:
    return f"{request.scope['root_path']}/quarantine/{quote(dag_id, safe='')}"


def _as_shown(folder: RunFolder, summary: Summary) -> Report:
    """With today's masks, and with the trigger form's words for the command line's flags."""
    with staged_editor(folder.pipeline) as editor:
        return remasked(Report.of(folder, summary.reworded(in_form_words)), editor.exposures)


def _airflow_run(dag_id: str, run_id: str) -> _AirflowRun | None:
    with create_session() as session:
        found = select(DagRun.state, DagRun.queued_at).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id)
        return next((_AirflowRun(*row) for row in session.execute(found)), None)


def _under_way(run: _AirflowRun, summary: Summary | None) -> Response:
    headline, text, error = "This run is under way.", "Its report appears here by itself.", None
    if run.state == "queued":
        headline, text = "This run has not started.", f"It starts when the DAG is unpaused and has room. {text}"
    elif summary and summary.status == "failed":
        headline = f"The {summary.failed_step} step failed, and the run has not ended."
        text, error = f"Airflow tries the step again if it has retries left. {text}", _error_of(summary)
    return HTMLResponse(render_notice(headline, text, error), headers=_HEADERS | _REFRESH)


def _error_of(summary: Summary) -> str | None:
    return _as_shown(RunFolder.find(summary.pipeline, summary.run_id)[0], summary).error


def _without_report(dag_id: str, run: _AirflowRun | None, *, has_begun: bool) -> Response:
    if run is None:
        return _notice(404, "There is no such run.", "It may have been deleted.")
    if has_begun:
        text = f"It was marked {run.state}, or its worker was stopped. The next run loads whatever is missing."
        return _notice(404, "This run was stopped before it could report.", text)
    if listed := _mistakes(dag_id):
        text = "Mend the config, and then clear this run or start another."
        return _notice(404, "This run could not begin, because the config is broken.", text, listed)
    if run.state == "failed":
        return _notice(
            404, "This run failed before it read anything.", "It was marked so, or its first task's log says why."
        )
    text = (
        "It was marked as a success without running, or its report is older than report.keep_days. "
        "If neither is so, check that Airflow's API server and its workers share ROWGATE_STAGING."
    )
    return _notice(404, "This run has no report.", text)


def _mistakes(dag_id: str) -> str | None:
    """The factory puts those of a broken config in its DAG's description."""
    dag = DagModel.get_dagmodel(dag_id)
    kind, _, listed = ((dag and dag.description) or "").partition("\n")
    return listed if kind == BROKEN_HEADING else None


def _glance(dag_id: str, description: str | None) -> _Glance:
    """A pipeline that cannot be read must not spoil the others."""
    line = _Glance(dag_id, description)
    try:
        with staged_editor(dag_id, compiles=False) as editor:
            line.open, line.trend = editor.known_open, quarantine_page.chart(editor)
            line.gaps = gaps_in_words([gap.shown(window) for gap, window in Gaps(editor.store).listed()])
        for folder in RunFolder.find(dag_id)[:_RECENT_RUNS]:
            with suppress(RowgateError):
                if (run := folder.summary()) and run.is_committed:
                    line.load = run
                    break
                line.has_failed |= bool(run and run.status == "failed")
    except RowgateError as error:
        line.problem = str(error)
    return line


def _notice(status: int, headline: str, text: str, error: str | None = None) -> Response:
    return HTMLResponse(render_notice(headline, text, error), status, _HEADERS)
