"""The options that both DAGs share, and the pipeline context of a running task."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowNotFoundException
from airflow.sdk import Connection, Param, get_current_context

from ntl_tasks.config import Settings, read_project_file
from ntl_tasks.errors import NtlError
from ntl_tasks.orchestration.connections import CONNECTION_ID, to_database
from ntl_tasks.orchestration.notifications import build_failure_callbacks
from ntl_tasks.pipeline.context import PipelineContext, RunIdentity
from ntl_tasks.pipeline.step_recording import record_step
from ntl_tasks.store.db.migrations import ensure_schema

if TYPE_CHECKING:
    from ntl_tasks.store.filesystem import Credentials

# The tasks that enforce checks. Clearing one does not clear `load`, so on a later try it loads new files itself.
_CHECKING_TASK_IDS = {"check", "publish"}


class ConnectionLookupError(NtlError):
    """Retried, because Airflow reports a failed lookup, such as an HTTP 503, as a connection that does not exist."""


def build_dag_options(settings: Settings, task_timeout: timedelta, **params: Param) -> dict[str, Any]:
    """Return keyword arguments for DAG. Its run parameters are `params` and `force`."""
    params["force"] = Param(False, type="boolean", description="Accept the checks that fail in this run, and continue.")
    task_callbacks, run_callbacks = build_failure_callbacks(settings)
    default_args = {
        "owner": "ntl",
        "retries": 2,
        "retry_delay": timedelta(seconds=30),
        "retry_exponential_backoff": True,
        "execution_timeout": task_timeout,
        "on_failure_callback": task_callbacks,
    }
    return {"params": params, "default_args": default_args, "on_failure_callback": run_callbacks, "tags": {"ntl"}}


def should_wait(dag_run: Any, settings: Settings) -> bool:
    """A scheduled run waits up to `checks.wait_hours` for its logs. Any other reports their absence at once."""
    waited = datetime.now(UTC) - dag_run.start_date
    return dag_run.run_type == "scheduled" and waited < timedelta(hours=settings.checks.wait_hours)


@contextmanager
def open_task_context() -> Iterator[PipelineContext]:
    """Record the running task as a step. Its statements get the task's timeout, and an NtlError is not retried."""
    context = get_current_context()
    instance, timeout = context["ti"], context["task"].execution_timeout
    try:
        connection = _get_connection(CONNECTION_ID, "Add one of type postgres that names ntl's database.")
        database = replace(to_database(connection), statement_timeout_seconds=timeout.total_seconds() if timeout else 0)
        ensure_schema(database)
        project = PipelineContext(read_project_file(), database, run=RunIdentity(instance.dag_id, instance.run_id))
        # The first shard has the task's name, so that steps are named alike however many shards there are.
        shard = f"[{instance.map_index}]" if (instance.map_index or 0) > 0 else ""
        with record_step(project, instance.task_id + shard):
            if instance.task_id in _CHECKING_TASK_IDS and instance.try_number > 1:
                from ntl_tasks.pipeline.load import load_sources

                load_sources(project, connections=get_source_credentials)
            yield project
    except ConnectionLookupError:
        raise
    except NtlError as error:
        raise AirflowFailException(str(error)) from None


def get_source_credentials(connection_id: str) -> Credentials:
    from ntl_tasks.store.filesystem import Credentials

    connection = _get_connection(connection_id, "Add it, or change the source's `connection` in the settings.")
    return Credentials(connection.login, connection.password, connection.extra_dejson)


def _get_connection(connection_id: str, remedy: str) -> Connection:
    try:
        return Connection.get(connection_id)
    except AirflowNotFoundException:
        raise ConnectionLookupError(
            f"Airflow has no connection {connection_id}. {remedy} "
            "If it exists, Airflow's API server or secrets backend did not respond."
        ) from None
