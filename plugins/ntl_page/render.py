"""Rendering templates. Values are autoescaped, and the Content-Security-Policy allows only the page's scripts."""

import secrets
from datetime import date, datetime
from functools import cache
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs, get_plotlyjs_version

from ntl_page import charts
from ntl_tasks.admin.status import format_age


@cache
def get_chart_library() -> bytes:
    return get_plotlyjs().encode()


def format_day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def format_time(timestamp: datetime, zone: ZoneInfo) -> str:
    local = timestamp.astimezone(zone)
    return f"{format_day(local)}, {local:%H:%M}"


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def build_run_url(dag_id: str, run_id: str) -> str | None:
    """Return the run's URL relative to the page, or None for a CLI run, which Airflow has no record of."""
    return None if run_id.startswith("cli__") else f"../dags/{quote(dag_id, safe='')}/runs/{quote(run_id, safe='')}"


_LOADER = ChoiceLoader([PackageLoader("ntl_page", "templates"), PackageLoader("ntl_page", "static")])
_ENVIRONMENT = Environment(
    loader=_LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_ENVIRONMENT.filters.update(
    number="{:,}".format, pluralize=format_count, day=format_day, time=format_time, age=format_age
)
_ENVIRONMENT.globals.update(charts=charts, build_run_url=build_run_url, library_version=get_plotlyjs_version())


def render_template(template: str, **variables: Any) -> str:
    return _ENVIRONMENT.get_template(template).render(nonce=secrets.token_urlsafe(), **variables)
