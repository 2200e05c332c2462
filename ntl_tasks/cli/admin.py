"""The administration commands: rollback, resume, forget, grant and migrate."""

from typing import Annotated

import typer

from ntl_tasks.cli.context import get_database_url, open_database, open_project
from ntl_tasks.cli.terminal import format_local_time, print_line

app = typer.Typer()


@app.command()
def rollback(
    context: typer.Context,
    release_id: Annotated[
        int | None, typer.Option("--to", metavar="RELEASE", help="An id from `ntl status`. Default: the previous one.")
    ] = None,
) -> None:
    """Make an earlier release live immediately, and hold it until `ntl resume`."""
    from ntl_tasks.admin.rollback import roll_back_release

    with open_project(context) as project:
        release = roll_back_release(project, release_id)
    as_of = format_local_time(release.as_of, project.settings.timezone)
    print_line(f"Release {release.release_id}, as of {as_of}, is live. It is held until `ntl resume`.")


@app.command()
def resume(context: typer.Context) -> None:
    """End a rollback: the latest release goes live, and so will newer ones."""
    from ntl_tasks.admin.rollback import resume_publishing

    with open_project(context) as project:
        release = resume_publishing(project)
    if release is None:
        print_line("No rollback is in force.")
    else:
        as_of = format_local_time(release.as_of, project.settings.timezone)
        print_line(f"Release {release.release_id}, as of {as_of}, is live.")


@app.command()
def forget(
    context: typer.Context, users: Annotated[list[str], typer.Argument(metavar="USER...", help="Ids, as in the logs.")]
) -> None:
    """Erase users permanently. Loading the same files again does not restore them."""
    from ntl_tasks.admin.erasure import erase_users

    user_ids = sorted(set(users))
    with open_project(context) as project:
        match_count = erase_users(project, user_ids)
    counts = f"{len(user_ids):,}, of whom {match_count:,} were in the logs"
    print_line(f"Users forgotten: {counts}. Their events will not load again.")


@app.command()
def grant(
    context: typer.Context,
    role: Annotated[str, typer.Argument(help="An existing PostgreSQL role.")],
    editor: Annotated[bool, typer.Option("--editor", help="Let it change blocks and pins instead.")] = False,
) -> None:
    """Let a role read the lists, but not the logs."""
    from ntl_tasks.store.db.grants import grant_privileges

    with open_project(context) as project:
        grant_privileges(project.database, role, editor=editor)
    if editor:
        print_line(f"{role} can change ntl.blocks and ntl.pins, and read ntl.articles.")
    else:
        print_line(f"{role} can call ntl.recommend, and read ntl.recommendations, ntl.releases and ntl.health.")


@app.command()
def migrate(context: typer.Context) -> None:
    """Upgrade the database schema to this version of ntl. The app is served throughout."""
    from ntl_tasks.config import read_project_file
    from ntl_tasks.store.db.migrations import migrate_schema
    from ntl_tasks.store.db.server_marker import record_external_database

    file = read_project_file(context.obj)
    with open_database(file, get_database_url()) as database:
        old_version, new_version = migrate_schema(database)
        record_external_database(file, database)
    if old_version == new_version:
        print_line(f"The schema of {database.label} is up to date, at version {new_version}.")
    else:
        print_line(f"Migrated {database.label} from version {old_version} to {new_version}.")
