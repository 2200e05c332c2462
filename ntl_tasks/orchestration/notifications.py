"""The failure callbacks that send `pipeline.notifier`.

Airflow calls no task callback when only the task's process is killed on its last try, as by the OOM killer. So a failed
run that has sent no notification sends one. Until the run ends, an Airflow variable records that one was sent.
"""

import logging
from collections.abc import Callable
from copy import deepcopy
from pkgutil import resolve_name
from typing import Any

from airflow.sdk import Variable

from ntl_tasks.config import Settings
from ntl_tasks.errors import NtlError

log = logging.getLogger(__name__)

_EXTERNAL_FAILURE = (
    "Airflow failed the task, which raised no exception: its process was killed, its heartbeat timed out, "
    "or it stayed queued for too long. See the task's and the scheduler's logs, and check the worker's memory."
)


def build_failure_callbacks(settings: Settings) -> tuple[list[Callable[[Any], None]], list[Callable[[Any], None]]]:
    """Return the `on_failure_callback` of the tasks and of the DAG, whose context is that of the last failed task."""

    def notify_task_failure(context: Any) -> None:
        try:
            Variable.set(*_get_sent_marker(context))
        except Exception as error:  # a duplicate notification is better than none
            log.warning("Could not record the notification: %s", type(error).__name__)
        _send_notification(settings, context)

    def notify_run_failure(context: Any) -> None:
        key, expected_value = _get_sent_marker(context)
        value = Variable.get(key, default=None)
        if value != expected_value:
            _send_notification(settings, context)
        if value is not None:
            Variable.delete(key)

    if not settings.pipeline.notifier:
        return [], []
    _build_notifier(settings)  # so that an invalid notifier fails when the DAG is parsed
    return [notify_task_failure], [notify_run_failure]


def _get_sent_marker(context: Any) -> tuple[str, str]:
    """Return the variable's key and value. The value changes when the run is cleared."""
    run = context["dag_run"]
    return f"ntl_notified.{run.dag_id}.{run.run_id}", str(run.clear_number)


def _send_notification(settings: Settings, context: Any) -> None:
    # A notifier renders its templates in place, and one DAG processor can report several failures.
    notifier = _build_notifier(settings)
    # Outside the task's process the context has no `exception`, and an undefined template variable raises.
    notifier({**context, "exception": context.get("exception") or RuntimeError(_EXTERNAL_FAILURE)})


def _build_notifier(settings: Settings) -> Any:
    name = str(settings.pipeline.notifier)
    try:
        return resolve_name(name)(**deepcopy(settings.pipeline.notifier_arguments))
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise NtlError(
            f"pipeline.notifier: cannot construct {name}: {error}. Check its name, its arguments and its provider."
        ) from None
