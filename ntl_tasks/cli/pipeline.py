"""The commands that run the DAGs' tasks in one process: load, run and refresh. `ntl unload` reverts a load."""

from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ntl_tasks.cli.context import Force, build_day_option, open_project, parse_time
from ntl_tasks.cli.terminal import print_line, print_table
from ntl_tasks.common.dag_ids import REFRESH_DAG_ID
from ntl_tasks.common.timestamps import get_last_finished_day
from ntl_tasks.errors import NtlError

if TYPE_CHECKING:
    from ntl_tasks.config import ProjectFile

app = typer.Typer()

_NO_FILES_MESSAGE = "No file matches any source. Check each `path` in {}."


@app.command()
def load(
    context: typer.Context,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Preview each source, and write nothing.")] = False,
    reload: Annotated[
        bool, typer.Option("--reload", help="Reread all files with the current settings, even if that removes events.")
    ] = False,
    restore: Annotated[
        list[str] | None, typer.Option("--restore", metavar="FILE", help="Load an unloaded file again. Repeatable.")
    ] = None,
) -> None:
    """Load new and changed log files into PostgreSQL."""
    from ntl_tasks.admin.unload import restore_files
    from ntl_tasks.config import read_project_file
    from ntl_tasks.pipeline.load import load_sources
    from ntl_tasks.pipeline.step_recording import record_step

    if dry_run:
        _print_previews(read_project_file(context.obj))
        return
    with open_project(context) as project, record_step(project, "load"):
        if restore:
            restore_files(project, restore)
        report = load_sources(project, reload=reload)
    if report.is_empty:
        raise NtlError(_NO_FILES_MESSAGE.format(project.file.path))
    if rejected := report.rejected_files:
        names = ", ".join(dict.fromkeys(row.file for row in rejected[:5]))
        advice = "Fix, remove or `ntl unload` each"
        if any("ntl load --reload" in row.problem for row in rejected):
            advice = "Restore the settings, or apply them with `ntl load --reload`"
        raise NtlError(f"{len(rejected)} rejected ({names}). {advice}; the rest is loaded.")


@app.command()
def unload(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Paths or URLs, as in ntl.files.")],
    earlier: Annotated[bool, typer.Option("--earlier", help="Remove only their overwritten versions.")] = False,
) -> None:
    """Remove the rows of bad files. Their content is skipped, under any name, until `ntl load --restore`."""
    from ntl_tasks.admin.unload import unload_files

    with open_project(context) as project:
        row_count = unload_files(project, files, earlier=earlier)
    print_line(f"Removed {row_count:,} rows that no other file contains. The next run or refresh rebuilds the lists.")


@app.command()
def run(
    context: typer.Context,
    day: Annotated[date | None, build_day_option("--day", "Default: the last finished day.")] = None,
    force: Force = False,
) -> None:
    """Run one day without Airflow: load, check, fit, score, evaluate and publish."""
    with open_project(context, pooled=True) as project:
        from ntl_tasks.pipeline.runner import run_day

        run_day(project, day or get_last_finished_day(project.settings.timezone), force)


@app.command()
def refresh(
    context: typer.Context,
    as_of: Annotated[str | None, typer.Option("--at", metavar="INSTANT", help="In ISO 8601. Default: now.")] = None,
    force: Force = False,
) -> None:
    """Publish lists with the newest articles, users and reads, from the day's fit."""
    with open_project(context, dag_id=REFRESH_DAG_ID, pooled=True) as project:
        from ntl_tasks.pipeline.runner import run_refresh

        now = datetime.now(UTC).replace(microsecond=0)
        run_refresh(project, parse_time(as_of, project.settings.timezone) if as_of else now, force)


def _print_previews(project_file: ProjectFile) -> None:
    """Show how the start of each source's first and last file would be parsed."""
    from ntl_tasks.config.sources import COLUMNS
    from ntl_tasks.ingest.loader import build_source_schemas
    from ntl_tasks.ingest.preview import preview_file
    from ntl_tasks.ingest.source_schema import FileRejectedError
    from ntl_tasks.ingest.validation.file_validation import describe_rejection
    from ntl_tasks.pipeline.load import find_all_files

    all_files, errors = find_all_files(project_file), []
    if not all_files:
        raise NtlError(_NO_FILES_MESSAGE.format(project_file.path))
    for source, schema in build_source_schemas(project_file.settings).items():
        files = [file for file in all_files if file.source == source]
        print_line(f"{source}: {len(files):,} file{'' if len(files) == 1 else 's'}", style="bold")
        for file in files[:1] + files[1:][-1:]:
            try:
                preview = preview_file(file, schema)
            except FileRejectedError as error:
                errors.append(f"{file.path} would be rejected: {describe_rejection(error, file.path, schema)}")
                continue
            counts = f"{preview.accepted_count:,} accepted, {preview.filtered_count:,} filtered out"
            print_line(f"{file.path}, from its start: {counts}, {preview.rejected_count:,} rejected")
            header = [name if name == column else f"{name} = {column}" for name, column in preview.columns.items()]
            print_table(header, preview.rows)
            if missing := ", ".join(name for name in COLUMNS[source] if name not in preview.columns):
                print_line(f" not found: {missing}. If the file has one under another name, add it to `columns`.")
            for line_number, reason in preview.rejections:
                print_line(f" line {line_number:,}: {reason}")
            print_line()
    if errors:
        raise NtlError("\n".join(errors))
