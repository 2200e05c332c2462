"""The documented notifier settings, with Airflow's SmtpNotifier and in-memory stubs of SMTP and variables."""

import re
from email import message_from_string, policy
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from airflow.sdk import Variable

from tests.support.task_context import parse_dag


@pytest.fixture
def variables(monkeypatch):
    stored = {}
    for name, method in {"set": stored.__setitem__, "delete": stored.pop}.items():
        monkeypatch.setattr(Variable, name, method)
    monkeypatch.setattr(Variable, "get", lambda key, default: stored.get(key, default))
    return stored


@pytest.fixture(params=["ntl_daily", "ntl_refresh"])
def dag(request, create_project, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/airflow.md").read_text()
    settings = re.search(r"```toml\n(\[pipeline\]\nnotifier.*?)```", page, re.DOTALL)[1]
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", "smtp://127.0.0.1:2525?disable_ssl=true&disable_tls=true")
    return parse_dag(request.param, create_project(tmp_path, settings), monkeypatch)


def report_failure(dag, task_id=None, clear_number=0, **context):
    """Call the failure callbacks of the task, or else of the DAG, and return the bodies of the emails."""
    run = SimpleNamespace(dag_id=dag.dag_id, run_id="run", clear_number=clear_number)
    context |= {"dag": dag, "dag_run": run, "ti": SimpleNamespace(dag_id=dag.dag_id, task_id="check")}
    with patch("smtplib.SMTP") as client:
        for callback in (dag.get_task(task_id) if task_id else dag).on_failure_callback or []:
            callback(context)
    calls = client.return_value.sendmail.call_args_list
    emails = [message_from_string(call.kwargs["msg"], policy=policy.default) for call in calls]
    return [email.get_body().get_content().strip() for email in emails]


def test_task_failure_without_an_exception_sends_the_possible_causes(dag):
    (body,) = report_failure(dag, "check")
    assert "heartbeat timed out" in body


def test_each_failure_in_one_process_sends_its_own_exception(dag):
    assert report_failure(dag, "check", exception=ValueError("a < b")) == ["a &lt; b"]
    assert report_failure(dag, "check", exception=ValueError("second")) == ["second"]


def test_run_failure_sends_if_no_task_callback_ran(dag, variables):
    (body,) = report_failure(dag)
    assert "was killed" in body


def test_run_failure_after_a_task_callback_sends_no_duplicate(dag, variables):
    report_failure(dag, "check", exception=ValueError("cause"))
    assert report_failure(dag) == []
    assert variables == {}


def test_run_failure_ignores_a_notification_from_before_the_run_was_cleared(dag, variables):
    report_failure(dag, "check", exception=ValueError("cause"))
    assert len(report_failure(dag, clear_number=1)) == 1
