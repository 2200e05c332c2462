from datetime import UTC, datetime

import pytest
from airflow.listeners.listener import get_listener_manager
from airflow.models.dagrun import DagRun

from tests.support.task_context import parse_dag


@pytest.mark.parametrize(
    ("conf", "old_note", "expected"),
    [
        ({}, None, "Day 2024-03-10 (Asia/Tokyo)"),
        ({"day": "2024-03-01"}, "For Ana", "Day 2024-03-01 (Asia/Tokyo)\n\nFor Ana"),
        ({}, "Day 2024-02-29 (UTC)\n\nFor Ana", "Day 2024-03-10 (Asia/Tokyo)\n\nFor Ana"),
        ({"day": "2999-01-01"}, None, None),
        pytest.param({}, "x" * 990, "x" * 990, id="full note"),
    ],
)
def test_manual_run_gets_its_day_in_the_note(create_project, tmp_path, monkeypatch, conf, old_note, expected):
    run = DagRun("ntl_daily", "run", run_after=datetime(2024, 3, 10, 16, tzinfo=UTC), conf=conf, run_type="manual")
    run.dag = parse_dag("ntl_daily", create_project(tmp_path, 'timezone = "Asia/Tokyo"'), monkeypatch)
    run.note = old_note
    get_listener_manager().hook.on_dag_run_running(dag_run=run, msg="started")
    assert run.note == expected
