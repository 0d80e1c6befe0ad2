"""A run's report and workbook, for those who may read the XComs of its DAG."""

from typing import Annotated
from urllib.parse import quote

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import Depends, FastAPI, Path, Request, Response
from fastapi.responses import HTMLResponse

from rowgate.errors import RowgateError
from rowgate.report.narrative import Report
from rowgate.report.page import CONTENT_POLICY, render_notice, render_page
from rowgate.report.workbook import MEDIA_TYPE, WORKBOOK, workbook_content
from rowgate.staging import RunFolder

_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'self'; sandbox allow-same-origin allow-downloads",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_NO_REPORT = (
    "It appears when the run's report task has finished, and stays for report.keep_days. "
    "If it should be here by now, check that Airflow's API server and its workers share ROWGATE_STAGING."
)

# The permission check takes the id `~` to mean no DAG in particular.
DagId = Annotated[str, Path(pattern=r"^[^~]+$")]

# Airflow asks for no login on a plugin's routes, so the app asks on all of them, and has no pages of API docs.
app = FastAPI(dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.XCOM))], openapi_url=None)


@app.get("/report/{dag_id}/{run_id:path}")
def report(dag_id: DagId, run_id: str, request: Request) -> Response:
    if (report := _report(dag_id, run_id)) is None:
        return _notice(404, "This run has no report yet.", _NO_REPORT)
    download = f"{request.scope['root_path']}/workbook/{quote(dag_id, safe='')}/{quote(run_id, safe='')}"
    return HTMLResponse(render_page(report, download), headers=_HEADERS)


@app.get("/workbook/{dag_id}/{run_id:path}")
def workbook(dag_id: DagId, run_id: str) -> Response:
    if (report := _report(dag_id, run_id)) is None or not report.findings.kept:
        return _notice(404, "This run has no workbook.", "Only a run that rejected rows has one.")
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{WORKBOOK}"'}
    return Response(workbook_content(report), media_type=MEDIA_TYPE, headers=headers)


@app.exception_handler(RowgateError)
def unreadable(_: Request, error: RowgateError) -> Response:
    return _notice(503, "The report cannot be read.", str(error))


def _report(dag_id: str, run_id: str) -> Report | None:
    """Of the newest reading that has a report: a run that was cleared has several."""
    for folder in RunFolder.find(dag_id, run_id):
        if folder.report.exists() and (summary := folder.summary()) and summary.status != "running":
            return Report.of(folder, summary)
    return None


def _notice(status: int, headline: str, text: str) -> Response:
    return HTMLResponse(render_notice(headline, text), status, _HEADERS)
