"""The user lookup view: one user's list and the inputs behind it."""

import random
from collections import Counter
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from ntl_tasks.admin.explain import Explanation, explain_user
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.releases.lifecycle import fetch_live_release
from ntl_tasks.store.releases.reader import sample_user_ids

Segment = Literal["cold", "warm"]


class UserLookup(NamedTuple):
    zone: ZoneInfo
    explanation: Explanation | None = None
    message: str = ""  # why `explanation` is None

    @property
    def interests(self) -> list[tuple[str, float]]:
        """The most read categories: of a cold user's neighbors, or of a warm user."""
        user = self.explanation
        if user and user.neighborhood:
            return user.neighborhood.interests
        reads = Counter(read.category for read in (user.recent_reads if user else ()) if read.category)
        return list(reads.most_common(5))


def look_up_user(project: PipelineContext, user_id: str) -> UserLookup:
    zone = project.settings.timezone
    with project.database.transaction() as transaction:
        if fetch_live_release(transaction) is None:
            return UserLookup(zone, message="No release has been published yet, so no user has a list.")
    if not user_id or "\0" in user_id:  # PostgreSQL text cannot contain NUL, so no id does
        return UserLookup(zone, message="Type a user's id, as it is in the logs.")
    return UserLookup(zone, explain_user(project, user_id))


def sample_user(project: PipelineContext, segment: Segment) -> UserLookup:
    with project.database.transaction() as transaction:
        user_ids = sample_user_ids(transaction, warm=segment == "warm", count=200)
    if not user_ids:
        return UserLookup(project.settings.timezone, message=f"No {segment} user has a list of their own yet.")
    return look_up_user(project, random.choice(user_ids))
