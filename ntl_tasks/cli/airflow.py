"""The commands that run the project's own Airflow."""

import logging
import subprocess
import time
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from ntl_tasks.cli.context import Force, build_day_option, describe_database, open_project
from ntl_tasks.cli.terminal import print_line
from ntl_tasks.common.dag_ids import DAILY_DAG_ID
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.run_spec import require_finished_day, require_ordered_days

if TYPE_CHECKING:
    from ntl_tasks.pipeline.context import PipelineContext

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def up(
    context: typer.Context,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: the first free one from 8080.")] = None,
) -> None:
    """Run Airflow's UI and scheduler until interrupted."""
    from ntl_tasks.local.airflow import run_airflow

    with (
        suppress(KeyboardInterrupt),
        open_project(context) as project,
        run_airflow(project.file, project.database, scheduled=True, port=port) as airflow,
    ):
        schedule, zone = project.settings.pipeline.refresh_schedule, project.settings.timezone
        print_line(f"Airflow is running at {airflow.url}")
        print_line(f"  username: {airflow.username}")
        print_line(f"  password: {airflow.password}")
        print_line(describe_database(project.database))
        print_line(f"Daily runs at midnight and refreshes at `{schedule}`, in {zone}")
        print_line("Press Ctrl-C to stop.")
        while True:
            airflow.require_alive()
            time.sleep(1)


@app.command()
def backfill(
    context: typer.Context,
    first: Annotated[date, build_day_option("--from", "The first day.")],
    last: Annotated[date, build_day_option("--to", "The last day, which is included.")],
    force: Force = False,
) -> None:
    """Run a range of days through Airflow, two at a time, and wait for them."""
    require_ordered_days(first, last)
    with open_project(context) as project:
        run_days(project, first, last, force)


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def airflow(context: typer.Context) -> None:
    """Airflow's own CLI, set up for this project."""
    from ntl_tasks.local.airflow_home import AIRFLOW_COMMAND, open_airflow_home

    with open_project(context) as project, open_airflow_home(project.file, project.database) as home:
        # Airflow's CLI reads DAGs from its database, which only a running DAG processor would update.
        home.run_once(str(project.file.path.stat().st_mtime_ns), ["dags", "reserialize"], "Reading the DAGs")
        with subprocess.Popen([*AIRFLOW_COMMAND, *(context.args or ["--help"])], env=home.environment) as process:
            try:
                exit_code = process.wait()
            finally:
                process.terminate()  # after a signal, the process must exit before its database stops
                process.wait()
    raise typer.Exit(exit_code)


def run_days(project: PipelineContext, first: date, last: date, force: bool = False) -> None:
    from ntl_tasks.local.airflow import run_airflow
    from ntl_tasks.local.airflow_queries import fetch_failed_steps
    from ntl_tasks.local.backfill import run_backfill
    from ntl_tasks.store.releases.lifecycle import fetch_live_release

    zone = project.settings.timezone
    require_finished_day(last, zone)
    with project.database.transaction() as transaction:
        if fetch_live_release(transaction) is None:
            log.info("The first run after an install is slower, since it compiles the numeric code")
    with run_airflow(project.file, project.database, scheduled=False) as airflow:
        failed_runs = run_backfill(airflow, first, last, zone, force)
    if not failed_runs:
        return
    lines = [f"{len(failed_runs)} of {(last - first).days + 1} days failed."]
    with project.database.transaction() as transaction:
        for day, run_id in failed_runs.items():
            steps = fetch_failed_steps(transaction, DAILY_DAG_ID, run_id)
            lines += [f"{day}, {step.step}: {step.error or 'it was killed.'}" for step in steps] or [str(day)]
    raise NtlError("\n".join([*lines, f"The tasks' logs are in {project.file.home / 'airflow' / 'logs'}."]))
