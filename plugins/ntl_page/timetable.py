"""The timetable of ntl_daily. The plugin registers it, as Airflow requires of a custom timetable."""

from datetime import datetime, time
from typing import Any

from airflow.timetables.base import DagRunInfo
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.utils.types import DagRunType
from pendulum import DateTime, from_timestamp


class LocalDayTimetable(CronDataIntervalTimetable):
    """Puts a run's local day in its id, such as `backfill__2024-03-01T23:59:59+09:00`.

    Airflow builds a backfill run's id from `run_after` without calling `generate_run_id`. So `run_after` is the
    last second of the day, in the timetable's zone.
    """

    def next_dagrun_info(self, **arguments: Any) -> DagRunInfo | None:
        info = super().next_dagrun_info(**arguments)
        if info is None:
            return None
        # Where midnight repeats, the interval ends at the second one and the day at the first, which is fold 0.
        midnight = datetime.combine(info.run_after.in_timezone(self._timezone).date(), time(), self._timezone)
        return info._replace(run_after=from_timestamp(midnight.timestamp() - 1).in_timezone(self._timezone))

    def generate_run_id(self, *, run_type: DagRunType, run_after: DateTime, **arguments: Any) -> str:
        if run_type == DagRunType.SCHEDULED:  # the scheduler reads `run_after` back from its database, in UTC
            run_after = run_after.in_timezone(self._timezone)
        return super().generate_run_id(run_type=run_type, run_after=run_after, **arguments)
