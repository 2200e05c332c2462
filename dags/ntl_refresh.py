"""### The refresh

Between daily runs: load what has arrived, and publish lists that reflect the newest articles, users and reads. The
models are those fitted as of midnight. `pipeline.refresh_schedule` says how often; the default is hourly.

A failed check leaves the live release in place, and its task's log says what to do. To publish anyway,
trigger a run with `force`. While yesterday's reads are late, the refresh warns and continues from the last fit.
"""

from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, TaskGroup, task
from airflow.timetables.trigger import CronTriggerTimetable

from ntl_tasks.common.dag_ids import REFRESH_DAG_ID
from ntl_tasks.config import read_project_file
from ntl_tasks.orchestration.runtime import build_dag_options, get_source_credentials, open_task_context
from ntl_tasks.orchestration.tasks import add_scoring_tasks, publish
from ntl_tasks.pipeline.run_spec import RunSpec

settings = read_project_file().settings


@task
def load() -> None:
    """Loads the log files that are new or changed."""
    from ntl_tasks.pipeline.load import load_sources

    with open_task_context() as project:
        load_sources(project, connections=get_source_credentials)


@task
def check(**context: Any) -> str:
    """Checks the loaded logs, and that no day whose checks failed would be published."""
    from ntl_tasks.pipeline.check import check_refresh

    with open_task_context() as project:
        run_spec = RunSpec.for_refresh(context["dag_run"].logical_date or context["dag_run"].run_after)
        check_refresh(project, run_spec, context["params"]["force"])
        return str(run_spec)


with DAG(
    REFRESH_DAG_ID,
    description="Fresh lists from the day's models",
    doc_md=__doc__,
    schedule=CronTriggerTimetable(settings.pipeline.refresh_schedule, timezone=settings.timezone.key),
    max_active_runs=1,
    catchup=False,
    **build_dag_options(settings, task_timeout=timedelta(hours=1)),
) as dag:
    run_spec = load() >> check()
    with TaskGroup("refresh", tooltip="As of the run's logical date"):
        scored = add_scoring_tasks(run_spec, settings.pipeline.shards)
    scored >> publish(run_spec)
