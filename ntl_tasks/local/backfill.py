"""Running a range of days as an Airflow backfill, and waiting for its runs."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import Any, NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

from ntl_tasks.common.dag_ids import DAILY_DAG_ID
from ntl_tasks.common.timestamps import get_day_end, get_day_start, list_days, to_datetime
from ntl_tasks.errors import NtlError
from ntl_tasks.local.airflow_api import AirflowClient, ConflictError

log = logging.getLogger(__name__)

POLL_SECONDS = 1.5
STALL_CHECK_INTERVAL_SECONDS = 10
PAUSE_TIMEOUT_SECONDS = 60
IDLE_TIMEOUT_SECONDS = 600  # includes the scheduler's startup on a loaded machine
UNFINISHED_STATES = ["queued", "running"]


class _Stall(NamedTuple):
    cause: str
    remedy: str
    timeout_seconds: int = PAUSE_TIMEOUT_SECONDS


def run_backfill(
    airflow: AirflowClient, first_day: date, last_day: date, zone: ZoneInfo, force: bool = False
) -> dict[date, str]:
    """Run every day from `first_day` to `last_day`, even if it has run before. Return the failed run ids by day."""
    if airflow.call("GET", f"dags/{DAILY_DAG_ID}")["is_paused"]:
        raise NtlError(f"{DAILY_DAG_ID} is paused. Use `ntl airflow dags unpause {DAILY_DAG_ID}`.")
    # A bare date would be midnight in UTC.
    since = to_datetime(get_day_start(first_day, zone)).isoformat()
    until = to_datetime(get_day_end(last_day, zone) - 1).isoformat()
    options = {"reprocess_behavior": "completed", "max_active_runs": 2, "dag_run_conf": {"force": force}}
    request = {"dag_id": DAILY_DAG_ID, "from_date": since, "to_date": until, **options}
    for attempt in _poll_until_stalled(airflow):
        with suppress(ConflictError):
            backfill = airflow.call("POST", "backfills", request)
            break
        if attempt == 0:
            log.info("Waiting for Airflow to close an earlier backfill, which it does within 30 s of that one's end")
    days, states = list_days(first_day, last_day), dict[date, str]()
    try:
        # Poll the runs, not the backfill: Airflow can mark it complete early, and omits a day that is already running.
        for _ in _poll_until_stalled(airflow):
            runs = _fetch_daily_runs(airflow, zone, since, until)
            for day in sorted(runs):
                if states.get(day, "queued") != runs[day]["state"]:
                    log.info("%s: %s", day, runs[day]["state"])
                states[day] = runs[day]["state"]
            if missing := [day for day in days if day not in runs]:
                raise NtlError(f"Airflow has no run for {missing[0]}. Run that day with `ntl run --day`.")
            if not any(state in UNFINISHED_STATES for state in states.values()):
                break
    except BaseException:
        with suppress(NtlError):
            airflow.call("PUT", f"backfills/{backfill['id']}/cancel")
        raise
    return {day: runs[day]["dag_run_id"] for day in days if states[day] != "success"}


def cancel_unfinished_runs(airflow: AirflowClient) -> None:
    """Fail the runs of an interrupted command, so that the scheduler does not resume them when it starts."""
    for run in airflow.list_all("dags/~/dagRuns", "dag_runs", state=UNFINISHED_STATES):
        log.info("Canceling the unfinished run %s of %s", run["dag_run_id"], run["dag_id"])
        path = f"dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'])}"
        airflow.call("PATCH", path, {"state": "failed"})
        if run["run_type"] == "scheduled":  # once it is deleted, `ntl up` schedules it again
            airflow.call("DELETE", path)


def _fetch_daily_runs(airflow: AirflowClient, zone: ZoneInfo, since: str, until: str) -> dict[date, Any]:
    """Return each day's earliest run, which is the timetable's. A later one was triggered manually on that day."""
    query = {"logical_date_gte": since, "logical_date_lte": until, "order_by": "-logical_date"}
    runs = airflow.list_all(f"dags/{DAILY_DAG_ID}/dagRuns", "dag_runs", **query)
    return {datetime.fromisoformat(run["logical_date"]).astimezone(zone).date(): run for run in runs}


def _poll_until_stalled(airflow: AirflowClient) -> Iterator[int]:
    """Yield 0, 1, … every POLL_SECONDS. Raise NtlError with the cause once one stall has lasted for its timeout."""
    previous_stall, stalled_since, next_check_at = None, 0.0, 0.0
    for attempt in itertools.count():
        yield attempt
        if (now := time.monotonic()) >= next_check_at:
            stall, next_check_at = _find_stall(airflow, DAILY_DAG_ID), now + STALL_CHECK_INTERVAL_SECONDS
            if stall != previous_stall:
                previous_stall, stalled_since = stall, now
                if stall and stall.timeout_seconds == PAUSE_TIMEOUT_SECONDS:
                    log.warning("%s. Waiting for up to %d s", stall.cause, stall.timeout_seconds)
            elif stall and now - stalled_since >= stall.timeout_seconds:
                cause, remedy, timeout_seconds = stall
                raise NtlError(f"Timed out after {timeout_seconds} s. {cause}. {remedy}, then run the command again.")
        time.sleep(POLL_SECONDS)


def _find_stall(airflow: AirflowClient, dag_id: str) -> _Stall | None:
    """Return why Airflow is executing no run. A running one is no stall, since each task has its own timeout."""
    if airflow.call("GET", f"dags/{dag_id}")["is_paused"]:
        return _Stall(f"{dag_id} is paused", f"Use `ntl airflow dags unpause {dag_id}`")
    runs = airflow.list_all(f"dags/{dag_id}/dagRuns", "dag_runs", state=UNFINISHED_STATES)
    # A paused backfill with no queued run blocks nothing: the scheduler closes it.
    if any(run["state"] == "queued" and run["run_type"] == "backfill" for run in runs):
        for backfill in airflow.list_all("backfills", "backfills", dag_id=dag_id):
            if backfill["is_paused"] and not backfill["completed_at"]:
                cause = f"Backfill {backfill['id']} of {dag_id} is paused, and Airflow runs one backfill at a time"
                return _Stall(cause, f"Resume or cancel it at {airflow.url}/dags/{dag_id}")
    if any(run["state"] == "running" for run in runs):
        return None
    remedy = f"See scheduler.log in NTL_HOME/airflow, and any queued run at {airflow.url}/dags/{dag_id}/runs"
    return _Stall(f"Airflow has started no run of {dag_id}", remedy, IDLE_TIMEOUT_SECONDS)
