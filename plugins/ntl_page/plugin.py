"""Puts the page in Airflow's menu and on our DAGs, and registers the daily timetable and listener."""

import asyncio
from importlib import import_module
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

from ntl_page import run_note
from ntl_page.timetable import LocalDayTimetable


class _App:
    """Every Airflow process loads its plugins, each task included. So the page is imported by its first request."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        routes = await asyncio.to_thread(import_module, "ntl_page.routes")
        await routes.app(scope, receive, send)


_DAG_IDS = ["ntl_daily", "ntl_refresh"]
_ICON = (files("ntl_page") / "static" / "icon.svg").read_text(encoding="utf-8")
# The URL is relative, so it follows Airflow's base URL.
_VIEW = {"name": "Recommendations", "href": "ntl/health", "icon": f"data:image/svg+xml,{quote(_ICON)}"}


class RecommendationsPlugin(AirflowPlugin):
    name = "ntl"
    timetables: Any = [LocalDayTimetable]
    listeners: Any = [run_note]
    fastapi_apps: Any = [{"name": "Recommendations", "app": _App(), "url_prefix": "/ntl"}]
    external_views: Any = [
        {**_VIEW, "destination": "nav", "url_route": "recommendations", "nav_top_level": True},
        {**_VIEW, "destination": "dag", "url_route": "dag-recommendations", "applies_to": {"dag_id": _DAG_IDS}},
    ]
