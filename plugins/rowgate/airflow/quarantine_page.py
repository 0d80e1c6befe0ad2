"""The Quarantine tab. The server draws all of it; its script only posts an edit and asks for the page again."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from rowgate import limits
from rowgate.airflow.access import COMMON_HEADERS, DagId, Editor, Viewer, may_change, require_pipeline
from rowgate.data.values import to_json
from rowgate.engine.rejects.editing import staged_editor
from rowgate.errors import ConfigError
from rowgate.lazy import pl
from rowgate.quarantine.editing.corrections import judge
from rowgate.quarantine.editing.editor import VIEWS, QuarantineEditor, Selection
from rowgate.quarantine.editing.listing import Listing
from rowgate.quarantine.workbook.export import write_workbook
from rowgate.quarantine.workbook.returned import is_corrections, read_returned
from rowgate.quarantine.workbook.upload import take
from rowgate.report.attachment import MEDIA_TYPE, WORKBOOK
from rowgate.report.cells import text_of
from rowgate.report.narrative import rows
from rowgate.report.page import DOWNLOAD_SCRIPT, STYLE, TEMPLATES, fill, source_hash

UPLOAD_BYTES = 25 * limits.MB

_PAGE_ROWS = 50
_RECENT_EDITS = 10
_CHART_RUNS = 40
_STYLE = STYLE + (TEMPLATES / "quarantine.css").read_text(encoding="utf-8")
_SCRIPT = (TEMPLATES / "quarantine.js").read_text(encoding="utf-8") + DOWNLOAD_SCRIPT
_POLICY = (
    f"default-src 'none'; style-src {source_hash(_STYLE)}; script-src {source_hash(_SCRIPT)}; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
)

router = APIRouter(prefix="/quarantine/{dag_id}")


def _selection(view: str = "open", q: str = "", reason: str = "", table: str | None = None) -> Selection:
    return Selection(view if view in VIEWS else "open", q.strip()[:200], reason, table)


Chosen = Annotated[Selection, Depends(_selection)]


class EditedCell(BaseModel):
    id: str
    column: str
    value: str = ""
    everywhere: bool = False  # in every row that has the same value


class Action(BaseModel):
    id: str | None = None  # else every row that the address selects
    column: str | None = None
    order: int = 0


@router.get("")
def show(dag_id: DagId, request: Request, user: Viewer, selection: Chosen, start: int = 0) -> Response:
    with staged_editor(dag_id) as editor:
        if not editor.current.at:
            require_pipeline(dag_id)
        found = editor.select(selection._replace(table=None))
        tables = dict(sorted(((name, len(index)) for name, index in found.items()), key=lambda pair: -pair[1]))
        table = selection.table if selection.table in tables else next(iter(tables), None)
        total = tables.get(table or "", 0)
        start = max(0, min(start, (total - 1) // _PAGE_ROWS * _PAGE_ROWS))
        shown = list(editor.rows({table: found[table]}, start, _PAGE_ROWS)) if table is not None else []
        columns = editor.listings[table].columns if table is not None else []
        marked = {name for row in shown for name in (*row.bad, *row.was)}
        query = {"view": selection.view, "q": selection.text, "reason": selection.reason, "table": selection.table}

        def link(**changes: Any) -> str:
            return "?" + urlencode({name: value for name, value in (query | changes).items() if value})

        return page(
            request,
            "quarantine.html",
            dag_id=dag_id,
            editor=editor,
            selection=selection,
            link=link,
            may_change=may_change(user, dag_id),
            counts={view: sum(map(len, editor.select(Selection(view)).values())) for view in VIEWS},
            reasons=_reasons(editor, selection._replace(text="", reason="", table=table)),
            chart=chart(editor),
            tables=tables,
            table=table,
            total=total,
            start=start,
            step=_PAGE_ROWS,
            shown=shown,
            columns=sorted(columns, key=lambda name: name not in marked),
            recent_edits=editor.recent_edits(_RECENT_EDITS),
            upload_bytes=UPLOAD_BYTES,
            script=_SCRIPT,
        )


@router.get("/workbook")
def download(dag_id: DagId, _: Viewer, selection: Chosen) -> Response:
    with staged_editor(dag_id) as editor:
        content = write_workbook(editor, selection).content
    headers = COMMON_HEADERS | {"Content-Disposition": f'attachment; filename="{WORKBOOK}"'}
    return Response(content, media_type=MEDIA_TYPE, headers=headers)


@router.post("/check")
def check(dag_id: DagId, user: Editor, cell: EditedCell) -> dict[str, Any]:
    """Whether a value would pass. Nothing is recorded."""
    with _editing(dag_id, user) as editor:
        listing, index = editor.find(cell.id)
        at = index[0]
        edits, refusals = judge(listing, {at: {cell.column: cell.value}})
        left = listing.reasons(index.head(1), listing.edits_with(edits)).get(at)
        return {
            "refusals": list(dict.fromkeys(refusal.message for refusal in refusals)),
            "others": left and [reason.message for reason in left],
            "is_checked": left is not None,
            "alike": len(listing.alike(at, cell.column)),
        }


@router.post("/fix")
def fix(dag_id: DagId, user: Editor, cell: EditedCell) -> dict[str, str]:
    with _editing(dag_id, user) as editor:
        listing, index = editor.find(cell.id)
        if not cell.everywhere:
            editor.fix(listing, index, {cell.column: cell.value})
            return {"message": f"Corrected {cell.column} in row {cell.id}."}
        alike = listing.alike(index[0], cell.column)
        edits, refusals = judge(listing, {at: {cell.column: cell.value} for at in alike})
        message = f"Corrected {cell.column} in {rows(editor.save(edits))}."
        if refusals:
            message += f" In {rows(len({one.at for one in refusals}))} the value does not pass: {refusals[0].message}"
        return {"message": message}


@router.post("/undo")
def undo(dag_id: DagId, user: Editor, action: Action) -> dict[str, str]:
    with _editing(dag_id, user) as editor:
        return {"message": f"Undone in {rows(editor.undo(action.order))}."}


@router.post("/upload")
async def upload(dag_id: DagId, user: Editor, request: Request) -> dict[str, str]:
    content = io.BytesIO()
    async for block in request.stream():
        if content.tell() + len(block) > UPLOAD_BYTES:
            raise HTTPException(
                413, f"A workbook may have {UPLOAD_BYTES // limits.MB} MB. Delete the rows that you left alone."
            )
        content.write(block)
    content.seek(0)

    def record() -> dict[str, str]:
        if not is_corrections(content):
            raise ConfigError(
                "This is not a workbook that rowgate gave out. Download one, correct it and save it as .xlsx."
            )
        with _editing(dag_id, user) as editor:
            return {"message": "\n".join(take(editor, read_returned(content, "The workbook", dag_id)).notes)}

    return await run_in_threadpool(record)


@router.post("/{verb}")
def act(
    dag_id: DagId, verb: Literal["dismiss", "reopen", "withdraw"], user: Editor, selection: Chosen, action: Action
) -> dict[str, str]:
    with _editing(dag_id, user) as editor:

        def apply(listing: Listing, index: pl.Series) -> int:
            if verb == "withdraw":
                return editor.withdraw(listing, index, [action.column] if action.column else ())
            return editor.dismiss(listing, index) if verb == "dismiss" else editor.reopen(listing, index)

        if action.id is not None:
            count = apply(*editor.find(action.id))
        else:
            count = sum(apply(editor.listings[name], index) for name, index in editor.select(selection).items())
    done = {"dismiss": "Dismissed", "reopen": "Reopened", "withdraw": "Withdrew the correction of"}
    return {"message": f"{done[verb]} {rows(count)}."}


def page(request: Request, template: str, **values: Any) -> Response:
    root = request.scope["root_path"]
    helpers = {"age": _age, "text": _text, "quote": lambda name: quote(name, safe="")}
    html = fill(template, root=root, airflow=root.removesuffix("/rowgate"), style=_STYLE, **helpers, **values)
    return HTMLResponse(html, headers=COMMON_HEADERS | {"Content-Security-Policy": _POLICY})


def chart(editor: QuarantineEditor) -> tuple[tuple[datetime, int], ...]:
    """The open rows after each recent run."""
    return editor.current.trend[-_CHART_RUNS:]


@contextmanager
def _editing(dag_id: str, user: Any) -> Iterator[QuarantineEditor]:
    with staged_editor(dag_id) as editor:
        editor.user, editor.via = user.get_name(), "page"
        yield editor


def _reasons(editor: QuarantineEditor, selection: Selection) -> list[tuple[str, str, int]]:
    """Each reason's name, one of its messages and its number of rows, commonest first."""
    for name, index in editor.select(selection).items():
        failures = editor.listings[name].failures.filter(pl.col("index").is_in(index.implode()))
        counted = failures.group_by("reason").agg(pl.first("message"), pl.n_unique("index"))
        return counted.sort("index", "reason", descending=[True, False]).rows()
    return []


def _text(value: Any) -> str:
    return text_of(to_json(value)) or ""


def _age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int(seconds // length)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"
