"""`ntl demo` and `ntl init`."""

import logging
import os
import shlex
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from ntl_tasks.cli.airflow import run_days
from ntl_tasks.cli.context import connect_project, get_database_url
from ntl_tasks.cli.inspect import print_list
from ntl_tasks.cli.terminal import print_line
from ntl_tasks.errors import NtlError

log = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def demo(
    context: typer.Context,
    directory: Annotated[Path, typer.Option("--folder", help="An earlier demo there is replaced.")] = Path("demo"),
    days: Annotated[int, typer.Option(min=1, max=7, help="How many days to run.")] = 3,
) -> None:
    """Generate synthetic logs, run several days through Airflow, and print the metrics and some lists."""
    from ntl_tasks.cli.metric_tables import print_stored_metrics
    from ntl_tasks.config import ProjectFile, find_settings_path, read_project_file
    from ntl_tasks.local.demo import create_demo
    from ntl_tasks.store.releases.reader import sample_user_ids

    path, home, last_day = create_demo(directory.expanduser().resolve(), context.obj)
    if get_database_url():
        log.info("The demo keeps its synthetic data out of NTL_DATABASE_URL. Unset that to look at the demo later.")
    with connect_project(ProjectFile(path=path, home=home, settings=read_project_file(path).settings), None) as project:
        run_days(project, last_day - timedelta(days=days - 1), last_day)
        print_line("These figures come from synthetic logs, and say nothing about real readers.")
        print_stored_metrics(project)
        with project.database.transaction() as transaction:
            user_ids = [user_id for warm in (False, True) for user_id in sample_user_ids(transaction, warm=warm)]
        for user_id in user_ids:
            print_line()
            print_list(project, user_id)
    is_default = find_settings_path() == path and not get_database_url()
    command = "ntl" if is_default else f"ntl --config {shlex.quote(str(path))}"
    print_line()
    print_line(f"Next: `{command} up` shows these runs in Airflow's UI. `ntl init` starts your own project.")


@app.command()
def init(context: typer.Context) -> None:
    """Write a commented ntl.toml."""
    path = Path(context.obj or os.environ.get("NTL_CONFIG") or "ntl.toml").expanduser().resolve()
    if path.exists():
        raise NtlError(f"{path} already exists. Edit it, or move it first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((files("ntl_tasks.local") / "template.toml").read_bytes())
    print_line(f"Wrote {path}")
    print_line("Set your time zone and the paths of your logs in it, and try them with `ntl load --dry-run`.")
