"""The editorial rules: the tables ntl.blocks and ntl.pins, which ntl.recommend reads at each call."""

from dataclasses import dataclass
from datetime import datetime

from ntl_tasks.store.db.engine import Transaction


@dataclass(frozen=True)
class Block:
    article_id: str | None
    category: str | None
    title: str | None
    blocked_at: datetime
    is_matched: bool  # some loaded article has this id, category or subcategory
    duplicate_ids: list[str]  # its near-duplicates in the live release, which the block covers


@dataclass(frozen=True)
class Pin:
    rank: int
    article_id: str
    title: str | None
    until: datetime
    is_blocked: bool  # or withdrawn; either overrides the pin
    pending_cause: str | None  # "not loaded" or "not published"; None unless the pin is pending


def insert_block(transaction: Transaction, article_id: str | None = None, category: str | None = None) -> None:
    transaction.run("editorial.insert_block", article_id=article_id, category=category)


def delete_block(transaction: Transaction, article_id: str | None = None, category: str | None = None) -> bool:
    """Return whether the block existed."""
    return transaction.run("editorial.delete_block", article_id=article_id, category=category) > 0


def fetch_blocks(transaction: Transaction) -> list[Block]:
    return [Block(*row) for row in transaction.fetch_all("editorial.select_blocks")]


def upsert_pin(transaction: Transaction, article_id: str, rank: int, until: datetime) -> None:
    transaction.run("editorial.upsert_pin", article_id=article_id, rank=rank, until=until)


def delete_pin(transaction: Transaction, article_id: str) -> bool:
    """Return whether the pin existed."""
    return transaction.run("editorial.delete_pin", article_id=article_id) > 0


def fetch_pins(transaction: Transaction) -> list[Pin]:
    """Return the pins that have not expired, including pending ones."""
    return [Pin(*row) for row in transaction.fetch_all("editorial.select_pins")]


def list_rule_problems(transaction: Transaction) -> list[str]:
    """Return a sentence for each block that matches no article and for each pending pin. They quote editors' input."""
    problems = [
        f"The block of {'category' if block.article_id is None else 'article'} "
        f"{block.article_id or block.category!r} matches no loaded article."
        for block in fetch_blocks(transaction)
        if not block.is_matched
    ]
    return problems + [
        f"The pin of article {pin.article_id!r} is pending: the article is {pin.pending_cause}."
        for pin in fetch_pins(transaction)
        if pin.pending_cause
    ]


def match_categories(transaction: Transaction, category: str) -> dict[str, bool]:
    """Map each category, subcategory and "category / subcategory" to whether a block of `category` matches it."""
    return dict(transaction.fetch_all("editorial.match_categories", category=category))
