"""The editorial commands, block and pin. Both apply to the next call of ntl.recommend."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from ntl_tasks.cli.context import open_project, parse_time
from ntl_tasks.cli.terminal import format_local_time, print_line, print_table
from ntl_tasks.errors import NtlError

if TYPE_CHECKING:
    from ntl_tasks.pipeline.context import PipelineContext

app = typer.Typer()

Article = Annotated[str | None, typer.Argument(help="An article's id.")]
Undo = Annotated[bool, typer.Option("--undo", help="Remove the rule.")]
ShowList = Annotated[bool, typer.Option("--list", help="Show the active rules, which is the default.")]


@app.command()
def block(
    context: typer.Context,
    article: Article = None,
    category: Annotated[str | None, typer.Option(help="Block a category or a subcategory instead.")] = None,
    undo: Undo = False,
    show_list: ShowList = False,
) -> None:
    """Keep an article and its story, or a category, out of every list."""
    from ntl_tasks.admin.editorial import block_article, block_category, remove_block

    target_count = (article is not None) + (category is not None)
    if target_count > 1 or "" in (article, category) or (undo and not target_count) or (show_list and target_count):
        raise NtlError("Give one of ARTICLE, --category or --list. --undo goes with the first two.")
    with open_project(context, read_only=not target_count) as project:
        if undo:
            print_line(remove_block(project, article, category))
        elif article is not None:
            print_line(block_article(project, article))
        elif category is not None:
            print_line(block_category(project, category))
        else:
            _print_blocks(project)


@app.command()
def pin(
    context: typer.Context,
    article: Article = None,
    rank: Annotated[int, typer.Option(min=1, max=1000, help="Its rank in every list.")] = 1,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="In ISO 8601. Default: in 24 hours.")] = None,
    undo: Undo = False,
    show_list: ShowList = False,
) -> None:
    """Put an article at a rank in every list, except for users who have read it."""
    from ntl_tasks.admin.editorial import pin_article, unpin_article

    if (undo and article is None) or (show_list and article is not None):
        raise NtlError("Give either ARTICLE or --list. --undo goes with the first.")
    with open_project(context, read_only=article is None) as project:
        zone = project.settings.timezone
        if article is None:
            _print_pins(project)
        elif undo:
            print_line(unpin_article(project, article))
        else:
            tomorrow = (datetime.now(UTC) + timedelta(hours=24)).astimezone(zone)
            print_line(pin_article(project, article, rank, parse_time(until, zone) if until else tomorrow))


def _print_blocks(project: PipelineContext) -> None:
    from ntl_tasks.admin.editorial import format_ids
    from ntl_tasks.store.releases.editorial import fetch_blocks

    rows = []
    with project.database.transaction() as transaction:
        for row in fetch_blocks(transaction):
            since = format_local_time(row.blocked_at, project.settings.timezone)
            problem = None if row.is_matched else "matches no article"
            rows.append([row.article_id, row.category, row.title, format_ids(row.duplicate_ids), since, problem])
    print_table(["article", "category", "headline", "also blocks", "since", "problem"], rows, "Nothing is blocked.")


def _print_pins(project: PipelineContext) -> None:
    from ntl_tasks.store.releases.editorial import fetch_pins

    rows = []
    with project.database.transaction() as transaction:
        for row in fetch_pins(transaction):
            until = format_local_time(row.until, project.settings.timezone)
            state = "blocked or withdrawn" if row.is_blocked else row.pending_cause and f"pending: {row.pending_cause}"
            rows.append([row.rank, row.article_id, row.title, until, state])
    print_table(["rank", "article", "headline", "until", "not shown"], rows, "Nothing is pinned.")
