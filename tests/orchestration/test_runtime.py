from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.providers.common.compat.sdk import AirflowFailException
from airflow.sdk.execution_time.context import set_current_context

from ntl_tasks.config import Settings
from ntl_tasks.errors import NtlError
from ntl_tasks.orchestration.connections import to_connection_json
from ntl_tasks.orchestration.runtime import get_source_credentials, open_task_context, should_wait
from ntl_tasks.store.db.engine import Database
from tests.support.airflow_runs import fetch_tuples


@pytest.fixture
def database(create_database_url, tmp_path, monkeypatch):
    """An empty database, set as the connection of a running task."""
    database = Database(create_database_url())
    (tmp_path / "ntl.toml").touch()
    monkeypatch.setenv("NTL_CONFIG", str(tmp_path / "ntl.toml"))
    monkeypatch.setenv("AIRFLOW_CONN_NTL_DEFAULT", to_connection_json(database))
    instance = SimpleNamespace(dag_id="ntl_daily", run_id="a run", task_id="release.score", map_index=2)
    with set_current_context({"ti": instance, "task": SimpleNamespace(execution_timeout=timedelta(minutes=7))}):
        yield database


def test_task_initializes_an_empty_database_and_sets_the_statement_timeout(database):
    with open_task_context() as project:
        assert fetch_tuples(project.database, "SHOW statement_timeout") == [("7min",)]
    assert fetch_tuples(database, "SELECT run_id, step, error FROM ntl.steps") == [("a run", "release.score[2]", None)]


@pytest.mark.parametrize(("raised", "expected"), [(NtlError, AirflowFailException), (OSError, OSError)])
def test_only_ntl_errors_fail_without_a_retry(database, raised, expected):
    with pytest.raises(expected, match="the cause"), open_task_context():
        raise raised("the cause")


def test_task_without_the_connection_fails_without_a_fallback(database, tmp_path, monkeypatch):
    monkeypatch.delenv("AIRFLOW_CONN_NTL_DEFAULT")
    monkeypatch.setenv("NTL_DATABASE_URL", database.url)
    with pytest.raises(NtlError, match="no connection ntl_default"), open_task_context():
        pass
    assert not (tmp_path / ".ntl").exists()


def test_source_credentials_come_from_the_airflow_connection(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_BUCKET", "aws://made:up@/?region_name=nowhere")
    credentials = get_source_credentials("bucket")
    assert (credentials.login, credentials.password, credentials.extra) == ("made", "up", {"region_name": "nowhere"})


@pytest.mark.parametrize(
    ("run_type", "hours_waited", "expected"),
    [("scheduled", 5.9, True), ("scheduled", 6.1, False), ("manual", 0, False), ("backfill", 0, False)],
)
def test_only_a_scheduled_run_waits_for_at_most_wait_hours(run_type, hours_waited, expected):
    run = SimpleNamespace(run_type=run_type, start_date=datetime.now(UTC) - timedelta(hours=hours_waited))
    assert should_wait(run, Settings()) is expected
