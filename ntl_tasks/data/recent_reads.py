"""The last day of reads, on which popularity is measured: without crawlers, skewed clocks and shilling."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from ntl_tasks.common.arrays import BoolArray, IndexArray, IntArray, TimestampArray, find_indices
from ntl_tasks.common.timestamps import HOUR_US, MIN_TIMESTAMP
from ntl_tasks.data.context import RecentReads
from ntl_tasks.data.event_index import EventIndex, Interactions

_WINDOW_US = 24 * HOUR_US

# Watermark: outliers are at most this many readers, or this share of an hour's readers if that is more.
_OUTLIER_COUNT, _OUTLIER_SHARE = 10, 0.05
# In the hour before the cutoff, so that a low-traffic site has no outliers.
_MIN_HOURLY_READERS, _MIN_READERS_PER_OUTLIER = 10, 4
_MAX_CLOCK_SKEW_US = 48 * HOUR_US
_MAX_OUTLIER_RATE = 0.3  # of the preceding rate. A normal decline in traffic stays above it
_MIN_DEFICIT = 1  # readers, so that a short random gap is not a cutoff

# Shilling: a burst on an article that also has real readers shows only in a short window. The last holds every read.
_WINDOW_ENDS_US = np.array([HOUR_US // 6, HOUR_US, 6 * HOUR_US])
_TOLERANCE = 0.5  # a legitimate article may have this fraction of the site's share of established readers
_SIGNIFICANCE = 0.02
_MIN_SAMPLE_SIZE = 30  # established readers to rank by, and reads to estimate a window's share from
# Real articles fail the test too, which costs little. An article is reported only when the evidence is strong:
_REPORTED_SITE_SHARE, _REPORTED_RATIO = 1 / 3, 1 / 6  # of established readers: the site's, and the article's to it
_REPORTED_NEW_READERS, _REPORTED_LIGHT_READERS = 100, 20  # either count
_MAX_LIGHT_READS = 3  # articles read by a light reader


@dataclass(frozen=True)
class RecentActivity:
    """Users and articles are rows of the event index."""

    newest_read_at: int
    readers: IndexArray
    interactions: Interactions  # of `readers`, in the 24 hours up to `newest_read_at`
    is_counted: BoolArray  # by interaction
    shilled_articles: IndexArray

    def count_readers(self, article_count: int) -> IntArray:
        return np.bincount(self.interactions.article[self.is_counted], minlength=article_count)

    def select_reads(self, event_index: EventIndex, candidate_indices: IndexArray) -> RecentReads:
        """Return the reads of the articles whose entry in `candidate_indices` is not -1."""
        reads, candidate = self.interactions, candidate_indices[self.interactions.article]
        indices = np.flatnonzero(self.is_counted & (candidate >= 0))
        columns: tuple[np.ndarray, ...] = (reads.row_indices, candidate, reads.first_at, reads.last_at, reads.rating)
        return RecentReads(event_index.user_hashes[self.readers], *(column[indices] for column in columns))


def build_recent_activity(event_index: EventIndex, last_read_at: TimestampArray) -> RecentActivity:
    """`last_read_at` is each user's last read in `event_index`, or MIN_TIMESTAMP to exclude the user."""
    newest_read_at = estimate_newest_read(last_read_at)
    since = max(newest_read_at - _WINDOW_US, MIN_TIMESTAMP + 1)
    readers = find_indices(last_read_at >= since)
    reads = event_index.get_interactions(readers, since, newest_read_at + 1)
    is_excluded, shilled = detect_shilling(reads, event_index.has_read_before(readers, since), newest_read_at)
    return RecentActivity(newest_read_at, readers, reads, ~is_excluded, shilled)


def estimate_newest_read(last_read_at: TimestampArray) -> int:
    """Return the event-time watermark: the newest read, ignoring a few readers stamped after the export's cutoff.

    `last_read_at` holds each user's last read, or MIN_TIMESTAMP. The cutoff is the change point after which the count
    of readers falls furthest below `_MAX_OUTLIER_RATE` times the count that the hour before predicts.
    """
    times = np.sort(last_read_at[last_read_at > MIN_TIMESTAMP])
    if not len(times):
        return MIN_TIMESTAMP
    cutoffs = times[::-1][: _OUTLIER_COUNT + 1 + int(_OUTLIER_SHARE * len(times))]
    later_count = np.arange(len(cutoffs))
    hourly_count = len(times) - later_count - times.searchsorted(cutoffs - HOUR_US)
    limit = np.clip(_OUTLIER_COUNT, _OUTLIER_SHARE * hourly_count, hourly_count / _MIN_READERS_PER_OUTLIER)
    limit[hourly_count < _MIN_HOURLY_READERS] = 0
    is_plausible = (later_count <= limit) & (cutoffs[0] - cutoffs <= _MAX_CLOCK_SKEW_US)
    expected_count = hourly_count[is_plausible].max() * ((cutoffs[0] - cutoffs) / HOUR_US)
    deficit = np.where(is_plausible, _MAX_OUTLIER_RATE * expected_count - later_count, -1)
    return int(cutoffs[deficit.argmax() if deficit.max() > _MIN_DEFICIT else 0])


def detect_shilling(reads: Interactions, has_history: BoolArray, newest_read_at: int) -> tuple[BoolArray, IndexArray]:
    """Return a mask of the reads to exclude, and the articles to report as promoted by new user ids.

    New ids are excluded in each (article, window) whose established readers, those with history, are improbably few.
    The test is binomial, against `_TOLERANCE` times the share of established readers among the other articles' reads.
    """
    article, is_established = reads.article, has_history[reads.row_indices]
    articles = np.flatnonzero(np.bincount(article[~is_established])).astype(np.int32)
    if not len(articles) or np.count_nonzero(has_history) < _MIN_SAMPLE_SIZE:
        return np.zeros(len(article), bool), articles[:0]
    shape = (len(articles) + 1, len(_WINDOW_ENDS_US) + 1)  # the last row sums the articles without a new reader
    article_rows = np.full(article.max() + 1, len(articles))
    article_rows[articles] = np.arange(len(articles))
    cell = article_rows[article] * shape[1] + _WINDOW_ENDS_US.searchsorted(newest_read_at - reads.first_at)
    is_light = ~is_established & (np.diff(reads.indptr) <= _MAX_LIGHT_READS)[reads.row_indices]
    total, established, light = (
        np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).cumsum(axis=1)
        for cells in (cell, cell[is_established], cell[is_light])
    )
    site_share = (established.sum(axis=0) - established) / (total.sum(axis=0) - total + 1)
    # The share varies over the day, so the lower of the window's and the day's counts. A window that holds few other
    # reads falls back to the day's.
    has_estimate = total.sum(axis=0) - total >= _MIN_SAMPLE_SIZE
    site_share = np.minimum(np.where(has_estimate, site_share, 1), site_share[:, -1:])

    is_abnormal = established < _TOLERANCE * site_share * total
    probability = bdtr(established[is_abnormal], total[is_abnormal], _TOLERANCE * site_share[is_abnormal])
    is_abnormal[is_abnormal] = probability < _SIGNIFICANCE
    is_reported = (
        is_abnormal
        & ((total - established >= _REPORTED_NEW_READERS) | (light >= _REPORTED_LIGHT_READERS))
        & (site_share >= _REPORTED_SITE_SHARE)
        & (established < _REPORTED_RATIO * site_share * total)
    )
    # A read belongs to its own window and to every longer one.
    is_affected = np.logical_or.accumulate(is_abnormal[:, ::-1], axis=1)[:, ::-1]
    return is_affected.ravel()[cell] & ~is_established, articles[is_reported[:-1].any(axis=1)]
