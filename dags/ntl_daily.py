"""### The daily run

After a day has ended: load the logs, check them, evaluate the models on that day's reads, and publish lists as of
its end. No run needs an earlier one, and an older day never replaces a newer live release.

- **Trigger** runs the last finished day, or the one that you give as `day`.
- **Backfill** reads its dates in the UI's time zone, and runs each day whose midnight in {zone} is in that range.
  From a zone behind {zone} it runs later days than those you enter, so first set the UI's time zone to {zone}.
- The id of a scheduled or backfill run has its day as the date. Once any run starts, its note names the day too.
- A scheduled run waits in `load` until the day's logs have arrived, for `checks.wait_hours` at most.
- A failed check leaves the live release in place, and its task's log says what to do. Once the missing file has
  arrived, clear that task: it loads new files first. To publish anyway, trigger the day again with `force`.
"""

from datetime import date, timedelta
from typing import Any

from airflow.sdk import DAG, Param, PokeReturnValue, TaskGroup, task
from ntl_page.timetable import LocalDayTimetable

from ntl_tasks.common.dag_ids import DAILY_DAG_ID
from ntl_tasks.config import read_project_file
from ntl_tasks.orchestration.run_date import resolve_run_date
from ntl_tasks.orchestration.runtime import build_dag_options, get_source_credentials, open_task_context, should_wait
from ntl_tasks.orchestration.tasks import add_scoring_tasks, publish
from ntl_tasks.pipeline.run_spec import RunSpec

settings = read_project_file().settings
zone, max_wait = settings.timezone, timedelta(hours=settings.checks.wait_hours)


@task.sensor(
    mode="reschedule",  # frees the worker between pokes
    poke_interval=min(max(max_wait / 10, timedelta(seconds=5)), timedelta(minutes=5)).total_seconds(),
    timeout=(max_wait + timedelta(days=365)).total_seconds(),  # never reached: should_wait ends the wait
)
def load(**context: Any) -> PokeReturnValue:
    """Loads the log files that are new or changed, repeatedly while a scheduled run's day is incomplete."""
    from ntl_tasks.pipeline.check import has_input_arrived
    from ntl_tasks.pipeline.load import load_sources

    with open_task_context() as project:
        run = context["dag_run"]
        day = resolve_run_date(context["params"]["day"], run.logical_date, run.run_after, zone)
        load_sources(project, connections=get_source_credentials)
        return PokeReturnValue(not should_wait(run, settings) or has_input_arrived(project, day), day.isoformat())


@task(multiple_outputs=True)
def check(day: str, **context: Any) -> dict[str, str]:
    """Checks that the day's logs have arrived, and that their volume is plausible against recent days."""
    from ntl_tasks.pipeline.check import check_day

    with open_task_context() as project:
        check_day(project, run_day := date.fromisoformat(day), context["params"]["force"])
        return {"holdout": str(RunSpec.for_holdout(run_day, zone)), "release": str(RunSpec.for_release(run_day, zone))}


@task
def evaluate(day: str) -> None:
    """Compares the lists made before the day with what was read on it, and stores the results in ntl.metrics."""
    from ntl_tasks.pipeline.evaluate import evaluate_day

    with open_task_context() as project:
        evaluate_day(project, date.fromisoformat(day))


day_param = Param(None, type=["null", "string"], format="date", description="Empty: the last finished day.")
with DAG(
    DAILY_DAG_ID,
    description="From a day's logs to metrics and published lists",
    doc_md=__doc__.format(zone=zone.key),
    schedule=LocalDayTimetable("0 0 * * *", zone.key),
    max_active_runs=2,  # a run that waits for its logs leaves a slot for a manual run
    catchup=False,
    **build_dag_options(settings, task_timeout=timedelta(hours=3), day=day_param),
) as dag:
    day: Any = load()
    run_specs: Any = check(day)
    with TaskGroup("holdout", tooltip="As of the start of the day"):
        evaluated = add_scoring_tasks(run_specs["holdout"], settings.pipeline.shards) >> evaluate(day)
    with TaskGroup("release", tooltip="As of the end of the day"):
        scored = add_scoring_tasks(run_specs["release"], settings.pipeline.shards)
    [evaluated, scored] >> publish(run_specs["release"])
