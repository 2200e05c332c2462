"""The profile, neighborhood and reads behind a user's live list, for `ntl explain` and the page."""

from dataclasses import dataclass

from ntl_tasks.common.timestamps import subtract_days, to_timestamp
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.monitoring.activity import UserRead, fetch_user_reads
from ntl_tasks.store.releases.lifecycle import Release, fetch_live_release
from ntl_tasks.store.releases.reader import KnownUser, Neighborhood, Recommendation, fetch_known_user, fetch_served_list

NO_RELEASE_MESSAGE = "No release has been published yet. Start `ntl up`, or run `ntl run --day YYYY-MM-DD`."


@dataclass(frozen=True)
class GenreCount:
    name: str
    apps: int
    is_ignored: bool


@dataclass(frozen=True)
class Explanation:
    """All as of the live release. It names no other user."""

    user_id: str
    release: Release
    segment: str  # cold, warm or unknown
    is_fallback: bool
    genres: list[GenreCount]
    neighborhood: Neighborhood | None  # None unless the user is cold
    recent_reads: list[UserRead]
    recommendations: list[Recommendation]


def explain_user(context: PipelineContext, user_id: str) -> Explanation:
    from ntl_tasks.store.events.reader import read_genre_profile  # imports NumPy, which `ntl status` does not need

    with context.database.transaction(snapshot=True) as transaction:
        release = require_live_release(transaction)
        user = fetch_known_user(transaction, user_id)
        # The settings may have changed since; those of the release made the list.
        ignored = release.settings["ntl"]["ignored_genres"]
        as_of = to_timestamp(release.as_of)
        since = subtract_days(as_of, release.settings["history"]["window_days"], context.settings.timezone)
        profile = read_genre_profile(transaction, user_id, as_of)
        return Explanation(
            user_id=user_id,
            release=release,
            segment=get_user_segment(user),
            is_fallback=user is not None and user.is_fallback,
            genres=[GenreCount(genre, app_count, genre in ignored) for genre, app_count in profile],
            neighborhood=user.neighborhood if user else None,
            recent_reads=fetch_user_reads(transaction, user_id, since, as_of),
            recommendations=fetch_served_list(transaction, user_id),
        )


def get_user_segment(user: KnownUser | None) -> str:
    return "unknown" if user is None else "warm" if user.is_warm else "cold"


def require_live_release(transaction: Transaction) -> Release:
    if release := fetch_live_release(transaction):
        return release
    raise NtlError(NO_RELEASE_MESSAGE)
