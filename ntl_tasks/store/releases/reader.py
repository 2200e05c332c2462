"""Reading the live release: a user's list as served, and the data that explains it."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from ntl_tasks.store.db.engine import Transaction


@dataclass(frozen=True)
class Recommendation:
    """A row of ntl.recommend, with the article's headline and category."""

    rank: int
    article_id: str
    score: float | None  # None for a pin
    model: str
    reason: str | None
    release_id: int
    as_of: datetime
    title: str | None
    category: str | None


@dataclass(frozen=True)
class Neighborhood:
    size: int
    mean_similarity: float
    interests: list[tuple[str, float]]  # subcategories with the neighbors' mean reads of each, strongest first


@dataclass(frozen=True)
class KnownUser:
    is_warm: bool
    is_fallback: bool
    neighborhood: Neighborhood | None


def fetch_served_list(
    transaction: Transaction, user_id: str | None, k: int | None = None, exclude: Sequence[str] = ()
) -> list[Recommendation]:
    """Call ntl.recommend. `k` defaults to the live release's serving.k."""
    rows = transaction.fetch_all("release_reader.select_served_list", user_id=user_id, k=k, exclude=list(exclude))
    return [Recommendation(**row._asdict()) for row in rows]


def fetch_known_user(transaction: Transaction, user_id: str) -> KnownUser | None:
    row = transaction.fetch_one("release_reader.select_known_user", user_id=user_id)
    if row is None:
        return None
    neighborhood = None
    if row.neighborhood is not None:
        (size, similarity), *interests = struct.iter_unpack(">if", bytes(row.neighborhood))
        labeled_interests = [(row.subcategories[index], score) for index, score in interests if index >= 0]
        neighborhood = Neighborhood(size, similarity, labeled_interests)
    return KnownUser(row.is_warm, row.is_fallback, neighborhood)


def sample_user_ids(transaction: Transaction, *, warm: bool, count: int = 1) -> list[str]:
    """Return up to `count` users of the live release whose list is not the fallback model's."""
    return [row.user_id for row in transaction.fetch_all("release_reader.sample_user_ids", warm=warm, count=count)]


def fetch_servable_candidates(transaction: Transaction, article_ids: Sequence[str]) -> list[Any]:
    """Return (article_id, cluster_id, category, title) of the live candidates not blocked or withdrawn, in order."""
    return transaction.fetch_all("release_reader.select_servable_candidates", article_ids=list(article_ids))


def fetch_metric_date_range(transaction: Transaction) -> tuple[date, date] | None:
    """Return the first and the last day with metrics."""
    first_day, last_day = transaction.fetch_one("release_reader.select_metric_date_range")
    return (first_day, last_day) if first_day else None
