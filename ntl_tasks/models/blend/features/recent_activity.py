"""Tables from the recent reads, with a column for each group: short-term ridge models and co-visitation lifts."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray, TimestampArray
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.sparse import filter_entries
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.data.context import ScoringContext
from ntl_tasks.data.matrices import sum_by_category
from ntl_tasks.models.blend.features.article import SESSION_GAP_US, get_reference_time
from ntl_tasks.models.blend.features.groups import CandidateGroups
from ntl_tasks.models.blend.features.ridge import FeatureVocabulary, RidgeModel, RidgeStatistics
from ntl_tasks.models.blend.features.user import TIME_BIN_COUNT, TIME_BIN_US, UserFeatureLookup

_RIDGE_WINDOW_US = 6 * HOUR_US
_MAX_RIDGE_READS = 12_000  # the latest


class RecentRidgeModels(NamedTuple):
    genre: RidgeModel
    subcategory: RidgeModel
    article: RidgeModel  # from the articles that are no longer candidates
    new_reader_lift: FloatArray  # (1, group_count): lift - 1 among the readers without a history in the fit


class CoVisitation(NamedTuple):
    source_articles: FeatureVocabulary
    same_session_lift: FloatArray  # (source_count, group_count): lift - 1 among the reads that follow the source
    later_session_lift: FloatArray
    time_bin_shares: FloatArray  # (TIME_BIN_COUNT, group_count): each group's share of the bin's reads


def fit_recent_ridges(context: ScoringContext, groups: CandidateGroups, lookup: UserFeatureLookup) -> RecentRidgeModels:
    recent = context.recent_reads
    entries = np.flatnonzero(recent.first_at > get_reference_time(context) - _RIDGE_WINDOW_US)
    if len(entries) > _MAX_RIDGE_READS:
        times = recent.first_at[entries]
        entries = entries[times >= np.partition(times, -_MAX_RIDGE_READS)[-_MAX_RIDGE_READS]]
    hashes, reader = np.unique(recent.user_hashes[recent.reader[entries]], return_inverse=True)
    coordinates = reader, groups.group_indices[recent.candidate[entries]]
    shares = csr_array((1 / np.bincount(reader)[reader], coordinates), shape=(len(hashes), len(groups)))

    is_returning, profiles, history = lookup.find_returning_readers(hashes)
    # Candidates are removed from the histories, since they would leak the targets.
    history = filter_entries(history, np.isin(history.indices, context.candidates, invert=True))

    def fit_ridge(counts: csr_array) -> RidgeModel:
        vocabulary = FeatureVocabulary.from_most_frequent(counts.indices, max_size=256)
        statistics = RidgeStatistics.create_empty(vocabulary, len(groups))
        return statistics.add_readers(counts, shares[is_returning]).solve_ridge()

    subcategory_counts = sum_by_category(history, context.articles.subcategory, len(context.subcategories))
    expected = shares.sum(axis=0) * np.count_nonzero(~is_returning) / max(len(hashes), 1)
    lift = (shares[~is_returning].sum(axis=0) + 3) / (expected + 3) - 1
    return RecentRidgeModels(fit_ridge(profiles), fit_ridge(subcategory_counts), fit_ridge(history), lift[None])


def compute_co_visitation(context: ScoringContext, groups: CandidateGroups) -> CoVisitation:
    recent, end = context.recent_reads, get_reference_time(context)
    article, group = context.candidates[recent.candidate], groups.group_indices[recent.candidate]
    sources = FeatureVocabulary.from_most_frequent(article, max_size=1024)
    pairs = np.zeros((2, len(sources.columns), len(groups)), np.float32)
    indptr = np.searchsorted(recent.reader, np.arange(len(recent.user_hashes) + 1))
    _count_pairs(indptr, sources.get_indices(article), group, recent.first_at, end, pairs)
    marginal = pairs.sum(axis=1, keepdims=True) + groups.share.astype(np.float32)
    expected = pairs.sum(axis=2, keepdims=True) * (marginal / marginal.sum(axis=2, keepdims=True))
    same_session, later_session = (pairs + 1) / (expected + 1) - 1

    cells = (context.as_of - recent.first_at) // TIME_BIN_US * len(groups) + group
    cell_count = TIME_BIN_COUNT * len(groups)
    reads = np.bincount(cells[cells < cell_count], minlength=cell_count).astype(np.float32).reshape(TIME_BIN_COUNT, -1)
    return CoVisitation(sources, same_session, later_session, reads / (reads.sum(axis=1, keepdims=True) + 5))


@jit_compile
def _count_pairs(
    indptr: IntArray, source: IndexArray, group: IndexArray, times: TimestampArray, end: int, pairs: FloatArray
) -> None:
    """Add each reader's ordered pairs of reads to pairs[is_later_session, source, group]."""
    for reader in range(len(indptr) - 1):
        start, stop = indptr[reader], indptr[reader + 1]
        for read in range(start, stop):
            if end - times[read] > TIME_BIN_COUNT * TIME_BIN_US:
                continue
            # The weight falls with the read's age and with the reader's read count.
            weight = 1 / (1 + ((end - times[read]) / (2 * HOUR_US)) ** 2) / np.sqrt(max(stop - start - 1, 1))
            for earlier in range(start, stop):
                if source[earlier] >= 0 and times[earlier] < times[read]:
                    pairs[int(times[read] - times[earlier] >= SESSION_GAP_US), source[earlier], group[read]] += weight
