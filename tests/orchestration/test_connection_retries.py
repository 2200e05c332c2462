from datetime import UTC, datetime

import pytest
from airflow.providers.common.compat.sdk import AirflowFailException
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import ErrorResponse

from tests.support.task_context import parse_dag, run_task

SETTINGS = """
[sources.reads]
path = "s3://logs/reads/"
connection = "log_bucket"
[sources.articles]
path = "s3://logs/articles/"
connection = "log_bucket"
"""


class UnavailableSupervisor:
    """Responds to a connection lookup as Airflow's supervisor does after an HTTP 503."""

    def send(self, msg):
        if msg.type == "GetConnection":
            raise AirflowRuntimeError(ErrorResponse(error=ErrorType.API_SERVER_ERROR, detail={"status_code": 503}))


@pytest.mark.parametrize("connection_id", ["ntl_default", "log_bucket"])
def test_connection_lookup_during_an_api_outage_is_retryable(create_project, tmp_path, monkeypatch, connection_id):
    dag = parse_dag("ntl_daily", create_project(tmp_path, SETTINGS), monkeypatch)
    monkeypatch.delenv(f"AIRFLOW_CONN_{connection_id.upper()}", raising=False)
    monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", UnavailableSupervisor(), raising=False)
    with pytest.raises(Exception, match=f"no connection {connection_id}") as raised:
        run_task(dag, "load", logical_date=datetime(2024, 3, 1, tzinfo=UTC))
    assert not isinstance(raised.value, AirflowFailException)
