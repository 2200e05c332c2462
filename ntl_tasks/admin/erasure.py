"""Erasing users from the events, releases, artifacts and PostgreSQL's statistics."""

from collections.abc import Sequence

from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.artifacts import ArtifactStore
from ntl_tasks.store.db.pg_statistics import purge_statistics
from ntl_tasks.store.events.erasure import erase_user_events
from ntl_tasks.store.releases.lifecycle import delete_user_recommendations, lock_releases


def erase_users(context: PipelineContext, user_ids: Sequence[str]) -> int:
    """Return how many of `user_ids` were in the logs. Idempotent, so it can be repeated after an interruption."""
    user_ids = [user_id.strip() for user_id in user_ids]  # as the load does
    with context.database.transaction() as transaction:
        erased_count = erase_user_events(transaction, user_ids)
        # A publish that switched before this lock has its lists deleted here; a later one finds a new epoch.
        lock_releases(transaction)
        delete_user_recommendations(transaction, user_ids)
    ArtifactStore(context.artifacts_url).clear()
    purge_statistics(context.database, user_ids)
    return erased_count
