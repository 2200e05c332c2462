"""The checks before a release goes live: `candidates`, then `lists`, `scores`, `coverage` and `new_readers`."""

from calendar import SATURDAY
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import dropwhile
from statistics import median_low
from zoneinfo import ZoneInfo

import numpy as np

from ntl_tasks.common.sparse import get_row_indices
from ntl_tasks.common.timestamps import MAX_TIMESTAMP, floor_to_midnight, subtract_days, to_date, to_datetime
from ntl_tasks.config import Settings
from ntl_tasks.pipeline.checks.enforcement import is_below_threshold
from ntl_tasks.pipeline.checks.id_matching import classify_read_matches, format_ids
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.serving.release import RecommendationBatch, ReleaseMetadata
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.monitoring.activity import fetch_newest_read_time, fetch_oldest_read_time
from ntl_tasks.store.monitoring.checks import Check
from ntl_tasks.store.monitoring.id_matching import match_reads, read_publication_times
from ntl_tasks.store.releases.lifecycle import Release

_CATALOG_ADVICE = "Look for a missing or rejected file of articles."
_WEEK_DAYS = 7
_MIN_BASELINE_DAYS = 2  # the first day of an undated catalog counts its whole archive
_MAX_LISTED_IDS = 10
_MAX_TOLERATED_DUPLICATES = 2
_REBUILD_ADVICE = "Run again to rebuild the lists. If it recurs, change serving.cold_model or serving.warm_model."


@dataclass(frozen=True)
class PublicationCounts:
    """The articles published in the day before `end`, and in the same span of each of the 7 days before."""

    start: int
    end: int
    count: int
    earlier_counts: list[int]  # the oldest first
    has_last_week: bool  # the logs reach back to the oldest span
    is_weekend: bool

    @property
    def expected_count(self) -> int:
        """The median of the earlier days, or the same weekday's count if that is lower. 0 without a baseline."""
        counts = list(dropwhile(lambda count: not count, self.earlier_counts))
        if (self.is_weekend and not self.has_last_week) or len(counts) < _MIN_BASELINE_DAYS:
            return 0
        return min(median_low(counts), self.earlier_counts[0]) if self.has_last_week else median_low(counts)


def _count_published(transaction: Transaction, published_at: np.ndarray, end: int, zone: ZoneInfo) -> PublicationCounts:
    bounds = [subtract_days(end, days, zone) for days in range(_WEEK_DAYS + 1, -1, -1)]
    *earlier_counts, count = np.diff(published_at.searchsorted(bounds)).tolist()
    has_last_week = earlier_counts[0] > 0 or (fetch_oldest_read_time(transaction) or MAX_TIMESTAMP) < bounds[1]
    is_weekend = any(to_date(timestamp, zone).weekday() >= SATURDAY for timestamp in (bounds[-2], end - 1))
    return PublicationCounts(bounds[-2], end, count, earlier_counts, has_last_week, is_weekend)


def check_candidates(
    transaction: Transaction, spec: RunSpec, candidate_count: int, baseline: Release | None, settings: Settings
) -> tuple[Check, bool]:
    """Return the check, and whether to skip publishing although it has not failed."""
    zone, min_share = settings.timezone, settings.checks.min_coverage
    newest_read_at, midnight = fetch_newest_read_time(transaction), floor_to_midnight(spec.as_of, zone)
    published_at = read_publication_times(transaction)
    published = _count_published(transaction, published_at, spec.as_of, zone)
    # With one export a day, no refresh has the reads of its own day.
    is_idle = spec.is_refresh and (newest_read_at is None or newest_read_at < midnight)
    awaits_export = is_idle and not ((published_at >= midnight) & (published_at < spec.as_of)).any()
    summary = f"There are {candidate_count:,} candidates"
    if (
        baseline
        and baseline.settings.get("serving", {}).get("candidate_hours", 0) <= settings.serving.candidate_hours
        and is_below_threshold(candidate_count, baseline.candidates, min_share)
        and (awaits_export or not _is_quiet_day(candidate_count, published, min_share))
    ):
        message = f"{summary}, where release {baseline.release_id} had {baseline.candidates:,}."
        if is_idle:
            return Check("candidates", "warned", f"{message} Nothing is published until newer logs arrive."), True
        return Check("candidates", "failed", f"{message} {_CATALOG_ADVICE}"), False

    if spec.is_refresh and newest_read_at is not None and newest_read_at < spec.as_of:
        # The catalog need not be more recent than the reads.
        published = _count_published(transaction, published_at, newest_read_at + 1, zone)
    if candidate_count and is_below_threshold(published.count, published.expected_count, min_share):
        return _check_stalled_catalog(transaction, published, settings), False
    if not candidate_count:
        message = (
            f"No article was published in the {settings.serving.candidate_hours:g} hours before "
            f"{to_datetime(spec.as_of, zone).isoformat()}, and a release without candidates is never "
            "published. If that is usual, raise serving.candidate_hours."
        )
        return Check("candidates", "warned", message), True
    return Check("candidates", "passed", f"{summary}."), False


def _is_quiet_day(candidate_count: int, published: PublicationCounts, min_share: float) -> bool:
    """Return whether so few candidates are expected: a week ago had as few articles, or it is the first weekend."""
    if published.has_last_week:
        return not is_below_threshold(candidate_count, published.earlier_counts[0], min_share)
    return candidate_count > 0 and published.is_weekend


def _check_stalled_catalog(transaction: Transaction, published: PublicationCounts, settings: Settings) -> Check:
    """Few new articles may be a holiday. If users read articles that the catalog lacks, a file is missing."""
    matches = match_reads(transaction, settings.timezone, published.start, published.end)
    end = to_datetime(published.end, settings.timezone).isoformat(timespec="minutes")
    message = (
        f"The catalog has {published.count:,} new articles in the day before {end}, where {published.expected_count:,} "
        f"is usual, and {matches.unmatched_share:.0%} of the reads are of articles that it lacks. {_CATALOG_ADVICE}"
    )
    is_confirmed = classify_read_matches(matches, settings) != "passed"
    return Check("candidates", "failed" if is_confirmed else "warned", message, cause="stalled_catalog")


class ReleaseStatistics:
    """The counts that the checks need, accumulated while a release's batches are streamed to the database."""

    def __init__(self, metadata: ReleaseMetadata) -> None:
        self.metadata = metadata
        self.user_count = self.warm_user_count = self.fallback_user_count = self.missing_list_count = 0
        self.non_finite_count = _count_non_finite_scores(metadata.default_batch)
        self._is_listed = np.zeros(len(metadata.article_ids) + 1, bool)  # the last is for the padding, -1

    @property
    def listed_article_count(self) -> int:
        return int(self._is_listed[:-1].sum())

    def accumulate(self, batches: Iterable[RecommendationBatch]) -> Iterator[RecommendationBatch]:
        for batch in batches:
            self.user_count += len(batch.user_ids)
            self.warm_user_count += int(batch.is_warm.sum())
            self.fallback_user_count += int(batch.lists.is_fallback.sum())
            self.missing_list_count += _count_missing_lists(batch, self.metadata)
            self.non_finite_count += _count_non_finite_scores(batch)
            self._is_listed[batch.lists.candidates.ravel()] = True
            yield batch


def select_baseline_release(releases: Sequence[Release], timestamp: int) -> Release | None:
    """Return the latest daily release in the 7 days before `timestamp`, else the latest refresh.

    A backfilled day may be much smaller than later ones, and a gradual decline would not show between refreshes.
    """
    as_of = to_datetime(timestamp)
    earlier = [release for release in releases if as_of - timedelta(weeks=1) <= release.as_of < as_of]
    return min(earlier, key=lambda release: release.kind != "daily", default=None)


def check_lists(statistics: ReleaseStatistics, baseline: Release | None, settings: Settings) -> list[Check]:
    return [
        _check_completeness(statistics),
        _check_scores(statistics),
        _check_coverage(statistics, baseline, settings),
        _check_new_readers(statistics.metadata),
    ]


def _count_missing_lists(batch: RecommendationBatch, metadata: ReleaseMetadata) -> int:
    """Count the empty lists beside unread candidates, unless those are a few duplicates of stories that were read."""
    unread_counts = len(metadata.article_ids) - batch.read_counts
    users = np.flatnonzero((batch.lists.candidates[:, :1] < 0).all(axis=1) & (unread_counts > 0))
    seen, clusters = batch.seen[users], metadata.duplicate_clusters
    cluster_count = len(np.unique(clusters))
    read_clusters = np.unique(np.column_stack([get_row_indices(seen), clusters[seen.indices]]), axis=0)
    has_read_all = np.bincount(read_clusters[:, 0], minlength=len(users)) == cluster_count
    return int(np.count_nonzero(~has_read_all | (unread_counts[users] > max(_MAX_TOLERATED_DUPLICATES, cluster_count))))


def _check_new_readers(metadata: ReleaseMetadata) -> Check:
    if not (article_ids := metadata.shilled_ids):
        return Check("new_readers", "passed", "No article has abnormally many new readers.")
    message = (
        "Articles whose readers are abnormally new, and which are ranked by their established readers: "
        f"{len(article_ids):,}, such as {format_ids(article_ids[:_MAX_LISTED_IDS])}. Look for fake user ids."
    )
    return Check("new_readers", "warned", f"{message} If the readers are real, `ntl pin` shows an article to everyone.")


def _count_non_finite_scores(batch: RecommendationBatch) -> int:
    return int(np.count_nonzero(~np.isfinite(batch.lists.scores) & (batch.lists.candidates >= 0)))


def _check_completeness(statistics: ReleaseStatistics) -> Check:
    metadata, user_count, known_count = statistics.metadata, statistics.user_count, statistics.metadata.known_user_count
    if missing_count := statistics.missing_list_count + known_count - user_count:
        message = f"{missing_count:,} of {known_count:,} known users have an unread candidate and no list."
        advice = f"Look for one title or text on many articles, which makes them one story. {_REBUILD_ADVICE}"
        return Check("lists", "failed", f"{message} {advice}", severity=missing_count)
    if not (metadata.default_batch.lists.candidates >= 0).any():
        return Check("lists", "failed", f"The default list is empty. {_REBUILD_ADVICE}", cause="default_list")
    return Check("lists", "passed", f"Of {user_count:,} known users, all with an unread candidate have a list.")


def _check_scores(statistics: ReleaseStatistics) -> Check:
    if count := statistics.non_finite_count:
        advice = "Change serving.cold_model or serving.warm_model until the model is fixed."
        return Check("scores", "failed", f"{count:,} scores are NaN or infinite. {advice}", severity=count)
    return Check("scores", "passed", "Every score is finite.")


def _check_coverage(statistics: ReleaseStatistics, baseline: Release | None, settings: Settings) -> Check:
    min_share, listed_count = settings.checks.min_coverage, statistics.listed_article_count
    user_count, candidate_count = statistics.user_count, len(statistics.metadata.article_ids)
    if baseline and is_below_threshold(user_count, baseline.users, min_share):
        message = f"There are {user_count:,} known users, where release {baseline.release_id} had {baseline.users:,}."
        advice = "Look for unloaded files of reads or installs."
        return Check("coverage", "failed", f"{message} {advice}", severity=1 / (user_count + 1))
    # A model may legitimately concentrate on a few articles, so this only warns.
    is_single_list = listed_count <= settings.serving.k + settings.serving.spare < candidate_count
    if baseline and is_single_list and is_below_threshold(listed_count, baseline.listed_articles, min_share):
        message = f"Everyone gets the same {listed_count:,} articles, where release {baseline.release_id} spread over"
        advice = "Unless the model was changed, look for a spike of reads of a few articles."
        return Check("coverage", "warned", f"{message} {baseline.listed_articles:,}. {advice}")
    return Check("coverage", "passed", f"The lists hold {listed_count:,} of {candidate_count:,} candidates.")
