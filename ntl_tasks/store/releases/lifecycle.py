"""The lifecycle of releases: activation, expiry and deletion."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ntl_tasks.store.db.engine import Database, Transaction, load_query


@dataclass(frozen=True)
class Release:
    release_id: int
    as_of: datetime
    kind: str  # daily or refresh
    is_live: bool
    held_since: datetime | None  # when a rollback made it live, until `ntl resume`
    k: int
    cold_model: str
    warm_model: str
    candidates: int
    listed_articles: int  # the candidates that are in some user's list
    cold_users: int
    warm_users: int
    fallback_users: int
    settings: dict[str, Any]
    code_version: str
    data_version: str
    dag_id: str
    run_id: str
    made_at: datetime

    @property
    def users(self) -> int:
        return self.cold_users + self.warm_users

    def has_same_inputs(self, other: Release) -> bool:
        """Return whether `as_of`, settings, code and data are equal, and therefore the lists."""
        inputs = ("as_of", "settings", "code_version", "data_version")
        return all(getattr(self, name) == getattr(other, name) for name in inputs)


def fetch_retained_releases(transaction: Transaction) -> list[Release]:
    """Return the unexpired releases by descending `as_of`, then `made_at`."""
    return [Release(**row._asdict()) for row in transaction.fetch_all("releases.select_retained")]


def fetch_live_release(transaction: Transaction) -> Release | None:
    return next((release for release in fetch_retained_releases(transaction) if release.is_live), None)


def fetch_live_summary(transaction: Transaction) -> dict[str, Any] | None:
    """Return the dashboard summary that was stored with the live release."""
    return transaction.fetch_value("releases.select_live_summary")


def lock_releases(transaction: Transaction) -> None:
    """Take the advisory lock that every change below requires, until the transaction ends."""
    transaction.run("releases.lock")


def activate_release(transaction: Transaction, release: Release, *, hold: bool = False) -> None:
    transaction.run("releases.clear_live")
    transaction.run("releases.set_live", release_id=release.release_id, hold=hold)
    update_duplicate_clusters(transaction, release)
    if not hold:  # a rollback must not wait for this, and the recorded readers cover any earlier as_of
        transaction.run("editorial.rebuild_pin_readers")


def update_duplicate_clusters(transaction: Transaction, release: Release) -> None:
    """Cluster the articles that rules have named since `release` was stored. Requires `lock_releases`."""
    if transaction.fetch_value("duplicate_clusters.has_uncompared_rule", release_id=release.release_id):
        from ntl_tasks.store.releases.duplicate_clusters import write_duplicate_clusters  # imports numba

        write_duplicate_clusters(transaction, release.release_id, release.as_of)


def expire_releases(transaction: Transaction, releases: Sequence[Release]) -> None:
    """Hide `releases`. Deleting their lists is slow, so `delete_expired_releases` does it outside the lock."""
    transaction.run("releases.expire", release_ids=[release.release_id for release in releases])


def delete_user_recommendations(transaction: Transaction, user_ids: Sequence[str]) -> int:
    """Return the number of lists deleted."""
    transaction.run("releases.lock_contents")
    return transaction.run("releases.delete_users", user_ids=list(user_ids))


def delete_expired_releases(database: Database) -> int:
    """Return the number of releases deleted, which is 0 while another process holds the contents lock."""
    with database.transaction() as transaction:
        if not transaction.fetch_value("releases.try_lock_contents"):
            return 0
        expired = transaction.fetch_all("releases.delete_expired")
        for release in expired:
            transaction.run("releases.delete_contents", release_id=release.release_id)
    if expired:
        # The next publish must reuse the space, and an embedded server stops before autovacuum runs.
        with database.connect() as connection:
            connection.autocommit = True
            connection.cursor().execute(load_query("releases.vacuum"))
    return len(expired)
