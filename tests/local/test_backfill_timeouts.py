"""`run_backfill` against a stub of Airflow's REST API, on a simulated clock."""

import time
from datetime import date
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import httpx
import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.local.airflow_api import AirflowClient
from ntl_tasks.local.backfill import run_backfill

DAY = date(2024, 3, 1)
PAUSED_BACKFILL = {"id": 7, "is_paused": True, "completed_at": None}


@pytest.fixture
def server(monkeypatch):
    """The stub's state. From `finishes_at` seconds on, nothing conflicts and the day's run has succeeded."""
    state = SimpleNamespace(
        seconds=0, finishes_at=900, dag_paused_at=900, conflicts=False, run_state="queued", backfills=[], errors=[]
    )

    def advance_clock(seconds):
        state.seconds += seconds

    def handle_request(_transport, request):
        is_finished, resource = state.seconds >= state.finishes_at, request.url.path.rpartition("/")[2]
        if state.errors and state.errors[0] == (request.method, resource):
            state.errors.pop(0)
            return httpx.Response(503, text="Service Unavailable")
        if request.method == "POST":
            return httpx.Response(409 if state.conflicts and not is_finished else 200, json={"id": 8})
        run = {"dag_run_id": "run", "run_type": "backfill", "logical_date": f"{DAY}T00:00:00Z"}
        bodies = {
            "ntl_daily": {"is_paused": state.seconds >= state.dag_paused_at},
            "dagRuns": {"dag_runs": [{**run, "state": "success" if is_finished else state.run_state}]},
            "backfills": {"backfills": state.backfills},
            "cancel": {},
        }
        return httpx.Response(200, json={**bodies[resource], "total_entries": 1})

    monkeypatch.setattr(time, "sleep", advance_clock)
    monkeypatch.setattr(time, "monotonic", lambda: state.seconds)
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", handle_request)
    return state


def backfill_one_day():
    return run_backfill(AirflowClient("http://127.0.0.1:18080", "admin", "made-up"), DAY, DAY, ZoneInfo("UTC"))


@pytest.mark.parametrize(
    ("conditions", "expected_message", "max_seconds"),
    [
        ({"conflicts": True, "backfills": [PAUSED_BACKFILL]}, "Backfill 7 of ntl_daily is paused.*Resume or", 90),
        ({"backfills": [PAUSED_BACKFILL]}, "Backfill 7 of ntl_daily is paused", 90),
        ({"dag_paused_at": 5, "run_state": "running"}, "ntl_daily is paused.*dags unpause", 90),
        ({"conflicts": True}, "started no run", 630),
        ({}, "started no run", 630),
    ],
)
def test_stalled_backfill_times_out_with_the_cause(server, conditions, expected_message, max_seconds):
    vars(server).update(conditions)
    with pytest.raises(NtlError, match=expected_message):
        backfill_one_day()
    assert server.seconds <= max_seconds


@pytest.mark.parametrize("conflicts", [True, False])
def test_running_run_outlasts_the_timeouts(server, conflicts):
    vars(server).update(conflicts=conflicts, run_state="running", finishes_at=700)
    assert backfill_one_day() == {}


def test_backfill_retries_after_http_503(server):
    vars(server).update(finishes_at=0, errors=[("GET", "ntl_daily"), ("POST", "backfills"), ("GET", "dagRuns")])
    assert backfill_one_day() == {}
    assert server.errors == []


def test_persistent_http_503_is_reported(server):
    server.errors = [("GET", "ntl_daily")] * 100
    with pytest.raises(NtlError, match="Service Unavailable"):
        backfill_one_day()
