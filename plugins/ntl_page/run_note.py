"""A listener that writes a daily run's day into its note, for runs whose id cannot hold it.

A task can write the note but cannot read it, and would replace a user's text. The scheduler can do both.
"""

import re
from typing import Any
from zoneinfo import ZoneInfo

from airflow.listeners import hookimpl

_DAY_LINE = re.compile(r"\ADay \d{4}-\d\d-\d\d \(\S+\)\s*")
_MAX_NOTE_LENGTH = 1000  # of Airflow's column; a longer value would fail the scheduler's transaction


@hookimpl
def on_dag_run_running(dag_run: Any) -> None:
    """Make the day the first line of `dag_run.note`. Airflow logs an exception and starts the run regardless."""
    if dag_run.dag_id != "ntl_daily":
        return
    from ntl_tasks.errors import NtlError
    from ntl_tasks.orchestration.run_date import resolve_run_date

    zone = ZoneInfo(dag_run.dag.timetable.serialize()["timezone"])
    try:
        day = resolve_run_date((dag_run.conf or {}).get("day"), dag_run.logical_date, dag_run.run_after, zone)
    except NtlError:  # `load` fails with the cause
        return
    note = f"Day {day} ({zone.key})\n\n{_DAY_LINE.sub('', dag_run.note or '')}".strip()
    if len(note) <= _MAX_NOTE_LENGTH:
        dag_run.note = note
