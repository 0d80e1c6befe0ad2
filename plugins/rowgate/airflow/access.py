"""Who may see and change what. Airflow asks for no login on a plugin's routes, so every route asks here."""

from typing import Annotated, Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models import DagModel, DagTag
from airflow.utils.session import create_session
from fastapi import Depends, HTTPException, Path, Request
from sqlalchemy import select

from rowgate.airflow import TAG
from rowgate.staging import RunFolder

# The permission check takes the id `~` to mean no DAG in particular.
DagId = Annotated[str, Path(pattern=r"^[^~]+$")]

COMMON_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff"}


def may_view(user: Any, dag_id: str) -> bool:
    """A rejected row is as private as what the DAG's tasks pass to each other."""
    return _may(user, "GET", DagAccessEntity.XCOM, dag_id)


def may_change(user: Any, dag_id: str) -> bool:
    """A correction decides what a run loads, so it takes the right to start one."""
    return _may(user, "POST", DagAccessEntity.RUN, dag_id)


def require_pipeline(dag_id: str) -> None:
    """An older Airflow shows the tabs on every DAG. A hand-written DAG that lacks the tag is known by its runs."""
    with create_session() as session:
        is_tagged = session.scalar(select(DagTag.name).where(DagTag.dag_id == dag_id, DagTag.name == TAG))
    if not (is_tagged or RunFolder.find(dag_id)):
        raise HTTPException(404, "This DAG is not a rowgate pipeline, or has not run yet.")


def _may(user: Any, method: Any, entity: DagAccessEntity, dag_id: str) -> bool:
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    return get_auth_manager().is_authorized_dag(method=method, access_entity=entity, details=details, user=user)


def _viewer(dag_id: DagId, user: GetUserDep) -> Any:
    if not may_view(user, dag_id):
        raise HTTPException(403, "Your account may not read this DAG's XComs, which its rows count as.")
    return user


Viewer = Annotated[Any, Depends(_viewer)]


def _editor(dag_id: DagId, user: Viewer, request: Request) -> Any:
    # Another site's page can make a browser send its cookie, but neither add this header nor hide where it is.
    if "x-rowgate" not in request.headers or request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise HTTPException(403, "Changes are taken only from the Quarantine page itself.")
    if not may_change(user, dag_id):
        raise HTTPException(403, "Your account may not trigger this DAG, so it cannot change its rows.")
    return user


Editor = Annotated[Any, Depends(_editor)]
