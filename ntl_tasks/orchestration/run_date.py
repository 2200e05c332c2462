"""The day that a run of ntl_daily processes."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from ntl_tasks.pipeline.run_spec import require_finished_day


def resolve_run_date(
    requested_day: str | None, logical_date: datetime | None, run_after: datetime, zone: ZoneInfo
) -> date:
    """Return `requested_day`, else the day of `logical_date`, but at most the last day finished at `run_after`.

    The data interval is not used: it depends on how the run was started. The Trigger button's logical date is now.
    """
    if requested_day:
        return require_finished_day(date.fromisoformat(requested_day), zone)
    # Independent of the wall clock, so that a run that is cleared later processes the same day.
    # The timetable sets run_after to the last second of the day.
    last_finished = (run_after.astimezone(UTC) + timedelta(seconds=1)).astimezone(zone).date() - timedelta(days=1)
    return min(logical_date.astimezone(zone).date(), last_finished) if logical_date else last_finished
