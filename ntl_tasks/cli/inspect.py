"""The inspection commands: recommend, explain, status, sql and report."""

import csv
import sys
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from ntl_tasks.cli.context import Raw, build_day_option, describe_database, open_project
from ntl_tasks.cli.terminal import format_cell, format_local_time, print_line, print_table
from ntl_tasks.errors import report_full_disk
from ntl_tasks.escaping import escape_formula
from ntl_tasks.pipeline.run_spec import require_ordered_days

if TYPE_CHECKING:
    from ntl_tasks.pipeline.context import PipelineContext
    from ntl_tasks.store.releases.lifecycle import Release
    from ntl_tasks.store.releases.reader import Recommendation

app = typer.Typer()

_SEGMENT_DESCRIPTIONS = {
    "cold": "is cold: they have a profile and no history",
    "warm": "is warm: they have a history",
    "unknown": "is unknown, and gets the default list",
}


@app.command()
def recommend(
    context: typer.Context,
    user: Annotated[str, typer.Argument(help="A user's id. An unknown one gets the default list.")],
    k: Annotated[int | None, typer.Option("--k", "-k", min=1, max=100_000, help="Default: serving.k.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="ARTICLE", help="Omit this article. Repeatable.")] = None,
) -> None:
    """Print a user's live list, exactly as the app gets it."""
    with open_project(context, read_only=True) as project:
        print_list(project, user, k, exclude or ())


@app.command()
def explain(context: typer.Context, user: Annotated[str, typer.Argument(help="A user's id.")]) -> None:
    """Print the profile, neighborhood, interests and reads behind a user's live list."""
    from ntl_tasks.admin.explain import explain_user

    with open_project(context, read_only=True) as project:
        explanation, zone = explain_user(project, user), project.settings.timezone
    _print_heading(explanation.user_id, explanation.segment, explanation.release, zone)
    if explanation.is_fallback:
        print_line("Their model could not score them, so their list is the fallback.")
    genres = [[genre.name, genre.apps, "ignored" if genre.is_ignored else None] for genre in explanation.genres]
    _print_section("Profile", ["genre", "apps", "note"], genres)
    if neighborhood := explanation.neighborhood:
        _print_title("Neighborhood")
        summary = f"Neighbors: {neighborhood.size:,}, with a mean similarity of {neighborhood.mean_similarity:.3f}."
        print_line(summary if neighborhood.size else "No warm user's profile is similar enough to be a neighbor.")
        interests = [[name, f"{mean_reads:.3g}"] for name, mean_reads in neighborhood.interests]
        _print_section("Interests", ["subcategory", "reads per neighbor"], interests)
    reads = [[format_local_time(r.read_at, zone), r.article_id, r.title, r.category] for r in explanation.recent_reads]
    _print_section("Recent reads", ["read at", "article", "headline", "category"], reads)
    _print_title("List")
    _print_recommendations(explanation.recommendations)


@app.command("status")
def print_status(
    context: typer.Context,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if there is an error, for a monitor.")] = False,
) -> None:
    """Print the current problems, releases and the latest checks."""
    from ntl_tasks.admin.status import get_status

    with open_project(context, read_only=True) as project:
        status, zone = get_status(project), project.settings.timezone
    print_line(describe_database(project.database))
    if live := status.live:
        print_line(f"Live release: {live.release_id}, as of {format_local_time(live.as_of, zone)}")
    if status.newest_event:
        print_line(f"Newest event: {format_local_time(status.newest_event, zone)}")
    _print_title("Problems" if status.problems else "No problems")
    for problem in status.problems:
        label, style = ("Error", "red") if problem.is_error else ("Warning", "yellow")
        print_line(f"{label}: {problem.message}", style)
    releases, checks = [], []
    for release in status.releases:
        state = "held" if release.held_since else "live" if release.is_live else None
        counts = (release.candidates, release.cold_users, release.warm_users, release.fallback_users)
        as_of = format_local_time(release.as_of, zone)
        releases.append([release.release_id, as_of, release.kind, state, *map("{:,}".format, counts)])
    for result in status.checks:
        run = f"refresh {format_local_time(result.as_of, zone)}" if result.kind == "refresh" else result.day
        checks.append([run, result.name, result.outcome, result.message])
    header = ["release", "as of", "kind", "state", "candidates", "cold", "warm", "on fallback"]
    _print_section("Releases", header, releases)
    _print_section("Checks", ["run", "check", "outcome", "detail"], checks)
    if check and not status.is_healthy:
        raise typer.Exit(1)


@app.command()
def sql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="Such as: SELECT * FROM ntl.metrics")],
    write: Annotated[bool, typer.Option("--write", help="Allow a statement that changes the database.")] = False,
    raw: Raw = False,
) -> None:
    """Print a query's result as CSV."""
    from ntl_tasks.store.db.sql_command import run_user_sql

    writer = csv.writer(sys.stdout, lineterminator="\n")
    is_terminal = sys.stdout.isatty()
    with open_project(context, read_only=not write) as project:
        for row in run_user_sql(project.database, query, write=write):
            if not raw:
                row = [cell and escape_formula(cell) for cell in row]
            writer.writerow(map(format_cell, row) if is_terminal else row)


@app.command()
def report(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")] = Path("report.html"),
    first: Annotated[
        date | None, build_day_option("--from", "Of the metrics. Default: four weeks up to the last.")
    ] = None,
    last: Annotated[date | None, build_day_option("--to", "Default: the latest day that has metrics.")] = None,
) -> None:
    """Write health, quality and newcomers' lists as one HTML file that holds no user's data."""
    require_ordered_days(first, last)
    with open_project(context, read_only=True) as project:
        from ntl_page.report import render_report

        html = render_report(project, first, last)
    with report_full_disk(out.absolute().parent):
        out.write_text(html, encoding="utf-8")
    print_line(f"Wrote {out}")


def print_list(project: PipelineContext, user_id: str, k: int | None = None, exclude: Sequence[str] = ()) -> None:
    from ntl_tasks.admin.explain import get_user_segment, require_live_release
    from ntl_tasks.store.releases.reader import fetch_known_user, fetch_served_list

    with project.database.transaction(snapshot=True) as transaction:
        release = require_live_release(transaction)
        user = fetch_known_user(transaction, user_id)
        recommendations = fetch_served_list(transaction, user_id, k, exclude)
    _print_heading(user_id, get_user_segment(user), release, project.settings.timezone)
    _print_recommendations(recommendations)


def _print_heading(user_id: str, segment: str, release: Release, zone: ZoneInfo) -> None:
    as_of = format_local_time(release.as_of, zone)
    print_line(f"User {user_id} {_SEGMENT_DESCRIPTIONS[segment]}. The live release is as of {as_of}.", "bold")


def _print_recommendations(recommendations: Sequence[Recommendation]) -> None:
    rows = []
    for row in recommendations:
        score = None if row.score is None else f"{row.score:.4g}"
        rows.append([row.rank, row.article_id, row.title, row.category, score, row.model, row.reason])
    empty_message = "The list is empty: every candidate has been read, excluded, blocked or withdrawn."
    print_table(["rank", "article", "headline", "category", "score", "model", "reason"], rows, empty_message)


def _print_section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        _print_title(title)
        print_table(header, rows)


def _print_title(text: str) -> None:
    print_line()
    print_line(text, "bold")
