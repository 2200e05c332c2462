"""Article features: the inputs of the popularity network, which predicts each candidate's share of the reads."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray, TimestampArray
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.timestamps import HOUR_US, MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.data.context import Horizon, ScoringContext
from ntl_tasks.models.blend.conditional_logit import FeatureMatrix, stack_features
from ntl_tasks.models.blend.features.popularity_priors import COUNT_EXPONENT
from ntl_tasks.models.blend.parameters import DailyStatistics

SESSION_GAP_US = HOUR_US // 2
_WINDOWS = {"2m": 1 / 30, "5m": 1 / 12, "15m": 1 / 4, "30m": 1 / 2, "1h": 1, "2h": 2, "4h": 4, "8h": 8, "24h": 1e6}
_WINDOW_HOURS = np.array(list(_WINDOWS.values()))  # before the newest read. The last takes all recent reads
_PRIOR_HALF_LIFE_HOURS = 4.0
_INTERACTION_NAMES = ("log_age", "trend", "log_follow_up_share", "log_in_session_share")


@dataclass(frozen=True)
class ArticleFeatures:
    """One row for each candidate."""

    prior_logit: FloatArray  # added to the network's output
    features: FeatureMatrix
    interaction_features: dict[str, FloatArray]  # inputs of the affinity networks


def get_reference_time(context: ScoringContext) -> int:
    """Return the timestamp at which windows of recent reads end: the newest read, since exports lag."""
    return context.as_of if context.newest_read_at == MIN_TIMESTAMP else context.newest_read_at


def build_article_features(
    context: ScoringContext, title_tokens: csr_array, statistics: DailyStatistics
) -> ArticleFeatures:
    priors = statistics.popularity.compute_priors(context, statistics.as_of, title_tokens)
    if context.horizon == Horizon.HOUR:
        return _build_hour_features(context, priors)
    logit = (priors["hour_prior"] + 0.7 * priors["subcategory_prior"] + priors["title_prior"]) / COUNT_EXPONENT
    return ArticleFeatures(logit, stack_features(priors), dict.fromkeys(_INTERACTION_NAMES, np.zeros(len(logit))))


def _build_hour_features(context: ScoringContext, priors: dict[str, FloatArray]) -> ArticleFeatures:
    recent, end, count = context.recent_reads, get_reference_time(context), len(context.candidates)
    published_at = context.articles.published_at[context.candidates]
    age, observed_hours = (context.as_of - published_at) / HOUR_US, np.maximum(end - published_at, 0) / HOUR_US
    read_counts, follow_ups = np.zeros((count, len(_WINDOWS))), np.zeros((count, 2))
    indptr = np.searchsorted(recent.reader, np.arange(len(recent.user_hashes) + 1))
    _count_reads(indptr, recent.candidate, recent.first_at, end, read_counts, follow_ups)
    read_counts = read_counts.cumsum(axis=1)
    traffic = read_counts.sum(axis=0)
    read_age_sum = np.bincount(recent.candidate, (end - recent.first_at) / HOUR_US, count)
    last_read_at = np.full(count, end - 24 * HOUR_US)
    # A cached kernel's arrays have their own copy of the dtype, for which ufunc.at is ten times slower.
    np.maximum.at(last_read_at, recent.candidate, recent.first_at.view(np.int64))

    # A candidate's exposure is the site's read count in the part of a window after its publication.
    knots = [0, *_WINDOW_HOURS[:-1], observed_hours.max(initial=0) + _WINDOW_HOURS[-2]]
    exposure = np.minimum(np.interp(observed_hours, knots, [0, *traffic])[:, None], traffic)
    prior = np.exp(priors["subcategory_prior"]) * (np.exp2(-age / _PRIOR_HALF_LIFE_HOURS) + 0.01)
    shares = [prior / prior.sum()]
    for window in reversed(range(len(_WINDOWS))):  # the next longer window's share is the prior, worth one read
        shares.insert(0, (read_counts[:, window] + 1) / (exposure[:, window] + 1 / shares[0]))
    log_shares = np.log(shares)

    reads, site_reads, log_share = (dict(zip(_WINDOWS, x, strict=False)) for x in (read_counts.T, traffic, log_shares))
    prior_logit = log_share["30m"]
    columns = {
        "log_relative_share": prior_logit + np.log(max(count, 1)),
        **{f"share_change_{name}": row for name, row in zip(_WINDOWS, np.diff(log_shares, axis=0), strict=True)},
        **{f"log_reads_{name}": np.log(reads[name] + 0.5) for name in ("15m", "1h", "24h")},
        "log_age": np.log(age + 0.1),
        "clipped_age": np.minimum(age, 24) / 8,
        "log_observed_hours": np.log(observed_hours + 0.05),
        "log_last_read_age": np.log((end - last_read_at) / HOUR_US + 0.01),
        "log_mean_read_age": np.log(read_age_sum / np.maximum(reads["24h"], 1) + 0.1),
        "log_daily_share": np.log(reads["24h"] / max(site_reads["24h"], 1) + 1e-4),
        "log_rank": np.log1p(np.sort(-prior_logit).searchsorted(-prior_logit)),
        "log_follow_up_share": np.log((follow_ups[:, 0] + 1) / (reads["2h"] + 2)),
        "log_in_session_share": np.log((follow_ups[:, 1] + 1) / (reads["2h"] + 2)),
        "log_export_lag": np.full(count, np.log(min((context.as_of - end) / HOUR_US, 6) + 0.5)),
        "log_relative_traffic": np.full(count, np.log((site_reads["1h"] + 10) / (site_reads["24h"] / 24 + 10))),
        **priors,
    }
    available = columns | {"trend": log_share["30m"] - log_share["2h"]}
    interactions = {name: available[name] for name in _INTERACTION_NAMES}
    return ArticleFeatures(prior_logit, stack_features(columns), interactions)


@jit_compile
def _count_reads(
    indptr: IntArray, article: IndexArray, times: TimestampArray, end: int, reads: FloatArray, follow_ups: FloatArray
) -> None:
    """Count each read in the shortest window that contains it.

    `follow_ups` counts the reads of the last 2 hours that follow another read: at any gap, and within a session.
    """
    for reader in range(len(indptr) - 1):
        start, stop = indptr[reader], indptr[reader + 1]
        for read in range(start, stop):
            window = len(_WINDOW_HOURS) - 1
            while window > 0 and end - times[read] <= _WINDOW_HOURS[window - 1] * HOUR_US:
                window -= 1
            reads[article[read], window] += 1
            if _WINDOW_HOURS[window] <= 2:
                gap = MAX_TIMESTAMP
                for earlier in range(start, stop):
                    if times[earlier] < times[read]:
                        gap = min(gap, times[read] - times[earlier])
                follow_ups[article[read], 0] += gap < MAX_TIMESTAMP
                follow_ups[article[read], 1] += gap < SESSION_GAP_US
