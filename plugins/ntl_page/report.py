"""The report: the page's views of the whole site as one file, for people who have no Airflow login."""

import gzip
from base64 import b64encode
from dataclasses import replace
from datetime import UTC, date, datetime

from ntl_page.cold_start_preview import get_cold_start_preview
from ntl_page.health import Health, get_health
from ntl_page.quality import get_quality
from ntl_page.render import get_chart_library, render_template
from ntl_tasks.pipeline.context import PipelineContext


def render_report(project: PipelineContext, first: date | None = None, last: date | None = None) -> str:
    return render_template(
        "report.html",
        in_airflow=False,
        created_at=datetime.now(UTC),
        quality=get_quality(project, first, last),
        health=_redact_messages(get_health(project)),
        newcomers=get_cold_start_preview(project),
        compressed_library=b64encode(gzip.compress(get_chart_library(), 6)).decode(),
    )


def _redact_messages(health: Health) -> Health:
    """Keep only which check or step failed: its message can quote a file, and therefore a user id."""
    status = health.status
    problems = [
        replace(problem, message=f"{problem.message.partition(': ')[0]}.") if problem.quotes_input else problem
        for problem in status.problems
    ]
    checks = [
        check if check.outcome == "passed" else replace(check, message="The details are in Airflow.")
        for check in status.checks
    ]
    return replace(health, status=replace(status, problems=problems, checks=checks), rejected_files=[])
