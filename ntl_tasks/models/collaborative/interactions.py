"""The user-item interaction (utility) matrix, of reads or of ratings.

Most candidates are newer than the fit and have no readers in its matrix, so their recent reads are merged into it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, HashArray
from ntl_tasks.common.sparse import build_csr, compute_row_sums, filter_entries, get_row_indices, with_values
from ntl_tasks.data.candidates import FRESH_SPAN_US
from ntl_tasks.data.context import ScoringContext, UserBatch
from ntl_tasks.data.matrices import TrainingUsers

_VALIDATION_SHARE, _MAX_VALIDATION_COUNT = 0.1, 50_000


@dataclass(frozen=True)
class InteractionMatrix:
    user_hashes: HashArray  # ascending
    reads: csr_array  # users × articles, 1 for a read
    # users × candidates. One over a day old has only its recent reads, or old articles would outweigh today's.
    candidate_reads: csr_array
    ratings: csr_array | None  # users × articles, with explicit zeros. None unless `has_varying_ratings`


def build_interaction_matrix(users: TrainingUsers, context: ScoringContext) -> InteractionMatrix:
    recent, candidates, history = context.recent_reads, context.candidates, users.history
    readers, width = recent.user_hashes, len(context.articles.hashes)
    indices = users.hashes.searchsorted(readers)
    counts = np.bincount(recent.reader, minlength=len(readers))
    is_new = (indices == users.hashes.searchsorted(readers, "right")) & (counts > 0)
    hashes = np.insert(users.hashes, indices[is_new], readers[is_new])
    old_indptr = np.insert(history.indptr, indices[is_new], history.indptr[indices[is_new]])
    new_counts = np.zeros(len(hashes) + 1, np.int64)
    new_counts[1 + hashes.searchsorted(readers[counts > 0])] = counts[counts > 0]

    old = build_csr(history.data, history.indices, old_indptr, width)
    new = build_csr(recent.rating, candidates[recent.candidate], new_counts.cumsum(), width).sorted_indices()
    new_reads = with_values(new, np.ones(new.nnz, np.float32))
    reads, is_fresh = old.maximum(new_reads), context.articles.published_at[candidates] >= context.as_of - FRESH_SPAN_US
    candidate_reads = old[:, candidates].sorted_indices()
    candidate_reads = filter_entries(candidate_reads, is_fresh[candidate_reads.indices])
    candidate_reads = candidate_reads.maximum(new_reads[:, candidates].sorted_indices())
    if not has_varying_ratings(users.ratings, recent.rating):
        return InteractionMatrix(hashes, reads, candidate_reads, None)
    # SciPy's `maximum` drops zeros, so it merges 1-based entry indices, of which the recent ones are higher.
    old, new = select_rated(old, users.ratings), select_rated(new, new.data)
    indices = np.arange(1, old.nnz + new.nnz + 1)
    latest = with_values(old, indices[: old.nnz]).maximum(with_values(new, indices[old.nnz :]))
    ratings = with_values(latest, np.append(old.data, new.data)[latest.data - 1])
    return InteractionMatrix(hashes, reads, candidate_reads, ratings)


def has_varying_ratings(*arrays: FloatArray) -> bool:
    """Ratings that are all equal carry no more information than the reads."""
    ratings = np.concatenate([array[~np.isnan(array)] for array in arrays])
    return bool((ratings != ratings[:1]).any())


def select_rated(history: csr_array, ratings: FloatArray) -> csr_array:
    """Return the entries of `history` whose rating is not NaN, with that rating as their value."""
    rated = filter_entries(with_values(history, ratings), ~np.isnan(ratings))
    return with_values(rated, rated.data.astype(np.float64))


def compute_row_means(ratings: csr_array, default: float | np.floating = 0) -> FloatArray:
    counts = np.diff(ratings.indptr)
    return np.where(counts > 0, compute_row_sums(ratings, ratings.data) / np.maximum(counts, 1), default)


def subtract_row_means(ratings: csr_array) -> csr_array:
    return with_values(ratings, ratings.data - compute_row_means(ratings)[get_row_indices(ratings)])


def split_reads_and_ratings(users: UserBatch, uses_ratings: bool) -> tuple[csr_array, csr_array]:
    """Return implicit and explicit feedback. Each user has entries in only one of the two.

    A user who rated at least half of their history has ratings. Others have their reads, except those that they rated
    below their own mean.
    """
    history = users.history
    if not uses_ratings:
        return history, csr_array(history.shape)
    ratings, rows = select_rated(history, users.ratings), get_row_indices(history)
    is_rater = 2 * np.diff(ratings.indptr) >= np.diff(history.indptr)
    is_disliked = users.ratings < compute_row_means(ratings)[rows]
    reads = filter_entries(history, ~is_rater[rows] & ~is_disliked)
    return reads, filter_entries(ratings, is_rater[get_row_indices(ratings)])


def split_validation(ratings: csr_array, seed: int) -> tuple[csr_array, csr_array]:
    """Split `ratings` at random into a training set and a small validation set."""
    count = min(int(ratings.nnz * _VALIDATION_SHARE), _MAX_VALIDATION_COUNT)
    is_validation = np.zeros(ratings.nnz, bool)
    is_validation[np.random.default_rng(seed).choice(ratings.nnz, count, replace=False)] = True
    return filter_entries(ratings, ~is_validation), filter_entries(ratings, is_validation)
