"""The state of the pipeline, for `ntl status` and the page. Its errors are the problems of the view ntl.health."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from ntl_tasks.admin.explain import NO_RELEASE_MESSAGE
from ntl_tasks.common.timestamps import get_last_finished_day, list_days
from ntl_tasks.config import Settings
from ntl_tasks.config.settings import CheckSettings
from ntl_tasks.pipeline.checks.loaded_files import check_files, check_future_reads
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.monitoring import checks as monitoring
from ntl_tasks.store.monitoring.activity import fetch_outdated_days
from ntl_tasks.store.monitoring.checks import HealthRow, LatestCheck, StepRecord
from ntl_tasks.store.releases.editorial import list_rule_problems
from ntl_tasks.store.releases.lifecycle import Release, fetch_retained_releases

_MAX_LISTED_DAYS = 21
# Evaluated on each call, so that they show from the load on and no longer than their cause.
_LIVE_CHECKS = ("files", "future_reads")


@dataclass(frozen=True)
class Problem:
    message: str  # says what to do
    is_error: bool  # else a warning. An error fails `ntl status --check`
    dag_id: str | None = None  # of the run it comes from, if any
    run_id: str | None = None
    quotes_input: bool = False  # after its first colon, the message may quote a file


@dataclass(frozen=True)
class Status:
    live: Release | None
    releases: list[Release]  # all that are retained, newest first
    newest_event: datetime | None
    checks: list[LatestCheck]
    steps: list[StepRecord]
    problems: list[Problem]  # errors first

    @property
    def is_healthy(self) -> bool:
        return not any(problem.is_error for problem in self.problems)


def get_status(context: PipelineContext) -> Status:
    with context.database.transaction(snapshot=True) as transaction:
        health, releases = monitoring.fetch_health(transaction), fetch_retained_releases(transaction)
        checks, steps = monitoring.fetch_latest_checks(transaction), monitoring.fetch_latest_steps(transaction)
        problems = [
            *_find_freshness_problems(health, context.settings.checks),
            *_find_input_problems(transaction, context.settings, checks),
            *_find_run_problems(checks, steps),
            *_find_metric_problems(transaction, context.settings.timezone),
        ]
    live = next((release for release in releases if release.is_live), None)
    problems.sort(key=lambda problem: not problem.is_error)
    return Status(live, releases, health.newest_event_at, checks, steps, problems)


def format_age(since: datetime) -> str:
    minutes = (datetime.now(UTC) - since).total_seconds() / 60
    if minutes < 120:
        return f"{minutes:.0f} minute{'' if round(minutes) == 1 else 's'}"
    return f"{minutes / 60:.0f} hours" if minutes < 72 * 60 else f"{minutes / 60 / 24:,.0f} days"


def _find_input_problems(transaction: Transaction, settings: Settings, checks: list[LatestCheck]) -> Iterator[Problem]:
    if (files_check := check_files(transaction)).outcome != "passed":
        message = f"A file is rejected, so its rows are missing: {files_check.message} Fix, remove or `ntl unload` it."
        runs = ((check.dag_id, check.run_id) for check in checks if check.message == files_check.message)
        dag_id, run_id = next(runs, (None, None))
        yield Problem(message, True, dag_id, run_id, quotes_input=True)
    if (future := check_future_reads(transaction, settings)).outcome != "passed":
        yield Problem(future.message, False)
    for problem in list_rule_problems(transaction):
        yield Problem(f"An editors' rule has no effect: {problem}", False, quotes_input=True)


def _find_freshness_problems(health: HealthRow, limits: CheckSettings) -> Iterator[Problem]:
    """The settings take precedence: the limits of ntl.health are those of the latest run, and NULL before the first."""
    if health.as_of is None:
        yield Problem(NO_RELEASE_MESSAGE, True)
    else:
        max_hours = limits.max_release_age_hours or (health.max_release_age or timedelta.max) / timedelta(hours=1)
        advice = "A rollback holds it." if health.held_since else "Check that the scheduler runs and its runs succeed."
        yield from _check_age("live release", health.as_of, max_hours, advice)
    if health.held_since:
        message = f"A rollback has held release {health.release_id} for {format_age(health.held_since)}."
        yield Problem(f"{message} No newer one goes live until `ntl resume`.", False)
    if health.newest_event_at is None:
        yield Problem("No read has been loaded yet. Run `ntl load`.", True)
    else:
        advice = "Check that the export still writes files."
        yield from _check_age("newest event", health.newest_event_at, limits.max_event_age_hours, advice)


def _check_age(subject: str, since: datetime, max_hours: float, advice: str) -> Iterator[Problem]:
    if (datetime.now(UTC) - since) / timedelta(hours=1) > max_hours:
        message = f"The {subject} is stale: {format_age(since)} old, and the limit is {max_hours:g} hours."
        yield Problem(f"{message} {advice}", True)


def _find_run_problems(checks: Sequence[LatestCheck], steps: Sequence[StepRecord]) -> Iterator[Problem]:
    reported = set()
    for check in sorted(checks, key=lambda check: not check.is_blocking):
        if check.outcome == "passed" or check.message in reported or check.is_superseded or check.name in _LIVE_CHECKS:
            continue
        reported.add(check.message)
        run = "the refresh" if check.kind == "refresh" else check.day
        message = f"Check {check.name} of {run} {check.outcome}: {check.message}"
        yield Problem(message, check.is_blocking, check.dag_id, check.run_id, quotes_input=True)
    for step in steps:
        if step.error and not any(message in step.error for message in reported):
            message = f"Step {step.step} of {step.dag_id} failed: {step.error}"
            yield Problem(message, False, step.dag_id, step.run_id, quotes_input=True)


def _find_metric_problems(transaction: Transaction, zone: ZoneInfo) -> Iterator[Problem]:
    """A day is due if it has ended and has reads, or lies between two days that were run."""
    finished_days, last_day = monitoring.fetch_finished_days(transaction), get_last_finished_day(zone)
    due_days = {day for day in monitoring.fetch_days_with_reads(transaction, zone) if day <= last_day}
    if finished_days:
        due_days.update(list_days(min(finished_days), max(finished_days)))
    if missing_days := sorted(due_days - finished_days):
        message = f"Days not run: {_format_days(missing_days)}."
        yield Problem(f"{message} They have no metrics until `ntl backfill` runs them.", False)
    if outdated_days := fetch_outdated_days(transaction):
        message = f"Days whose metrics late events have outdated: {_format_days(outdated_days)}."
        yield Problem(f"{message} Run them again with `ntl backfill`.", False)


def _format_days(days: Sequence[date]) -> str:
    latest = ", ".join(map(str, days[-_MAX_LISTED_DAYS:]))
    omitted_count = len(days) - _MAX_LISTED_DAYS
    return f"{latest}, and {omitted_count} more from {days[0]} on" if omitted_count > 0 else latest
