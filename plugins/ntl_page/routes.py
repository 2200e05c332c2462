"""The page's routes, their authorization, and their error pages."""

import logging
from dataclasses import replace
from datetime import date
from typing import Annotated, Any

import psycopg2
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.exceptions import AirflowNotFoundException
from airflow.models import Connection, DagModel
from fastapi import Depends, FastAPI, Form, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from ntl_page.cold_start_preview import get_cold_start_preview
from ntl_page.health import get_health
from ntl_page.lookup import Segment, look_up_user, sample_user
from ntl_page.quality import get_quality
from ntl_page.render import get_chart_library, render_template
from ntl_tasks.common.dag_ids import DAILY_DAG_ID
from ntl_tasks.config import read_project_file
from ntl_tasks.errors import NtlError
from ntl_tasks.orchestration.connections import CONNECTION_ID, to_database
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db.migrations import ensure_schema

log = logging.getLogger(__name__)


def _require_permission(method: Any, user: Any, message: str) -> None:
    details = DagDetails(id=DAILY_DAG_ID, team_name=DagModel.get_team_name(DAILY_DAG_ID))
    if not get_auth_manager().is_authorized_dag(method=method, details=details, user=user):
        raise HTTPException(403, message)


def require_read_permission(user: GetUserDep) -> None:
    _require_permission("GET", user, f"This page needs permission to read the DAG {DAILY_DAG_ID}.")


def require_edit_permission(user: GetUserDep) -> None:
    reason = "A user's apps and reads are personal data, so looking one up needs permission to edit the DAG"
    _require_permission("PUT", user, f"{reason} {DAILY_DAG_ID}. Airflow's User role has it, and Viewer does not.")


def open_project() -> PipelineContext:
    try:
        connection = Connection.get_connection_from_secrets(CONNECTION_ID)
    except AirflowNotFoundException:
        advice = "Add one of type postgres that names ntl's database."
        raise NtlError(f"Airflow has no connection {CONNECTION_ID}. {advice}") from None
    database = replace(to_database(connection), statement_timeout_seconds=20)
    ensure_schema(database)
    return PipelineContext(read_project_file(), database)


# A plugin's routes are unauthenticated by default.
app = FastAPI(dependencies=[Depends(require_read_permission)], openapi_url=None)


@app.get("/health")
def show_health() -> Response:
    return _render_page("health.html", "health", health=get_health(open_project()))


@app.get("/quality")
def show_quality(
    first: Annotated[date | None, Query(alias="from")] = None, last: Annotated[date | None, Query(alias="to")] = None
) -> Response:
    return _render_page("quality.html", "quality", quality=get_quality(open_project(), first, last))


@app.get("/newcomers")
def show_cold_start_preview() -> Response:
    return _render_page("newcomers.html", "newcomers", newcomers=get_cold_start_preview(open_project()))


@app.get("/user", dependencies=[Depends(require_edit_permission)])
def show_user_form() -> Response:
    return _render_page("lookup.html", "user")


# A POST, so that no id reaches an access log or the browser's history.
@app.post("/user", dependencies=[Depends(require_edit_permission)])
def show_user(user_id: Annotated[str, Form()] = "", sample: Annotated[Segment | None, Form()] = None) -> Response:
    project = open_project()
    lookup = sample_user(project, sample) if sample else look_up_user(project, user_id.strip())
    return _render_page("lookup.html", "user", lookup=lookup)


@app.get("/plotly.js")
def serve_chart_library() -> Response:
    headers = {"Cache-Control": "private, max-age=604800"}
    return Response(get_chart_library(), headers=headers, media_type="text/javascript")


@app.exception_handler(HTTPException)
def handle_http_error(request: Request, error: HTTPException) -> Response:
    if error.status_code == 401:
        return _render_error(request, 401, "You are not logged in", "Reload Airflow and log in again.")
    return _render_error(request, error.status_code, "You may not see this", error.detail)


@app.exception_handler(RequestValidationError)
def handle_validation_error(request: Request, _: Exception) -> Response:
    return _render_error(request, 400, "This URL is not valid", "Write days as 2024-03-31, or pick a tab above.")


@app.exception_handler(NtlError)
def handle_setup_error(request: Request, error: NtlError) -> Response:
    return _render_error(request, 503, "The page is not set up", str(error))


@app.exception_handler(psycopg2.Error)
def handle_database_error(request: Request, error: psycopg2.Error) -> Response:
    # The first line names hosts, which viewers need not see. The rest can quote a query, and so a user's id.
    log.warning("The Recommendations page cannot read its database: %s", str(error).partition("\n")[0])
    advice = f"See that PostgreSQL is running and that Airflow's connection {CONNECTION_ID} is right, then reload. "
    advice += "The API server's log has PostgreSQL's own message."
    return _render_error(request, 503, "The database does not respond", advice)


def _render_error(request: Request, status: int, heading: str, advice: str) -> Response:
    return _render_page("error.html", request.url.path.rpartition("/")[2], status, heading=heading, advice=advice)


def _render_page(view: str, tab: str, status: int = 200, **variables: Any) -> Response:
    headers = {"Cache-Control": "no-store", "Content-Security-Policy": "frame-ancestors 'self'"}
    return HTMLResponse(render_template("page.html", view=view, tab=tab, in_airflow=True, **variables), status, headers)
