"""The Health view: status, event volumes, and loaded and rejected rows."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import dropwhile
from zoneinfo import ZoneInfo

from ntl_tasks.admin.status import Status, get_status
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.monitoring import activity
from ntl_tasks.store.monitoring.checks import StepRecord

_EVENT_DAY_COUNT = 28
_LOAD_DAY_COUNT = 10


@dataclass(frozen=True)
class Health:
    zone: ZoneInfo
    status: Status
    events: list[activity.DailyEventCounts]  # from the first day with reads to that of the newest event
    loads: list[activity.DailyLoadCounts]
    rejections: list[activity.DailyRejectionCount]
    rejected_files: list[activity.RejectedFile]

    @property
    def runs(self) -> dict[tuple[str, str], list[StepRecord]]:
        """The steps by (dag_id, run_id), latest run first."""
        runs: dict[tuple[str, str], list[StepRecord]] = {}
        for step in self.status.steps:
            runs.setdefault((step.dag_id, step.run_id), []).append(step)
        return dict(reversed(runs.items()))


def get_health(project: PipelineContext) -> Health:
    status, zone, events, rejections = get_status(project), project.settings.timezone, [], []
    with project.database.transaction(snapshot=True) as transaction:
        if status.newest_event:
            last = status.newest_event.astimezone(zone).date()
            days = activity.fetch_daily_event_counts(transaction, zone, last - timedelta(_EVENT_DAY_COUNT - 1), last)
            events = list(dropwhile(lambda day: not day.reads, days)) or days
        if loads := activity.fetch_daily_load_counts(transaction, zone, date.min, date.max):
            first = sorted({row.day for row in loads})[-_LOAD_DAY_COUNT:][0]
            loads = [row for row in loads if row.day >= first]
            rejections = activity.fetch_daily_rejection_counts(transaction, zone, first, date.max)
        return Health(zone, status, events, loads, rejections, activity.fetch_rejected_files(transaction))
