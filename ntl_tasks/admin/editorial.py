"""Editorial rules: blocks and pins. Each operation returns a message for the editor."""

from datetime import UTC, datetime

from ntl_tasks.config.base import normalize_label
from ntl_tasks.errors import NtlError, suggest_choice
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.releases import editorial
from ntl_tasks.store.releases.lifecycle import fetch_live_release, lock_releases, update_duplicate_clusters

_MAX_LISTED_IDS = 5


def block_article(context: PipelineContext, article_id: str) -> str:
    with context.database.transaction() as transaction:
        editorial.insert_block(transaction, article_id=article_id)
    with context.database.transaction() as transaction:  # a second one, so that the block itself waits for no lock
        _update_live_clusters(transaction)
        block = next((block for block in editorial.fetch_blocks(transaction) if block.article_id == article_id), None)
    if block and block.duplicate_ids:
        return f"Blocked article {article_id}, and the rest of its story: {format_ids(block.duplicate_ids)}."
    if block and block.is_matched:
        return f"Blocked article {article_id}."
    # Not an error: an editor may block an article before it is loaded.
    return f"Blocked article {article_id}. It has not been loaded, so check the id. For a category, use --category."


def block_category(context: PipelineContext, category: str) -> str:
    category = normalize_label(category)
    with context.database.transaction() as transaction:
        matches = editorial.match_categories(transaction, category)
        if matches and not any(matches.values()):
            suggestion = suggest_choice(category, matches)
            raise NtlError(f"No article has the category or subcategory {category}. {suggestion}")
        editorial.insert_block(transaction, category=category)
    return f"Blocked category {category}."


def remove_block(context: PipelineContext, article_id: str | None, category: str | None) -> str:
    category = category and normalize_label(category)
    name = f"category {category}" if article_id is None else f"article {article_id}"
    with context.database.transaction() as transaction:
        if not editorial.delete_block(transaction, article_id=article_id, category=category):
            raise NtlError(f"There is no block on {name}. `ntl block --list` shows them.")
    return f"Unblocked {name}."


def pin_article(context: PipelineContext, article_id: str, rank: int, until: datetime) -> str:
    end_time = until.isoformat(sep=" ", timespec="minutes")
    if until <= datetime.now(UTC):
        raise NtlError(f"{end_time} has passed. Give --until a future time.")
    with context.database.transaction() as transaction:
        editorial.upsert_pin(transaction, article_id, rank, until)
        _update_live_clusters(transaction)
        pin = next((pin for pin in editorial.fetch_pins(transaction) if pin.article_id == article_id), None)
        if pin and pin.is_blocked:
            raise NtlError(f"Article {article_id} is blocked or withdrawn, so a pin would not show it.")
    message = f"Pinned article {article_id} to rank {rank} until {end_time}."
    if pin and pin.pending_cause:
        message += f" The pin is pending, because the article is {pin.pending_cause}: check the id and --until."
    return message


def unpin_article(context: PipelineContext, article_id: str) -> str:
    with context.database.transaction() as transaction:
        if not editorial.delete_pin(transaction, article_id):
            raise NtlError(f"Article {article_id} is not pinned. `ntl pin --list` shows those that are.")
    return f"Unpinned article {article_id}."


def format_ids(article_ids: list[str]) -> str:
    """Join the first few of `article_ids`, and count the rest."""
    omitted_count = len(article_ids) - _MAX_LISTED_IDS
    return ", ".join(article_ids[:_MAX_LISTED_IDS]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def _update_live_clusters(transaction: Transaction) -> None:
    lock_releases(transaction)
    if release := fetch_live_release(transaction):
        update_duplicate_clusters(transaction, release)
