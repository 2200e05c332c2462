"""Recording checks and the limits of ntl.health, applying the overrides of `force`, and stopping a failed run."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from math import isclose

from ntl_tasks.common.timestamps import floor_to_midnight, to_date, to_datetime
from ntl_tasks.config import Settings
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.run_spec import RunSpec, get_release_kind
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.monitoring import checks as monitoring
from ntl_tasks.store.monitoring.checks import Check

log = logging.getLogger(__name__)

_COUNT_TOLERANCE = 3  # so that random variation alone never fails a small site
_MAX_SEVERITY_RATIO = 2  # a failure that exceeds the forced one by this factor is a new failure
# These persist past midnight, so forcing a day accepts them in the next day's refreshes too.
_INHERITED_CAUSES = ("unmatched_reads", "candidates", "stalled_catalog")

_DAILY_MAX_AGE = timedelta(hours=30)
_GRACE_PERIOD = timedelta(hours=2)  # for a slow or retried refresh
_SCHEDULE_HORIZON = timedelta(days=8)
_MIN_INTERVAL = timedelta(minutes=4)  # a shorter one is a command that was repeated
_INTERVAL_TOLERANCE = 0.02


class CheckFailedError(NtlError):
    """A check failed and no override accepts it."""


def is_below_threshold(count: int, expected_count: float, min_share: float) -> bool:
    return count + _COUNT_TOLERANCE < min_share * expected_count


def apply_overrides(checks: Sequence[Check], overrides: Mapping[str, float]) -> list[Check]:
    """Mark as overridden each failure whose cause is in `overrides`, unless it is far more severe."""
    return [
        replace(check, outcome="overridden")
        if check.outcome == "failed"
        and check.severity <= _MAX_SEVERITY_RATIO * overrides.get(check.cause or check.name, -1)
        else check
        for check in checks
    ]


def enforce_checks(context: PipelineContext, spec: RunSpec, checks: Sequence[Check], *, force: bool) -> None:
    """Store the outcomes in a transaction of their own, and raise CheckFailedError if a failure is not overridden.

    `force` overrides the failures, also for every later run of the same `spec`.
    """
    settings, kind, as_of = context.settings, get_release_kind(spec), to_datetime(spec.as_of)
    # A daily release is as of the end of its day, which is the first microsecond of the next.
    day = to_date(spec.as_of if spec.is_refresh else spec.as_of - 1, settings.timezone)
    with context.database.transaction() as transaction:
        for check in checks:
            if force and check.outcome == "failed":
                monitoring.upsert_override(transaction, check, kind=kind, as_of=as_of)
        overrides = monitoring.fetch_overrides(transaction, kind, as_of)
        if spec.is_refresh:
            midnight = to_datetime(floor_to_midnight(spec.as_of, settings.timezone))
            daily = monitoring.fetch_overrides(transaction, "daily", midnight)
            overrides = {cause: daily[cause] for cause in _INHERITED_CAUSES if cause in daily} | overrides
        checks = apply_overrides(checks, overrides)
        for check in checks:
            level = logging.INFO if check.outcome == "passed" else logging.WARNING
            log.log(level, "Check %s %s: %s", check.name, check.outcome, check.message)
            monitoring.upsert_check(transaction, check, kind=kind, as_of=as_of, day=day, **asdict(context.run))
        max_event_age = timedelta(hours=settings.checks.max_event_age_hours)
        monitoring.set_health_limits(transaction, _compute_max_release_age(transaction, settings), max_event_age)
    if failed := [f"Check {check.name} failed: {check.message}" for check in checks if check.outcome == "failed"]:
        advice = (
            "`ntl refresh --force`, or trigger ntl_refresh with `force` set"
            if spec.is_refresh
            else f"`ntl run --day {day} --force`, or trigger ntl_daily with `day` set to {day} and `force` set"
        )
        raise CheckFailedError(f"{' '.join(failed)} The live release stays. To override, run {advice}.")


def _compute_max_release_age(transaction: Transaction, settings: Settings) -> timedelta:
    """Return `checks.max_release_age_hours`, else the longest interval between running refreshes plus a grace period.

    Refreshes are running if those in the 30 hours before the latest run's instant were started by Airflow's
    scheduler, or at regular intervals as by cron. The wall clock is not used, so an outage keeps the limit.
    """
    if (hours := settings.checks.max_release_age_hours) is not None:
        return timedelta(hours=hours)
    refreshes = monitoring.list_recent_refreshes(transaction, _DAILY_MAX_AGE)
    if not refreshes:
        return _DAILY_MAX_AGE
    scheduled = _list_schedule_intervals(settings, refreshes[-1].as_of)
    observed = [later.as_of - earlier.as_of for earlier, later in pairwise(refreshes)]
    regular = []
    for index, interval in enumerate(observed):
        references = (*scheduled, *observed[:index][-1:])  # the schedule's intervals, and the previous one
        is_repeated = any(isclose(interval / other, 1, rel_tol=_INTERVAL_TOLERANCE) for other in references)
        if is_repeated and interval >= _MIN_INTERVAL:
            regular.append(interval)
    if any(refresh.is_scheduled for refresh in refreshes):
        longest = max(scheduled, default=_DAILY_MAX_AGE)
    elif regular:
        longest = max([min(regular), *scheduled])
    else:
        return _DAILY_MAX_AGE
    return min(longest + _GRACE_PERIOD, _DAILY_MAX_AGE)


def _list_schedule_intervals(settings: Settings, start: datetime) -> set[timedelta]:
    """Return the intervals between the ticks of `pipeline.refresh_schedule` in the week after `start`."""
    # Slow to import, and `ntl status` does not need it.
    from croniter import croniter  # type: ignore[import-untyped]

    schedule = settings.pipeline.refresh_schedule
    if not croniter.is_valid(schedule):
        return set()
    ticks = croniter(schedule, start.astimezone(settings.timezone)).all_next(float)
    end = (start + _SCHEDULE_HORIZON).timestamp()
    pairs = takewhile(lambda pair: pair[0] < end, pairwise(ticks))
    return {timedelta(seconds=later - earlier) for earlier, later in pairs}
